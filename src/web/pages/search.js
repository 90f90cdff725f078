// The offline report of a search: answers from what `report::search_page` put in the page.

import { SessionApp } from "../session/app.js";
import { when } from "../session/parts.js";
import { el } from "../shared/dom.js";

/** @type {Api.SearchPage} */
const written = JSON.parse(document.getElementById("search-data")?.textContent ?? "");

/** @type {import("../session/source.js").Source} */
const writtenSource = {
  overview: async () => written.overview,
  outline: async (session) => written.sessions[session].outline,
  rows: async (session, from, count) => written.sessions[session].rows.slice(from, from + count),
  texts: async (session, from) => written.sessions[session].texts.slice(from),
  step: async (session, step) => written.sessions[session].steps[step] ?? null,
  search: async () => written.search,
  coverage: async (session, step) => {
    if (session !== written.overview.default_session || !written.coverage[step]) return null;
    const [view, blobs] = written.coverage[step];
    return { view, text: async (file) => written.sources[blobs[file]] ?? null };
  },
  coveredSteps: (session) =>
    session === written.overview.default_session ? Object.keys(written.coverage).map(Number) : [],
};

new SessionApp(writtenSource, el("span", { class: "corner" }, `Report of ${when(written.made_at)}`)).draw();
