//! Where on the disk a command works, so that a hook can tell which worktrees it touches.

use super::command::{Command, Input, is_one_of, resolve};
use super::git::Git;
use super::script::Script;
use super::word::UNKNOWN;
use super::{Effects, Reach, writes};

const MOVES: &str = "cd pushd popd";
/// Programs that look at no file, wherever they run.
const PLACELESS: &str = "echo printf pwd true false sleep export set";

/// All paths are absolute, and may begin with `~`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    pub effects: Effects,
    /// The folders in which it runs a program that can write files that it does not name.
    pub writes_in: Vec<String>,
    /// The arguments that look like paths, and the folder of each program that has none.
    pub looks_at: Vec<String>,
    /// The shell may be in another folder afterwards.
    pub changes_folder: bool,
}

/// The footprint of `text`, begun in the folder `cwd`. After a `cd` that cannot be followed, programs
/// are taken to run in `cwd`.
pub fn footprint(text: &str, cwd: &str) -> Footprint {
    let script = Script::parse(text, cwd);
    let folder_of = |command: &Command| {
        let folder = if command.program() == "git" { Git::parse(command).cwd } else { command.cwd.clone() };
        if folder.contains(UNKNOWN) { cwd.to_owned() } else { folder }
    };
    let (moves, work): (Vec<_>, Vec<_>) =
        script.commands.iter().partition(|command| is_one_of(command.program(), MOVES));
    let mut footprint = Footprint {
        effects: writes::effects_of(&script),
        changes_folder: !moves.is_empty() || script.is_unparsed,
        ..Footprint::default()
    };
    for command in work.iter().filter(|command| !is_one_of(command.program(), PLACELESS)) {
        footprint.looks_at.extend(looked_at(command, &folder_of(command)));
    }
    if footprint.effects.reach != Reach::Nothing {
        let mut folders = Vec::from_iter(work.iter().map(|command| folder_of(command)));
        folders.dedup();
        if folders.len() > 1 && !script.is_unparsed {
            folders.retain(|folder| {
                let there = work.iter().filter(|command| folder_of(command) == *folder);
                let part = Script { commands: there.copied().cloned().collect(), ..Script::default() };
                writes::effects_of(&part).reach != Reach::Nothing
            });
        }
        if folders.is_empty() {
            folders.push(cwd.to_owned());
        }
        footprint.writes_in = folders;
    }
    footprint
}

fn looked_at(command: &Command, folder: &str) -> Vec<String> {
    let input = if let Input::File(file) = &command.input { Some(file) } else { None };
    let (arguments, base) = match command.program() {
        "git" => (Git::parse(command).words, folder),
        _ => (command.arguments(), command.cwd.as_str()),
    };
    let words = arguments.iter().chain(input).map(|word| word.text.as_str());
    let values = words.map(|word| word.split_once('=').map_or(word, |(_, value)| value));
    let paths = values.filter(|value| value.contains(['/', '.']) && !value.starts_with('-'));
    let mut paths = Vec::from_iter(paths.filter_map(|path| resolve(base, path)));
    if paths.is_empty() && command.input == Input::Terminal {
        paths.push(folder.to_owned());
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_works_where_its_programs_run_and_its_paths_lead() {
        for (text, writes_in, looks_at) in [
            ("cat /other/a.py | head -5; echo done", "", "/other/a.py"),
            ("cat a.py ../other/b.py", "", "/here/a.py /other/b.py"),
            ("cd ../other && grep -r total", "", "/other"),
            ("cd /other && ./build", "/other", "/other"),
            ("./build; cd /other; ls", "/here", "/here /other"),
            // It names what it writes, so that is among its edits.
            ("git -C ../other checkout .", "", "/other"),
            ("./build --config=/other/c.toml", "/here", "/other/c.toml"),
            ("cd \"$SOMEWHERE\" && ./build", "/here", "/here"),
        ] {
            let found = footprint(text, "/here");
            assert_eq!(
                [found.writes_in.join(" "), found.looks_at.join(" ")],
                [writes_in, looks_at],
                "{text}"
            );
            assert_eq!(found.changes_folder, text.contains("cd "), "{text}");
        }
    }
}
