// Numbers, times and names as text.

/** Characters that are invisible, or that reorder the text around them. Either can disguise code. */
export const HIDDEN_CHARACTER =
  /([\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\u{e0000}-\u{e007f}])/gu;

/**
 * `text` with each hidden character spelled out, as in `⟨U+202E⟩`.
 * @param {string} text
 */
export function visible(text) {
  const hex = (/** @type {string} */ character) => character.codePointAt(0)?.toString(16).toUpperCase() ?? "";
  return text.replace(HIDDEN_CHARACTER, (character) => `⟨U+${hex(character).padStart(4, "0")}⟩`);
}

/**
 * @param {string} text
 * @param {number} most
 */
export function cut(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

/**
 * A name of about `most` characters for each text, no two alike. Texts that begin alike show where they part.
 * @param {string[]} texts
 * @param {number} most
 */
export function distinctNames(texts, most) {
  /** @type {Map<string, string[]>} */
  const groups = new Map();
  for (const text of new Set(texts)) {
    const start = cut(text, most);
    if (!groups.get(start)?.push(text)) groups.set(start, [text]);
  }
  /** @type {Map<string, number>} */
  const uses = new Map();
  return texts.map((text) => {
    const alike = groups.get(cut(text, most)) ?? [];
    let name = cut(text, most);
    if (alike.length > 1) {
      let shared = 0;
      while (alike.every((other) => other[shared] === text[shared])) shared++;
      const word = text.lastIndexOf(" ", shared) + 1;
      const half = Math.ceil(most / 2);
      name = cut(text, half) + cut(text.slice(shared - word < half / 2 ? word : shared), half);
    }
    const use = (uses.get(name) ?? 0) + 1;
    uses.set(name, use);
    return use > 1 ? `${name} (${use})` : name;
  });
}

/**
 * A short name for each subagent. An id that is a word is kept, and any other is replaced by a number.
 * @param {string[]} ids In the order in which they began.
 */
export function subagentNames(ids) {
  return ids.map((id, index) => (/^[a-z][a-z_-]{0,13}\d?$/i.test(id) ? id : `#${index + 1}`));
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function compact(value) {
  return COMPACT.format(value);
}

const NUMBERS = new Intl.NumberFormat("en");
const TIMES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} value */
export function number(value) {
  return NUMBERS.format(value);
}

/**
 * `1 line`, `2 lines`.
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * Only all is 100%, and only none is 0%.
 * @param {number} part
 * @param {number} whole
 * @param {number} digits
 */
export function percent(part, whole, digits = 0) {
  if (part === whole || part === 0) return part === whole ? "100%" : "0%";
  const least = 10 ** -digits;
  const share = (100 * part) / whole;
  return share < least ? `<${least.toFixed(digits)}%` : `${Math.min(share, 100 - least).toFixed(digits)}%`;
}

/** @param {number} seconds Since the Unix epoch; 0 when not known. */
export function moment(seconds) {
  return seconds ? TIMES.format(seconds * 1000) : "time unknown";
}
