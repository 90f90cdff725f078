//! A session whose transcript is being imported.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::folders::Folder;
use crate::agents::Transcript;
use crate::ingest::replay::ReadsChecked;
use crate::model::SessionId;
use crate::store::SessionKey;

/// What one transcript added.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Imported {
    pub session: SessionId,
    pub agent: String,
    /// Calls that the store did not have.
    pub new_calls: usize,
    /// Earlier work went in ahead of steps that had numbers, and these rose by so many.
    pub renumbered_by: u32,
    pub reads: ReadsChecked,
    /// The records of the whole transcript that could not be read, by reason.
    pub skipped: BTreeMap<String, u64>,
    /// New records that were read with U+FFFD in place of invalid text.
    #[serde(rename = "mended")]
    pub with_invalid_text: u64,
    /// What this agent's transcripts do not keep, and what follows from that.
    pub caveat: Option<String>,
}

pub(super) struct SessionImport<'t> {
    pub transcript: &'t Transcript,
    pub key: SessionKey,
    pub folders: Vec<Folder>,
    /// More of the transcript is still to be read.
    pub has_more: bool,
    pub imported: Imported,
}
