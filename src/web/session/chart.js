// The whole session at a glance: where the break probably is, what was tested, edits and tokens.
// Each column is one step or, in a long session, a few.

import { el, fill } from "../shared/dom.js";
import { compact, counted, number } from "../shared/text.js";
import { chance } from "./parts.js";
import { agentTestInWords, agentTestSign, outcomeSign } from "./verdicts.js";

const MIN_COLUMN_PIXELS = 4;
const MIN_TICK_PIXELS = 56;
const SIGN_PIXELS = 17;
const LEAST_BAR_PERCENT = 4;

export class SessionChart {
  /** What the lanes were last drawn for. @type {unknown[]} */
  drawn = [];

  /**
   * @param {import("./model.js").SessionModel} model
   * @param {(step: number) => void} choose
   */
  constructor(model, choose) {
    this.model = model;
    /** How many steps a column stands for. */
    this.span = 1;
    this.labels = el("div", { class: "lane-labels", "aria-hidden": "true" });
    this.lanes = el("div");
    this.cursor = el("div", { class: "chart-cursor" });
    this.tip = el("div", { class: "tip", hidden: true });
    /** @type {HTMLElement} */
    this.plot = el(
      "div",
      {
        class: "plot",
        role: "slider",
        tabindex: 0,
        "aria-label": "Step",
        "aria-valuemin": 0,
        onclick: (event) => choose(this.stepAt(event.clientX)),
        onpointermove: (event) => this.describe(event.clientX),
        onpointerleave: () => this.tip.toggleAttribute("hidden", true),
      },
      this.cursor,
      this.lanes,
      this.tip,
    );
    this.element = el(
      "section",
      { class: "chart", "aria-label": "The session at a glance" },
      this.labels,
      this.plot,
    );
    new ResizeObserver(() => this.plot.isConnected && this.draw()).observe(this.plot);
  }

  get columnCount() {
    return Math.ceil((this.model.last + 1) / this.span);
  }

  /**
   * Of the column under the pointer, the step that says the most.
   * @param {number} x
   */
  stepAt(x) {
    const { model, span } = this;
    const { left, width } = this.plot.getBoundingClientRect();
    const first =
      span * Math.max(0, Math.min(this.columnCount - 1, Math.floor(((x - left) / width) * this.columnCount)));
    const steps = Array.from({ length: Math.min(span, model.last + 1 - first) }, (_, index) => first + index);
    return (
      steps.find((step) => step === model.culprit) ??
      steps.find((step) => model.verdictsOn(step).length) ??
      steps.find((step) => model.agentTests.has(step)) ??
      steps.find((step) => model.outline.changed_files[step]) ??
      first
    );
  }

  /** @param {number} x */
  describe(x) {
    const { model, tip } = this;
    const step = this.stepAt(x);
    const [tokens, files] = [model.outline.tokens[step], model.outline.changed_files[step]];
    const tests = model.agentTests.get(step);
    const suspect = model.suspects.find((suspect) => suspect.step === step);
    const facts = [
      files > 0 && `${counted(files, "file")} changed`,
      tokens && `${compact(tokens[0] + tokens[1])} tokens`,
      tests && agentTestInWords(tests),
      ...model.verdictsOn(step).map(({ words }) => words),
      suspect && `${chance(suspect.probability)} likely`,
    ];
    fill(
      tip,
      el("b", {}, `Step ${step}`),
      facts.map((fact) => fact && ` · ${fact}`),
    );
    tip.hidden = false;
    const { left, width } = this.plot.getBoundingClientRect();
    tip.style.left = `${Math.max(0, Math.min(width - tip.offsetWidth, x - left - tip.offsetWidth / 2))}px`;
  }

  /**
   * The sum for each column.
   * @param {Iterable<[step: number, value: number]>} values
   */
  sums(values) {
    const sums = new Array(this.columnCount).fill(0);
    for (const [step, value] of values)
      if (step <= this.model.last) sums[Math.floor(step / this.span)] += value;
    return sums;
  }

  /**
   * @param {number} step
   * @param {HTMLElement} element
   */
  at(step, element) {
    element.style.left = `${(100 * (Math.floor(step / this.span) + 0.5)) / this.columnCount}%`;
    return element;
  }

  /**
   * @param {number[]} values
   * @param {(column: number) => string | false} [moodOf]
   */
  bars(values, moodOf = () => false) {
    const most = Math.max(...values);
    /** In percent. @type {(column: number) => number} */
    const height = (column) =>
      values[column] && Math.max(LEAST_BAR_PERCENT, Math.round((100 * values[column]) / most));
    /** @type {(mood: string | false, style: string) => HTMLElement} */
    const bar = (mood, style) => el("i", { class: "bar", "data-mood": mood, style });
    const moods = values.map((_, column) => moodOf(column));
    if (this.span === 1) return moods.map((mood, column) => bar(mood, `height: ${height(column)}%`));
    // Hundreds of elements would slow every frame, so bars that touch are one shape for each colour.
    return [...new Set(moods)].map((mood) => {
      const tops = [100, ...moods.map((own, column) => (own === mood ? 100 - height(column) : 100)), 100];
      const corners = tops.slice(1).flatMap((top, edge) => {
        const left = ((100 * edge) / values.length).toFixed(2);
        return top === tops[edge] ? [] : [`${left}% ${tops[edge]}%`, `${left}% ${top}%`];
      });
      return bar(mood, `clip-path: polygon(${["0 100%", ...corners]})`);
    });
  }

  probability() {
    const { suspects, culprit, finding } = this.model;
    const sums = this.sums(suspects.map(({ step, probability }) => [step, probability]));
    const lead = culprit === undefined ? sums.indexOf(Math.max(...sums)) : Math.floor(culprit / this.span);
    // An answer is less sure than its bisection where the states are guesses.
    const odds = finding?.culprit ? finding.confidence : sums[lead];
    const figure = odds >= 0.05 && el("b", { class: "peak" }, chance(odds));
    return [
      ...this.bars(sums, (column) => (column === lead && culprit !== undefined ? "bad" : "busy")),
      figure && this.at(lead * this.span, figure),
    ];
  }

  verdicts() {
    const { runsByStep, running } = this.model;
    const tested = [...runsByStep.keys()].sort((a, b) => a - b);
    const testing = running?.testing ?? [];
    return [
      ...tested.map((step) => this.at(step, el("span", {}, this.model.verdictsOn(step).map(outcomeSign)))),
      ...testing.map((step) => this.at(step, el("span", {}, el("i", { class: "spinner" })))),
    ];
  }

  /** The signs of the agent's own test runs. Where they would overlap, failures stay, and then later runs. */
  agentTests() {
    const room = ((this.model.last + 1) * SIGN_PIXELS) / (this.plot.clientWidth || 1000);
    const hasFailed = (/** @type {Api.TestRun} */ run) => Number(run.status === "failed");
    const runs = [...this.model.agentTests].sort(
      ([a, first], [b, second]) => hasFailed(second) - hasFailed(first) || b - a,
    );
    /** @type {typeof runs} */
    const kept = [];
    for (const run of runs) if (kept.every(([step]) => Math.abs(step - run[0]) >= room)) kept.push(run);
    return kept
      .sort(([a], [b]) => a - b)
      .map(([step, run]) => this.at(step, el("span", {}, agentTestSign(run))));
  }

  ticks() {
    const least = ((this.model.last + 1) * MIN_TICK_PIXELS) / Math.max(1, this.plot.clientWidth);
    const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
    const every = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
    return Array.from({ length: Math.floor(this.model.last / every) + 1 }, (_, index) =>
      this.at(index * every, el("span", {}, number(index * every))),
    );
  }

  draw() {
    const { model } = this;
    const { changed_files, tokens } = model.outline;
    const width = this.plot.clientWidth;
    this.span = Math.max(1, Math.ceil(((model.last + 1) * MIN_COLUMN_PIXELS) / (width || 1000)));
    const wanted = [model.outline, model.search, model.running, width];
    if (wanted.some((part, index) => part !== this.drawn[index])) {
      this.drawn = wanted;
      const spent = model.finding?.tokens_since;
      const isAfterBreak = (/** @type {number} */ column) =>
        column * this.span > (model.culprit ?? model.last) && "bad";
      const edits = this.sums(changed_files.map((files, step) => [step, Math.min(files, 1)]));
      /** @type {[name: string, label: import("../shared/dom.js").Child[], content: import("../shared/dom.js").Child[] | false][]} */
      const lanes = [
        [
          "probability",
          ["Probability"],
          Boolean(model.running || model.suspects.length) && this.probability(),
        ],
        ["verdicts", ["Search runs"], Boolean(model.running || model.runsByStep.size) && this.verdicts()],
        ["own", ["Agent's tests"], model.agentTests.size > 0 && this.agentTests()],
        ["edits", ["Edits"], this.bars(edits)],
        [
          "tokens",
          ["Tokens", spent && el("small", {}, `${compact(spent.input + spent.output)} since break`)],
          tokens.length > 0 &&
            this.bars(this.sums(tokens.map(([input, output], step) => [step, input + output])), isAfterBreak),
        ],
        ["axis", ["Step"], this.ticks()],
      ];
      const shown = lanes.filter(([, , content]) => content);
      fill(
        this.labels,
        shown.map(([name, label]) => el("div", { "data-lane": name }, label)),
      );
      fill(
        this.lanes,
        shown.map(([name, , content]) => el("div", { class: "lane", "data-lane": name }, content)),
      );
      this.plot.classList.toggle("dense", this.span > 1);
      this.plot.style.setProperty("--columns", String(this.columnCount));
    }
    this.at(model.chosen, this.cursor);
    this.plot.setAttribute("aria-valuemax", String(model.last));
    this.plot.setAttribute("aria-valuenow", String(model.chosen));
  }
}
