// The offline report: unpacks what `report::html` put in the page.

import { lineOrigins } from "../coverage/origins.js";
import { viewOf } from "../coverage/parts.js";
import { CoverageReport } from "../coverage/report.js";
import { el, fill, prose, themeButton } from "../shared/dom.js";
import { distinctNames } from "../shared/text.js";

/** @param {string} id Of an element that holds zlib data in base 64. */
async function unpack(id) {
  const packed = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).arrayBuffer();
}

/** @param {string} id As for `unpack`. */
async function unpackJson(id) {
  return JSON.parse(new TextDecoder().decode(await unpack(id)));
}

/** @param {Api.CoverageView} view */
function packedOrigins({ files, sessions }) {
  const ids = sessions.map(({ id }) => id ?? "");
  const names = distinctNames(ids, 12);
  return lineOrigins(
    (path) => unpackJson(`origins-${files.findIndex((file) => file.path === path)}`),
    ({ session, number: step }) => `step ${step} of session ${names[ids.indexOf(session)] ?? session}`,
  );
}

async function adviseOnOrigins() {
  return [el("p", { class: "muted" }, prose("`agentcov html --origins` adds who wrote each line."))];
}

async function startReport() {
  /** @type {Api.CoveragePage} */
  const { sources } = JSON.parse(document.getElementById("coverage-data")?.textContent ?? "");
  /** @type {Api.CoverageView} */
  const view = await unpackJson("view");
  const root = el("div", { class: "fill" });
  const home = el("a", { to: viewOf({ path: "" }) }, view.project);
  const facts = el("p", { class: "muted" }, view.facts.join(" · "));
  document.title = `${view.project} · read coverage`;
  fill(
    document.body.appendChild(el("div", { class: "page" })),
    el(
      "header",
      { class: "top" },
      el("span", { class: "brand" }, "agentcov"),
      el("h1", {}, home),
      facts,
      themeButton(),
    ),
    root,
  );
  const source = async (/** @type {number} */ file) => {
    const place = sources[file];
    return place && new TextDecoder().decode((await unpack(`source-${place[0]}`)).slice(place[1], place[2]));
  };
  new CoverageReport(
    root,
    view,
    source,
    document.getElementById("origins-0") ? packedOrigins(view) : adviseOnOrigins,
  );
}

startReport().catch((error) =>
  document.body.append(el("p", { class: "notice" }, `This report cannot be shown: ${error}`)),
);
