//! Works out from a worktree's reflog which branch was checked out at a given time.

use crate::model::Timestamp;

/// From when on each branch was checked out, oldest first. `None` stands for a detached `HEAD`.
#[derive(Debug)]
pub struct BranchLog(Vec<(Timestamp, Option<String>)>);

impl BranchLog {
    /// `reflog` has the time and message of each entry, oldest first. `current` is the branch now.
    pub(super) fn new(reflog: &[(Timestamp, String)], current: Option<String>) -> Self {
        // A switch names the branch that it left, so the log is read backwards from today.
        let (mut spans, mut branch) = (Vec::new(), current);
        for (time, message) in reflog.iter().rev() {
            let switch =
                message.strip_prefix("checkout: moving from ").and_then(|rest| rest.split_once(" to "));
            if let Some((from, _)) = switch {
                let is_commit = from.len() >= 40 && from.bytes().all(|byte| byte.is_ascii_hexdigit());
                spans.push((*time, std::mem::replace(&mut branch, (!is_commit).then(|| from.to_owned()))));
            }
        }
        spans.extend(reflog.first().map(|(time, _)| (*time, branch)));
        spans.reverse();
        Self(spans)
    }

    /// `None` for a detached `HEAD`, and before the reflog begins.
    pub fn branch_at(&self, time: Timestamp) -> Option<&str> {
        self.0.iter().rev().find(|(since, _)| *since <= time)?.1.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_gets_the_branch_that_was_checked_out_then() {
        let at = |seconds| Timestamp::from_parts(seconds, 0);
        let reflog = [
            (at(10), "commit (initial): start".into()),
            (at(20), "checkout: moving from main to v1".into()),
            (at(30), format!("checkout: moving from {} to topic", "a".repeat(40))),
        ];
        let log = BranchLog::new(&reflog, Some("topic".into()));
        assert_eq!(
            [5, 15, 25, 35].map(|seconds| log.branch_at(at(seconds))),
            [None, Some("main"), None, Some("topic")]
        );
    }
}
