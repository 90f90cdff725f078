// The coverage report, as it stood after the chosen step.

import { lineOrigins } from "../coverage/origins.js";
import { CoverageReport } from "../coverage/report.js";
import { el, fill, prose } from "../shared/dom.js";
import { button, missingStep, stepLink } from "./parts.js";
import { oneAtATime } from "./source.js";

export class CoveragePane {
  /** What it was last drawn for. */
  drawn = "";

  /**
   * @param {import("./model.js").SessionModel} model
   * @param {(step: number) => void} choose
   */
  constructor(model, choose) {
    this.model = model;
    this.caption = el("p", { role: "status" });
    this.report = el("div", { class: "fill" });
    /** @type {(label: string, by: number) => HTMLElement} */
    const mover = (label, by) => button(label, () => choose(model.chosen + by));
    const covered = model.source
      .coveredSteps?.(model.id)
      .map((step) => el("a", { to: { step, view: "coverage" } }, `After step ${step}`));
    this.movers = [mover("Earlier", -1), mover("Later", 1)];
    const controls = covered ?? this.movers;
    this.element = el("div", { class: "covered" }, el("header", {}, this.caption, controls), this.report);
    this.draw = oneAtATime(() => this.load());
  }

  async load() {
    const { source, id, chosen, outline } = this.model;
    this.movers[0].toggleAttribute("disabled", chosen <= 0);
    this.movers[1].toggleAttribute("disabled", chosen >= this.model.last);
    if (this.model.isStepMissing) {
      this.close();
      fill(this.caption);
      return fill(this.report, missingStep(this.model));
    }
    const steps = source.coveredSteps?.(id);
    const nearest = steps?.filter((step) => step <= chosen).at(-1) ?? steps?.[0];
    const step = nearest ?? chosen;
    const name = `${outline.first_id} ${step}`;
    if (name === this.drawn || !this.element.isConnected) return;
    const scope = source.coveredSteps ? ", of some files that it met" : "";
    this.element.ariaBusy = "true";
    if (!this.drawn) fill(this.caption, "Working out what had been read…");
    const covered = await source.coverage(id, step).catch((/** @type {Error} */ error) => error);
    this.element.ariaBusy = null;
    this.close();
    if (!this.element.isConnected) return;
    this.drawn = name;
    fill(this.caption, "What this session had read after ", el("b", {}, `step ${step}`), scope);
    if (covered && "view" in covered)
      this.shown = new CoverageReport(this.report, covered.view, covered.text, this.originsAt(step));
    else
      fill(
        this.report,
        el(
          "p",
          { class: "empty" },
          prose(`No coverage: ${covered?.message ?? "this report has none of that step"}.`),
        ),
      );
  }

  /** @param {number} step */
  originsAt(step) {
    const { model } = this;
    const { origins } = model.source;
    return (
      origins &&
      lineOrigins(
        (path) => origins(model.id, step, path),
        (author) => stepLink(author, model),
      )
    );
  }

  /** Stops the report from listening to keys and to the address. */
  close() {
    this.shown?.close();
    this.drawn = "";
  }
}
