//! The front end: its scripts and styles, and the code that joins them into one self-contained page.
//!
//! The scripts are plain ES modules, so building needs no Node. `api.d.ts` has the types of their data,
//! and is generated from the Rust ones. Text from a project is only ever inserted as text.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use crate::secrets::Filter;

/// An ES module, or a style sheet.
struct Asset {
    name: &'static str,
    text: &'static str,
}

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        &[$(Asset { name: $name, text: include_str!($name) }),*]
    };
}

/// What every page uses. In each list, a module stands after those that it imports.
const BASE: &[Asset] =
    assets!["shared/base.css", "shared/address.js", "shared/text.js", "shared/dom.js", "shared/highlight.js"];

/// `mountCoverage`, which shows a `CoverageView`.
const COVERAGE: &[Asset] = assets![
    "coverage/report.css",
    "coverage/treemap.js",
    "coverage/model.js",
    "coverage/filters.js",
    "coverage/modes.js",
    "coverage/parts.js",
    "coverage/origins.js",
    "coverage/tree.js",
    "coverage/folder.js",
    "coverage/source.js",
    "coverage/report.js",
];

const COVERAGE_PAGE: &[Asset] = assets!["pages/coverage.js"];

/// `SessionApp`, which shows what a `Source` gives of `report::session`.
const SESSION: &[Asset] = assets![
    "session/app.css",
    "session/steps.css",
    "session/search.css",
    "session/source.js",
    "session/parts.js",
    "session/verdicts.js",
    "session/model.js",
    "session/diff.js",
    "session/chart.js",
    "session/timeline.js",
    "session/step.js",
    "session/answer.js",
    "session/runs.js",
    "session/coverage.js",
    "session/list.js",
    "session/review.js",
    "session/view.js",
    "session/app.js",
];

const SEARCH_PAGE: &[Asset] = assets!["pages/search.js"];

const DASHBOARD: &[Asset] = assets!["pages/dialogs.js", "pages/dashboard.js"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Coverage,
    Search,
    /// The only page that may make requests, and only to the server that sent it.
    Dashboard,
}

/// The mark in the page's corner, for its tab.
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
                    %3Cpath d='M0 2h16M0 8h10M0 14h13' stroke='%2314a37f' stroke-width='4'/%3E%3C/svg%3E";

/// Writes a page that can use only its own script and styles, and cannot turn text into markup.
/// `data` writes the elements that the script reads.
pub fn write<W: Write>(out: &mut W, page: Page, data: impl FnOnce(&mut W) -> Result<()>) -> Result<()> {
    let (title, assets): (_, &[&[Asset]]) = match page {
        Page::Coverage => ("Read coverage", &[BASE, COVERAGE, COVERAGE_PAGE]),
        Page::Search => ("Search report", &[BASE, COVERAGE, SESSION, SEARCH_PAGE]),
        Page::Dashboard => ("agentcov", &[BASE, COVERAGE, SESSION, DASHBOARD]),
    };
    let texts = |ending| {
        assets
            .iter()
            .copied()
            .flatten()
            .filter(move |asset| asset.name.ends_with(ending))
            .map(|asset| asset.text)
    };
    let (style, script): (String, String) =
        (texts(".css").collect(), texts(".js").flat_map(without_imports).collect());
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; connect-src {}; img-src data:; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'",
        hash_source(&script)?,
        hash_source(&style)?,
        if page == Page::Dashboard { "'self'" } else { "'none'" },
    );
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="agentcov">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="{ICON}">
<title>{title}</title>
<style>{style}</style>
<body>
<noscript><p class="notice">This page needs JavaScript.</p></noscript>
"#
    )?;
    data(out)?;
    Ok(writeln!(out, "<script type=\"module\">{script}</script>\n</body>\n</html>")?)
}

fn hash_source(text: &str) -> Result<String> {
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
    hasher.update(text.as_bytes());
    Ok(format!("'sha256-{}'", BASE64_STANDARD.encode(hasher.try_finalize()?.as_bytes())))
}

/// The modules become one, so their top-level names must all differ.
fn without_imports(module: &str) -> impl Iterator<Item = &str> {
    let mut in_import = false;
    module.split_inclusive('\n').filter(move |line| {
        let dropped = in_import || line.starts_with("import ");
        in_import = dropped && !line.trim_end().ends_with(';');
        !dropped
    })
}

/// Writes an element that holds `value` as JSON, without its secrets.
///
/// No `<` is left in it, since more than `</script` can change where a browser ends the element.
pub fn write_json(
    out: &mut impl Write,
    id: &'static str,
    value: &impl Serialize,
    filter: &Filter,
) -> Result<()> {
    let json = filter.to_json(value)?.replace('<', r"\u003c");
    Ok(writeln!(out, r#"<script id="{id}" type="application/json">{json}</script>"#)?)
}
