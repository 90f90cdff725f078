// What the dashboard asks before it runs a command or changes a file.

import { fileDiffs } from "../session/diff.js";
import { button, explanation } from "../session/parts.js";
import { oneAtATime } from "../session/source.js";
import { el, fill, prose } from "../shared/dom.js";
import { capitalised, counted } from "../shared/text.js";

/**
 * @typedef {(endpoint: string, query: object, body?: object) => Promise<any>} Ask
 */

/**
 * Shows a form, whose `submit` says whether to close it. An error stays in the form.
 * @param {string} title
 * @param {string} verb
 * @param {import("../shared/dom.js").Child[]} content
 * @param {() => Promise<boolean>} submit
 */
function openDialog(title, verb, content, submit) {
  const heading = el("h2", { id: "dialog-title" }, title);
  const problem = el("p", { class: "problem", role: "alert" });
  // The second half of a double click could agree to changes that have only just been shown.
  const confirm = el(
    "button",
    { class: "primary", onclick: (event) => event.detail > 1 && event.preventDefault() },
    verb,
  );
  const cancel = button("Cancel", () => dialog.close());
  let isBusy = false;
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    fill(problem);
    try {
      if (await submit()) dialog.close();
    } catch (error) {
      fill(problem, prose(explanation(error)));
    }
    isBusy = false;
  };
  const form = el(
    "form",
    { onsubmit },
    heading,
    el("div", { class: "contents" }, content),
    problem,
    el("footer", {}, cancel, confirm),
  );
  const dialog = el("dialog", { "aria-labelledby": heading.id, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, heading, problem, confirm, cancel };
}

/** @type {(label: string, input: HTMLElement) => HTMLElement} */
const field = (label, input) => el("label", { class: "field" }, el("span", {}, label), input);

/** @type {(label: string, input: HTMLElement) => HTMLElement} */
const tick = (label, input) => el("label", { class: "tick" }, input, label);

/**
 * @param {Ask} ask
 * @param {string} session
 * @param {string} command The one to offer.
 * @param {() => void} begun
 */
export function searchDialog(ask, session, command, begun) {
  /** @type {(placeholder: string, min: number) => HTMLInputElement} */
  const figure = (placeholder, min) => el("input", { type: "number", min, placeholder });
  const text = el("input", {
    type: "text",
    required: true,
    spellcheck: "false",
    placeholder: "pytest -q",
    value: command,
  });
  const [good, bad, timeout, jobs] = [
    figure("start", 0),
    figure("now", 1),
    figure("automatic", 1),
    figure("1", 1),
  ];
  const pins = el("textarea", { rows: 2, spellcheck: "false" });
  const [deterministic, anyFailure] = [0, 1].map(() => el("input", { type: "checkbox" }));
  const content = [
    field("Test command", text),
    el(
      "p",
      { class: "muted" },
      "It runs in a shell, as you, on copies of this session's snapshots in a sandbox. None of your files is changed.",
    ),
    el(
      "details",
      {},
      el("summary", {}, "Options"),
      el(
        "div",
        { class: "fields" },
        field("Good step", good),
        field("Bad step", bad),
        field("Seconds for a run", timeout),
        field("Runs at once", jobs),
      ),
      field("Files to keep at their last version, one on a line", pins),
      tick("Believe every run: fewer runs, but wrong on a flaky test", deterministic),
      tick("Count any failing exit code as the failure", anyFailure),
    ),
  ];
  const given = (/** @type {HTMLInputElement} */ input) => (input.value ? input.valueAsNumber : null);
  openDialog("Find the step that broke a test", "Start the search", content, async () => {
    const options = { good: given(good), bad: given(bad), timeout: given(timeout), jobs: given(jobs) };
    const flags = { deterministic: deterministic.checked, any_failure: anyFailure.checked };
    await ask(
      "search",
      {},
      { session, command: text.value, pins: pins.value.split("\n").filter(Boolean), ...options, ...flags },
    );
    begun();
    return true;
  });
  text.select();
}

/**
 * Shows what a fork, revert or undo would change, and makes exactly those changes or none.
 * @param {Ask} ask
 * @param {Api.RewindRequest} rewind
 * @param {(done: Api.RewindView) => void} done
 */
export function rewindDialog(ask, rewind, done) {
  /** The request whose answer is on the screen, while that is still what the form says. @type {object | undefined} */
  let shown;
  const changed = () => {
    [shown, parts.confirm.disabled] = [undefined, true];
    preview();
  };
  const hint = el("textarea", { rows: 2, oninput: changed });
  const force = el("input", { type: "checkbox", oninput: changed });
  const forcing = tick("Go on all the same. What is overwritten is stored first.", force);
  const changes = el(
    "div",
    { class: "preview" },
    el("p", { class: "muted" }, "Working out what would change…"),
  );
  const request = () => ({ ...rewind, force: force.checked, ...(hint.value.trim() && { hint: hint.value }) });
  forcing.hidden = true;

  const preview = oneAtATime(async () => {
    const asked = request();
    /** @type {Api.RewindView} */
    let view;
    try {
      view = await ask("rewind", {}, asked);
    } catch (error) {
      forcing.hidden &&= !explanation(error).includes("--force");
      return fill(changes, el("p", { class: "problem" }, prose(explanation(error))));
    }
    const { plan, label, files, conflicts, refusals, warnings, left_alone, not_by_session } = view;
    /** @type {import("../session/diff.js").DiffOptions["more"]} */
    const more = async (extent) => {
      /** @type {Api.RewindView} */
      const again = await ask("rewind", extent, asked);
      if (again.plan === plan) return again.files[0];
      changed();
    };
    /** @type {(title: string, items: string[]) => import("../shared/dom.js").Child} */
    const list = (title, items) =>
      items.length > 0 &&
      el(
        "div",
        { class: "problem" },
        el("b", {}, title),
        items.map((item) => el("p", {}, prose(item))),
      );
    const count = counted(files.length, "file");
    const outcome = files.length
      ? `This changes ${count} in your project, as shown. What it replaces is stored first.`
      : "No file would change.";
    fill(parts.heading, capitalised(label));
    fill(
      changes,
      conflicts.length
        ? list("It conflicts with other work, so it cannot be made", conflicts)
        : el("p", { class: "muted" }, outcome),
      list("It is not known to be safe", refusals.map(capitalised)),
      list(
        "It also takes back edits that this session's agent did not make, such as your own",
        not_by_session,
      ),
      list("Take care", warnings.map(capitalised)),
      list("Left alone", left_alone),
      !conflicts.length && fileDiffs(files, { more, notByAgent: not_by_session }),
    );
    forcing.hidden &&= !refusals.length && (!conflicts.length || rewind.action === "revert");
    const canApply = !conflicts.length && !refusals.length && (files.length > 0 || rewind.action === "undo");
    if (canApply && JSON.stringify(asked) === JSON.stringify(request()))
      [shown, parts.confirm.disabled] = [{ ...asked, plan }, false];
  });

  const verb = capitalised(rewind.action);
  const advice = rewind.action === "fork" && field("Advice for the next agent, if any", hint);
  const parts = openDialog(verb, verb, [advice, changes, forcing], async () => {
    if (!shown) return false;
    /** @type {Api.RewindView} */
    const view = await ask("rewind", {}, shown).catch((error) => {
      changed();
      throw error;
    });
    if (view.applied) done(view);
    else changed();
    return view.applied;
  });
  parts.dialog.classList.add("wide");
  parts.cancel.focus();
  changed();
}
