//! What the receiver can do with a bundle, and what it must not do to them.

use super::*;

fn without_ids(mut steps: Vec<Value>) -> Vec<Value> {
    steps.iter_mut().for_each(|step| step["id"] = Value::Null);
    steps
}

#[test]
fn a_colleague_sees_the_same_steps_reads_and_files_and_finds_the_same_culprit() {
    let sender = sender(&[("a b/é.txt", "x\r\n"), ("empty", "")]);
    sender.shell_call("odd", "printf '\\0\\377' > raw; chmod +x raw; ln -s ../calc.py docs/link; rm empty");
    sender.shell_call(
        "swap",
        "rm -r docs raw; echo file > docs; mkdir raw; echo inner > raw/x; ln -s docs to; chmod +x docs",
    );
    find(&sender, TEST, &[]);
    let colleague = Place::new();
    let told = import(&colleague, &export(&sender, &[]).0);

    assert_eq!(
        told["last_search"],
        json!({"command": TEST, "classification": "CONFIRMED_FIRST_REGRESSION", "culprit": 3})
    );
    assert_eq!(colleague.contents(), sender.contents());
    assert_eq!(without_ids(colleague.steps()), without_ids(sender.steps()));
    for words in [&["agentcov", "summary"][..], &["agentcov", "unread"], &["agentbisect", "diff", "0", "5"]] {
        assert_eq!(colleague.ok(words), sender.ok(words));
    }
    assert_eq!(find(&colleague, TEST, &[])["culprit"]["step"]["tool_use_id"], "break");
    colleague.ok(&["agentbisect", "revert"]);
    assert_eq!(colleague.read("calc.py"), GOOD);
}

#[test]
fn importing_twice_or_into_the_senders_own_project_adds_nothing() {
    let sender = sender(&[]);
    let bundle = export(&sender, &[]).0;
    for (place, times) in [(&Place::new(), 1), (&Place::with(&[("mine", "1")]), 1), (&sender, 0)] {
        let added = [(); 3].map(|()| import(place, &bundle)["is_new"] == true);
        assert_eq!(added.iter().filter(|added| **added).count(), times);
        assert_eq!(
            place.json(&["agentbisect", "sessions", "--json"])["sessions"].as_array().unwrap().len(),
            1
        );
        assert_eq!(place.steps().len(), 5);
    }
}

#[test]
fn a_bundle_goes_to_the_project_by_default_and_is_in_no_later_state() {
    let sender = sender(&[]);
    sender.ok(&["agentbisect", "bundle", "export"]);
    let first = std::fs::read(sender.root.join("s1.bisect.zip")).unwrap();
    sender.ok(&["agentbisect", "bundle", "export", "-w", "docs"]);
    assert_eq!(std::fs::read(sender.root.join("s1.bisect.zip")).unwrap(), first);
    insta::assert_snapshot!(sender.shown(&["agentbisect", "bundle", "export", "-o", "calc.py"]), @r"
    --- stderr
    agentbisect: error: ~/shop/calc.py exists, and is not a bundle
    hint: give --output another name
    --- exit 2
    ");
}

#[test]
fn a_change_made_since_the_last_step_goes_in() {
    let sender = sender(&[]);
    sender.write("late.txt", "by hand");
    let colleague = Place::new();
    import(&colleague, &export(&sender, &[]).0);
    assert_eq!(colleague.changes().last().unwrap(), "outside: late.txt");
}

#[test]
fn a_new_folder_inside_a_repository_is_a_project_of_its_own_with_its_ignored_files() {
    let sender = Place::with(&[("calc.py", GOOD), ("check.py", CHECK)]);
    sender.write(".gitignore", "calc.py\n");
    sender.ok(&["agentbisect", "snapshot", "start"]);
    sender.write("calc.py", GOOD.replace('+', "-"));
    sender.ok(&["agentbisect", "snapshot", "minus"]);
    let colleague = Place::with(&[("mine", "1")]);
    colleague.ok(&[
        "agentbisect",
        "bundle",
        "import",
        export(&sender, &[]).0.to_str().unwrap(),
        "new/theirs",
    ]);

    assert_eq!(find(&colleague, TEST, &["-w", "new/theirs"])["culprit"]["step"]["summary"], "minus");
    assert_eq!(colleague.sh("ls -A . new"), ".:\n.git\nmine\nnew\n\nnew:\ntheirs\n");
}

#[test]
fn a_folder_that_holds_only_the_bundle_and_a_blank_store_counts_as_empty() {
    let colleague = Place::new();
    let sender = sender(&[]);
    std::fs::copy(export(&sender, &[]).0, colleague.root.join("got.zip")).unwrap();
    colleague.ok(&["agentbisect", "status"]);
    assert_eq!(import(&colleague, "got.zip".as_ref())["files_written"], 3);
    assert_eq!(colleague.steps().len(), 5);
}

#[test]
fn a_session_that_joins_a_project_counts_only_where_it_is_named() {
    let colleague =
        Place::with(&[("calc.py", GOOD), ("check.py", CHECK), (".agentcov.toml", "keep_days = 5\n")]);
    colleague.start_session();
    colleague.shell_call("own", "echo 'assert False' >> check.py");
    find(&colleague, TEST, &[]);
    let sender = sender(&[(".agentcov.toml", "record = true\n")]);
    find(&sender, TEST, &[]);
    let (files, summary) = (colleague.contents(), colleague.ok(&["agentcov", "summary"]));

    // Both sessions are called s1.
    let told = import(&colleague, &export(&sender, &[]).0);
    let id = told["session"]["id"].as_str().unwrap();
    assert!(id.starts_with("s1+") && told["files_written"] == 0, "{told}");
    assert_eq!((colleague.contents(), colleague.ok(&["agentcov", "summary"])), (files, summary.clone()));
    assert_ne!(colleague.ok(&["agentcov", "summary", "--session", id]), summary);
    assert_eq!(colleague.changes(), ["own: check.py"]);
    assert_eq!(
        colleague.json(&["agentbisect", "revert", "--dry-run", "--json"])["files"][0]["path"],
        "check.py"
    );
    colleague.ok(&["agentbisect", "snapshot", "mine"]);
    assert_eq!(colleague.steps().last().unwrap()["summary"], "mine");

    assert_eq!(find(&colleague, TEST, &["--session", id])["culprit"]["step"]["tool_use_id"], "break");
    insta::assert_snapshot!(colleague.shown(&["agentbisect", "revert"]).replace(id, "ID"), @r"
    --- stderr
    agentbisect: error: session ID was imported, and its files may not be this project's
    hint: add `--session ID` to continue, or --dry-run to preview it
    --- exit 2
    ");
    colleague.ok(&["agentbisect", "fork", "2", "--session", id]);
    assert_eq!(
        (colleague.read("docs/a.txt"), colleague.read(".agentcov.toml")),
        ("hello\n".into(), "keep_days = 5\n".into())
    );
}

#[test]
fn a_guest_that_is_the_only_session_can_be_read_but_is_not_applied_unnamed() {
    let (sender, colleague) = (sender(&[]), Place::with(&[("calc.py", "mine\n")]));
    import(&colleague, &export(&sender, &[]).0);
    assert_eq!(colleague.steps().len(), 5);
    let [fork, revert] =
        [["fork", "1"], ["revert", "3"]].map(|[verb, step]| colleague.shown(&["agentbisect", verb, step]));
    assert_eq!(fork, revert);
    insta::assert_snapshot!(fork, @r"
    --- stderr
    agentbisect: error: session s1 was imported, and its files may not be this project's
    hint: add `--session s1` to continue, or --dry-run to preview it
    --- exit 2
    ");
    assert_eq!(colleague.read("calc.py"), "mine\n");
}

#[test]
fn a_search_from_a_bundle_is_never_applied() {
    let (sender, colleague) = (sender(&[]), Place::new());
    find(&sender, TEST, &[]);
    import(&colleague, &export(&sender, &[]).0);
    insta::assert_snapshot!(colleague.shown(&["agentbisect", "revert"]), @r#"
    --- stderr
    agentbisect: error: the last search came in a bundle, and was not checked here
    hint: run `agentcov find "TEST COMMAND"` first, or name a step
    --- exit 2
    "#);
    assert_eq!(colleague.contents(), sender.contents());
}

#[test]
fn an_imported_session_outlives_gc_until_it_is_removed() {
    let (sender, colleague) = (sender(&[]), Place::with(&[("mine", "1")]));
    find(&sender, TEST, &[]);
    let bundle = export(&sender, &[]).0;
    import(&colleague, &bundle);
    colleague.sql("UPDATE steps SET at = 1000");
    colleague.ok(&["agentbisect", "snapshot", "mine"]);
    let collected = colleague.json(&["agentbisect", "gc", "--keep-days", "1", "--max-bytes", "1", "--json"]);
    assert_eq!(collected["sessions"], json!([]));
    assert_eq!(
        colleague.ok(&["agentbisect", "diff", "3", "--session", "s1"]),
        sender.ok(&["agentbisect", "diff", "3"])
    );

    let own = colleague.steps()[0]["session"].as_str().unwrap().to_owned();
    insta::assert_snapshot!(colleague.shown(&["agentbisect", "bundle", "remove", "manual"]).replace(&own, "ID"), @r"
    --- stderr
    agentbisect: error: ID was recorded here, not imported
    hint: `agentcov gc` drops old sessions
    --- exit 2
    ");
    colleague.ok(&["agentbisect", "bundle", "remove", "s1"]);
    assert_eq!(import(&colleague, &bundle)["is_new"], true);
}

#[test]
fn a_bundle_that_was_unpacked_or_zipped_again_is_the_same_bundle() {
    let (sender, colleague) = (sender(&[]), Place::new());
    let bundle = export(&sender, &[]).0;
    import(&colleague, &bundle);
    let members = Members::of(&bundle);
    for folder in ["s.bisect/", "s.bisect\\", "./"] {
        let mut again = Members(
            members.0.iter().map(|(name, bytes)| (format!("{folder}{name}"), bytes.clone())).collect(),
        );
        for litter in ["__MACOSX/s.bisect/._manifest.json", "s.bisect/.DS_Store", "s.bisect/Thumbs.db"] {
            again.0.insert(litter.into(), b"litter".into());
        }
        again.write(&bundle);
        assert_eq!(import(&colleague, &bundle)["is_new"], false);
    }
    members.0.iter().for_each(|(name, bytes)| colleague.write(format!("../unpacked/{name}"), bytes));
    assert_eq!(import(&colleague, "../unpacked".as_ref())["is_new"], false);
}

#[test]
fn origins_survive_a_bundle_and_another_sessions_work_is_not_called_a_persons() {
    let sender = Place::with(&[("a.py", "first = 1\n")]);
    sender.start_session();
    sender.shell_call("own", "echo 'own_value = 2' >> a.py");
    let call = json!({"session_id": "s2", "tool_name": "Bash", "tool_use_id": "other", "tool_input": {"command": "echo >> a.py"}});
    sender.fire("codex", "PreToolUse", call.clone());
    sender.sh("echo 'other_value = 3' >> a.py");
    sender.fire("codex", "PostToolUse", call);
    sender.shell_call("again", "echo 'last_value = 4' >> a.py");

    let colleague = Place::new();
    import(&colleague, &export(&sender, &["--session", "s1"]).0);
    let blame = colleague.json(&["agentcov", "blame", "a.py", "--json"]);
    let kinds: Vec<_> =
        blame["ranges"].as_array().unwrap()[1..].iter().map(|range| &range["origin"]["kind"]).collect();
    assert_eq!(kinds, ["step", "unknown", "step"]);
}

#[test]
fn versions_of_a_large_file_take_about_one_copy_in_the_bundle_and_in_both_stores() {
    const SIZE: usize = 600_000;
    let sender = sender(&[]);
    sender.write("data", crate::maintenance::noise(1, SIZE));
    sender.shell_call("copy", "cp data other; echo differs >> other");
    for version in 1..8 {
        sender.shell_call(
            &format!("c{version}"),
            &format!("printf changed | dd of=data bs=7 seek={version}000 conv=notrunc"),
        );
    }
    sender.ok(&["agentcov", "refresh"]);
    let (colleague, (bundle, _)) = (Place::new(), export(&sender, &[]));
    import(&colleague, &bundle);

    assert!(bundle.metadata().unwrap().len() < SIZE as u64 * 11 / 10);
    let contents_at = |place: &Place, step: u32| {
        place.sh(&format!(
            "agentbisect fork {step} --into ../at{step} >/dev/null; cd ../at{step}; cksum data other"
        ))
    };
    for place in [&sender, &colleague] {
        let bytes = place.sh("find .agentcov/store/shadow_git/objects -type f -exec cat {} + | wc -c");
        assert!(bytes.trim().parse::<usize>().unwrap() < SIZE * 11 / 10, "{bytes}");
    }
    assert_eq!(colleague.contents(), sender.contents());
    for step in [6, 9] {
        assert_eq!(contents_at(&colleague, step), contents_at(&sender, step));
    }
}

#[test]
fn a_file_that_grew_too_large_is_not_taken_for_deleted() {
    let sender = sender(&[("log", "short\n")]);
    sender.shell_call("grow", "dd if=/dev/null of=log bs=1 seek=70000000");
    sender.shell_call("shrink", "echo again > log");
    let colleague = Place::new();
    import(&colleague, &export(&sender, &[]).0);
    assert_eq!(colleague.ok(&["agentbisect", "diff", "5"]), "");
    colleague.ok(&["agentbisect", "fork", "5"]);
    assert_eq!(colleague.read("log"), "again\n");
}

#[test]
fn failing_tests_the_carrying_step_and_a_forks_parent_survive_a_bundle() {
    let sender = sender(&[]);
    sender.shell_call(
        "mend",
        "cp calc.py ../broken; printf 'def total(a, b):\\n    return a + b\\n' > calc.py",
    );
    let output = "=== short test summary info ===\nFAILED test_calc.py::test_total - assert -1 == 5\n=== 1 failed in 0.01s ===\n";
    let call = json!({"tool_name": "Bash", "tool_use_id": "test", "tool_input": {"command": "pytest"}, "tool_response": output});
    sender.fire("codex", "PostToolUse", call);
    sender.shell_call("again", "cp ../broken calc.py");
    find(&sender, TEST, &[]);
    sender.sql("UPDATE sessions SET forked_from = 'parent'");
    sender.sql(
        "UPDATE searches SET result = json_set(result, '$.culprit.arrived_by', result -> '$.last_good_step')",
    );

    let colleague = Place::new();
    assert_eq!(import(&colleague, &export(&sender, &[]).0)["session"]["forked_from"], "parent");
    assert!(colleague.ok(&["agentbisect", "steps"]).contains("test_calc.py::test_total"));
    let search: Value =
        serde_json::from_slice(&Members::of(&export(&colleague, &[]).0).0["searches.jsonl"]).unwrap();
    assert!(
        search["last_good_step"].is_u64() && search["causes"][0]["arrived_by"] == search["last_good_step"]
    );
}
