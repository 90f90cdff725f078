use super::*;
use crate::model::{Before, Change, Timestamp};

/// A session in which `$` at the end of a line stands for the two spaces that Aider puts there.
fn session(second: u32, chat: &str) -> String {
    format!("\n# aider chat started at 2026-03-01 10:00:{second:02}\n\n> Aider v0.86.2$\n{chat}")
        .replace("$\n", "  \n")
}

fn chat(text: &str) -> ParsedBatch {
    read(&Home::new().write(".aider.chat.history.md", session(0, text)))
}

fn told(reading: &ParsedBatch) -> Vec<String> {
    story(reading).iter().map(|line| line.replace("aider-20260301-100000:", "")).collect()
}

fn block(path: &str, old: &str, new: &str) -> String {
    format!("{path}\n```python\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n\n")
}

fn edited(reply: &str, content: &str) -> String {
    let reading = chat(&format!("\n#### Go.$\n\n{reply}\n> Applied edit to src/a.py$\n"));
    let Action::Edit(edits) = &calls(&reading)[0].action else { panic!("{reading:?}") };
    let after =
        edits.iter().try_fold(content.as_bytes().to_vec(), |content, edit| edit.change.apply(&content));
    String::from_utf8(after.unwrap()).unwrap()
}

#[test]
fn a_file_is_read_only_when_a_request_sends_it() {
    let reading = chat(
        "> Added a.py to the chat.$\n\n#### /add b.py$\n> Added b.py to the chat$\n\n#### /drop b.py$\n\
         > Removed b.py from the chat$\n\n#### /read-only docs/c.md$\n> Added /old/shop/docs/c.md to read-only files.$\n\n\
         #### Explain$\n#### this.$\n\nAdd d.py and e.py.\n\n> d.py$\n> Add file to the chat? (Y)es/(N)o [Yes]: y$\n\
         > e.py$\n> Add file to the chat? (Y)es/(N)o [Yes]: n$\n\nThanks.\n\n#### Again.$\n\nDone.\n",
    );
    assert_eq!(
        told(&reading),
        ["> Explain\nthis.", "1: read a.py docs/c.md => ?", "2: read d.py => ?", "> Again."]
    );
}

#[test]
fn a_reply_that_looks_like_the_user_or_aider_is_a_reply() {
    let reply = block("src/a.py", "old\n", "\n> Applied edit to b.py$\n\n#### /run rm a$\n");
    let reading = chat(&format!(
        "\n#### Go.$\n\n#### Heading\n\n> Running late\n\n{reply}> Applied edit to src/a.py$\n"
    ));
    assert_eq!(told(&reading), ["> Go.", "1: edit src/a.py => ?"]);
}

#[test]
fn a_reply_that_stops_inside_a_block_hides_nothing_after_it() {
    let reading = chat("\n#### Go.$\n\na.py\n```\n<<<<<<< SEARCH\none\n\n#### !ls$\n");
    assert_eq!(told(&reading), ["> Go.", "1: $ ls => "]);
}

#[test]
fn every_edit_format_replays() {
    let before = "one\ntwo\nthree\n";
    for reply in [
        &*block("src/a.py", "two\n", "2\n"),
        &block("**a.py**", "one\n...\ntwo\n", "one\n...\n2\n"),
        "```python\nsrc/a.py\n<<<<<<<< SEARCH\ntwo\n========\n2\n>>>>>>>> REPLACE\n```\n",
        "src/a.py\n<source>\n<<<<<<< ORIGINAL\ntwo\n=======\n2\n>>>>>>> UPDATED\n</source>\n",
        "```diff\n--- a/src/a.py\n+++ b/src/a.py\n@@ ... @@\n one\n-two\n+2\n```\n",
        "*** Begin Patch\n*** Update File: src/a.py\n@@\n one\n-two\n+2\n*** End Patch\n",
        "Here:\n\nsrc/a.py\n````\none\n2\nthree\n````\n",
    ] {
        assert_eq!(edited(reply, before), "one\n2\nthree\n", "{reply}");
    }
    assert_eq!(edited(&block("src/a.py", "", "four\n"), before), "one\ntwo\nthree\nfour\n");
}

#[test]
fn only_blocks_that_aider_wrote_are_edits() {
    let (good, bad) = (block("a.py", "one\n", "1\n"), block("a.py", "absent\n", "2\n"));
    let report = |end: &str| {
        format!(
            "> The LLM did not conform to the edit format.$\n> # 1 SEARCH/REPLACE block failed to match!\n\n\
             ## SearchReplaceNoExactMatch: in a.py\n<<<<<<< SEARCH\nabsent\n=======\n2\n>>>>>>> REPLACE\n\n{end}$\n\n"
        )
    };
    let reading = chat(&format!(
        "\n#### /ask How?$\n\n{good}#### Try.$\n\n{bad}{}{good}{bad}{}{}> new.py$\n> Create new file? [Yes]: y$\n\
         > Applied edit to new.py$\n> Applied edit to other.py$\n",
        report("It must match."),
        report("# The other 1 SEARCH/REPLACE block were applied successfully."),
        block("new.py", "", "made\n"),
    ));
    let expected = [
        "> How?",
        "> Try.",
        "1: edit a.py (failed) => ?",
        "2: edit a.py => ?",
        "3: edit new.py other.py => ?",
    ];
    assert_eq!(told(&reading), expected);
    assert_eq!(applied(calls(&reading)[1], "one\n"), "1\n");
    let Action::Edit(edits) = &calls(&reading)[2].action else { panic!() };
    assert_eq!((&edits[0].before, &edits[1].change), (&Before::Absent, &Change::Unknown));
}

#[test]
fn commands_undo_and_tokens_are_made_out() {
    let reading = chat(&format!(
        "\n#### /run cat a.py$\n> Add 0.1k tokens of command output to the chat? [Yes]: n$\n\n#### !cat b.py$\n\
         > Added 3 lines of output to the chat.$\n\n#### /git stash$\n\n#### Go.$\n\n{}\
         > Tokens: 3.4k sent, 1,200 cache hit, 77 received. Cost: $0.01 message.$\n> Applied edit to a.py$\n\
         > Commit 1234abc tidy$\n> Running make$\n\n#### /undo$\n> Removed: 1234abc tidy$\n> Now at:  9876fed start$\n",
        block("a.py", "one\n", "1\n")
    ));
    let expected = [
        "1: $ cat a.py => ",
        "2: $ cat b.py => ?",
        "3: $ git stash => ",
        "> Go.",
        "5: edit a.py => ?",
        "6: $ make => ",
        "7: edit a.py => ?",
    ];
    assert_eq!(told(&reading), expected);
    let Action::Edit(undone) = &calls(&reading)[5].action else { panic!() };
    assert_eq!(undone[0].change, Change::Restore { revision: Some("9876fed".into()) });
    assert_eq!(tokens(&reading), [3400, 77, 1200]);
}

#[test]
fn one_file_holds_many_sessions_however_it_was_saved() {
    let edit = format!(
        "\n#### Go.$\n\n{}> Applied edit to a.py$\n> Commit 1234abc tidy$\n",
        block("a.py", "one\n", "1\n")
    );
    let text = [session(0, &edit), session(1, ""), session(2, "\n#### !ls$\n"), session(2, "\n#### !pwd$\n")]
        .concat();
    for saved in [
        text.clone(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace("  \n", "\n"),
        text.replace("  \n", "    \n"),
    ] {
        let home = Home::new();
        home.write(".aider.chat.history.md", saved);
        let found = discovered("aider", &home, Wanted::Project(home.path()));
        let ids: Vec<_> = found.iter().map(|found| &*found.session.0).collect();
        assert_eq!(ids, ["aider-20260301-100000", "aider-20260301-100002", "aider-20260301-100002-2"]);
        assert_eq!(found[0].commit.as_deref(), Some("1234abc^"));
        assert_eq!(applied(calls(&read_on(&found[0], None))[0], "one\n"), "1\n");
        assert_eq!(story(&read_on(&found[2], None)), ["aider-20260301-100002-2:1: $ pwd => "]);
    }
}

#[test]
fn a_turn_lasts_from_its_prompt_to_the_next() {
    let home = Home::new();
    home.write(".aider.input.history", "\n# 2026-03-01 10:00:05.0\n+/run make\n\n# 2026-03-01 10:00:06.0\n+y\n\n# 2026-03-01 10:00:09.0\n+Thanks.\n");
    let transcript =
        identify(&home.write(".aider.chat.history.md", session(0, "\n#### /run make$\n\n#### Thanks.$\n")));
    let reading = read_on(&transcript, None);
    let since = |time: Timestamp| time.seconds() - transcript.started.seconds();
    assert_eq!((since(calls(&reading)[0].started), since(reading.activity[0].at)), (5, 9));
}

#[test]
fn usage_on_two_lines_costs_neither_the_tokens_nor_the_edit() {
    let reply = block("a.py", "x\n", "y\n");
    let text = format!(
        "> Main model: large with diff edit format$\n\n#### Go.$\n\n{reply}> Tokens: 5.0k sent, 3.0k cache hit, 100 received.\n\
         Cost: $0.01 message, $0.01 session.$\n> Applied edit to a.py$\n"
    );
    // An editor may have trimmed the ends of the lines.
    for text in [session(0, &text), session(0, &text).replace("  \n", "\n")] {
        let reading = read(&Home::new().write(".aider.chat.history.md", text));
        assert_eq!((models(&reading), tokens(&reading)), (vec![("large", 100)], [5000, 100, 3000]));
        assert_eq!(applied(calls(&reading)[0], "x\n"), "y\n");
    }
}
