// Changed files side by side or, where there is no room for that, in one column.

import { isAmong } from "../coverage/model.js";
import { el, fill, pagedList } from "../shared/dom.js";
import { codeOf, highlight } from "../shared/highlight.js";
import { capitalised, counted, number } from "../shared/text.js";
import { badge, button } from "./parts.js";

/**
 * @typedef {Api.FileDiff} FileDiff
 * @typedef {Api.Block} Block
 * @typedef {import("../shared/highlight.js").Token} DiffToken
 * @typedef {[old: Set<number>, now: Set<number>]} Guilty
 *
 * @typedef {object} DiffOptions
 * @property {Api.KeptHunk[]} [hunks] The guilty ones.
 * @property {string[]} [notByAgent] The files to mark as holding edits that the agent did not make.
 * @property {(extent: import("./source.js").Extent) => Promise<FileDiff | undefined>} [more]
 * @property {Folds} [folds] Where what the reader folds and unfolds is kept.
 *
 * @typedef {{has: (fold: string) => boolean, set: (fold: string, isSet: boolean) => void}} Folds
 */

/** The lines of a longer block are paired in order. */
const MAX_PAIRS_TRIED = 2500;

/**
 * The changed lines of `file` that the hunks hold. A search may number lines in other states than
 * the step's own, so they are found by their text, and their number only breaks a tie.
 * @param {FileDiff} file
 * @param {Api.KeptHunk[]} hunks
 * @returns {Guilty}
 */
function guiltyLines(file, hunks) {
  const own = hunks.filter(({ path }) => path === file.path);
  /** @type {(side: 0 | 1, wanted: [number, string][]) => Set<number>} */
  const find = (side, wanted) => {
    /** @type {Map<string, number[]>} */
    const places = new Map(wanted.map(([, text]) => [text, []]));
    for (const block of file.blocks) {
      const changed = block.new && (side ? block.new : block.old);
      for (const [index, text] of (changed ?? []).entries())
        places.get(text)?.push(block.starts[side] + index);
    }
    /** @type {(near: number, lines: number[]) => number[]} */
    const nearest = (near, lines) =>
      lines.sort((a, b) => Math.abs(a - near) - Math.abs(b - near)).splice(0, 1);
    return new Set(wanted.flatMap(([line, text]) => nearest(line, places.get(text) ?? [])));
  };
  return [
    find(
      0,
      own.flatMap((hunk) => hunk.removed),
    ),
    find(
      1,
      own.flatMap((hunk) => hunk.added),
    ),
  ];
}

/**
 * Whether `files` show every line of `hunks`.
 * @param {FileDiff[]} files
 * @param {Api.KeptHunk[]} hunks
 */
export function showsAll(files, hunks) {
  const found = files.flatMap((file) => guiltyLines(file, hunks)).reduce((sum, lines) => sum + lines.size, 0);
  return found === hunks.reduce((sum, hunk) => sum + hunk.removed.length + hunk.added.length, 0);
}

/**
 * A hunk as a diff of its guilty lines alone.
 * @param {Api.KeptHunk} hunk
 * @returns {Api.FileDiff}
 */
export function diffOfHunk({ path, kind, section, removed, added }) {
  /** @type {Api.Block[]} */
  const blocks = [];
  [removed, added].forEach((lines, side) => {
    let index = -1;
    lines.forEach(([line, text], place) => {
      if (line !== lines[place - 1]?.[0] + 1) {
        blocks[++index] ??= { starts: [0, 0], old: [], new: [] };
        blocks[index].starts[side] = line;
      }
      (side ? blocks[index].new : blocks[index].old)?.push(text);
    });
  });
  return {
    path,
    change: kind,
    notes: blocks.length ? [] : [capitalised(section)],
    removed: removed.length,
    added: added.length,
    moved_from: null,
    old_lines: 0,
    unread: null,
    is_cut: false,
    is_in_doubt: false,
    blocks,
  };
}

/**
 * How many characters two lines share at their start, and then at their end.
 * @param {string} a
 * @param {string} b
 */
function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  // A character beyond the basic plane is not cut in two.
  if (/[\ud800-\udbff]/.test(a[start - 1] ?? "")) start--;
  if (/[\udc00-\udfff]/.test(a[a.length - end] ?? "")) end--;
  return [start, end];
}

/**
 * For each new line that is an old one edited, the index of that. They keep their order.
 * @param {string[]} old
 * @param {string[]} now
 */
function editedFrom(old, now) {
  /** @type {Map<number, number>} */
  const pairs = new Map();
  if (old.length * now.length > MAX_PAIRS_TRIED)
    return new Map(old.slice(0, now.length).map((_, index) => [index, index]));
  let from = 0;
  old.forEach((line, index) => {
    const likeness = now.slice(from).map((other) => {
      const [start, end] = sharedEnds(line.trim(), other.trim());
      return (2 * (start + end)) / (line.trim().length + other.trim().length || 1);
    });
    const best = Math.max(0, ...likeness);
    if (best < 0.5) return;
    from += likeness.indexOf(best) + 1;
    pairs.set(from - 1, index);
  });
  return pairs;
}

/**
 * @param {DiffToken[]} tokens
 * @param {number} start
 * @param {number} end
 * @returns {DiffToken[]}
 */
function stressed(tokens, start, end) {
  let at = 0;
  return tokens.flatMap(([kind, text]) => {
    const [from, to] = [start - at, end - at].map((place) => Math.max(0, place));
    at += text.length;
    /** @type {DiffToken[]} */
    const parts = [
      [kind, text.slice(0, from)],
      [`${kind} stress`, text.slice(from, to)],
      [kind, text.slice(to)],
    ];
    return parts.filter(([, part]) => part);
  });
}

/**
 * @param {FileDiff} file
 * @param {Guilty} guilty
 * @param {((line: number) => void) | undefined} expand Is given the old line that is to stay in sight.
 */
function diffLines(file, guilty, expand) {
  /** @type {(block: Block, side: number) => string[]} */
  const textOf = (block, side) => (side && block.new) || block.old;
  const tokens = [0, 1].map((side) =>
    highlight(file.blocks.flatMap((block) => textOf(block, side)).join("\n"), file.path),
  );
  const done = [0, 0];
  const unreadLabel = file.is_in_doubt
    ? "Not known to have been shown to the agent"
    : "Never shown to the agent";

  /** @type {(block: Block, side: number, index: number, other?: string) => HTMLElement} */
  const line = (block, side, index, other) => {
    const [at, text] = [block.starts[side] + index, textOf(block, side)[index]];
    const [start, end] = other === undefined ? [text.length, 0] : sharedEnds(text, other);
    const oldAt = side && block.new ? undefined : block.starts[0] + index;
    const isUnread = oldAt !== undefined && isAmong(file.unread, oldAt);
    const isGuilty = block.new !== null && guilty[side].has(at);
    const indent = text.slice(0, text.length - text.trimStart().length).replaceAll("\t", "    ").length;
    const kind = block.new ? ["removed", "added"][side] : "same";
    return el(
      "div",
      {
        class: `line ${["old", "new"][side]} ${kind}`,
        "data-at": oldAt,
        "data-guilty": isGuilty,
        "data-unread": isUnread,
        style: `--indent: ${indent}`,
      },
      el("span", { class: "place", title: isUnread && unreadLabel }, String(at)),
      el("span", { class: "mark", title: isGuilty && "A blamed line" }, block.new ? "−+"[side] : ""),
      codeOf(
        stressed(tokens[side](done[side] + index), start, text.length - end),
        other === undefined ? 0 : start,
      ),
      isGuilty && (side === 1 || other === undefined) && el("b", { class: "tag" }, "blamed"),
    );
  };

  /** @param {Block} block */
  const stretches = (block) => {
    const now = block.new ?? block.old;
    /** @type {HTMLElement[][]} */
    const groups = [];
    const next = [0, 0];
    /** @type {(ends: number[]) => HTMLElement[]} */
    const upTo = (ends) =>
      [0, 1].flatMap((side) =>
        Array.from({ length: ends[side] - next[side] }, () => line(block, side, next[side]++)),
      );
    for (const [after, before] of block.new ? editedFrom(block.old, now) : []) {
      groups.push(upTo([before, after]));
      groups.push([line(block, 0, next[0]++, now[after]), line(block, 1, next[1]++, block.old[before])]);
    }
    groups.push(upTo([block.old.length, now.length]));
    [done[0], done[1]] = [done[0] + block.old.length, done[1] + now.length];
    return groups.filter((group) => group.length).map((group) => el("div", { class: "stretch" }, group));
  };

  let reached = 1;
  /** @type {(next: number, beside: number) => HTMLElement[]} */
  const gap = (next, beside) => {
    const label = `⋯ ${counted(next - reached, "line")}`;
    return next > reached
      ? [expand ? button(label, () => expand(beside), "gap") : el("p", { class: "gap" }, label)]
      : [];
  };
  const lines = file.blocks.flatMap((block) => {
    const before = gap(block.starts[0], block.starts[0]);
    reached = block.starts[0] + block.old.length;
    return [...before, ...stretches(block)];
  });
  return file.is_cut || !lines.length ? lines : [...lines, ...gap((file.old_lines ?? 0) + 1, reached)];
}

/**
 * @param {FileDiff} file
 * @param {DiffOptions} options
 */
export function fileDiff(file, { hunks = [], notByAgent = [], more, folds }) {
  const [closed, rest, whole] = ["closed", "rest", "whole"].map((how) => `${how}:${file.path}`);
  const element = el("details", { class: "diff", open: !folds?.has(closed) });
  // A click that opens or closes it comes before the change.
  const onclick = () => folds?.set(closed, element.open);
  /** @param {boolean} isWhole */
  const unfold = async (isWhole) => {
    const wanted = { path: file.path, whole: isWhole };
    draw((await more?.(wanted)) ?? file, wanted);
  };
  /** @type {(file: FileDiff, extent: import("./source.js").Extent) => void} */
  const draw = (file, extent) => {
    /** @param {number} [line] Given when the whole file is wanted. */
    const load = async (line) => {
      folds?.set(line === undefined ? rest : whole, true);
      await unfold(line !== undefined);
      element.querySelector("summary")?.focus({ preventScroll: true });
      for (const side of element.querySelectorAll(`[data-at="${line}"]`))
        side.scrollIntoView({ block: "center" });
    };
    const canExpand = more && !extent.whole && file.change === "modify" && file.blocks.length > 0;
    const changed = file.blocks.flatMap((block) =>
      block.new ? block.old.map((_, index) => block.starts[0] + index) : [],
    );
    const blind = changed.filter((line) => isAmong(file.unread, line)).length;
    const digits = Math.max(
      2,
      ...hunks.flatMap((hunk) => hunk.added.slice(-1).map(([line]) => String(line).length)),
      ...file.blocks
        .slice(-1)
        .map((block) => String(Math.max(...block.starts) + (block.new ?? block.old).length).length),
    );
    const own = hunks.filter(({ path }) => path === file.path);
    // The guilty lines may lie past the cut, so they are shown first.
    const beyondCut = file.is_cut &&
      !showsAll([file], own) && [
        ...own
          .map(diffOfHunk)
          .flatMap((alone) =>
            diffLines({ ...alone, is_cut: true }, guiltyLines(alone, own), undefined).filter(
              (row) => !row.matches(".gap"),
            ),
          ),
        el("p", { class: "gap" }, "Above, the blamed lines. Below, the whole change from its start."),
      ];
    element.classList.toggle("two-sided", file.removed > 0 && file.added > 0);
    element.style.setProperty("--digits", String(digits));
    fill(
      element,
      el(
        "summary",
        { onclick },
        el("code", {}, file.moved_from ? `${file.moved_from} → ${file.path}` : file.path),
        file.change !== "modify" && badge(file.change === "add" ? "new" : "deleted"),
        notByAgent.includes(file.path) && badge("has edits that were not the agent's", "unsure"),
        blind > 0 &&
          badge(`${counted(blind, "line")} changed ${file.is_in_doubt ? "perhaps " : ""}unread`, "unsure"),
        el(
          "span",
          { class: "tally" },
          file.added > 0 && el("ins", {}, `+${number(file.added)}`),
          file.removed > 0 && el("del", {}, `−${number(file.removed)}`),
        ),
      ),
      file.notes.map((note) => el("p", { class: "empty" }, note)),
      beyondCut,
      diffLines(file, guiltyLines(file, hunks), canExpand ? load : undefined),
      file.is_cut && more && !extent.path
        ? button(file.blocks.length ? "Show the rest" : "Show its changes", () => load(), "gap")
        : file.is_cut && el("p", { class: "gap" }, "The rest is too long to show here."),
    );
  };
  draw(file, {});
  if (more && (folds?.has(whole) || folds?.has(rest))) unfold(folds.has(whole));
  return element;
}

/**
 * With a key to the marks that they have.
 * @param {FileDiff[]} files
 * @param {DiffOptions} options
 */
export function fileDiffs(files, options) {
  const isGuilty = (/** @type {FileDiff} */ file) =>
    Number(options.hunks?.some(({ path }) => path === file.path) ?? 0);
  const inOrder = [...files].sort((a, b) => isGuilty(b) - isGuilty(a));
  const list = pagedList(
    inOrder,
    60,
    (file) => el("li", {}, fileDiff(file, options)),
    options.folds && "files",
  );
  const isInDoubt = files.some((file) => file.is_in_doubt);
  const unread = isInDoubt ? "not known to have been shown to the agent" : "never shown to the agent";
  return el(
    "div",
    { class: "diffs" },
    list,
    list.querySelector("[data-unread]") &&
      el("p", { class: "key" }, el("i"), `Lines ${unread} before this step`),
  );
}
