// A Jest reporter. Jest's own JSON report is not written after --bail.
"use strict";

const { write, writeFile } = require("./results.cjs");

module.exports = class {
  /**
   * @param {unknown} _test
   * @param {{testFilePath: string, testResults: Parameters<typeof writeFile>[3], testExecError?: object, failureMessage?: string}} result
   */
  onTestResult(_test, result) {
    const error = result.testExecError ? (result.failureMessage ?? "") : undefined;
    writeFile("jest", " › ", result.testFilePath, result.testResults, error);
  }

  /**
   * @param {unknown} _contexts
   * @param {{testResults: unknown[], numTotalTestSuites: number}} all
   */
  onRunComplete(_contexts, all) {
    write("jest", all.testResults.length === all.numTotalTestSuites ? "completed" : "stopped");
  }
};
