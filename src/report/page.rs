//! A web page in one file, made of the scripts and styles in `web/`.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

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

/// Writes a page that can run only its own script, and load nothing. `data` writes the elements that
/// the script reads.
pub fn write<W: Write>(
    out: &mut W,
    title: &'static str,
    assets: &[&[Asset]],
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
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
    hasher.update(script.as_bytes());
    let digest = BASE64_STANDARD.encode(hasher.try_finalize()?.as_bytes());
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="agentcov">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; base-uri 'none'">
<title>{title}</title>
<style>{style}</style>
<body>
<noscript><p class="notice">This page needs JavaScript.</p></noscript>
"#
    )?;
    data(out)?;
    Ok(writeln!(out, "<script type=\"module\">{script}</script>\n</body>\n</html>")?)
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

/// An element that holds `value` as JSON. No `<` is left in it, since more than `</script` can
/// change where a browser takes the element to end.
pub fn write_json(out: &mut impl Write, id: &'static str, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value)?.replace('<', r"\u003c");
    Ok(writeln!(out, r#"<script id="{id}" type="application/json">{json}</script>"#)?)
}
