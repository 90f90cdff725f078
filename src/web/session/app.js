// The dashboard and the report of a search, whole. All that is shown follows from the page's address,
// so every view has a link: `#session=ID&view=steps&step=12`.

import { address, counted, el, fill, link, themeButton } from "../shared/dom.js";
import { sessionList } from "./list.js";
import { SessionModel } from "./model.js";
import { blank, button, compact, explanation } from "./parts.js";
import { oneAtATime } from "./source.js";
import { SessionView } from "./view.js";

export class SessionApp {
  /** @type {SessionView | undefined} */
  view;
  /** @type {Api.Overview | undefined} */
  overview;
  /** The session in the address when the list was last drawn. @type {string | null | undefined} */
  listedFor;

  /**
   * Takes the page over.
   * @param {import("./source.js").Source} source
   * @param {HTMLElement} corner What the page says of itself.
   */
  constructor(source, corner) {
    this.source = source;
    /** @type {Api.RunningSearch | null} */
    this.standing = null;
    /** The record has changed since it was last asked for. */
    this.isStale = true;
    this.home = el("a", { href: "#view=sessions", title: "All sessions" });
    this.title = el("p");
    this.notices = el("div");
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
    document.body.append(el("div", { class: "page" }, top, this.notices, this.main, this.toast));

    addEventListener("hashchange", this.draw);
    addEventListener("unhandledrejection", (event) => {
      event.preventDefault();
      this.tell(explanation(event.reason));
    });
    addEventListener("keydown", (event) => {
      const isElsewhere =
        event.target instanceof Element && event.target.closest("dialog, select, input[type=search]");
      if (isElsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.view?.press(event)) event.preventDefault();
    });
  }

  /**
   * Says something in passing, until it is dismissed or something else is said.
   * @param {import("../shared/dom.js").Child[]} parts
   */
  tell(...parts) {
    this.toast.hidden = false;
    const hide = () => this.toast.toggleAttribute("hidden", true);
    fill(this.toast, el("span", {}, parts[0]), parts.slice(1), button("Dismiss", hide));
  }

  /** @param {string[]} problems They stand above the page while they last. */
  warn(problems) {
    if (this.warned === String(problems)) return;
    this.warned = String(problems);
    fill(
      this.notices,
      problems.slice(0, 3).map((problem) => el("p", { class: "notice", role: "alert" }, problem)),
    );
  }

  async load() {
    const isStale = this.isStale || !this.overview;
    this.isStale = false;
    try {
      this.overview = isStale || !this.overview ? await this.source.overview() : this.overview;
      await this.show(this.overview, isStale);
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
      !address().has("session") &&
      address().get("view") !== "sessions" &&
      (sessions.length === 1 || !this.source.actions);
    if (isObvious && default_session) history.replaceState(null, "", link({ session: default_session }));
    const id = address().get("session");
    const session = sessions.find((known) => known.id === id);
    this.home.textContent = project;
    document.title = `${session?.prompt ? `${session.prompt.slice(0, 40)} · ` : ""}${project} · agentcov`;
    if (this.view && this.view.model.id !== session?.id) {
      this.view.coverage.close();
      this.view = undefined;
    }
    if (!session) {
      fill(this.title);
      if (!isNew && this.listedFor === id) return;
      this.listedFor = id;
      const focused = this.main.querySelector("a:focus")?.getAttribute("href");
      const missing = blank(
        "That session is not here",
        el("a", { href: "#view=sessions" }, "See those that are"),
      );
      fill(this.main, id === null ? sessionList(overview, this.source.actions) : missing);
      if (focused) [...this.main.querySelectorAll("a")].find((anchor) => anchor.hash === focused)?.focus();
      return;
    }

    const model = this.view?.model ?? new SessionModel(this.source, session.id);
    if (isNew || !this.view) await model.loadOutline();
    await model.loadSearch(overview, this.standing);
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
      [this.view, this.listedFor] = [new SessionView(model), undefined];
      fill(this.main, this.view.element);
    }
    // Not waited for, so that a slow pane holds up neither the list nor the search's progress.
    this.view.draw();
  }
}
