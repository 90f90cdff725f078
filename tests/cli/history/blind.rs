//! `blind-edits` accuses a step only of its own edits.

use super::*;

/// Each as its call's id, its file and its lines.
fn blind(desk: &Desk, flags: &[&str]) -> Vec<String> {
    let found = desk.place.json(&[&["agentcov", "blind-edits", "--json"], flags].concat());
    let brief = |edit: &serde_json::Value| {
        let (call, path) = (edit["step"]["tool_use_id"].as_str().unwrap(), edit["path"].as_str().unwrap());
        format!("{call} {path}:{}", edit["lines"][0]["start"])
    };
    found["edits"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn git_operations_formatting_and_moves_are_not_edits() {
    let desk = shop();
    desk.person("git switch -qc other && sed -i '2,3d; s/499/1/' pricing.py && git commit -qam less && git switch -q main");
    desk.place.write("../update", "git merge -q other");
    let agent = desk.agent("Tidy up.");
    agent.bash("git switch -q other");
    agent.bash("git switch -q main");
    agent.bash("sh ../update");
    agent.bash("sed -i 's/    /\t/' pricing.py");
    agent.bash("tail -3 pricing.py > tax.py && sed -i '5,$d' pricing.py");
    agent.bash("git mv pricing.py prices.py");
    assert_eq!(blind(&desk, &["--all"]), [""; 0]);
}

#[test]
fn a_line_stays_seen_after_it_is_reformatted_or_moved() {
    let desk = shop();
    let agent = desk.agent("Raise the tax.");
    agent.read("pricing.py");
    agent.stop();
    desk.person("tail -3 pricing.py > tax.py && sed -i '7,$d; s/    /\t/' pricing.py");
    agent.ask("Go on.");
    agent.edit("pricing.py", "499", "599");
    agent.edit("tax.py", "    rate = 20\n    return cents * rate // 100\n", "    return cents // 4\n");
    assert_eq!(blind(&desk, &["--all"]), [""; 0]);
}

#[test]
fn what_a_script_changes_without_naming_it_is_not_certain() {
    let desk = shop();
    desk.place.write("../bump", "sed -i 's/= 20/= 21/' pricing.py");
    let agent = desk.agent("Raise the prices.");
    let script = agent.bash("sh ../bump");
    let edit = agent.edit("pricing.py", "499", "599");
    assert_eq!(blind(&desk, &["--all"]), [format!("{script} pricing.py:8"), format!("{edit} pricing.py:4")]);
    insta::assert_snapshot!(desk.place.shown(&["agentcov", "blind-edits"]), @r"
    session 00000001-0000-4000-8000-000000000000
      step 2: Edit pricing.py
        pricing.py: changed 1 unseen line [4]
    1 other edit may be blind; --all lists them.
    ");
}

#[test]
fn a_diff_has_the_edits_that_made_it() {
    let desk = shop();
    let first = desk.agent("Charge more.");
    first.edit("pricing.py", "499", "599");
    first.bash("git commit -qam more && git switch -qc abandoned");
    first.edit("pricing.py", "rate = 20", "rate = 30");
    first.bash("git commit -qam tax && git switch -qc topic main");
    let second = desk.agent("Simplify.");
    let change = second.edit("pricing.py", "rate = 20", "rate = 25");
    let third = desk.agent("No free shipping.");
    let removal = third.edit("pricing.py", "    if goods >= 5000:\n        return 0\n", "");
    assert_eq!(blind(&desk, &[]).len(), 4);
    assert_eq!(
        blind(&desk, &["--diff", "main..."]),
        [format!("{change} pricing.py:8"), format!("{removal} pricing.py:2")]
    );
}
