// Who wrote the changes since a commit, and what a reviewer should look at.

import { card } from "../coverage/folder.js";
import { asked, link, visit } from "../shared/address.js";
import { el, fill, pagedList, prose } from "../shared/dom.js";
import { capitalised, counted, number } from "../shared/text.js";
import { badge, explanation, placeOf } from "./parts.js";

/**
 * Shows the review since the revision in the address, once one is given.
 * @param {import("./source.js").Actions} actions
 * @param {Map<string, string>} names The short name of each session.
 */
export function reviewPane(actions, names) {
  const base = asked("base");
  const input = el("input", {
    type: "search",
    "aria-label": "Revision",
    placeholder: "main...",
    value: base,
  });
  const result = el("div", { class: "review" });
  const load = () => {
    fill(result, el("p", { class: "muted", role: "status" }, "Tracing who wrote each changed line…"));
    actions.review(base).then(
      (review) => fill(result, reviewParts(review, names)),
      (error) => fill(result, el("p", { class: "problem", role: "alert" }, prose(explanation(error)))),
    );
  };
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    // The files may have changed since the same revision was reviewed.
    if (base && input.value.trim() === base) load();
    else visit(link({ base: input.value.trim() }));
  };
  const form = el("form", { onsubmit }, input, el("button", { class: "primary" }, "Review"));
  if (base) {
    load();
  } else {
    fill(
      result,
      el("p", { class: "muted" }, prose("Give a git revision. `main...` means since this branch left main.")),
    );
  }
  return el("section", { class: "sessions" }, el("header", {}, el("h2", {}, "Changes since"), form), result);
}

/**
 * @param {Api.ReviewView} review
 * @param {Map<string, string>} names
 */
function reviewParts({ headline, findings, changes }, names) {
  /** @type {(step: [session: string, number: number]) => HTMLElement} */
  const toStep = ([session, step]) =>
    el("a", { href: placeOf(session, { step }) }, `Step ${step} of session ${names.get(session) ?? session}`);
  /** @param {Api.FindingView} finding */
  const findingItem = ({ kind, place, message, step }) =>
    el(
      "li",
      { class: "event" },
      el("p", { class: "lead" }, badge(kind, kind === "tests-red" ? "bad" : "unsure"), el("code", {}, place)),
      el("p", {}, prose(message)),
      step && toStep(step),
    );
  /** @param {Api.ChangeView} change */
  const changeItem = ({ who, reason, lines, places }) =>
    el(
      "li",
      { class: "event" },
      el(
        "p",
        { class: "lead" },
        el("b", {}, reason || capitalised(who)),
        el("span", { class: "muted" }, reason && `${who} · `, counted(lines, "line")),
      ),
      el(
        "div",
        { class: "places" },
        pagedList(places, 6, (place) => el("li", {}, el("code", {}, place))),
      ),
    );
  return [
    el("p", {}, headline),
    card(
      "Findings",
      number(findings.length),
      findings.length ? pagedList(findings, 50, findingItem) : "None.",
    ),
    changes.length > 0 && card("Changes", number(changes.length), pagedList(changes, 50, changeItem)),
  ];
}
