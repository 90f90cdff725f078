//! Writes coverage and searches to files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Workspace;
use super::coverage::{Query, coverage};
use super::find::Found;
use crate::coverage::{Coverage, OwnReports, breakdown, functions};
use crate::history::{Attribution, History};
use crate::model::{LineSet, Timestamp};
use crate::repo::Worktree;
use crate::report::audit::Audit;
use crate::report::coverage_view::CoverageView;
use crate::report::json::Detail;
use crate::report::{
    Counts, GitState, STANDARD_OUTPUT, gcov, html, json, lcov, replace, search_page, secrets,
};
use crate::secrets::Filter;

const JSON_FILE: &str = "coverage.json";
const SEARCH_FILE: &str = "reports/find.html";
const LCOV_FILE: &str = "agentcov.info";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json(Detail),
    Lcov(Counts),
    LcovWithFunctions(Counts),
    Gcov(Counts),
    Markdown,
    Csv,
    Html(PageExtras),
}

/// What the coverage page holds only on request, since it takes long to work out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PageExtras {
    pub functions: bool,
    pub origins: bool,
}

/// Writes one report, and gives its absolute path. A relative `out` starts at the project's root.
pub fn write(workspace: &Workspace, query: &Query, format: Format, out: Option<&Path>) -> Result<PathBuf> {
    let worktree = &workspace.worktree;
    let path = match (format, out) {
        (Format::Html(_), Some(out))
            if out != Path::new(STANDARD_OUTPUT)
                && !out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("html")) =>
        {
            worktree.root.join(out).join("index.html")
        }
        (Format::Html(_), None) => worktree.root.join("agentcov-html/index.html"),
        (_, Some(out)) => worktree.root.join(out),
        (Format::Json(_), None) => worktree.storage.join(JSON_FILE),
        (Format::Lcov(_) | Format::LcovWithFunctions(_), None) => worktree.root.join(LCOV_FILE),
        (Format::Markdown, None) => worktree.root.join("agentcov.md"),
        (Format::Csv, None) => worktree.root.join("agentcov.csv"),
        (Format::Gcov(_), None) => worktree.root.join("coverage-gcov"),
    };
    let path: PathBuf = path.components().collect();
    render_all(workspace, query, &[(format, path.clone())])?;
    Ok(path)
}

/// Writes the page of a search that has just ended, in the place of the last one's.
pub fn write_search(workspace: &Workspace, found: &Found) -> Result<PathBuf> {
    let path = workspace.worktree.storage.join(SEARCH_FILE);
    replace(&workspace.worktree, &path, |out| {
        // It holds test output and old files, which the store too keeps to their owner.
        out.get_ref().set_permissions(crate::sys::os::permissions(0o600))?;
        search_page::write(out, workspace.recording(), &found.session, &found.finding)
    })?;
    Ok(path)
}

/// Rewrites the reports that the settings ask for whenever an agent stops. Gives the warnings.
pub(super) fn write_automatic(workspace: &Workspace) -> Result<Vec<String>> {
    let (reports, warnings) = automatic(&workspace.worktree);
    if !reports.is_empty() && workspace.present.is_ok() {
        render_all(workspace, &Query::default(), &reports)?;
    }
    Ok(warnings)
}

/// The reports that `auto_reports` asks for, and a warning for each name that is none.
pub(super) fn automatic(worktree: &Worktree) -> (Vec<(Format, PathBuf)>, Vec<String>) {
    let (names, folder) = (&worktree.config.auto_reports, worktree.storage.join("reports"));
    let (mut reports, mut warnings) = (Vec::new(), Vec::new());
    reports.extend(
        (!names.is_empty()).then(|| (Format::Json(Detail::Bounded), worktree.storage.join(JSON_FILE))),
    );
    for name in names {
        match name.trim().to_ascii_lowercase().as_str() {
            "json" => {}
            "lcov" => reports.push((Format::Lcov(Counts::Full), folder.join(LCOV_FILE))),
            "gcov" => reports.push((Format::Gcov(Counts::Full), folder.join("gcov"))),
            "html" => reports.push((Format::Html(PageExtras::default()), folder.join("agentcov.html"))),
            _ => warnings.push(format!("auto_reports has {name:?}, which is not json, lcov, gcov or html")),
        }
    }
    (reports, warnings)
}

fn render_all(workspace: &Workspace, query: &Query, reports: &[(Format, PathBuf)]) -> Result<()> {
    let mut coverage = coverage(workspace, query)?;
    // LCOV holds nothing but paths and numbers.
    let has_text = reports.iter().any(|(format, _)| !matches!(format, Format::Lcov(_)));
    let filter = if has_text { secrets::filter(workspace.recording())? } else { Filter::default() };
    secrets::filter_log(&mut coverage.log, &filter);
    reports.iter().try_for_each(|(format, path)| render(workspace, query, &coverage, &filter, *format, path))
}

/// The page filters by session itself, so it needs the calls that a forked session copied, which `counted`
/// holds only once. `None` if no session was forked.
fn with_copies(
    workspace: &Workspace,
    query: &Query,
    counted: &Coverage,
    filter: &Filter,
) -> Result<Option<Coverage>> {
    if !counted.log.origins.iter().any(|origin| origin.is_copy) {
        return Ok(None);
    }
    let mut all = coverage(workspace, &Query { keep_copies: true, ..query.clone() })?;
    secrets::filter_log(&mut all.log, filter);
    Ok(Some(all))
}

/// Who wrote the lines of each file.
fn origins(workspace: &Workspace, coverage: &Coverage) -> Result<Vec<Vec<Attribution>>> {
    let history = History::new(&workspace.worktree, &workspace.store, &workspace.snapshots)?;
    let (tree, mut all) = (workspace.present_tree()?, Vec::new());
    for file in &coverage.files {
        let mut found = history.lines(&file.path, tree, &LineSet::span(1, file.line_count), None)?;
        // A step that changed many files would otherwise list them all in each.
        for Attribution { origin, arrived_by, .. } in &mut found {
            let steps = origin.step.iter_mut().chain(&mut origin.candidates).chain(arrived_by);
            steps.for_each(|step| step.files.clear());
        }
        all.push(found);
    }
    Ok(all)
}

fn render(
    workspace: &Workspace,
    query: &Query,
    coverage: &Coverage,
    filter: &Filter,
    format: Format,
    path: &Path,
) -> Result<()> {
    let worktree = &workspace.worktree;
    let git = || GitState::of(workspace.recording(), coverage, workspace.present_tree()?);
    let functions = || -> Result<_> {
        let mut found = functions::of(workspace.recording(), &coverage.files)?;
        // In JavaScript any string can name a function.
        for function in found.iter_mut().flatten().flatten() {
            function.name = filter.text(&function.name).into_owned();
        }
        Ok(found)
    };
    let audit = || -> Result<_> {
        let functions = breakdown::by_function(coverage, functions()?);
        Ok(Audit::new(worktree.name(), &git()?, &query.in_words(workspace), coverage, functions))
    };
    match format {
        Format::Markdown => replace(worktree, path, |out| audit()?.write_markdown(out))?,
        Format::Csv => replace(worktree, path, |out| audit()?.write_csv(out))?,
        Format::LcovWithFunctions(counts) => {
            replace(worktree, path, |out| Ok(lcov::write(out, coverage, &functions()?, counts)?))?;
        }
        Format::Json(detail) => replace(worktree, path, |out| json::write(out, coverage, &git()?, detail))?,
        Format::Html(extras) => {
            let made = format!("{:.16} UTC", Timestamp::now().to_the_second());
            let facts = [query.in_words(workspace), git()?.in_words(), vec![made]].concat();
            let with_copies = with_copies(workspace, query, coverage, filter)?;
            let mut view = CoverageView::of(with_copies.as_ref().unwrap_or(coverage), worktree.name(), facts);
            if extras.functions {
                view.add_functions(functions()?);
            }
            let origins = if extras.origins { origins(workspace, coverage)? } else { Vec::new() };
            replace(worktree, path, |out| {
                html::write(out, coverage, &view, &origins, &workspace.snapshots, filter)
            })?;
        }
        Format::Lcov(counts) => replace(worktree, path, |out| Ok(lcov::write(out, coverage, &[], counts)?))?,
        Format::Gcov(counts) => gcov::write(worktree, path, coverage, &workspace.snapshots, filter, counts)?,
    }
    if path.starts_with(&worktree.storage) {
        return Ok(());
    }
    match worktree.locate(path) {
        Some(inside) => OwnReports::note(&workspace.store, inside, matches!(format, Format::Gcov(_))),
        None => Ok(()),
    }
}
