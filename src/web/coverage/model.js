// The report's data, and its figures under a filter.

import { callerNames } from "./filters.js";

/**
 * @typedef {object} Figures Of a file or a folder.
 * @property {number} lines
 * @property {number} read
 * @property {number} searched Lines that a search showed.
 * @property {number} searchedOnly Those of them that were not read.
 * @property {number} written
 * @property {number} writtenOnly Written lines that were neither read nor shown by a search.
 * @property {number} reads
 * @property {number} attention
 * @property {number} last When a line was last read.
 *
 * @typedef {object} Entry A file or a folder.
 * @property {string} name
 * @property {string} path
 * @property {Entry | null} parent
 * @property {Entry[]} children
 * @property {number} file Its index in the view; -1 for a folder.
 * @property {Figures} figures
 *
 * @typedef {ReturnType<Model["linesOf"]>} Lines
 */

export const COUNTED = 1;
export const EXACT = 2;
export const HIT = 4;
export const CONTEXT = 8;
export const WRITTEN = 16;
const FLAG_OF = { read: 0, search_hit: HIT, search_context: CONTEXT, written: WRITTEN };

/** @returns {Figures} */
function noFigures() {
  return {
    lines: 0,
    read: 0,
    searched: 0,
    searchedOnly: 0,
    written: 0,
    writtenOnly: 0,
    reads: 0,
    attention: 0,
    last: 0,
  };
}

/**
 * @param {number[]} flat
 * @returns {[number, number][]}
 */
export function rangesOf(flat) {
  return Array.from({ length: flat.length / 2 }, (_, index) => [flat[2 * index], flat[2 * index + 1]]);
}

export class Model {
  /** @param {Api.CoverageView} view */
  constructor(view) {
    this.view = view;
    this.names = callerNames(view);
    /** Whether only some lines count, as with `--diff`. */
    this.isPartial = view.files.some(
      ({ counted, line_count }) => line_count > 0 && String(counted) !== `1,${line_count}`,
    );
    /** @type {Entry} */
    this.root = { name: view.project, path: "", parent: null, children: [], file: -1, figures: noFigures() };
    this.entries = new Map([["", this.root]]);
    this.files = view.files.map((file, index) => this.add(file.path, index));
    for (const { children } of this.entries.values()) {
      children.sort((a, b) => Number(a.file >= 0) - Number(b.file >= 0));
    }
    /** Whether each call passes the filter. @type {boolean[]} */
    this.admitted = [];
    /** When the first and the last read that pass it were made. */
    this.period = { first: 0, last: 0 };
  }

  /**
   * @param {string} path
   * @param {number} file
   * @returns {Entry}
   */
  add(path, file) {
    const slash = path.lastIndexOf("/");
    const folder = path.slice(0, Math.max(slash, 0));
    const parent = this.entries.get(folder) ?? this.add(folder, -1);
    const entry = { name: path.slice(slash + 1), path, parent, children: [], file, figures: noFigures() };
    parent.children.push(entry);
    this.entries.set(path, entry);
    return entry;
  }

  /**
   * Works out every figure anew, from the calls that `admits` lets through. A call that a session and its
   * fork both hold counts once.
   * @param {(call: Api.CallView) => boolean} admits
   */
  filter(admits) {
    const originals = this.view.calls.filter((call) => admits(call) && !call.is_copy);
    const groups = new Set(originals.map((call) => call.group));
    this.admitted = this.view.calls.map((call) => {
      if (!admits(call) || (call.is_copy && groups.has(call.group))) return false;
      groups.add(call.group);
      return true;
    });
    this.period = { first: Infinity, last: 0 };
    this.measure(this.root);
  }

  /** @param {Entry[]} entries */
  sum(entries) {
    const sum = noFigures();
    for (const key of /** @type {(keyof Figures)[]} */ (Object.keys(sum))) {
      for (const { figures } of entries)
        sum[key] = key === "last" ? Math.max(sum.last, figures.last) : sum[key] + figures[key];
    }
    return sum;
  }

  /** @param {Entry} entry */
  measure(entry) {
    for (const child of entry.children) this.measure(child);
    const sum = this.sum(entry.children);
    entry.figures = sum;
    const file = this.view.files[entry.file];
    if (!file) return;
    for (const [start, end] of rangesOf(file.counted)) sum.lines += end - start + 1;
    if (file.marks.length === 0) return;
    const { flags, reads, attention, last } = this.linesOf(entry);
    for (let line = 1; line < flags.length; line++) {
      if (!(flags[line] & COUNTED)) continue;
      const searched = flags[line] & (HIT | CONTEXT);
      if (reads[line]) sum.read++;
      else if (searched) sum.searchedOnly++;
      else if (flags[line] & WRITTEN) sum.writtenOnly++;
      if (searched) sum.searched++;
      if (flags[line] & WRITTEN) sum.written++;
      sum.reads += reads[line];
      sum.attention += attention[line];
      sum.last = Math.max(sum.last, last[line]);
      if (last[line]) this.period.first = Math.min(this.period.first, last[line]);
    }
    this.period.last = Math.max(this.period.last, sum.last);
  }

  /** @param {Entry} entry A file. */
  marksOf(entry) {
    return this.view.files[entry.file].marks.filter((mark) => this.admitted[mark.call]);
  }

  /**
   * What is known of each line, by its number.
   * @param {Entry} entry A file.
   */
  linesOf(entry) {
    const file = this.view.files[entry.file];
    const size = file.line_count + 1;
    const [flags, reads] = [new Uint8Array(size), new Uint32Array(size)];
    const [attention, last] = [new Float64Array(size), new Float64Array(size)];
    for (const [start, end] of rangesOf(file.counted)) flags.fill(COUNTED, start, end + 1);
    for (const mark of this.marksOf(entry)) {
      const isRead = mark.kind === "read";
      const flag = isRead && mark.confidence === "exact" ? EXACT : FLAG_OF[mark.kind];
      const { at } = this.view.calls[mark.call];
      for (const [start, end] of rangesOf(mark.lines)) {
        for (let line = start; line <= end; line++) {
          flags[line] |= flag;
          if (!isRead) continue;
          reads[line]++;
          attention[line] += mark.weight;
          last[line] = Math.max(last[line], at);
        }
      }
    }
    return { flags, reads, attention, last };
  }

  /** @param {Entry} entry A file. */
  unreadRanges(entry) {
    const { flags, reads } = this.linesOf(entry);
    /** @type {[number, number][]} */
    const ranges = [];
    for (let line = 1; line < flags.length; line++) {
      if (reads[line] || !(flags[line] & COUNTED)) continue;
      const open = ranges.at(-1);
      if (open?.[1] === line - 1) open[1] = line;
      else ranges.push([line, line]);
    }
    return ranges;
  }
}

/**
 * @param {Api.LineSet | null | undefined} lines
 * @param {number} line
 */
export function isAmong(lines, line) {
  return lines?.some(({ start, end }) => start <= line && line <= end) ?? false;
}
