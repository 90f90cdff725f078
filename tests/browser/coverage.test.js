// The coverage report, in headless Chromium.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { numbered, openPage, Place, shows } from "./support.js";

const MARKUP = "<!-- <script src=old.js> </script><img src=x onerror=\"document.title='run'\">";
const MARKUP_NAME = "web/<img src=x onerror=alert(1)> #1&2%.html";
const ODD_LINES = ["# comment\x0c", '"""two', 'lines"""', "x = 'a\rb'  # end", "", "last"];

let place;
let report;

before(async () => {
  place = new Place({
    "src/a.py": numbered("a", 60),
    "src/deep/b.py": numbered("b", 10),
    "src/odd.py": ODD_LINES.join("\r\n"),
    "long.txt": numbered("long", 30_000),
    "vendor/c.py": "left out\n",
    ".env": "KEY=hunter2\n",
    [MARKUP_NAME]: `${MARKUP}\n`,
  });
  place.fire("UserPromptSubmit", { prompt: `Audit ${MARKUP}` });
  place.call("sed -n 1,20p src/a.py");
  place.call("sed -n 10,12p src/a.py # <b>again</b>");
  place.call("grep -n -C1 'a_40 ' src/a.py");
  place.call("echo 'b_11 = 0' >> src/deep/b.py");
  place.call("head -10 src/deep/b.py", { agent_id: "helper" });
  place.fire("UserPromptSubmit", { session_id: "s2", prompt: "Check the end" });
  place.call("tail -5 src/a.py", { session_id: "s2" });
  place.write("../reads.json", '[{"cmd": "view", "ranges": ["gone.py:1"]}]');
  place.run(["sh", "-c", "agentcov import ../reads.json 2>&1"]);
  report = pathToFileURL(place.run(["agentcov", "html"]).trim());
});

after(() => place.remove());

async function open(context, hash = "", options = {}) {
  const page = await openPage(context, `${report}#${hash}`, options);
  await page.locator("main > *").waitFor();
  return page;
}

const gutters = (page, lines) =>
  Promise.all(lines.map((line) => page.locator(`#line-${line} .gutter i`).textContent()));

test("the overview agrees with summary, and names what is unread, unknown and not counted", async (context) => {
  const page = await open(context);
  const totals = JSON.parse(place.run(["agentcov", "summary", "--json"]));
  assert.equal(totals.read_lines, 35);
  await shows(page, ".total", `35 of ${totals.total_lines.toLocaleString("en")} lines read`);
  assert.deepEqual(await page.locator(".figures dd").allTextContents(), ["30,044", "3", "1", "1"]);
  await shows(page, ".unread", "21–55");
  await shows(page, ".card .event", "gone.py");
  await shows(page, ".card", "vendor/c.py");
});

test("the map's areas follow the lines, and a tile leads to its file", async (context) => {
  const page = await open(context, "path=src");
  const [tile, map] = [page.locator(".tile", { hasText: "a.py" }), page.locator(".map")];
  const area = ({ width, height }) => width * height;
  assert.ok(Math.abs(area(await tile.boundingBox()) / area(await map.boundingBox()) - 60 / 77) < 0.01);
  await tile.click();
  await shows(page, "#line-60", "line 60 of a");
  await page.goBack();
  await map.waitFor();
});

test("a click on a line gives its calls, and a link to it", async (context) => {
  const page = await open(context, "path=src/a.py");
  await page.click("#line-11");
  await shows(page, ".details h3", "read 2 times");
  assert.deepEqual(await page.locator(".details pre").allTextContents(), [
    "sed -n 10,12p src/a.py # <b>again</b>",
    "sed -n 1,20p src/a.py",
  ]);
  assert.equal(new URL(page.url()).hash, "#path=src/a.py&line=11");
});

test("a link reaches a line far down a long file", async (context) => {
  const page = await open(context, "path=long.txt&line=29000");
  await shows(page, ".code [aria-selected]", "line 29000 of long");
  const { y } = await page.locator("#line-29000").boundingBox();
  assert.ok(y > 0 && y < 900);
  assert.equal(await page.locator("#line-15000").count(), 0);
  await page.locator(".code").evaluate((code) => code.scrollTo(0, code.scrollHeight / 2));
  await page.locator("#line-15000").waitFor();
});

test("each mode marks lines in its own way", async (context) => {
  const page = await open(context, "path=src/a.py");
  assert.deepEqual(await gutters(page, [1, 30, 40]), ["✓", "", "s"]);
  for (const [mode, lines, notes] of [
    ["Frequency", [1, 11, 40], ["1×", "2×", ""]],
    ["Search", [1, 39, 40], ["", "·", "hit"]],
    ["Attention", [11, 40, 60], ["2.0", "", "0.8"]],
    ["Recency", [30, 60], ["", "last"]],
  ]) {
    await page.getByLabel(mode, { exact: true }).check();
    await shows(page, `#line-${lines[notes.findLastIndex(Boolean)]} .gutter i`, notes.findLast(Boolean));
    assert.deepEqual(await gutters(page, lines), notes);
  }
});

test("filters by session, task and subagent change every figure", async (context) => {
  const page = await open(context);
  for (const [name, label, read] of [
    ["by", "Check the end · codex · s2", 5],
    ["task", "Check the end", 5],
    ["subagent", "Subagent helper", 10],
    ["subagent", "Main agent only", 25],
  ]) {
    await page.selectOption(`[name=${name}]`, { label });
    await shows(page, ".total p", new RegExp(`^${read} of`));
    await page.selectOption(`[name=${name}]`, "");
    await shows(page, ".total p", /^35 of/);
  }
});

test("the keyboard alone finds a file, walks the tree and steps through unread lines", async (context) => {
  const page = await open(context);
  await page.locator(".tree").focus();
  for (const key of ["ArrowRight", "ArrowDown", "ArrowRight", "ArrowDown", "Enter"])
    await page.keyboard.press(key);
  await shows(page, "#line-1", "line 1 of b");
  await page.keyboard.type("/A.PY");
  await shows(page, ".files > p", "1 file found");
  await page.keyboard.press("Enter");
  await shows(page, "#line-1", "line 1 of a");
  await page.keyboard.press("n");
  await shows(page, ".details h3", "unread, as is all of 21–55");
  await page.keyboard.press("ArrowUp");
  await shows(page, ".details h3", "Line 20read 1 time");
  await page.keyboard.press("2");
  await shows(page, "#line-20", "1×");
});

test("source, names, commands and prompts stay text", async (context) => {
  const page = await open(context, "path=web");
  await page.locator(".unread > a").click();
  await shows(page, ".crumbs b", "#1&2%.html");
  assert.equal(await page.locator("#line-1 code").textContent(), MARKUP);
  await page.goto(`${report}#path=src/a.py&line=1`);
  await shows(page, ".details blockquote", MARKUP);
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.title(), "shop · read coverage");
});

test("highlighting keeps the text, and only a line feed ends a line", async (context) => {
  const page = await open(context, "path=src/odd.py");
  assert.deepEqual(await page.locator(".code code").allTextContents(), ODD_LINES);
  assert.equal(await page.locator("#line-3 .t-string").textContent(), 'lines"""');
});

test("a file of secrets is counted but not shown", async (context) => {
  const page = await open(context, "path=.env");
  await shows(page, ".notice", "secrets");
  assert.equal(await page.locator("#line-1 code").textContent(), "");
});

test("a token in an ordinary file is redacted, and its lines keep their numbers", async (context) => {
  const own = new Place({ "client.py": `TOKEN = "ghp_${"aB3".repeat(12)}"\nprint(TOKEN)\n` });
  context.after(() => own.remove());
  own.call("cat client.py");
  const address = `${pathToFileURL(own.run(["agentcov", "html"]).trim())}#path=client.py`;
  const page = await openPage(context, address);
  await shows(page, "#line-2 code", "print(TOKEN)");
  assert.match(await page.locator("#line-1 code").textContent(), /^TOKEN = "\W*REDACTED\W*"$/i);
});

test("the page follows the system's theme until told otherwise, and fits a phone", async (context) => {
  const page = await open(context, "path=src/a.py", {
    colorScheme: "dark",
    viewport: { width: 375, height: 700 },
  });
  const red = () =>
    page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
  assert.ok((await red()) < 50);
  await page.click(".theme");
  assert.ok((await red()) > 200);
  await page.reload();
  await page.locator(".code").waitFor();
  assert.ok((await red()) > 200);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
});
