//! Reads follow their lines through later edits and renames.

use super::*;

#[test]
fn read_lines_move_with_an_insertion_and_a_changed_one_is_unread_again() {
    let place = shop();
    calls(&place, &["sed -n 1,20p a.py"]);
    place.write("a.py", numbered("new", 20) + &numbered("a", 60));
    assert_eq!(read(&place, &[]), "a.py 21-40");
    place.write("a.py", numbered("a", 60).replace("line 7 of", "row 7 of").replace('\n', "\r\n"));
    assert_eq!(read(&place, &[]), "a.py 1-6,8-20");
}

#[test]
fn a_rewritten_file_is_unread_until_its_old_content_comes_back() {
    let place = shop();
    calls(&place, &["cat a.py"]);
    place.write("a.py", numbered("other", 60));
    assert_eq!(read(&place, &[]), "");
    place.sh("git checkout -q a.py");
    assert_eq!(read(&place, &[]), "a.py 1-60");
}

#[test]
fn reads_follow_renames_during_the_session_and_after_it() {
    let place = shop();
    calls(&place, &["cat lib/b.py", "git mv lib/b.py c.py", "mv c.py d.py", "seq 9 > lib/b.py"]);
    assert_eq!(read(&place, &[]), "d.py 1-9");
    place.sh("mkdir src; mv d.py src/e.py; echo more >> src/e.py");
    assert_eq!(read(&place, &[]), "src/e.py 1-9");
}

#[test]
fn files_that_swap_names_keep_their_own_reads() {
    let place = shop();
    calls(&place, &["head -3 a.py", "cat lib/b.py", "mv a.py t", "mv lib/b.py a.py", "mv t lib/b.py"]);
    assert_eq!(read(&place, &[]), "a.py 1-9; lib/b.py 1-3");
}

#[test]
fn a_rename_that_was_undone_loses_nothing() {
    let place = shop();
    calls(&place, &["cat lib/b.py", "git mv lib/b.py c.py"]);
    place.sh("git reset -q --hard");
    assert_eq!(read(&place, &[]), "lib/b.py 1-9");
}

#[test]
fn a_move_in_two_steps_is_followed_but_a_twin_that_was_there_before_earns_nothing() {
    let place = shop();
    calls(
        &place,
        &["cat lib/b.py", "cp lib/b.py c.py", "rm lib/b.py", "cp a.py twin.py", "head -5 a.py", "rm a.py"],
    );
    assert_eq!(read(&place, &[]), "c.py 1-9");
    assert_eq!(json_report(&place)["unknown_events"], serde_json::json!([]));
}

#[test]
fn lines_given_to_a_step_by_a_guess_are_written_only_by_inference() {
    let place = Place::with(&[("a.py", &numbered("a", 9))]);
    place.write("a.py", numbered("a", 10));
    backfill(
        &place,
        "s.jsonl",
        claude_transcript(
            "s",
            &place.root,
            &[("t1", "cat a.py", &numbered("a", 9)), ("t2", "sort notes > a.py", "")],
        ),
    );
    let written = |filters| summary(&place, filters)["written_lines"].clone();
    assert_eq!([written(&[]), written(&["--min-confidence", "exact"])], [1, 0]);
}

#[test]
fn written_lines_and_search_hits_are_not_reads() {
    let place = shop();
    calls(&place, &["seq 5 | tee new.txt", "grep -n -C1 'a_30 ' a.py"]);
    let totals = summary(&place, &[]);
    let keys = ["read_lines", "written_lines", "search_hit_lines", "search_context_lines", "total_lines"];
    assert_eq!(keys.map(|key| totals[key].as_u64().unwrap()), [0, 5, 1, 2, 74]);
}
