//! A web page in one file, made of the scripts and styles in `web/`.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use crate::secrets::Filter;

/// A file of `web/`: an ES module, or a style sheet.
#[derive(Clone, Copy, Debug)]
pub struct Asset {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        &[$(Asset { name: $name, text: include_str!(concat!("web/", $name)) }),*]
    };
}

/// What every page uses. In each list, a module stands after those that it imports.
pub const BASE: &[Asset] = assets!["base.css", "dom.js", "highlight.js"];

/// `mountCoverage`, which shows a `View`.
pub const COVERAGE: &[Asset] = assets![
    "coverage.css",
    "treemap.js",
    "coverage-model.js",
    "coverage-modes.js",
    "coverage-parts.js",
    "coverage-tree.js",
    "coverage-folder.js",
    "coverage-source.js",
    "coverage.js",
];

pub(super) const COVERAGE_PAGE: &[Asset] = assets!["coverage-page.js"];

/// `SessionApp`, which shows what a `Source` gives of `report::session`.
pub const SESSION: &[Asset] = assets![
    "session.css",
    "session-steps.css",
    "session-search.css",
    "session-source.js",
    "session-parts.js",
    "session-model.js",
    "session-diff.js",
    "session-chart.js",
    "session-timeline.js",
    "session-step.js",
    "session-answer.js",
    "session-runs.js",
    "session-coverage.js",
    "session-list.js",
    "session-view.js",
    "session.js",
];

pub(super) const SEARCH_PAGE: &[Asset] = assets!["search-page.js"];

pub const DASHBOARD: &[Asset] = assets!["dashboard-dialogs.js", "dashboard-page.js"];

/// Whom a page may ask for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Nothing,
    Server,
}

/// The mark in the page's corner, for its tab.
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
                    %3Cpath d='M0 2h16M0 8h10M0 14h13' stroke='%2314a37f' stroke-width='4'/%3E%3C/svg%3E";

/// Writes a page that can use only its own script and styles, and cannot turn text into markup.
/// `data` writes the elements that the script reads.
pub fn write<W: Write>(
    out: &mut W,
    title: &'static str,
    assets: &[&[Asset]],
    reach: Reach,
    data: impl FnOnce(&mut W) -> Result<()>,
) -> Result<()> {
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
        if reach == Reach::Server { "'self'" } else { "'none'" },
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
