// The coverage report, whole. All that it shows follows from the page's address, so every view has
// a link: `#path=src/a.py&line=12&mode=frequency`.

import { amend, asked, link, onViewChange, visit } from "../shared/address.js";
import { blank, el, fill } from "../shared/dom.js";
import { number, percent } from "../shared/text.js";
import { callFilters } from "./filters.js";
import { folderPaints, folderPane } from "./folder.js";
import { Model } from "./model.js";
import { legendInUse, MODES } from "./modes.js";
import { shareBar, viewOf } from "./parts.js";
import { SourcePane } from "./source.js";
import { FileTree } from "./tree.js";

/** @param {Model} model */
function headline({ root, view, admitted }) {
  const { read, lines, searched, written } = root.figures;
  /** @type {(value: number, label: string) => HTMLElement} */
  const figure = (value, label) => el("div", {}, el("dd", {}, number(value)), el("dt", {}, label));
  return [
    el(
      "div",
      { class: "total" },
      el("strong", {}, percent(read, lines, 1)),
      el("div", {}, el("p", {}, `${number(read)} of ${number(lines)} lines read`), shareBar(root.figures)),
    ),
    el(
      "dl",
      {},
      figure(lines - read, "unread"),
      figure(searched, "seen in searches"),
      figure(written, "written"),
      figure(view.unknown.filter(({ call }) => admitted[call]).length, "unknown events"),
    ),
  ];
}

/** @param {[tone: string, heat: number, label: string]} entry */
function swatch([tone, heat, label]) {
  return el("li", {}, el("i", { "data-tone": tone, style: `--heat: ${heat}` }), label);
}

export class CoverageReport {
  /** What the figures and the pane were last drawn for. */
  drawnFilters = "";
  drawnPane = "";
  /** @type {SourcePane | undefined} */
  source;
  /** The file or folder in the pane. @type {string | undefined} */
  path;
  /** How far each folder's pane, and the window, were scrolled when it was left. @type {Map<string, number[]>} */
  scrolled = new Map();
  /** Whether the next source that is shown takes the keyboard. */
  wantsFocus = false;
  listening = new AbortController();

  /**
   * Shows `view` in `root`, until `close`.
   * @param {HTMLElement} root
   * @param {Api.CoverageView} view
   * @param {(file: number) => Promise<string | null>} loadSource `null` for a file that is withheld.
   * @param {import("./parts.js").PaneContext["originOf"]} [originOf]
   */
  constructor(root, view, loadSource, originOf) {
    this.originOf = originOf;
    this.model = new Model(view);
    this.loadSource = loadSource;
    this.tree = new FileTree(this.model, () => {
      this.wantsFocus = true;
    });
    this.filters = callFilters(view, this.model.names).map((filter) => {
      const { key, label, choices } = filter;
      const onchange = (/** @type {any} */ event) => visit(link({ [key]: event.target.value }));
      const options = [["", label], ...choices].map(([value, text]) => el("option", { value }, text));
      const select = el(
        "select",
        { name: key, "aria-label": label, hidden: !choices.length, onchange },
        options,
      );
      return { ...filter, select };
    });
    this.modes = Object.keys(MODES).map((value) =>
      el("input", { type: "radio", name: "mode", value, onchange: () => amend({ mode: value }) }),
    );
    this.figures = el("div", { class: "figures" });
    this.legend = el("ul", { class: "legend" });
    this.notices = el("div");
    this.main = el("main");
    const modes = this.modes.map((input) => el("label", {}, input, MODES[input.value].label));
    const selects = this.filters.map(({ select }) => select);
    const toolbar = el(
      "div",
      { class: "toolbar" },
      el("div", { class: "segments", role: "radiogroup", "aria-label": "Colour by" }, modes),
      this.legend,
      el("div", { class: "filters" }, selects),
    );
    const body = el("div", { class: "body" }, this.tree.element, this.main);
    const kind = this.model.isPartial ? "coverage partial" : "coverage";
    fill(root, el("div", { class: kind }, this.notices, this.figures, toolbar, body));

    const { signal } = this.listening;
    onViewChange(() => this.draw(), signal);
    addEventListener("keydown", (event) => this.press(event), { signal });
    // Before the address changes, since the browser then scrolls the window.
    const noteScroll = () => this.scrolled.set(this.path ?? "", [this.main.scrollTop, scrollY]);
    for (const type of ["click", "keydown"]) addEventListener(type, noteScroll, { signal, capture: true });
    this.draw();
  }

  close() {
    this.listening.abort();
  }

  async draw() {
    this.drawFigures();
    const input = this.modes.find(({ value }) => value === asked("mode")) ?? this.modes[0];
    input.checked = true;
    const path = asked("path");
    const name = JSON.stringify([this.drawnFilters, input.value, path, asked("find")]);
    if (this.drawnPane !== name) {
      this.drawnPane = name;
      const entry = this.model.entries.get(path);
      this.tree.show(entry ?? this.model.root);
      const text = entry && entry.file >= 0 ? await this.loadSource(entry.file) : undefined;
      if (this.drawnPane !== name) return;
      this.drawPane(
        path,
        entry && { model: this.model, mode: MODES[input.value], entry, originOf: this.originOf },
        text,
      );
    }
    // While another file is loading, the line in the address is not of this one.
    if (this.path !== asked("path")) return;
    this.source?.choose(Math.trunc(Number(asked("line"))));
    if (this.wantsFocus) this.source?.code.focus({ preventScroll: true });
    this.wantsFocus = false;
  }

  drawFigures() {
    const name = JSON.stringify(this.filters.map(({ key }) => asked(key)));
    if (this.drawnFilters === name) return;
    this.drawnFilters = name;
    const missing = [];
    for (const { key, noun, select } of this.filters) {
      select.value = asked(key);
      if (select.selectedIndex >= 0) continue;
      select.selectedIndex = 0;
      const text = `This report has no reads by the ${noun} in the link (${asked(key)}), so that filter is not applied.`;
      missing.push(el("p", { class: "notice", role: "alert" }, text));
    }
    const chosen = this.filters
      .filter(({ select }) => select.value)
      .map(({ admits, select }) => ({ admits, value: select.value }));
    this.model.filter((call) => chosen.every(({ admits, value }) => admits(call, value)));
    fill(this.notices, missing);
    fill(this.figures, headline(this.model));
  }

  /**
   * @param {string} path
   * @param {import("./parts.js").PaneContext | undefined} context Absent if there is nothing at `path`.
   * @param {string | null | undefined} text Absent for a folder.
   */
  drawPane(path, context, text) {
    const { main } = this;
    const before = this.path === path ? this.source?.code : undefined;
    const [top, left] = [before?.scrollTop ?? 0, before?.scrollLeft ?? 0];
    this.wantsFocus ||= main.contains(document.activeElement);
    this.path = path;
    this.source = context && text !== undefined ? new SourcePane(context, text) : undefined;
    if (!context) {
      const home = el("a", { to: viewOf({ path: "" }) }, "See those that are");
      fill(main, blank("That file is not in this report", el("p", {}, el("code", {}, path)), home));
      return fill(this.legend);
    }
    const { mode } = context;
    fill(main, this.source?.element ?? folderPane(context));
    const legend = this.source ? mode.legend : (mode.areaLegend ?? mode.legend);
    fill(this.legend, legendInUse(legend, this.source?.paints ?? folderPaints(context)).map(swatch));
    if (this.source) return this.source.code.scrollTo({ top, left });
    const [inPane, inWindow] = this.scrolled.get(path) ?? [0, scrollY];
    main.scrollTop = inPane;
    scrollTo({ top: inWindow });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const isTyping =
      event.target instanceof Element && event.target.matches("select, textarea, input:not([type=radio])");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const mode = this.modes[Number(event.key) - 1];
    if (event.key === "/") this.tree.search.focus();
    else if (event.key === "n" || event.key === "p") this.source?.skip(event.key === "n" ? 1 : -1);
    else if (mode) amend({ mode: mode.value });
    else return;
    event.preventDefault();
  }
}
