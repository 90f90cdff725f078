//! The parsers that read files, and all that then happens to what they read.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentcov::agents::AGENTS;
use agentcov::app::backfill::Selection;
use agentcov::app::bundle::ExportOptions;
use agentcov::app::coverage::Query;
use agentcov::app::reports::Format;
use agentcov::app::{self, Workspace};
use agentcov::bundle::{ValidBundle, format};
use agentcov::model::{Event, Source};
use serde_json::json;

use crate::calls::{SOURCE, follow};
use crate::{BETWEEN, pieces};

static SCRATCH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::temp_dir().join(format!("agentcov-fuzz-{}", std::process::id())));

/// An empty folder, which goes again when this is dropped.
struct Scratch;

impl Scratch {
    fn write(&self, name: &str, content: &[u8]) -> PathBuf {
        let file = SCRATCH.join(name);
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, content)).unwrap();
        file
    }

    fn project(&self) -> PathBuf {
        for name in ["a.py", "README.md", "shop/pricing.py", "shop/auth.py"] {
            self.write(&format!("shop/{name}"), SOURCE);
        }
        SCRATCH.join("shop")
    }

    /// Each piece of the input is a file: a first line that picks its name, and then its content.
    /// Gives the first.
    fn transcripts(&self, input: &[u8]) -> PathBuf {
        const NAMES: &[&str] = &[
            "s.jsonl",
            "s.json",
            "s.txt",
            "s.messages.json",
            "s/subagents/agent-a.jsonl",
            "api_conversation_history.json",
            "ui_messages.json",
            "base_state.json",
            "events/event-0.json",
            "events/event-1.json",
            "events/event-2.json",
        ];
        let write = |file: &[u8]| {
            let mut parts = file.splitn(2, |&byte| byte == b'\n');
            let (name, content) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            let name = NAMES.iter().find(|known| known.as_bytes() == name).unwrap_or(&NAMES[0]);
            self.write(&format!("home/of/the/agent/1/{name}"), content)
        };
        input.split(|&byte| byte == BETWEEN).take(8).map(write).collect::<Vec<_>>().swap_remove(0)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&*SCRATCH).ok();
    }
}

/// Files that may be any agent's transcript.
pub fn transcript(input: &[u8]) {
    let scratch = Scratch;
    let file = scratch.transcripts(input);
    for agent in AGENTS {
        for transcript in agent.identify(&file).into_iter().flatten().take(4) {
            let Ok(reading) = agent.read(&transcript, None) else { continue };
            for activity in &reading.activity {
                if let Event::Call(call) = &activity.event {
                    follow(call, SOURCE);
                }
            }
            agent.read(&transcript, Some(&reading.cursor)).ok();
        }
    }
}

/// The same, replayed into a project.
pub fn backfill(input: &[u8]) {
    let scratch = Scratch;
    let selection = Selection { agent: None, paths: vec![scratch.transcripts(input)], session_id: None };
    if let Ok((mut workspace, _)) = app::backfill::backfill(&scratch.project(), &selection, |_, _| {}) {
        use_record(&mut workspace);
    }
}

/// Lines of the inbox.
pub fn inbox(input: &[u8]) {
    let scratch = Scratch;
    // A payload may name a transcript, which is any file of this machine.
    let input =
        String::from_utf8_lossy(input).replace("/home/dev/shop", &scratch.project().to_string_lossy());
    Workspace::open(&scratch.project()).unwrap();
    scratch
        .write("shop/.agentcov/store/inbox/open.jsonl", input.replace("transcript_path", "other").as_bytes());
    use_record(&mut Workspace::open(&scratch.project()).unwrap());
}

/// Another tool's `events.jsonl`, and the same as a list for `import`.
pub fn events(input: &[u8]) {
    let scratch = Scratch;
    let mut workspace = Workspace::open(&scratch.project()).unwrap();
    scratch.write("shop/.agentcov/events.jsonl", input);
    app::events::import(&workspace, &scratch.write("list.json", input)).ok();
    use_record(&mut workspace);
}

/// The bytes of a zip file.
pub fn archive(input: &[u8]) {
    ValidBundle::open(&Scratch.write("s.bisect.zip", input)).ok();
}

/// The members of a bundle, in the order of `format::PARTS`. They get a manifest with the right hashes.
pub fn bundle(input: &[u8]) {
    let (scratch, mut parts) = (Scratch, serde_json::Map::new());
    for (name, bytes) in format::PARTS.into_iter().zip(pieces::<6>(input)) {
        let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
        hasher.update(bytes);
        parts.insert(
            name.into(),
            json!({"bytes": bytes.len(), "sha256": hasher.try_finalize().unwrap().to_string()}),
        );
        scratch.write(&format!("bundle/{name}"), bytes);
    }
    let manifest = json!({
        "format": format::FORMAT, "version": 1, "written_by": "", "session": "s", "agent": "codex", "left_out": [], "parts": parts,
    });
    scratch.write("bundle/manifest.json", manifest.to_string().as_bytes());
    let (bundle, target) = (SCRATCH.join("bundle"), SCRATCH.join("new"));
    if ValidBundle::open(&bundle).is_ok() {
        app::bundle::import(&bundle, &target).expect("what passes the check can be imported");
        assert_eq!(SCRATCH.read_dir().unwrap().count(), 2);
        assert_links_stay_in(&target.canonicalize().unwrap(), &target);
        use_record(&mut Workspace::open(&target).unwrap());
    }
}

fn assert_links_stay_in(top: &Path, folder: &Path) {
    for entry in folder.read_dir().unwrap().flatten() {
        assert!(entry.path().canonicalize().ok().is_none_or(|real| real.starts_with(top)));
        if entry.file_type().unwrap().is_dir() {
            assert_links_stay_in(top, &entry.path());
        }
    }
}

/// Whatever got into the store must leave every command working.
fn use_record(workspace: &mut Workspace) {
    let everything = Query::default();
    for format in [Format::Json(agentcov::report::json::Detail::Bounded), Format::Html(Default::default())] {
        app::reports::write(workspace, &everything, format, Some(".agentcov/report.html".as_ref())).unwrap();
    }
    app::blind_edits::blind_edits(workspace, &everything, true).unwrap();
    if let Some(session) = app::sessions::sessions(workspace, &Default::default())
        .unwrap()
        .sessions
        .pop()
        .map(|listed| listed.session)
    {
        serde_json::to_vec(&app::history::steps(workspace, Some(&session.id.0)).unwrap()).unwrap();
        if session.source == Source::Recorded {
            let output = Some(SCRATCH.join("out.bisect.zip"));
            app::bundle::export(
                workspace,
                &ExportOptions { session: Some(session.id.0), output, ..Default::default() },
            )
            .unwrap();
        }
    }
}
