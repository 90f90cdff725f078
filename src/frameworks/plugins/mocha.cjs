// Mocha's root hooks. They leave the user's reporter and filters in place.
"use strict";

const { write, selection } = require("./results.cjs");

/**
 * @typedef {{file?: string, state?: string, pending: boolean, err?: Error, titlePath(): string[]}} Test
 * @typedef {{tests: Test[], suites: Suite[]}} Suite
 */

/** @param {Test} test */
const place = (test) => ({ file: test.file ?? "", name: test.titlePath().join(" › ") });

/**
 * @param {Suite} suite
 * @param {(test: Test) => boolean} isSelected
 */
function keepSelected(suite, isSelected) {
  suite.tests = suite.tests.filter(isSelected);
  for (const inner of suite.suites) keepSelected(inner, isSelected);
}

/**
 * @param {Suite} suite
 * @returns {boolean}
 */
const isComplete = (suite) =>
  suite.tests.every((test) => test.state || test.pending) && suite.suites.every(isComplete);

exports.mochaHooks = {
  /** @this {{test: {parent: Suite}}} */
  beforeAll() {
    const selected = selection("mocha");
    const root = this.test.parent;
    process.on("exit", () => write("mocha", isComplete(root) ? "completed" : "stopped"));
    if (!selected) return;
    write("mocha", "narrowed");
    keepSelected(root, (test) => {
      const names = selected.namesIn(place(test).file);
      return selected.byName ? names.includes(place(test).name) : names.length > 0;
    });
  },

  /** @this {{currentTest: Test}} */
  afterEach() {
    const { state, err } = this.currentTest;
    if (state === "passed" || state === "failed") {
      write("mocha", state, { ...place(this.currentTest), error: err && `${err.name}: ${err.message}` });
    }
  },
};
