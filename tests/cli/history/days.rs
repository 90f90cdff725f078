//! Seeded working days whose truth is known: who wrote each line, and which change broke the test.
//!
//! A day is a few episodes, each another way for lines to be written or carried. `AGENTCOV_TEST_DAYS=100-140`
//! plays other days than the usual ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentcov::model::LineSet;

use super::desk::{Agent, Desk, Recording, author};

const FILES: usize = 3;
const SLOTS_PER_FILE: usize = 16;
const COMMIT: &str = "git add -A && git commit -q --allow-empty -m work";
const TEST: &str = "! grep -rq 'sign *= *-1' src";
const PERSON: &str = "a person";

type Episode = fn(&mut Day<'_>, bool);

/// These can hold the change that breaks the test.
const WORK: [(&str, Episode); 10] = [
    ("plain", |day, guilty| day.plain(guilty)),
    ("interleaved", |day, guilty| day.interleaved(guilty)),
    ("shell", |day, guilty| day.shell(guilty)),
    ("worktree", |day, guilty| day.worktree(guilty)),
    ("rebase", |day, guilty| day.rebase(guilty)),
    ("mailed", |day, guilty| day.mailed(guilty)),
    ("colleague", |day, guilty| day.colleague(guilty)),
    ("person", |day, guilty| day.person(guilty)),
    ("reverted twice", |day, guilty| day.reverted_twice(guilty)),
    ("parked", |day, guilty| day.parked(guilty)),
];
const CARRYING: [(&str, Episode); 5] = [
    ("abandoned", |day, _| day.abandoned()),
    ("format", |day, _| day.format()),
    ("rename", |day, _| day.rename()),
    ("split", |day, _| day.split()),
    ("squash", |day, _| day.squash()),
];

struct Day<'a> {
    desk: &'a Desk,
    random: fastrand::Rng,
    free_slots: Vec<usize>,
    /// For each feature, its call's id, `commit: SUBJECT` or `PERSON`.
    authors: BTreeMap<usize, String>,
    culprit: String,
    /// Calls that change lines without reading them.
    blind: Vec<String>,
    branches: usize,
}

/// A replacement in one file.
struct Change {
    file: String,
    old: String,
    new: String,
}

fn source(file: usize) -> String {
    let slots = file * SLOTS_PER_FILE..(file + 1) * SLOTS_PER_FILE;
    let function =
        |slot| format!("def price_{slot}(amount):\n    return amount + {slot}\n\n\n# slot {slot}.\n\n\n");
    let discount = "def discount(amount):\n    sign = 1\n    return amount - sign * amount // 10\n\n\n";
    [if file == 0 { discount } else { "" }, &slots.map(function).collect::<String>()].concat()
}

/// The names and texts of the source files in a worktree.
fn sources(folder: &Path) -> BTreeMap<String, String> {
    let read = |file: std::io::Result<std::fs::DirEntry>| {
        let file = file.unwrap();
        (format!("src/{}", file.file_name().to_str().unwrap()), std::fs::read_to_string(file.path()).unwrap())
    };
    std::fs::read_dir(folder.join("src")).unwrap().map(read).collect()
}

/// Replaces the line that has `part` in it, in whatever file and spacing it now is.
fn change(folder: &Path, part: &str, new: impl FnOnce(&str) -> String) -> Change {
    let (file, text) = sources(folder).into_iter().find(|(_, text)| text.contains(part)).unwrap();
    let old = format!("{}\n", text.lines().find(|line| line.contains(part)).unwrap());
    Change { file, new: new(&old), old }
}

fn bug(folder: &Path) -> Change {
    change(folder, "sign", |line| line.replace('1', "-1"))
}

impl Day<'_> {
    fn root(&self) -> PathBuf {
        self.desk.place.root.clone()
    }

    fn branch(&mut self) -> String {
        self.branches += 1;
        format!("topic{}", self.branches)
    }

    fn feature(&mut self, folder: &Path) -> (usize, Change) {
        let slot = self.free_slots.pop().unwrap();
        let text = format!("def feature_{slot}(order):\n    return describe(order, 'feature {slot}.')\n");
        (slot, change(folder, &format!("# slot {slot}."), |_| text))
    }

    fn work(&mut self, agent: &Agent<'_>, guilty: bool) {
        let (slot, Change { file, old, new }) = self.feature(&agent.folder);
        agent.read(&file);
        self.authors.insert(slot, agent.edit(&file, &old, &new));
        if guilty {
            let Change { file, old, new } = bug(&agent.folder);
            agent.read(&file);
            self.culprit = agent.edit(&file, &old, &new);
        }
    }

    fn work_by_hand(&mut self, folder: &Path, guilty: bool, who: &str) {
        let (slot, Change { file, old, new }) = self.feature(folder);
        self.desk.replace(&folder.join(file), &old, &new);
        self.authors.insert(slot, who.into());
        if guilty {
            let Change { file, old, new } = bug(folder);
            self.desk.replace(&folder.join(file), &old, &new);
            self.culprit = who.into();
        }
    }

    /// A session of committed work in `folder`.
    fn session(&mut self, folder: &Path, guilty: bool) {
        let agent = self.desk.agent_in(folder, "Add a feature, and commit it.");
        self.work(&agent, guilty);
        agent.bash(COMMIT);
        agent.stop();
    }

    /// Has the person or a new session run a command.
    fn anyone(&mut self, command: &str) {
        if self.random.bool() {
            self.desk.person(command);
        } else {
            let agent = self.desk.agent("Look after the branches.");
            agent.bash(command);
            agent.stop();
        }
    }

    fn plain(&mut self, guilty: bool) {
        let agent = self.desk.agent("Add a feature.");
        self.work(&agent, guilty);
        agent.stop();
    }

    fn interleaved(&mut self, guilty: bool) {
        let agents = [self.desk.agent("Do one half."), self.desk.agent("Do the other half.")];
        for turn in 0..3 {
            self.work(&agents[turn % 2], guilty && turn == 1);
        }
        agents.iter().for_each(Agent::stop);
    }

    fn shell(&mut self, guilty: bool) {
        let agent = self.desk.agent("Use the shell.");
        let (slot, Change { file, old, new }) = self.feature(&agent.folder);
        agent.bash(&format!("cat {file}"));
        let script = format!("s/{}/{}/", old.trim(), new.trim().replace('\n', "\\n"));
        self.authors.insert(slot, agent.bash(&format!("sed -i \"{script}\" {file}")));
        agent.read(&file);
        if guilty {
            let file = bug(&agent.folder).file;
            self.culprit = agent.bash(&format!("sed -i -E 's/(sign *= *)1/\\1-1/' {file}"));
            self.blind.push(self.culprit.clone());
            agent.read(&file);
        }
        agent.stop();
    }

    fn worktree(&mut self, guilty: bool) {
        let branch = self.branch();
        let folder = if self.random.bool() {
            self.root().join(".claude/worktrees")
        } else {
            self.desk.place.home.clone()
        };
        let folder = folder.join(&branch);
        self.desk.person(&format!("{COMMIT} && git worktree add -q -b {branch} {}", folder.display()));
        self.session(&folder, guilty);
        self.session(&self.root(), false);
        let ways = ["merge -q --no-edit", "merge -q --squash", "cherry-pick -n", "rebase -q"];
        let way = ways[self.random.usize(..ways.len())];
        self.anyone(&format!("git {way} {branch}"));
        self.desk.person(&format!("git worktree remove {} && git branch -qD {branch}", folder.display()));
    }

    fn rebase(&mut self, guilty: bool) {
        let branch = self.branch();
        self.desk.person(&format!("{COMMIT} && git switch -qc {branch}"));
        self.session(&self.root(), guilty);
        self.desk.person("git switch -q main");
        self.session(&self.root(), false);
        self.anyone(&format!("git rebase -q main {branch} && git switch -q main && git merge -q {branch}"));
    }

    fn mailed(&mut self, guilty: bool) {
        self.desk.person(COMMIT);
        self.session(&self.root(), guilty);
        self.desk.person("git format-patch -1 --stdout > ../mail && git reset -q --hard HEAD~");
        self.session(&self.root(), false);
        let command = if self.random.bool() {
            "git am -q ../mail"
        } else {
            "patch -sp1 --no-backup-if-mismatch < ../mail"
        };
        self.anyone(command);
    }

    fn colleague(&mut self, guilty: bool) {
        let name = self.branch();
        let clone = self.desk.place.home.join(&name);
        self.desk.person(&format!("{COMMIT} && git clone -q . {}", clone.display()));
        self.work_by_hand(&clone, guilty, &format!("commit: {name}"));
        self.desk.shell(&clone, &format!("git commit -qam {name}"));
        self.session(&self.root(), false);
        let way = if self.random.bool() { "--rebase" } else { "--no-rebase" };
        self.anyone(&format!("git pull -q --no-edit {way} {} main", clone.display()));
    }

    fn person(&mut self, guilty: bool) {
        let agent = self.desk.agent("Add a feature.");
        self.work(&agent, false);
        agent.stop();
        self.work_by_hand(&self.root(), guilty, PERSON);
        agent.ask("I changed something. Go on.");
        agent.bash("git log --oneline -1");
        self.work(&agent, false);
        agent.stop();
    }

    fn reverted_twice(&mut self, guilty: bool) {
        self.desk.person(COMMIT);
        self.session(&self.root(), guilty);
        self.anyone("git revert --no-edit HEAD");
        self.anyone("git revert --no-edit HEAD");
    }

    fn parked(&mut self, guilty: bool) {
        self.desk.person(COMMIT);
        self.plain(guilty);
        self.anyone("git stash -q");
        self.session(&self.root(), false);
        self.anyone("git stash pop -q");
    }

    fn abandoned(&mut self) {
        let branch = self.branch();
        self.desk.person(&format!("{COMMIT} && git switch -qc {branch}"));
        let kept = self.authors.clone();
        self.session(&self.root(), false);
        self.authors = kept;
        self.anyone("git switch -q main");
    }

    fn format(&mut self) {
        self.desk.place.write("../format", "sed -i \"s/^    /\t/; s/'/\\\"/g; s/, /,/\" src/*");
        self.anyone("sh ../format");
    }

    fn rename(&mut self) {
        let (file, name) = (bug(&self.root()).file, self.branch());
        self.anyone(&format!("mv {file} src/{name}.py"));
    }

    fn split(&mut self) {
        let (agent, file, name) =
            (self.desk.agent("Give it a module."), bug(&self.root()).file, self.branch());
        let text = self.desk.place.read(&file);
        let function: String =
            text[text.find("def discount").unwrap()..].split_inclusive('\n').take(3).collect();
        agent.read(&file);
        agent.write(&format!("src/{name}.py"), &format!("import math\n\n\n{function}"));
        agent.edit(&file, &function, &format!("from {name} import discount\n"));
        agent.stop();
    }

    fn squash(&mut self) {
        self.desk.person(COMMIT);
        self.session(&self.root(), false);
        self.session(&self.root(), false);
        self.anyone("git reset -q --soft HEAD~2 && git commit -qm squashed");
    }

    /// The file and line of each feature.
    fn features(&self) -> BTreeMap<usize, (String, usize)> {
        let mut found = BTreeMap::new();
        for (file, text) in sources(&self.root()) {
            for (index, line) in text.lines().enumerate() {
                let slot = line
                    .split_once("feature ")
                    .map(|(_, rest)| rest.split('.').next().unwrap().parse().unwrap());
                found.extend(slot.map(|slot| (slot, (file.clone(), index))));
            }
        }
        found
    }
}

/// A person's edit is `outside`, or of their commit when nothing saw it before that.
fn agrees(truth: &str, answer: &str) -> bool {
    truth == answer || truth == PERSON && ["outside", "commit: work"].contains(&answer)
}

/// The wrong answers of one day. From transcripts alone, saying that it does not know is not wrong.
fn play(recording: Recording, seed: u32) -> Vec<String> {
    let texts: Vec<_> = (0..FILES).map(|file| (format!("src/part{file}.py"), source(file))).collect();
    let files: Vec<_> = texts.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let desk = &Desk::new(recording, &[&files[..], &[(".gitignore", ".claude/\n")]].concat());
    let mut random = fastrand::Rng::with_seed(seed.into());
    let mut free_slots: Vec<_> = (0..FILES * SLOTS_PER_FILE).collect();
    random.shuffle(&mut free_slots);
    // Consecutive seeds go through every episode.
    let turn = seed as usize;
    let mut episodes = vec![(WORK[turn % WORK.len()], true), (CARRYING[turn % CARRYING.len()], false)];
    episodes.extend([
        (WORK[random.usize(..WORK.len())], false),
        (CARRYING[random.usize(..CARRYING.len())], false),
    ]);
    random.shuffle(&mut episodes);
    let (authors, culprit, blind) = Default::default();
    let mut day = Day { desk, random, free_slots, authors, culprit, blind, branches: 0 };
    day.plain(false);
    episodes.iter().for_each(|((_, episode), guilty)| episode(&mut day, *guilty));
    day.plain(false);
    desk.catch_up();

    let (mut wrong, features) = (Vec::new(), day.features());
    let may_not_know = recording == Recording::Transcripts;
    assert!(features.keys().eq(day.authors.keys()));
    let blamed: BTreeMap<_, _> =
        sources(&day.root()).into_keys().map(|file| (file.clone(), desk.authors(&file))).collect();
    for (slot, (file, index)) in &features {
        let (truth, answer) = (&day.authors[slot], &blamed[file][*index]);
        let admits_doubt = may_not_know && answer == "unknown" && !truth.starts_with("call");
        if !agrees(truth, answer) && !admits_doubt {
            wrong.push(format!("{file}:{} is by {truth}, not {answer}", index + 1));
        }
    }
    for (file, text) in sources(&day.root()) {
        let old = text.lines().zip(&blamed[&file]).filter(|(line, _)| line.contains("amount"));
        wrong.extend(
            old.filter(|(_, by)| *by != "commit: start").map(|(line, by)| format!("{line:?} is not by {by}")),
        );
    }
    for edit in desk.place.json(&["agentcov", "blind-edits", "--json"])["edits"].as_array().unwrap() {
        if !day.blind.iter().any(|call| edit["step"]["tool_use_id"] == *call) {
            wrong.push(format!("{} is not blind", edit["step"]["summary"]));
        }
    }

    let found: serde_json::Value =
        serde_json::from_str(&desk.place.run(&["agentcov", "find", TEST, "--json"]).stdout).unwrap();
    let answer = found["culprit"].get("origin").map_or("unknown".into(), author);
    let admits_doubt = may_not_know && found["classification"] != "CONFIRMED_FIRST_REGRESSION";
    if !agrees(&day.culprit, &answer) && !admits_doubt {
        wrong.push(format!("{} broke it, not {answer} ({})", day.culprit, found["classification"]));
    }
    let before = desk.place.contents();
    let is_sound = match desk.place.run(&["agentcov", "revert"]).code {
        0 => desk.place.run(&["bash", "-c", TEST]).code == 0 && day.features() == features,
        _ => may_not_know && desk.place.contents() == before,
    };
    if !is_sound {
        wrong.push("revert did not undo just the break".into());
    }

    let story: Vec<_> = episodes
        .iter()
        .map(|((name, _), guilty)| format!("{name}{}", if *guilty { "*" } else { "" }))
        .collect();
    wrong.iter().take(3).map(|fault| format!("day {seed} [{}]: {fault}", story.join(", "))).collect()
}

fn play_days(recording: Recording) {
    let seeds = std::env::var("AGENTCOV_TEST_DAYS")
        .map_or(LineSet::span(1, WORK.len() as u32), |days| days.parse().unwrap());
    let wrong: Vec<_> = seeds.lines().flat_map(|seed| play(recording, seed)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn with_hooks_every_answer_is_right() {
    play_days(Recording::Hooks);
}

#[test]
fn from_transcripts_no_answer_is_wrong() {
    play_days(Recording::Transcripts);
}
