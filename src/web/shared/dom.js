// Builds pages from nodes. Nothing here parses markup, so whatever comes from a repository or a
// transcript stays text.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * An element. An attribute whose name begins with `on` is a listener; one that is `false` or
 * missing is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} attributes
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    // The pages' policy forbids the attribute, and allows this.
    else if (name === "style") element.style.cssText = String(value ?? "");
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Replaces what `parent` holds.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) if (child) parent.append(child);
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
 */
export function pagedList(items, page, makeItem) {
  const list = el("ul", { class: "list" });
  const more = el("button", { class: "more", type: "button", onclick: () => grow(page * 5) });
  /** @param {number} by */
  const grow = (by) => {
    list.append(...items.slice(list.childElementCount, list.childElementCount + by).map(makeItem));
    more.textContent = `Show more (${number(items.length - list.childElementCount)} left)`;
    more.hidden = list.childElementCount === items.length;
  };
  grow(page);
  return el("div", {}, list, more);
}

/** What the address says after its `#`. */
export function address() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * A link to this page with some of its address changed; an empty value removes the key.
 * @param {Record<string, string | number>} changes
 * @param {URLSearchParams} [parts] The address to change, if not the present one.
 */
export function link(changes, parts = address()) {
  for (const [key, value] of Object.entries(changes)) {
    if (value === "") parts.delete(key);
    else parts.set(key, String(value));
  }
  return `#${String(parts).replaceAll("%2F", "/")}`;
}

/** Switches between light and dark. Until it is used, the system's choice holds. */
export function themeButton() {
  const flip = () => {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme
      ? dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
  };
  const label = "Switch between light and dark";
  return el("button", { class: "theme", type: "button", title: label, "aria-label": label, onclick: flip });
}

const NUMBERS = new Intl.NumberFormat("en");
const TIMES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} value */
export function number(value) {
  return NUMBERS.format(value);
}

/**
 * `1 line`, `2 lines`.
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * Only all is 100%, and only none is 0%.
 * @param {number} part
 * @param {number} whole
 * @param {number} digits
 */
export function percent(part, whole, digits = 0) {
  if (part === whole || part === 0) return part === whole ? "100%" : "0%";
  const least = 10 ** -digits;
  const share = (100 * part) / whole;
  return share < least ? `<${least.toFixed(digits)}%` : `${Math.min(share, 100 - least).toFixed(digits)}%`;
}

/** @param {number} seconds Since the Unix epoch; 0 when not known. */
export function moment(seconds) {
  return seconds ? TIMES.format(seconds * 1000) : "time unknown";
}
