// A throw-away project for the programs that `cargo build` made, and Chromium to look at its pages.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const target = process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../target", import.meta.url));

export class Place {
  constructor(files) {
    this.home = realpathSync(mkdtempSync(join(tmpdir(), "agentcov-")));
    this.root = join(this.home, "shop");
    for (const [name, content] of Object.entries(files)) this.write(name, content);
  }

  write(name, content) {
    mkdirSync(dirname(join(this.root, name)), { recursive: true });
    writeFileSync(join(this.root, name), content);
  }

  /** Standard output, in an environment that sees only this home. */
  run([program, ...words], input = "") {
    const env = { HOME: this.home, PATH: `${target}/debug:${process.env.PATH}` };
    return execFileSync(program, words, { cwd: this.root, env, input, encoding: "utf8" });
  }

  fire(event, payload) {
    this.run(
      ["agentcov-codex-hook"],
      JSON.stringify({ session_id: "s1", cwd: this.root, hook_event_name: event, ...payload }),
    );
  }

  /** Really runs `command`, between the hooks that Codex would fire. */
  call(command, fields = {}) {
    const call = { tool_name: "Bash", tool_use_id: command, tool_input: { command }, ...fields };
    this.fire("PreToolUse", call);
    this.fire("PostToolUse", { ...call, tool_response: this.run(["sh", "-c", command]) });
  }

  remove() {
    rmSync(this.home, { recursive: true });
  }
}

export function launch() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export function numbered(name, count) {
  return Array.from(
    { length: count },
    (_, index) => `${name}_${index + 1} = 'line ${index + 1} of ${name}'\n`,
  ).join("");
}
