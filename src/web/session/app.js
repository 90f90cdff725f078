// The dashboard and the report of a search, whole. All that is shown follows from the page's address,
// so every view has a link: `#session=ID&view=steps&step=12`.

import { asked, note, onViewChange } from "../shared/address.js";
import { blank, el, fill, prose, themeButton } from "../shared/dom.js";
import { compact, counted } from "../shared/text.js";
import { sessionList } from "./list.js";
import { SessionModel } from "./model.js";
import { button, explanation, placeOf, sessionNames } from "./parts.js";
import { reviewPane } from "./review.js";
import { oneAtATime } from "./source.js";
import { SessionView } from "./view.js";

const TOAST_MILLISECONDS = 10_000;

export class SessionApp {
  /** @type {SessionView | undefined} */
  view;
  /** @type {Api.Overview | undefined} */
  overview;
  /** What the list of sessions, the warnings and the line about other searches were last drawn for. */
  listedFor = "";
  warned = "";
  announced = "";
  toastTimer = 0;

  /**
   * Takes the page over.
   * @param {import("./source.js").Source} source
   * @param {HTMLElement} corner What the page says of itself.
   */
  constructor(source, corner) {
    this.source = source;
    /** In any session. @type {Api.RunningSearch[]} */
    this.running = [];
    /** The state of each search's culprit, as far as it has been asked for. @type {Map<number, Api.CulpritState>} */
    this.culpritStates = new Map();
    /** @type {Map<string, string>} */
    this.names = new Map();
    /** The record has changed since it was last asked for. */
    this.isStale = true;
    this.home = el("a", { href: "#view=sessions", title: "All sessions" });
    this.title = el("p");
    this.notices = el("div");
    this.elsewhere = el("div");
    this.toast = el("div", { class: "toast", role: "status", hidden: true });
    this.main = el("div", { class: "fill stage" });
    this.draw = oneAtATime(() => this.load());
    const top = el(
      "header",
      { class: "top" },
      el("span", { class: "brand" }, "agentcov"),
      el("h1", {}, this.home),
      this.title,
      corner,
      themeButton(),
    );
    document.body.append(
      el("div", { class: "page" }, top, this.notices, this.elsewhere, this.main, this.toast),
    );

    onViewChange(this.draw);
    addEventListener("unhandledrejection", (event) => {
      event.preventDefault();
      this.tell(explanation(event.reason));
    });
    addEventListener("keydown", (event) => {
      const isElsewhere =
        event.target instanceof Element &&
        event.target.closest("dialog, select, input:not([type=checkbox], [type=radio])");
      if (isElsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.view?.press(event)) event.preventDefault();
    });
  }

  /**
   * Shows a message for a few seconds, or for as long as the pointer or the keyboard is on it.
   * @param {string} message
   * @param {import("../shared/dom.js").Child} [action]
   */
  tell(message, action) {
    const { toast } = this;
    const hide = () => toast.toggleAttribute("hidden", true);
    const wait = () => {
      clearTimeout(this.toastTimer);
      this.toastTimer = window.setTimeout(
        () => (toast.matches(":hover, :focus-within") ? wait() : hide()),
        TOAST_MILLISECONDS,
      );
    };
    toast.hidden = false;
    fill(toast, el("span", {}, prose(message)), action, button("Dismiss", hide));
    wait();
  }

  /**
   * Shows problems above the page while they last.
   * @param {string[]} problems
   * @param {import("../shared/dom.js").Child} [remedy]
   */
  warn(problems, remedy) {
    if (this.warned === String(problems)) return;
    this.warned = String(problems);
    const notice = (/** @type {string} */ problem) =>
      el("p", { class: "notice", role: "alert" }, prose(problem), remedy);
    fill(this.notices, problems.slice(0, 3).map(notice));
  }

  /** Names the searches that are running and are not the one on show, each with a way to stop it. */
  announceSearches() {
    const others = this.running.filter(({ id }) => id !== this.view?.model.running?.id);
    const announced = String(others.map(({ id }) => id));
    if (announced === this.announced) return;
    this.announced = announced;
    const line = (/** @type {Api.RunningSearch} */ { id, session, command }) =>
      el(
        "p",
        { class: "elsewhere", role: "status" },
        el("i", { class: "spinner" }),
        el(
          "span",
          { class: "what" },
          "A search is running in ",
          el(
            "a",
            { href: placeOf(session, { view: "search" }) },
            `session ${this.names.get(session) ?? session}`,
          ),
          ": ",
          el("code", {}, command),
        ),
        button("Stop", () => this.source.actions?.stop(id)),
      );
    fill(this.elsewhere, others.map(line));
  }

  /**
   * A review is costly, so it is made when it is asked for, and not again as the record grows.
   * @param {import("./source.js").Actions} actions
   */
  showReview(actions) {
    const listedFor = `review ${asked("base")}`;
    if (this.listedFor !== listedFor) fill(this.main, reviewPane(actions, this.names));
    this.listedFor = listedFor;
  }

  async load() {
    const isStale = this.isStale || !this.overview;
    this.isStale = false;
    try {
      this.overview = isStale || !this.overview ? await this.source.overview() : this.overview;
      if (isStale) this.names = sessionNames(this.overview.sessions);
      await this.show(this.overview, isStale);
      this.announceSearches();
    } catch (error) {
      this.isStale ||= isStale;
      throw error;
    }
  }

  /**
   * @param {Api.Overview} overview
   * @param {boolean} isNew
   */
  async show(overview, isNew) {
    const { project, sessions, default_session } = overview;
    const isObvious =
      !asked("session") &&
      !["sessions", "review"].includes(asked("view")) &&
      (sessions.length === 1 || !this.source.actions);
    if (isObvious && default_session) note({ session: default_session });
    const id = asked("session");
    const session = sessions.find((known) => known.id === id);
    fill(this.home, project);
    document.title = `${session?.prompt ? `${session.prompt.slice(0, 40)} · ` : ""}${project} · agentcov`;
    if (this.view && this.view.model.id !== session?.id) {
      this.view.coverage.close();
      this.view = undefined;
    }
    if (!session) {
      fill(this.title);
      if (!id && asked("view") === "review" && this.source.actions)
        return this.showReview(this.source.actions);
      const searching = this.running.map((search) => search.session);
      const listedFor = JSON.stringify([id, searching]);
      if (!isNew && this.listedFor === listedFor) return;
      this.listedFor = listedFor;
      const focused = this.main.querySelector("a:focus")?.getAttribute("href");
      const missing = blank(
        "That session is not here",
        el("p", {}, el("code", {}, id)),
        el("a", { href: "#view=sessions" }, "See those that are"),
      );
      fill(this.main, id ? missing : sessionList(overview, this.source.actions, searching));
      if (focused) [...this.main.querySelectorAll("a")].find((anchor) => anchor.hash === focused)?.focus();
      return;
    }

    const model = this.view?.model ?? new SessionModel(this.source, session.id);
    if (isNew || !this.view) await model.loadOutline();
    await model.loadSearch(overview, this.running);
    // The address may have changed while those were loading. Another draw then follows.
    if (asked("session") !== id) {
      this.isStale ||= isNew;
      return;
    }
    model.names = this.names;
    model.culpritState = this.culpritStates.get(model.revertible?.id ?? -1) ?? "unknown";
    const spent = session.tokens.input + session.tokens.output;
    const facts = [
      session.agent,
      counted(session.steps, "step"),
      ...(spent ? [`${compact(spent)} tokens`] : []),
    ];
    fill(
      this.title,
      el("span", { class: "what", title: session.id }, session.prompt ?? session.id),
      el("span", { class: "muted" }, facts.join(" · ")),
    );
    if (!this.view) {
      [this.view, this.listedFor] = [new SessionView(model), ""];
      fill(this.main, this.view.element);
    }
    // Not waited for, so that a slow pane holds up neither the list nor the search's progress.
    this.view.draw();
  }
}
