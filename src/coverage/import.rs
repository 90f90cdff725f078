//! Imports reads that another harness lists as `path:start:end`, in a flat list or a tree of tasks.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::event_line::{IMPORT_SOURCE, LineKind, WeightedRange};
use super::{EventImporter, EventLine, Recording};
use crate::model::{Confidence, Timestamp, TreeId, count_lines};

#[derive(Clone, Debug, Default)]
pub struct Imported {
    pub new_events: usize,
    /// Ranges that earn nothing, each with its place in the file. They are kept as unknown events.
    pub faults: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object with \"coverage\" and \"tasks\" or \"children\"")]
struct Task {
    prompt: Option<String>,
    kind: Option<String>,
    coverage: Option<Vec<Item>>,
    tasks: Option<Vec<Task>>,
    children: Option<Vec<Task>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"cmd\" and \"ranges\"")]
struct Item {
    cmd: Option<String>,
    command: Option<String>,
    ranges: Vec<Value>,
}

/// Imports all of `text` or, if it is in neither form, none of it.
pub fn import(record: Recording<'_>, present: TreeId, text: &str) -> Result<Imported> {
    let text = text.trim_start_matches('\u{feff}');
    let top: Task = if text.trim_start().starts_with('[') {
        Task { coverage: Some(serde_json::from_str(text)?), ..Task::default() }
    } else {
        serde_json::from_str(text)?
    };
    if top.coverage.is_none() && top.tasks.is_none() {
        bail!("it has neither \"coverage\" nor \"tasks\"");
    }
    record.store.transaction(|| {
        let mut import =
            Import { record, present, intake: EventImporter::new(record, present)?, faults: Vec::new() };
        import.task(&top, &[], "")?;
        Ok(Imported { new_events: import.intake.finish()?, faults: import.faults })
    })
}

struct Import<'a> {
    record: Recording<'a>,
    present: TreeId,
    intake: EventImporter<'a>,
    faults: Vec<String>,
}

impl Import<'_> {
    fn task(&mut self, task: &Task, labels: &[String], place: &str) -> Result<()> {
        for (number, item) in (1..).zip(task.coverage.iter().flatten()) {
            for range in &item.ranges {
                let mut event = EventLine {
                    agent: "import".into(),
                    command: item.cmd.clone().or_else(|| item.command.clone()),
                    repo_root: Some(self.record.worktree.root.to_string_lossy().into()),
                    source: IMPORT_SOURCE.into(),
                    task_path: labels.into(),
                    timestamp: Timestamp::now().to_string(),
                    tool_name: Some("import".into()),
                    ..EventLine::default()
                };
                if let Some(fault) = self.place(range, &mut event)? {
                    self.faults.push(format!("{place}item {number}: the range {range} {fault}"));
                    event.reason = Some(format!("the range {range} {fault}"));
                    (event.kind, event.confidence, event.weight) =
                        (LineKind::Unknown, Confidence::Unknown, 0.0);
                }
                event.event_id = event.identity()?[..32].into();
                self.intake.take(event)?;
            }
        }
        for (number, child) in (1..).zip([&task.tasks, &task.children].into_iter().flatten().flatten()) {
            let label = [&child.prompt, &child.kind].into_iter().flatten().find(|label| !label.is_empty());
            let labels = [labels, &[label.map_or("task", String::as_str).into()]].concat();
            self.task(child, &labels, &format!("{place}task {number}, "))?;
        }
        Ok(())
    }

    /// Gives `event` the file and lines of `range`, or says what is wrong with it.
    fn place(&self, range: &Value, event: &mut EventLine) -> Result<Option<&'static str>> {
        let Some((file, start, end)) = range.as_str().and_then(parse_range) else {
            return Ok(Some("is not path:line or path:start:end, counted from 1"));
        };
        let Some(path) = self.intake.locate(file, None) else { return Ok(Some("is outside the project")) };
        match self.record.snapshots.content(self.present, &path)?.and_then(|content| count_lines(&content)) {
            None => return Ok(Some("names no text file of the project")),
            Some(lines) if lines < start => return Ok(Some("begins after the file's last line")),
            Some(_) => {}
        }
        event.file = Some(path.to_string());
        event.ranges.push(WeightedRange {
            confidence: Some(Confidence::Exact),
            end,
            start,
            weight: Some(1.0),
        });
        Ok(None)
    }
}

/// From the right, since a path may hold a colon.
fn parse_range(range: &str) -> Option<(&str, u32, u32)> {
    fn last_number(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(rest, number)| Some((rest, number.trim().parse().ok()?)))
    }
    let (rest, end) = last_number(range.trim())?;
    let (file, start) = last_number(rest).unwrap_or((rest, end));
    (1..=end).contains(&start).then_some((file, start, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_read_from_the_right() {
        assert_eq!(["a.py:3", "a:b.py:3:9"].map(parse_range), [Some(("a.py", 3, 3)), Some(("a:b.py", 3, 9))]);
        assert_eq!(["a.py", "a.py:9:3", "a.py:0:3", "a.py:1-3", "a.py:1:"].map(parse_range), [None; 5]);
    }
}
