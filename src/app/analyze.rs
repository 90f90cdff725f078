//! Turns folders of transcripts into tables, with no project.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;

use crate::agents::trajectory::{benchmark_run, harbor_trial};
use crate::agents::{AGENTS, Transcript, has_extension};
pub use crate::analyze::Format;
use crate::analyze::{Gold, Rows, TABLES, rows_of_failure, rows_of_run, writer};
use crate::model::hinted;
use crate::sys::folder::{Replace, replace};
use crate::sys::parallel;

/// In a folder, a file with another ending that is not a transcript is passed over without a row.
const USUAL_ENDINGS: [&str; 4] = ["json", "jsonl", "traj", "zst"];

#[derive(Clone, Debug)]
pub struct Request {
    pub paths: Vec<PathBuf>,
    pub out: PathBuf,
    pub format: Format,
    pub gold: Option<PathBuf>,
    pub shard: Shard,
}

/// Every `count`th file in the order of their names.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    /// Shard N is shard 0, so that counting from 0 and from 1 both cover every file.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse::<usize>().ok().zip(count.parse::<usize>().ok()));
        match numbers {
            Some((index, count @ 1..)) if index <= count => Ok(Self { index: index % count, count }),
            _ => Err("write it as I/N, such as 3/8, with I no greater than N"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Analyzed {
    pub runs: usize,
    /// Files and runs that are a row with an error.
    pub failures: usize,
    /// Runs for which a reference patch was found.
    pub with_gold: usize,
    /// Those of them that read or edited one of its files.
    pub meeting_gold: usize,
}

/// `progress` is given how many files are done, and how many there are.
pub fn analyze(request: &Request, mut progress: impl FnMut(usize, usize)) -> Result<Analyzed> {
    let gold = request.gold.as_deref().map(Gold::load).transpose()?;
    let inputs = Inputs::find(request)?;
    let own: Vec<_> = inputs.files.iter().skip(request.shard.index).step_by(request.shard.count).collect();
    let [runs, steps, reads, edits] = TABLES.map(|(name, _)| part_path(request, name));
    let (runs, steps, reads, edits) = (runs?, steps?, reads?, edits?);

    let mut write_all = |files: [&mut fs::File; 4]| -> Result<Analyzed> {
        let writers =
            files.into_iter().zip(TABLES).map(|(file, (_, columns))| writer(request.format, file, columns));
        let (mut writers, mut analyzed) = (writers.collect::<Result<Vec<_>, _>>()?, Analyzed::default());
        let mut write = |rows: Rows| {
            analyzed.runs += usize::from(!rows.has_failed);
            analyzed.failures += usize::from(rows.has_failed);
            analyzed.with_gold += usize::from(rows.has_gold);
            analyzed.meeting_gold += usize::from(rows.meets_gold);
            let mut tables = writers.iter_mut().zip(rows.by_table());
            tables.try_for_each(|(writer, rows)| rows.into_iter().try_for_each(|row| writer.row(row)))
        };
        let (gold, mut done) = (gold.as_ref(), 0);
        let take = |file: &&PathBuf, found| {
            progress(done, own.len());
            done += 1;
            match found {
                Found::Rows(rows) => write(*rows),
                Found::Runs(runs) => {
                    parallel::stream(&runs, |run| rows_of_run(file, run, None, gold), |_, rows| write(rows))
                }
            }
        };
        parallel::stream(&own, |file| inputs.read(file, gold), take)?;
        writers.into_iter().try_for_each(|writer| writer.finish())?;
        Ok(analyzed)
    };
    // Each part takes its name only once all four are written, and that of `runs` last.
    let how = Replace::default();
    replace(&runs, how, |runs| {
        replace(&steps, how, |steps| {
            replace(&reads, how, |reads| replace(&edits, how, |edits| write_all([runs, steps, reads, edits])))
        })
    })
    .with_context(|| format!("cannot write the tables in {}", request.out.display()))
}

/// Where this shard's part of a table goes. Parts of another split would count runs twice.
fn part_path(request: &Request, table: &str) -> Result<PathBuf> {
    let folder = request.out.join(table);
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let ending = format!("-of-{:05}.{}", request.shard.count, request.format.extension());
    for entry in fs::read_dir(&folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with("part-") && !name.ends_with(&ending) {
            let message =
                format!("{} has a different format or number of shards", folder.join(name).display());
            return Err(hinted(message, "give another --out, or delete the old tables"));
        }
    }
    Ok(folder.join(format!("part-{:05}{ending}", request.shard.index)))
}

/// The files of all shards.
struct Inputs<'a> {
    /// Sorted, and spelled as the user gave them.
    files: Vec<PathBuf>,
    /// Few formats need it.
    absolute: OnceLock<FxHashSet<PathBuf>>,
    named: FxHashSet<&'a PathBuf>,
}

enum Found {
    /// Of the file's one run, or of its error.
    Rows(Box<Rows>),
    /// None or several, still to be read.
    Runs(Vec<Transcript>),
}

impl<'a> Inputs<'a> {
    fn find(request: &'a Request) -> Result<Self> {
        let out = std::path::absolute(&request.out)?;
        let tables = TABLES.map(|(name, _)| out.join(name));
        let is_input = |entry: &walkdir::DirEntry| {
            let is_ours = || {
                std::path::absolute(entry.path().parent().unwrap_or(&out))
                    .is_ok_and(|folder| tables.contains(&folder))
            };
            entry.file_name() != ".git"
                && !(entry.file_name().to_string_lossy().contains("part-") && is_ours())
        };
        let mut files = Vec::new();
        for path in &request.paths {
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            for entry in walkdir::WalkDir::new(path).into_iter().filter_entry(is_input) {
                match entry {
                    Ok(entry) if entry.file_type().is_file() || entry.path().is_file() => {
                        files.push(entry.into_path())
                    }
                    Ok(_) => {}
                    // A folder that cannot be listed becomes a row, like a file that cannot be read.
                    Err(error) => files.extend(error.path().map(Path::to_owned)),
                }
            }
        }
        files.sort_unstable();
        files.dedup();
        ensure!(!files.is_empty(), "there are no files in the paths given");
        let named: FxHashSet<_> = request.paths.iter().collect();
        // The rest of a Harbor trial is its settings, and the inner agent's own log of the same run.
        let trials: FxHashSet<_> =
            files.iter().filter_map(|file| harbor_trial(file)).map(Path::to_owned).collect();
        files.retain(|file| {
            let is_in_trial = !trials.is_empty() && file.ancestors().any(|folder| trials.contains(folder));
            !is_in_trial || harbor_trial(file).is_some() || named.contains(file)
        });
        Ok(Self { files, absolute: OnceLock::new(), named })
    }

    fn read(&self, file: &PathBuf, gold: Option<&Gold>) -> Found {
        let read = || {
            let path = std::path::absolute(file)?;
            let (run, batch) = match benchmark_run(&path) {
                Some((run, batch)) => (run, Some(batch)),
                None => match <[_; 1]>::try_from(self.runs_in(file, &path)?) {
                    Ok([only]) => (only, None),
                    Err(runs) => return Ok(Found::Runs(runs)),
                },
            };
            Ok(Found::Rows(rows_of_run(file, &run, batch, gold).into()))
        };
        read().unwrap_or_else(|error| Found::Rows(rows_of_failure(file, &error).into()))
    }

    /// A subagent's file leads to its parent's run, which is left to the parent's file if that is here too.
    fn runs_in(&self, file: &PathBuf, path: &Path) -> Result<Vec<Transcript>> {
        let all = || self.files.iter().flat_map(std::path::absolute).collect();
        for agent in AGENTS {
            let mut runs = agent.identify(path)?;
            if !runs.is_empty() {
                runs.retain(|run| run.path == path || !self.absolute.get_or_init(all).contains(&run.path));
                return Ok(runs);
            }
        }
        let is_expected = has_extension(file, &USUAL_ENDINGS) || self.named.contains(file);
        ensure!(!is_expected, "not a transcript in a known format");
        Ok(Vec::new())
    }
}
