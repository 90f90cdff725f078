//! Bundles that are damaged or forged. Each is refused by name, and leaves nothing behind.

use super::*;

struct Trial {
    sound: Members,
    file: PathBuf,
    colleague: Place,
    _sender: Place,
}

impl Trial {
    fn new() -> Self {
        let (sender, colleague) = (sender(&[]), Place::with(&[("calc.py", "mine\n")]));
        colleague.ok(&["agentbisect", "snapshot"]);
        let file = export(&sender, &[]).0;
        Self { sound: Members::of(&file), file, colleague, _sender: sender }
    }

    #[track_caller]
    fn refuses_file(&self, words: &str) {
        let all = || self.colleague.sh("cd ..; find . | sort; find . -type f | sort | xargs cksum");
        let before = all();
        for folder in [".", "../new/folder"] {
            let ran =
                self.colleague.run(&["agentbisect", "bundle", "import", self.file.to_str().unwrap(), folder]);
            let error = ran.error();
            assert!(error.contains(words) && error.lines().count() == 2, "{error}");
        }
        assert_eq!(all(), before);
    }

    #[track_caller]
    fn refuses(&self, words: &str, damage: impl FnOnce(&mut Members)) {
        let mut members = self.sound.clone();
        damage(&mut members);
        members.write(&self.file);
        self.refuses_file(words);
    }

    /// With one more state, which makes these changes.
    #[track_caller]
    fn refuses_state(&self, words: &str, changes: Value) {
        self.refuses(words, |members| {
            members.forge_lines("states.jsonl", |states| states.push(json!({"changes": changes})))
        });
    }
}

#[test]
fn a_path_that_escapes_or_reaches_git_or_our_settings_is_refused() {
    let trial = Trial::new();
    for (path, words) in [
        ("../escaped", "leads outside"),
        ("/tmp/escaped", "leads outside"),
        (".git/hooks/pre-commit", "inside .git"),
        ("sub/.G\u{200c}IT/config", "inside .git"),
        (".AgentCov.toml", "own settings"),
        (".agent\u{feff}cov/store/store.db", "own settings"),
    ] {
        trial.refuses_state(words, json!([{"path": path, "content": 0}]));
        trial.refuses(words, |members| drop(members.0.insert(path.into(), Vec::new())));
    }
    trial.refuses("leads outside", |members| drop(members.0.insert(r"..\escaped".into(), Vec::new())));
    trial.refuses("leads outside", |members| {
        members.forge_lines("steps.jsonl", |steps| steps[1]["calls"][0]["reads"][0]["path"] = "../x".into());
    });
    let bare = ["HEAD", "config", "objects/x", "refs/x"].map(|path| json!({"path": path, "content": 0}));
    trial.refuses_state("would be a git repository", bare.into());
}

#[test]
fn a_link_that_may_lead_outside_is_refused() {
    let trial = Trial::new();
    for target in ["/etc", "..", "docs/../..", ".git/config"] {
        trial.refuses_state("may lead outside", json!([{"path": "link", "link": target}]));
    }
    trial.refuses_state(
        "may lead outside",
        json!([{"path": "here", "link": "."}, {"path": "up", "link": "here/.."}]),
    );
    trial.refuses_state(
        "both a folder",
        json!([{"path": "to", "link": "docs"}, {"path": "to/x", "content": 0}]),
    );

    let mut zip = zip::ZipWriter::new(File::create(&trial.file).unwrap());
    zip.add_symlink("manifest.json", "/etc/passwd", zip::write::SimpleFileOptions::default()).unwrap();
    zip.finish().unwrap();
    trial.refuses_file("is a link");
}

#[test]
fn a_wrong_hash_or_a_damaged_file_is_refused() {
    let trial = Trial::new();
    let whole = std::fs::read(&trial.file).unwrap();
    for (bytes, words) in
        [(&whole[..whole.len() / 2], "cut short"), (&whole[..0], "not a zip"), (b"<html>", "not a zip")]
    {
        std::fs::write(&trial.file, bytes).unwrap();
        trial.refuses_file(words);
    }
    let mut flipped = whole.clone();
    flipped[80] ^= 1;
    std::fs::write(&trial.file, flipped).unwrap();
    trial.refuses_file("contents.bin is damaged");
    for name in ["contents.bin", "steps.jsonl"] {
        trial.refuses("size and hash", |members| members.0.get_mut(name).unwrap()[9] ^= 1);
        trial.refuses(&format!("has no {name}"), |members| drop(members.0.remove(name)));
    }
}

#[test]
fn a_record_that_names_what_is_not_there_is_refused() {
    let trial = Trial::new();
    trial.refuses_state("no content 99", json!([{"path": "a", "content": 99}]));
    let edit_steps = |words, edit: fn(&mut Vec<Value>)| {
        trial.refuses(words, |members| members.forge_lines("steps.jsonl", edit))
    };
    edit_steps("no state 99", |steps| steps[4]["state"] = 99.into());
    edit_steps("out of order", |steps| steps[4]["state"] = 0.into());
    edit_steps("does not have", |steps| steps[1]["calls"][0]["reads"][0]["lines"] = json!([[1, u32::MAX]]));
    edit_steps("no steps", Vec::clear);
    trial.refuses("not safe", |members| {
        members.edit_manifest(|manifest| manifest["agent"] = "\x1b[2J".into())
    });
}

#[test]
fn a_bundle_that_would_expand_past_the_limits_is_refused() {
    let trial = Trial::new();
    trial.refuses("members would expand past", |members| {
        members.edit_manifest(|manifest| manifest["parts"]["contents.bin"]["bytes"] = (1_u64 << 40).into());
    });
    trial.refuses("size and hash", |members| {
        members.0.get_mut("contents.bin").unwrap().extend(vec![0; 1 << 20])
    });
    trial.refuses("larger than 64 MiB", |members| members.forge("contents.bin", vec![0xff; 4]));
    trial.refuses("files of a snapshot would expand", |members| {
        members.forge("contents.bin", [&(1_u32 << 20).to_be_bytes()[..], &vec![0; 1 << 20]].concat());
        let copies: Vec<_> = (0..2000).map(|n| json!({"path": n.to_string(), "content": 0})).collect();
        members.forge_lines("states.jsonl", |states| *states = vec![json!({"changes": copies})]);
    });
    trial.refuses("folders of its snapshots would expand", |members| {
        let file = |n: u32| json!({"changes": [{"path": format!("{n:0>250}"), "content": 0}]});
        members.forge_lines("states.jsonl", |states| states.extend((0..4000).map(file)));
    });
    trial.refuses_state("nested too deeply", json!([{"path": "a/".repeat(200) + "a", "content": 0}]));
}

#[test]
fn differences_that_do_not_fit_or_would_expand_past_the_limits_are_refused() {
    const SIZE: u32 = 256 << 10;
    let numbers = |numbers: &[u32]| Vec::from_iter(numbers.iter().flat_map(|number| number.to_be_bytes()));
    let whole = |size: u32| [numbers(&[size]), vec![0; size as usize]].concat();
    let difference = |size: u32, base: u8, pieces: &[u32]| {
        [numbers(&[size | 1 << 31]), vec![base], numbers(pieces)].concat()
    };
    let copy = difference(SIZE, 0, &[0, 0, SIZE]);
    let trial = Trial::new();
    for (words, contents) in [
        ("no base", [Vec::new(), copy.clone()]),
        ("no base", [whole(1000), difference(SIZE, 0, &[0, 0, 1000])]),
        ("no base", [whole(SIZE), difference(SIZE, 2, &[0, 0, SIZE])]),
        ("no base", [whole(SIZE), copy.repeat(33)]),
        ("does not fit", [whole(SIZE), difference(SIZE, 0, &[0, 1, SIZE])]),
        ("does not fit", [whole(SIZE), difference(SIZE, 0, &[0, 0, 0])]),
        ("does not fit", [whole(SIZE), difference(SIZE, 0, &[u32::MAX])]),
        ("does not fit", [whole(SIZE), difference(SIZE, 0, &[0, 0, 100, 0, 0, SIZE])]),
        ("cut short", [whole(SIZE), difference(SIZE, 0, &[0, 0, 100])]),
        ("past 16.00 GiB", [whole(SIZE), difference(64 << 20, 1, &[0, 0, SIZE].repeat(256)).repeat(256)]),
    ] {
        trial.refuses(words, |members| members.forge("contents.bin", contents.concat()));
    }
}

#[test]
fn a_newer_version_and_other_zip_files_are_told_apart() {
    let trial = Trial::new();
    trial.refuses("format 3, from a newer agentcov", |members| {
        members.edit_manifest(|manifest| *manifest = json!({"format": "agentbisect-bundle", "version": 3}));
    });
    for (name, words) in [
        (".agentbisect/current_session.json", "Python AgentBisect"),
        ("s.bisect.zip", "zip file around s.bisect.zip"),
        ("README.md", "not a bundle"),
    ] {
        trial.refuses(words, |members| members.0 = [(name.into(), Vec::new())].into());
    }
}
