//! `review`.

use super::*;
use crate::support::Place;

const TESTS: &str = "\
def test_free():
    assert shipping(5000) == 0


def test_tax():
    assert tax(100) == 20
";
/// Stands in for pytest. It passes while shipping is free from 5000 on.
const PYTEST: &str = "#!/bin/sh
if grep -q '>= 5000' pricing.py; then echo '2 passed in 0.01s'; else
printf 'FAILED test_pricing.py::test_free - assert 499 == 0\\n1 failed, 1 passed in 0.01s\\n'; fi";
const TEST: &str = "../pytest -q";

fn topic() -> Desk {
    let desk = Desk::new(Recording::Hooks, &[("pricing.py", PRICING), ("test_pricing.py", TESTS)]);
    desk.place.write("../pytest", PYTEST);
    desk.person("chmod +x ../pytest && git switch -qc topic");
    desk
}

fn review(desk: &Desk, flags: &[&str]) -> String {
    shown(desk, &[&["agentcov", "review", "main..."], flags].concat())
}

#[test]
fn careful_work_has_no_finding_and_each_part_has_its_author() {
    let desk = topic();
    desk.person(
        "git switch -qc theirs && echo 'LIMIT = 9' > limits.py && git add -A && git commit -qm 'Add a limit'",
    );
    desk.person("git switch -q topic");
    let agent = desk.agent("Charge more for shipping.");
    agent.read("pricing.py");
    agent.edit("pricing.py", "499", "599");
    agent.bash("git merge -q theirs");
    agent.bash(TEST);
    agent.write("NOTES.md", "Shipping costs more.\n");
    agent.stop();
    desk.person("sed -i 's/= 20/= 21/' pricing.py");
    insta::assert_snapshot!(review(&desk, &["--fail-on", "untested,blind-edit"]), @r"
    Changed lines: 2 by agents, 1 from commits, 1 from outside any recorded call.

    BY                     LINES  PROMPT OR SUBJECT
    session 00000001-0000      2  Charge more for shipping.
                           NOTES.md:1, pricing.py:4
    commit [varies], dev       1  Add a limit
                           limits.py:1
    outside                    1
                           pricing.py:8

    SESSION                               AGENT   LINES  TOKENS
    00000001-0000-4000-8000-000000000000  claude      2

    0 findings.
    ");
}

#[test]
fn careless_work_is_found_and_its_text_stays_text_in_each_format() {
    let desk = topic();
    let agent = desk.agent("Make the | tests <b>pass</b>, @team.");
    agent.edit("pricing.py", "499", "599");
    agent.read("test_pricing.py");
    agent.edit("test_pricing.py", "def test_free", "@pytest.mark.skip\ndef test_free");
    agent.bash(TEST);
    agent.write("a,b: 100%.py", "x = 1\n");
    insta::assert_snapshot!(review(&desk, &["--fail-on", "test-weakened"]), @r"
    Changed lines: 3 by agents.

    BY                     LINES  PROMPT OR SUBJECT
    session 00000001-0000      3  Make the | tests <b>pass</b>, @team.
                           a,b: 100%.py:1, pricing.py:4, test_pricing.py:1

    SESSION                               AGENT   LINES  TOKENS
    00000001-0000-4000-8000-000000000000  claude      3

    FINDING        WHERE              WHAT
    test-weakened  test_pricing.py:1  test_free is now skipped
    untested       a,b: 100%.py:1     no recorded test run came after step 5 changed it
    blind-edit     pricing.py:4       step 1 changed 1 line that its session had not been shown

    3 findings.
    --- exit 1
    ");
    insta::assert_snapshot!(review(&desk, &["--format", "github"]), @r"
    ::warning file=test_pricing.py,line=1,title=test-weakened::test_free is now skipped
    ::warning file=a%2Cb%3A 100%25.py,line=1,title=untested::no recorded test run came after step 5 changed it
    ::warning file=pricing.py,line=4,title=blind-edit::step 1 changed 1 line that its session had not been shown
    ");
    insta::assert_snapshot!(review(&desk, &["--format", "markdown"]).split_once('\n').unwrap().1, @r"

    Changed lines: 3 by agents.

    ### Findings

    | Kind | Where | What |
    | --- | --- | --- |
    | test-weakened | test\_pricing.py:1 | test\_free is now skipped |
    | untested | a,b: 100%.py:1 | no recorded test run came after step 5 changed it |
    | blind-edit | pricing.py:4 | step 1 changed 1 line that its session had not been shown |

    ### Changes

    | By | Prompt or subject | Lines | Where |
    | --- | --- | --- | --- |
    | session 00000001-0000 | Make the \| tests \<b\>pass\</b\>, \@team. | 3 | a,b: 100%.py:1, pricing.py:4, test\_pricing.py:1 |

    ### Sessions

    | Session | Agent | Lines | Tokens of the whole session |
    | --- | --- | --- | --- |
    | 00000001-0000-4000-8000-000000000000 | claude | 3 |  |
    ");
    let sarif = desk.place.json(&["agentcov", "review", "main...", "--format", "sarif"]);
    let result = &sarif["runs"][0]["results"][1];
    assert_eq!(result["ruleId"], "untested");
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "a%2Cb%3A%20100%25.py");
}

#[test]
fn tests_are_red_only_while_the_code_is_as_it_was_when_they_failed() {
    let desk = topic();
    let agent = desk.agent("No free shipping at exactly 5000.");
    agent.read("pricing.py");
    agent.edit("pricing.py", ">= 5000", "> 5000");
    agent.bash(TEST);
    agent.bash("git stash -q");
    agent.bash(TEST);
    agent.bash("git stash pop -q");
    insta::assert_snapshot!(review(&desk, &["--format", "github"]), @r"::error title=tests-red::1 failed in the last run of `../pytest -q`");
    agent.edit("pricing.py", "> 5000", "> 4999");
    insta::assert_snapshot!(review(&desk, &["--format", "github"]), @r"::warning file=pricing.py,line=2,title=untested::no recorded test run came after step 7 changed it");
}

#[test]
fn with_no_record_it_fails() {
    insta::assert_snapshot!(Place::with(&[("a.py", "x\n")]).shown(&["agentcov", "review", "HEAD"]), @r"
    --- stderr
    agentcov: error: no session is recorded here, so there is nothing to review the changes against
    hint: run `agentcov backfill` to import past sessions
    --- exit 2
    ");
}
