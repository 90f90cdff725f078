// A search: how it stands while it runs, and then its answer.

import { originInWords } from "../coverage/origins.js";
import { link, visit } from "../shared/address.js";
import { blank, el, fill, prose } from "../shared/dom.js";
import { counted } from "../shared/text.js";
import { diffOfHunk, fileDiffs, showsAll } from "./diff.js";
import {
  badge,
  button,
  CLASSIFICATIONS,
  chance,
  duration,
  factList,
  preformatted,
  quotedPrompt,
  stepLink,
  tokensInWords,
  when,
} from "./parts.js";
import { RunList } from "./runs.js";
import { oneAtATime } from "./source.js";

/** @typedef {import("./model.js").SessionModel} SessionModel */

/** Guilty lines are shown within their step's diff while that is no longer than this. */
const MAX_LINES_AROUND = 60;

/**
 * What the states at the two ends of a search are called.
 * @param {Api.Finding} finding
 */
function endsOf({ good_step, bad_step }) {
  return [
    good_step === null ? "the start" : `step ${good_step}`,
    bad_step === null ? "the latest snapshot" : `step ${bad_step}`,
  ];
}

/** @param {Api.Finding} finding One that names no culprit. */
function withoutCulprit(finding) {
  const [start, end] = endsOf(finding);
  if (finding.interrupted) return "The search was stopped";
  if (finding.classification === "NO_REGRESSION") return `The test passes on ${end}`;
  return finding.classification === "BROKEN_BASELINE"
    ? `It already failed at ${start}`
    : "No step can be named";
}

/**
 * Who wrote a cause's lines, as the subject of a sentence.
 * @param {Api.Cause} cause
 * @param {string} shown The session that is being shown.
 */
function authorOf({ origin, step }, shown) {
  if (origin?.commit) return `Commit ${origin.commit.id.slice(0, 8)}`;
  if (origin?.kind === "outside" && step.number === 0) return "An uncommitted change";
  return `Step ${step.number}${step.session === shown ? "" : " of another session"}`;
}

/**
 * The search in a few words: its mood, what it says, and a remark.
 * @param {SessionModel} model
 * @returns {[mood: string, words: string, remark: string]}
 */
export function gist({ running, search, id }) {
  if (running) {
    const { purpose, testing } = running;
    const runs = running.earlier_runs + running.runs.length;
    const searching = testing.length ? `Testing step ${testing.join(", ")}` : "Testing a commit";
    const doing = { search: searching, reduce: "Narrowing it down to lines", verify: "Checking the answer" }[
      purpose
    ];
    return ["busy", runs ? doing : "Testing the latest snapshot", `${counted(runs, "run")} so far`];
  }
  if (!search) return ["", "Not searched yet", ""];
  const { culprit, classification, confidence, range } = search.finding;
  const [mood, label] = CLASSIFICATIONS[classification];
  const remark = confidence > 0 ? `${label}, ${chance(confidence)} sure` : label;
  if (!culprit) return [mood, withoutCulprit(search.finding), remark];
  const isOneOfSeveral = range && classification !== "CONFIRMED_FIRST_REGRESSION";
  const hedge = isOneOfSeveral || classification === "PROBABLE_FIRST_REGRESSION" ? " probably" : "";
  return [
    mood,
    `${authorOf(culprit, id)}${hedge} broke it`,
    search.is_renumbered ? "as the steps were numbered then" : remark,
  ];
}

/** @param {Api.LinesRead} read */
function share({ seen, of }) {
  if (of === 1) return seen ? "had seen the line" : "had never been shown the line";
  return `had seen ${seen === of ? "all" : seen || "none"} of the ${counted(of, "line")}`;
}

/** @param {string[]} texts */
function codeLines(texts) {
  const lines = texts.slice(0, 20).map((text) => el("p", {}, el("code", {}, text)));
  return [...lines, texts.length > 20 && el("p", { class: "muted" }, `and ${texts.length - 20} more`)];
}

/** @param {Api.Finding} finding */
function undoPatch({ undo_patch, undo_removes }) {
  const removes =
    undo_removes.length > 0 && el("p", {}, "It also removes later work, so it has to be forced.");
  const patch =
    undo_patch &&
    el(
      "details",
      { class: "patch" },
      el("summary", {}, "The patch that it applies"),
      preformatted(undo_patch),
    );
  return [removes, patch];
}

/**
 * @param {Api.Generated} generated
 * @param {SessionModel} model
 */
function generatedFrom({ path, sources }, model) {
  const source = (/** @type {Api.SourceChange} */ change) =>
    el("p", {}, el("code", {}, change.path), " in ", stepLink(change.step, model));
  return [
    el("p", {}, el("code", {}, path), " is generated. Fix what it is made from."),
    ...sources.map(source),
  ];
}

export class SearchPane {
  /** What it was last drawn for. @type {unknown[]} */
  drawn = [];

  /** @param {SessionModel} model */
  constructor(model) {
    this.model = model;
    this.runs = new RunList();
    this.answer = el("article", { class: "answer", tabindex: 0, "aria-label": "The answer" });
    this.element = el("div", { class: "search" }, this.answer, this.runs.element);
    this.draw = oneAtATime(() => this.load());
  }

  async load() {
    const { model } = this;
    const { running, search, missingSearch } = model;
    const name = running ? `live ${running.id}` : `stored ${search?.id}`;
    this.runs.draw(name, (running ?? search?.finding)?.runs ?? [], model);
    this.runs.element.hidden = !running && !search;
    const wanted = [running ?? search, model.searches.length, missingSearch];
    if (wanted.every((part, index) => part === this.drawn[index])) return;
    fill(
      this.answer,
      missingSearch &&
        el(
          "p",
          { class: "problem", role: "alert" },
          `The search in the link (${missingSearch}) is not here.`,
        ),
      running ? this.progress(running) : search ? await this.result(search) : this.invitation(),
    );
    this.drawn = wanted;
  }

  invitation() {
    const { source, id } = this.model;
    return blank(
      "Which step broke the tests?",
      el(
        "p",
        {},
        "Give a test command. It is run on this session's snapshots in a sandbox, until one step and its blamed lines are left. Your files are left alone.",
      ),
      source.actions && button("Find the break…", () => source.actions?.search(id), "primary"),
    );
  }

  /** @param {Api.RunningSearch} running */
  progress({ command, suspects, started_at }) {
    const { model } = this;
    const likeliest = [...suspects].sort((a, b) => b.probability - a.probability).slice(0, 5);
    const odds = likeliest.map(({ session, step, probability }) =>
      el(
        "p",
        { class: "odds" },
        stepLink({ session, number: step }, model),
        el("progress", { value: probability }),
        chance(probability),
      ),
    );
    return [
      el("header", {}, el("h2", {}, gist(this.model)[1])),
      factList([
        ["Command", codeLines([command])],
        ["Began", when(started_at)],
        ["Likeliest", odds],
      ]),
    ];
  }

  /** @param {NonNullable<SessionModel["search"]>} search */
  async result({ finding, is_renumbered, id: shown, at, from_bundle }) {
    const { model } = this;
    const { searches } = model;
    const { culprit, last_good_step: good, first_bad_step: bad, range, flaky, tokens_since } = finding;
    const [mood, words, remark] = gist(this.model);
    const history = el(
      "select",
      { "aria-label": "Search", onchange: (event) => visit(link({ search: event.target.value })) },
      searches
        .map((row) =>
          el("option", { value: row.id, selected: row.id === shown }, `${when(row.at)} · ${row.command}`),
        )
        .reverse(),
    );
    const boundary = range
      ? ["The break lies between ", stepLink(range.first, model), " and ", stepLink(range.last, model), "."]
      : good &&
        bad && [
          finding.last_good_lacks_test ? "The test does not run after " : "The test passes after ",
          stepLink(good, model),
          " and fails after ",
          stepLink(bad, model),
          ".",
        ];
    const traced = finding.trace
      .slice(0, 8)
      .map(({ path, had_read }) =>
        el(
          "p",
          {},
          el("code", {}, path),
          had_read && el("span", { class: "muted" }, ` · the agent ${share(had_read)}`),
        ),
      );
    const others = finding.other_causes.map(async (cause) => [
      el("header", {}, el("h2", {}, `${authorOf(cause, model.id)} is a cause too`)),
      ...(await this.cause(cause)),
    ]);
    return [
      from_bundle && el("p", { class: "problem" }, "This search came in a bundle, and was not made here."),
      is_renumbered &&
        el(
          "p",
          { class: "problem" },
          "The steps have been renumbered since this search. Search again to have them marked.",
        ),
      el(
        "header",
        {},
        el("div", { class: "title" }, el("h2", {}, words), badge(remark, mood, finding.classification)),
        searches.length > 1 && history,
      ),
      ...(culprit ? await this.cause(culprit) : []),
      ...(await Promise.all(others)).flat(),
      factList([
        ["Failure", !culprit && codeLines(finding.failures)],
        ["Evidence", boundary],
        [
          "Flaky",
          flaky &&
            `About ${Math.round(flaky.before * 100)}% of runs fail before it, and ${Math.round(flaky.after * 100)}% from then on.`,
        ],
        ["Notes", finding.notes.map((note) => el("p", {}, prose(note)))],
        ["Revert", undoPatch(finding)],
        ["Trace", traced],
        ["Spent since", tokens_since && `Tokens: ${tokensInWords(tokens_since)}`],
        ["Pinned", codeLines(finding.pinned)],
        ["Also fails", codeLines(finding.unexplained)],
        [
          "Command",
          [
            ...codeLines([finding.command]),
            el("p", { class: "muted" }, `${when(at)}, in ${duration(finding.seconds)}`),
          ],
        ],
        ["Output", finding.output && preformatted(finding.output)],
      ]),
    ];
  }

  /** @param {Api.Cause} cause */
  async cause(cause) {
    const {
      step,
      hunks,
      undo_fixes,
      undo_extent,
      obstacles,
      had_read,
      written_by,
      origin,
      arrived_by,
      generated,
    } = cause;
    const { model } = this;
    const { search } = model;
    const undone =
      undo_extent === "hunks"
        ? "the hunks with these lines"
        : undo_extent === "lines" && hunks.length
          ? "these lines"
          : "the whole step";
    const along = [
      obstacles.length > 0 && undo_fixes && "the later changes to them",
      search?.finding.other_causes.length && "the other causes",
    ].filter(Boolean);
    const undoing = `Undoing ${undone}${along.length ? `, with ${along.join(" and ")},` : ""}`;
    return [
      fileDiffs(await this.guiltyFiles(cause), { hunks }),
      factList([
        origin
          ? ["Origin", originInWords({ origin, arrived_by }, (step) => stepLink(step, model))]
          : ["Step", [stepLink(step, model), ` · ${step.summary}`]],
        ["Generated", generated && generatedFrom(generated, model)],
        [
          "Written by",
          written_by.length > 1 &&
            written_by.map((writer) => el("p", {}, stepLink(writer, model), ` · ${writer.summary}`)),
        ],
        ["Prompt", !origin?.commit && quotedPrompt(step.prompt, step.session, model.source.actions)],
        ["Failure", codeLines(cause.failures)],
        [
          "Undo",
          [
            `${undoing} ${undo_fixes ? "fixes" : "was not seen to fix"} ${search ? endsOf(search.finding)[1] : "it"}.`,
            ...codeLines(obstacles),
          ],
        ],
        ["Read", had_read && `The agent ${share(had_read)} that it changed here.`],
      ]),
    ];
  }

  /**
   * The guilty lines among their neighbours if the step's own diff holds them all, and else alone.
   * @param {Api.Cause} cause
   */
  async guiltyFiles({ step, hunks, origin }) {
    if (origin?.commit) return hunks.map(diffOfHunk);
    const { source, search } = this.model;
    // `gc` may have dropped the step's session.
    const view = search?.is_renumbered
      ? null
      : await source.step(step.session, step.number).catch(() => null);
    if (!hunks.length) return view?.files ?? [];
    const files = (view?.files ?? []).filter((file) => hunks.some(({ path }) => path === file.path));
    const length = files
      .flatMap((file) => file.blocks)
      .reduce((sum, block) => sum + Math.max(block.old.length, block.new?.length ?? 0), 0);
    const hasLines = hunks.some(({ removed, added }) => removed.length + added.length > 0);
    return hasLines && showsAll(files, hunks) && length <= MAX_LINES_AROUND ? files : hunks.map(diffOfHunk);
  }
}
