// Small pieces that the session views share.

import { asked, link } from "../shared/address.js";
import { blank, el, fill } from "../shared/dom.js";
import { capitalised, cut, distinctNames, moment, number } from "../shared/text.js";

/** @typedef {import("../shared/dom.js").Child} Part */

/** @type {Record<string, [mood: string, label: string]>} */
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
 * @param {import("../shared/address.js").ViewChange} [rest]
 */
export function placeOf(session, rest = {}) {
  return link({ session, ...rest }, "");
}

/**
 * A short name for each session, by its id: the start of its first prompt, and as much of its id as tells it apart.
 * @param {Api.Session[]} sessions
 */
export function sessionNames(sessions) {
  const ids = distinctNames(
    sessions.map(({ id }) => id),
    12,
  );
  return new Map(
    sessions.map(({ id, prompt, agent }, index) => [
      id,
      `${prompt ? `“${cut(prompt, 32)}”` : agent} (${ids[index]})`,
    ]),
  );
}

/**
 * A link to a step. In another session, it keeps the search that is being shown.
 * @param {{session: string, number: number}} step
 * @param {import("./model.js").SessionModel} model The session that is being shown.
 */
export function stepLink({ session, number: step }, { id, names, search }) {
  if (session === id) return el("a", { to: { view: "steps", step } }, `step ${step}`);
  const href = placeOf(session, { view: "steps", step, search: search?.id ?? "" });
  return el("a", { href }, `step ${step} of session ${names.get(session) ?? session}`);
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

/** @param {string} text */
export function preformatted(text) {
  return el("pre", { class: "output", tabindex: 0 }, text);
}

/** @param {unknown} error With a `hint` if the server gave one. */
export function explanation(error) {
  const { message, hint } = /** @type {{message: string, hint?: string}} */ (error);
  return `${capitalised(message)}.${hint ? ` ${capitalised(hint)}.` : ""}`;
}

/**
 * A prompt. One that was cut for its length can be fetched whole from the dashboard.
 * @param {string | null | undefined} text
 * @param {string} session
 * @param {import("./source.js").Actions | undefined} actions
 */
export function quotedPrompt(text, session, actions) {
  if (!text) return null;
  const expand = async () => {
    const whole = (await actions?.longPrompts(session))?.find(([, all]) => all.startsWith(text.slice(0, -1)));
    fill(quote, whole?.[1] ?? text);
  };
  const quote = el(
    "blockquote",
    {},
    text,
    actions && text.endsWith("…") && button("Show all", expand, "rest"),
  );
  return quote;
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

/** @param {import("./model.js").SessionModel} model Its address names a step that it does not have. */
export function missingStep({ last }) {
  const end = el("a", { to: { step: last } }, `step ${last}`);
  return blank(`This session has no step ${asked("step")}`, el("p", {}, "It ends at ", end, "."));
}

/** @param {string} file The prompt that a fork wrote. */
export function adviceAfterFork(file) {
  return `Start a new agent session, and tell it to read \`${file}\` and carry on. Then delete that file, or have git ignore it.`;
}
