// Who wrote some lines, in words.

import { el } from "../shared/dom.js";
import { stepLink } from "./parts.js";

/**
 * @param {{origin: Api.Origin, arrived_by?: Api.Step | null}} written
 * @param {import("./model.js").SessionModel} model The session that is being shown.
 */
export function originInWords({ origin, arrived_by }, model) {
  const { kind, step, commit, candidates = [] } = origin;
  /** @type {(...parts: (import("../shared/dom.js").Child | import("../shared/dom.js").Child[])[]) => HTMLElement} */
  const sentence = (...parts) => el("p", {}, ...parts);
  const suspects = candidates.slice(0, 5).flatMap((candidate) => [stepLink(candidate, model), ", "]);
  const sentences = {
    step: () => step && sentence("Written by ", stepLink(step, model), ` · ${step.summary}`),
    commit: () =>
      commit &&
      sentence(
        "From commit ",
        el("code", {}, commit.id.slice(0, 10)),
        ` by ${commit.author} · ${commit.subject}`,
      ),
    outside: () =>
      sentence(
        "Written outside any recorded call, as by a person or an editor.",
        step && [" First seen at ", stepLink(step, model), "."],
      ),
    unknown: () =>
      sentence(
        "Its author is not known.",
        suspects.length > 0 && [" It may be ", ...suspects, "or a person."],
      ),
  };
  return [
    sentences[kind](),
    arrived_by && sentence("Brought in by ", stepLink(arrived_by, model), ` · ${arrived_by.summary}`),
  ];
}
