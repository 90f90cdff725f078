// Loaded into every Node process of a run. In a test framework's own process, it adds the
// arguments that report results and select tests.
"use strict";

const fs = require("node:fs");
const { basename, join } = require("node:path");

/** @param {string} text */
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** @param {string[]} options */
const has = (...options) =>
  process.argv.some((word) => options.some((option) => word.split("=")[0] === option));

/** @param {string[]} words */
function add(...words) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
}

/** Hides the file of events from the processes that tests start, so that they run as usual. */
function takeResults() {
  const results = require("./results.cjs");
  Reflect.deleteProperty(process.env, "AGENTCOV_EVENTS");
  return results;
}

/**
 * The arguments that Jest and Vitest share.
 * @param {{byName: boolean, tests: {name: string}[]}} selected
 */
function selectByName(selected) {
  // No few tests meet a coverage gate.
  process.argv = process.argv.filter(
    (word) => !/^--(?:coverage|collectCoverage|collect-coverage)(?:=|$)/.test(word),
  );
  if (!has("--passWithNoTests")) add("--passWithNoTests");
  if (selected.byName && !has("-t", "--testNamePattern")) {
    const names = selected.tests.map((test) => escaped(test.name).replace(/ [›>] /g, " (?:[›>] )?"));
    add(`--testNamePattern=^ ?(?:${names.join("|")})$`);
  }
}

function jest() {
  const { write, selection } = takeResults();
  if (!has("--reporters")) add("--reporters=default");
  add(`--reporters=${join(__dirname, "jest.cjs")}`);
  const selected = selection("jest");
  if (!selected) return;
  write("jest", "narrowed");
  selectByName(selected);
  // A pattern of paths would be added to the user's own, so the other files are ignored instead.
  const files = selected.tests.map((test) => `.*/${escaped(test.file)}$`);
  add("--coverage=false", `--testPathIgnorePatterns=/node_modules/|^(?!${files.join("|") || "$"})`);
}

function vitest() {
  if (process.argv.some((word) => word.startsWith("--outputFile"))) return;
  const { path, write, writeFile, selection } = takeResults();
  const report = `${path}.${process.pid}.json`;
  if (!has("--reporter")) add("--reporter=default");
  add("--reporter=json", `--outputFile.json=${report}`);
  process.on("exit", () => {
    if (!fs.existsSync(report)) return;
    const { testResults, success } = JSON.parse(fs.readFileSync(report, "utf8"));
    fs.unlinkSync(report);
    for (const { name, assertionResults, message } of testResults) {
      writeFile("vitest", " > ", name, assertionResults, message ? `Error: ${message}` : undefined);
    }
    // After --bail, the tests that were left out look like skipped ones.
    write("vitest", success ? "completed" : "stopped");
  });
  const selected = selection("vitest");
  if (!selected) return;
  write("vitest", "narrowed");
  selectByName(selected);
  if (!has("--coverage.enabled")) add("--coverage.enabled=false");
  add(...selected.tests.map((test) => basename(test.file)));
}

function mocha() {
  // In parallel mode the hooks would run in other processes.
  if (has("-p", "--parallel")) return;
  takeResults();
  add(`--require=${join(__dirname, "mocha.cjs")}`);
}

/** The process that starts one for each file. Only some versions of Node load this module into it. */
function nodeTestRunner() {
  const selected = require("./results.cjs").selection("node");
  if (!selected?.tests.length) return;
  const files = [
    ...new Set(selected.tests.map((test) => join(process.env.AGENTCOV_SANDBOX ?? "", test.file))),
  ];
  if (files.every((file) => /\.\w+$/.test(file) && fs.existsSync(file)))
    process.argv.splice(1, Infinity, ...files);
  if (selected.byName && !process.execArgv.some((word) => word.startsWith("--test-name-pattern"))) {
    const titles = selected.tests.flatMap((test) => test.name.split(" › ")).map(escaped);
    process.execArgv.push(`--test-name-pattern=^(?:${titles.join("|")})$`);
  }
}

function nodeTestFile() {
  const { write, selection } = takeResults();
  const selected = selection("node");
  if (!selected) return;
  write("node", "narrowed");
  if (selected.namesIn(process.argv[1] ?? "").length === 0) process.exit(0);
}

/**
 * Whether this is a linter, formatter or type checker that will write nothing, in a run of a few
 * JavaScript tests. A `test` script often starts with those, and they take longer than the tests.
 * @param {string} program
 */
function isNeedlessCheck(program) {
  /** @type {Record<string, string[]>} */
  const needs = {
    biome: ["check", "ci", "lint"],
    prettier: ["--check", "-c", "--list-different", "-l"],
    tsc: ["--noEmit"],
    "vue-tsc": ["--noEmit"],
  };
  const isLinter = ["eslint", "oxlint", "standard", "stylelint", "xo"].includes(program);
  if (!isLinter && !(Object.hasOwn(needs, program) && has(...(needs[program] ?? [])))) return false;
  if (process.argv.some((word) => /^(?:--fix|--write|--apply|-w$)/.test(word))) return false;
  const { selection } = require("./results.cjs");
  return ["jest", "vitest", "mocha", "node"].some((framework) => selection(framework)?.tests.length);
}

if (process.env.AGENTCOV_EVENTS) {
  const program = basename(process.argv[1] ?? "").replace(/\.[cm]?js$/, "");
  if (process.env.NODE_TEST_CONTEXT) nodeTestFile();
  else if (process.execArgv.includes("--test")) nodeTestRunner();
  else if (program === "jest") jest();
  else if (program === "vitest") vitest();
  else if (program === "mocha" || program === "_mocha") mocha();
  else if (isNeedlessCheck(program)) process.exit(0);
}
