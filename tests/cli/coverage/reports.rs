//! The files that `report` and the Stop hook write.

use super::*;

fn hook(place: &Place, words: &[&str], payload: &str) -> String {
    let ran = Place::finish(&mut place.command(&agentcov(&["hook"], words)), payload.as_bytes());
    assert_eq!((ran.code, ran.stdout.as_str()), (0, ""), "{ran:?}");
    ran.stderr
}

#[test]
fn lcov_and_gcov_count_every_line_and_only_a_line_feed_ends_one() {
    let place =
        Place::with(&[("a b.py", "first line\x0cstill first\nsecond line\r\nthird line"), ("a_b.py", "")]);
    place.start_session();
    calls(&place, &["sed -n 2,3p 'a b.py'", "sed -n 3p 'a b.py'"]);
    assert_eq!(
        report(&place, &[]),
        "TN:agentcov\nSF:a b.py\nDA:1,0\nDA:2,1\nDA:3,2\nLH:2\nLF:3\nend_of_record\nTN:agentcov\nSF:a_b.py\nLH:0\nLF:0\nend_of_record\n"
    );
    assert!(report(&place, &["--counts", "binary"]).contains("DA:3,1\n"));
    place.ok(&["agentcov", "report", "--format", "gcov"]);
    assert_eq!(
        place.read("coverage-gcov/a_b.py.gcov"),
        "        -:    0:Source:a b.py\n    #####:    1:first line\x0cstill first\n        1:    2:second line\n        2:    3:third line\n"
    );
    assert_eq!(place.sh("cat coverage-gcov/a_b.py.??????????.gcov"), "        -:    0:Source:a_b.py\n");
}

#[test]
fn the_json_report_attributes_each_line() {
    let place = shop();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "Audit\n the shop"}));
    calls(&place, &["cat lib/b.py", "sed -n 2,3p lib/b.py", "grep -n -A1 'b_3 ' lib/b.py"]);
    let text = report(&place, &["--format", "json"]);
    let whole: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(text, serde_json::to_string_pretty(&whole).unwrap() + "\n", "sorted keys, two spaces");

    let file = &whole["files"]["lib/b.py"];
    let line = &file["lines"]["3"];
    assert_eq!(
        json!([line["read_count"], line["search_hit_count"], line["attention_score"]]),
        json!([2, 1, 1.4])
    );
    assert_eq!(line["commands"][1], "sed -n 2,3p lib/b.py");
    assert_eq!(line["attributions"][2]["task_path"], json!(["Audit the shop"]));
    assert_eq!(file["search_seen_ranges"][1]["search_role"], "context");
    assert_eq!(whole["files"]["a.py"]["unread_ranges"], json!([{"start": 1, "end": 60}]));
    assert_eq!(
        json!([whole["sessions"][0]["read_events"], whole["git"]["branch"], whole["git"]["dirty"]]),
        json!([2, "main", false])
    );
    place.write("a.py", "");
    assert_eq!(json_report(&place)["git"]["dirty"], true);
}

#[test]
fn our_own_reports_are_never_counted() {
    let place = shop();
    for words in [
        &["--out", "docs/reads.txt"][..],
        &["--format", "json", "--out", "r.json"],
        &["--format", "gcov", "--out-dir", "lib"],
        &[],
    ] {
        place.ok(&agentcov(&["report"], words));
    }
    let pages = [&[][..], &["--out", "docs"], &["--out", "page.HTML"]]
        .map(|words| place.ok(&agentcov(&["html"], words)));
    let root = place.root.display();
    assert_eq!(
        pages.concat(),
        format!("{root}/agentcov-html/index.html\n{root}/docs/index.html\n{root}/page.HTML\n")
    );
    place.sh("git add -f docs r.json lib agentcov.info");
    assert_eq!(summary(&place, &[])["files"], 2);
    place.write("docs/index.html", "<p>The user's own page</p>\n");
    assert_eq!(summary(&place, &[])["files"], 3);
}

#[test]
fn a_report_goes_where_it_is_asked_to_and_never_through_a_link() {
    let place = shop();
    place.sh("ln -s a.py agentcov.info");
    assert!(report(&place, &["--root", "lib"]).starts_with("TN:"));
    assert_eq!(place.read("a.py"), numbered("a", 60));
    for out in ["-", "/dev/stdout"] {
        assert_eq!(place.ok(&["agentcov", "report", "--out", out]), place.read("agentcov.info"));
    }
    let page = place.ok(&["agentcov", "html", "--out", "-"]);
    assert!(page.starts_with("<!doctype html>") && page.ends_with("</html>\n"));
    assert!(!place.root.join("-").exists());
    insta::assert_snapshot!(place.shown(&["agentcov", "report", "--out", "lib"]), @r"
    --- stderr
    agentcov: error: cannot write ~/shop/lib: it is a folder
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentcov", "report", "--format", "gcov", "--out", "x"]), @r"
    --- stderr
    agentcov: error: gcov writes a folder, and --out names a file
    hint: use --out-dir
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentcov", "report", "--out-dir", "x"]), @r"
    --- stderr
    agentcov: error: --out-dir is only for --format gcov
    hint: use --out
    --- exit 2
    ");
}

#[test]
fn hooks_that_name_their_event_record_and_write_the_automatic_reports() {
    let place = Place::with(&[
        ("a.py", &numbered("a", 9)),
        (".agentcov.toml", "auto_reports = ['lcov', 'gcov', 'html', 'pdf']\n"),
    ]);
    let call = json!({"tool": "Bash", "input": {"cmd": "head -2 a.py"}, "prompt": "Audit", "subagent": "prices", "output": numbered("a", 2)});
    for event in ["pre-tool-use", "post-tool-use"] {
        hook(&place, &[event], &call.to_string());
    }
    let notes = hook(&place, &["stop"], "");
    insta::assert_snapshot!(place.stable(&notes), @r#"
    warning: auto_reports has "pdf", which is not json, lcov, gcov or html
    wrote ~/shop/.agentcov/coverage.json
    wrote ~/shop/.agentcov/reports/agentcov.info
    wrote ~/shop/.agentcov/reports/gcov
    wrote ~/shop/.agentcov/reports/agentcov.html
    "#);
    assert!(place.read(".agentcov/reports/agentcov.info").contains("SF:a.py\nDA:1,1\nDA:2,1\nDA:3,0\n"));
    assert!(place.read(".agentcov/reports/gcov/a.py.gcov").contains("#####"));
    assert!(place.read(".agentcov/reports/agentcov.html").contains("coverage-data"));
    let report: Value = serde_json::from_str(&place.read(".agentcov/coverage.json")).unwrap();
    assert_eq!(report["sessions"][0]["task_paths"], json!([["Audit", "prices"]]));

    place.sh("rm .agentcov/coverage.json; echo 'auto_reports = []' > .agentcov.toml");
    assert_eq!(hook(&place, &["stop"], "{}"), "");
    assert!(!place.root.join(".agentcov/coverage.json").exists());
}

#[test]
fn a_hook_exits_0_whatever_happens_and_records_nothing_under_broken_settings() {
    let place = shop();
    place.write(".agentcov.toml", "\nexclude = 'dist/'");
    for words in [&["post-tool-use"][..], &["stop", "--future", "flag"], &["unheard-of"], &[]] {
        for payload in ["", "{", "[]", r#"{"cwd": "/no/such/folder", "tool_name": "Bash"}"#] {
            hook(&place, words, payload);
        }
    }
    let call = json!({"tool_name": "Bash", "tool_input": {"command": "cat lib/b.py; cat ~nobody/x"}, "tool_response": numbered("b", 9)});
    hook(&place, &["post-tool-use"], &call.to_string());
    insta::assert_snapshot!(place.shown(&["agentcov", "summary"]), @r#"
    --- stderr
    agentcov: error: ~/shop/.agentcov.toml: line 2: invalid type: string "dist/", expected a sequence
    hint: fix that setting, or remove it
    --- exit 2
    "#);
    place.sh("rm .agentcov.toml");
    assert_eq!(read(&place, &[]), "");
    hook(&place, &["post-tool-use"], &call.to_string());
    assert_eq!(read(&place, &[]), "lib/b.py 1-9");
}

#[test]
fn a_patch_is_one_write_and_its_text_is_kept_in_no_output() {
    let place = shop();
    let lines: String = numbered("patched", 1000).lines().flat_map(|line| ["+", line, "\n"]).collect();
    let patch = format!("*** Begin Patch\n*** Add File: big.py\n{lines}*** End Patch\n");
    place.write("big.py", numbered("patched", 1000));
    place.fire(
        "codex",
        "PostToolUse",
        json!({"tool_name": "apply_patch", "tool_input": {"command": patch}, "tool_response": "Success."}),
    );
    let totals = &json_report(&place)["summary"];
    assert_eq!(json!([totals["written_lines"], totals["events"]]), json!([1000, 0]));
    assert!(
        !(place.read(".agentcov/events.jsonl") + &place.read(".agentcov/coverage.json")).contains("patched")
    );
}

#[test]
fn a_secret_in_a_command_reaches_no_output() {
    let place = shop();
    place.shell_call("call", "API_TOKEN=FAKE-SECRET-123 cat lib/b.py");
    let outputs = [
        report(&place, &["--format", "json"]),
        place.read(".agentcov/events.jsonl"),
        place.ok(&["agentcov", "why", "lib/b.py"]),
    ];
    assert!(outputs.iter().all(|text| text.contains("API_TOKEN=") && !text.contains("FAKE-SECRET")));
    assert_eq!(place.sh("git status --short"), "");
}
