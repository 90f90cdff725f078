// One step: what was asked, what was run, what the model was shown, and what changed.

import { counted, el, fill, link, pagedList } from "../shared/dom.js";
import { fileDiffs } from "./diff.js";
import { badge, button, factList, preformatted, tokensInWords, when } from "./parts.js";
import { runItem } from "./runs.js";
import { oneAtATime } from "./source.js";

/** @type {Record<string, string>} */
const STEP_KINDS = {
  snapshot: "snapshot",
  wrap: "wrapped command",
  rewind: "fork or revert",
  outside: "not the agent",
};

/** @type {Record<string, [tone: string | undefined, meaning: string]>} */
const STATES = {
  replayed: [undefined, "Rebuilt from edits that all applied exactly"],
  inferred: ["unsure", "Rebuilt, with a change whose content or place is a guess"],
  unknown: ["unsure", "A change is known to be missing from these files"],
};

/** @type {Record<string, string>} */
const SHOWN_AS = { search_hit: "search hits", search_context: "search context" };

export class StepPane {
  /** What it was last drawn for, and the step of that. */
  drawn = "";
  shown = -1;

  /** @param {import("./model.js").SessionModel} model */
  constructor(model) {
    this.model = model;
    this.element = el("article", { class: "step", tabindex: 0, "aria-label": "The chosen step" });
    this.draw = oneAtATime(() => this.load());
  }

  async load() {
    const { model, element } = this;
    const { chosen, outline } = model;
    const runs = model.runsByStep.get(chosen) ?? [];
    const facts = [
      chosen,
      outline.first_id,
      runs.length,
      model.finding && model.search?.id,
      outline.last_rewind?.id,
    ];
    // The transcript may yet tell more of a step that has just been taken.
    const name = JSON.stringify([...facts, Math.min(model.last - chosen, 2), outline.tokens[chosen]]);
    if (name === this.drawn) return;
    element.ariaBusy = "true";
    const view = await model.source
      .step(model.id, chosen)
      .finally(() => element.removeAttribute("aria-busy"));
    if (!view) await model.loadRows([chosen]);
    const step = view?.step ?? model.rows[chosen];
    const top = this.shown === chosen ? element.scrollTop : 0;
    [this.drawn, this.shown] = [name, chosen];
    fill(
      element,
      step && this.heading(step),
      view
        ? [this.facts(view), this.changes(view)]
        : el(
            "p",
            { class: "empty" },
            "This report holds only the steps near the break. `agentbisect ui` shows them all.",
          ),
      runs.length > 0 &&
        el(
          "section",
          { class: "card" },
          el("h3", {}, "Test runs on this state"),
          pagedList(runs, 10, (run) => runItem(run, model.id)),
        ),
    );
    element.scrollTop = top;
    const guilty = element.querySelector("[data-guilty]")?.getBoundingClientRect();
    const frame = element.getBoundingClientRect();
    if (!top && guilty && guilty.bottom > frame.bottom)
      element.scrollTop = guilty.top - frame.top - frame.height / 2;
  }

  /** @param {Api.StepRow} step */
  heading(step) {
    const { model } = this;
    const { actions } = model.source;
    const [session, state] = [model.id, STATES[step.state]];
    const isLastRewind = step.id === model.outline.last_rewind?.id && !step.summary.startsWith("undo");
    const undo = () =>
      actions?.rewind({ action: "undo", verb: step.summary.startsWith("fork") ? "fork" : "revert" });
    return el(
      "header",
      {},
      el(
        "div",
        { class: "title" },
        el("h2", {}, `Step ${step.number}`),
        model.causesIn(step.number).length > 0 && badge("guilty", "bad"),
        STEP_KINDS[step.kind] && badge(STEP_KINDS[step.kind]),
        step.subagent && badge(`subagent ${step.subagent}`, "other"),
        state && badge(`files ${step.state}`, ...state),
        el("span", { class: "muted" }, when(step.at)),
      ),
      actions && [
        isLastRewind
          ? button("Undo…", undo)
          : step.files &&
            button("Revert step…", () => actions.rewind({ action: "revert", session, step: step.number })),
        button("Fork from here…", () =>
          actions.rewind({ action: "fork", session, step: step.number, hint: null }),
        ),
      ],
    );
  }

  /** @param {Api.StepView} view */
  facts({ step, call, shown }) {
    const [input, output, cached] = this.model.outline.tokens[step.number] ?? [0, 0, 0];
    const quote = (/** @type {string | null | undefined} */ text) => text && el("blockquote", {}, text);
    const canFollow = this.model.source.coveredSteps?.includes(step.number) ?? true;
    /** @param {(typeof shown)[number]} seen */
    const item = ({ path, kind, confidence, lines }) => {
      const ranges = lines.slice(0, 6).map(({ start, end }) => (start === end ? start : `${start}–${end}`));
      const href = link({ view: "coverage", step: step.number, path, line: lines[0]?.start ?? "" });
      return el(
        "li",
        {},
        el(canFollow ? "a" : "span", { href: canFollow && href }, path),
        el("span", { class: "muted" }, `${ranges.join(", ")}${lines.length > 6 ? ", …" : ""}`),
        SHOWN_AS[kind] && badge(SHOWN_AS[kind], "busy"),
        confidence !== "exact" && badge(confidence),
      );
    };
    return factList([
      ["Prompt", quote(call?.prompt)],
      ["Task", quote(call?.task)],
      call ? ["Call", preformatted(call.command || call.tool)] : ["What", step.summary],
      ["Shown", shown.length > 0 && el("div", { class: "shown" }, pagedList(shown, 12, item))],
      ["Tokens", input + output > 0 && tokensInWords({ input, output, cached })],
    ]);
  }

  /** @param {Api.StepView} view */
  changes({ step, files }) {
    const { model } = this;
    if (!files) return el("p", { class: "empty" }, "The files at this step were not captured.");
    if (!files.length)
      return el(
        "p",
        { class: "empty" },
        step.number ? "This step changed no file." : "The files as the session found them.",
      );
    /** @type {import("./diff.js").DiffOptions["more"]} */
    const more = async (extent) => (await model.source.step(model.id, step.number, extent))?.files?.[0];
    const hunks = model.causesIn(step.number).flatMap((cause) => cause.hunks);
    return el(
      "section",
      { "aria-label": `${counted(files.length, "file")} changed` },
      fileDiffs(files, { hunks, more: model.source.actions && more }),
    );
  }
}
