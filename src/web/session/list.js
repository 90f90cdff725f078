// The project's sessions, the latest first.

import { link, visit } from "../shared/address.js";
import { blank, el, pagedList } from "../shared/dom.js";
import { compact, counted, distinctNames, number } from "../shared/text.js";
import { badge, button, CLASSIFICATIONS, placeOf, preformatted, when } from "./parts.js";

/**
 * @param {Api.Overview} overview
 * @param {import("./source.js").Actions | undefined} actions
 * @param {string[]} searching The sessions that have a search running.
 */
export function sessionList({ sessions, searches }, actions, searching) {
  const importPast = async (/** @type {{target: HTMLButtonElement}} */ { target }) => {
    target.disabled = true;
    await actions?.backfill().finally(() => target.removeAttribute("disabled"));
  };
  if (!sessions.length) {
    return blank(
      "No session is recorded yet",
      el("p", {}, "Install the hooks for your agent, and its steps appear here as it works."),
      preformatted(
        ["claude", "codex", "pi"].map((agent) => `agentcov install-${agent}-hooks --user`).join("\n"),
      ),
      el("p", {}, "Sessions from before then can be read from the agents' own transcripts."),
      button("Import past sessions", importPast, "primary"),
    );
  }
  const prompts = distinctNames(
    sessions.map(({ prompt, agent }) => prompt ?? `A ${agent} session with no recorded prompt`),
    90,
  );
  const titles = new Map(sessions.map(({ id }, index) => [id, prompts[index]]));
  const lastSearches = new Map(searches.map((search) => [search.session, search]));
  /** @param {Api.Session} session */
  const item = ({ id, agent, steps, changing_steps, tokens, updated_at }) => {
    const search = lastSearches.get(id);
    const [mood, label] = search ? CLASSIFICATIONS[search.classification] : [];
    /** @type {(value: string, name: string) => HTMLElement} */
    const figure = (value, name) => el("span", { class: "measure" }, el("b", {}, value), name);
    const spent = tokens.input + tokens.output;
    return el(
      "li",
      {},
      el(
        "a",
        { href: placeOf(id) },
        el(
          "span",
          { class: "about" },
          el("b", { class: "what" }, titles.get(id)),
          el("span", { class: "what muted" }, `${agent} · ${when(updated_at)} · ${id}`),
        ),
        searching.includes(id)
          ? badge("Searching", "busy")
          : label && badge(search?.is_own_step ? `${label}: step ${search.culprit}` : label, mood),
        figure(number(steps), steps === 1 ? "step" : "steps"),
        figure(number(changing_steps), changing_steps === 1 ? "edit" : "edits"),
        figure(spent ? compact(spent) : "–", "tokens"),
      ),
    );
  };
  const latestFirst = [...sessions].sort((a, b) => b.updated_at.localeCompare(a.updated_at));
  return el(
    "section",
    { class: "sessions" },
    el(
      "header",
      {},
      el("h2", {}, counted(sessions.length, "session")),
      actions &&
        el(
          "div",
          { class: "actions" },
          button("Review a branch", () => visit(link({ view: "review" }, ""))),
          button("Import past sessions", importPast),
        ),
    ),
    el("div", { class: "card" }, pagedList(latestFirst, 100, item)),
  );
}
