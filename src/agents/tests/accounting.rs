//! Every call and result is used or counted as skipped, however the records are ordered, lost, split
//! between readings or spread over files.

use proptest::prelude::*;
use serde_json::json;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Record {
    Call(usize),
    Result(usize),
    Prompt,
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Claude,
    Codex,
    Pi,
}

impl Format {
    fn header(self) -> Value {
        match self {
            Self::Claude => claude::prompt(0, "Go"),
            Self::Codex => codex::meta(0, json!({})),
            Self::Pi => pi::header("s", None),
        }
    }

    fn write(self, record: Record) -> Value {
        let (Record::Call(number) | Record::Result(number)) = record else {
            return match self {
                Self::Claude => claude::prompt(1, "More"),
                Self::Codex => codex::event(json!({"type": "user_message", "message": "More"})),
                Self::Pi => pi::entry(1, json!({"role": "user", "content": "More"})),
            };
        };
        let (id, input, text) = (format!("c{number}"), json!({"command": "ls"}), format!("from c{number}"));
        match (self, record) {
            (Self::Claude, Record::Call(_)) => claude::call(1, &id, "Bash", input),
            (Self::Claude, _) => claude::result(1, &id, &text),
            (Self::Codex, Record::Call(_)) => codex::call(&id, "shell", input),
            (Self::Codex, _) => codex::chunk(&id, "exited with code 0", &text),
            (Self::Pi, Record::Call(_)) => pi::entry(1, pi::call(&id, "bash", input)),
            (Self::Pi, _) => pi::entry(1, pi::result(&id, &text, ("isError", json!(false)))),
        }
    }
}

/// Calls and results in any order, some of them missing, with a few prompts among them.
fn records() -> impl Strategy<Value = Vec<Record>> {
    let all: Vec<_> =
        (0..6).flat_map(|n| [Record::Call(n), Record::Result(n)]).chain([Record::Prompt; 2]).collect();
    prop::sample::subsequence(all, 8..=14).prop_shuffle()
}

fn format() -> impl Strategy<Value = Format> {
    prop::sample::select(vec![Format::Claude, Format::Codex, Format::Pi])
}

/// The sum of readings made as a file grows to each of `cuts` and then to its end, as ingest adds them.
fn read_growing(home: &Home, text: &str, mut cuts: Vec<usize>) -> ParsedBatch {
    let transcript = identify(&home.write("s.jsonl", text));
    let (mut all, mut cursor) = (ParsedBatch::default(), None);
    cuts.sort_unstable();
    for cut in cuts.into_iter().chain([text.len()]) {
        home.write("s.jsonl", &text[..cut]);
        let reading = read_on(&transcript, cursor.as_deref());
        all.activity.extend(reading.activity);
        all.skipped.retain(|reason, _| !ParsedBatch::is_provisional(reason));
        for (reason, count) in reading.skipped {
            *all.skipped.entry(reason).or_default() += count;
        }
        cursor = Some(reading.cursor);
    }
    all
}

fn check_accounts(reading: &ParsedBatch, records: &[Record]) -> Result<(), TestCaseError> {
    let written = |wanted: fn(&Record) -> bool| records.iter().filter(|record| wanted(record)).count() as u64;
    let skipped = |reason: &str| reading.skipped.get(reason).copied().unwrap_or(0);
    let calls = calls(reading);
    let mut answered = 0;
    for (call, text) in calls.iter().filter_map(|call| Some((call, call.output.text()?))) {
        prop_assert_eq!(text.strip_prefix("from "), call.id.as_deref());
        answered += 1;
    }
    let unused_results = skipped(ParsedBatch::NO_CALL) + skipped(ParsedBatch::NO_CALL_YET);
    prop_assert_eq!(
        calls.len() as u64 + skipped(ParsedBatch::NO_RESULT_YET),
        written(|r| matches!(r, Record::Call(_)))
    );
    prop_assert_eq!(answered + unused_results, written(|record| matches!(record, Record::Result(_))));
    let prompts = reading.activity.iter().filter(|activity| activity.event == Event::Prompt("More".into()));
    prop_assert_eq!(prompts.count() as u64, written(|record| *record == Record::Prompt));
    // Within a turn, order does not matter.
    let turns = records.split(|record| *record == Record::Prompt);
    let pairs = turns.flat_map(|turn| {
        (0..6).filter(|&n| turn.contains(&Record::Call(n)) && turn.contains(&Record::Result(n)))
    });
    prop_assert_eq!(answered, pairs.count() as u64);
    Ok(())
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn records_in_any_order_and_any_pieces_are_all_accounted_for(
        format in format(),
        records in records(),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..5),
    ) {
        let written: Vec<_> = [format.header()].into_iter().chain(records.iter().map(|&record| format.write(record))).collect();
        let (home, text) = (Home::new(), lines(&written));
        let whole = read_growing(&home, &text, Vec::new());
        check_accounts(&whole, &records)?;
        let pieces = read_growing(&home, &text, cuts.iter().map(|cut| cut.index(text.len())).collect());
        prop_assert_eq!((pieces.activity, pieces.skipped), (whole.activity, whole.skipped));
    }

    #[test]
    fn a_subagents_rows_between_a_call_and_its_result_lose_nothing(mut records in records()) {
        records.retain(|record| *record != Record::Prompt);
        let rows = records.iter().map(|&record| {
            let mut row = Format::Claude.write(record);
            if matches!(record, Record::Call(3..) | Record::Result(3..)) {
                (row["isSidechain"], row["agentId"]) = (true.into(), "child".into());
            }
            row
        });
        let reading = read(&Home::new().write("s.jsonl", lines(&rows.collect::<Vec<_>>())));
        check_accounts(&reading, &records)?;
        for activity in &reading.activity {
            let Event::Call(call) = &activity.event else { continue };
            prop_assert_eq!(activity.thread.is_some(), call.id.as_deref() >= Some("c3"));
        }
    }
}
