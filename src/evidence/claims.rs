//! What a call says that it shows, whichever tool made it.

use std::borrow::Cow;

use crate::model::{Action, Call, path};
use crate::shell::{self, Claim, Claims, Cut, Fidelity, Manner, Search};

pub fn claims(call: &Call) -> Claims {
    let naming = |names: Vec<&String>| Claim {
        cwd: Some(path::join(&call.cwd, "")),
        names: names.into_iter().map(|name| path::join(&call.cwd, name)).collect(),
        certain: true,
        ..Claim::default()
    };
    let claim = match &call.action {
        Action::Shell { command } => return shell::claims(command, &call.cwd),
        Action::Inert => return Claims::default(),
        Action::Read { .. } | Action::Search { .. } if call.failed => return Claims::default(),
        Action::Read { paths, first_line, line_count } => {
            let first = first_line.unwrap_or(1).max(1);
            let last = line_count.map_or(u32::MAX, |count| (first - 1).saturating_add(count));
            Claim { cuts: vec![Cut::Ranges(vec![(first, last)])], ..naming(paths.iter().collect()) }
        }
        Action::Search { pattern, paths } => {
            // The call does not tell us whether it ignores case or shows context.
            let search = Search {
                patterns: vec![pattern.clone()],
                ignore_case: true,
                context: true,
                ..Search::default()
            };
            let names = if paths.is_empty() { vec![&call.cwd] } else { paths.iter().collect() };
            Claim { search: Some(search), fidelity: Fidelity::Selected, ..naming(names) }
        }
        Action::Edit(edits) => {
            let mut names: Vec<_> = edits.iter().map(|edit| &edit.path).collect();
            names.dedup();
            let claim = Claim { fidelity: Fidelity::Selected, ..naming(names) };
            return Claims { claims: vec![claim], noisy: true, ..Claims::default() };
        }
        Action::Opaque => {
            Claim { manner: Manner::Unknown, fidelity: Fidelity::Altered, ..naming(Vec::new()) }
        }
    };
    Claims { claims: vec![claim], ..Claims::default() }
}

/// The call to judge the output by: the earlier one, when the output is that one's.
pub fn with_earlier_action(call: &Call) -> Cow<'_, Call> {
    match &call.output_of {
        Some(action) => Cow::Owned(Call {
            action: (**action).clone(),
            cwd: call.cwd.clone(),
            failed: call.failed,
            ..Call::default()
        }),
        None => Cow::Borrowed(call),
    }
}
