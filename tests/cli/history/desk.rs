//! A scripted Claude Code that really does its work, and the person beside it. The work is recorded by
//! hooks in real time, or is dated in the past and leaves only transcripts.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agentcov::model::Timestamp;
use serde_json::{Value, json};

use crate::support::Place;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recording {
    Hooks,
    Transcripts,
}

pub struct Desk {
    pub place: Place,
    recording: Recording,
    began: SystemTime,
    past: Cell<SystemTime>,
    ids: Cell<u32>,
}

impl Desk {
    /// With `files` committed on `main`.
    pub fn new(recording: Recording, files: &[(&str, &str)]) -> Self {
        let began = SystemTime::now() - Duration::from_secs(60);
        let past = Cell::new(began - Duration::from_secs(86_400));
        let desk = Self { place: Place::new(), recording, began, past, ids: Cell::new(0) };
        files.iter().for_each(|(name, content)| desk.place.write(name, content));
        desk.person("git init -q && git add -A && git commit -qm start");
        desk
    }

    fn tick(&self) -> SystemTime {
        if self.recording == Recording::Hooks {
            crate::recording::tick();
            return SystemTime::now();
        }
        self.past.set(self.past.get() + Duration::from_secs(10));
        self.past.get()
    }

    /// Gives the files that `work` changes the time of the desk's clock.
    fn dated<T>(&self, work: impl FnOnce(Timestamp) -> T) -> T {
        let now = self.tick();
        let done = work(now.into());
        if self.recording == Recording::Transcripts {
            let all = walkdir::WalkDir::new(&self.place.home).into_iter();
            for found in
                all.filter_entry(|found| found.file_name() != ".git" && found.file_name() != "projects")
            {
                let file = File::open(found.unwrap().path()).unwrap();
                if file.metadata().unwrap().modified().unwrap() > self.began {
                    file.set_modified(now).unwrap();
                }
            }
        }
        done
    }

    /// Runs a script that no agent knows of.
    #[track_caller]
    pub fn person(&self, script: &str) -> String {
        self.shell(&self.place.root, script)
    }

    #[track_caller]
    pub fn shell(&self, folder: &Path, script: &str) -> String {
        self.dated(|now| {
            let date = format!("@{} +0000", now.seconds());
            let mut command = self.place.command(&["bash", "-ec", &format!("exec 2>&1\n{script}")]);
            command.current_dir(folder).env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date);
            let ran = Place::finish(&mut command, b"");
            assert_eq!(ran.code, 0, "{script}\n{}", ran.stdout);
            ran.stdout
        })
    }

    /// Replaces the one occurrence of `old`, and gives the file as it was.
    #[track_caller]
    pub fn replace(&self, file: &Path, old: &str, new: &str) -> String {
        let before = self.place.read(file);
        assert_eq!(before.matches(old).count(), 1, "{old:?} in {}", file.display());
        self.dated(|_| self.place.write(file, before.replace(old, new)));
        before
    }

    pub fn agent(&self, prompt: &str) -> Agent<'_> {
        self.agent_in(&self.place.root, prompt)
    }

    pub fn agent_in(&self, folder: &Path, prompt: &str) -> Agent<'_> {
        let id = format!("{:08}-0000-4000-8000-000000000000", self.next_id());
        let slug = folder.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let transcript = self.place.home.join(format!(".claude/projects/{slug}/{id}.jsonl"));
        self.place.write(&transcript, "");
        let agent = Agent { desk: self, id, folder: folder.into(), transcript };
        agent.hook("SessionStart", json!({"source": "startup"}));
        agent.ask(prompt);
        agent
    }

    fn next_id(&self) -> u32 {
        self.ids.replace(self.ids.get() + 1) + 1
    }

    /// Call it before asking questions.
    pub fn catch_up(&self) {
        if self.recording == Recording::Transcripts {
            self.place.ok(&["agentcov", "backfill"]);
        }
    }

    /// For each line of a file: its call's id, `commit: SUBJECT`, `outside` or `unknown`.
    pub fn authors(&self, file: &str) -> Vec<String> {
        let mut authors = Vec::new();
        for range in self.place.json(&["agentcov", "blame", file, "--json"])["ranges"].as_array().unwrap() {
            assert_eq!(range["start"], authors.len() + 1, "each line is in one range");
            authors.resize(range["end"].as_u64().unwrap() as usize, author(&range["origin"]));
        }
        assert_eq!(authors.len(), self.place.read(file).lines().count());
        authors
    }

    /// The author of the one line that holds `text`.
    #[track_caller]
    pub fn author_of(&self, file: &str, text: &str) -> String {
        let content = self.place.read(file);
        assert_eq!(content.matches(text).count(), 1, "{text:?} in\n{content}");
        self.authors(file).swap_remove(content.lines().position(|line| line.contains(text)).unwrap())
    }
}

pub fn author(origin: &Value) -> String {
    match origin["kind"].as_str().unwrap() {
        "step" => origin["step"]["tool_use_id"].as_str().unwrap().into(),
        "commit" => format!("commit: {}", origin["commit"]["subject"].as_str().unwrap()),
        kind => kind.into(),
    }
}

/// One session. Each tool gives its call's id.
pub struct Agent<'a> {
    desk: &'a Desk,
    id: String,
    pub folder: PathBuf,
    transcript: PathBuf,
}

impl Agent<'_> {
    fn hook(&self, event: &str, mut payload: Value) {
        if self.desk.recording == Recording::Hooks {
            payload["session_id"] = json!(self.id);
            payload["cwd"] = json!(self.folder);
            payload["transcript_path"] = json!(self.transcript);
            self.desk.place.fire("claude", event, payload);
        }
    }

    fn row(&self, role: &str, content: Value, result: Value) {
        let at = Timestamp::from(self.desk.tick());
        let row = json!({
            "type": role, "uuid": at.0.to_string(), "sessionId": self.id, "cwd": self.folder, "timestamp": at,
            "message": {"role": role, "content": content}, "toolUseResult": result,
        });
        writeln!(fs::OpenOptions::new().append(true).open(&self.transcript).unwrap(), "{row}").unwrap();
    }

    pub fn ask(&self, prompt: &str) {
        self.hook("UserPromptSubmit", json!({"prompt": prompt}));
        self.row("user", prompt.into(), Value::Null);
    }

    pub fn stop(&self) {
        self.row("assistant", json!([{"type": "text", "text": "Done."}]), Value::Null);
        self.hook("Stop", json!({}));
    }

    /// `work` gives the text that the model is sent, and the tool's own result.
    fn call(&self, tool: &str, input: Value, work: impl FnOnce() -> (String, Value)) -> String {
        let id = format!("call{}", self.desk.next_id());
        self.row(
            "assistant",
            json!([{"type": "tool_use", "id": id, "name": tool, "input": input}]),
            Value::Null,
        );
        let mut event = json!({"tool_name": tool, "tool_input": input, "tool_use_id": id});
        self.hook("PreToolUse", event.clone());
        let (text, result) = work();
        event["tool_response"] = result.clone();
        self.hook("PostToolUse", event);
        self.row("user", json!([{"type": "tool_result", "tool_use_id": id, "content": text}]), result);
        id
    }

    pub fn read(&self, name: &str) -> String {
        let file = self.folder.join(name);
        let content = self.desk.place.read(&file);
        let text = (1..).zip(content.lines()).map(|(number, line)| format!("{number}\t{line}\n")).collect();
        let result = json!({"type": "text", "file": {"filePath": file, "content": content, "startLine": 1}});
        self.call("Read", json!({"file_path": file}), || (text, result))
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) -> String {
        let file = self.folder.join(name);
        self.call("Edit", json!({"file_path": file, "old_string": old, "new_string": new}), || {
            let before = self.desk.replace(&file, old, new);
            ("The file has been updated.".into(), json!({"filePath": file, "originalFile": before}))
        })
    }

    pub fn write(&self, name: &str, content: &str) -> String {
        let file = self.folder.join(name);
        self.call("Write", json!({"file_path": file, "content": content}), || {
            self.desk.dated(|_| self.desk.place.write(&file, content));
            ("The file has been written.".into(), json!({"filePath": file}))
        })
    }

    #[track_caller]
    pub fn bash(&self, command: &str) -> String {
        self.call("Bash", json!({"command": command}), || {
            let output = self.desk.shell(&self.folder, command);
            (output.clone(), json!({"stdout": output, "stderr": ""}))
        })
    }
}
