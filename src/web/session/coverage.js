// The coverage report, as it stood after the chosen step.

import { mountCoverage } from "../coverage/report.js";
import { el, fill, link } from "../shared/dom.js";
import { button } from "./parts.js";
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
    const covered = model.source.coveredSteps?.map((step) =>
      el("a", { href: link({ step, view: "coverage" }) }, `After step ${step}`),
    );
    const controls = covered ?? [mover("Earlier", -1), mover("Later", 1)];
    this.element = el("div", { class: "covered" }, el("header", {}, this.caption, controls), this.report);
    this.draw = oneAtATime(() => this.load());
  }

  async load() {
    const { source, id, chosen, outline } = this.model;
    const nearest = source.coveredSteps?.filter((step) => step <= chosen).at(-1) ?? source.coveredSteps?.[0];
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
    if (covered && "view" in covered) this.unmount = mountCoverage(this.report, covered.view, covered.text);
    else
      fill(
        this.report,
        el(
          "p",
          { class: "empty" },
          `No coverage: ${covered?.message ?? "this report has none of that step"}.`,
        ),
      );
  }

  /** Stops the report from listening to keys and to the address. */
  close() {
    this.unmount?.();
    this.drawn = "";
  }
}
