// The dashboard: asks the server that sent it, and keeps asking whether anything has changed.

import { SessionApp } from "../session/app.js";
import { button, explanation, placeOf } from "../session/parts.js";
import { oneAtATime } from "../session/source.js";
import { address, counted, el, link } from "../shared/dom.js";
import { rewindDialog, searchDialog } from "./dialogs.js";

const IDLE_MILLISECONDS = 1000;
const SEARCHING_MILLISECONDS = 250;

/** Takes the token out of the address, where it would be copied with a link, and keeps it for this port alone. */
function takeToken() {
  const given = address().get("token");
  if (given) history.replaceState(null, "", link({ token: "" }));
  try {
    if (given) localStorage.setItem("token", given);
    return given ?? localStorage.getItem("token");
  } catch {
    // The browser is set to store nothing.
    return given;
  }
}

let token = takeToken();

/** @type {import("./dialogs.js").Ask} */
async function askServer(endpoint, query, body) {
  const response = await fetch(`/api/${endpoint}?${new URLSearchParams(Object.entries(query))}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw Object.assign(new Error("the dashboard has stopped"), {
      hint: "run `agentbisect ui`, and open the address that it prints",
    });
  });
  if (response.ok) return response.json();
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const { error, hint } = isOurs ? await response.json() : { error: await response.text(), hint: null };
  throw Object.assign(new Error(error), { hint });
}

/** @type {import("../session/source.js").Actions} */
const serverActions = {
  search(session) {
    // A bundle's command is its sender's word, and must not be one key press away from running.
    const own = dashboard.overview?.searches.filter((search) => !search.from_bundle) ?? [];
    const commands = [...own, dashboard.standing].map((search) => search?.command ?? "");
    const command = commands.filter((command) => command && !command.includes("[REDACTED]")).at(-1) ?? "";
    searchDialog(askServer, session, command, () => {
      location.assign(placeOf(session, { view: "search" }));
      pulse();
    });
  },
  rewind(rewind) {
    rewindDialog(askServer, rewind, ({ label, files }) => {
      const undo =
        rewind.action !== "undo" &&
        button("Undo…", () => serverActions.rewind({ action: "undo", verb: rewind.action }));
      dashboard.tell(`The ${label} changed ${counted(files.length, "file")}.`, undo);
      pulse();
    });
  },
  stop: () => askServer("stop", {}, {}),
  async backfill() {
    /** @type {{sessions: object[], failures: string[]}} */
    const { sessions, failures } = await askServer("backfill", {}, {});
    dashboard.tell([`Took in ${counted(sessions.length, "session")}.`, ...failures.slice(0, 3)].join(" "));
    await pulse();
  },
};

const liveness = el("span", { class: "corner", role: "status" });
const dashboard = new SessionApp(
  {
    overview: () => askServer("overview", {}),
    outline: (session) => askServer("outline", { session }),
    rows: (session, from, count) => askServer("steps", { session, from, count }),
    step: (session, step, extent) => askServer("step", { session, step, ...extent }),
    search: (id) => askServer("search", { id }),
    async coverage(session, step) {
      /** @type {Api.CoverageView} */
      const view = await askServer("coverage", { session, step });
      return { view, text: (file) => askServer("source", { session, step, path: view.files[file].path }) };
    },
    actions: serverActions,
  },
  liveness,
);

let shownVersion = "";
let nextPulse = 0;

async function catchUp() {
  const known = dashboard.standing;
  /** @type {{version: string, problems: string[], search: Api.RunningSearch | null}} */
  const { version, problems, search } = await askServer("pulse", {
    search: known?.number ?? 0,
    runs: known?.runs.length ?? 0,
  });
  /** @type {(standing: typeof search) => string} */
  const state = (standing) =>
    JSON.stringify(standing && { ...standing, runs: standing.runs.length, earlier_runs: 0 });
  search?.runs.unshift(...(known?.runs.slice(0, search.earlier_runs) ?? []));
  dashboard.warn(problems);
  if (state(search) !== state(known)) dashboard.standing = search;
  dashboard.isStale ||= version !== shownVersion;
  shownVersion = version;
  if (dashboard.isStale || dashboard.standing !== known) await dashboard.draw();
}

const pulse = oneAtATime(async () => {
  clearTimeout(nextPulse);
  const failure = await catchUp().catch(explanation);
  if (failure) dashboard.warn([failure]);
  const state = failure ? "Not connected" : "Live";
  if (liveness.textContent !== state) liveness.textContent = state;
  liveness.dataset.mood = failure ? "unsure" : "good";
  const wait = dashboard.standing?.is_running && !failure ? SEARCHING_MILLISECONDS : IDLE_MILLISECONDS;
  if (!document.hidden) nextPulse = window.setTimeout(pulse, wait);
});

addEventListener("hashchange", () => {
  if (!address().has("token")) return;
  // A new launch on the same port, perhaps for another project.
  token = takeToken();
  location.reload();
});
document.addEventListener("visibilitychange", pulse);
pulse();
