// Builds pages from nodes. Nothing here parses markup, so whatever comes from a repository or a
// transcript stays text.

import { asked, note, pointAt, stored } from "./address.js";
import { number, visible } from "./text.js";

/** @typedef {import("./address.js").ViewChange} Target */
/** @typedef {Node | string | false | null | undefined} Child */

/**
 * An element. An attribute whose name begins with `on` is a listener; one that is `false` or
 * missing is left out. `to` makes it a link that changes those parts of the view.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | Target | ((event: any) => void)>} attributes
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (typeof value === "object" && value) pointAt(element, value);
    else if (name === "title" && value) element.title = visible(String(value));
    // The pages' policy forbids the attribute, and allows this.
    else if (name === "style") element.style.cssText = String(value ?? "");
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  append(element, children.flat());
  return element;
}

/**
 * Replaces what `parent` holds.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  append(parent, children.flat());
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function append(parent, children) {
  for (const child of children) if (child) parent.append(typeof child === "string" ? visible(child) : child);
}

/**
 * A message from the program, with what it puts in backticks as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", {}, part) : part));
}

/**
 * A path on one line. Where there is too little room, its folders give way and its file name stays.
 * @param {string} path
 */
export function pathLabel(path) {
  const name = path.lastIndexOf("/") + 1;
  return el("span", { class: "path" }, el("span", {}, path.slice(0, name)), el("span", {}, path.slice(name)));
}

/**
 * Shown in place of something that there is none of.
 * @param {string} title
 * @param {(Child | Child[])[]} rest
 */
export function blank(title, ...rest) {
  return el("div", { class: "blank" }, el("h2", {}, title), ...rest);
}

const BLOCK_ROWS = 100;

/**
 * Fills a scrolling element with rows that are each `--row` high. Past the first `eager`, a row is
 * made only when it comes near the screen. Gives the function that fetches a row by its index.
 * @param {HTMLElement} scroller
 * @param {number} count
 * @param {number} eager
 * @param {(index: number) => HTMLElement} makeRow
 * @returns {(index: number) => HTMLElement | undefined}
 */
export function lazyRows(scroller, count, eager, makeRow) {
  /** @param {number} block */
  const rowsIn = (block) => Math.min(BLOCK_ROWS, count - block * BLOCK_ROWS);
  const blocks = Array.from({ length: Math.ceil(count / BLOCK_ROWS) }, (_, block) =>
    el("div", { role: "none", style: `height: calc(${rowsIn(block)} * var(--row))` }),
  );
  /** @param {number} block */
  const build = (block) => {
    if (blocks[block] && !blocks[block].firstChild) {
      fill(
        blocks[block],
        Array.from({ length: rowsIn(block) }, (_, row) => makeRow(block * BLOCK_ROWS + row)),
      );
    }
    return blocks[block];
  };
  const watcher = new IntersectionObserver(
    (seen) => {
      for (const { isIntersecting, target } of seen) {
        if (isIntersecting) build(blocks.indexOf(/** @type {HTMLDivElement} */ (target)));
      }
    },
    { root: scroller, rootMargin: "1500px" },
  );
  blocks.forEach((element, block) => {
    if (block * BLOCK_ROWS < eager) build(block);
    else watcher.observe(element);
  });
  fill(scroller, el("div", { class: "rows", role: "none" }, blocks));
  return (index) =>
    /** @type {HTMLElement | undefined} */ (
      build(Math.floor(index / BLOCK_ROWS))?.children[index % BLOCK_ROWS]
    );
}

/**
 * A list that shows `page` items at a time.
 * @template Item
 * @param {Item[]} items
 * @param {number} page
 * @param {(item: Item) => HTMLElement} makeItem
 * @param {"unread" | "unknown" | "uncounted" | "files"} [key] Where the address keeps its length.
 */
export function pagedList(items, page, makeItem, key) {
  const list = el("ul", { class: "list" });
  const onclick = () => {
    grow(page * 5);
    if (key) note({ [key]: list.childElementCount });
  };
  const more = el("button", { class: "more", type: "button", onclick });
  /** @param {number} by */
  const grow = (by) => {
    list.append(...items.slice(list.childElementCount, list.childElementCount + by).map(makeItem));
    more.textContent = `Show more (${number(items.length - list.childElementCount)} left)`;
    more.hidden = list.childElementCount === items.length;
  };
  grow(Math.max(page, (key && Number(asked(key))) || 0));
  return el("div", {}, list, more);
}

/** Switches between light and dark. Until it is used, the system's choice holds. */
export function themeButton() {
  const { dataset } = document.documentElement;
  dataset.theme = stored("theme");
  const flip = () => {
    const isDark = dataset.theme
      ? dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = stored("theme", isDark ? "light" : "dark");
  };
  const label = "Switch between light and dark";
  return el("button", { class: "theme", type: "button", title: label, "aria-label": label, onclick: flip });
}
