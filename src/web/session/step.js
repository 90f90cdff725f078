// One step: what was asked, what was run, what the model was shown, and what changed.

import { amend, asked, note } from "../shared/address.js";
import { el, fill, pagedList, prose } from "../shared/dom.js";
import { capitalised, counted } from "../shared/text.js";
import { fileDiffs } from "./diff.js";
import {
  adviceAfterFork,
  badge,
  button,
  factList,
  missingStep,
  preformatted,
  quotedPrompt,
  tokensInWords,
  when,
} from "./parts.js";
import { runItem } from "./runs.js";
import { oneAtATime } from "./source.js";
import { agentTestInWords } from "./verdicts.js";

/** @type {Record<string, string>} */
const STEP_KINDS = {
  snapshot: "snapshot",
  wrap: "wrapped command",
  rewind: "fork or revert",
  outside: "not the agent",
  other_session: "other sessions",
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
  /** The diffs, and what they show. They are kept while that stays the same, with whatever was unfolded. */
  diffs = { key: "", element: el("div") };
  /** How they are folded, as the address has it. */
  folded = "";

  /** @param {import("./model.js").SessionModel} model */
  constructor(model) {
    this.model = model;
    /** @type {import("./diff.js").Folds} */
    this.folds = {
      has: (fold) => asked("diffs").split("\n").includes(fold),
      set: (fold, isSet) => {
        const others = asked("diffs")
          .split("\n")
          .filter((other) => other && other !== fold);
        this.folded = [...others, ...(isSet ? [fold] : [])].join("\n");
        note({ diffs: this.folded });
      },
    };
    // Whoever unfolds something here is reading it, so the next step must not take its place.
    const stopFollowing = (/** @type {any} */ event) =>
      model.rule && event.target.closest(".diff, .facts, .run") && amend({ step: this.shown });
    const attributes = {
      class: "step",
      tabindex: 0,
      "aria-label": "The chosen step",
      onpointerup: stopFollowing,
    };
    this.element = el("article", attributes);
    this.draw = oneAtATime(() => this.load());
  }

  async load() {
    const { model, element } = this;
    const { chosen, outline } = model;
    if (model.isStepMissing) {
      this.drawn = "";
      return fill(element, missingStep(model));
    }
    if (this.folded !== asked("diffs")) [this.folded, this.drawn, this.diffs.key] = [asked("diffs"), "", ""];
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
    const isSameStep = this.shown === chosen;
    const top = isSameStep ? element.scrollTop : 0;
    [this.drawn, this.shown] = [name, chosen];
    fill(
      element,
      step && this.heading(step),
      view
        ? [this.facts(view), this.changes(view)]
        : el(
            "p",
            { class: "empty" },
            prose("This report holds only the steps near the break. `agentcov ui` shows them all."),
          ),
      runs.length > 0 &&
        el(
          "section",
          { class: "card" },
          el("h3", {}, "Test runs on this snapshot"),
          pagedList(runs, 10, (run) => runItem(run, model)),
        ),
    );
    element.scrollTop = top;
    const guilty = element.querySelector("[data-guilty]")?.getBoundingClientRect();
    const frame = element.getBoundingClientRect();
    if (!isSameStep && guilty && guilty.bottom > frame.bottom)
      element.scrollTop = guilty.top - frame.top - frame.height / 2;
  }

  /** @param {Api.StepRow} step */
  heading(step) {
    const { model } = this;
    const { actions } = model.source;
    const [session, state] = [model.id, STATES[step.state]];
    const isLastRewind = step.id === model.outline.last_rewind?.id && !step.summary.startsWith("undo");
    const undo = () =>
      actions?.rewind({ action: "undo", session, verb: step.summary.startsWith("fork") ? "fork" : "revert" });
    return el(
      "header",
      {},
      el(
        "div",
        { class: "title" },
        el("h2", {}, `Step ${step.number}`),
        model.roleOf(step.number) && badge(model.roleOf(step.number), "bad"),
        STEP_KINDS[step.kind] && badge(STEP_KINDS[step.kind]),
        step.subagent &&
          badge(
            `subagent ${model.subagents.get(step.subagent)}`,
            "other",
            model.describeSubagent(step.subagent),
          ),
        state && badge(`files ${step.state}`, ...state),
        el("span", { class: "muted" }, when(step.at)),
      ),
      actions && [
        isLastRewind
          ? button("Undo…", undo)
          : step.files &&
            button("Revert step…", () =>
              actions.rewind({ action: "revert", session, step: step.number, search: null }),
            ),
        button("Fork from here…", () =>
          actions.rewind({ action: "fork", session, step: step.number, hint: null }),
        ),
      ],
    );
  }

  /** @param {Api.StepView} view */
  facts({ step, call, shown }) {
    const [input, output, cached] = this.model.outline.tokens[step.number] ?? [0, 0, 0];
    const { id, source } = this.model;
    const canFollow = source.coveredSteps?.(id).includes(step.number) ?? true;
    const tests = this.model.agentTests.get(step.number);
    const failing =
      tests?.failing.map(({ unit, name }) => el("p", {}, el("code", {}, `${unit} ${name}`.trim()))) ?? [];
    const isFork = step.kind === "rewind" && step.summary.startsWith("fork");
    /** @param {(typeof shown)[number]} seen */
    const item = ({ path, kind, confidence, lines }) => {
      const ranges = lines.slice(0, 6).map(({ start, end }) => (start === end ? start : `${start}–${end}`));
      const to = { view: "coverage", step: step.number, path, line: lines[0]?.start ?? "" };
      return el(
        "li",
        {},
        el(canFollow ? "a" : "span", { to: canFollow && to }, path),
        el("span", { class: "muted" }, `${ranges.join(", ")}${lines.length > 6 ? ", …" : ""}`),
        SHOWN_AS[kind] && badge(SHOWN_AS[kind], "busy"),
        confidence !== "exact" && badge(confidence),
      );
    };
    return factList([
      ["Prompt", quotedPrompt(call?.prompt, id, source.actions)],
      ["Task", call?.task && el("blockquote", {}, call.task)],
      call ? ["Call", preformatted(call.command || call.tool)] : ["What", step.summary],
      ["Tests", tests && [`${capitalised(agentTestInWords(tests))}.`, ...failing]],
      ["Next", isFork && source.actions && prose(adviceAfterFork("AGENT_FORK_PROMPT.md"))],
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
    const key = JSON.stringify([step.id, hunks, files]);
    if (key !== this.diffs.key) {
      const diffs = fileDiffs(files, { hunks, more: model.source.actions && more, folds: this.folds });
      this.diffs = {
        key,
        element: el(
          "div",
          { role: "region", "aria-label": `${counted(files.length, "file")} changed` },
          diffs,
        ),
      };
    }
    return this.diffs.element;
  }
}
