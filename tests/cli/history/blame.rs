//! `blame`, and `why`, which agrees with it.

use super::desk::Agent;
use super::*;
use crate::support::{Place, numbered};

#[test]
fn each_line_has_a_step_with_its_task_a_commit_or_outside() {
    let desk = shop();
    let agent = desk.agent("Charge more for shipping.");
    agent.read("pricing.py");
    agent.stop();
    agent.ask("yes, go ahead");
    agent.edit("pricing.py", "499", "599");
    agent.stop();
    desk.person("sed -i 's/= 20/= 21/' pricing.py");
    agent.ask("Look again.");
    insta::assert_snapshot!(shown(&desk, &["agentcov", "blame", "pricing.py"]), @r"
    commit [varies]  [varies]  dev: start                 1) def shipping(goods):
    commit [varies]  [varies]  dev: start                 2)     if goods >= 5000:
    commit [varies]  [varies]  dev: start                 3)         return 0
    00000001 step 2  [varies]  Charge more for shipping.  4)     return 599
    commit [varies]  [varies]  dev: start                 5)
    commit [varies]  [varies]  dev: start                 6)
    commit [varies]  [varies]  dev: start                 7) def tax(cents):
    outside          [varies]  no recorded call           8)     rate = 21
    commit [varies]  [varies]  dev: start                 9)     return cents * rate // 100
    ");
    insta::assert_snapshot!(shown(&desk, &["agentcov", "why", "pricing.py:4"]), @r"
    pricing.py:4: not read

    wrote [4]
      by       claude, session 00000001-0000-4000-8000-000000000000, step 2, [time] UTC
      command  Edit pricing.py
      prompt   yes, go ahead
      earlier  Charge more for shipping.
    ");
    insta::assert_snapshot!(shown(&desk, &["agentcov", "why", "pricing.py:8-9"]), @r"
    pricing.py:8-9: 1 of 2 lines read; unread [8]

    outside [8]: no recorded call wrote it
      seen     session 00000001-0000-4000-8000-000000000000, step 3, [time] UTC

    committed [9]
      by       dev, commit [varies], [time] UTC
      subject  start

    read [9]
      by       claude, session 00000001-0000-4000-8000-000000000000, step 1, [time] UTC
      command  Read pricing.py
      prompt   Charge more for shipping.
    ");
}

#[test]
fn a_file_or_line_that_is_not_there_is_an_error() {
    let place = Place::with(&[("a.py", "x\n"), ("empty.py", ""), ("logo.png", "\0")]);
    let shown =
        ["a.py:2", "b.py", "logo.png", "empty.py"].map(|file| place.shown(&["agentcov", "blame", file]));
    insta::assert_snapshot!(shown.join("\n"), @r"
    --- stderr
    agentcov: error: a.py has no line 2
    hint: its last line is 1
    --- exit 2

    --- stderr
    agentcov: error: b.py is not a text file that is recorded
    hint: name one file that exists, and that git does not ignore
    --- exit 2

    --- stderr
    agentcov: error: logo.png is not a text file that is recorded
    hint: name one file that exists, and that git does not ignore
    --- exit 2
    ");
}

#[test]
fn a_formatter_carries_lines_through_new_spacing_quotes_and_wrapping() {
    let desk = shop();
    let agent = desk.agent("Log it, and format.");
    let edit = agent.edit("pricing.py", "    rate = 20\n", "    rate = lookup('tax', cents)\n");
    let wrapped = PRICING.replace("rate = 20", "rate = lookup(\n        \"tax\",\n        cents,\n    )");
    desk.place.write("../formatted", wrapped.replace("    ", "\t").replace("\n\n\n", "\n\n\n\n"));
    desk.place.write("../format", "cat ../formatted > pricing.py");
    agent.bash("sh ../format");
    let authors = desk.authors("pricing.py");
    assert_eq!(authors[8..12], [edit.as_str(); 4]);
    assert!(authors[..8].iter().chain(&authors[12..]).all(|author| author == START), "{authors:?}");
}

#[test]
fn moved_code_keeps_its_author_and_a_copy_is_new() {
    let desk = shop();
    let agent = desk.agent("Split the module.");
    let edit = agent.edit("pricing.py", "rate = 20", "rate = 21");
    let tax = "def tax(cents):\n    rate = 21\n    return cents * rate // 100\n";
    let write = agent.write("tax.py", &format!("import math\n{tax}"));
    agent.edit("pricing.py", tax, "");
    agent.bash("mkdir lib && mv tax.py lib/");
    let copy = agent.write("copy.py", &desk.place.read("pricing.py"));
    assert_eq!(desk.authors("lib/tax.py"), [&write, START, &edit, START]);
    assert_eq!(desk.authors("copy.py"), [copy.as_str(); 6]);
}

#[test]
fn a_command_that_commits_what_it_wrote_is_the_author_and_a_pull_is_not() {
    let desk = shop();
    desk.person("git clone -q . ../theirs && cd ../theirs && sed -i 's/499/450/' pricing.py && git commit -qam cheaper");
    desk.place.write("../generate", "echo 'LIMIT = 9' > limits.py; git add -A; git commit -qm generated");
    let agent = desk.agent("Generate the limits, and catch up.");
    let generate = agent.bash("sh ../generate");
    let pull = agent.bash("git pull -q --rebase ../theirs main");
    assert_eq!(desk.authors("limits.py"), [generate]);
    let pulled = &desk.place.json(&["agentcov", "blame", "pricing.py:4", "--json"])["ranges"][0];
    assert_eq!(desk::author(&pulled["origin"]), "commit: cheaper");
    assert_eq!(pulled["arrived_by"]["tool_use_id"], pull);
}

#[test]
fn a_line_that_is_typed_again_is_of_the_step_that_typed_it_and_one_that_is_restored_is_not() {
    let desk = shop();
    let agent = desk.agent("Try some rates.");
    agent.edit("pricing.py", "rate = 20", "rate = 21");
    agent.edit("pricing.py", "rate = 21", "rate = 22");
    let again = agent.bash("sed -i 's/22/21/' pricing.py");
    assert_eq!(desk.author_of("pricing.py", "rate ="), again);
    agent.bash("git stash -q");
    assert_eq!(desk.author_of("pricing.py", "rate ="), START);
    agent.bash("git stash pop -q");
    assert_eq!(desk.author_of("pricing.py", "rate ="), again);
}

#[test]
fn conflict_markers_have_no_known_author() {
    let desk = shop();
    desk.person(
        "git switch -qc other && sed -i 's/499/1/' pricing.py && git commit -qam one && git switch -q main",
    );
    let agent = desk.agent("Merge it.");
    let edit = agent.edit("pricing.py", "499", "222");
    agent.bash("git commit -qam two; git merge other || true");
    assert_eq!(desk.authors("pricing.py")[3..8], ["unknown", &edit, "unknown", "commit: one", "unknown"]);
}

#[test]
fn with_no_record_it_agrees_with_git_through_renames_and_merges() {
    let place = Place::with(&[("old.py", &numbered("a", 30))]);
    place.sh("edit() { sed -i \"$2s/line/row/\" $1; git commit -qam \"edit $2\"; }
              edit old.py 2; git switch -qc side; edit old.py 10; edit old.py 11; git switch -q main
              git mv old.py new.py; edit new.py 20; git merge -q --no-edit side; edit new.py 12
              sed -i 's/ = /=/' new.py; git commit -qam spacing");
    let commits = |place: &Place| {
        let blame = place.json(&["agentcov", "blame", "new.py", "--json"]);
        let lines = |range: &serde_json::Value| {
            let count = range["end"].as_u64().unwrap() + 1 - range["start"].as_u64().unwrap();
            vec![
                (
                    range["origin"]["commit"]["id"].as_str().unwrap().to_owned(),
                    range["origin"]["exact"] == true
                );
                count as usize
            ]
        };
        blame["ranges"].as_array().unwrap().iter().flat_map(lines).collect::<Vec<_>>()
    };
    let by_git = place.sh("git blame -w -M -l --root new.py | cut -d' ' -f1");
    assert_eq!(commits(&place), by_git.lines().map(|id| (id.to_owned(), true)).collect::<Vec<_>>());

    let shallow = Place::new();
    shallow.sh(&format!("git clone -q --depth 1 file://{} .", place.root.display()));
    assert!(commits(&shallow).iter().all(|(_, exact)| !exact));
}

#[test]
fn why_prints_one_screen_unless_all_is_asked_for() {
    let desk = Desk::new(Recording::Hooks, &[("a.py", &numbered("a", 12))]);
    let agent = desk.agent("Reword the lines.");
    for line in 1..=10 {
        agent.read("a.py");
        agent.edit("a.py", &format!("line {line} of"), &format!("row {line} of"));
    }
    let all = desk.place.ok(&["agentcov", "why", "a.py", "--all"]);
    insta::assert_snapshot!(shown(&desk, &["agentcov", "why", "a.py"]), @r"
    a.py: 11 of 12 lines read; unread [10]

    wrote [1]
      by       claude, session 00000001-0000-4000-8000-000000000000, step 2, [time] UTC
      command  Edit a.py
      prompt   Reword the lines.

    wrote [2]
      by       claude, session 00000001-0000-4000-8000-000000000000, step 4, [time] UTC
      command  Edit a.py
      prompt   Reword the lines.

    read [1-9, 11-12]
      by       claude, session 00000001-0000-4000-8000-000000000000, step 19, [time] UTC
      command  Read a.py
      prompt   Reword the lines.

    read [1-8, 11-12]
      by       claude, session 00000001-0000-4000-8000-000000000000, step 17, [time] UTC
      command  Read a.py
      prompt   Reword the lines.

    read [1-7, 11-12]
      by       claude, session 00000001-0000-4000-8000-000000000000, step 15, [time] UTC
      command  Read a.py
      prompt   Reword the lines.

    9 more origins and 7 more reads: add --all, or name a line.
    ");
    assert_eq!(["\nwrote", "\nread", "\ncommitted"].map(|heading| all.matches(heading).count()), [10, 10, 1]);
}

#[test]
fn from_transcripts_an_edit_keeps_its_lines_through_a_squashed_branch() {
    let desk = Desk::new(Recording::Transcripts, &[("pricing.py", PRICING)]);
    desk.person("git switch -qc topic");
    let first = desk.agent("Charge more.");
    let edit = first.edit("pricing.py", "499", "599");
    first.bash("git commit -qam more");
    desk.person("git switch -q main");
    desk.agent("Merge it.")
        .bash("git merge -q --squash topic && git commit -qm squashed && git branch -qD topic");
    desk.catch_up();
    assert_eq!(desk.authors("pricing.py")[2..5], [START, &edit, START]);
}

#[test]
fn from_transcripts_a_formatter_is_not_the_author_of_what_a_person_changed_after_it() {
    let desk = Desk::new(Recording::Transcripts, &[("pricing.py", PRICING)]);
    desk.place.write("../black", "#!/bin/sh\n");
    desk.person("chmod +x ../black");
    let agent = desk.agent("Change the rate, and format.");
    let sed = agent.bash("sed -i 's/= 20/= 21/' pricing.py");
    agent.read("pricing.py");
    agent.bash("../black pricing.py");
    desk.person("sed -i 's/499/flat_rate/' pricing.py && git commit -qam flat");
    agent.read("pricing.py");
    desk.catch_up();
    assert_eq!(desk.author_of("pricing.py", "rate = 21"), sed);
    assert_eq!(desk.author_of("pricing.py", "flat_rate"), "commit: flat");
}

#[test]
fn an_edit_that_also_reformats_writes_only_its_own_lines_and_one_of_just_a_comma_writes_that() {
    let desk = Desk::new(Recording::Hooks, &[("a.py", "name = 'shop'\nlimit = 9\nrate = 20\n")]);
    let agent = desk.agent("Raise the rate.");
    let rate = agent.write("a.py", "name = \"shop\"\nlimit = 9\nrate = 21\n");
    let comma = agent.edit("a.py", "9", "9,");
    assert_eq!(desk.authors("a.py"), [START, &comma, &rate]);
}

#[test]
fn from_transcripts_lines_keep_their_origin_through_a_rename_that_no_call_made() {
    let desk = Desk::new(Recording::Transcripts, &[("pricing.py", PRICING)]);
    let first = desk.agent("Charge more.").edit("pricing.py", "499", "599");
    desk.person("mv pricing.py prices.py && sed -i 's/    /\t/' prices.py");
    let second = desk.agent("Raise the tax.").edit("prices.py", "= 20", "= 21");
    desk.catch_up();
    assert_eq!(desk.authors("prices.py")[2..], [START, &first, START, START, START, &second, START]);
}

const DISCOUNT: &str = "def discount(cents, voucher):\n    return cents - voucher.amount\n";

fn agent_that_saw_a_persons_discount(desk: &Desk) -> Agent<'_> {
    let agent = desk.agent("Look at the prices.");
    agent.read("pricing.py");
    agent.stop();
    desk.replace("pricing.py".as_ref(), "def shipping", &format!("{DISCOUNT}def shipping"));
    agent.ask("Look again.");
    agent.read("pricing.py");
    agent
}

/// Gives the last edit. The many edits in between keep the two from counting as one move.
fn remove_discount_and_type_it_again(agent: &Agent<'_>) -> String {
    agent.edit("pricing.py", DISCOUNT, "");
    for rate in 20..40 {
        agent.edit("pricing.py", &format!("= {rate}"), &format!("= {}", rate + 1));
    }
    agent.edit("pricing.py", "def tax", &format!("{DISCOUNT}def tax"))
}

#[test]
fn from_transcripts_an_edit_is_not_the_author_of_lines_that_existed_before_it() {
    let desk = Desk::new(Recording::Transcripts, &[("pricing.py", PRICING)]);
    let agent = agent_that_saw_a_persons_discount(&desk);
    agent.write("discounts.py", DISCOUNT);
    let typed_again = remove_discount_and_type_it_again(&agent);
    desk.catch_up();
    assert_eq!(desk.author_of("pricing.py", "voucher.amount"), typed_again);
    assert_eq!(desk.author_of("discounts.py", "voucher.amount"), "outside");
}

#[test]
fn from_transcripts_an_edit_is_not_the_author_of_lines_that_were_committed_before_it() {
    let desk = Desk::new(Recording::Transcripts, &[("pricing.py", PRICING)]);
    let agent = agent_that_saw_a_persons_discount(&desk);
    agent.stop();
    desk.person("git commit -qam discounts");
    agent.ask("Try the discounts in another place.");
    remove_discount_and_type_it_again(&agent);
    agent.edit("pricing.py", DISCOUNT, "");
    agent.bash("git checkout -q pricing.py");
    desk.catch_up();
    assert_eq!(desk.authors("pricing.py")[..2], ["outside"; 2]);
}
