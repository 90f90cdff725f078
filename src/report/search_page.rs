//! A search with its session as one offline page: the dashboard, with its data embedded.
//!
//! The data is plain JSON, so that whoever shares the page can see what it holds.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Write;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::coverage_view::CoverageView;
use super::diff::{DiffScope, source_text};
use super::session::{Outline, Overview, SearchView, StepView, step_row};
use crate::coverage::{Coverage, EventLog, Filter, PathPattern, Recording, SeenLines};
use crate::diagnose::find::Finding;
use crate::model::{BlobId, RelPath, SessionId, Timestamp};
use crate::secrets::is_secret_file;
use crate::snapshot::Capture;
use crate::store::StepRow;
use crate::web::{self, Page};

/// The steps around the first cause are given in full, until one of these three limits is reached.
const MAX_STEPS: u32 = 400;
const MAX_DIFF_LINES: usize = 60_000;
const MAX_COMPARED_LINES: u64 = 500_000;
/// In a longer session, coverage is only of the files that the search names.
const MAX_STEPS_COVERED_WHOLE: usize = 1000;
const MAX_SOURCE_LINES: u32 = 30_000;

#[derive(Serialize, JsonSchema)]
pub struct SearchPage<'a> {
    made_at: Timestamp,
    overview: Overview,
    search: SearchView,
    sessions: BTreeMap<&'a SessionId, SessionData>,
    /// By step of the searched session, with the content of each file of the view.
    #[schemars(with = "BTreeMap<String, (CoverageView, Vec<String>)>")]
    coverage: BTreeMap<u32, (CoverageView<'a>, Vec<BlobId>)>,
    #[schemars(with = "BTreeMap<String, String>")]
    sources: BTreeMap<BlobId, String>,
}

#[derive(Serialize, JsonSchema)]
struct SessionData {
    outline: Outline,
    rows: Vec<StepRow>,
    texts: Vec<String>,
    steps: BTreeMap<u32, StepView>,
}

/// `finding` is the last search of `session`.
pub fn write(
    out: &mut impl Write,
    record: Recording<'_>,
    session: &SessionId,
    finding: &Finding,
) -> Result<()> {
    let log = EventLog::load(record.store)?;
    let mut sessions = BTreeMap::new();
    let named = finding
        .causes()
        .flat_map(|cause| cause.written_by.iter().chain(&cause.arrived_by).chain([&cause.step]));
    let boundary = finding.last_good_step.iter().chain(&finding.first_bad_step);
    for id in named.chain(boundary).map(|step| &step.session).chain([session]) {
        if !sessions.contains_key(id) {
            sessions.insert(id, session_data(record, &log, id, finding)?);
        }
    }
    let mut overview = Overview::of(record)?;
    overview.sessions.retain(|known| sessions.contains_key(&known.id));
    overview.searches = Vec::from_iter(overview.searches.into_iter().rfind(|row| row.session == *session));
    overview.default_session = Some(session.clone());

    let rows = &sessions[session].rows;
    let culprit = finding.culprit.as_ref().filter(|cause| cause.step.session == *session);
    let before_culprit = culprit.and_then(|cause| rows.get(cause.step.number.checked_sub(1)? as usize));
    let guilty = finding.causes().flat_map(|cause| &cause.hunks).map(|hunk| &hunk.path);
    let named: Vec<&RelPath> = guilty.chain(finding.trace.iter().map(|file| &file.path)).collect();
    let is_long = rows.len() > MAX_STEPS_COVERED_WHOLE;
    let paths: Vec<_> =
        if is_long { named.iter().map(|&path| PathPattern::new(path.clone())).collect() } else { Vec::new() };
    let covered_steps =
        if is_long && paths.is_empty() { [None, None] } else { [before_culprit, rows.last()] };
    let mut covered = Vec::new();
    for step in covered_steps.into_iter().flatten() {
        let Some(tree) = step.tree else { continue };
        let filter = Filter { paths: paths.clone(), ..Filter::at_step(session, step.number) };
        let coverage = Coverage::of(record, &Capture { tree, skipped: Vec::new() }, &filter, log.clone())?;
        covered.push((step.number, narrowed(coverage, &named)));
    }
    let (mut coverage, mut sources) = (BTreeMap::new(), BTreeMap::new());
    for (number, covered) in &covered {
        for file in covered.files.iter().filter(|file| !is_secret_file(file.path.as_str())) {
            if let Entry::Vacant(place) = sources.entry(file.blob) {
                place.insert(source_text(&record.snapshots.blob(file.blob)?));
            }
        }
        let view = CoverageView::of(covered, overview.project.clone(), Vec::new());
        coverage.insert(*number, (view, covered.files.iter().map(|file| file.blob).collect()));
    }

    let search = SearchView::of(record.store, finding.clone())?;
    let data = SearchPage { made_at: Timestamp::now(), overview, search, sessions, coverage, sources };
    web::write(out, Page::Search, |out| {
        web::write_json(out, "search-data", &data, &super::secrets::filter(record)?)
    })
}

fn session_data(
    record: Recording<'_>,
    log: &EventLog,
    session: &SessionId,
    finding: &Finding,
) -> Result<SessionData> {
    let rows = record.store.listed_steps(session, 0..u32::MAX)?;
    let last = rows.last().map_or(0, |row| row.number);
    let guilty = finding.causes().flat_map(|cause| cause.written_by.iter().chain([&cause.step]));
    let guilty: Vec<u32> = guilty.filter(|step| step.session == *session).map(|step| step.number).collect();
    let middle = guilty.first().copied().unwrap_or(last);
    let first = middle.saturating_sub(MAX_STEPS / 2).min(last.saturating_sub(MAX_STEPS));

    let mut seen_lines = SeenLines::new(record, log, session, None)?;
    let (mut steps, mut lines, mut compared) = (BTreeMap::new(), 0, 0);
    for number in 0..=last {
        let is_near = (first..=first + MAX_STEPS).contains(&number)
            && lines < MAX_DIFF_LINES
            && compared < MAX_COMPARED_LINES;
        if is_near || number == last || guilty.contains(&number) {
            let step = step_row(record.store, session, number)?;
            let view = StepView::of(record, session, step, Some(&mut seen_lines), &DiffScope::default())?;
            for file in view.files.iter().flatten() {
                lines += file.line_count();
                compared += u64::from(file.old_lines);
            }
            steps.insert(number, view);
        }
    }
    Ok(SessionData {
        outline: Outline::of(record.store, session)?,
        rows,
        texts: record.store.step_texts(session, 0)?,
        steps,
    })
}

fn narrowed(mut coverage: Coverage, named: &[&RelPath]) -> Coverage {
    coverage.files.retain(|file| !file.events.is_empty() || named.contains(&&file.path));
    coverage.files.sort_by_key(|file| (!named.contains(&&file.path), file.line_count));
    let mut room = MAX_SOURCE_LINES;
    coverage.files.retain(|file| room.checked_sub(file.line_count).map(|left| room = left).is_some());
    coverage.files.sort_by(|a, b| a.path.cmp(&b.path));
    coverage.left_out.clear();
    coverage
}
