//! Aider has no tools, so its calls are worked out from its messages: the files that a request sent
//! for the first time, each command, each reply's edits, and each undo.

use std::collections::BTreeMap;

use super::entries::{self, Entry};
use super::reply;
use crate::agents::Transcript;
use crate::agents::shared::blocks;
use crate::agents::shared::results::between;
use crate::agents::shared::stream::Sink;
use crate::model::{Action, Before, Call, Change, Event, FileEdit, Output, Timestamp, Tokens, path};

/// Questions whose subject, on the line before, joins the chat on a yes.
const INVITATIONS: [&str; 4] =
    ["Add file to the chat?", "Add these files to the chat?", "Create new file?", "Allow edits to file"];
/// Commands whose text is logged again as a prompt.
const MODES: [&str; 4] = ["/ask", "/code", "/architect", "/context"];

struct Chat<'a> {
    out: Sink,
    transcript: &'a Transcript,
    /// What is yet to be typed, with its times.
    inputs: &'a [(Timestamp, String)],
    /// The latest time at which the present turn can have ended.
    turn_end: Timestamp,
    session_end: Timestamp,
    /// Calls and requests so far, which name them.
    count: usize,
    /// The project's folder where Aider ran, once a message has shown it.
    root: Option<String>,
    typed: &'a str,
    reply: &'a str,
    /// The files in the chat, and whether the model has had each as it is now.
    files: BTreeMap<String, bool>,
    created: Vec<String>,
    /// The files of the last edit, and of each commit.
    edited: Vec<String>,
    commits: BTreeMap<&'a str, Vec<String>>,
}

pub fn follow(
    transcript: &Transcript,
    entries: &[Entry],
    inputs: &[(Timestamp, String)],
    ended: Timestamp,
) -> Sink {
    let mut chat = Chat {
        out: Sink::default(),
        transcript,
        inputs,
        turn_end: transcript.started,
        session_end: ended,
        count: 0,
        root: None,
        typed: "",
        reply: "",
        files: BTreeMap::new(),
        created: Vec::new(),
        edited: Vec::new(),
        commits: BTreeMap::new(),
    };
    chat.out.at = transcript.started;
    let mut previous = "";
    for (at, entry) in entries.iter().enumerate() {
        let notes = || -> Vec<&str> {
            let rest = entries[at + 1..].iter();
            rest.map_while(|entry| if let Entry::Note(note) = entry { Some(&**note) } else { None }).collect()
        };
        match entry {
            Entry::Typed(text) => chat.typed(text, notes),
            Entry::Reply(text) => chat.replied(text),
            Entry::Note(note) => chat.note(note, previous, notes),
        }
        previous = if let Entry::Note(note) = entry { note } else { "" };
    }
    chat.out
}

impl<'a> Chat<'a> {
    fn next_id(&mut self) -> String {
        self.count += 1;
        format!("{}:{}", self.transcript.session, self.count)
    }

    fn call(&mut self, tool: &str, action: Action, output: Output, failed: bool) {
        let id = self.next_id();
        let call = Call { output, failed, ..self.out.begin(id, tool, "", action) };
        self.out.push(self.turn_end, Event::Call(call));
    }

    fn typed(&mut self, text: &'a str, notes: impl Fn() -> Vec<&'a str>) {
        let first = text.lines().next().unwrap_or_default().trim();
        if let Some(at) = self.inputs.iter().position(|(_, typed)| typed == first) {
            (self.out.at, self.inputs) = (self.inputs[at].0, &self.inputs[at + 1..]);
            let is_answer =
                |typed: &str| typed.len() <= 3 || typed.starts_with("/run ") && !text.starts_with('/');
            let next = self.inputs.iter().find(|(_, typed)| !is_answer(typed));
            self.turn_end = next.map_or(self.session_end, |(time, _)| *time).max(self.out.at);
        }
        self.typed = text;
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        match word {
            "/run" | "/test" if !rest.is_empty() => self.command(&word[1..], rest, &notes()),
            // Git's output is logged, but the model is never sent it.
            "/git" => self.command("git", &text[1..], &[]),
            _ if word.starts_with('!') => self.command("run", &text[1..], &notes()),
            _ if MODES.contains(&word) => self.out.prompt(rest),
            // An architect's reply is logged again as the editor's prompt.
            _ if word.starts_with('/') || text == "<blank>" || text.trim() == self.reply.trim() => {}
            _ => self.out.prompt(text),
        }
    }

    fn command(&mut self, tool: &str, command: &str, notes: &[&str]) {
        let added = notes.iter().filter_map(|note| between(note, "Added ", " of output to the chat")).next();
        let agreed = notes.iter().any(|note| note.contains("output to the chat?") && is_yes(note));
        let was_shown = added.map_or(agreed, |lines| !lines.starts_with("0 "));
        let output = if was_shown { Output::NotRecorded } else { Output::Seen(String::new()) };
        self.call(tool, Action::Shell { command: command.to_owned() }, output, false);
        for (file, is_sent) in &mut self.files {
            *is_sent &= !command.contains(file.rsplit('/').next().unwrap_or(file));
        }
    }

    /// Every request holds the files in the chat, read afresh from the disk.
    fn replied(&mut self, text: &'a str) {
        let unsent = self
            .files
            .iter_mut()
            .filter_map(|(file, is_sent)| (!std::mem::replace(is_sent, true)).then(|| file.clone()));
        let paths: Vec<String> = unsent.collect();
        if !paths.is_empty() {
            self.call(
                "add",
                Action::Read { paths, first_line: None, line_count: None },
                Output::NotRecorded,
                false,
            );
        }
        self.reply = text;
        self.created.clear();
    }

    fn note(&mut self, note: &'a str, previous: &str, notes: impl Fn() -> Vec<&'a str>) {
        const APPLIED: &str = "Applied edit to ";
        if note.starts_with(APPLIED) && !previous.starts_with(APPLIED) {
            let applied = [note].into_iter().chain(notes()).map_while(|note| note.strip_prefix(APPLIED));
            self.applied(applied.map(|file| self.relative(file)).collect());
        } else if note.starts_with("The LLM did not conform") {
            self.refused(&notes().join("\n"));
        } else if let Some(command) = note.strip_prefix("Running ")
            && !self.typed.starts_with("/lint")
        {
            self.command("run", command, &notes());
        } else if let Some(counts) = note.strip_prefix("Tokens: ") {
            let request = self.next_id();
            self.out.usage(request, tokens(counts));
        } else if let Some(model) = note.strip_prefix("Main model: ").or_else(|| note.strip_prefix("Model: "))
        {
            self.out.set_model(model.split(' ').next().unwrap_or_default());
        } else if let Some(commit) = entries::commit(note) {
            self.commits.insert(commit, std::mem::take(&mut self.edited));
        } else if let Some(now) = note.strip_prefix("Now at:").or_else(|| note.strip_prefix("HEAD is:")) {
            self.undone(previous.split_whitespace().nth(1), now.split_whitespace().next());
        } else if INVITATIONS.iter().any(|question| note.starts_with(question)) && is_yes(note) {
            for file in previous.lines().map(|file| self.relative(file)).collect::<Vec<_>>() {
                self.created.extend(note.starts_with("Create").then(|| file.clone()));
                self.files.entry(file).or_insert(false);
            }
        } else if note.starts_with("Dropping all files") || note.starts_with("All files dropped") {
            self.files.clear();
        } else if let Some(file) =
            note.strip_prefix("Removed ").and_then(|rest| rest.strip_suffix(" from the chat"))
        {
            let file = self.relative(file.trim_start_matches("read-only file "));
            self.files.remove(&file);
        } else if let Some(file) = added(note) {
            self.learn_root(file);
            self.files.entry(self.relative(file)).or_insert(false);
        }
    }

    /// Some messages give in full a path that was typed from the root.
    fn learn_root(&mut self, file: &str) {
        let file = path::join("", file);
        let mut words = self.typed.split_whitespace().map(|word| word.trim_matches('"').replace('\\', "/"));
        let root = words.find_map(|word| file.strip_suffix(&format!("/{word}")).map(str::to_owned));
        self.root = self.root.take().or(root.filter(|root| path::is_absolute(root)));
    }

    fn relative(&self, file: &str) -> String {
        let file = path::join("", &file.trim().replace('\\', "/"));
        self.root.as_ref().and_then(|root| path::below(&file, root)).unwrap_or(&file).to_owned()
    }

    fn proposed(&self, text: &str, also: &[String]) -> Vec<FileEdit> {
        reply::edits(text, &self.files.keys().chain(also).map(String::as_str).collect::<Vec<_>>())
    }

    fn applied(&mut self, files: Vec<String>) {
        let mut edits = self.proposed(self.reply, &files);
        edits.retain(|edit| files.contains(&edit.path));
        // Aider tries a block that does not fit its file on the others in the chat.
        let unexplained: Vec<_> =
            files.iter().filter(|file| edits.iter().all(|edit| edit.path != **file)).collect();
        edits.extend(unexplained.into_iter().map(|file| FileEdit::new(file, Change::Unknown)));
        self.edit(edits, false);
    }

    /// The blocks that fit are written although others do not, and only the others are reported.
    fn refused(&mut self, report: &str) {
        let mut edits = self.proposed(self.reply, &[]);
        let is_partial = report.contains("applied successfully");
        if is_partial && report.contains("SearchReplaceNoExactMatch") {
            let lines: Vec<&str> = report.lines().collect();
            let misfits = blocks::parse(&lines);
            let words = |text: &str| text.split_whitespace().collect::<String>();
            edits.retain(|edit| match &edit.change {
                Change::Replace(pieces) => {
                    let old = pieces.iter().map(|piece| words(&piece.old)).collect::<Vec<_>>().join("...");
                    misfits.iter().all(|misfit| words(&misfit.replacement.old) != old)
                }
                _ => true,
            });
            return self.edit(edits, false);
        }
        let may_be_partial = report.contains("UnifiedDiff") && edits.len() > 1;
        if may_be_partial {
            edits.iter_mut().for_each(|edit| edit.change = Change::Unknown);
        }
        self.edit(edits, !may_be_partial);
    }

    fn edit(&mut self, mut edits: Vec<FileEdit>, failed: bool) {
        if failed {
            return self.call("edit", Action::Edit(edits), Output::NotRecorded, true);
        }
        for edit in &mut edits {
            if let (Change::Append(text), Some(at)) =
                (&edit.change, self.created.iter().position(|file| *file == edit.path))
            {
                (edit.change, edit.before) = (Change::Write(text.clone()), Before::Absent);
                self.created.remove(at);
            }
            if !self.edited.contains(&edit.path) {
                self.edited.push(edit.path.clone());
            }
        }
        self.call("edit", Action::Edit(edits), Output::NotRecorded, false);
    }

    fn undone(&mut self, removed: Option<&str>, now: Option<&str>) {
        let files = removed.and_then(|commit| self.commits.get(commit)).filter(|files| !files.is_empty());
        let restore = |file| FileEdit::new(file, Change::Restore { revision: now.map(str::to_owned) });
        let action = files.map_or(Action::Opaque, |files| Action::Edit(files.iter().map(restore).collect()));
        self.call("undo", action, Output::NotRecorded, false);
    }
}

/// The file that a note says has joined the chat.
fn added(note: &str) -> Option<&str> {
    let rest = note.strip_prefix("Added ")?.trim_end_matches('.');
    let ends = [" to the chat", " to the chat (read-only)", " to read-only files"];
    let file = ends.iter().find_map(|end| rest.strip_suffix(end))?;
    (!file.ends_with(" of output") && !file.contains(" files from directory ")).then_some(file)
}

fn is_yes(question: &str) -> bool {
    matches!(question.split_whitespace().next_back(), Some("y" | "yes" | "Y" | "a" | "all"))
}

/// Reads `3.4k sent, 1,200 cache hit, 77 received.`
fn tokens(counts: &str) -> Tokens {
    let count = |kind: &str| {
        let figure = counts.split_once(kind)?.0.rsplit(' ').next()?.replace(',', "");
        let (figure, scale) = figure.strip_suffix('k').map_or((&*figure, 1.0), |figure| (figure, 1000.0));
        Some((figure.parse::<f64>().ok()? * scale).round() as u64)
    };
    let [input, output, cached] =
        [" sent", " received", " cache hit"].map(|kind| count(kind).unwrap_or_default());
    Tokens { input, output, cached }
}
