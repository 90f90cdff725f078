//! Follows lines back through the versions of a file until each has an author.
//!
//! Versions are taken latest first, and every source of a version is earlier than it. So each is
//! compared with its predecessor once, however many lines lead to it, and the walk ends.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::sources::{Author, Lead, Source, Sources, Version};
use super::text::{Comparison, Match};
use super::writer::Writer;
use crate::model::{BlobId, LineSet, RelPath, StepId, Timestamp, split_lines};
use crate::store::Moment;

#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub author: Author,
    pub arrived_by: Option<StepId>,
    /// When the line was written. Of lines that a formatter joined, the last written counts.
    at: Timestamp,
    /// A blank line that no edit spelled out, which goes with the text around it.
    is_padding: bool,
}

/// Line `asked` of the first version is line `line` of the one that it has been followed to.
#[derive(Clone, Copy)]
struct Trail {
    asked: u32,
    line: u32,
    arrived_by: Option<StepId>,
    /// The earliest time, so far, at which the line was on the disk or in the text of an edit.
    existed_by: Option<Timestamp>,
}

struct Walk<'s, 'a> {
    sources: &'s Sources<'a>,
    pending: BTreeMap<(Moment, RelPath, BlobId), (Version, Vec<Trail>)>,
    findings: BTreeMap<u32, Finding>,
}

pub(super) fn trace(
    sources: &Sources<'_>,
    start: Version,
    lines: &LineSet,
) -> Result<BTreeMap<u32, Finding>> {
    let mut walk = Walk { sources, pending: BTreeMap::new(), findings: BTreeMap::new() };
    let trail = |line| Trail { asked: line, line, arrived_by: None, existed_by: None };
    walk.push(start, lines.lines().map(trail).collect());
    while let Some((_, (version, trails))) = walk.pending.pop_last() {
        walk.visit(&version, trails)?;
    }
    let mut findings = walk.findings;
    let mut previous = findings.values().find(|finding| !finding.is_padding).cloned();
    for finding in findings.values_mut() {
        match &previous {
            Some(previous) if finding.is_padding => *finding = previous.clone(),
            _ => previous = Some(finding.clone()),
        }
    }
    Ok(findings)
}

/// The lines of `text` to trace for an answer about `asked`. A blank line may take its origin from the
/// lines before it or, at the top of the file, from those after it.
pub(super) fn with_neighbours_of_blanks(text: &[u8], asked: &LineSet) -> LineSet {
    let is_blank: Vec<_> = split_lines(text).map(|line| line.trim_ascii().is_empty()).collect();
    let (mut traced, mut last_with_text) = (LineSet::default(), None);
    for (line, blank) in (1..).zip(&is_blank) {
        if !blank {
            last_with_text = Some(line);
        }
        if asked.contains(line) {
            let first_with_text =
                || is_blank.iter().position(|blank| !blank).unwrap_or(is_blank.len() - 1) as u32 + 1;
            match last_with_text {
                Some(before) => traced.add(before, line),
                None if traced.is_empty() => traced.add(1, first_with_text()),
                None => {}
            }
        }
    }
    traced
}

impl Walk<'_, '_> {
    fn push(&mut self, version: Version, trails: Vec<Trail>) {
        if !trails.is_empty() {
            let key = (version.moment.clone(), version.path.clone(), version.blob);
            self.pending.entry(key).or_insert((version, Vec::new())).1.extend(trails);
        }
    }

    fn visit(&mut self, version: &Version, mut trails: Vec<Trail>) -> Result<()> {
        let Sources { changes, .. } = self.sources;
        let predecessor = self.sources.predecessor(version)?;
        let old = changes.text(predecessor.as_ref().map(|version| version.blob))?;
        let new = changes.text(Some(version.blob))?;
        let comparison = Comparison::new(&old, &new);
        let seen_now = |trail: &mut Trail| trail.existed_by = Some(version.moment.at);
        if version.is_captured() {
            trails.iter_mut().for_each(seen_now);
        }
        let mut kept = Vec::with_capacity(trails.len());
        trails.retain(|trail| {
            let line = comparison.unchanged(trail.line);
            kept.extend(line.map(|line| Trail { line, ..*trail }));
            line.is_none()
        });
        if !trails.is_empty() {
            let writer = self.sources.writer(version)?;
            if writer == Writer::Edit {
                trails.iter_mut().for_each(seen_now);
            }
            let wanted: LineSet = trails.iter().map(|trail| trail.line).collect();
            let mut by_line: FxHashMap<u32, Vec<Trail>> = FxHashMap::default();
            trails.into_iter().for_each(|trail| by_line.entry(trail.line).or_default().push(trail));
            let earliest = |trails: &[Trail]| trails.iter().filter_map(|trail| trail.existed_by).min();
            let existed_by =
                by_line.iter().filter_map(|(&line, trails)| Some((line, earliest(trails)?))).collect();
            let follow = |matches: &[Match], carrier: Option<StepId>| -> Vec<Trail> {
                let along = |&Match { new, old }| {
                    let next = move |trail: &Trail| Trail {
                        line: old,
                        arrived_by: trail.arrived_by.or(carrier),
                        ..*trail
                    };
                    by_line.get(&new).into_iter().flatten().map(next)
                };
                matches.iter().flat_map(along).collect()
            };

            let rearranged = writer.rearranged(&comparison);
            kept.extend(follow(&rearranged.matches, None));
            let blank = rearranged.added.0.iter().filter(|block| block.iter().all(|line| line.is_blank()));
            let blank: LineSet = blank.flatten().map(|line| line.number).collect();
            for Lead { source, matches, rule } in
                self.sources.explain(version, &new, rearranged.added, &wanted, existed_by)?
            {
                let trails = follow(&matches, if rule.is_arrival() { version.step() } else { None });
                if !trails.is_empty() {
                    tracing::debug!(path = %version.path, step = ?version.step(), ?writer, ?rule, ?source, lines = trails.len(), "origin");
                }
                match source {
                    Source::Version(earlier) => self.push(earlier, trails),
                    Source::Author(author, at) => {
                        for Trail { asked, line, arrived_by, .. } in trails {
                            let is_padding =
                                rule.is_last_resort() && writer != Writer::Edit && blank.contains(line);
                            self.conclude(
                                asked,
                                Finding { author: author.clone(), arrived_by, at, is_padding },
                            );
                        }
                    }
                }
            }
        }
        if let Some(predecessor) = predecessor {
            self.push(predecessor, kept);
        }
        Ok(())
    }

    fn conclude(&mut self, line: u32, finding: Finding) {
        let rank = |finding: &Finding| (!finding.is_padding, finding.at);
        if self.findings.get(&line).is_none_or(|other| rank(other) < rank(&finding)) {
            self.findings.insert(line, finding);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_line_is_traced_with_the_nearest_text() {
        let traced = |text: &str, asked: &[u32]| {
            let asked = asked.iter().copied().collect();
            Vec::from_iter(with_neighbours_of_blanks(text.as_bytes(), &asked).lines())
        };
        let text = "\n\na\nb\n \n\nc\n";
        assert_eq!(traced(text, &[4, 7, 9]), [4, 7]);
        assert_eq!(traced(text, &[6]), [4, 5, 6]);
        assert_eq!(traced(text, &[2]), [1, 2, 3]);
        assert_eq!(traced("\n\n", &[1]), [1, 2]);
    }
}
