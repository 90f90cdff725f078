//! Turns stored files into what a checkout writes: smudge filters such as Git LFS, line endings,
//! `$Id$` and encodings.
//!
//! Git does the converting, into a temporary folder and with a temporary index.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git::Git;
use super::git_program::GitCommand;
use super::git_settings::GitSettings;
use crate::model::RelPath;

/// An attributes file with none of these changes no file in a checkout.
const CONVERTING_ATTRIBUTES: [&str; 4] = ["filter=", "eol=crlf", "ident", "working-tree-encoding="];
const LFS_POINTER_START: &str = "version https://git-lfs.github.com/spec/";

/// What may convert files in a checkout. It errs toward yes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conversions {
    pub any: bool,
    pub to_crlf: bool,
}

impl Conversions {
    /// Takes account of one more attributes file.
    pub fn add_attributes(&mut self, text: &[u8]) {
        self.any |= CONVERTING_ATTRIBUTES.iter().any(|attribute| text.contains_str(attribute));
        self.to_crlf |= text.contains_str("eol=crlf");
    }
}

impl Git {
    /// By the settings, and by the attributes files that are in no commit.
    pub fn conversions(&self) -> Conversions {
        let settings = GitSettings::of(&self.0, &["autocrlf", "eol", "attributesfile"]);
        let to_crlf = settings.is_on("core.autocrlf") || settings.is("core.eol", "crlf");
        let mut conversions = Conversions { any: to_crlf, to_crlf };
        let users = settings.file("core.attributesFile", "attributes");
        for file in users.into_iter().chain([self.0.common_dir().join("info/attributes")]) {
            // As in git, one that cannot be read has no attributes.
            conversions.add_attributes(&fs::read(file).unwrap_or_default());
        }
        conversions
    }

    /// Writes the blobs to their paths below `folder`, as a checkout of `commit` would.
    pub fn check_out(&self, commit: ObjectId, files: &[(&RelPath, ObjectId)], folder: &Path) -> Result<()> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let git = |name| GitCommand::new(&self.0, name).env("GIT_INDEX_FILE", scratch.path().join("index"));
        let entries: String = files.iter().map(|(path, blob)| format!("100644 {blob}\t{path}\0")).collect();
        git("update-index").args(&["-z", "--index-info"]).run(entries.as_bytes())?;
        // Git before 2.40 ignores the variable, and uses today's attributes.
        let checkout = git("checkout-index").env("GIT_ATTR_SOURCE", commit.to_string());
        let prefix = format!("--prefix={}/", std::path::absolute(folder)?.display());
        checkout.args(&["--all", &prefix]).run(b"").map(drop)
    }
}

/// The size of the file that a Git LFS pointer stands for; `None` for any other content.
pub fn lfs_file_size(content: &[u8]) -> Option<u64> {
    let mut lines = content.strip_prefix(LFS_POINTER_START.as_bytes())?.lines();
    lines.find_map(|line| line.strip_prefix(b"size ")?.to_str().ok()?.parse().ok())
}
