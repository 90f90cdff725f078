//! `bundle export` and `bundle import`.

mod refusals;
mod secrets;
mod sharing;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::Place;

const GOOD: &str = "def total(a, b):\n    return a + b\n";
const CHECK: &str = "from calc import total\nassert total(2, 3) == 5\n";
const TEST: &str = "python3 check.py";

/// A session of four calls, of which the third breaks the test. `files` are there from the start.
fn sender(files: &[(&str, &str)]) -> Place {
    let place = Place::with(&[&[("calc.py", GOOD), ("check.py", CHECK)], files].concat());
    place.start_session();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "tidy the sums"}));
    place.shell_call("read", "cat calc.py");
    place.shell_call("note", "mkdir docs && echo hello > docs/a.txt");
    place.shell_call("break", "printf 'def total(a, b):\\n    return a - b\\n' > calc.py");
    place.shell_call("move", "mv docs/a.txt docs/b.txt");
    place
}

fn export(place: &Place, flags: &[&str]) -> (PathBuf, Value) {
    let told = place
        .json(&[&["agentbisect", "bundle", "export", "--json", "-o", "../s.bisect.zip"], flags].concat());
    (place.home.join("s.bisect.zip"), told)
}

fn import(place: &Place, bundle: &Path) -> Value {
    place.json(&["agentbisect", "bundle", "import", "--json", bundle.to_str().unwrap()])
}

fn find(place: &Place, command: &str, flags: &[&str]) -> Value {
    place.json(&[&["agentbisect", "find", command, "--json"], flags].concat())
}

#[derive(Clone)]
pub struct Members(pub BTreeMap<String, Vec<u8>>);

impl Members {
    pub fn of(bundle: &Path) -> Self {
        let mut zip = zip::ZipArchive::new(File::open(bundle).unwrap()).unwrap();
        let member = |index| {
            let (mut member, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
            member.read_to_end(&mut bytes).unwrap();
            (member.name().unwrap().into_owned(), bytes)
        };
        Self((0..7).map(member).collect())
    }

    fn edit_manifest(&mut self, edit: impl FnOnce(&mut Value)) {
        let mut manifest = serde_json::from_slice(&self.0["manifest.json"]).unwrap();
        edit(&mut manifest);
        self.0.insert("manifest.json".into(), manifest.to_string().into());
    }

    /// Replaces a member and its hash, as a forger would.
    fn forge(&mut self, name: &str, bytes: Vec<u8>) {
        let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
        hasher.update(&bytes);
        let part = json!({"bytes": bytes.len(), "sha256": hasher.try_finalize().unwrap().to_string()});
        self.edit_manifest(|manifest| manifest["parts"][name] = part);
        self.0.insert(name.into(), bytes);
    }

    fn forge_lines(&mut self, name: &str, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut lines =
            serde_json::Deserializer::from_slice(&self.0[name]).into_iter().map(Result::unwrap).collect();
        edit(&mut lines);
        self.forge(name, lines.iter().flat_map(|line| format!("{line}\n").into_bytes()).collect());
    }

    fn write(&self, file: &Path) {
        let mut zip = zip::ZipWriter::new(File::create(file).unwrap());
        for (name, bytes) in &self.0 {
            zip.start_file(name, zip::write::SimpleFileOptions::default().compression_level(Some(1)))
                .unwrap();
            zip.write_all(bytes).unwrap();
        }
        zip.finish().unwrap();
    }
}
