// The ways of colouring lines and files.

import { compact, counted, moment, number, percent } from "../shared/text.js";
import { CONTEXT, EXACT, HIT, WRITTEN } from "./model.js";

/**
 * @typedef {import("./model.js").Figures} ModeFigures
 * @typedef {{first: number, last: number}} Period
 * @typedef {{tone: string, heat: number, note: string}} Paint `heat` runs from 0 to 1.
 * @typedef {[tone: string, heat: number, label: string][]} Legend
 *
 * @typedef {object} Mode
 * @property {string} label
 * @property {Legend} legend
 * @property {Legend} [areaLegend] For the map, where its colours mean something else.
 * @property {(lines: import("./model.js").Lines, line: number, period: Period) => Paint} line
 * @property {(figures: ModeFigures, period: Period) => Paint} area
 */

const UNPAINTED = { tone: "none", heat: 0, note: "" };

/**
 * Rises quickly at first, and is full at `most`.
 * @param {number} value
 * @param {number} most
 */
function ramp(value, most) {
  return Math.min(1, 0.12 + (0.88 * Math.log1p(value)) / Math.log1p(most));
}

/** @type {(at: number, period: Period) => number} */
const recency = (at, { first, last }) => (last > first ? 0.15 + (0.85 * (at - first)) / (last - first) : 1);

/** @type {Record<string, Mode>} */
export const MODES = {
  coverage: {
    label: "Coverage",
    legend: [
      ["read", 1, "Read"],
      ["read", 0.45, "Inferred"],
      ["search", 1, "Search only"],
      ["written", 1, "Written only"],
      ["unread", 1, "Unread"],
    ],
    areaLegend: [
      ["unread", 1, "Unread"],
      ["read", 0.45, "Partly read"],
      ["read", 1, "All read"],
      ["search", 1, "Search only"],
      ["written", 1, "Written only"],
    ],
    line({ flags, reads }, line) {
      if (reads[line])
        return flags[line] & EXACT
          ? { tone: "read", heat: 1, note: "✓" }
          : { tone: "read", heat: 0.45, note: "≈" };
      if (flags[line] & (HIT | CONTEXT)) return { tone: "search", heat: 1, note: "s" };
      return flags[line] & WRITTEN
        ? { tone: "written", heat: 1, note: "w" }
        : { tone: "unread", heat: 1, note: "" };
    },
    area: ({ read, lines }) => ({
      tone: read ? "read" : "unread",
      heat: read ? 0.12 + (0.88 * read) / lines : 1,
      note: percent(read, lines),
    }),
  },
  frequency: {
    label: "Frequency",
    legend: [
      ["heat", ramp(1, 10), "Read once"],
      ["heat", ramp(3, 10), "3 times"],
      ["heat", 1, "10 or more"],
    ],
    line: ({ reads }, line) =>
      reads[line]
        ? { tone: "heat", heat: ramp(reads[line], 10), note: `${compact(reads[line])}×` }
        : UNPAINTED,
    area: ({ reads, lines }) =>
      reads
        ? { tone: "heat", heat: ramp(reads / lines, 10), note: `${(reads / lines).toFixed(1)}×` }
        : UNPAINTED,
  },
  search: {
    label: "Search",
    legend: [
      ["search", 1, "Hit"],
      ["search", 0.4, "Context"],
    ],
    line({ flags }, line) {
      if (flags[line] & HIT) return { tone: "search", heat: 1, note: "hit" };
      return flags[line] & CONTEXT ? { tone: "search", heat: 0.4, note: "·" } : UNPAINTED;
    },
    area: ({ searched, lines }) =>
      searched
        ? { tone: "search", heat: ramp((100 * searched) / lines, 50), note: counted(searched, "line") }
        : UNPAINTED,
  },
  attention: {
    label: "Attention",
    legend: [
      ["written", ramp(0.4, 5), "0.4 came with the file"],
      ["written", ramp(1, 5), "1 was asked for"],
      ["written", 1, "5 or more in all"],
    ],
    line: ({ attention }, line) =>
      attention[line]
        ? {
            tone: "written",
            heat: ramp(attention[line], 5),
            note: attention[line] < 100 ? attention[line].toFixed(1) : compact(attention[line]),
          }
        : UNPAINTED,
    area: ({ attention, lines }) =>
      attention
        ? { tone: "written", heat: ramp(attention / lines, 5), note: (attention / lines).toFixed(1) }
        : UNPAINTED,
  },
  recency: {
    label: "Recency",
    legend: [
      ["heat", 0.15, "Read first"],
      ["heat", 0.55, "Later"],
      ["heat", 1, "Last"],
    ],
    line: ({ last }, line, period) =>
      last[line]
        ? { tone: "heat", heat: recency(last[line], period), note: age(period.last - last[line]) }
        : UNPAINTED,
    area: ({ last }, period) =>
      last ? { tone: "heat", heat: recency(last, period), note: moment(last) } : UNPAINTED,
  },
};

/**
 * The entries of `legend` that explain one of `paints`: for each paint, the nearest entry of its tone.
 * @param {Legend} legend
 * @param {{tone: string, heat: number}[]} paints
 */
export function legendInUse(legend, paints) {
  const used = new Set();
  for (const { tone, heat } of new Map(paints.map((paint) => [paint.tone + paint.heat, paint])).values()) {
    const entries = legend.filter((entry) => entry[0] === tone);
    used.add(entries.sort((a, b) => Math.abs(a[1] - heat) - Math.abs(b[1] - heat))[0]);
  }
  return legend.filter((entry) => used.has(entry));
}

/** @param {number} seconds Before the last read. */
function age(seconds) {
  /** @type {[string, number][]} */
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["m", 60],
    ["s", 1],
  ];
  const unit = units.find(([, length]) => seconds >= length);
  return unit ? `−${number(Math.floor(seconds / unit[1]))}${unit[0]}` : "last";
}
