// Small pieces that the session views share.

import { el, link, moment, number } from "../shared/dom.js";

/** @typedef {import("../shared/dom.js").Child} Part */

/** @type {Record<Api.Verdict, [tone: string, sign: string, word: string]>} */
const VERDICTS = {
  PASS: ["good", "✓", "passes"],
  FAIL: ["bad", "✕", "fails"],
  INCONCLUSIVE: ["unsure", "?", "is inconclusive"],
  ERROR: ["unsure", "!", "cannot run"],
};

/** @type {Record<string, [tone: string, label: string]>} */
export const CLASSIFICATIONS = {
  CONFIRMED_FIRST_REGRESSION: ["bad", "Confirmed"],
  PROBABLE_FIRST_REGRESSION: ["unsure", "Probable"],
  EARLIEST_OBSERVED_FAILURE: ["bad", "Broken again"],
  NO_REGRESSION: ["good", "No regression"],
  BROKEN_BASELINE: ["unsure", "Broken from the start"],
  INCONCLUSIVE: ["unsure", "Inconclusive"],
};

/**
 * @param {string} text
 * @param {string} [tone]
 * @param {string} [title]
 */
export function badge(text, tone, title) {
  return el("span", { class: "badge", "data-mood": tone, title }, text);
}

/** @param {Api.RunRecord} run */
export function verdictInWords({ verdict, is_altered }) {
  return `${VERDICTS[verdict][2]}${is_altered ? " with files pinned or a cause undone" : ""}`;
}

/** @param {Api.RunRecord} run */
export function verdictSign(run) {
  const [[tone, sign], words] = [VERDICTS[run.verdict], verdictInWords(run)];
  const kind = run.is_altered ? "sign hollow" : "sign";
  return el(
    "i",
    { class: kind, "data-mood": tone, role: "img", "aria-label": words, title: `The test ${words}` },
    sign,
  );
}

/**
 * @param {string} label
 * @param {(event: any) => void} onclick
 * @param {string} [kind]
 */
export function button(label, onclick, kind) {
  return el("button", { type: "button", class: kind, onclick }, label);
}

/**
 * The address of a view of a session, with nothing left of the present one.
 * @param {string} session
 * @param {Record<string, string | number>} [rest]
 */
export function placeOf(session, rest = {}) {
  return link({ session, ...rest }, new URLSearchParams());
}

/**
 * @param {{session: string, number: number}} step
 * @param {string} shown The session that is being looked at.
 */
export function stepLink({ session, number: step }, shown) {
  const [here, view] = [session === shown, "steps"];
  const href = here ? link({ view, step }) : placeOf(session, { view, step });
  return el("a", { href }, here ? `step ${step}` : `step ${step} of session ${session.slice(0, 8)}`);
}

/**
 * Labelled facts; one without a value is left out.
 * @param {[label: string, value: Part | Part[]][]} rows
 */
export function factList(rows) {
  const present = rows.filter(([, value]) => [value].flat().some(Boolean));
  return el(
    "dl",
    { class: "facts" },
    present.flatMap(([label, value]) => [el("dt", {}, label), el("dd", {}, value)]),
  );
}

/**
 * What stands where there is nothing to show.
 * @param {string} title
 * @param {(Part | Part[])[]} rest
 */
export function blank(title, ...rest) {
  return el("div", { class: "blank" }, el("h2", {}, title), ...rest);
}

/** @param {string} text */
export function preformatted(text) {
  return el("pre", { class: "output", tabindex: 0 }, text);
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {unknown} error With a `hint` if the server gave one. */
export function explanation(error) {
  const { message, hint } = /** @type {{message: string, hint?: string}} */ (error);
  return `${capitalised(message)}.${hint ? ` ${capitalised(hint)}.` : ""}`;
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function compact(value) {
  return COMPACT.format(value);
}

/** @param {Api.Tokens} tokens */
export function tokensInWords({ input, output, cached }) {
  return `${number(input)} in (${number(cached)} cached) and ${number(output)} out`;
}

/**
 * Rounded down, since a search is never certain.
 * @param {number} probability
 */
export function chance(probability) {
  return probability < 0.01 ? "<1%" : `${Math.min(99, Math.floor(probability * 100))}%`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 90 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** @param {string} time In RFC 3339. */
export function when(time) {
  return moment(Date.parse(time) / 1000);
}
