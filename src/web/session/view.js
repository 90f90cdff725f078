// One session: where its search stands, its chart, and below them its steps, search or coverage.

import { address, el, fill, link } from "../shared/dom.js";
import { gist, SearchPane } from "./answer.js";
import { SessionChart } from "./chart.js";
import { CoveragePane } from "./coverage.js";
import { button, capitalised, stepLink } from "./parts.js";
import { StepPane } from "./step.js";
import { StepList } from "./timeline.js";

/** A browser ignores a page that changes its address more often than this. */
const KEY_REPEAT_MILLISECONDS = 60;

export class SessionView {
  /** What the status and the buttons were last drawn for. */
  said = "";
  offered = "";
  lastKeyAt = 0;

  /** @param {import("./model.js").SessionModel} model */
  constructor(model) {
    this.model = model;
    /** @param {number} step */
    this.choose = (step) => {
      const view = this.tab === "search" ? "steps" : this.tab;
      location.replace(link({ view, step: Math.max(0, Math.min(step, model.last)) }));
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
    const asked = address().get("view") ?? "";
    return Object.hasOwn(this.panes, asked) ? asked : this.model.source.actions ? "steps" : "search";
  }

  async draw() {
    const { tab } = this;
    for (const anchor of this.tabs) {
      anchor.href = link({ view: anchor.dataset.tab ?? "" });
      anchor.ariaCurrent = anchor.dataset.tab === tab ? "page" : null;
    }
    if (this.work.firstChild !== this.panes[tab]) {
      fill(this.work, this.panes[tab]);
      this.coverage.close();
      this.list.revealed = undefined;
    }
    this.drawStatus();
    this.chart.draw();
    this.list.draw();
    await (tab === "steps" ? this.step : tab === "search" ? this.search : this.coverage).draw();
  }

  drawStatus() {
    const { model } = this;
    const { actions } = model.source;
    const [mood, words, remark] = gist(model);
    const since = model.standing ? undefined : model.rewindSinceSearch;
    const isReverted = since && !since.summary.startsWith("undo");
    const said = JSON.stringify([words, remark, since?.id]);
    if (said !== this.said) {
      this.said = said;
      this.status.dataset.mood = isReverted ? "" : mood;
      const later = since && [
        ` · since then, the ${since.summary} (`,
        stepLink({ session: model.id, number: since.number }, model.id),
        ")",
      ];
      fill(
        this.status,
        el("i", { class: mood === "busy" ? "spinner" : "dot" }),
        el("b", {}, words),
        el("span", { class: "what" }, remark, later),
      );
    }
    // `revert` takes the session's last search.
    const last = model.searches.at(-1);
    const canRevert =
      model.causes.length > 0 && model.search?.id === last?.id && !last?.from_bundle && !isReverted;
    const offered = model.standing?.is_running ? "stop" : canRevert ? "revert" : "search";
    if (!actions || offered === this.offered) return;
    this.offered = offered;
    const search = () => actions.search(model.id);
    fill(
      this.actions,
      {
        stop: [button("Stop", actions.stop)],
        revert: [
          button("Search again…", search),
          button(
            "Revert the break…",
            () => actions.rewind({ action: "revert", session: model.id, step: null }),
            "primary",
          ),
        ],
        search: [button("Find the break…", search, "primary")],
      }[offered],
    );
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
      this.choose(list.moved(moves[key]));
    } else if (key === "g" && model.culprit !== undefined) this.choose(model.culprit);
    else if (key === "f") model.source.actions?.search(model.id);
    else if (key === "/" && this.tab === "steps") list.filter.focus();
    else return false;
    return true;
  }
}
