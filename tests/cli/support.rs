//! A throw-away home with one project in it, and an environment that sees only that home.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

pub struct Place {
    _scratch: tempfile::TempDir,
    pub home: PathBuf,
    pub root: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Standard output, after checking the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, code, "{self:?}");
        self.stdout
    }

    /// Standard error, after checking that the command failed with exit code 2.
    #[track_caller]
    pub fn error(self) -> String {
        assert_eq!(self.code, 2, "{self:?}");
        self.stderr
    }
}

impl Place {
    /// With an empty project, not under git.
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let root = home.join("shop");
        fs::create_dir(&root).unwrap();
        let git =
            "[user]\nname = dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n";
        fs::write(home.join(".gitconfig"), git).unwrap();
        Self { _scratch: scratch, home, root }
    }

    /// With `files` committed long ago.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let place = Self::new();
        files.iter().for_each(|(name, content)| place.write(name, content));
        place.sh("export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; git init -q && git add -A && git commit -q --allow-empty -m start");
        place
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_agentcov")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.root).env_clear();
        command.env("HOME", &self.home).env("TMPDIR", &self.home).env("PATH", path);
        command.env("LANG", "C.UTF-8").env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    pub fn finish(command: &mut Command, input: &[u8]) -> Ran {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).ok();
        let done = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: done.status.code().unwrap_or(-1), stdout, stderr }
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        Self::finish(&mut self.command(words), b"")
    }

    /// Runs a command, and gives all that the user would see, for `insta::assert_snapshot!`.
    pub fn shown(&self, words: &[&str]) -> String {
        self.show(self.run(words))
    }

    /// Both output streams and the exit code, with what varies between runs replaced.
    pub fn show(&self, Ran { code, stdout, stderr }: Ran) -> String {
        let mut text = stdout;
        if !stderr.is_empty() {
            text += &format!("--- stderr\n{stderr}");
        }
        if code != 0 {
            text += &format!("--- exit {code}\n");
        }
        self.stable(&text)
    }

    /// Replaces the throw-away home with `~`, and times and durations with placeholders.
    pub fn stable(&self, text: &str) -> String {
        static VARYING: LazyLock<[(Regex, &str); 2]> = LazyLock::new(|| {
            [
                (r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(:[0-9.]+Z?)?", "[time]"),
                (r"(?-u:\b)[0-9]+(\.[0-9]+)? ?m?s(?-u:\b)", "[duration]"),
            ]
            .map(|(pattern, placeholder)| (Regex::new(pattern).unwrap(), placeholder))
        });
        let text = text.replace(self.home.to_str().unwrap(), "~");
        VARYING
            .iter()
            .fold(text, |text, (pattern, placeholder)| pattern.replace_all(&text, *placeholder).into())
    }

    #[track_caller]
    pub fn ok(&self, words: &[&str]) -> String {
        self.run(words).exits(0)
    }

    #[track_caller]
    pub fn json(&self, words: &[&str]) -> Value {
        serde_json::from_str(&self.ok(words)).unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.ok(&["sh", "-ec", script])
    }

    /// `name` is relative to the project, or absolute.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    /// The mode and bytes of each of the user's files, and the target of each link.
    pub fn contents(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let is_ours = |name: &str| [".git", ".agentcov", "AGENT_FORK_PROMPT.md"].contains(&name);
        let all = walkdir::WalkDir::new(&self.root).into_iter();
        all.filter_entry(|found| !is_ours(&found.file_name().to_string_lossy()))
            .map(Result::unwrap)
            .filter(|found| !found.file_type().is_dir())
            .map(|found| {
                let link =
                    fs::read_link(found.path()).map(|target| target.into_os_string().into_encoded_bytes());
                let content = link.or_else(|_| fs::read(found.path())).unwrap();
                let name = found.path().strip_prefix(&self.root).unwrap().to_owned();
                (name, (found.metadata().unwrap().permissions().mode(), content))
            })
            .collect()
    }

    /// Fires an agent's hook. The payload gets a session and a folder unless it has them.
    #[track_caller]
    pub fn fire(&self, agent: &str, event: &str, payload: Value) {
        let mut whole = json!({"session_id": "s1", "cwd": self.root, "hook_event_name": event});
        whole.as_object_mut().unwrap().extend(payload.as_object().unwrap().clone());
        let ran = Self::finish(
            &mut self.command(&[&format!("agentcov-{agent}-hook")]),
            whole.to_string().as_bytes(),
        );
        assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (0, "", ""));
    }

    pub fn start_session(&self) {
        self.fire("codex", "SessionStart", json!({}));
    }

    /// Really runs `command`, between the hooks that Codex would fire.
    pub fn shell_call(&self, id: &str, command: &str) {
        let mut call = json!({"tool_name": "Bash", "tool_use_id": id, "tool_input": {"command": command}});
        self.fire("codex", "PreToolUse", call.clone());
        let ran = self.run(&["bash", "-c", command]);
        call["tool_response"] = (ran.stdout + &ran.stderr).into();
        self.fire("codex", "PostToolUse", call);
    }

    /// The snapshot store's file for a content that is in no pack.
    pub fn loose_object(&self, content: &str) -> PathBuf {
        let id = self.sh(&format!("printf '{content}' | git hash-object --stdin"));
        self.root.join(".agentcov/store/shadow_git/objects").join(&id[..2]).join(id[2..].trim())
    }

    /// Changes the database behind the programs' back, to reach what would take days or a fault.
    pub fn sql(&self, script: &str) {
        let database = rusqlite::Connection::open(self.root.join(".agentcov/store/store.db"));
        database.unwrap().execute_batch(script).unwrap();
    }

    /// The steps of the default session.
    pub fn steps(&self) -> Vec<Value> {
        self.json(&["agentbisect", "steps", "--json"])["steps"].as_array().unwrap().clone()
    }

    /// For each step that changed files, its call's id (else its kind) and those files.
    pub fn changes(&self) -> Vec<String> {
        let describe = |step: &Value| {
            let files: Vec<_> =
                step["files"].as_array().unwrap().iter().map(|file| file.as_str().unwrap()).collect();
            let who = step["tool_use_id"].as_str().or(step["kind"].as_str()).unwrap();
            (!files.is_empty()).then(|| format!("{who}: {}", files.join(" ")))
        };
        self.steps().iter().filter_map(describe).collect()
    }
}

/// Lines that are all different, here and from those made with another name.
pub fn numbered(name: &str, count: u32) -> String {
    (1..=count).map(|line| format!("{name}_{line} = 'line {line} of {name}'\n")).collect()
}

/// Waits for what another process is to bring about.
#[track_caller]
pub fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(25));
    assert!((0..4800).any(|_| is_so() || (pause(), false).1), "it never came about that {what}");
}
