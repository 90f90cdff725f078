//! What each command of a script writes.

use super::command::{Arguments, Command, Input, Sink, is_one_of, resolve};
use super::effects::{Effects, Reach};
use super::git::{Git, looks_like_revision};
use super::languages::{Awk, Inline, Sed};
use super::programs::{REPORTERS, SILENT, Tool, VIEWERS, launched, remote_reach};
use super::script::Script;
use super::word::{UNKNOWN, Word, escaped};
use crate::model::{Change, FileEdit, patch};

/// What `command`, begun in the folder `cwd`, can do to files. When in doubt, anything.
pub fn effects(command: &str, cwd: &str) -> Effects {
    effects_of(&Script::parse(command, cwd))
}

pub(super) fn effects_of(script: &Script) -> Effects {
    let mut effects = Effects { detaches: script.detaches, ..Effects::default() };
    let mut new_folders = Vec::new();
    for command in &script.commands {
        let mut own = Effects::default();
        Writer { script, command, cwd: &command.cwd, effects: &mut own, new_folders: &new_folders }.program();
        effects.creates |= own.can_write() && !only_carries(command);
        let before_redirects = own.edits.len();
        Writer { script, command, cwd: &command.cwd, effects: &mut own, new_folders: &new_folders }
            .redirects();
        effects.creates |= own.edits.len() > before_redirects;
        effects.reach = effects.reach.max(own.reach);
        effects.edits.append(&mut own.edits);
        if command.program() == "mkdir" {
            new_folders.extend(command.arguments().iter().filter_map(|word| command.path(&word.text)));
        }
    }
    if script.is_unparsed {
        (effects.reach, effects.creates) = (Reach::Anything, true);
    } else if script.alters_programs {
        effects.reach = effects.reach.max(Reach::Unlikely);
    }
    effects
}

/// Whether all that the program writes already existed, in another file or in git.
fn only_carries(command: &Command) -> bool {
    const GIT_VERBS: &str = "checkout switch merge pull rebase cherry-pick stash reset restore revert worktree \
                             commit add fetch push mv";
    match command.program() {
        "git" => {
            let git = Git::parse(command);
            !git.reconfigured
                && is_one_of(git.verb, GIT_VERBS)
                && !Arguments::parse(git.words, "").has("x exec")
        }
        "gh" => command.arguments().iter().any(|word| is_one_of(&word.text, "checkout merge sync")),
        program => is_one_of(program, "mv cp"),
    }
}

struct Writer<'a> {
    script: &'a Script,
    command: &'a Command,
    cwd: &'a str,
    effects: &'a mut Effects,
    /// Made by the script. A state holds no empty folder, so replay cannot know of them.
    new_folders: &'a [String],
}

impl Writer<'_> {
    fn reach(&mut self, reach: Reach) {
        self.effects.reach = self.effects.reach.max(reach);
    }

    fn edit(&mut self, target: &str, change: Change) {
        match resolve(self.cwd, target) {
            None => self.reach(Reach::Anything),
            Some(path) if path.starts_with("/dev/") && !path.starts_with("/dev/shm/") => {}
            Some(path) => {
                let change = if self.command.certain { change } else { Change::Unknown };
                self.effects.edits.push(FileEdit::new(path, change));
            }
        }
    }

    fn edit_all(&mut self, targets: &[&Word], change: &Change) {
        for target in targets {
            self.edit(&target.text, change.clone());
        }
    }

    fn put(&mut self, target: &Word, text: Option<String>, append: bool) {
        let change = match text {
            _ if target.text.contains('*') => Change::Unknown,
            Some(text) if append => Change::Append(text),
            Some(text) => Change::Write(text),
            None => Change::Unknown,
        };
        self.edit(&target.text, change);
    }

    fn redirects(&mut self) {
        for redirect in &self.command.redirects {
            let text = redirect.stdout.then(|| printed(self.script, self.command)).flatten();
            self.put(&redirect.target, text, redirect.append);
        }
    }

    /// For a program that only reads unless given one of the options `writing`.
    fn reads_unless(&mut self, words: &[Word], writing: &str) {
        let writes = |word: &Word| {
            let name = word.text.split('=').next().unwrap_or_default();
            writing.split(' ').any(|option| match (option.strip_prefix("--"), option.len()) {
                // Long options may be cut short.
                (Some(_), _) => name.len() > 2 && option.starts_with(name),
                (None, 2) => name.starts_with('-') && !name.starts_with("--") && name.contains(&option[1..]),
                (None, _) => name.starts_with(option),
            })
        };
        if words.iter().any(writes) {
            self.reach(Reach::Anything);
        } else if words.iter().any(|word| word.text.starts_with(UNKNOWN)) {
            self.reach(Reach::Unlikely);
        }
    }

    fn program(&mut self) {
        let (program, words) = (self.command.program(), self.command.arguments());
        match program {
            "" if self.command.words.is_empty() => {}
            "sed" | "gsed" => self.sed(&Sed::parse(words)),
            "rg" => self.reads_unless(words, "--pre --hostname-bin"),
            "git" => self.git(&Git::parse(self.command)),
            "env" | "command" if !words.is_empty() => {
                let asks = program == "command" && is_one_of(&words[0].text, "-v -V");
                self.reach(if asks { Reach::Nothing } else { Reach::Anything });
            }
            _ if [VIEWERS, REPORTERS, SILENT].iter().any(|list| is_one_of(program, list)) => {}
            "find" => self.reads_unless(words, "-delete -fprint -fls"),
            "fd" | "fdfind" => self.reads_unless(words, "-x -X --exec --exec-batch"),
            "sort" => self.reads_unless(words, "-o --output --compress-program"),
            "tree" => self.reads_unless(words, "-o -R"),
            "file" => self.reads_unless(words, "-C --compile"),
            "base64" => self.reads_unless(words, "-o --output"),
            "yq" => self.reads_unless(words, "-i -s --inplace --in-place --split-exp"),
            "bat" | "batcat" => self.reads_unless(words, "--pager"),
            "uniq" | "xxd" => {
                let operands =
                    Arguments::parse(words, if program == "uniq" { "f s w" } else { "c g l s" }).operands;
                if operands.len() > 1 || operands.iter().any(|word| word.literal().is_none()) {
                    self.reach(Reach::Anything);
                }
            }
            "awk" | "gawk" | "mawk" if Awk::parse(words).only_prints() => self.reads_unless(words, "-i"),
            "mv" | "cp" => self.transfer(program == "mv", words),
            "rm" | "unlink" => self.remove(&Arguments::parse(words, ""), "r R f v recursive force verbose"),
            "touch" => {
                let arguments = Arguments::parse(words, "d r t");
                let text = (!arguments.has("c no-create")).then(String::new);
                arguments.operands.iter().for_each(|file| self.put(file, text.clone(), true));
            }
            "tee" => {
                let (arguments, text) = (Arguments::parse(words, ""), input_text(self.script, self.command));
                arguments
                    .operands
                    .iter()
                    .for_each(|file| self.put(file, text.clone(), arguments.has("a append")));
            }
            // A mode such as `-x` looks like an option, so the first word is never taken for a file.
            "chmod" if words.len() > 1 => {
                let skipped = 1 + usize::from(is_one_of(&words[0].text, "-R -v -f"));
                self.edit_all(&words[skipped..].iter().collect::<Vec<_>>(), &Change::Unknown);
            }
            "truncate" => self.edit_all(&Arguments::parse(words, "s r size").operands, &Change::Unknown),
            "apply_patch" | "applypatch" => {
                let given = words.first().map(|word| word.known().map(str::to_owned));
                let text = given.unwrap_or_else(|| input_text(self.script, self.command));
                self.patch(text.as_deref().and_then(patch::parse_envelope));
            }
            "patch" => {
                let arguments = Arguments::parse(words, "p");
                let plain =
                    arguments.has_only("p s N t f u silent forward batch") && arguments.values("p").eq(["1"]);
                self.unified(&arguments, plain);
            }
            _ => match remote_reach(program, words) {
                Some(reach) => self.reach(reach),
                None => self.tool(launched(&self.command.words)),
            },
        }
    }

    fn tool(&mut self, words: &[Word]) {
        if let Some(inline) = Inline::parse(words, self.command) {
            let writes = inline.may_write();
            if inline.in_place {
                self.edit_all(&inline.operands, &Change::Unknown);
            } else if writes {
                let mut paths: Vec<_> = inline.written_paths().collect();
                paths.sort_unstable();
                paths.dedup();
                paths.into_iter().for_each(|path| self.edit(path, Change::Unknown));
            }
            return self.reach(if writes && !inline.in_place { Reach::Anything } else { Reach::Unlikely });
        }
        match Tool::of(words) {
            Tool::Checker => self.reach(Reach::Unlikely),
            Tool::Formatter(files) if !files.is_empty() => {
                files.iter().for_each(|file| self.edit(file.text.trim_end_matches("/..."), Change::Unknown));
                self.reach(Reach::Unlikely);
            }
            Tool::Formatter(_) | Tool::Task | Tool::Unknown => self.reach(Reach::Anything),
        }
    }

    fn sed(&mut self, sed: &Sed<'_>) {
        let words = self.command.arguments();
        if sed.in_place {
            self.edit_all(&sed.files, &Change::Unknown);
            // A suffix leaves a copy of each file.
            let keeps_copy = |word: &Word| {
                is_one_of(&word.text, ".bak .orig")
                    || word.text.starts_with("--in-place=")
                    || (word.text.starts_with("-i") && word.text.len() > 2)
            };
            if sed.commands().is_none() || sed.files.is_empty() || words.iter().any(keeps_copy) {
                self.reach(Reach::Unlikely);
            }
        } else if sed.commands().is_some() {
            self.reads_unless(words, "--in-place");
        } else {
            // In `sed -n "${first},${last}p"` the variables are almost certainly numbers.
            let as_numbers = Sed { script: sed.script.replace(UNKNOWN, "1"), files: Vec::new(), ..*sed };
            let prints = as_numbers.commands().is_some_and(|letters| !letters.is_empty());
            self.reach(if prints { Reach::Unlikely } else { Reach::Anything });
        }
    }

    fn remove(&mut self, arguments: &Arguments<'_>, plain_options: &str) {
        let change = if arguments.has_only(plain_options) { Change::Delete } else { Change::Unknown };
        self.edit_all(&arguments.operands, &change);
    }

    fn transfer(&mut self, moves: bool, words: &[Word]) {
        let arguments = Arguments::parse(words, "");
        let Some((target, sources)) = arguments.operands.split_last() else { return };
        if !arguments.has_only("f v r R a p n i u force verbose recursive") {
            return self.reach(Reach::Anything);
        }
        let Some(folder) = resolve(self.cwd, &target.text) else { return self.reach(Reach::Anything) };
        let into = sources.len() > 1
            || target.text.ends_with('/')
            || self.new_folders.iter().any(|made| crate::model::path::below(made, &folder).is_some());
        let recursive = arguments.has("r R a recursive");
        for source in sources {
            let name = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let is_glob = source.glob && source.text.contains(['*', '?']);
            let to = if into && !is_glob && source.known().is_some() {
                format!("{folder}/{name}")
            } else {
                folder.clone()
            };
            // Folders merge, and `cp -r a/ b` differs between systems.
            let merges = recursive && (into || source.text.ends_with(['/', '.']));
            let plain =
                self.command.certain && !arguments.has("n i u") && !merges && !target.text.contains('*');
            if plain && source.known().is_some() {
                self.edit(&source.text, if moves { Change::Move { to } } else { Change::Copy { to } });
                continue;
            }
            if moves {
                self.edit(&source.text, Change::Unknown);
            }
            self.edit(&to, Change::Unknown);
        }
    }

    fn unified(&mut self, arguments: &Arguments<'_>, plain: bool) {
        if arguments.has("check stat numstat dry-run cached") && !arguments.has("apply o output") {
            return;
        }
        let from_input = plain && arguments.operands.iter().all(|word| word.text == "-");
        let text = if from_input { input_text(self.script, self.command) } else { None };
        self.patch(text.as_deref().and_then(patch::parse_unified));
    }

    fn patch(&mut self, edits: Option<Vec<FileEdit>>) {
        let Some(edits) = edits else { return self.reach(Reach::Anything) };
        for FileEdit { path, mut change, .. } in edits {
            if let Change::Move { to } | Change::Copy { to } = &mut change {
                match resolve(self.cwd, to) {
                    Some(absolute) if self.command.certain => *to = absolute,
                    _ => self.edit(to, Change::Unknown),
                }
            }
            self.edit(&path, change);
        }
    }

    fn git(&mut self, git: &Git<'_>) {
        const READERS: &str = "status diff log show blame annotate grep ls-files ls-tree cat-file rev-parse rev-list \
                               merge-base describe shortlog show-ref for-each-ref name-rev diff-tree diff-index \
                               diff-files range-diff cherry check-ignore check-attr count-objects whatchanged reflog \
                               branch tag remote symbolic-ref version";
        if git.reconfigured {
            return self.reach(Reach::Anything);
        }
        let mut inside = Writer { cwd: &git.cwd, effects: self.effects, ..*self };
        let arguments = Arguments::parse(git.words, "s source b B c p");
        match git.verb {
            "grep" => inside.reads_unless(git.words, "-O --open-files-in-pager"),
            "add" => inside.reads_unless(git.words, "-e --edit"),
            "config" => inside.reads_unless(git.words, "-f -e --file --edit"),
            verb if verb.is_empty() || is_one_of(verb, READERS) => {
                inside.reads_unless(git.words, "--output --ext-diff")
            }
            "stash" | "worktree" if is_one_of(git.first_word(), "list show drop") => {
                inside.reads_unless(git.words, "--output --ext-diff");
            }
            // These run the repository's hooks, and some hooks format.
            "commit" | "push" | "fetch" | "ls-remote" | "init" | "notes" | "gc" | "fsck" => {
                inside.reach(Reach::Unlikely)
            }
            "reset" if arguments.has_only("soft mixed q quiet") => inside.reads_unless(git.words, "--hard"),
            "checkout" | "switch" if arguments.has("b c") && arguments.operands.is_empty() => {
                inside.reach(Reach::Unlikely)
            }
            "mv" | "rm" | "clean" if arguments.has("n dry-run cached") => {}
            _ if git.words.iter().any(|word| word.text.starts_with(':')) => inside.reach(Reach::Anything),
            "mv" => inside.transfer(true, git.words),
            "rm" => inside.remove(&arguments, "r f q force quiet ignore-unmatch"),
            "apply" => inside.unified(&arguments, arguments.has_only("index whitespace v verbose recount")),
            "restore" if arguments.has("S staged") && !arguments.has("W worktree") => {}
            "restore" if arguments.has_only("s source S staged W worktree q quiet") => {
                let from_head = arguments.has("S staged").then_some("HEAD");
                inside.restore(arguments.values("s source").last().or(from_head), &arguments.operands);
            }
            "checkout" if arguments.has_only("f q force quiet") => {
                let is_file = |word: &Word| word.text.contains('.') && !word.text.contains(char::is_numeric);
                let revisions = arguments.before_dashes.or_else(|| match arguments.operands[..] {
                    [first, _, ..] if looks_like_revision(&first.text) => Some(1),
                    [first, ..] if is_file(first) && !looks_like_revision(&first.text) => Some(0),
                    _ => None,
                });
                match revisions.map(|count| arguments.operands.split_at(count)) {
                    Some((revision @ ([] | [_]), files)) if !files.is_empty() => {
                        inside.restore(revision.first().map(|word| word.text.as_str()), files);
                    }
                    _ => inside.reach(Reach::Anything),
                }
            }
            _ => inside.reach(Reach::Anything),
        }
    }

    fn restore(&mut self, revision: Option<&str>, files: &[&Word]) {
        for file in files {
            // Git's own `*` crosses folders, unlike the shell's.
            if !file.glob && file.text.contains('*') {
                self.reach(Reach::Anything);
            } else if revision.is_some_and(|revision| revision.contains(UNKNOWN)) {
                self.edit(&file.text, Change::Unknown);
            } else {
                self.edit(&file.text, Change::Restore { revision: revision.map(str::to_owned) });
            }
        }
    }
}

/// All that `command` reads on its standard input, when the script spells it out.
fn input_text(script: &Script, command: &Command) -> Option<String> {
    match &command.input {
        Input::Text(text) => text.known().map(str::to_owned),
        &Input::Pipe(pipe) => {
            let mut feeders = script.commands.iter().filter(|feeder| feeder.output == Sink::Pipe(pipe));
            let feeder =
                feeders.next().filter(|feeder| feeder.certain && !matches!(feeder.input, Input::Pipe(_)))?;
            feeders.next().is_none().then(|| printed(script, feeder))?
        }
        Input::Terminal | Input::File(_) => None,
    }
}

/// All that `command` prints, when the script spells it out and every shell agrees on it.
pub fn printed(script: &Script, command: &Command) -> Option<String> {
    let words = || command.arguments().iter().map(Word::literal).collect::<Option<Vec<_>>>();
    match command.program() {
        ":" | "true" => Some(String::new()),
        "cat" if command.arguments().is_empty() => input_text(script, command),
        "echo" => match &words()?[..] {
            words if words.iter().any(|word| word.contains('\\')) => None,
            ["-n", rest @ ..] if rest.first().is_none_or(|word| !word.starts_with('-')) => {
                Some(rest.join(" "))
            }
            [first, ..] if first.starts_with('-') && first[1..].chars().all(|c| "neE".contains(c)) => None,
            words => Some(words.join(" ") + "\n"),
        },
        "printf" => match &words()?[..] {
            ["--", format, values @ ..] => printf(format, values),
            [format, values @ ..] if !format.starts_with('-') => printf(format, values),
            _ => None,
        },
        _ => None,
    }
}

fn printf(format: &str, mut values: &[&str]) -> Option<String> {
    let mut text = String::new();
    loop {
        let waiting = values.len();
        let mut characters = format.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => text.push(escaped(characters.next()?)?),
                '%' => match characters.next()? {
                    '%' => text.push('%'),
                    's' => text.push_str(values.split_off_first().unwrap_or(&"")),
                    _ => return None,
                },
                _ => text.push(character),
            }
        }
        if values.is_empty() || values.len() == waiting {
            return Some(text);
        }
    }
}
