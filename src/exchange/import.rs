//! Adds the sessions of an export to a store, all of them or none.
//!
//! Each gets a timeline of its own. Its states are today's files, with the rebuilt versions of those
//! that it read or wrote.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::format::{self, Export, MAX_REBUILT_BYTES, MAX_TEXT_COLUMNS};
use super::lines::{self, KnownLines};
use crate::ingest::{Causes, Destination, Ingest, TimelineWriter};
use crate::model::text::{cut, digest};
use crate::model::{
    BlobId, Cause, Entry, FileMode, LineAccess, LineSet, RelPath, SessionId, StepId, TestRun, Timestamp,
    Tokens, TreeId, Unresolved, WorktreeId, count_lines, path,
};
use crate::repo::Git;
use crate::secrets::redact;
use crate::snapshot::MAX_FILE_BYTES;
use crate::store::{CallSpan, NewStep, PromptKey, PromptRow, SessionKey, States, WholeCall};

/// How far back git's history is searched for lines: past the export's first step, and in all.
const COMMITS_BEFORE_THE_EXPORT: usize = 50;
const MAX_COMMITS: usize = 5000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ImportedSessions {
    pub added: usize,
    /// Imported before, and since continued, or rebuilt from more lines.
    pub updated: usize,
    /// Recorded here, or imported before.
    pub known: usize,
    /// How many of the export's files this worktree has, and how many there are.
    pub files_here: usize,
    pub files: usize,
}

pub fn import(ingest: &Ingest<'_>, packed: impl Read) -> Result<ImportedSessions> {
    let export = Export::read(packed)?;
    let present = ingest.present.as_ref().map_err(|no_states| *no_states)?.tree;
    let files = rebuild(ingest, &export, present)?;
    let files_here = files.iter().filter(|file| file.today.is_some()).count();
    let mut outcome = ImportedSessions { files_here, files: files.len(), ..Default::default() };
    let importer = Importer { ingest, present, files };
    ingest
        .store
        .transaction(|| export.sessions.iter().try_for_each(|session| importer.add(session, &mut outcome)))?;
    Ok(outcome)
}

struct RebuiltFile {
    path: RelPath,
    today: Option<Entry>,
    versions: Vec<Version>,
}

#[derive(Clone, Copy)]
struct Version {
    blob: BlobId,
    lines: u32,
    has_placeholders: bool,
}

fn rebuild(ingest: &Ingest<'_>, export: &Export, present: TreeId) -> Result<Vec<RebuiltFile>> {
    let snapshots = ingest.snapshots;
    let mut known = KnownLines::wanting(export.files.iter().flat_map(|file| &file.versions).flatten())?;
    let (mut files, mut lines_today) = (Vec::new(), Vec::new());
    for format::File { path, .. } in &export.files {
        ensure!(
            !path.is_root() && path::is_within_limits(path.as_str()),
            "a file's path is empty or too long"
        );
        let today = snapshots.entry(present, path)?.filter(|entry| entry.mode != FileMode::Link);
        lines_today.push(known.learn(&snapshots.content_or_empty(today)?)?);
        files.push(RebuiltFile { path: path.clone(), today, versions: Vec::new() });
    }
    if let Some(git) = Git::open(ingest.worktree)? {
        learn_from_git(&git, export, &mut known)?;
    }
    let mut room = MAX_REBUILT_BYTES;
    for ((file, described), today) in files.iter_mut().zip(&export.files).zip(lines_today) {
        let mut hashes = Vec::new();
        for hunks in &described.versions {
            hashes = lines::apply(&hashes, hunks)?;
            let rebuilt = known.rebuild(&hashes, room.min(MAX_FILE_BYTES as usize));
            let rebuilt = rebuilt.context("its files would take too much space")?;
            room -= rebuilt.text.len();
            // Hashes say nothing of line endings, so today's file is taken as it is where it fits.
            let blob = match file.today {
                Some(entry) if hashes == today => entry.blob,
                _ => snapshots.put_blob(&rebuilt.text)?,
            };
            let lines = hashes.len() as u32;
            file.versions.push(Version { blob, lines, has_placeholders: rebuilt.has_placeholders });
        }
    }
    Ok(files)
}

/// Learns the lines that the export's files had in the commits behind `HEAD`. A shallow or partial
/// clone lacks some objects, and their lines just stay unknown.
fn learn_from_git(git: &Git, export: &Export, known: &mut KnownLines) -> Result<()> {
    let wanted: FxHashSet<&str> = export.files.iter().map(|file| file.path.as_str()).collect();
    let folders: FxHashSet<&str> = wanted.iter().flat_map(|file| path::ancestors(file)).collect();
    let began = export.sessions.iter().filter_map(|session| session.steps.first()).map(|step| step.at).min();
    let began = Timestamp(began.unwrap_or(i64::MAX)).seconds();
    let mut commits = std::collections::VecDeque::from_iter(git.commit("HEAD"));
    let (mut seen_commits, mut seen, mut older) = (FxHashSet::default(), FxHashSet::default(), 0);
    while seen_commits.len() < MAX_COMMITS
        && let Some(id) = commits.pop_front()
    {
        let Ok(commit) = git.0.find_commit(id) else { continue };
        let is_older = commit.time()?.seconds < began;
        older += usize::from(is_older);
        if !is_older || older < COMMITS_BEFORE_THE_EXPORT {
            let parents = commit.parent_ids().map(|parent| parent.detach());
            commits.extend(parents.filter(|parent| seen_commits.insert(*parent)));
        }
        let mut trees: Vec<(String, ObjectId)> = vec![(String::new(), commit.tree_id()?.detach())];
        while let Some((folder, id)) = trees.pop() {
            let Ok(tree) = git.0.find_tree(id) else { continue };
            for entry in tree.iter() {
                let entry = entry?;
                let (path, id) = (format!("{folder}{}", entry.filename()), entry.object_id());
                if entry.mode().is_tree()
                    && folders.contains(path.as_str())
                    && seen.insert((path.clone(), id))
                {
                    trees.push((path + "/", id));
                } else if entry.mode().is_blob()
                    && wanted.contains(path.as_str())
                    && seen.insert((path, id))
                    && let Ok(blob) = git.0.find_blob(id)
                    && count_lines(&blob.data).is_some()
                {
                    known.learn(&blob.data)?;
                }
            }
        }
    }
    Ok(())
}

struct Importer<'a> {
    ingest: &'a Ingest<'a>,
    present: TreeId,
    files: Vec<RebuiltFile>,
}

impl Importer<'_> {
    fn add(&self, session: &format::Session, outcome: &mut ImportedSessions) -> Result<()> {
        let store = self.ingest.store;
        let is_name = |name: &str| (1..=200).contains(&name.len()) && !name.contains(char::is_control);
        ensure!(
            is_name(&session.id) && is_name(&session.agent),
            "a session's id or agent is not a plain name"
        );
        let Some(last) = session.steps.last() else { return Ok(()) };
        let (id, identity) = (SessionId(session.id.clone()), self.identity(session)?);
        if store.has_session(&id)? {
            // An export never changes a session that was recorded here, and an older one never a newer.
            let earlier = store.export_of(&id)?;
            if earlier.is_none_or(|(known, last_at)| known == identity || last_at.0 > last.at) {
                outcome.known += 1;
                return Ok(());
            }
            store.remove_exported_session(&id)?;
            outcome.updated += 1;
        } else {
            outcome.added += 1;
        }
        let key = store.session_key(&id, &session.agent)?;
        store.note_export(key, &identity)?;
        for (index, format::Usage { model, input, output, cached }) in session.usage.iter().enumerate() {
            // Far more than any session uses, and far less than would overflow a sum.
            let [input, output, cached] = [input, output, cached].map(|count| (*count).min(1 << 40));
            let (request, model) = (format!("{id}/export/{index}"), model.as_deref().map(text));
            store.add_request(
                key,
                &request,
                Timestamp(last.at),
                Tokens { input, output, cached },
                model.as_deref(),
            )?;
        }
        let mut prompts = Vec::new();
        for prompt in &session.prompts {
            let (first_at, last_at) = (Timestamp(prompt.first_at), Timestamp(prompt.last_at));
            let row = PromptRow {
                thread: prompt.subagent.as_deref().map(text),
                text: text(&prompt.text),
                first_at,
                last_at,
            };
            prompts.push(store.add_prompt_row(key, &row)?);
        }
        self.add_steps(
            Destination { session: key, worktree: &WorktreeId::exported(&id.0) },
            session,
            &prompts,
        )
    }

    /// The same as long as the session's steps, and the versions rebuilt for them, are. It holds no
    /// index, since those depend on the other sessions of the export.
    fn identity(&self, session: &format::Session) -> Result<String> {
        let mut parts = format!("{} {}", session.id, session.prompts.len());
        for step in &session.steps {
            parts += &format!(" {} {}", step.at, step.calls.len());
            let changed = step.changes.iter().filter_map(|change| Some((change.file, change.version?)));
            let accesses = step.calls.iter().flat_map(|call| &call.accesses);
            for (file, version) in changed.chain(accesses.map(|access| (access.file, access.version))) {
                parts += &self.version(file, version)?.blob.to_string();
            }
        }
        digest(parts.as_bytes())
    }

    fn add_steps(&self, to: Destination<'_>, session: &format::Session, prompts: &[PromptKey]) -> Result<()> {
        let Ingest { store, snapshots, .. } = *self.ingest;
        let mut timeline = TimelineWriter::new(store, snapshots);
        let (mut tree, mut incomplete) = (self.present, FxHashSet::default());
        for step in &session.steps {
            let (mut edits, mut causes) = (Vec::new(), Causes::all(Cause::Guess));
            for change in &step.changes {
                let file = self.file(change.file)?;
                let version = change.version.map(|version| self.version(change.file, version)).transpose()?;
                // Without the earlier lines, a formatter would look like the author of what it laid out.
                let was_incomplete = incomplete.remove(&change.file);
                let cause = if change.reformats && was_incomplete { Cause::Guess } else { change.cause };
                causes.set(&file.path, cause, change.since.map(Timestamp));
                if version.is_some_and(|version| version.has_placeholders) {
                    incomplete.insert(change.file);
                }
                let mode = file.today.map_or(FileMode::Regular, |today| today.mode);
                edits.push((file.path.clone(), version.map(|version| Entry { mode, blob: version.blob })));
            }
            let (before, after) = (tree, snapshots.edit_tree(tree, &edits)?);
            tree = after;
            let (at, summary) = (Timestamp(step.at), text(&step.summary));
            let new = NewStep { kind: step.kind, at, summary, tree: Some(after), state: step.state };
            let span = CallSpan { began: step.began.map(Timestamp), writes_unnamed: step.writes_unnamed };
            let is_first = timeline.last_of_session(to.session)?.is_none();
            let id = timeline.push(to, new, span, &causes)?;
            let states = States { before: if is_first { after } else { before }, after };
            step.calls
                .iter()
                .try_for_each(|call| self.add_call(to.session, id, at, call, states, prompts))?;
        }
        timeline.finish()
    }

    fn add_call(
        &self,
        session: SessionKey,
        step: StepId,
        at: Timestamp,
        call: &format::Call,
        states: States,
        prompts: &[PromptKey],
    ) -> Result<()> {
        let prompt = |index: Option<u32>| {
            index
                .map(|index| prompts.get(index as usize).copied().context("a call names no prompt"))
                .transpose()
        };
        let mut accesses = Vec::new();
        for access in &call.accesses {
            let (version, mut lines) = (self.version(access.file, access.version)?, LineSet::default());
            for &(start, end) in &access.lines {
                ensure!(1 <= start && start <= end && end <= version.lines, "a read lies outside its file");
                lines.add(start, end);
            }
            let (path, kind, confidence) =
                (self.file(access.file)?.path.clone(), access.kind, access.confidence);
            accesses.push((LineAccess { path, kind, confidence, lines }, version.blob));
        }
        let unresolved = |path: &Option<RelPath>| Unresolved {
            path: path.clone(),
            reason: "its lines could not be placed where it was recorded".into(),
        };
        let tool = text(&call.tool);
        let whole = WholeCall {
            id: call.id.as_deref().map(|id| cut(id, MAX_TEXT_COLUMNS).into_owned()),
            // Beginning with the tool's name, it is never taken for a shell command.
            command: format!("{tool} {}", text(&call.label)).trim_end().into(),
            tool,
            cwd: String::new(),
            turn: None,
            thread: call.subagent.as_deref().map(text),
            prompt: prompt(call.prompt)?,
            task: prompt(call.task)?,
            hook_at: None,
            transcript_at: Some(at),
            accesses,
            tests: call.tests.clone().map(|run| TestRun {
                command: text(&run.command),
                can_rerun: false,
                ..run
            }),
            unresolved: call.unplaced.iter().map(unresolved).collect(),
        };
        self.ingest.store.add_whole_call(session, step, &whole, Some(states))
    }

    fn file(&self, index: u32) -> Result<&RebuiltFile> {
        self.files.get(index as usize).context("a step names no file")
    }

    fn version(&self, file: u32, index: u32) -> Result<Version> {
        self.file(file)?.versions.get(index as usize).copied().context("a step names no version of its file")
    }
}

/// As all text in the store is: of bounded length, and with its secrets redacted.
fn text(given: &str) -> String {
    cut(&redact(given), MAX_TEXT_COLUMNS).into_owned()
}
