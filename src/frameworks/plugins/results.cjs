// What the JavaScript plugins share: the file of events, and the selected tests.
"use strict";

const { appendFileSync } = require("node:fs");

const path = process.env.AGENTCOV_EVENTS;
const folder = process.cwd();
/** @type {{granularity: string, tests: {framework: string, unit: string, name: string}[]} | null} */
const given = JSON.parse(process.env.AGENTCOV_SELECTION ?? "null");

/**
 * @param {string} framework
 * @param {string} kind
 * @param {{file?: string, name?: string, error?: string}} [fields]
 */
function write(framework, kind, fields = {}) {
  const event = { framework, folder, kind, ...fields, error: fields.error?.slice(0, 2000) };
  if (path) appendFileSync(path, `${JSON.stringify(event)}\n`);
}

/**
 * The selected tests of a framework, or null when every test is to run.
 * @param {string} framework
 */
function selection(framework) {
  if (!given) return null;
  const tests = given.tests
    .filter((test) => test.framework === framework)
    .map((test) => ({ file: test.unit.replace(/^(\.\.\/)+/, ""), name: test.name }));
  return {
    tests,
    byName: given.granularity === "tests",
    /** @param {string} file */
    namesIn: (file) =>
      tests.filter((test) => !test.file || `/${file}`.endsWith(`/${test.file}`)).map((test) => test.name),
  };
}

/**
 * Writes one file's results, in the shape that Jest and Vitest share.
 * @param {string} framework
 * @param {string} separator
 * @param {string} file
 * @param {{ancestorTitles: string[], title: string, status: string, failureMessages?: string[]}[]} tests
 * @param {string | undefined} error What went wrong outside any test.
 */
function writeFile(framework, separator, file, tests, error) {
  for (const test of tests) {
    const name = [...test.ancestorTitles.filter(Boolean), test.title].join(separator);
    // Jest throws a plain Error for an expectation that is not met.
    const error = test.failureMessages?.[0]?.replace(/^Error: (?=\S{0,5}expect[(.]|.\[2mexpect)/, "");
    if (test.status === "passed" || test.status === "failed")
      write(framework, test.status, { file, name, error });
  }
  if (error !== undefined) write(framework, "unloadable", { file, error });
}

module.exports = { path, write, selection, writeFile };
