// The tree of files beside the report, and its search.

import { asked, link, note, visit } from "../shared/address.js";
import { el, fill, lazyRows } from "../shared/dom.js";
import { counted, percent } from "../shared/text.js";
import { shareBar, viewOf } from "./parts.js";

/** @typedef {import("./model.js").Entry} TreeEntry */

export class FileTree {
  /**
   * @param {import("./model.js").Model} model
   * @param {() => void} leaveSearch Called when Enter in the search box has opened a file.
   */
  constructor(model, leaveSearch) {
    this.model = model;
    this.leaveSearch = leaveSearch;
    /** @type {Set<TreeEntry>} */
    this.open = new Set();
    /** @type {{entry: TreeEntry, depth: number}[]} */
    this.rows = [];
    /** @type {(index: number) => HTMLElement | undefined} */
    this.rowAt = () => undefined;
    this.shown = model.root;
    this.cursor = 0;
    this.search = el("input", {
      type: "search",
      placeholder: "Find a file  ( / )",
      "aria-label": "Find a file",
      oninput: () => {
        note({ find: this.search.value });
        this.draw(null);
      },
      onkeydown: (event) => ["ArrowDown", "ArrowUp", "Enter"].includes(event.key) && this.press(event),
    });
    this.list = el("div", {
      class: "tree",
      role: "tree",
      tabindex: 0,
      "aria-label": "Files",
      onkeydown: (event) => this.press(event),
    });
    this.count = el("p", { class: "muted", role: "status" });
    this.element = el("nav", { class: "files" }, this.search, this.list, this.count);
  }

  /** @param {TreeEntry} entry */
  show(entry) {
    if (entry !== this.shown)
      for (let above = entry; above.parent; above = above.parent) this.open.add(above);
    this.shown = entry;
    if (this.search.value !== asked("find")) this.search.value = asked("find");
    this.draw(entry);
  }

  /** @param {TreeEntry | null} focus The entry to put the cursor on. */
  draw(focus) {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    /** @type {(entry: TreeEntry, depth: number) => FileTree["rows"]} */
    const below = (entry, depth) =>
      entry.children.flatMap((child) => [
        { entry: child, depth },
        ...(this.open.has(child) ? below(child, depth + 1) : []),
      ]);
    const matches = (/** @type {TreeEntry} */ { path }) =>
      words.every((word) => path.toLowerCase().includes(word));
    const found = this.model.files.filter(matches);
    this.rows = words.length ? found.map((entry) => ({ entry, depth: 0 })) : below(this.model.root, 0);
    fill(this.count, counted(found.length, "file"), words.length > 0 && " found");
    const top = this.list.scrollTop;
    this.rowAt = lazyRows(this.list, this.rows.length, 100, (index) => this.row(index, words.length > 0));
    this.list.scrollTop = top;
    this.moveTo(this.rows.findIndex(({ entry }) => entry === focus));
  }

  /**
   * @param {number} index
   * @param {boolean} withFolder
   */
  row(index, withFolder) {
    const { entry, depth } = this.rows[index];
    const attributes = {
      id: `tree-row-${index}`,
      role: "treeitem",
      tabindex: -1,
      to: viewOf(entry),
      title: entry.path,
      style: `--depth: ${depth}`,
      "aria-level": depth + 1,
      "aria-selected": String(entry === this.shown),
      "aria-expanded": entry.file < 0 && String(this.open.has(entry)),
      onclick: (/** @type {MouseEvent} */ event) => {
        const onArrow = event.target instanceof Element && event.target.matches(".arrow");
        if (entry.file >= 0 || !(onArrow || entry === this.shown)) return;
        event.preventDefault();
        this.toggle(entry);
      },
    };
    return el(
      "a",
      attributes,
      el("span", { class: "arrow" }),
      el("span", { class: "name" }, entry.name, withFolder && el("small", {}, entry.parent?.path)),
      shareBar(entry.figures),
      el("span", { class: "figure" }, percent(entry.figures.read, entry.figures.lines)),
    );
  }

  /** @param {TreeEntry} entry */
  toggle(entry) {
    if (!this.open.delete(entry)) this.open.add(entry);
    this.draw(entry);
  }

  /** @param {number} index */
  moveTo(index) {
    this.list.querySelector(".cursor")?.classList.remove("cursor");
    this.cursor = Math.max(0, Math.min(index, this.rows.length - 1));
    const row = this.rowAt(this.cursor);
    if (!row) return;
    row.classList.add("cursor");
    this.list.setAttribute("aria-activedescendant", row.id);
    // Not `scrollIntoView`, which on a narrow screen would move the whole page.
    const latest = Math.min(this.list.scrollTop, row.offsetTop);
    this.list.scrollTop = Math.max(latest, row.offsetTop + row.offsetHeight - this.list.clientHeight);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const entry = this.rows[this.cursor]?.entry;
    if (!entry) return;
    const isOpen = entry.file < 0 && this.open.has(entry);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowDown: () => this.moveTo(this.cursor + 1),
      ArrowUp: () => this.moveTo(this.cursor - 1),
      Home: () => this.moveTo(0),
      End: () => this.moveTo(this.rows.length),
      ArrowRight: () => (entry.file < 0 && !isOpen ? this.toggle(entry) : this.moveTo(this.cursor + 1)),
      ArrowLeft: () => (isOpen ? this.toggle(entry) : this.draw(entry.parent?.parent ? entry.parent : entry)),
      Enter: () => {
        if (event.target === this.search) this.leaveSearch();
        visit(link(viewOf(entry)));
      },
    };
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }
}
