//! Coverage by function, the scope of one run, and the report for a client.

use insta::assert_snapshot;
use serde_json::json;

use super::{agentcov, call_in, calls, report, summary};
use crate::support::Place;

const PRICES: &str = "def fee():\n    return 1\n\n\nclass Till:\n    def open(self):\n        code = 7\n        return code\n\n    \
                      def shut(self):\n        return 0\n\n\nLIMIT = 3\n";

/// Codex has read `fee` and the first line of `open`, and Claude Code has read `main`.
fn audited() -> Place {
    let place = Place::with(&[
        ("shop/prices.py", PRICES),
        ("shop/prices_test.go", "package shop\n\nfunc TestFee() {\n}\n"),
        ("shop/api/a.pb.go", "package api\n"),
        ("=run.c", "int main(void) {\n  return 0;\n}\n"),
        (".gitattributes", "*.pb.go linguist-generated\n"),
    ]);
    place.start_session();
    calls(&place, &["head -n 6 shop/prices.py"]);
    call_in(&place, "claude", "other", "cat ./=run.c");
    place
}

#[test]
fn unread_functions_come_most_unread_first_and_follow_edits() {
    let place = audited();
    assert_snapshot!(place.shown(&["agentcov", "unread", "--by", "function", "--skip-tests"]), @r"
    UNREAD  LINES  READ  FUNCTION
         2      3   33%  shop/prices.py:6-8  Till.open
         2      2    0%  shop/prices.py:10-11  Till.shut
    Outside functions, or in other languages: 5 unread lines
    ");
    place.write("shop/prices.py", PRICES.replace("return 0", "x = 0\n        y = x\n        return y"));
    let unread = place.json(&["agentcov", "unread", "--by", "function", "--limit", "1", "--json"]);
    let first = &unread["functions"][0];
    assert_eq!(
        json!([first["name"], first["start"], first["end"], first["unread_lines"], unread["more"]]),
        json!(["Till.shut", 10, 13, 4, 2])
    );
}

#[test]
fn a_summary_by_folder_adds_up_to_the_total() {
    assert_snapshot!(audited().shown(&["agentcov", "summary", "--by", "folder"]), @r"
    Files: 4
    Lines: 9/22 read (40.91%)
    Search-seen lines: 0
    Events: 2
    Unknown events: 0

    UNREAD  LINES  READ  FOLDER
         1      4   75%  .
        12     18   33%  shop
    --- stderr
    note: 1 file not counted, marked as generated in .gitattributes, such as shop/api/a.pb.go
    ");
}

#[test]
fn the_scope_of_one_run_leaves_out_files_and_lines() {
    let place = audited();
    for (scope, expected) in [
        (&[][..], [22, 9]),
        (&["--include-generated"], [23, 9]),
        (&["--skip-tests"], [18, 9]),
        (&["--exclude", "shop", "--exclude", ".*"], [3, 3]),
        (&["shop/prices.py:5-8", "shop/prices.py:14-99"], [5, 2]),
        (&["shop/prices.py:5-8", "shop"], [18, 6]),
    ] {
        let totals = summary(&place, scope);
        assert_eq!(json!([totals["total_lines"], totals["read_lines"]]), json!(expected), "{scope:?}");
        assert_eq!(totals["unknown_events"], 0, "{scope:?}");
    }
    assert_snapshot!(place.shown(&agentcov(&["summary", "--fail-under", "100"], &["shop/prices.py:20-30"])), @r"
    --- stderr
    agentcov: error: shop/prices.py has no lines 20-30
    hint: give a file, and a range within its 14 lines
    --- exit 2
    ");
}

#[test]
fn a_branch_cannot_mark_its_own_code_as_generated() {
    let place = audited();
    place.write("shop/api/b.pb.go", "package api\n");
    place.write("shop/new.py", "x = 1\n");
    place.write("shop/.gitattributes", "new.py linguist-generated=true\n");
    let changed = summary(&place, &["--diff", "HEAD"]);
    assert_eq!(changed["left_out"], json!([{"path": "shop/api/b.pb.go", "reason": "generated"}]));
    assert_eq!(changed["total_lines"], 2);
    place.write("shop/api/.gitattributes", "* -linguist-generated\n");
    assert_eq!(summary(&place, &[])["left_out"], json!([{"path": "shop/new.py", "reason": "generated"}]));
}

#[test]
fn lcov_names_each_function_once() {
    let place = audited();
    place.write("shop/prices.py", format!("{PRICES}def fee(): pass\n"));
    let lcov = report(&place, &["--functions", "shop/prices.py"]);
    assert_snapshot!(lcov.lines().filter(|row| row.starts_with("FN")).collect::<Vec<_>>().join("\n"), @r"
    FN:1,fee
    FNDA:1,fee
    FN:6,Till.open
    FNDA:0,Till.open
    FN:10,Till.shut
    FNDA:0,Till.shut
    FN:15,fee#4
    FNDA:0,fee#4
    FNF:4
    FNH:1
    ");
}

#[test]
#[ignore = "needs genhtml"]
fn genhtml_shows_the_functions() {
    let place = audited();
    report(&place, &["--functions"]);
    assert!(place.sh("genhtml --function-coverage -o ../pages agentcov.info").contains("(2 of 5 functions)"));
}

#[test]
fn the_report_for_a_client_has_the_scope_and_the_tables_and_no_source() {
    let place = audited();
    let commit = place.sh("git rev-parse HEAD");
    let written = |format| {
        let words = ["--format", format, "--skip-tests", "--out", "../report"];
        report(&place, &words).replace(commit.trim(), "[commit]")
    };
    assert_snapshot!(written("markdown"), @r"
    # Read coverage of shop

    Agents were shown 9 of 18 lines (50.00%). Files in scope: 3.

    - Commit: [commit]
    - Branch: main
    - Scope: without tests
    - Sessions: 2
    - Reads that could not be placed: 0
    - Unread lines outside the listed functions: 5

    ## Left out

    | Path | Reason | Files |
    | --- | --- | ---: |
    | shop/api/a.pb.go | marked as generated in .gitattributes | 1 |
    | shop/prices\_test.go | skipped as tests | 1 |

    ## By folder

    | Folder | Files | Lines | Read | Unread | Read % |
    | --- | ---: | ---: | ---: | ---: | ---: |
    | . | 2 | 4 | 3 | 1 | 75.00 |
    | shop | 1 | 14 | 6 | 8 | 42.86 |

    ## By agent

    | Agent | Files | Lines | Read | Unread | Read % |
    | --- | ---: | ---: | ---: | ---: | ---: |
    | claude | 1 | 18 | 3 | 15 | 16.67 |
    | codex | 1 | 18 | 6 | 12 | 33.33 |

    ## Functions with unread lines

    | Function | Location | Lines | Read | Unread | Read % |
    | --- | --- | ---: | ---: | ---: | ---: |
    | Till.open | shop/prices.py:6-8 | 3 | 1 | 2 | 33.33 |
    | Till.shut | shop/prices.py:10-11 | 2 | 0 | 2 | 0.00 |
    ");
    assert_snapshot!(written("csv"), @r"
    section,name,detail,files,lines,read,unread,read_percent
    about,Project,shop,,,,,
    about,Commit,[commit],,,,,
    about,Branch,main,,,,,
    about,Scope,without tests,,,,,
    about,Sessions,2,,,,,
    about,Reads that could not be placed,0,,,,,
    about,Unread lines outside the listed functions,5,,,,,
    total,all,,3,18,9,9,50.00
    left_out,shop/api/a.pb.go,marked as generated in .gitattributes,1,,,,
    left_out,shop/prices_test.go,skipped as tests,1,,,,
    folder,.,,2,4,3,1,75.00
    folder,shop,,1,14,6,8,42.86
    agent,claude,,1,18,3,15,16.67
    agent,codex,,1,18,6,12,33.33
    unread_function,Till.open,shop/prices.py:6-8,,3,1,2,33.33
    unread_function,Till.shut,shop/prices.py:10-11,,2,0,2,0.00
    ");
    let before = summary(&place, &[]);
    place.sh("agentcov report --format markdown; agentcov report --format csv");
    assert_eq!(summary(&place, &[]), before);
}
