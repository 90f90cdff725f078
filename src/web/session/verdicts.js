// What a test run showed, as a sign and in words.

import { el } from "../shared/dom.js";
import { capitalised, number } from "../shared/text.js";

/** @typedef {{mood: string, sign: string, words: string, isAltered: boolean}} RunOutcome */

/** @type {Record<Api.Verdict, [mood: string, sign: string, words: string]>} */
const VERDICTS = {
  PASS: ["good", "✓", "passes"],
  FAIL: ["bad", "✕", "fails"],
  INCONCLUSIVE: ["unsure", "?", "is inconclusive"],
  ERROR: ["unsure", "!", "cannot run"],
};

/**
 * A verdict is about the one failure that the search was after at the time. So a run that "passed" may
 * have failed for another of the causes, and is then no pass to a reader.
 * @param {Api.RunRecord} run
 * @param {Api.Finding} [finding] Absent while the search is running.
 * @returns {RunOutcome}
 */
export function outcomeOf({ verdict, exit_code, failures, is_altered, narrowed, target }, finding) {
  let [mood, sign, words] = VERDICTS[verdict];
  if (verdict === "PASS" && exit_code !== 0) {
    const blamed = [finding?.culprit, ...(finding?.other_causes ?? [])].flatMap(
      (cause) => cause?.failures ?? [],
    );
    const isUnrelated = (/** @type {string} */ failure) => finding?.unexplained.includes(failure);
    const hasOneCause = finding?.other_causes.length === 0;
    if (failures.some((failure) => blamed.includes(failure))) {
      [mood, sign, words] = ["bad", "✕", "fails, for another cause than the one being narrowed down"];
    } else if (hasOneCause || (failures.length > 0 && failures.every(isUnrelated))) {
      words = "passes, apart from failures that were not looked for";
    } else {
      [mood, sign, words] = ["unsure", "✕", "fails, but not in the way that was being looked for"];
    }
  }
  if (verdict === "PASS" && mood !== "good" && target) words += ` (${target})`;
  if (is_altered) words += " with files pinned or a cause undone";
  if (narrowed) words += "; only some tests were run";
  return { mood, sign, words, isAltered: is_altered };
}

/** @param {RunOutcome} outcome */
export function outcomeSign({ mood, sign, words, isAltered }) {
  const kind = isAltered ? "sign hollow" : "sign";
  return el(
    "i",
    { class: kind, "data-mood": mood, role: "img", "aria-label": words, title: `The test ${words}` },
    sign,
  );
}

/** @type {Record<Api.TestStatus, [mood: string, sign: string, words: string]>} */
const AGENT_TEST_STATUSES = {
  passed: ["good", "✓", "passed"],
  failed: ["bad", "✕", "failed"],
  unknown: ["unsure", "?", "had no known result"],
};

/** @param {Api.TestRun} run One that the agent made itself. */
export function agentTestInWords({ status, passed, failed }) {
  const counts = passed + failed > 0 ? ` (${number(passed)} passed, ${number(failed)} failed)` : "";
  return `the agent's own test run ${AGENT_TEST_STATUSES[status][2]}${counts}`;
}

/** @param {Api.TestRun} run */
export function agentTestSign(run) {
  const [[mood, sign], words] = [AGENT_TEST_STATUSES[run.status], capitalised(agentTestInWords(run))];
  return el(
    "i",
    { class: "sign square", "data-mood": mood, role: "img", "aria-label": words, title: words },
    sign,
  );
}
