//! `fork`: goes back to the files of a step, and writes a prompt for the next agent.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::apply::{changed_files, conclude, doubts, present, record, refuse_unnamed_import, withheld};
use super::outcome::{Options, Rewound};
use crate::app::find::Found;
use crate::app::history::{numbered, tree_of};
use crate::app::{Workspace, resume};
use crate::ingest::Ingest;
use crate::model::{RelPath, SCHEMA_VERSION, hinted};
use crate::report::fork_prompt::{self, ForkPrompt};
use crate::rewind::{self, Planner, RewindKind};
use crate::snapshot::FORK_PROMPT;

/// Puts the files back as they were after `step`: in the project, or in the new folder `into`.
pub fn fork(
    workspace: &mut Workspace,
    step: u32,
    hint: Option<&str>,
    into: Option<&Path>,
    options: &Options,
) -> Result<Rewound> {
    let session = workspace.session(options.session.as_deref())?.id;
    let into = into.map(std::path::absolute).transpose()?;
    let rewound = workspace.update(|ingest| {
        let Ingest { worktree, store, snapshots, .. } = *ingest;
        let steps = store.steps(&session)?;
        let target = numbered(&steps, step)?;
        let (tree, warnings) = (tree_of(target)?, doubts(&[target], options.force)?);
        let (kept, dropped) = steps.split_at(step as usize + 1);
        let (prompts, found) = (store.prompts(&session)?, store.last_search::<Found>(&session)?);
        let finding = found.as_ref().map(|found| &found.finding);
        let filter =
            &crate::report::secrets::filter(crate::coverage::Recording { worktree, store, snapshots })?;
        let prompt = |left_alone| {
            ForkPrompt { kept, dropped, prompts: &prompts, finding, left_alone, hint, filter }.to_string()
        };

        let resume = resume::after(store, &session, kept)?;

        if let Some(folder) = &into {
            let replacements = rewind::copy_out(worktree, snapshots, tree, folder, options.dry_run)?;
            let (prompt, file) = (prompt(&[]), folder.join(FORK_PROMPT));
            let is_written = !options.dry_run && file.symlink_metadata().is_err();
            return Ok(Rewound {
                schema_version: SCHEMA_VERSION,
                verb: RewindKind::Fork,
                label: format!("fork to step {step}"),
                session: session.clone(),
                applied: !options.dry_run,
                folder: folder.clone(),
                files: changed_files(&replacements),
                patch: String::new(),
                left_alone: Vec::new(),
                conflicts: Vec::new(),
                refusals: Vec::new(),
                warnings,
                advice: None,
                prompt_file: is_written.then(|| write_prompt(file, &prompt)).transpose()?,
                prompt: Some(prompt),
                resume,
                changes: Vec::new(),
                plan: String::new(),
            });
        }

        refuse_unnamed_import(ingest, &session, options)?;
        if target.worktree != worktree.id && !options.force && !store.guests()?.contains(&session) {
            return Err(hinted(
                format!("step {step} has the files of another worktree, {}", target.worktree),
                "run this there, or add `--into DIR`; --force puts them here",
            ));
        }
        let tree = withheld(ingest, &session)?.put_into(tree)?;
        let others = store.edits_of_others(&worktree.id, &session, steps[0].at)?;
        let planner = Planner::new(worktree, snapshots, options.force);
        let mut plan = planner.fork(&steps, step as usize, present(ingest)?, tree, &others)?;
        let left_alone = plan.left_alone.clone();
        let (prompt, path) = (prompt(&left_alone), RelPath::new(FORK_PROMPT).expect("a plain name"));
        let files = changed_files(&plan.rewind.replacements);
        let is_in_project = plan.add_note(worktree, snapshots, path, fork_prompt::MARK, &prompt)?;
        let rewound = conclude(ingest, plan, warnings, options)?;
        let prompt_file = match (rewound.conflicts.is_empty() && !options.dry_run, is_in_project) {
            (false, _) => None,
            (true, true) => Some(worktree.root.join(FORK_PROMPT)),
            (true, false) => Some(write_prompt(worktree.storage.join(FORK_PROMPT), &prompt)?),
        };
        Ok(Rewound {
            files,
            prompt: rewound.conflicts.is_empty().then_some(prompt),
            prompt_file,
            resume,
            ..rewound
        })
    })?;
    if into.is_some() { Ok(rewound) } else { record(workspace, rewound) }
}

fn write_prompt(file: PathBuf, prompt: &str) -> Result<PathBuf> {
    crate::sys::folder::write(&file, prompt.as_bytes())
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}
