//! The coverage report as one offline page. Source is compressed in blocks, each of which the
//! browser unpacks only when one of its files is opened.

use std::io::{BufWriter, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use schemars::JsonSchema;
use serde::Serialize;

use super::coverage_view::CoverageView;
use crate::coverage::{Coverage, FileCoverage, Totals};
use crate::history::Attribution;
use crate::model::SCHEMA_VERSION;
use crate::secrets::Filter;
use crate::snapshot::SnapshotStore;
use crate::sys::parallel;
use crate::web::{self, Page};

const BLOCK_LINES: u32 = 20_000;

#[derive(Serialize, JsonSchema)]
pub struct CoveragePage {
    schema_version: u32,
    summary: Totals,
    /// For each file its block, and where in that it begins and ends; nothing for a secret one.
    sources: Vec<Option<[usize; 3]>>,
}

/// `origins` are those of each file's lines, or empty.
pub fn write(
    out: &mut impl Write,
    coverage: &Coverage,
    view: &CoverageView<'_>,
    origins: &[Vec<Attribution>],
    snapshots: &SnapshotStore,
    filter: &Filter,
) -> Result<()> {
    let mut lines = 0;
    let blocks = coverage.files.split_inclusive(|file| {
        lines += file.line_count;
        let is_full = lines >= BLOCK_LINES;
        if is_full {
            lines = 0;
        }
        is_full
    });
    let blocks = parallel::map(&blocks.enumerate().collect::<Vec<_>>(), 1, |(block, files)| {
        source_block(*block, files, snapshots, filter)
    });
    web::write(out, Page::Coverage, |out| {
        let mut sources = Vec::new();
        for (number, block) in blocks.into_iter().enumerate() {
            let (packed, places) = block?;
            write_packed(out, &format!("source-{number}"), &packed)?;
            sources.extend(places);
        }
        for (file, origins) in origins.iter().enumerate() {
            let json = filter.to_json(origins)?;
            write_packed(out, &format!("origins-{file}"), &pack(|out| Ok(out.write_all(json.as_bytes())?))?)?;
        }
        // Its commands and prompts come from a log that has been filtered.
        write_packed(out, "view", &pack(|out| Ok(serde_json::to_writer(out, view)?))?)?;
        web::write_json(
            out,
            "coverage-data",
            &CoveragePage { schema_version: SCHEMA_VERSION, summary: coverage.totals(), sources },
            filter,
        )
    })
}

type Places = Vec<Option<[usize; 3]>>;

fn source_block(
    block: usize,
    files: &[FileCoverage],
    snapshots: &SnapshotStore,
    filter: &Filter,
) -> Result<(Vec<u8>, Places)> {
    let (mut places, mut start) = (Vec::new(), 0);
    let packed = pack(|out| {
        for file in files {
            let blob = snapshots.blob(file.blob)?;
            let Some(content) = filter.source(file.path.as_str(), &blob) else {
                places.push(None);
                continue;
            };
            out.write_all(content.as_bytes())?;
            places.push(Some([block, start, start + content.len()]));
            start += content.len();
        }
        Ok(())
    })?;
    Ok((packed, places))
}

fn pack(write: impl FnOnce(&mut BufWriter<ZlibEncoder<Vec<u8>>>) -> Result<()>) -> Result<Vec<u8>> {
    let mut out = BufWriter::with_capacity(1 << 16, ZlibEncoder::new(Vec::new(), Compression::new(3)));
    write(&mut out)?;
    Ok(out.into_inner().map_err(|failed| failed.into_error())?.finish()?)
}

fn write_packed(out: &mut impl Write, id: &str, packed: &[u8]) -> Result<()> {
    Ok(writeln!(
        out,
        r#"<script id="{id}" type="application/octet-stream">{}</script>"#,
        BASE64_STANDARD.encode(packed)
    )?)
}
