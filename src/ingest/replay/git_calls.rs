//! What a call's git commands, and their output, say of the commit that was checked out.

use crate::ingest::paths::PathMapper;
use crate::model::{Action, Call};
use crate::shell::{GitCommand, git_commands};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum GitEvent {
    /// It may have made a commit of the files as they were.
    Commit,
    /// The next commit holds every change to a tracked file.
    StageAll,
    /// It changed the files along with `HEAD`: to this revision, when it names one.
    Move(Option<String>),
    /// It merged other commits into the files, and may have left `HEAD` where it was.
    Merge,
    /// As `Move`, and changes that were not committed are gone.
    HardReset(String),
    /// Of these paths, or of all.
    Stash {
        paths: Vec<String>,
        includes_untracked: bool,
    },
    Unstash,
    /// Its output shows `HEAD` to have been this commit.
    Shows(String),
}

pub(super) fn git_events(call: &Call, mapper: &PathMapper) -> Vec<GitEvent> {
    let Action::Shell { command } = &call.action else { return Vec::new() };
    let output = call.output.text().unwrap_or_default();
    let commands = git_commands(command, &call.cwd);
    // Only of the first command that prints commit ids can we tell which ids are its own.
    let lister = commands.iter().position(|git| {
        ["log", "show", "rev-parse", "rev-list", "merge-base", "reflog"].contains(&&*git.verb)
    });
    let mut events = Vec::new();
    for (index, git) in commands.iter().enumerate().filter(|(_, git)| mapper.locate(&git.cwd).is_some()) {
        let has = |word: &str| git.words.iter().any(|given| given == word);
        let operands = operands(git);
        let first = operands.first().map(|operand| (*operand).to_owned());
        let event = match git.verb.as_str() {
            "add" if (has("-A") || has("--all") || has("-u")) && operands.is_empty() => {
                Some(GitEvent::StageAll)
            }
            "commit" => {
                let is_all = ["-a", "-am", "-qa", "-qam", "--all"].into_iter().any(has);
                events.extend(is_all.then_some(GitEvent::StageAll));
                Some(GitEvent::Commit)
            }
            "checkout" | "switch" if has("-b") || has("-c") || has("-B") => {
                operands.get(1).map(|from| GitEvent::Move(Some((*from).into())))
            }
            "checkout" | "switch" if !has("--") && operands.len() == 1 && !call.failed => {
                Some(GitEvent::Move(first))
            }
            "pull" | "merge" | "rebase" | "cherry-pick" | "revert" | "am" => {
                if !output.contains("up to date") {
                    events.push(GitEvent::Merge);
                }
                Some(GitEvent::Move(fast_forward(output)))
            }
            "reset" if has("--hard") => {
                Some(GitEvent::HardReset(after(output, "HEAD is now at ").or(first).unwrap_or("HEAD".into())))
            }
            "stash" => match first.as_deref() {
                Some("pop" | "apply") => Some(GitEvent::Unstash),
                None | Some("push" | "save") if !output.contains("No local changes") => {
                    let paths = operands.iter().skip(if has("save") { usize::MAX } else { 1 });
                    let paths = paths.map(|path| crate::model::path::join(&git.cwd, path)).collect();
                    let includes_untracked =
                        ["-u", "--include-untracked", "-a", "--all"].into_iter().any(has);
                    Some(GitEvent::Stash { paths, includes_untracked })
                }
                _ => None,
            },
            _ if lister == Some(index) && shows_head(git, &operands) => first_id(output).map(GitEvent::Shows),
            _ => None,
        };
        events.extend(event);
    }
    events
}

fn operands(git: &GitCommand) -> Vec<&str> {
    let is_value = |at: usize| at > 0 && ["-m", "--message", "-n"].contains(&&*git.words[at - 1]);
    let words = git.words.iter().enumerate().filter(|(at, word)| !word.starts_with('-') && !is_value(*at));
    words.map(|(_, word)| word.as_str()).collect()
}

fn shows_head(git: &GitCommand, operands: &[&str]) -> bool {
    let only_formats = |word: &String| {
        let formats =
            ["--oneline", "--stat", "--decorate", "--no-decorate", "--short", "--name-", "-n", "--max-count"];
        !word.starts_with('-')
            || word[1..].parse::<u32>().is_ok()
            || formats.iter().any(|option| word.starts_with(option))
    };
    let of_head = match git.verb.as_str() {
        "log" | "show" => matches!(operands, [] | ["HEAD"]),
        "rev-parse" => operands == ["HEAD"],
        _ => false,
    };
    of_head && git.words.iter().all(only_formats)
}

fn id_at(text: &str) -> Option<String> {
    let word = text.split(char::is_whitespace).next()?;
    (word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| word.into())
}

fn first_id(output: &str) -> Option<String> {
    output.lines().find_map(|line| id_at(line.strip_prefix("commit ").unwrap_or(line)))
}

fn after(output: &str, lead: &str) -> Option<String> {
    output.lines().rev().find_map(|line| id_at(line.strip_prefix(lead)?))
}

fn fast_forward(output: &str) -> Option<String> {
    output.lines().rev().find_map(|line| id_at(line.strip_prefix("Updating ")?.split_once("..")?.1))
}

/// The id and subject in lines such as `[main 1a2b3c4] Subject`, which git prints for a commit that it makes.
pub fn announced_commits(call: &Call) -> impl Iterator<Item = (String, &str)> {
    let is_git = matches!(&call.action, Action::Shell { command } if command.contains("git"));
    let output = if is_git { call.output.text().unwrap_or_default() } else { "" };
    output.lines().filter_map(|line| {
        let (place, subject) = line.strip_prefix('[')?.split_once("] ")?;
        Some((id_at(place.rsplit_once(' ')?.1)?, subject.trim()))
    })
}
