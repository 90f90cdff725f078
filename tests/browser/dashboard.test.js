// The dashboard and the offline report of a search, in headless Chromium.

import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import {
  broken,
  browser,
  dashboard,
  numbered,
  openPage,
  Place,
  press,
  report,
  search,
  shows,
  TEST,
  texts,
} from "./support.js";

const MARKUP = "<!-- <script src=old.js> </script><img src=x onerror=\"document.title='run'\">";

test("a session is opened from the list, with its steps under their prompts", async (context) => {
  const place = broken();
  place.fire("UserPromptSubmit", { session_id: "s2", prompt: "Look around" });
  place.call("cat notes.txt", { session_id: "s2" });
  const page = await dashboard(context, place);
  await shows(page, ".sessions h2", "2 sessions");
  assert.deepEqual(await texts(page, ".about b"), ["Look around", "Tidy up a.py"]);
  assert.ok(!page.url().includes("token"));

  await page.getByRole("link", { name: "Tidy up a.py" }).click();
  await shows(page, "#step-2 .badge", "scribe");
  const rows = await page.locator(".steps :is(.turn, .place)").allTextContents();
  assert.deepEqual(rows, ["0", "Tidy up a.py", "1", "2", "3", "Add a last line", "4"]);

  await page.locator("#step-1").click();
  await shows(page, ".shown li", "1–8");
  await page.reload();
  await page.locator(".shown a").click();
  await shows(page, ".covered .total", "8 of 40 lines read");
  await shows(page, ".code", "line 10 of a");
  await page.keyboard.press("j");
  await shows(page, ".covered .total", "8 of 41 lines read");
  await press(page, "Later");
  await shows(page, ".code", "broken of a");
  await shows(page, ".covered .total", "7 of 41 lines read");
});

test("a diff is side by side, marks what was never shown, and is one column when narrow", async (context) => {
  const page = await dashboard(context, broken());
  await page.locator("#step-3").click();
  await shows(page, ".diff summary", "1 line changed unread");
  assert.deepEqual(await texts(page, ".old[data-unread] .place"), ["9", "10", "11", "12", "13", "14", "15"]);
  assert.deepEqual(await texts(page, ".line.added .stress"), ["tidy", "broken"]);
  const boxes = () =>
    Promise.all([".removed", ".added"].map((side) => page.locator(side).first().boundingBox()));
  const [old, now] = await boxes();
  assert.ok(old.y === now.y && old.x + old.width <= now.x);

  assert.deepEqual(await texts(page, ".gap"), ["⋯ 1 line", "⋯ 25 lines"]);
  await page.locator("button.gap").last().click();
  await shows(page, ".line.new", "line 40 of a");

  await page.setViewportSize({ width: 390, height: 800 });
  const [above, below] = await boxes();
  assert.ok(above.x === below.x && above.y < below.y);
  await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
});

test("a search shows how it stands, marks the blamed line, and its revert is shown first and can be undone", async (context) => {
  const place = broken();
  const page = await dashboard(context, place);
  await shows(page, ".gist", "Not searched yet");
  // Each run after the second waits for the test to let it go on.
  const gate = `echo >> ~/runs; until [ $(wc -l < ~/runs) -lt 3 ] || [ -e ~/go ]; do sleep 0.05; done`;
  await search(page, `${gate.replaceAll("~", place.home)}; ${TEST}`);
  await shows(page, ".gist", "2 runs so far");
  await page.locator(".lane .spinner").waitFor();
  await page.locator(".odds").nth(1).waitFor();
  await page.locator(".run summary").first().click();
  await shows(page, ".run .output", "10:a_10 = 'broken of a'");
  place.write("../go", "");

  await shows(page, ".answer h2", "Step 3 broke it");
  assert.deepEqual(await texts(page, ".line[data-guilty] code"), [
    "a_10 = 'line 10 of a'",
    "a_10 = 'broken of a'",
  ]);
  assert.equal(await page.locator(".run").count(), place.read("../runs").length);
  await page.keyboard.press("g");
  await shows(page, "#step-3[aria-selected=true]", "blamed");
  // The search also tries the start with the last a.py, which says nothing of step 0 as it was.
  assert.equal(await page.locator("#step-0 .sign").getAttribute("aria-label"), "passes");

  const before = place.read("a.py");
  await press(page, "Revert the break…");
  await shows(page, "dialog h2", "Revert of the culprit in step 3");
  assert.deepEqual(await texts(page, "dialog .added code"), ["a_10 = 'line 10 of a'"]);
  assert.equal(place.read("a.py"), before);
  await press(page, "Revert");
  await shows(page, ".gist", "since then, the revert");
  assert.equal(place.read("a.py"), before.replace("broken", "line 10"));

  await press(page, "Undo…");
  await press(page, "Undo");
  await shows(page, ".toast", "The undo of the revert");
  assert.equal(place.read("a.py"), before);
});

test("two causes are both shown and marked, and the chart points at the first", async (context) => {
  const place = broken();
  place.call("sed 's/line 30 /broken /' a.py > new && mv new a.py");
  place.run(["agentbisect", "find", "! grep -q broken *.py"]);
  const page = await dashboard(context, place);
  await shows(page, "#step-5", "blamed");
  await shows(page, "#step-3", "blamed");
  const heights = await page
    .locator("[data-lane=probability] .bar")
    .evaluateAll((bars) => bars.map((bar) => bar.offsetHeight));
  assert.equal(heights.indexOf(Math.max(...heights)), 3);
  await page.getByRole("link", { name: "Search" }).click();
  await shows(page, ".answer h2", "Step 5 is a cause too");
  assert.deepEqual(await texts(page, ".added[data-guilty] .place"), ["10", "30"]);
});

test("a fork whose files changed after it was shown is shown again, and not made", async (context) => {
  const place = broken();
  const page = await dashboard(context, place, { expected: /status of 400/ });
  await page.locator("#step-2").click();
  await shows(page, ".step h2", "Step 2");
  await press(page, "Fork from here…");
  await page.getByLabel("Advice").fill("Leave line 10 alone");
  await shows(page, "dialog .added", "Leave line 10 alone");
  place.call("echo 'precious = 1' >> a.py");
  await press(page, "Fork");
  await shows(page, "dialog [role=alert]", "has changed since the preview");
  await shows(page, "dialog .removed", "precious");
  assert.match(place.read("a.py"), /precious/);

  await press(page, "Fork");
  await shows(page, ".toast", "The fork to step 2");
  assert.equal(place.read("a.py"), numbered("a", 40));
  assert.match(place.read("AGENT_FORK_PROMPT.md"), /Leave line 10 alone/);
});

test("a revert that conflicts says so, and cannot be made", async (context) => {
  const place = broken();
  place.call("sed 's/broken/rewritten/' a.py > new && mv new a.py");
  const page = await dashboard(context, place);
  await page.locator("#step-3").click();
  await shows(page, ".step h2", "Step 3");
  await press(page, "Revert step…");
  await shows(page, "dialog .problem", "conflicts");
  assert.ok(await page.getByRole("button", { name: "Revert", exact: true }).isDisabled());
});

test("a search that cannot run, cannot begin or is stopped says so", async (context) => {
  const page = await dashboard(context, broken(), { expected: /status of 400/ });
  await shows(page, ".gist", "Not searched yet");
  await search(page, "no-such-program");
  await shows(page, ".answer", "The command cannot be run");

  await press(page, "Find the break…");
  await page.getByText("Options").click();
  await page.getByLabel("Good step").fill("99");
  await press(page, "Start the search");
  await shows(page, "dialog [role=alert]", "There is no step 99");
  await press(page, "Cancel");
  await page.reload();
  await shows(page, ".answer", "The command cannot be run");

  await search(page, "sleep 600");
  await press(page, "Stop");
  await shows(page, ".answer h2", "The search was stopped");
  await page.getByRole("combobox", { name: "Search" }).selectOption({ index: 1 });
  await shows(page, ".answer", "The command cannot be run");
});

test("the page follows an agent from its first step, unless a step has been chosen", async (context) => {
  const place = new Place({ "a.py": numbered("a", 5) });
  const page = await dashboard(context, place, { expected: /ERR_/ });
  await shows(page, ".blank", "No session is recorded yet");
  place.fire("UserPromptSubmit", { prompt: "Begin" });
  place.call("cat a.py");
  await shows(page, ".step h2", "Step 1");
  place.call("echo 'new = 1' >> a.py");
  await shows(page, ".step .added", "new = 1");

  await page.keyboard.press("k");
  await shows(page, ".step h2", "Step 1");
  place.call("echo 'newer = 1' >> a.py");
  await shows(page, "#step-3", "newer");
  assert.equal(await page.locator("[aria-selected=true]").getAttribute("id"), "step-1");

  await page.getByLabel("Follow").click();
  await shows(page, ".step h2", "Step 3");

  await page.stopServer();
  await shows(page, ".notice", "The dashboard has stopped");
});

test("without the token the page shows nothing of the project", async (context) => {
  const page = await dashboard(context, broken());
  await shows(page, ".turn", "Tidy up");
  assert.deepEqual(await page.context().cookies(), []);
  const stranger = await openPage(context, page.url(), { expected: /status of 401/ });
  await shows(stranger, ".notice", "The token is missing");
  assert.doesNotMatch(await stranger.locator("body").innerText(), /Tidy|shop/);
  await stranger.close();
});

test("the file that a browser is started on leads into the dashboard", async (context) => {
  const place = broken();
  const { url, stop } = await place.serve("--open");
  const page = await (await browser()).newPage();
  context.after(async () => {
    await Promise.all([page.close(), stop()]);
    place.remove();
  });
  // Once it answers, it has written the file.
  await fetch(url);
  await page.goto(
    pathToFileURL(place.run(["sh", "-c", 'ls "$PWD"/.agentcov/store/dashboard-*']).trim()).href,
  );
  await shows(page, ".turn", "Tidy up");
});

test("of a long session only the rows in sight are fetched and made, and the keys reach them all", async (context) => {
  const place = new Place({ "a.py": numbered("a", 5) });
  const steps = Array.from({ length: 3000 }, (_, index) => ({
    tool_name: "bash",
    tool_args: { command: `echo word${index + 1}.` },
    tool_result: "",
  }));
  place.write("../long.json", JSON.stringify(steps));
  place.run(["sh", "-c", "agentbisect backfill --path ../long.json 2>&1"]);
  const page = await dashboard(context, place);
  await shows(page, "#step-3000", "word3000.");
  assert.ok((await page.getByRole("option").count()) < 80);
  const pages = await page.evaluate(
    () => performance.getEntriesByType("resource").filter(({ name }) => name.includes("/steps?")).length,
  );
  assert.ok(pages <= 2, `${pages} pages`);

  await page.getByRole("listbox", { name: "Steps" }).focus();
  await page.keyboard.press("Home");
  await shows(page, ".step h2", "Step 0");
  await page.keyboard.press("PageDown");
  await shows(page, "#step-20[aria-selected=true]", "word20.");
  await page.keyboard.press("/");
  await page.keyboard.type("word1234.");
  await shows(page, ".timeline", "1 of 3,000 steps");
  await page.keyboard.press("Enter");
  await shows(page, ".step .output", "echo word1234.");
});

test("a search that came in a bundle is marked on its steps, and its command is never offered", async (context) => {
  const sender = broken();
  sender.run(["agentbisect", "find", TEST]);
  sender.run(["agentbisect", "bundle", "export", "-o", "../sent.bisect.zip"]);
  const place = new Place({ "a.py": "ours\n" });
  place.run(["sh", "-c", `agentcov bundle import ${sender.home}/sent.bisect.zip 2>&1`]);
  sender.remove();
  const page = await dashboard(context, place);
  await shows(page, ".line[data-guilty]", "broken");
  await press(page, "Find the break…");
  assert.equal(await page.getByLabel("Test command").inputValue(), "");
  await press(page, "Cancel");
  await press(page, "Fork from here…");
  await shows(page, "dialog .problem", "was imported");
});

/** Markup in a session's id, a prompt, a subagent, a command, a file's name and text, and the test's output. */
function hostile() {
  const name = "<img src=x onerror=alert(1)> #1&2%.html";
  const place = new Place({ [name]: "fine\n" });
  const fields = { session_id: `s&view=x#${MARKUP}`, agent_id: MARKUP };
  place.write("../markup", `${MARKUP}\n`);
  place.fire("UserPromptSubmit", { session_id: fields.session_id, prompt: MARKUP });
  place.call(`cat ../markup >> '${name}' # ${MARKUP}`, fields);
  return { place, name, command: `! grep script *.html # ${MARKUP}` };
}

async function assertStaysText(page, name) {
  const isHarmless = async () => {
    assert.equal(await page.locator("img, script[src]").count(), 0);
    assert.notEqual(await page.title(), "run");
  };
  await shows(page, ".answer .added", MARKUP);
  await page.locator(".run summary").first().click();
  await shows(page, ".run .output", MARKUP);
  await isHarmless();
  await page.getByRole("link", { name: "Steps" }).click();
  for (const part of [".turn", ".step blockquote", ".step .output"]) await shows(page, part, MARKUP);
  await shows(page, ".diff summary", name);
  await isHarmless();
  await page.getByRole("link", { name: "Coverage" }).click();
  await page.locator(".tree a", { hasText: name }).click();
  await shows(page, ".code", MARKUP);
  await isHarmless();
  await page.locator(".top h1 a").click();
  await page.locator(".sessions a", { hasText: MARKUP }).click();
  await shows(page, ".gist", "Step 1 broke it");
  const markup = () => document.body.insertAdjacentHTML("beforeend", "<b></b>");
  await assert.rejects(page.evaluate(markup), /TrustedHTML/);
}

test("markup from a repository or a transcript stays text in the dashboard", async (context) => {
  const { place, name, command } = hostile();
  const page = await dashboard(context, place, { expected: /TrustedHTML/ });
  await shows(page, ".gist", "Not searched yet");
  await search(page, command);
  await assertStaysText(page, name);
});

test("markup stays text in the offline report too", async (context) => {
  const { place, name, command } = hostile();
  await assertStaysText(await report(context, place, ["find", command], { expected: /TrustedHTML/ }), name);
});

test("the demo's report has the answer, the steps, the tokens and coverage, and loads nothing", async (context) => {
  const page = await report(context, new Place({ empty: "" }), ["demo", "--lang", "node"]);
  await shows(page, ".answer h2", "Step 12 broke it");
  await shows(page, ".answer .removed[data-guilty][data-unread]", ">=");
  await shows(page, ".lane-labels", "since break");
  assert.equal(await page.locator("[data-lane=tokens] [data-mood=bad]").count(), 8);
  assert.equal(await page.getByRole("button", { name: /Revert|Search|Fork/ }).count(), 0);

  const { x, y, height } = await page.locator("[data-lane=axis] span", { hasText: /^4$/ }).boundingBox();
  await page.mouse.click(x, y + height / 2);
  await shows(page, ".step h2", "Step 4");
  await shows(page, ".step .added", "wrapped");
  await page.getByRole("link", { name: "Coverage" }).click();
  await shows(page, ".covered header b", "step 11");
  await page.getByRole("link", { name: "After step 20" }).click();
  await page.locator(".tree a", { hasText: "pricing" }).click();
  await shows(page, ".code", "WELCOME");
});
