// One session as the views see it: its outline, the pages of its steps that have been asked for,
// and the search that is shown on it.

import { address } from "../shared/dom.js";

/** @typedef {Api.RunRecord} Run */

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
    this.outline = { first_id: null, changed_files: [], prompts: [], tokens: [], last_rewind: null };
    /** By number, where known. @type {(Api.StepRow | undefined)[]} */
    this.rows = [];
    /** @type {Map<number, Promise<void>>} */
    this.pages = new Map();
    /** Oldest first. @type {Api.SearchRow[]} */
    this.searches = [];
    /** @type {(Api.SearchView & Api.SearchRow) | null} */
    this.search = null;
    /** A search of this session that is running, or that ended in an error. @type {Api.RunningSearch | null} */
    this.standing = null;
    /** @type {Map<number, Run[]>} */
    this.runsByStep = new Map();
  }

  get last() {
    return this.outline.changed_files.length - 1;
  }

  /** The answer that the steps are marked with. */
  get finding() {
    return this.standing || this.search?.is_renumbered ? undefined : this.search?.finding;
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
    const own = ((this.standing ?? finding)?.suspects ?? []).filter(({ session }) => session === id);
    // A search that went on for further causes keeps only where its last bisection stood.
    const isOfAnother = this.causes.length > 1 || !own.some(({ step }) => step === culprit);
    return finding && culprit !== undefined && isOfAnother
      ? [{ session: id, step: culprit, probability: finding.confidence }]
      : own;
  }

  /** Whether the chosen step is whichever is the last. */
  get isFollowing() {
    const asked = address().get("step");
    return asked === null ? this.culprit === undefined : !/^\d+$/.test(asked);
  }

  /** The step in the address; else the guilty one; else the last. */
  get chosen() {
    return this.isFollowing ? this.last : Math.min(Number(address().get("step") ?? this.culprit), this.last);
  }

  /** The fork or revert that was made since the search. */
  get rewindSinceSearch() {
    const rewind = this.outline.last_rewind;
    return rewind && this.search && rewind.at > this.search.at ? rewind : undefined;
  }

  /** @param {number} step */
  causesIn(step) {
    return this.causes.filter((cause) =>
      [cause.step, ...cause.written_by].some(({ session, number }) => session === this.id && number === step),
    );
  }

  /**
   * One run for each verdict on a step. Runs on altered files speak for it when the answer rests on
   * pinned files; else only when it has no others, and they were not a dead end.
   * @param {number} step
   */
  verdictsOn(step) {
    const [runs, isPinned] = [this.runsByStep.get(step) ?? [], Boolean(this.finding?.pinned.length)];
    const telling = runs.filter((run) => run.is_altered === isPinned);
    const mayAlter = isPinned || !this.finding || this.causes.length > 1;
    return [
      ...new Map((telling.length || !mayAlter ? telling : runs).map((run) => [run.verdict, run])).values(),
    ];
  }

  async loadOutline() {
    const outline = await this.source.outline(this.id);
    if (outline.first_id !== this.outline.first_id) [this.rows, this.pages] = [[], new Map()];
    // A transcript may add to what the hooks told of the latest steps.
    for (const step of [this.last - PAGE_ROWS / 5, this.last])
      this.pages.delete(Math.floor(step / PAGE_ROWS));
    this.outline = outline;
  }

  /**
   * Takes up the search in the address, else the session's latest.
   * @param {Api.Overview} overview
   * @param {Api.RunningSearch | null} standing
   */
  async loadSearch(overview, standing) {
    this.searches = overview.searches.filter(({ session }) => session === this.id);
    const asked = overview.searches.find(({ id }) => String(id) === address().get("search"));
    const row = asked ?? this.searches.at(-1);
    if (row?.id !== this.search?.id || this.searchedNumbering !== this.outline.first_id) {
      this.search = row ? { ...row, ...(await this.source.search(row.id)) } : null;
      this.searchedNumbering = this.outline.first_id;
    }
    const isLatestFailure = standing?.failure && !asked && !(row && row.at > standing.started_at);
    this.standing =
      standing?.session === this.id && (standing.is_running || isLatestFailure) ? standing : null;
    this.runsByStep = new Map();
    for (const run of (this.standing ?? this.finding)?.runs ?? []) {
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
