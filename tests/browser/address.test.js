// The dashboard keeps its view in the address, and says so when a link leads nowhere.

import assert from "node:assert/strict";
import { test } from "node:test";
import { broken, dashboard, numbered, openPage, Place, shows, texts } from "./support.js";

const listed = (page) => texts(page, ".steps .place");

test("the filter finds a step by any of its files, and by the name at the end of a long path", async (context) => {
  const long = `${"a-folder-with-a-long-name/".repeat(6)}needle.py`;
  const place = new Place({ [long]: numbered("n", 3) });
  place.call("for n in $(seq 10 21); do echo $n > part$n.txt; done");
  place.call(`cat ${long}`);
  const page = await dashboard(context, place);
  await shows(page, "#step-2", /cat ….{10,20}\/needle\.py/);
  for (const [words, step] of [
    ["part20", "1"],
    ["NEEDLE.py", "2"],
  ]) {
    await page.getByLabel("Filter steps").fill(words);
    await shows(page, ".timeline", "1 of 2 steps");
    assert.deepEqual(await listed(page), [step]);
  }
});

test("a reload, Back and a copied link all give the same filter and step", async (context) => {
  const place = broken();
  const page = await dashboard(context, place);
  await shows(page, ".step h2", "Step 4");
  assert.match(page.url(), /step=4/);
  await page.getByLabel("Filter steps").fill("a.py");
  await page.getByLabel("Edits").check();
  await shows(page, ".timeline", "2 of 4 steps");
  for (const step of [3, 4]) {
    await page.locator(`#step-${step}`).click();
    await shows(page, ".step h2", `Step ${step}`);
  }
  await page.goBack();
  await page.reload();
  const copy = await openPage(context, `${page.printedUrl}&${new URL(page.url()).hash.slice(1)}`);
  for (const view of [page, copy]) {
    await shows(view, ".step h2", "Step 3");
    await shows(view, ".timeline", "2 of 4 steps");
    assert.deepEqual(await listed(view), ["3", "4"]);
    assert.equal(await view.getByLabel("Filter steps").inputValue(), "a.py");
  }
  await copy.close();
});

test("a link keeps its step when the token comes afterwards", async (context) => {
  const { printedUrl } = await dashboard(context, broken());
  const giveByAddress = (page) => page.goto(printedUrl);
  const giveByField = async (page) => {
    await page.getByLabel("Token").fill(printedUrl);
    await page.keyboard.press("Enter");
  };
  for (const give of [giveByAddress, giveByField]) {
    const page = await openPage(context, `${printedUrl.split("#")[0]}#session=s1&step=2`, {
      expected: /401/,
    });
    await shows(page, ".notice code", "agentcov ui");
    await give(page);
    await shows(page, ".step h2", "Step 2");
    assert.ok(!page.url().includes("token"));
    await page.close();
  }
});

test("a link to a session, step, search or file that is not there says so", async (context) => {
  const page = await dashboard(context, broken());
  await shows(page, ".step h2", "Step 4");
  for (const [view, words] of [
    ["session=gone", "That session is not here"],
    ["session=s1&step=99", "This session has no step 99"],
    ["session=s1&step=99&view=coverage", "This session has no step 99"],
    ["session=s1&view=search&search=7", "The search in the link (7) is not here"],
    ["session=s1&view=coverage&path=gone.py", "That file is not in this report"],
  ]) {
    await page.goto(`${page.url().split("#")[0]}#${view}`);
    await shows(page, ".stage", words);
  }
});

test("sessions and subagents whose ids and prompts begin alike have different names", async (context) => {
  const place = new Place({ "a.py": "1\n" });
  const start = "Please follow the team's rules for changes, ".repeat(4);
  for (const job of ["tax", "shipping"]) {
    const session_id = `0199aaaa-bbbb-7ccc-${job}`;
    place.fire("UserPromptSubmit", { session_id, prompt: `${start}then fix ${job}` });
    for (const n of [1, 2])
      place.call(`echo ${job}${n} >> a.py`, { session_id, agent_id: `0199aaaa-bbbb-7ddd-${n}` });
  }
  const page = await dashboard(context, place);
  await shows(page, ".about b", /…tax$/);
  await page.locator(".about b", { hasText: /…shipping$/ }).click();
  await shows(page, "#step-2 .badge", "#2");
  assert.deepEqual(await texts(page, ".steps .badge"), ["#1", "#2"]);
});
