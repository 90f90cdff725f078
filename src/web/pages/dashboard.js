// The dashboard: asks the server that sent it, and keeps asking whether anything has changed.

import { SessionApp } from "../session/app.js";
import { adviceAfterFork, button, explanation, placeOf } from "../session/parts.js";
import { oneAtATime } from "../session/source.js";
import { asked, link, note, onViewChange, reload, stored, visit } from "../shared/address.js";
import { el } from "../shared/dom.js";
import { counted } from "../shared/text.js";
import { rewindDialog, searchDialog } from "./dialogs.js";

const IDLE_MILLISECONDS = 1000;
const SEARCHING_MILLISECONDS = 250;

/**
 * Takes the token out of the address, where it would be copied with a link, and keeps it for this port alone.
 * @param {string} [earlier] The address before. One that holds nothing but a token stays on that view.
 */
function takeToken(earlier = "") {
  const given = asked("token");
  if (given) note({ token: "" }, "", link({ token: "" }) === "#" ? earlier.split("#")[1] : undefined);
  return stored("token", given) || given;
}

const token = takeToken();

/** @type {import("./dialogs.js").Ask} */
async function askServer(endpoint, query, body) {
  const response = await fetch(`/api/${endpoint}?${new URLSearchParams(Object.entries(query))}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw Object.assign(new Error("the dashboard has stopped"), {
      hint: "run `agentcov ui`, and open the address that it prints",
    });
  });
  if (response.ok) return response.json();
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const { error, hint } = isOurs ? await response.json() : { error: await response.text(), hint: null };
  throw Object.assign(new Error(error), { hint, status: response.status });
}

/** @type {import("../session/source.js").Actions} */
const serverActions = {
  search(session) {
    // A bundle's command is its sender's word, and must not be one key press away from running.
    const own = dashboard.overview?.searches.filter((search) => !search.from_bundle) ?? [];
    const commands = [
      ...own.map(({ command }) => command),
      ...dashboard.running.map(({ command }) => command),
    ];
    const command = commands.filter((command) => command && !command.includes("[REDACTED]")).at(-1) ?? "";
    searchDialog(askServer, session, command, () => {
      visit(placeOf(session, { view: "search" }));
      pulse();
    });
  },
  rewind(rewind) {
    rewindDialog(askServer, rewind, ({ label, files, prompt_file }) => {
      const undo =
        rewind.action !== "undo" &&
        button("Undo…", () =>
          serverActions.rewind({ action: "undo", session: rewind.session, verb: rewind.action }),
        );
      const advice = prompt_file ? ` ${adviceAfterFork(prompt_file)}` : "";
      dashboard.tell(`The ${label} changed ${counted(files.length, "file")}.${advice}`, undo);
      // The fork's own step repeats the advice, and stays when the message has gone.
      if (prompt_file) visit(link({ view: "steps", step: "last" }));
      pulse();
    });
  },
  stop: (id) => askServer("stop", {}, { id }),
  review: (base) => askServer("review", { base }),
  longPrompts: (session) => askServer("prompts", { session }),
  async backfill() {
    const known = new Set(dashboard.overview?.sessions.map(({ id }) => id));
    /** @type {Api.Backfilled} */
    const { sessions, failures } = await askServer("backfill", {}, {});
    const added = sessions.filter(({ session }) => !known.has(session)).length;
    const grown = sessions.filter(({ session, new_calls }) => known.has(session) && new_calls > 0).length;
    const news = [
      added > 0 && `Imported ${counted(added, "new session")}.`,
      grown > 0 && `Added new calls to ${counted(grown, "session")}.`,
      added + grown === 0 && "There was nothing new to import.",
    ];
    dashboard.tell([...news, ...failures.slice(0, 3)].filter(Boolean).join(" "));
    await pulse();
  },
};

const liveness = el("span", { class: "corner", role: "status" });
const dashboard = new SessionApp(
  {
    overview: () => askServer("overview", {}),
    outline: (session) => askServer("outline", { session }),
    rows: (session, from, count) => askServer("steps", { session, from, count }),
    texts: (session, from) => askServer("step-texts", { session, from }),
    step: (session, step, extent) => askServer("step", { session, step, ...extent }),
    search: (id) => askServer("search", { id }),
    async coverage(session, step) {
      /** @type {Api.CoverageView} */
      const view = await askServer("coverage", { session, step });
      return { view, text: (file) => askServer("source", { session, step, path: view.files[file].path }) };
    },
    origins: (session, step, path) => askServer("origins", { session, step, path }),
    actions: serverActions,
  },
  liveness,
);

let shownVersion = "";
let nextPulse = 0;

/** The time of the last failure of a search that has been told, or that was there when the page opened. @type {string | undefined} */
let toldFailure;

/** Fetches the state of the running searches, with the runs of the one on show. */
async function pollSearches() {
  const known = dashboard.running.find(({ id }) => id === dashboard.view?.model.running?.id);
  const have = known?.earlier_runs === 0 ? known.runs : [];
  /** @type {Api.PulseReply} */
  const reply = await askServer("pulse", { search: known?.id ?? "", runs: have.length });
  const shown = reply.running.find(({ id }) => id === known?.id);
  if (shown) [shown.runs, shown.earlier_runs] = [[...have, ...shown.runs], 0];
  return reply;
}

/** Asks whether the lines that the search on show blamed are still in the files. Returns whether that is news. */
async function pollCulprit() {
  const id = dashboard.view?.model.revertible?.id;
  if (id === undefined) return false;
  // `gc` may have dropped the files that the search tested.
  const state = await askServer("culprit", { id }).catch(() => "unknown");
  const isNews = dashboard.culpritStates.get(id) !== state;
  dashboard.culpritStates.set(id, state);
  return isNews;
}

async function catchUp() {
  const { version, problems, running, failure } = await pollSearches();
  /** @type {(searches: Api.RunningSearch[]) => string} */
  const progress = (searches) =>
    JSON.stringify(searches.map((search) => ({ ...search, runs: search.runs.length })));
  dashboard.warn(problems);
  if (failure && toldFailure !== undefined && toldFailure !== failure.at) {
    dashboard.tell(`The search failed. ${explanation({ message: failure.error, hint: failure.hint })}`);
  }
  toldFailure = failure?.at ?? "";
  const hasProgressed = progress(running) !== progress(dashboard.running);
  if (hasProgressed) dashboard.running = running;
  dashboard.isStale ||= version !== shownVersion;
  shownVersion = version;
  if (dashboard.isStale || hasProgressed) await dashboard.draw();
  if (await pollCulprit()) await dashboard.draw();
}

/** For a link that was opened without the token of this launch. */
function tokenField() {
  const onchange = (/** @type {any} */ { target }) => {
    stored("token", target.value.trim().replace(/.*token=/, ""));
    reload();
  };
  return el("input", { type: "search", "aria-label": "Token", placeholder: "Or paste it here", onchange });
}

const pulse = oneAtATime(async () => {
  clearTimeout(nextPulse);
  const failure = await catchUp().catch((error) => error);
  if (failure) dashboard.warn([explanation(failure)], failure.status === 401 && tokenField());
  const state = failure ? "Not connected" : "Live";
  if (liveness.textContent !== state) liveness.textContent = state;
  liveness.dataset.mood = failure ? "unsure" : "good";
  const wait = dashboard.running.length > 0 && !failure ? SEARCHING_MILLISECONDS : IDLE_MILLISECONDS;
  if (!document.hidden) nextPulse = window.setTimeout(pulse, wait);
});

onViewChange((event) => {
  if (!asked("token")) return;
  // A new launch on the same port, perhaps for another project.
  takeToken(event instanceof HashChangeEvent ? event.oldURL : "");
  reload();
});
document.addEventListener("visibilitychange", pulse);
pulse();
