// Small pieces that several panes of the coverage report show.

import { el, prose } from "../shared/dom.js";
import { moment, number } from "../shared/text.js";

/**
 * What every pane is drawn from.
 * @typedef {object} PaneContext
 * @property {import("./model.js").Model} model
 * @property {import("./modes.js").Mode} mode
 * @property {import("./model.js").Entry} entry The file or folder on show.
 * @property {(path: string, line: number) => Promise<import("../shared/dom.js").Child[]>} [originOf] Who wrote a line.
 */

/**
 * The change of view that shows a file or folder.
 * @param {{path: string}} entry
 * @param {number | ""} line
 */
export function viewOf({ path }, line = "") {
  return { path, line, unread: "", unknown: "", uncounted: "" };
}

/** @param {import("./model.js").Figures} figures */
export function shareBar({ lines, read, searchedOnly, writtenOnly }) {
  const parts = Object.entries({ read, search: searchedOnly, written: writtenOnly }).filter(
    ([, count]) => count,
  );
  const part = (/** @type {[string, number]} */ [tone, count]) =>
    el("i", { "data-tone": tone, style: `width: ${(100 * count) / lines}%` });
  return el("span", { class: "share", "aria-hidden": "true" }, parts.map(part));
}

/** @param {import("./model.js").Entry} entry */
export function breadcrumbs(entry) {
  const trail = [];
  for (let folder = entry.parent; folder; folder = folder.parent) {
    trail.unshift(el("a", { to: viewOf(folder) }, folder.name), el("span", { "aria-hidden": "true" }, "/"));
  }
  return el("h2", { class: "crumbs" }, trail, el("b", {}, entry.name));
}

/** @param {[number, number]} range */
export function rangeText([start, end]) {
  return start === end ? String(start) : `${start}–${end}`;
}

/**
 * Links to the first `most` of a file's ranges.
 * @param {{path: string}} entry
 * @param {[number, number][]} ranges
 * @param {number} most
 */
export function rangeLinks(entry, ranges, most) {
  const links = ranges
    .slice(0, most)
    .map((range) => el("a", { class: "chip", to: viewOf(entry, range[0]) }, rangeText(range)));
  return el(
    "span",
    { class: "chips" },
    links,
    ranges.length > most && el("span", { class: "muted" }, `+${number(ranges.length - most)} more`),
  );
}

/**
 * Who made a call, with its command and the prompts that it served.
 * @param {import("./model.js").Model} model
 * @param {number} index
 */
export function callDetails({ view, names }, index) {
  const { session, step, subagent, at, command, tasks } = view.calls[index];
  const { id } = view.sessions[session];
  const who = [
    names.sessions[session],
    step !== undefined && `step ${step}`,
    subagent && `subagent ${names.subagents.get(subagent)}`,
    moment(at),
  ];
  return [
    command && el("pre", {}, command),
    el("p", { class: "muted", title: id }, who.filter(Boolean).join(" · ")),
    ...tasks.map((task) => el("blockquote", { title: view.tasks[task] }, view.tasks[task])),
  ];
}

/**
 * The unknown events of a file or folder that pass the filter. Those with no file go to the root.
 * @param {PaneContext} context
 */
export function unknownEvents({ model, entry }) {
  return model.view.unknown.filter(
    ({ call, path }) => model.admitted[call] && (!entry.parent || `${path}/`.startsWith(`${entry.path}/`)),
  );
}

/**
 * @param {import("./model.js").Model} model
 * @param {Api.CoverageView["unknown"][number]} event
 */
export function unknownItem(model, { call, path, reason }) {
  const file =
    path && (model.entries.has(path) ? el("a", { to: viewOf({ path }) }, path) : el("span", {}, path));
  return el(
    "li",
    { class: "event" },
    el("p", { class: "lead" }, file, el("span", { class: "muted" }, prose(reason))),
    callDetails(model, call),
  );
}
