// Diffs and search results never hide or misstate the guilty change.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  broken,
  coveragePage,
  dashboard,
  numbered,
  Place,
  press,
  report,
  shows,
  TEST,
  texts,
} from "./support.js";

test("a change too long to show has both sides, and its blamed line first", async (context) => {
  const place = new Place({ "a.py": numbered("a", 5000) });
  place.call("sed -e 's/line/row/' -e 's/row 4900 /broken /' a.py > new && mv new a.py");
  const page = await report(context, place, ["find", TEST]);
  await page.getByRole("link", { name: "Steps" }).click();
  await shows(page, ".step .added[data-guilty]", "broken");
  await shows(page, ".step .added", "row 1 of a");
  assert.equal(await page.locator(".step .added").count(), await page.locator(".step .removed").count());
});

test("a long line is shown where it changed, and whole on request", async (context) => {
  const line = (word) => `start ${"x".repeat(9000)} ${word} ${"y".repeat(9000)} end`;
  const place = new Place({ "a.py": `${line("fine")}\n` });
  place.call("sed 's/fine/broken/' a.py > new && mv new a.py");
  const page = await dashboard(context, place);
  await shows(page, ".added .stress", "broken");
  await page.locator(".added .rest").first().click();
  assert.deepEqual(await texts(page, ".added code"), [line("broken")]);
});

test("an unfolded diff stays as it is when new steps arrive", async (context) => {
  const place = broken();
  const page = await dashboard(context, place);
  await shows(page, ".step h2", "Step 4");
  await page.locator("button.gap").first().click();
  await shows(page, ".step .line.new", "line 1 of a");
  for (const step of [5, 6]) {
    place.call(`echo ${step} >> notes.txt`);
    await shows(page, `#step-${step}`, "notes.txt");
  }
  await page.locator(".step:not([aria-busy])").waitFor();
  assert.deepEqual(await texts(page, ".step h2"), ["Step 4"]);
  await shows(page, ".step .line.new", "line 1 of a");
});

test("folded and unfolded diffs are in the address, for their own step only", async (context) => {
  const place = new Place({ "a.py": numbered("a", 40), "b.py": numbered("b", 40) });
  place.call("sed -i.bak 's/line 20 /row /' a.py b.py; rm *.bak");
  place.call("echo 'last = 1' >> a.py");
  const page = await dashboard(context, place, { at: "session=s1&step=1" });
  const isRestored = async () => {
    await shows(page, ".step .line.new", "line 1 of a");
    assert.deepEqual(await texts(page, ".diff:not([open]) summary code"), ["b.py"]);
  };
  await page.locator("button.gap").first().click();
  await page.locator(".diff summary", { hasText: "b.py" }).click();
  await page.reload();
  await isRestored();
  await page.locator("#step-2").click();
  await shows(page, ".step .line.new", "last = 1");
  assert.doesNotMatch(page.url(), /diffs/);
  await page.goBack();
  await isRestored();
});

test("a long prompt can be read whole", async (context) => {
  const place = new Place({ "a.py": "1\n" });
  place.fire("UserPromptSubmit", { prompt: `${numbered("log", 200)}the end` });
  place.call("cat a.py");
  const page = await dashboard(context, place);
  await press(page, "Show all");
  await shows(page, ".step blockquote", "the end");
});

test("with two causes, no run in which a blamed test failed has a green tick", async (context) => {
  const check = (name) =>
    `    def test_${name}(self):\n        self.assertEqual(open("${name}.txt").read(), "ok\\n")\n`;
  const tests = `import unittest\nclass T(unittest.TestCase):\n${check("a")}${check("b")}`;
  const place = new Place({ "a.txt": "ok\n", "b.txt": "ok\n", "test_all.py": tests });
  for (const command of [
    "echo 1 > one",
    "echo bad > a.txt",
    "echo 2 > two",
    "echo bad > b.txt",
    "echo 3 > three",
  ])
    place.call(command);
  const page = await report(context, place, ["find", "python3 -B -m unittest"]);
  await shows(page, ".answer h2", "is a cause too");
  const runs = await page
    .locator(".run summary")
    .evaluateAll((all) =>
      all.map((run) => [run.firstChild.dataset.mood, run.querySelector(".what").textContent]),
    );
  assert.ok(runs.some(([mood]) => mood === "good"));
  assert.deepEqual(
    runs.filter(([mood, failure]) => mood === "good" && failure),
    [],
  );
});

test("the link to a culprit in an earlier session keeps the answer", async (context) => {
  const place = broken();
  place.fire("UserPromptSubmit", { session_id: "s2", prompt: "Write notes" });
  place.call("echo more >> notes.txt", { session_id: "s2" });
  const page = await report(context, place, ["find", TEST]);
  await page.getByRole("link", { name: "step 3 of session “Tidy up a.py”" }).first().click();
  await shows(page, "#step-3[aria-selected=true]", "blamed");
  await page.getByRole("link", { name: "Search" }).click();
  await shows(page, ".answer h2", "Step 3 broke it");
  assert.equal(await page.getByRole("button", { name: "Find the break…" }).count(), 0);
});

test("a line of the source names the step or the commit that wrote it", async (context) => {
  const page = await dashboard(context, broken(), { at: "session=s1&view=coverage&path=a.py&line=10" });
  await shows(page, ".origin", /Written by step 3.*Tidy up a\.py/);
  await page.locator("#line-11").click();
  await shows(page, ".origin", /From commit \w{10} by dev · start/);
});

test("the coverage page names them too when written with --origins, and else says how to", async (context) => {
  const at = "path=a.py&line=10";
  const page = await coveragePage(context, broken(), { flags: ["--origins"], at });
  await shows(page, ".origin", /Written by step 3 of session s1.*Tidy up a\.py/);
  await page.locator("#line-11").click();
  await shows(page, ".origin", /From commit \w{10} by dev · start/);
  await shows(await coveragePage(context, broken(), { at }), ".origin code", "agentcov html --origins");
});

test("the agent's own test runs are on the timeline, also after a bundle", async (context) => {
  const check =
    'import unittest\nclass T(unittest.TestCase):\n    def test_a(self):\n        assert open("a.txt").read() == "ok"\n';
  const sender = new Place({ "a.txt": "ok", "test_a.py": check });
  sender.call("python3 -m unittest 2>&1 | tail -20");
  sender.call("echo bad > a.txt");
  sender.call("python3 -m unittest 2>&1 | tail -21");
  sender.run(["agentbisect", "bundle", "export", "-o", "../sent.bisect.zip"]);
  const receiver = new Place({ "other.txt": "" });
  receiver.sh(`agentcov bundle import ${sender.home}/sent.bisect.zip`);
  for (const place of [sender, receiver]) {
    const page = await dashboard(context, place);
    await shows(page, ".step .facts", "The agent's own test run failed");
    assert.deepEqual(await texts(page, "[data-lane=own] .sign"), ["✓", "✕"]);
    assert.deepEqual(await texts(page, "#step-1 .sign"), ["✓"]);
  }
});

test("where test runs are too close to show on the chart, a failure is the one that stays", async (context) => {
  const place = new Place({
    "test_a.py": "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n",
  });
  const others = Array.from({ length: 120 }, (_, index) => `echo ${index}`);
  place.transcript("long", [
    "python3 -m unittest no_such_test | tail",
    "python3 -m unittest | tail",
    ...others,
  ]);
  place.sh("agentcov backfill --all");
  const page = await dashboard(context, place, { at: "step=2", viewport: { width: 390, height: 700 } });
  await shows(page, "#step-2 .sign", "✓");
  assert.deepEqual(await texts(page, "[data-lane=own] .sign"), ["✕"]);
});

test("a break that a merge brought in is put on its commit, not on the step", async (context) => {
  const place = new Place({ "a.py": numbered("a", 20) });
  place.sh(
    "git checkout -qb theirs; sed -i.bak 's/line 10 /broken /' a.py; rm a.py.bak; git commit -qam 'Their change'; git checkout -q main",
  );
  place.call("echo notes > notes.txt");
  place.call("git merge -q theirs");
  const page = await report(context, place, ["find", TEST]);
  await shows(page, ".answer h2", /^Commit \w{8} broke it/);
  await shows(page, ".answer .facts", "by dev · Their change");
  await page.getByText("The patch that it applies").click();
  await shows(page, ".patch .output", "+a_10 = 'line 10 of a'");
  await page.getByRole("link", { name: "Steps" }).click();
  await shows(page, "#step-2 .tag", "brought it in");
});
