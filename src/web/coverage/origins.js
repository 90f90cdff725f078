// Who wrote some lines, in words.

import { el } from "../shared/dom.js";
import { isAmong } from "./model.js";

/**
 * @typedef {import("../shared/dom.js").Child} OriginPart
 * @typedef {(step: Api.Step) => OriginPart} StepNamer
 */

/**
 * @param {{origin: Api.Origin, arrived_by?: Api.Step | null}} written
 * @param {StepNamer} nameStep
 */
export function originInWords({ origin, arrived_by }, nameStep) {
  const { kind, step, commit, candidates = [] } = origin;
  /** @type {(...parts: (OriginPart | OriginPart[])[]) => HTMLElement} */
  const sentence = (...parts) => el("p", {}, ...parts);
  const suspects = candidates.slice(0, 5).flatMap((candidate) => [nameStep(candidate), ", "]);
  const sentences = {
    step: () => step && sentence("Written by ", nameStep(step), ` · ${step.summary}`),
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
        step && [" First seen at ", nameStep(step), "."],
      ),
    unknown: () =>
      sentence(
        "Its author is not known.",
        suspects.length > 0 && [" It may be ", ...suspects, "or a person."],
      ),
  };
  return [
    sentences[kind](),
    arrived_by && sentence("Brought in by ", nameStep(arrived_by), ` · ${arrived_by.summary}`),
  ];
}

/**
 * Describes the origin of a line. Each file's origins are loaded once, when first asked for.
 * @param {(path: string) => Promise<Api.LineOrigin[]>} load
 * @param {StepNamer} nameStep
 * @returns {import("./parts.js").PaneContext["originOf"]}
 */
export function lineOrigins(load, nameStep) {
  /** @type {Map<string, Promise<Api.LineOrigin[]>>} */
  const files = new Map();
  return async (path, line) => {
    if (!files.has(path)) files.set(path, load(path));
    const written = (await files.get(path))?.find(({ lines }) => isAmong(lines, line));
    if (!written) return [];
    const author = written.origin.kind === "step" ? written.origin.step : undefined;
    const [who, carrier] = originInWords(written, nameStep);
    return [who, author?.prompt && el("blockquote", {}, author.prompt), carrier];
  };
}
