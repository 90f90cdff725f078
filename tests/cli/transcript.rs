//! Writes a Claude Code transcript of work that is really done, and notes the true files after each
//! call. Its clock, which commits share, runs in the past.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use agentcov::model::Timestamp;
use serde_json::{Value, json};

use crate::support::Place;

pub struct Transcript<'a> {
    place: &'a Place,
    pub id: String,
    pub path: PathBuf,
    /// The project's folder as the transcript gives it.
    pub cwd: String,
    /// The folder in which the work is really done.
    pub folder: PathBuf,
    clock: Rc<Cell<Timestamp>>,
    truth: RefCell<Vec<(String, String)>>,
}

impl<'a> Transcript<'a> {
    pub fn new(place: &'a Place, id: &str) -> Self {
        let cwd = place.root.to_str().unwrap().to_owned();
        let slug = cwd.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let path = place.home.join(format!(".claude/projects/{slug}/{id}.jsonl"));
        place.write(&path, "");
        place.sh("git init -q --bare ~/truth");
        let clock = Rc::new(Cell::new(Timestamp::parse("2024-03-01T10:00:00Z").unwrap()));
        Self { place, id: id.into(), path, cwd, folder: place.root.clone(), clock, truth: RefCell::default() }
    }

    /// Another session, on the same clock.
    pub fn beside(&self, id: &str) -> Self {
        Self { clock: self.clock.clone(), ..Self::new(self.place, id) }
    }

    /// Goes on in another folder on this machine.
    pub fn move_to(&mut self, folder: PathBuf) {
        self.cwd = folder.to_str().unwrap().into();
        self.folder = folder;
    }

    fn tick(&self) -> Timestamp {
        self.clock.set(self.clock.get().plus_seconds(10));
        self.clock.get()
    }

    fn row(&self, kind: &str, message: Value) {
        self.row_with(kind, "message", message);
    }

    fn row_with(&self, kind: &str, key: &str, value: Value) {
        let at = self.tick();
        let row = json!({"type": kind, "uuid": at.0.to_string(), "sessionId": self.id, "cwd": self.cwd, "timestamp": at, key: value});
        self.append(&format!("{row}\n"));
    }

    /// Content that reaches the model without a call.
    pub fn attachment(&self, attachment: Value) {
        self.row_with("attachment", "attachment", attachment);
    }

    pub fn append(&self, text: &str) {
        std::fs::OpenOptions::new()
            .append(true)
            .open(&self.path)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    pub fn prompt(&self, text: &str) -> &Self {
        self.row("user", json!({"role": "user", "content": text}));
        self
    }

    /// Runs a command that the transcript does not show. `$NOW` is the clock's time.
    pub fn person(&self, script: &str) -> String {
        let now = self.tick();
        self.place.sh(&format!(
            "export NOW={now} GIT_AUTHOR_DATE={now} GIT_COMMITTER_DATE={now}; exec 2>&1; cd '{}'; {script}",
            self.folder.display()
        ))
    }

    /// `act` does the call's work, and gives what the model is sent.
    pub fn call(&self, id: &str, tool: &str, input: Value, act: impl FnOnce() -> String) -> &Self {
        let call = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
        let usage = json!({"input_tokens": 10, "output_tokens": 3});
        self.row(
            "assistant",
            json!({"id": format!("reply-{id}"), "role": "assistant", "content": [call], "usage": usage}),
        );
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": act()});
        self.row("user", json!({"role": "user", "content": [result]}));
        let tree = self.place.sh(&format!(
            "cd '{}'; export GIT_DIR=~/truth GIT_WORK_TREE=.; git add -A; git write-tree",
            self.folder.display()
        ));
        self.truth.borrow_mut().push((id.into(), tree.trim().into()));
        self
    }

    pub fn bash(&self, id: &str, command: &str) -> &Self {
        self.call(id, "Bash", json!({"command": command}), || self.person(command))
    }

    pub fn read(&self, id: &str, file: &str) -> &Self {
        self.call(id, "Read", json!({"file_path": format!("{}/{file}", self.cwd)}), || {
            self.place
                .read(self.folder.join(file))
                .lines()
                .zip(1..)
                .map(|(line, number)| format!("{number}\t{line}\n"))
                .collect()
        })
    }

    pub fn edit(&self, id: &str, file: &str, old: &str, new: &str) -> &Self {
        let input =
            json!({"file_path": format!("{}/{file}", self.cwd), "old_string": old, "new_string": new});
        self.call(id, "Edit", input, || {
            let content = self.place.read(self.folder.join(file));
            assert_eq!(content.matches(old).count(), 1);
            self.place.write(self.folder.join(file), content.replace(old, new));
            "The file has been updated successfully.".into()
        })
    }

    pub fn backfill(&self) -> String {
        self.place.ok(&["agentbisect", "backfill", "--session-id", &self.id])
    }

    /// The calls whose rebuilt files are not the true ones. None of them may be labelled `replayed`.
    #[track_caller]
    pub fn wrong_states(&self) -> Vec<String> {
        let steps = self.place.json(&["agentbisect", "steps", "--json", "--session", &self.id]);
        let is_wrong = |(id, tree): &&(String, String)| {
            let step =
                steps["steps"].as_array().unwrap().iter().find(|step| step["tool_use_id"] == *id).unwrap();
            assert!(step["tree"] == *tree || step["state"] != "replayed", "{step}");
            step["tree"] != *tree
        };
        self.truth.borrow().iter().filter(is_wrong).map(|(id, _)| id.clone()).collect()
    }

    #[track_caller]
    pub fn is_rebuilt_exactly(&self) {
        self.backfill();
        assert_eq!(self.wrong_states(), [""; 0], "{:?}", self.place.changes());
    }
}
