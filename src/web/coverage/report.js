// The coverage report, whole. All that it shows follows from the page's address, so every view has
// a link: `#path=src/a.py&line=12&mode=frequency`.

import { address, el, fill, link, number, percent } from "../shared/dom.js";
import { folderPane } from "./folder.js";
import { Model } from "./model.js";
import { MODES } from "./modes.js";
import { shareBar } from "./parts.js";
import { SourcePane } from "./source.js";
import { FileTree } from "./tree.js";

/**
 * @typedef {object} CallFilter
 * @property {string} key Its name in the address.
 * @property {string} label
 * @property {[value: string, label: string][]} choices
 * @property {(call: Api.CallView, value: string) => boolean} admits
 */

/**
 * @param {Api.CoverageView} view
 * @returns {CallFilter[]}
 */
function callFilters({ sessions, tasks, calls }) {
  const sessionNames = sessions.map(({ id, agent }) => id ?? agent);
  const subagents = [...new Set(calls.flatMap((call) => call.subagent ?? []))];
  /** @type {(value: string, label: string) => [string, string]} */
  const choice = (value, label) => [value, label.length > 80 ? `${label.slice(0, 79)}…` : label];
  return [
    {
      key: "by",
      label: "All sessions",
      choices: sessions.map(({ id, agent }) => choice(id ?? agent, id ? `${agent} · ${id}` : agent)),
      admits: (call, value) => sessionNames[call.session] === value,
    },
    {
      key: "task",
      label: "All tasks",
      choices: tasks.map((task, index) => choice(String(index + 1), task)),
      admits: (call, value) => call.tasks.includes(Number(value) - 1),
    },
    {
      key: "subagent",
      label: "All agents",
      choices: subagents.length
        ? [choice("-", "Main agent only"), ...subagents.map((name) => choice(name, `Subagent ${name}`))]
        : [],
      admits: (call, value) => (call.subagent ?? "-") === value,
    },
  ];
}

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

/**
 * Shows `view` in `root`, and gives the function that stops it from listening.
 * @param {HTMLElement} root
 * @param {Api.CoverageView} view
 * @param {(file: number) => Promise<string | null>} loadSource `null` for a file that is withheld.
 */
export function mountCoverage(root, view, loadSource) {
  const model = new Model(view);
  const tree = new FileTree(model);
  const filters = callFilters(view);
  const [figures, legend, main] = [
    el("div", { class: "figures" }),
    el("ul", { class: "legend" }),
    el("main"),
  ];
  const modes = Object.entries(MODES).map(([value, { label }]) => {
    const input = el("input", {
      type: "radio",
      name: "mode",
      value,
      onchange: () => location.replace(link({ mode: value })),
    });
    return { input, element: el("label", {}, input, label) };
  });
  const selects = filters.map(({ key, label, choices }) =>
    el(
      "select",
      {
        name: key,
        "aria-label": label,
        disabled: choices.length === 0,
        onchange: (event) => location.replace(link({ [key]: event.target.value })),
      },
      [["", label], ...choices].map(([value, text]) => el("option", { value }, text)),
    ),
  );
  const modeGroup = el(
    "div",
    { class: "segments", role: "radiogroup", "aria-label": "Colour by" },
    modes.map(({ element }) => element),
  );
  const toolbar = el(
    "div",
    { class: "toolbar" },
    modeGroup,
    legend,
    el("div", { class: "filters" }, selects),
  );
  fill(
    root,
    el("div", { class: "coverage" }, figures, toolbar, el("div", { class: "body" }, tree.element, main)),
  );

  /** What the page was last drawn for. @type {{filter?: string, context?: string}} */
  const drawn = {};
  /** @type {SourcePane | undefined} */
  let source;
  const draw = async () => {
    const asked = address();
    selects.forEach((select, index) => {
      select.value = asked.get(filters[index].key) ?? "";
      select.selectedIndex = Math.max(0, select.selectedIndex);
    });
    const values = selects.map((select) => select.value);
    if (drawn.filter !== JSON.stringify(values)) {
      drawn.filter = JSON.stringify(values);
      model.filter((call) =>
        filters.every(({ admits }, index) => !values[index] || admits(call, values[index])),
      );
      fill(figures, headline(model));
    }
    const { input } = modes.find((mode) => mode.input.value === asked.get("mode")) ?? modes[0];
    input.checked = true;
    const context = {
      model,
      mode: MODES[input.value],
      entry: model.entries.get(asked.get("path") ?? "") ?? model.root,
    };
    const name = JSON.stringify([values, input.value, context.entry.path]);
    if (drawn.context !== name) {
      drawn.context = name;
      const swatch = (/** @type {[string, number, string]} */ [tone, heat, label]) =>
        el("li", {}, el("i", { "data-tone": tone, style: `--heat: ${heat}` }), label);
      fill(legend, ((context.entry.file < 0 && context.mode.areaLegend) || context.mode.legend).map(swatch));
      tree.show(context.entry);
      const top = source?.context.entry === context.entry ? source.code.scrollTop : 0;
      const text = context.entry.file < 0 ? undefined : await loadSource(context.entry.file);
      if (drawn.context !== name) return;
      source = text === undefined ? undefined : new SourcePane(context, text);
      fill(main, source?.element ?? folderPane(context));
      source?.code.scrollTo({ top });
    }
    source?.choose(Math.trunc(Number(address().get("line"))));
  };

  const listening = new AbortController();
  const press = (/** @type {KeyboardEvent} */ event) => {
    const isTyping =
      event.target instanceof Element && event.target.matches("select, textarea, input:not([type=radio])");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const mode = modes[Number(event.key) - 1];
    if (event.key === "/") tree.search.focus();
    else if (event.key === "n" || event.key === "p") source?.skip(event.key === "n" ? 1 : -1);
    else if (mode) mode.input.click();
    else return;
    event.preventDefault();
  };
  addEventListener("hashchange", draw, { signal: listening.signal });
  addEventListener("keydown", press, { signal: listening.signal });
  draw();
  return () => listening.abort();
}
