//! Exports a session as a bundle, and imports one.

mod staging;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Serialize;

use self::staging::Staging;
use super::Workspace;
use super::coverage::project_path;
use super::find::Found;
use crate::bundle::format::LeftOut;
use crate::bundle::{self, FileChoices, ValidBundle};
use crate::coverage::PathPattern;
use crate::diagnose::find::Classification;
use crate::ingest::Ingest;
use crate::model::{SCHEMA_VERSION, Session, SessionId, Source, StepKind, TreeId, hinted};
use crate::repo::{Config, Tracked, Worktree};
use crate::snapshot::BUNDLE_ENDING;
use crate::sys::folder::{self, Replace};

#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    /// By default the latest that changed files.
    pub session: Option<String>,
    /// A file or a folder. By default the project's folder.
    pub output: Option<PathBuf>,
    /// Files, folders or globs, absolute or from the project's root, that go in though they look like secrets.
    pub include: Vec<String>,
    /// The same, of those that stay out.
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Exported {
    pub schema_version: u32,
    pub file: PathBuf,
    pub bytes: u64,
    pub session: Session,
    /// How many results of `find` it holds.
    pub searches: usize,
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Imported {
    pub schema_version: u32,
    /// The project that has the session now.
    pub root: PathBuf,
    pub session: Session,
    /// False when the project had it already, and nothing was added.
    pub is_new: bool,
    /// How many files were laid out, in a folder that had none.
    pub files_written: usize,
    pub left_out: Vec<LeftOut>,
    pub last_search: Option<LastSearch>,
}

/// What the sender says that their last `find` answered.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LastSearch {
    pub command: String,
    pub classification: Classification,
    pub culprit: Option<u32>,
}

pub fn export(workspace: &mut Workspace, options: &ExportOptions) -> Result<Exported> {
    let session = workspace.session(options.session.as_deref())?;
    if workspace.store.export_of(&session.id)?.is_some() {
        return Err(super::history::no_files_in_export(&session.id));
    }
    let patterns = |given: &[String]| -> Result<Vec<_>> {
        given.iter().map(|path| project_path(workspace, path).map(PathPattern::new)).collect()
    };
    let choices = FileChoices { include: patterns(&options.include)?, exclude: patterns(&options.exclude)? };
    let file = destination(&workspace.worktree, &session.id, options.output.as_deref())?;
    // The failure to be shown is the one in the files as they are now. An older session ends where it ended.
    let is_latest = workspace.store.latest_session(&workspace.worktree.id)?.as_ref() == Some(&session.id);
    if is_latest && session.source != Source::ImportedForeign && workspace.present.is_ok() {
        workspace.update(|ingest| ingest.add_present(&session.id, &session.agent, StepKind::Outside, ""))?;
    }
    let session = workspace.session(Some(&session.id.0))?;

    let fill = |zip: &mut fs::File| -> Result<_> {
        let searches = bundle::export(workspace.recording(), &session, &choices, zip)?;
        // Only the sender can fix a bundle that nobody could import.
        let checked = ValidBundle::in_file(zip.try_clone()?).map_err(|error| {
            hinted(format!("it could not be imported: {error:#}"), "leave the cause out with --exclude")
        })?;
        Ok((zip.metadata()?.len(), searches, checked.manifest().left_out.clone()))
    };
    let write = || {
        fs::create_dir_all(file.parent().unwrap_or(&file))?;
        folder::replace(&file, Replace::default().durable().mode(0o600), fill)
    };
    let (bytes, searches, left_out) = write().with_context(|| format!("cannot write {}", file.display()))?;
    Ok(Exported { schema_version: SCHEMA_VERSION, file, bytes, session, searches, left_out })
}

fn destination(worktree: &Worktree, session: &SessionId, given: Option<&Path>) -> Result<PathBuf> {
    let name = session.0.replace(|c: char| !c.is_alphanumeric() && c != '-', "_") + BUNDLE_ENDING;
    let given = std::path::absolute(given.unwrap_or(&worktree.root))?;
    let file =
        if given.is_dir() || given.to_string_lossy().ends_with('/') { given.join(name) } else { given };
    worktree.check_stays_inside(&file)?;
    let is_replaceable = |found: fs::Metadata| {
        found.is_file()
            && (found.len() == 0
                || file.to_string_lossy().ends_with(BUNDLE_ENDING)
                || ValidBundle::open(&file).is_ok())
    };
    if file.symlink_metadata().is_ok_and(|found| !is_replaceable(found)) {
        return Err(hinted(
            format!("{} exists, and is not a bundle", file.display()),
            "give --output another name",
        ));
    }
    Ok(file)
}

/// Adds the bundle's session to the project that `folder` belongs to. A new or empty folder becomes
/// a project of its own instead, with the files of the last state.
pub fn import(file: &Path, folder: &Path) -> Result<Imported> {
    let import = || {
        let mut bundle = ValidBundle::open(file)?;
        let folder = std::path::absolute(folder)?;
        let Some(staging) = Staging::begin(&folder, file)? else { return join(&mut bundle, &folder) };
        let imported = unpack(&mut bundle, &staging.project_folder())?;
        Ok(Imported { root: staging.finish()?, ..imported })
    };
    import().with_context(|| format!("cannot import {}", file.display()))
}

fn unpack(bundle: &mut ValidBundle, folder: &Path) -> Result<Imported> {
    let worktree = Worktree::new(folder.into(), Config::default());
    worktree.create_store()?;
    // This also makes the folder a project of its own, wherever it lies.
    Tracked::note_unpacked(&worktree, &[])?;
    let (workspace, imported) = Workspace::open_and(folder, |ingest| add(ingest, bundle, false))?;
    let last = workspace.store.tree_up_to(&imported.session.id, u32::MAX)?.unwrap_or(TreeId::empty());
    let files = workspace.snapshots.diff(TreeId::empty(), last)?;
    workspace.snapshots.lay_out(folder, &files)?;
    Tracked::note_unpacked(&worktree, &Vec::from_iter(files.iter().map(|file| &file.path)))?;
    Ok(Imported { files_written: files.len(), ..imported })
}

fn join(bundle: &mut ValidBundle, folder: &Path) -> Result<Imported> {
    if Worktree::discover(folder)?.is_home() {
        return Err(hinted(
            "a home folder cannot be a project",
            "name a new folder: `agentcov bundle import FILE DIR`",
        ));
    }
    Ok(Workspace::open_and(folder, |ingest| add(ingest, bundle, true))?.1)
}

fn add(ingest: &Ingest<'_>, bundle: &mut ValidBundle, is_guest: bool) -> Result<Imported> {
    let (store, identity) = (ingest.store, bundle.identity()?);
    let named = SessionId(bundle.manifest().session.clone());
    let came_from_here = store.import_of(&named)?.is_none() && store.has_step_at(&named, bundle.last_at)?;
    let known = store.session_from_bundle(&identity)?.or(came_from_here.then(|| named.clone()));
    let id = match &known {
        Some(known) => known.clone(),
        None => {
            // A bundle never adds to a session that is here, nor takes its place.
            let apart = SessionId(format!("{named}+{identity:.8}"));
            let id = if store.has_session(&named)? { apart } else { named };
            anyhow::ensure!(!store.has_session(&id)?, "another session is called {id}");
            let stored = |finding| Found {
                schema_version: SCHEMA_VERSION,
                session: id.clone(),
                worktree: None,
                is_default_session: false,
                finding,
            };
            bundle::import(ingest, bundle, &id, is_guest, stored)?;
            id
        }
    };
    let searched = store.last_search::<Found>(&id)?.map(|found| found.finding);
    Ok(Imported {
        schema_version: SCHEMA_VERSION,
        root: ingest.worktree.root.clone(),
        session: super::workspace::session_in(store, &id.0)?,
        is_new: known.is_none(),
        files_written: 0,
        left_out: bundle.manifest().left_out.clone(),
        last_search: searched.filter(|finding| finding.from_bundle).map(|finding| LastSearch {
            command: finding.command,
            classification: finding.classification,
            culprit: finding.culprit.map(|culprit| culprit.step.number),
        }),
    })
}

/// Drops an imported session, which `gc` never does.
pub fn remove(workspace: &mut Workspace, session: &str) -> Result<Session> {
    let session = workspace.session(Some(session))?;
    if session.source == Source::Recorded {
        return Err(hinted(
            format!("{} was recorded here, not imported", session.id),
            "`agentcov gc` drops old sessions",
        ));
    }
    workspace.update(|ingest| ingest.store.drop_sessions(std::slice::from_ref(&session.id)))?;
    Ok(session)
}
