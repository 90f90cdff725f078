// Colours source by families of languages. It finds comments, strings, numbers, keywords and the
// names of calls and types, which is enough to read by.

import { el, fill } from "./dom.js";
import { counted, HIDDEN_CHARACTER } from "./text.js";

/** @typedef {[kind: string, text: string]} Token */

/** A longer text is shown plain, and of a longer line only a part is shown at first. */
const MAX_HIGHLIGHTED = 2_000_000;
const MAX_LINE = 2000;

const KEYWORDS = new Set(
  `abstract and as assert async await begin break case catch chan class const continue crate def default defer del do done
  dyn elif else elsif end enum esac except export extends extern false False fi final finally fn for from fun func function
  go goto if impl implements import in instanceof interface is lambda let local loop match mod module mut namespace new nil
  None nonlocal not null or override package pass private protected pub public raise range return select self Self static
  struct super switch then this throw throws trait true True try type typedef typeof undefined unless unsafe use using val
  var void when where while with yield`.split(/\s+/),
);

// A pattern that could fail after a long way would be tried again from each later quote, which takes
// quadratic time. So every long one also matches when it is not closed.
const DOUBLE = /"(?:[^"\\\n]|\\[\s\S])*"?/;
const SINGLE = /'(?:[^'\\\n]|\\.)*'?/;
const CHARACTER = /'(?:[^'\\\n]|\\[^'\n]{1,9}|\\')'/;
const BLOCK = /\/\*[\s\S]*?(?:\*\/|$)/;
const SLASHES = [/\/\/[^\n]*/, BLOCK];
const HASH = /(?<!\S)#[^\n]*/;

/** @type {[names: string, comments: RegExp[], strings: RegExp[]][]} */
const FAMILIES = [
  ["js jsx mjs cjs ts tsx mts php dart groovy gradle", SLASHES, [DOUBLE, SINGLE, /`(?:[^`\\]|\\[\s\S])*`?/]],
  ["go", SLASHES, [DOUBLE, CHARACTER, /`[^`]*`?/]],
  ["rs", SLASHES, [/r#+"[\s\S]*?(?:"#+|$)/, /"(?:[^"\\]|\\[\s\S])*"?/, CHARACTER]],
  [
    "c h cc cpp cxx hpp m mm cs java kt kts scala swift zig proto sol json jsonc",
    SLASHES,
    [DOUBLE, CHARACTER],
  ],
  ["css scss less", [BLOCK], [DOUBLE, SINGLE]],
  [
    "py pyi toml bzl ex exs jl",
    [/#[^\n]*/],
    [/"""[\s\S]*?(?:"""|$)/, /'''[\s\S]*?(?:'''|$)/, DOUBLE, SINGLE],
  ],
  ["sh bash zsh rb pl r yml yaml tf nix cmake ps1 mk makefile dockerfile", [HASH], [DOUBLE, SINGLE]],
  ["sql lua hs elm", [/--[^\n]*/, BLOCK], [DOUBLE, SINGLE]],
  ["html htm xml svg vue svelte", [/<!--[\s\S]*?(?:-->|$)/], [DOUBLE]],
];

/**
 * The lines of `source` as tokens. Only a line feed ends a line.
 * @param {string} source
 * @param {string} path
 * @returns {(index: number) => Token[]}
 */
export function highlight(source, path) {
  const text = source.replaceAll("\r\n", "\n");
  const ending = path.toLowerCase().split(/[./]/).pop() ?? "";
  const family = FAMILIES.find(([names]) => names.split(" ").includes(ending));
  if (!family || text.length > MAX_HIGHLIGHTED) {
    const lines = text.split("\n");
    return (index) => [["", lines[index] ?? ""]];
  }
  /** @param {RegExp[]} patterns */
  const either = (patterns) => patterns.map((pattern) => pattern.source).join("|");
  const pattern = new RegExp(
    `(${either(family[1])})|(${either(family[2])})|(\\d[\\w.]*)|([A-Za-z_]\\w*)`,
    "g",
  );
  /** @type {Token[][]} */
  const lines = [[]];
  /** @type {(kind: string, part: string) => void} */
  const add = (kind, part) => {
    part.split("\n").forEach((piece, index) => {
      if (index > 0) lines.push([]);
      if (piece) lines[lines.length - 1].push([kind, piece]);
    });
  };
  let done = 0;
  for (const found of text.matchAll(pattern)) {
    const end = found.index + found[0].length;
    const kind = found[1]
      ? "comment"
      : found[2]
        ? kindOfQuoted(found[2])
        : found[3]
          ? "number"
          : kindOfWord(found[0], text[end]);
    if (!kind) continue;
    add("", text.slice(done, found.index));
    add(kind, found[0]);
    done = end;
  }
  add("", text.slice(done));
  return (index) => lines[index] ?? [];
}

/** @param {string} text It stays plain if it is not closed, as after an apostrophe. */
function kindOfQuoted(text) {
  return text.length > 1 && "\"'`#".includes(text[text.length - 1]) ? "string" : "";
}

/**
 * @param {string} word
 * @param {string | undefined} next
 */
function kindOfWord(word, next) {
  if (KEYWORDS.has(word)) return "keyword";
  if (next === "(") return "call";
  return /^[A-Z].*[a-z]/.test(word) ? "type" : "";
}

/**
 * One line of code. Of a very long one, the part around `focus` is shown, with buttons for the rest.
 * @param {Token[]} tokens
 * @param {number} focus
 */
export function codeOf(tokens, focus = 0) {
  const length = tokens.reduce((sum, [, text]) => sum + text.length, 0);
  const code = el("code");
  /** @type {(start: number, end: number) => void} */
  const show = (start, end) => {
    const rest = (/** @type {number} */ count) =>
      count > 0 &&
      el(
        "button",
        { type: "button", class: "rest", onclick: () => show(0, length) },
        `… ${counted(count, "more character")}`,
      );
    let at = 0;
    const parts = tokens.flatMap(([kind, whole]) => {
      const text = whole.slice(Math.max(0, start - at), Math.max(0, end - at));
      at += whole.length;
      if (!text) return [];
      return kind ? el("span", { class: `t-${kind}` }, withHiddenMarked(text)) : withHiddenMarked(text);
    });
    fill(code, rest(start), parts, rest(length - end));
  };
  const start = length > MAX_LINE && focus > MAX_LINE / 2 ? focus - MAX_LINE / 10 : 0;
  show(start, start + MAX_LINE);
  return code;
}

/** @param {string} text */
function withHiddenMarked(text) {
  const title = "A character that is invisible, or that reorders the text around it";
  return text.split(HIDDEN_CHARACTER).map((part, index) => (index % 2 ? el("mark", { title }, part) : part));
}
