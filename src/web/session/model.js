// One session as the views see it: its outline, the pages of its steps that have been asked for,
// and the search that is shown on it.

import { asked, stepRule } from "../shared/address.js";
import { subagentNames } from "../shared/text.js";
import { outcomeOf } from "./verdicts.js";

const PAGE_ROWS = 500;

export class SessionModel {
  /**
   * @param {import("./source.js").Source} source
   * @param {string} id
   */
  constructor(source, id) {
    this.source = source;
    this.id = id;
    /** @type {Api.Outline} */
    this.outline = {
      first_id: null,
      changed_files: [],
      prompts: [],
      tokens: [],
      last_rewind: null,
      subagents: [],
      tests: [],
    };
    /** The short name of each subagent, by its id. @type {Map<string, string>} */
    this.subagents = new Map();
    /** The tests that the agent ran itself, by step. @type {Map<number, Api.TestRun>} */
    this.agentTests = new Map();
    /** The short name of each session, by its id. @type {Map<string, string>} */
    this.names = new Map();
    /** What a filter finds each step by, as far as it has been fetched. @type {string[]} */
    this.texts = [];
    /** By number, where known. @type {(Api.StepRow | undefined)[]} */
    this.rows = [];
    /** @type {Map<number, Promise<void>>} */
    this.pages = new Map();
    /** Oldest first. @type {Api.SearchRow[]} */
    this.searches = [];
    /** @type {(Api.SearchView & Api.SearchRow) | null} */
    this.search = null;
    /** The search in the address, if the record does not have it. */
    this.missingSearch = "";
    /** A search of this session that is running. @type {Api.RunningSearch | undefined} */
    this.running = undefined;
    /** What has become of the lines that `revertible` blamed. @type {Api.CulpritState} */
    this.culpritState = "unknown";
    /** @type {Map<number, Api.RunRecord[]>} */
    this.runsByStep = new Map();
  }

  get last() {
    return this.outline.changed_files.length - 1;
  }

  /** The answer that the steps are marked with. */
  get finding() {
    return this.running || this.search?.is_renumbered ? undefined : this.search?.finding;
  }

  get causes() {
    return this.finding?.culprit ? [this.finding.culprit, ...this.finding.other_causes] : [];
  }

  /** The guilty step, if it is in this session. */
  get culprit() {
    const step = this.finding?.culprit?.step;
    return step?.session === this.id ? step.number : undefined;
  }

  get suspects() {
    const { finding, culprit, id } = this;
    const own = ((this.running ?? finding)?.suspects ?? []).filter(({ session }) => session === id);
    // A search that went on for further causes keeps only where its last bisection stood.
    const isOfAnother = this.causes.length > 1 || !own.some(({ step }) => step === culprit);
    return finding && culprit !== undefined && isOfAnother
      ? [{ session: id, step: culprit, probability: finding.confidence }]
      : own;
  }

  /** How the step is chosen if the user has not chosen it: `last`, or `default` for the guilty one, else the last. */
  get rule() {
    return stepRule() || { "": "default", last: "last" }[asked("step")] || "";
  }

  /** Whether the chosen step is whichever is the last. */
  get isFollowing() {
    return this.rule === "last" || (this.rule === "default" && this.culprit === undefined);
  }

  /** Whether the address names a step that the session does not have. */
  get isStepMissing() {
    return !this.rule && !(/^\d+$/.test(asked("step")) && Number(asked("step")) <= this.last);
  }

  get chosen() {
    if (this.isFollowing || this.isStepMissing) return this.last;
    return this.rule ? Math.min(this.culprit ?? this.last, this.last) : Number(asked("step"));
  }

  /** The search whose culprit can be reverted: the one that is shown or, if that named none, the last that did. */
  get revertible() {
    const shown = this.search ? [this.search] : [];
    return [...this.searches, ...shown].filter((row) => row.culprit !== null && !row.from_bundle).at(-1);
  }

  /** Whether the guilty lines are in today's files, and the test has not been seen to pass since. */
  get canRevert() {
    const { revertible } = this;
    const last = this.searches.filter(({ command }) => command === revertible?.command).at(-1);
    const hasPassed = last?.classification === "NO_REGRESSION" && !this.rewindSince(last);
    return this.culpritState === "present" && !hasPassed;
  }

  /**
   * The session's last fork or revert, if it came after `search`.
   * @param {{at: string}} search
   */
  rewindSince({ at }) {
    const rewind = this.outline.last_rewind;
    return rewind && rewind.at > at ? rewind : undefined;
  }

  /** @param {string} id */
  describeSubagent(id) {
    const task = this.outline.subagents.find(([known]) => known === id)?.[1];
    return `Subagent ${id}${task ? `: ${task}` : ""}`;
  }

  /** @param {number} step */
  causesIn(step) {
    return this.causes.filter((cause) =>
      [cause.step, ...cause.written_by].some(({ session, number }) => session === this.id && number === step),
    );
  }

  /**
   * What a step had to do with the break, if anything. One that only carried a commit's lines is not guilty.
   * @param {number} step
   */
  roleOf(step) {
    const causes = this.causesIn(step);
    if (causes.some(({ origin }) => !origin?.commit)) return "blamed";
    const carried = this.causes.some(
      ({ arrived_by }) => arrived_by?.session === this.id && arrived_by.number === step,
    );
    return carried || (causes.length > 0 && step > 0) ? "brought it in" : "";
  }

  /**
   * The distinct outcomes of the runs on a step. Runs on altered files speak for it when the answer rests on
   * pinned files; else only when it has no others, and they were not a dead end.
   * @param {number} step
   */
  verdictsOn(step) {
    const [runs, isPinned] = [this.runsByStep.get(step) ?? [], Boolean(this.finding?.pinned.length)];
    const telling = runs.filter((run) => run.is_altered === isPinned);
    const mayAlter = isPinned || !this.finding || this.causes.length > 1;
    const outcomes = (telling.length || !mayAlter ? telling : runs).map((run) =>
      outcomeOf(run, this.finding),
    );
    return [...new Map(outcomes.map((outcome) => [outcome.mood + outcome.sign, outcome])).values()];
  }

  async loadOutline() {
    const outline = await this.source.outline(this.id);
    if (outline.first_id !== this.outline.first_id) [this.rows, this.pages, this.texts] = [[], new Map(), []];
    // A transcript may add to what the hooks reported about the latest steps.
    for (const step of [this.last - PAGE_ROWS / 5, this.last])
      this.pages.delete(Math.floor(step / PAGE_ROWS));
    this.outline = outline;
    this.agentTests = new Map(outline.tests);
    const ids = outline.subagents.map(([id]) => id);
    this.subagents = new Map(subagentNames(ids).map((name, index) => [ids[index], name]));
  }

  /** Fetches the texts of the steps that are new, and again those of the latest. */
  async loadTexts() {
    const { outline, texts } = this;
    const from = Math.max(0, texts.length - PAGE_ROWS / 5);
    const loaded = await this.source.texts(this.id, from);
    if (outline.first_id !== this.outline.first_id) return;
    this.texts = texts.slice(0, from).concat(loaded.map((text) => text.toLowerCase()));
  }

  /**
   * Loads the search in the address, else the session's latest. An offline report has only its own.
   * @param {Api.Overview} overview
   * @param {Api.RunningSearch[]} running
   */
  async loadSearch(overview, running) {
    this.searches = overview.searches.filter(({ session }) => session === this.id || !this.source.actions);
    const named = overview.searches.find(({ id }) => String(id) === asked("search"));
    this.missingSearch = named ? "" : asked("search");
    const row = named ?? this.searches.at(-1);
    if (row?.id !== this.search?.id || this.searchedNumbering !== this.outline.first_id) {
      this.search = row ? { ...row, ...(await this.source.search(row.id)) } : null;
      this.searchedNumbering = this.outline.first_id;
    }
    this.running = named ? undefined : running.filter(({ session }) => session === this.id).at(-1);
    this.runsByStep = new Map();
    for (const run of (this.running ?? this.finding)?.runs ?? []) {
      if (run.step === null || run.session !== this.id) continue;
      this.runsByStep.set(run.step, [...(this.runsByStep.get(run.step) ?? []), run]);
    }
  }

  /**
   * Fetches the rows of these steps. Gives nothing if they have all been asked for already.
   * @param {number[]} steps
   */
  loadRows(steps) {
    const { rows, pages } = this;
    const missing = [...new Set(steps.map((step) => Math.floor(step / PAGE_ROWS)))].filter(
      (page) => !pages.has(page),
    );
    const load = async (/** @type {number} */ page) => {
      const loaded = await this.source.rows(this.id, page * PAGE_ROWS, PAGE_ROWS).catch((error) => {
        pages.delete(page);
        throw error;
      });
      for (const row of loaded) rows[row.number] = row;
    };
    for (const page of missing) pages.set(page, load(page));
    return missing.length ? Promise.all(missing.map((page) => pages.get(page))) : undefined;
  }
}
