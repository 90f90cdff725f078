//! Chooses the files that are held at their last version in every state.
//!
//! A test that was written after the bug must be in the earlier states too, or none of them can fail.

use std::collections::BTreeSet;

use anyhow::Result;

use super::context::SearchContext;
use super::finding::Purpose;
use super::tester::Tester;
use super::timeline::Timeline;
use crate::frameworks::is_test_file;
use crate::model::RelPath;

/// The timeline under each set of pins that is worth a search, the most promising first.
pub(super) fn pinnings<'a>(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    whole: &Timeline<'a>,
) -> Result<Vec<(Timeline<'a>, Vec<RelPath>)>> {
    let given = given_pins(context, whole)?;
    // A new file that the command names is the test, unless it is what broke.
    let mut new = given.clone();
    for file in &context.in_command {
        new.extend(context.snapshots.entry(whole.tree(0), file)?.is_none().then(|| file.clone()));
    }
    // An old file may lack the test that the command selects.
    let named = context.in_command.iter().chain(&context.traced);
    let tests = named.filter(|file| is_test_file(file)).chain(&new).cloned().collect();

    let mut pinnings: Vec<(Timeline<'a>, Vec<RelPath>)> = Vec::new();
    for pins in [new, given, tests] {
        let line = whole.pinning(context.snapshots, &pins)?;
        if pinnings.iter().any(|(other, _)| other.states == line.states) {
            continue;
        }
        tester.observe_new(Purpose::Search, &[line.subject(0)])?;
        let passes = tester.tally(line.tree(0)).passes > 0;
        pinnings.insert(if passes { 0 } else { pinnings.len() }, (line, pins));
        if passes {
            break;
        }
    }
    Ok(pinnings)
}

/// The pins for a search of commits. The files that the command names may be newer than any of them.
pub(super) fn for_commits(context: &SearchContext<'_>, line: &Timeline<'_>) -> Result<Vec<RelPath>> {
    let mut pins = given_pins(context, line)?;
    pins.extend(context.in_command.iter().filter(|file| is_test_file(file)).cloned());
    Ok(pins)
}

/// The files that `--pin` covers, in any state.
pub(super) fn given_pins(context: &SearchContext<'_>, line: &Timeline<'_>) -> Result<Vec<RelPath>> {
    let mut files = BTreeSet::new();
    for pin in &context.options.pins {
        files.extend(context.snapshots.files_at(context.last, pin)?.into_iter().map(|(path, _)| path));
        let changed = line.steps.iter().flat_map(|step| &step.files);
        files.extend(changed.filter(|file| file.below(pin).is_some()).cloned());
    }
    Ok(files.into_iter().collect())
}
