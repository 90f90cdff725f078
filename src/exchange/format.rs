//! The layout of an export: one JSON document, compressed with gzip. It only gains optional fields.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::model::{AccessKind, Cause, Confidence, RelPath, StateQuality, StepKind, TestRun, hinted};

const FORMAT: &str = "agentcov-export";
const VERSION: u32 = 1;

pub const MAX_JSON_BYTES: u64 = 256 << 20;
pub const MAX_STEPS: usize = 1_000_000;
pub const MAX_LINES_IN_A_FILE: usize = 1_000_000;
/// Of all versions together, once they are rebuilt.
pub const MAX_REBUILT_BYTES: usize = 2 << 30;
/// For each prompt, label and name.
pub const MAX_TEXT_COLUMNS: usize = 2000;

#[derive(Serialize, Deserialize)]
pub struct Export {
    format: String,
    version: u32,
    pub files: Vec<File>,
    pub sessions: Vec<Session>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: RelPath,
    /// Each is given as its difference from the one before, and the first from an empty file.
    pub versions: Vec<Vec<Hunk>>,
}

/// How many lines of the version before are kept, how many after those are dropped, and the hashes of
/// the lines that take their place, in base64. Whatever is left after the last hunk is kept.
#[derive(Serialize, Deserialize)]
pub struct Hunk(pub u32, pub u32, pub String);

/// Times are nanoseconds since the Unix epoch. Files, versions and prompts are named by their indices.
#[derive(Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub agent: String,
    pub prompts: Vec<Prompt>,
    pub usage: Vec<Usage>,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Prompt {
    pub subagent: Option<String>,
    pub text: String,
    pub first_at: i64,
    pub last_at: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub model: Option<String>,
    pub input: u64,
    pub output: u64,
    pub cached: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    pub at: i64,
    pub began: Option<i64>,
    pub writes_unnamed: bool,
    pub state: StateQuality,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub file: u32,
    /// `None` when the file is gone.
    pub version: Option<u32>,
    pub cause: Cause,
    /// For a guess, the earliest time at which it can have been made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<i64>,
    /// A command laid some lines out anew. That can be seen only with their earlier text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reformats: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: Option<String>,
    pub tool: String,
    /// The programs that it ran, or the files that it named. Never its whole text.
    pub label: String,
    pub subagent: Option<String>,
    pub prompt: Option<u32>,
    pub task: Option<u32>,
    pub accesses: Vec<Access>,
    /// It may have shown lines that could not be placed: in these files, or in any for `None`.
    pub unplaced: Vec<Option<RelPath>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestRun>,
}

#[derive(Serialize, Deserialize)]
pub struct Access {
    pub file: u32,
    pub version: u32,
    pub kind: AccessKind,
    pub confidence: Confidence,
    pub lines: Vec<(u32, u32)>,
}

/// Whether a file that begins with these bytes is meant as an export.
pub fn is_export(start: &[u8]) -> bool {
    start.starts_with(&[0x1f, 0x8b])
}

impl Export {
    pub fn new(files: Vec<File>, sessions: Vec<Session>) -> Self {
        Self { format: FORMAT.into(), version: VERSION, files, sessions }
    }

    pub fn write(&self, out: impl Write) -> Result<()> {
        let json = serde_json::to_vec(self)?;
        if json.len() as u64 > MAX_JSON_BYTES || self.step_count() > MAX_STEPS {
            return Err(hinted("these sessions are too large for one export", "choose some with --since"));
        }
        let mut packed = GzEncoder::new(out, Compression::default());
        packed.write_all(&json)?;
        Ok(packed.finish().map(drop)?)
    }

    pub fn read(packed: impl Read) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
            version: u32,
        }
        let mut json = Vec::new();
        GzDecoder::new(packed).take(MAX_JSON_BYTES + 1).read_to_end(&mut json).context("it is damaged")?;
        ensure!(json.len() as u64 <= MAX_JSON_BYTES, "it unpacks to more than {} MiB", MAX_JSON_BYTES >> 20);
        let head = serde_json::from_slice::<Head>(&json).ok().filter(|head| head.format == FORMAT);
        let version = head.context("it is not an export of agentcov")?.version;
        if version > VERSION {
            return Err(hinted(
                format!("it has format {version}, from a newer agentcov"),
                "upgrade agentcov",
            ));
        }
        let export: Self = serde_json::from_slice(&json).context("it is damaged")?;
        ensure!(export.step_count() <= MAX_STEPS, "it has more than {MAX_STEPS} steps");
        let steps = export.sessions.iter().flat_map(|session| &session.steps);
        let mut times = steps.flat_map(|step| step.began.into_iter().chain([step.at]));
        ensure!(times.all(|time| (0..i64::MAX / 2).contains(&time)), "a step's time is out of range");
        Ok(export)
    }

    fn step_count(&self) -> usize {
        self.sessions.iter().map(|session| session.steps.len()).sum()
    }
}
