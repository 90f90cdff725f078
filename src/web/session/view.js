// One session: where its search stands, its chart, and below them its steps, search or coverage.

import { amend, asked, link, note, pointAt, visit } from "../shared/address.js";
import { el, fill } from "../shared/dom.js";
import { capitalised } from "../shared/text.js";
import { gist, SearchPane } from "./answer.js";
import { SessionChart } from "./chart.js";
import { CoveragePane } from "./coverage.js";
import { button, stepLink } from "./parts.js";
import { StepPane } from "./step.js";
import { StepList } from "./timeline.js";

/** A browser ignores a page that changes its address more often than this. */
const KEY_REPEAT_MILLISECONDS = 60;

/** @type {Record<Api.CulpritState, string>} */
const CULPRIT_FATES = {
  present: "",
  undone: "it is no longer in your files",
  rewritten: "those lines have been changed since",
  unknown: "",
};

export class SessionView {
  /** What the status and the buttons were last drawn for. */
  said = "";
  offered = "";
  lastKeyAt = 0;

  /** @param {import("./model.js").SessionModel} model */
  constructor(model) {
    this.model = model;
    /** @type {(step: number, isPassing?: boolean) => void} A step that is only passed stays out of the history. */
    this.choose = (step, isPassing) => {
      const change = {
        view: this.tab === "search" ? "steps" : this.tab,
        step: Math.max(0, Math.min(step, model.last)),
      };
      if (isPassing) amend(change);
      else visit(link(change));
    };
    this.chart = new SessionChart(model, this.choose);
    this.list = new StepList(model, this.choose);
    this.step = new StepPane(model);
    this.search = new SearchPane(model);
    this.coverage = new CoveragePane(model, this.choose);
    /** @type {Record<string, HTMLElement>} */
    this.panes = {
      steps: el("div", { class: "split" }, this.list.element, this.step.element),
      search: this.search.element,
      coverage: this.coverage.element,
    };
    this.tabs = Object.keys(this.panes).map((name) => el("a", { "data-tab": name }, capitalised(name)));
    this.status = el("p", { class: "gist", role: "status" });
    this.actions = el("div", { class: "actions" });
    this.work = el("div", { class: "work" });
    const bar = el(
      "div",
      { class: "session-bar" },
      el("nav", { class: "tabs", "aria-label": "Views" }, this.tabs),
      this.status,
      this.actions,
    );
    this.element = el("div", { class: "session" }, bar, this.chart.element, this.work);
  }

  /** A report opens on its answer, and the dashboard on the steps. */
  get tab() {
    const view = asked("view");
    return Object.hasOwn(this.panes, view) ? view : this.model.source.actions ? "steps" : "search";
  }

  async draw() {
    const { tab, model } = this;
    const { rule } = model;
    if (rule) note({ step: model.chosen }, rule);
    for (const anchor of this.tabs) {
      pointAt(anchor, { view: anchor.dataset.tab, ...(rule && { step: rule === "last" ? rule : "" }) });
      anchor.ariaCurrent = anchor.dataset.tab === tab ? "page" : null;
    }
    if (this.work.firstChild !== this.panes[tab]) {
      fill(this.work, this.panes[tab]);
      this.coverage.close();
      this.list.revealed = undefined;
    }
    this.drawStatus();
    this.drawActions();
    this.chart.draw();
    this.list.draw();
    await (tab === "steps" ? this.step : tab === "search" ? this.search : this.coverage).draw();
  }

  drawStatus() {
    const { model } = this;
    const [mood, words, remark] = gist(model);
    const isOfShown = !model.running && model.revertible?.id === model.search?.id;
    const fate = isOfShown ? CULPRIT_FATES[model.culpritState] : "";
    const rewind = fate && model.search ? model.rewindSince(model.search) : undefined;
    const said = JSON.stringify([words, remark, fate, rewind?.id]);
    if (said === this.said) return;
    this.said = said;
    this.status.dataset.mood = fate ? "" : mood;
    const since = rewind && [
      ` · since then, the ${rewind.summary} (`,
      stepLink({ session: model.id, number: rewind.number }, model),
      ")",
    ];
    fill(
      this.status,
      el("i", { class: mood === "busy" ? "spinner" : "dot" }),
      el("b", {}, words),
      el("span", { class: "what" }, remark, fate && ` · ${fate}`, since),
    );
  }

  drawActions() {
    const { id: session, source, running, canRevert, revertible } = this.model;
    const { actions } = source;
    const offered = JSON.stringify([running?.id, canRevert && revertible?.id]);
    if (!actions || offered === this.offered) return;
    this.offered = offered;
    const search = () => actions.search(session);
    const revert = () =>
      actions.rewind({ action: "revert", session, step: null, search: revertible?.id ?? null });
    if (running)
      fill(
        this.actions,
        button("Stop", () => actions.stop(running.id)),
      );
    else if (canRevert)
      fill(this.actions, button("Search again…", search), button("Revert the break…", revert, "primary"));
    else fill(this.actions, button("Find the break…", search, "primary"));
  }

  /**
   * Says whether the key was one of this view's.
   * @param {KeyboardEvent} event
   */
  press({ key, target, repeat, timeStamp }) {
    const { model, list } = this;
    const isInList = target === list.scroller || target === this.chart.plot;
    const arrows = {
      ArrowDown: 1,
      ArrowRight: 1,
      ArrowUp: -1,
      ArrowLeft: -1,
      PageDown: 20,
      PageUp: -20,
      Home: -1e9,
      End: 1e9,
    };
    /** @type {Record<string, number>} */
    const moves = { j: 1, k: -1, ...(isInList && arrows) };
    if (Object.hasOwn(moves, key)) {
      if (repeat && timeStamp - this.lastKeyAt < KEY_REPEAT_MILLISECONDS) return true;
      this.lastKeyAt = timeStamp;
      this.choose(list.moved(moves[key]), repeat);
    } else if (key === "g" && model.culprit !== undefined) this.choose(model.culprit);
    else if (key === "f") model.source.actions?.search(model.id);
    else if (key === "/" && this.tab === "steps") list.filter.focus();
    else return false;
    return true;
  }
}
