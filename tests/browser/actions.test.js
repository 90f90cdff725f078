// What the dashboard offers to do, and whether it does just that.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { broken, dashboard, Place, press, search, shows, TEST, texts } from "./support.js";

const revertButton = (page) => page.getByRole("button", { name: "Revert the break…" });

test("Undo takes back this session's revert, not a later one in another session", async (context) => {
  const place = new Place({ "a.txt": "old\n", "b.txt": "old\n" });
  place.call("echo new > a.txt", { session_id: "A" });
  place.call("echo new > b.txt", { session_id: "B" });
  place.sh("agentbisect revert 1 --session A; agentbisect revert 1 --session B");
  const page = await dashboard(context, place, { at: "session=A" });
  await page.locator("[data-kind=rewind]").click();
  await press(page, "Undo…");
  await shows(page, "dialog .diff summary", "a.txt");
  await press(page, "Undo");
  await shows(page, ".toast", "The undo");
  assert.deepEqual([place.read("a.txt"), place.read("b.txt")], ["new\n", "old\n"]);
});

test("the break can be reverted for just as long as it is in the files", async (context) => {
  const place = broken();
  place.run(["agentbisect", "find", TEST]);
  place.sh("agentbisect revert 2; agentbisect find no-such-program || true");
  const page = await dashboard(context, place);
  await revertButton(page).waitFor();

  const withBreak = place.read("a.py");
  place.write("a.py", withBreak.replace("broken", "line 10"));
  await revertButton(page).waitFor({ state: "detached" });
  place.write("a.py", withBreak);
  await revertButton(page).click();
  await shows(page, "dialog .problem", "have changed since the search");
  assert.ok(await page.getByRole("button", { name: "Revert", exact: true }).isDisabled());
  await page.getByLabel("Go on all the same").check();
  await press(page, "Revert");
  await shows(page, ".toast", "culprit in step 3");
  await revertButton(page).waitFor({ state: "detached" });
  assert.doesNotMatch(place.read("a.py"), /broken/);
});

test("a fork marks the user's own edits, says what to do next, and its message goes away", async (context) => {
  const place = broken();
  place.write("mine.txt", "by hand\n");
  const page = await dashboard(context, place, { at: "session=s1&step=2" });
  await press(page, "Fork from here…");
  await shows(page, "dialog .problem", /such as your own.*mine\.txt/);
  assert.deepEqual(await texts(page, 'dialog summary:has-text("not the agent") code'), ["mine.txt"]);
  await press(page, "Fork");
  await shows(page, ".toast code", "AGENT_FORK_PROMPT.md");
  await page.mouse.move(0, 0);
  await page.locator(".toast").waitFor({ state: "hidden" });
  await shows(page, ".step .facts", "tell it to read AGENT_FORK_PROMPT.md");
});

test("a search is seen and stopped from another session, whoever started it", async (context) => {
  const place = broken();
  place.call("cat a.py", { session_id: "s2" });
  const page = await dashboard(context, place, { at: "session=s1" });
  await shows(page, ".gist", "Not searched yet");
  await search(page, "sleep 600");
  await shows(page, ".gist", "Testing the latest snapshot");
  await page.goto(`${page.url().split("#")[0]}#session=s2`);
  await shows(page, ".elsewhere", /running in session “Tidy up a.py”.*sleep 600/);
  await press(page, "Stop");
  await page.locator(".elsewhere").waitFor({ state: "detached" });

  const command = spawn("agentbisect", ["find", "sleep 601", "--session", "s1"], {
    ...place.setting,
    stdio: "ignore",
  });
  const ended = once(command, "exit");
  context.after(() => command.kill());
  await page.locator(".elsewhere a").click();
  await shows(page, ".answer", "sleep 601");
  await press(page, "Stop");
  assert.equal((await ended)[0], 130);
  await shows(page, ".answer h2", "The search was stopped");
});

test("a second import reports only what is new", async (context) => {
  const place = new Place({ "a.py": "1\n" });
  place.transcript("past", ["cat a.py"]);
  const page = await dashboard(context, place, { at: "view=sessions" });
  await press(page, "Import past sessions");
  await shows(page, ".toast", "Imported 1 new session.");
  await shows(page, ".sessions h2", "1 session");
  await press(page, "Import past sessions");
  await shows(page, ".toast", "There was nothing new to import.");
});

test("the review of a branch leads from a finding to its step", async (context) => {
  const page = await dashboard(context, broken(), { at: "view=sessions", expected: /status of 400/ });
  await press(page, "Review a branch");
  await page.getByLabel("Revision").fill("no-such-branch");
  await press(page, "Review");
  await shows(page, ".review [role=alert]", "no-such-branch");
  await page.getByLabel("Revision").fill("HEAD");
  await press(page, "Review");
  await page.reload();
  await shows(page, ".review .event", /Add a last line.*a\.py:41/);
  await page.locator(".review .event", { hasText: "untested" }).getByRole("link").click();
  await shows(page, ".step h2", "Step 4");
  assert.match(page.url(), /session=s1&step=4/);
});
