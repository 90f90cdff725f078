// A folder: its map, what is unread in it, and the events that could not be placed.

import { el, fill, pagedList, pathLabel } from "../shared/dom.js";
import { counted, number, percent } from "../shared/text.js";
import { breadcrumbs, rangeLinks, shareBar, unknownEvents, unknownItem, viewOf } from "./parts.js";
import { squarify } from "./treemap.js";

/** In pixels. A smaller folder is one tile, and smaller tiles are drawn as one. */
const MIN_OPEN_FOLDER = { width: 84, height: 60 };
const MIN_TILE_AREA = 90;
const FOLDER_LABEL = 20;

/** @type {Record<Api.LeftOutReason, string>} */
const LEFT_OUT = {
  excluded: "excluded by the settings",
  too_large: "too large to capture",
  generated: "marked as generated",
  test: "skipped as a test",
  unreadable: "unreadable",
};

/** @param {import("./parts.js").PaneContext} context */
export function folderPane(context) {
  const { model, entry } = context;
  const within = (/** @type {{path: string}} */ file) => isWithin(entry, file);
  const files = model.files.filter(within);
  const unreadOf = (/** @type {typeof entry} */ { figures }) => figures.lines - figures.read;
  const unread = files.filter(unreadOf).sort((a, b) => unreadOf(b) - unreadOf(a));
  const [unknown, leftOut] = [unknownEvents(context), model.view.left_out.filter(within)];

  // The tree offers every tile to the keyboard and to screen readers.
  const map = el("div", { class: "map", "aria-hidden": "true" });
  new ResizeObserver(() => {
    fill(map, tiles(context, entry, { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight }));
  }).observe(map);

  const unreadItem = (/** @type {typeof entry} */ file) =>
    el(
      "li",
      { class: "unread" },
      el(
        "a",
        { to: viewOf(file), title: file.path },
        pathLabel(file.path.slice(entry.parent ? entry.path.length + 1 : 0)),
      ),
      el("span", { class: "figure" }, `${number(unreadOf(file))} of ${number(file.figures.lines)}`),
      rangeLinks(file, model.unreadRanges(file), 5),
      shareBar(file.figures),
    );
  const leftOutItem = (/** @type {(typeof leftOut)[number]} */ { path, reason }) =>
    el(
      "li",
      {},
      el("p", { class: "lead" }, el("span", {}, path), el("span", { class: "muted" }, LEFT_OUT[reason])),
    );
  const { read, lines } = entry.figures;
  return el(
    "section",
    { class: "folder" },
    el(
      "header",
      {},
      breadcrumbs(entry),
      el(
        "p",
        { class: "muted" },
        `${percent(read, lines, 1)} of ${counted(lines, "line")} read · ${counted(files.length, "file")}`,
      ),
    ),
    lines > 0 && map,
    el(
      "div",
      { class: "cards" },
      card(
        "Unread",
        counted(unread.length, "file"),
        unread.length ? pagedList(unread, 12, unreadItem, "unread") : "Every line was read.",
      ),
      el(
        "div",
        {},
        card(
          "Unknown events",
          number(unknown.length),
          unknown.length
            ? pagedList(unknown, 5, (event) => unknownItem(model, event), "unknown")
            : "Every call that showed lines was placed.",
        ),
        leftOut.length > 0 &&
          card(
            "Not counted",
            counted(leftOut.length, "file"),
            pagedList(leftOut, 5, leftOutItem, "uncounted"),
          ),
      ),
    ),
  );
}

/**
 * The colours on a folder's map and in its bars.
 * @param {import("./parts.js").PaneContext} context
 */
export function folderPaints({ model, mode, entry }) {
  const files = model.files.filter((file) => file.figures.lines && isWithin(entry, file));
  const paints = files.map(({ figures }) => mode.area(figures, model.period));
  if (!mode.areaLegend) return paints;
  const { read, lines, searchedOnly, writtenOnly } = entry.figures;
  const inBars = Object.entries({ unread: lines - read, search: searchedOnly, written: writtenOnly });
  return [...paints, ...inBars.filter(([, count]) => count).map(([tone]) => ({ tone, heat: 1 }))];
}

/** @type {(folder: import("./model.js").Entry, file: {path: string}) => boolean} */
const isWithin = (folder, { path }) => !folder.parent || path.startsWith(`${folder.path}/`);

/**
 * @param {string} title
 * @param {string} figure
 * @param {HTMLElement | string} body
 */
export function card(title, figure, body) {
  const content = typeof body === "string" ? el("p", { class: "empty" }, body) : body;
  return el(
    "section",
    { class: "card" },
    el("h3", {}, title, el("span", { class: "muted" }, figure)),
    content,
  );
}

/**
 * A tile for each file and folder in `folder`, with an area that follows its lines.
 * @param {import("./parts.js").PaneContext} context
 * @param {import("./model.js").Entry} folder
 * @param {import("./treemap.js").Box} whole
 * @returns {HTMLElement[]}
 */
function tiles(context, folder, whole) {
  const least = (MIN_TILE_AREA * folder.figures.lines) / (whole.width * whole.height);
  const bySize = folder.children
    .filter(({ figures }) => figures.lines)
    .sort((a, b) => b.figures.lines - a.figures.lines);
  const entries = bySize.filter(({ figures }) => figures.lines >= least);
  const small = bySize.slice(entries.length);
  if (small.length)
    entries.push({
      ...folder,
      name: `${number(small.length)} smaller`,
      children: [],
      figures: context.model.sum(small),
    });
  const boxes = squarify(
    entries.map(({ figures }) => figures.lines),
    whole,
  );

  return entries.flatMap((entry, index) => {
    const { x, y, width, height } = boxes[index];
    const { read, lines } = entry.figures;
    const place = `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`;
    const common = {
      to: viewOf(entry),
      tabindex: -1,
      title: `${entry.path}\n${percent(read, lines, 1)} of ${counted(lines, "line")} read`,
    };
    const { tone, heat, note } = context.mode.area(entry.figures, context.model.period);
    const name = entry.children.length ? `${entry.name}/` : entry.name;
    if (entry.children.length && width >= MIN_OPEN_FOLDER.width && height >= MIN_OPEN_FOLDER.height) {
      const inner = { x: x + 3, y: y + FOLDER_LABEL, width: width - 6, height: height - FOLDER_LABEL - 3 };
      return [
        el(
          "a",
          { ...common, class: "group", style: place },
          el("b", {}, name),
          width > 130 && el("span", {}, note),
        ),
        ...tiles(context, entry, inner),
      ];
    }
    const label = width > 44 && height > 22 && [el("b", {}, name), height > 40 && el("span", {}, note)];
    return el(
      "a",
      { ...common, class: "tile", "data-tone": tone, style: `${place}; --heat: ${heat}` },
      label,
    );
  });
}
