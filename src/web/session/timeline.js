// The steps under their prompts. Only the rows near the screen are in the page, or fetched.

import { amend, asked } from "../shared/address.js";
import { el, fill } from "../shared/dom.js";
import { counted, number } from "../shared/text.js";
import { badge } from "./parts.js";
import { agentTestSign, outcomeSign } from "./verdicts.js";

const STEP_ROW_PIXELS = 30;
const SPARE_ROWS = 6;

export class StepList {
  /** The step that was last scrolled to. @type {number | undefined} */
  revealed;
  wasFollowing = false;
  /** The outline and the filter that the list was made for. @type {unknown[]} */
  listed = [];
  /** The outline that the steps' texts were last asked for, and fetched for. @type {unknown[]} */
  textsOf = [];
  /** What the rows in the page were made from. @type {unknown[]} */
  painted = [];

  /**
   * @param {import("./model.js").SessionModel} model
   * @param {(step: number) => void} choose
   */
  constructor(model, choose) {
    this.model = model;
    /** Steps by their numbers, and prompts by their text. @type {(number | string)[]} */
    this.items = [];
    /** @type {number[]} */
    this.steps = [];
    const oninput = () => amend({ filter: this.filter.value, edits: this.onlyEdits.checked ? "1" : "" });
    this.filter = el("input", {
      type: "search",
      placeholder: "Filter steps",
      "aria-label": "Filter steps",
      oninput,
      onkeydown: (event) => {
        if (event.key !== "Enter" && event.key !== "ArrowDown") return;
        event.preventDefault();
        if (this.steps.length) choose(this.steps[0]);
        this.scroller.focus();
      },
    });
    this.onlyEdits = el("input", { type: "checkbox", oninput });
    this.rows = el("div", { role: "none" });
    this.sheet = el("div", { role: "none", style: `--row: ${STEP_ROW_PIXELS}px` }, this.rows);
    this.scroller = el(
      "div",
      {
        class: "steps",
        role: "listbox",
        tabindex: 0,
        "aria-label": "Steps",
        onscroll: () => this.paint(),
        // A row may be made anew between the press and the release of a click.
        onmousedown: (event) => {
          const step = event.target.closest("[data-step]")?.dataset.step;
          if (step) choose(Number(step));
        },
      },
      this.sheet,
    );
    this.count = el("p", { class: "empty", role: "status" });
    /** @type {HTMLInputElement} */
    this.follow = el("input", {
      type: "checkbox",
      oninput: () => amend({ step: this.follow.checked ? "last" : model.chosen }),
    });
    const isLive = Boolean(model.source.actions);
    const tools = el(
      "div",
      { class: "step-tools" },
      this.filter,
      el("label", { title: "Only steps that changed files" }, this.onlyEdits, "Edits"),
      isLive && el("label", { title: "Show each new step as it comes" }, this.follow, "Follow"),
    );
    const keys = Object.entries({
      "j k": "move",
      "/": "filter",
      g: "blamed",
      ...(isLive && { f: "find" }),
    }).flatMap(([key, effect]) => [el("kbd", {}, key), effect]);
    this.element = el(
      "section",
      { class: "timeline" },
      tools,
      this.count,
      this.scroller,
      el("p", { class: "shortcuts" }, keys),
    );
    new ResizeObserver(() => this.paint()).observe(this.scroller);
  }

  /** Fetches what the filter needs, once for each outline, and then lists the steps again. */
  async fetchTexts() {
    const { outline } = this.model;
    if (this.textsOf[0] === outline) return;
    this.textsOf[0] = outline;
    await this.model.loadTexts();
    this.textsOf[1] = outline;
    this.list();
    this.paint();
  }

  /** Works out which steps pass the filter. */
  list() {
    const { outline, texts } = this.model;
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const prompts = new Map(outline.prompts);
    const all = [...outline.changed_files.keys()].filter(
      (step) => !this.onlyEdits.checked || outline.changed_files[step],
    );
    if (words.length) this.fetchTexts();
    const matches = (/** @type {number} */ step) => {
      const text = `${step} ${texts[step] ?? ""}`;
      return words.every((word) => text.includes(word));
    };
    this.steps = words.length ? all.filter(matches) : all;
    this.items = [];
    let [reached, prompt] = [0, ""];
    for (const step of this.steps) {
      for (; reached <= step; reached++) prompt = prompts.get(reached) ?? prompt;
      if (prompt) this.items.push(prompt);
      this.items.push(step);
      prompt = "";
    }
    this.sheet.style.height = `${this.items.length * STEP_ROW_PIXELS}px`;
    const isLoading = words.length > 0 && !this.textsOf[1];
    this.count.textContent = isLoading
      ? "Looking…"
      : `${number(this.steps.filter(Boolean).length)} of ${counted(this.model.last, "step")}`;
    this.count.hidden = !words.length && !this.onlyEdits.checked;
  }

  /**
   * The listed step so many places after the chosen one, or before it.
   * @param {number} by
   */
  moved(by) {
    const { steps, model } = this;
    const chosen = model.chosen;
    const found = steps.findIndex((step) => step >= chosen);
    const place = found < 0 ? steps.length : found;
    const target = place + by - Number(by > 0 && steps[place] !== chosen);
    return steps[Math.max(0, Math.min(steps.length - 1, target))] ?? chosen;
  }

  draw() {
    const { model, scroller } = this;
    const wanted = [model.outline, `${asked("edits")} ${asked("filter")}`];
    if (wanted[1] !== this.listed[1]) {
      if (this.filter.value !== asked("filter")) this.filter.value = asked("filter");
      this.onlyEdits.checked = Boolean(asked("edits"));
      this.revealed = undefined;
    }
    if (wanted.some((part, index) => part !== this.listed[index])) this.list();
    this.listed = wanted;
    const place = this.items.indexOf(model.chosen);
    const { scrollTop, clientHeight } = scroller;
    // While the last step is followed, the list stays where the reader has scrolled it.
    const wasTop = this.items.indexOf(this.revealed ?? -1) * STEP_ROW_PIXELS;
    const hasScrolledAway = this.wasFollowing && model.isFollowing && wasTop > scrollTop + clientHeight;
    this.wasFollowing = this.follow.checked = model.isFollowing;
    if (this.revealed !== model.chosen && clientHeight && !hasScrolledAway) {
      const top = Math.max(0, place) * STEP_ROW_PIXELS;
      const [least, most] = [top + 2 * STEP_ROW_PIXELS - clientHeight, top - STEP_ROW_PIXELS];
      const near = Math.max(least, Math.min(most, scrollTop));
      scroller.scrollTop =
        Math.abs(near - scrollTop) > 3 * STEP_ROW_PIXELS || this.revealed === undefined
          ? top - clientHeight / 2
          : near;
    }
    this.revealed = clientHeight ? model.chosen : undefined;
    this.paint();
  }

  paint() {
    const { scrollTop, clientHeight } = this.scroller;
    const first = Math.max(0, Math.floor(scrollTop / STEP_ROW_PIXELS) - SPARE_ROWS);
    const items = this.items.slice(
      first,
      Math.ceil((scrollTop + clientHeight) / STEP_ROW_PIXELS) + SPARE_ROWS,
    );
    this.model.loadRows(items.filter((item) => typeof item === "number"))?.then(() => this.paint());
    const chosen = this.model.isStepMissing ? -1 : this.model.chosen;
    this.rows.style.translate = `0 ${first * STEP_ROW_PIXELS}px`;
    const wanted = [
      items.join(),
      this.model.outline,
      this.model.search,
      this.model.running,
      ...items.map((item) => this.model.rows[Number(item)]),
    ];
    if (wanted.some((part, index) => part !== this.painted[index])) {
      fill(
        this.rows,
        items.map((item) =>
          typeof item === "number"
            ? this.row(item)
            : el("p", { class: "turn", title: item }, el("span", {}, item)),
        ),
      );
    }
    this.painted = wanted;
    this.rows.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", "false");
    this.rows.querySelector(`#step-${chosen}`)?.setAttribute("aria-selected", "true");
    this.scroller.setAttribute("aria-activedescendant", items.includes(chosen) ? `step-${chosen}` : "");
  }

  /** @param {number} step */
  row(step) {
    const { model } = this;
    const [row, files] = [model.rows[step], model.outline.changed_files[step]];
    const [role, tests] = [model.roleOf(step), model.agentTests.get(step)];
    return el(
      "div",
      {
        id: `step-${step}`,
        role: "option",
        "aria-selected": "false",
        "data-step": step,
        "data-kind": row?.kind,
        "data-edit": files > 0,
        "data-subagent": Boolean(row?.subagent),
        "data-guilty": role === "blamed",
        style: `--digits: ${String(model.last).length}`,
      },
      el("span", { class: "place" }, String(step)),
      el("i", { class: "node" }),
      row?.subagent &&
        badge(model.subagents.get(row.subagent) ?? "", "other", model.describeSubagent(row.subagent)),
      el("span", { class: "what", title: row?.summary }, row?.label ?? row?.summary),
      files > 1 && el("small", {}, counted(files, "file")),
      role && el("b", { class: "tag" }, role),
      tests && agentTestSign(tests),
      model.running?.testing.includes(step) && el("i", { class: "spinner" }),
      model.verdictsOn(step).map(outcomeSign),
    );
  }
}
