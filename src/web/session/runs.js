// Every run of the test, each with its output.

import { counted, el, fill } from "../shared/dom.js";
import { duration, preformatted, stepLink, verdictInWords, verdictSign } from "./parts.js";

const PURPOSES = { search: "Starting commit", reduce: "Part of the change", verify: "Check of the answer" };

/**
 * @param {Api.RunRecord} run
 * @param {string} shown The session that is being looked at.
 */
export function runItem(run, shown) {
  const step = run.step === null ? undefined : { session: run.session ?? shown, number: run.step };
  const ending = run.exit_code === null ? "It timed out" : `Exit code ${run.exit_code}`;
  const details = el(
    "details",
    {
      class: "run",
      ontoggle: () => {
        if (details.childElementCount > 1) return;
        const where = step ? ["After ", stepLink(step, shown), ", the test"] : ["The test"];
        details.append(
          el("p", { class: "muted" }, where, ` ${verdictInWords(run)}. ${ending}.`),
          preformatted(run.output || "(no output)"),
        );
      },
    },
    el(
      "summary",
      {},
      verdictSign(run),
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
   * @param {string} shown
   */
  draw(search, runs, shown) {
    if (search !== this.search) fill(this.list);
    this.search = search;
    this.list.append(...runs.slice(this.list.childElementCount).map((run) => runItem(run, shown)));
    const seconds = runs.reduce((sum, run) => sum + run.seconds, 0);
    this.figure.textContent = runs.length
      ? `${counted(runs.length, "run")} · ${duration(seconds)}`
      : "none yet";
  }
}
