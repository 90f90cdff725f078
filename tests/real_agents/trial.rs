//! One agent's run on a small project in a throw-away home, and what agentcov must say of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::model::{Model, OUTPUT_TOKENS};
use crate::{NEVER_SHOWN, RANGE, WRITES_THEN_FAILS};

/// Files that are only ever read, by name and length. No two of their lines are alike.
const READ_ONLY: [(&str, usize); 6] =
    [("rates", 60), ("zones", 30), ("big", 3000), ("hidden", 20), ("slow", 10), ("extras", 15)];

fn line(name: &str, number: usize) -> String {
    format!("{}_{number:04} = {number}  # entry {number} of the {name} table.", name.to_uppercase())
}

pub struct Trial {
    home: TempDir,
    pub agents: PathBuf,
    /// Whether our hooks are installed; otherwise there is only the transcript.
    live: bool,
    agent: &'static str,
    /// The revision for the read gate.
    pub required_read: Option<&'static str>,
}

impl Trial {
    pub fn new(agent: &'static str, live: bool) -> Self {
        let agents = std::env::var_os("REAL_AGENTS").expect("run these tests with tests/real_agents/run");
        let routes = fs::read_to_string("/proc/self/net/route").unwrap();
        assert!(routes.lines().count() <= 1, "agents are only run in a network namespace with no way out");
        let trial = Self {
            home: tempfile::tempdir().unwrap(),
            agents: Path::new(&agents).join("node_modules"),
            live,
            agent,
            required_read: None,
        };
        for (name, length) in READ_ONLY {
            trial.write(
                &format!("shop/{name}.py"),
                &(1..=length).map(|n| line(name, n) + "\n").collect::<String>(),
            );
        }
        trial.write("shop/calc.py", "def tax(n):\n    return n + 1\n");
        trial.write("shop/check.py", "from calc import tax\nassert tax(2) == 3, 'wrong tax'\n");
        trial.write("shop/windows.py", "FIRST = 1\r\nSECOND = 2\r\nTHIRD = 3\r\n");
        trial.write("shop/notes.txt", "keep this\ndrop this\nno newline here");
        trial.write("shop/.gitignore", "__pycache__/\n");
        trial.write("tmp/.keep", "");
        trial.write(".gitconfig", "[user]\nname = dev\nemail = dev@example.com\n");
        run(trial.command("sh").args(["-c", "git init -q && git add -A && git commit -qm start"]));
        if live {
            run(trial.command("agentcov").args(["hooks", "install", agent, "--user"]));
        }
        trial
    }

    pub fn write(&self, in_home: &str, text: &str) {
        let path = self.home.path().join(in_home);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn project(&self) -> PathBuf {
        self.home.path().join("shop")
    }

    pub fn command(&self, program: &str) -> Command {
        let ours = Path::new(env!("CARGO_BIN_EXE_agentcov")).parent().unwrap();
        let path = format!("{}:{}:/usr/bin:/bin", ours.display(), self.agents.join(".bin").display());
        let mut command = Command::new("timeout");
        command.args(["300", program]).current_dir(self.project()).stdin(Stdio::null()).env_clear();
        command.env("PATH", path).env("HOME", self.home.path()).env("LANG", "C.UTF-8");
        command.env("TMPDIR", self.home.path().join("tmp"));
        command.envs(self.required_read.map(|revision| ("AGENTCOV_REQUIRE_READ", revision)));
        command
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&run(self.command("agentbisect").args(arguments).arg("--json"))).unwrap()
    }

    /// `changed` lists the file that each changing step must have changed, in order.
    pub fn check(&self, model: &Model, changed: &[&str]) {
        if !self.live {
            run(self.command("agentcov").arg("backfill"));
        }
        let requests = model.requests();
        let sessions = self.json(&["sessions"]);
        // `claude plugin install` fires a hook too, for a session in which nothing happens.
        let worked = sessions["sessions"].as_array().unwrap().iter().filter(|session| session["steps"] != 0);
        let [session] = Vec::from_iter(worked)[..] else { panic!("not one session: {sessions}") };
        assert_eq!(session["agent"], self.agent);
        assert_eq!(session["tokens"]["output"], requests.len() as u64 * OUTPUT_TOKENS);
        self.check_each_call_is_one_step(model);
        assert_eq!(session["skipped_records"], 0);
        self.check_steps(changed);
        self.check_coverage(&requests.concat());

        let found = self.json(&["find", "python3 check.py"]);
        assert_eq!(found["culprit"]["step"]["files"][0], "calc.py", "{found:#}");
        assert!(found["culprit"]["patch"].as_str().unwrap().contains("+    return n - 1"), "{found:#}");
    }

    /// However many hooks told of a call, and whether or not the transcript did too.
    fn check_each_call_is_one_step(&self, model: &Model) {
        let listed = self.json(&["steps"]);
        let steps = listed["steps"].as_array().unwrap();
        for command in [RANGE, NEVER_SHOWN, WRITES_THEN_FAILS]
            .into_iter()
            .filter(|command| model.was_asked_to_run(command))
        {
            assert_eq!(
                steps.iter().filter(|step| step["summary"] == command).count(),
                1,
                "{command}: {listed:#}"
            );
        }
    }

    /// A replay that got one byte wrong would leave a last step for the difference from today's files.
    fn check_steps(&self, changed: &[&str]) {
        let listed = self.json(&["steps"]);
        let steps = listed["steps"].as_array().unwrap();
        let changing = steps.iter().filter(|step| step["number"] != 0 && step["files"][0].is_string());
        for step in changing.clone() {
            // Nothing in a transcript says how far a failed command got.
            let rebuilt = if step["files"][0] == "log.py" { "inferred" } else { "replayed" };
            assert_eq!(step["kind"], "call", "{step}");
            assert_eq!(step["state"], if self.live { "captured" } else { rebuilt }, "{step}");
        }
        assert_eq!(changing.map(|step| step["files"][0].as_str().unwrap()).collect::<Vec<_>>(), changed);
    }

    /// Exactly the lines that reached the model are credited, and each once.
    fn check_coverage(&self, sent: &str) {
        let report =
            fs::read_to_string(run(self.command("agentcov").args(["report", "--format", "lcov"])).trim())
                .unwrap();
        for (name, length) in READ_ONLY {
            let record =
                report.split("end_of_record").find(|record| record.contains(&format!("SF:{name}.py\n")));
            let counts = record.unwrap().lines().filter_map(|row| row.strip_prefix("DA:")?.split_once(','));
            let credited: BTreeSet<(usize, &str)> = counts
                .filter(|(_, count)| *count != "0")
                .map(|(number, count)| (number.parse().unwrap(), count))
                .collect();
            let starts = sent
                .match_indices(&line(name, 0)[..=name.len()])
                .map(|(at, _)| &sent[at..])
                .collect::<Vec<_>>();
            let whole = |text: &&str| {
                let number = text.get(name.len() + 1..name.len() + 5)?.parse().ok()?;
                text.starts_with(&line(name, number)).then_some((number, "1"))
            };
            let shown: BTreeSet<(usize, &str)> = starts.iter().filter_map(whole).collect();
            assert_eq!(
                credited.symmetric_difference(&shown).take(5).collect::<Vec<_>>(),
                [&(0, ""); 0],
                "{name}.py"
            );
            match name {
                "hidden" => assert!(shown.is_empty()),
                "big" => assert!((1..length).contains(&shown.len()), "the output was not truncated"),
                _ => assert!(!shown.is_empty(), "the agent did not read {name}.py"),
            }
        }
    }
}

impl Drop for Trial {
    /// What the agent wrote is the first thing to look at when a trial fails.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.home.disable_cleanup(true);
            eprintln!("the trial's home is kept in {}", self.home.path().display());
        }
    }
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout
}
