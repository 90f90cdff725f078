// A file: its source with each line coloured, and who read the chosen line.

import { amend } from "../shared/address.js";
import { el, fill, lazyRows, pagedList, prose } from "../shared/dom.js";
import { codeOf, highlight } from "../shared/highlight.js";
import { counted, HIDDEN_CHARACTER, number, percent } from "../shared/text.js";
import { COUNTED, rangesOf } from "./model.js";
import {
  breadcrumbs,
  callDetails,
  rangeLinks,
  rangeText,
  unknownEvents,
  unknownItem,
  viewOf,
} from "./parts.js";

/** So many lines are always in the page, where the browser's own search finds them. */
const EAGER_LINES = 3000;
const STRIP_CELLS = 400;

const KINDS = {
  read: ["read", "Read"],
  search_hit: ["search", "Search hit"],
  search_context: ["search", "Search context"],
  written: ["written", "Written"],
};

export class SourcePane {
  /**
   * @param {import("./parts.js").PaneContext} context
   * @param {string | null} text `null` when the report does not hold it.
   */
  constructor(context, text) {
    const { model, entry } = context;
    this.context = context;
    this.lines = model.linesOf(entry);
    this.lineCount = model.view.files[entry.file].line_count;
    this.unread = model.unreadRanges(entry);
    this.paints = Array.from({ length: this.lineCount }, (_, index) => this.paint(index + 1));
    this.chosen = 0;
    this.tokens = highlight(text ?? "", entry.path);
    this.code = el("div", {
      class: "code",
      role: "listbox",
      tabindex: 0,
      "aria-label": `Lines of ${entry.path}`,
      style: `--digits: ${String(this.lineCount).length}`,
      onkeydown: (event) => this.press(event),
      onclick: (event) =>
        getSelection()?.isCollapsed && this.go(Number(event.target.closest("[data-line]")?.dataset.line)),
    });
    this.rowAt = lazyRows(this.code, this.lineCount, EAGER_LINES, (index) => this.row(index + 1));
    this.details = el("aside", { class: "details", "aria-label": "Attribution", "aria-live": "polite" });
    const { read, lines } = entry.figures;
    this.element = el(
      "section",
      { class: "source" },
      el(
        "header",
        {},
        breadcrumbs(entry),
        el("p", { class: "muted" }, `${percent(read, lines, 1)} of ${counted(lines, "line")} read`),
        this.unread.length > 0 &&
          el("button", { type: "button", onclick: () => this.skip(1) }, "Next unread", el("kbd", {}, "n")),
      ),
      this.warning(text),
      el("div", { class: "panes" }, el("div", { class: "sheet" }, this.code, this.strip()), this.details),
    );
  }

  /** @param {string | null} text */
  warning(text) {
    const hidden = text?.match(HIDDEN_CHARACTER)?.length;
    const notice = (/** @type {import("../shared/dom.js").Child[]} */ ...parts) =>
      el("p", { class: "notice" }, parts);
    if (text === null)
      return notice("This file is named like one that holds secrets, so the report leaves its text out.");
    if (!hidden) return null;
    const line = text.slice(0, text.search(HIDDEN_CHARACTER)).split("\n").length;
    return notice(
      `This file has ${counted(hidden, "character")} that can hide or reorder code. The first is marked on `,
      el("a", { to: viewOf(this.context.entry, line) }, `line ${line}`),
      ".",
    );
  }

  /** @param {number} line */
  paint(line) {
    const { mode, model } = this.context;
    return this.lines.flags[line] & COUNTED
      ? mode.line(this.lines, line, model.period)
      : { tone: "outside", heat: 0, note: "" };
  }

  /** @param {number} line */
  row(line) {
    const { tone, heat, note: sign } = this.paints[line - 1];
    const attributes = {
      id: `line-${line}`,
      role: "option",
      "data-line": line,
      "data-tone": tone,
      style: `--heat: ${heat}`,
    };
    return el(
      "div",
      attributes,
      el("span", { class: "gutter" }, el("span", {}, String(line)), el("i", {}, sign)),
      codeOf(this.tokens(line - 1)),
    );
  }

  /** The whole file at a glance, beside the scroll bar. A cell shows the most telling of its lines. */
  strip() {
    const cells = Math.min(STRIP_CELLS, this.lineCount);
    const cell = (/** @type {unknown} */ _, /** @type {number} */ index) => {
      const [first, past] = [index, index + 1].map((cell) => Math.floor((cell * this.lineCount) / cells));
      const ranks = this.paints.slice(first, past).map(({ tone, heat }) => (tone === "unread" ? 2 : heat));
      const line = first + 1 + ranks.indexOf(Math.max(...ranks));
      const { tone, heat } = this.paints[line - 1];
      return el("i", { "data-tone": tone, style: `--heat: ${heat}`, onclick: () => this.go(line) });
    };
    return el("div", { class: "strip", "aria-hidden": "true" }, Array.from({ length: cells }, cell));
  }

  /**
   * Chooses a line through the address, so that the address is always a link to it.
   * @param {number} line 0 for none.
   */
  go(line) {
    if (!Number.isNaN(line)) amend({ line: Math.min(line, this.lineCount) || "" });
  }

  /** @param {1 | -1} direction To the next range of unread lines, or the one before. */
  skip(direction) {
    const starts = this.unread.map(([start]) => start);
    if (direction < 0) starts.reverse();
    this.go(starts.find((start) => (start - this.chosen) * direction > 0) ?? starts[0] ?? this.chosen);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    /** @type {Record<string, number>} */
    const targets = {
      ArrowDown: this.chosen + 1,
      ArrowUp: Math.max(1, this.chosen - 1),
      Home: 1,
      End: this.lineCount,
      Escape: 0,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    this.go(targets[event.key]);
  }

  /** @param {number} line Anything but a line of the file chooses none. */
  choose(line) {
    this.rowAt(this.chosen - 1)?.removeAttribute("aria-selected");
    const row = this.rowAt(line - 1);
    this.chosen = row ? line : 0;
    this.code.setAttribute("aria-activedescendant", row?.id ?? "");
    if (row) {
      row.setAttribute("aria-selected", "true");
      const { scrollTop, clientHeight } = this.code;
      const isInView =
        row.offsetTop >= scrollTop && row.offsetTop + row.offsetHeight <= scrollTop + clientHeight;
      if (!isInView) this.code.scrollTop = row.offsetTop - clientHeight / 3;
    }
    this.describe();
    // In a narrow window the page scrolls too, and the line or its details may be below the fold.
    if (
      row &&
      (row.getBoundingClientRect().top < 0 || this.details.getBoundingClientRect().top > 0.7 * innerHeight)
    )
      this.element.scrollIntoView({ block: "start" });
    if (line && !row) this.details.prepend(el("p", { class: "notice" }, `This file has no line ${line}.`));
  }

  /** The file's functions that have counted lines, the most unread first. */
  functions() {
    const { model, entry } = this.context;
    const { flags, reads } = this.lines;
    const measured = (model.view.files[entry.file].functions ?? []).map(([name, start, end]) => {
      const lines = flags.subarray(start, end + 1).filter((flag) => flag & COUNTED).length;
      const read = reads
        .subarray(start, end + 1)
        .filter((count, index) => count && flags[start + index] & COUNTED).length;
      return { name, start, lines, unread: lines - read };
    });
    return measured.filter(({ lines }) => lines).sort((a, b) => b.unread - a.unread);
  }

  describe() {
    const { model, entry } = this.context;
    const line = this.chosen;
    const covers = (/** @type {Api.MarkView} */ mark) =>
      rangesOf(mark.lines).some(([start, end]) => start <= line && line <= end);
    const marks = model
      .marksOf(entry)
      .filter((mark) => !line || covers(mark))
      .reverse();
    const item = (/** @type {(typeof marks)[number]} */ mark) => {
      const [tone, label] = KINDS[mark.kind];
      const badge = el("span", { class: "badge", "data-tone": tone }, label);
      const doubt = mark.confidence !== "exact" && el("span", { class: "badge" }, mark.confidence);
      return el(
        "li",
        { class: "event" },
        el("p", { class: "lead" }, badge, doubt, rangeLinks(entry, rangesOf(mark.lines), 3)),
        callDetails(model, mark.call),
      );
    };
    const reads = this.lines.reads[line];
    const gap = this.unread.find(([start, end]) => start <= line && line <= end);
    const unread = gap && (gap[0] === gap[1] ? "unread" : `unread, as is all of ${rangeText(gap)}`);
    const isCounted = this.lines.flags[line] & COUNTED;
    const verdict = [reads ? `read ${counted(reads, "time")}` : unread, !isCounted && "not counted"]
      .filter(Boolean)
      .join(", but ");
    const unknown = unknownEvents(this.context);
    /** @type {(title: string, figure: string) => HTMLElement} */
    const heading = (title, figure) => el("h3", {}, title, el("span", { class: "muted" }, figure));
    const functions = line ? [] : this.functions();
    const functionItem = (/** @type {(typeof functions)[number]} */ { name, start, lines, unread }) =>
      el(
        "li",
        { class: "unread function" },
        el("a", { to: viewOf(entry, start), title: name }, name),
        el("span", { class: "figure" }, unread ? `${number(unread)} of ${number(lines)} unread` : "all read"),
      );
    const origin = line > 0 && this.context.originOf && el("div", { class: "event origin" });
    if (origin) {
      fill(origin, el("p", { class: "muted" }, "Looking for who wrote it…"));
      this.context
        .originOf?.(entry.path, line)
        .catch((error) => [el("p", { class: "muted" }, prose(`Who wrote it is not known: ${error.message}`))])
        .then((parts) => fill(origin, parts));
    }
    fill(
      this.details,
      !line &&
        this.unread.length > 0 && [
          heading("Unread", counted(this.unread.length, "range")),
          el("p", { class: "empty" }, rangeLinks(entry, this.unread, 40)),
        ],
      functions.length > 0 && [
        heading("Functions", number(functions.length)),
        pagedList(functions, 12, functionItem),
      ],
      line ? heading(`Line ${line}`, verdict) : heading("Calls", "choose a line to see its own"),
      origin,
      marks.length
        ? pagedList(marks, 20, item)
        : el("p", { class: "empty" }, `No call showed or wrote this ${line ? "line" : "file"} as it is now.`),
      unknown.length > 0 && [
        heading("Unknown events", "may have shown more"),
        pagedList(unknown, 5, (event) => unknownItem(model, event)),
      ],
    );
  }
}
