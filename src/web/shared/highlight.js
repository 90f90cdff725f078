// Colours source by families of languages. It finds comments, strings, numbers, keywords and the
// names of calls and types, which is enough to read by.

import { el } from "./dom.js";

/** @typedef {[kind: string, text: string]} Token */

/** A longer text is shown plain, and a longer line is cut. */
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

const DOUBLE = /"(?:[^"\\\n]|\\[\s\S])*"/;
const SINGLE = /'(?:[^'\\\n]|\\.)*'/;
const CHARACTER = /'(?:[^'\\\n]|\\[^'\n]{1,9}|\\')'/;
const BLOCK = /\/\*[\s\S]*?(?:\*\/|$)/;
const SLASHES = [/\/\/[^\n]*/, BLOCK];
const HASH = /(?<!\S)#[^\n]*/;

/** @type {[names: string, comments: RegExp[], strings: RegExp[]][]} */
const FAMILIES = [
  ["js jsx mjs cjs ts tsx mts php dart groovy gradle", SLASHES, [DOUBLE, SINGLE, /`(?:[^`\\]|\\[\s\S])*`/]],
  ["go", SLASHES, [DOUBLE, CHARACTER, /`[^`]*`/]],
  ["rs", SLASHES, [/r#+"[\s\S]*?"#+/, /"(?:[^"\\]|\\[\s\S])*"/, CHARACTER]],
  [
    "c h cc cpp cxx hpp m mm cs java kt kts scala swift zig proto sol json jsonc",
    SLASHES,
    [DOUBLE, CHARACTER],
  ],
  ["css scss less", [BLOCK], [DOUBLE, SINGLE]],
  ["py pyi toml bzl ex exs jl", [/#[^\n]*/], [/"""[\s\S]*?"""/, /'''[\s\S]*?'''/, DOUBLE, SINGLE]],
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
        ? "string"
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

/**
 * @param {string} word
 * @param {string | undefined} next
 */
function kindOfWord(word, next) {
  if (KEYWORDS.has(word)) return "keyword";
  if (next === "(") return "call";
  return /^[A-Z].*[a-z]/.test(word) ? "type" : "";
}

/** @param {Token[]} tokens */
export function codeOf(tokens) {
  const code = el("code");
  let room = MAX_LINE;
  for (const [kind, text] of tokens) {
    code.append(kind ? el("span", { class: `t-${kind}` }, text.slice(0, room)) : text.slice(0, room));
    room -= text.length;
    if (room < 0) {
      code.append(el("span", { class: "t-comment" }, " … line cut"));
      break;
    }
  }
  return code;
}
