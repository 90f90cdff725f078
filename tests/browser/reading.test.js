// The coverage page agrees with the command line, and keeps an auditor's place.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { coveragePage, numbered, Place, shows, texts } from "./support.js";

/** Compares the page's figures for each of its sessions, and for all, with those of `summary`. */
async function assertAgreesWithSummary(page, place) {
  const sessions = await page.locator("[name=by] option").evaluateAll((all) => all.map(({ value }) => value));
  for (const session of sessions) {
    const totals = JSON.parse(
      place.run(["agentcov", "summary", "--json", ...(session ? ["--session", session] : [])]),
    );
    if (sessions.length > 1) await page.selectOption("[name=by]", session);
    const shown = [...(await texts(page, ".total p")), ...(await texts(page, ".figures dd"))];
    const [read, , searched] = shown.map((text) => Number.parseInt(text.replaceAll(",", ""), 10));
    assert.deepEqual([session, read, searched], [session, totals.read_lines, totals.search_seen_lines]);
  }
  return sessions;
}

test("a forked session counts the reads that it inherited, and all sessions count them once", async (context) => {
  const place = new Place({ "a.py": numbered("a", 30), "b.py": numbered("b", 5) });
  place.transcript("origin", ["cat a.py"]);
  place.transcript("fork", ["cat a.py", "cat b.py"]);
  place.sh("agentcov backfill --session-id origin; agentcov backfill --session-id fork");
  const page = await coveragePage(context, place, { at: "path=a.py&line=1" });
  await shows(page, ".details h3", "read 1 time");
  assert.deepEqual(await assertAgreesWithSummary(page, place), ["", "origin", "fork"]);
  await shows(page, ".total p", "35 of 35");
});

// `RECORDINGS` is a folder of AGENT/NAME/{home, states.bundle}: agents' files, and the project's states.
const recordings = process.env.RECORDINGS;
const folders = recordings ? readdirSync(recordings, { recursive: true }) : [];
for (const name of folders.filter((name) => existsSync(join(recordings, name, "states.bundle")))) {
  test(`the filters agree with summary on the recording ${name}`, async (context) => {
    const [folder, place] = [join(recordings, name), new Place({})];
    place.sh(
      `git fetch -q '${folder}/states.bundle' states; git read-tree -u --reset FETCH_HEAD; cp -R '${folder}/home/.' ..`,
    );
    for (const file of place.sh("grep -rlI /home/dev .. || true").split("\n").filter(Boolean))
      place.write(file, place.read(file).replaceAll("/home/dev", place.home));
    const { transcript } = JSON.parse(readFileSync(join(folder, "meta.json"), "utf8"));
    place.sh(`agentcov backfill --path '../${transcript}'; agentcov backfill --all || true`);
    await assertAgreesWithSummary(await coveragePage(context, place), place);
  });
}

test("a linked line is in view in a narrow window", async (context) => {
  const place = new Place({ "a.py": numbered("a", 400) });
  place.call("cat a.py");
  const viewport = { width: 390, height: 700 };
  const page = await coveragePage(context, place, { at: "path=a.py&line=300", viewport });
  await shows(page, "[aria-selected=true]", "line 300 of a");
  const { y, height } = await page.locator("#line-300").boundingBox();
  assert.ok(y >= 0 && y + height <= viewport.height, `at ${y}`);
  const call = await page.locator(".details h3").first().boundingBox();
  assert.ok(call.y + call.height <= viewport.height, `its details are at ${call.y}`);
});

test("with --diff an unchanged line still has its calls, and an unread changed line stands out", async (context) => {
  const place = new Place({ "a.py": numbered("a", 2000) });
  place.call("sed -n 1,5p a.py");
  place.write("a.py", place.read("a.py").replace("line 1002 ", "changed "));
  const page = await coveragePage(context, place, { flags: ["--diff", "HEAD"], at: "path=a.py&line=3" });
  await shows(page, ".details h3", "read 1 time, but not counted");
  await shows(page, ".details pre", "sed -n 1,5p a.py");
  await shows(page, ".total p", "0 of 1 lines");
  assert.equal(await page.locator(".strip [data-tone=unread]").count(), 1);
  const background = (line) =>
    page.locator(`#line-${line}`).evaluate((row) => getComputedStyle(row).backgroundColor);
  assert.notEqual(await background(1002), await background(1001));
  assert.deepEqual(await texts(page, ".legend li"), ["Unread"]);
});

test("the keyboard stays in the source, and Back returns to the same place in the list", async (context) => {
  const files = Array.from({ length: 60 }, (_, index) => [
    `${"deep/".repeat(30)}f${100 + index}.py`,
    numbered("f", 9),
  ]);
  const place = new Place({ ...Object.fromEntries(files), "large.txt": "x\n".repeat(120_000) });
  place.call("echo nothing");
  const page = await coveragePage(context, place);
  const isClipped = (element) => element.scrollWidth > element.clientWidth;
  assert.equal(await page.locator(".unread .figure").first().evaluate(isClipped), false);
  assert.equal(await page.locator(".unread .path :last-child").nth(1).evaluate(isClipped), false);

  await page.getByRole("button", { name: "Show more" }).click();
  const last = page.locator(".unread > a").last();
  await last.scrollIntoViewIfNeeded();
  const before = await last.boundingBox();
  await last.click();
  await page.locator(".code").waitFor();
  await page.goBack();
  assert.deepEqual(await page.locator(".unread > a").nth(60).boundingBox(), before);

  await page.keyboard.type("/f130");
  await page.keyboard.press("Enter");
  await shows(page, ".crumbs b", "f130.py");
  await page.keyboard.press("n");
  await shows(page, ".details h3", "Line 1");
  await page.keyboard.press("2");
  await page.keyboard.press("ArrowDown");
  await shows(page, ".details h3", "Line 2");
});

test("characters that reorder text are marked and not obeyed, and an unclosed quote is no string", async (context) => {
  const quotes = `x = "${'a\\"'.repeat(40_000)} end`;
  const place = new Place({ "a.js": `/* \u202e } if (isAdmin) \u2066 */\n${quotes}\nreturn 1\n` });
  place.call("head -1 a.js # \u202e");
  const page = await coveragePage(context, place, { at: "path=a.js" });
  await shows(page, ".notice", "2 characters that can hide or reorder code");
  assert.deepEqual(await texts(page, "#line-1 mark"), ["⟨U+202E⟩", "⟨U+2066⟩"]);
  assert.doesNotMatch(await page.locator("body").innerText(), /[\u202e\u2066]/);
  assert.deepEqual(await texts(page, ".code :is(.t-string, .t-keyword)"), ["return"]);
});

test("a link to a file, line, session or task that is not in the report says so", async (context) => {
  const place = new Place({ "a.py": "1\n" });
  place.call("cat a.py");
  const page = await coveragePage(context, place);
  for (const [view, words] of [
    ["path=gone.py", "That file is not in this report"],
    ["path=a.py&line=9", "This file has no line 9"],
    ["by=gone", "no reads by the session in the link (gone)"],
    ["task=gone", "no reads by the task in the link (gone)"],
  ]) {
    await page.goto(`${page.url().split("#")[0]}#${view}`);
    await shows(page, ".coverage", words);
  }
});

test("with --functions a file lists its functions, the most unread first", async (context) => {
  const place = new Place({
    "a.py": "def seen():\n    return 1\n\n\ndef missed():\n    total = 2\n    return total\n",
  });
  place.call("head -2 a.py");
  const page = await coveragePage(context, place, { flags: ["--functions"], at: "path=a.py" });
  await page.locator(".function").first().waitFor();
  assert.deepEqual(await texts(page, ".function > *"), ["missed", "3 of 3 unread", "seen", "all read"]);
});
