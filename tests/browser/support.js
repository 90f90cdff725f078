// A throw-away project for the programs that `cargo build` made, and a page to look at it in.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { launch } from "./chromium.js";

const target = process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../target", import.meta.url));

export class Place {
  constructor(files) {
    this.home = realpathSync(mkdtempSync(join(tmpdir(), "agentcov-")));
    this.root = join(this.home, "shop");
    for (const [name, content] of Object.entries(files)) this.write(name, content);
    this.write(
      "../.gitconfig",
      "[user]\nname = dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n",
    );
    mkdirSync(this.root, { recursive: true });
    this.sh(
      "git init -q; git add -A; GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git commit -q --allow-empty -m start",
    );
  }

  write(name, content) {
    mkdirSync(dirname(join(this.root, name)), { recursive: true });
    writeFileSync(join(this.root, name), content);
  }

  read(name) {
    return readFileSync(join(this.root, name), "utf8");
  }

  /** An environment that sees only this home. */
  get setting() {
    const env = {
      HOME: this.home,
      TMPDIR: this.home,
      BROWSER: "true",
      GIT_CONFIG_NOSYSTEM: "1",
      PATH: `${target}/debug:${process.env.PATH}`,
    };
    return { cwd: this.root, env };
  }

  /** Standard output. */
  run([program, ...words], input = "") {
    return execFileSync(program, words, { ...this.setting, input, encoding: "utf8" });
  }

  /** Standard output and standard error of a script. */
  sh(script) {
    return this.run(["sh", "-ec", `exec 2>&1; ${script}`]);
  }

  /** Starts the dashboard. Gives its address, and the function that stops it. */
  async serve(...flags) {
    const stdio = ["ignore", "pipe", "inherit"];
    const server = spawn("agentbisect", ["ui", "--port", "0", ...flags], { ...this.setting, stdio });
    const ended = once(server, "exit");
    const [url] = await once(createInterface(server.stdout), "line");
    return { url, stop: () => server.kill() && ended };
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

  /** Runs `commands`, and writes them as a session of Claude Code. Sessions that begin alike are forks. */
  transcript(sessionId, commands) {
    const messages = commands.flatMap((command, index) => {
      const id = `call${index}`;
      return [
        ["assistant", [{ type: "tool_use", id, name: "Bash", input: { command } }]],
        ["user", [{ type: "tool_result", tool_use_id: id, content: this.sh(command) }]],
      ];
    });
    const rows = [["user", "Look around"], ...messages].map(([type, content], index) => {
      const timestamp = new Date(Date.UTC(2026, 0, 1, 0, 0, index)).toISOString();
      const message = { id: `m${index}`, role: type, content };
      return `${JSON.stringify({ type, uuid: `u${index}`, sessionId, cwd: this.root, timestamp, message })}\n`;
    });
    this.write(
      `../.claude/projects/${this.root.replace(/[^A-Za-z0-9]/g, "-")}/${sessionId}.jsonl`,
      rows.join(""),
    );
  }

  remove() {
    rmSync(this.home, { recursive: true });
  }
}

let launched;

/** One browser for all the tests of a file. */
export function browser() {
  launched ??= launch();
  return launched;
}

after(async () => (await launched)?.close());

/** A page whose test fails if it logs an error that is not `expected`, or asks for anything from elsewhere. */
export async function openPage(context, url, { expected, ...options } = {}) {
  const page = await (await browser()).newPage({ viewport: { width: 1400, height: 900 }, ...options });
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url.split("#")[0]) || faults.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(
      faults.filter((fault) => !expected?.test(fault)),
      [],
    );
  });
  await page.goto(url);
  return page;
}

export function numbered(name, count) {
  return Array.from(
    { length: count },
    (_, index) => `${name}_${index + 1} = 'line ${index + 1} of ${name}'\n`,
  ).join("");
}

export const TEST = "! grep -n broken a.py";

/** Step 1 reads lines 1 to 8. Step 3 changes line 7, and breaks line 10, which fails `TEST`. */
export function broken() {
  const place = new Place({ "a.py": numbered("a", 40) });
  place.fire("UserPromptSubmit", { prompt: "Tidy up a.py" });
  place.call("sed -n 1,8p a.py");
  place.call("echo notes > notes.txt", { agent_id: "scribe" });
  place.call("sed -e 's/line 7 /tidy /' -e 's/line 10 /broken /' a.py > new && mv new a.py");
  place.fire("UserPromptSubmit", { prompt: "Add a last line" });
  place.call("echo 'last = 1' >> a.py");
  return place;
}

/** The dashboard of `place`, at the view `at`. The place is removed after the test. */
export async function dashboard(context, place, { at, ...options } = {}) {
  const { url, stop } = await place.serve();
  const page = await openPage(context, at ? `${url}&${at}` : url, options);
  context.after(async () => {
    await stop();
    place.remove();
  });
  return Object.assign(page, { stopServer: stop, printedUrl: url });
}

/** The report of the search that `words` make. */
export async function report(context, place, words, options) {
  const path = place.run(["agentbisect", ...words]).match(/^Report +(.*)$/m)[1];
  const page = await openPage(context, pathToFileURL(path).href, options);
  context.after(() => place.remove());
  return page;
}

/** The coverage page of `place`, written with `flags`, at the view `at`. */
export async function coveragePage(context, place, { flags = [], at = "", ...options } = {}) {
  const file = pathToFileURL(place.run(["agentcov", "html", ...flags]).trim());
  const page = await openPage(context, `${file}#${at}`, options);
  context.after(() => place.remove());
  await page.locator("main > *").waitFor();
  return page;
}

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
export const texts = (page, selector) => page.locator(selector).allTextContents();

export async function search(page, command) {
  await page.keyboard.press("f");
  await page.getByLabel("Test command").fill(command);
  await page.keyboard.press("Enter");
}
