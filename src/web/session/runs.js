// Every run of the test, each with its output.

import { el, fill } from "../shared/dom.js";
import { counted } from "../shared/text.js";
import { duration, preformatted, stepLink } from "./parts.js";
import { outcomeOf, outcomeSign } from "./verdicts.js";

const PURPOSES = { search: "A commit", reduce: "Part of the change", verify: "Check of the answer" };

/**
 * @param {Api.RunRecord} run
 * @param {import("./model.js").SessionModel} model
 */
export function runItem(run, model) {
  const outcome = outcomeOf(run, model.running ? undefined : model.search?.finding);
  const step = run.step === null ? undefined : { session: run.session ?? model.id, number: run.step };
  const ending = run.exit_code === null ? "It timed out" : `Exit code ${run.exit_code}`;
  const details = el(
    "details",
    {
      class: "run",
      ontoggle: () => {
        if (details.childElementCount > 1) return;
        const where = step ? ["After ", stepLink(step, model), ", the test"] : ["The test"];
        details.append(
          el("p", { class: "muted" }, where, ` ${outcome.words}. ${ending}.`),
          preformatted(run.output || "(no output)"),
        );
      },
    },
    el(
      "summary",
      {},
      outcomeSign(outcome),
      el("b", {}, step ? `Step ${step.number}${run.is_altered ? ", altered" : ""}` : PURPOSES[run.purpose]),
      el("span", { class: "what" }, run.failures[0]),
      el("small", {}, duration(run.seconds)),
    ),
  );
  return el("li", {}, details);
}

export class RunList {
  search = "";

  constructor() {
    this.figure = el("span", { class: "muted" });
    this.list = el("ul");
    this.element = el(
      "section",
      { class: "runs", "aria-label": "Test runs" },
      el("h3", {}, "Test runs", this.figure),
      this.list,
    );
  }

  /**
   * Adds to the list while it is of the same search, so that an open output stays open.
   * @param {string} search
   * @param {Api.RunRecord[]} runs
   * @param {import("./model.js").SessionModel} model
   */
  draw(search, runs, model) {
    if (search !== this.search) fill(this.list);
    this.search = search;
    this.list.append(...runs.slice(this.list.childElementCount).map((run) => runItem(run, model)));
    const seconds = runs.reduce((sum, run) => sum + run.seconds, 0);
    this.figure.textContent = runs.length
      ? `${counted(runs.length, "run")} · ${duration(seconds)}`
      : "none yet";
  }
}
