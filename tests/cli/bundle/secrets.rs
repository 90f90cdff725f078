//! What must not leave the sender's machine.

use std::os::unix::fs::PermissionsExt;

use super::*;

const PASSWORD: &str = "hunter2-hunter2";

fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

fn left_out(told: &Value) -> Vec<&str> {
    told["left_out"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

#[test]
fn no_secret_of_a_prompt_command_or_test_output_is_in_the_store_a_report_or_the_bundle() {
    let secrets = [
        "Zq81".repeat(9),
        "s3cr3t-in-url".into(),
        "MIIEvQIBADANBg".into(),
        "k3y-in-json".into(),
        "pl41n-w0rds".into(),
    ];
    let [token, url, pem, in_json, plain] = &secrets;
    let text = format!(
        "ghp_{token} postgres://app:{url}@db/shop {{\"api_key\": \"{in_json}\"}} the password is {plain} \
         -----BEGIN PRIVATE KEY-----\n{pem}\n-----END PRIVATE KEY-----"
    );
    let sender = sender(&[]);
    // While this is open, the write-ahead log stays.
    sender.steps();
    let database = rusqlite::Connection::open(sender.root.join(".agentcov/store/store.db")).unwrap();
    database.execute_batch("SELECT * FROM steps").unwrap();

    sender.fire("codex", "UserPromptSubmit", json!({"prompt": text}));
    sender.shell_call("leak", &format!("echo '{text}'; cat check.py"));
    sender.ok(&["agentbisect", "snapshot", &text]);
    sender.ok(&["agentbisect", "wrap", "echo", &text]);
    sender.write("../output", &text);
    find(&sender, &format!("cat {}/output; true '{text}'; {TEST}", sender.home.display()), &[]);
    sender.sh("agentcov report --format json; agentcov report --out .agentcov/lcov; agentcov html --out .agentcov/page.html");

    let mut written = Members::of(&export(&sender, &[]).0).0;
    assert!(
        ["prompts.jsonl", "steps.jsonl", "searches.jsonl"]
            .iter()
            .all(|name| holds(&written[*name], "[REDACTED]"))
    );
    for file in walkdir::WalkDir::new(sender.root.join(".agentcov")).into_iter().flatten() {
        let name = file.path().strip_prefix(&sender.root).unwrap().display().to_string();
        written.extend(std::fs::read(file.path()).map(|bytes| (name, bytes)));
    }
    written.insert("commits".into(), sender.sh("git --git-dir .agentcov/store/shadow_git log --all").into());
    assert!(holds(&written[".agentcov/store/store.db-wal"], "[REDACTED]"));
    assert!(holds(&written[".agentcov/events.jsonl"], "[REDACTED]"));
    for (name, bytes) in &written {
        assert_eq!(secrets.iter().find(|secret| holds(bytes, secret)), None, "{name}");
    }
}

#[test]
fn a_file_of_secrets_is_in_no_part_of_a_bundle_under_any_name() {
    let sender = sender(&[
        (".env", &format!("HOST=localhost\nKEY={PASSWORD}\n")),
        (".gitignore", "*.key\n"),
        ("host.txt", "localhost\n"),
    ]);
    sender.write("ignored.key", "plain words only\n");
    sender.shell_call("show", "cat .env; echo plain words only");
    sender.shell_call("copy", "cp .env copy.txt; cp ignored.key other.txt");
    sender.shell_call("edit", "echo more >> copy.txt; (echo top; cat .env) > mixed.txt");
    sender.shell_call("paste", &format!("echo {} {PASSWORD} > /dev/null", "x".repeat(85)));
    sender.shell_call("guilty", "mv .env settings; echo BROKEN=yes >> settings");
    let found = find(&sender, "! grep -s -e BROKEN -e KEY settings", &[]);
    assert!(found["output"].as_str().unwrap().contains("BROKEN"));

    let (bundle, told) = export(&sender, &[]);
    assert_eq!(left_out(&told), [".env", "copy.txt", "mixed.txt", "other.txt", "settings"]);
    for (name, bytes) in Members::of(&bundle).0 {
        assert!(
            !holds(&bytes, "hunter") && !holds(&bytes, "plain words") && !holds(&bytes, "HOST="),
            "{name}"
        );
    }
    let colleague = Place::new();
    assert_eq!(left_out(&import(&colleague, &bundle)).len(), 5);
    assert_eq!(colleague.read("host.txt"), "localhost\n");
    for place in [&sender, &colleague] {
        assert_eq!(
            place.root.join(".agentcov/store").metadata().unwrap().permissions().mode() & 0o777,
            0o700
        );
    }
}

#[test]
fn what_no_import_would_take_is_left_out_and_the_user_has_the_last_word_on_the_rest() {
    let token = format!("TOKEN = 'ghp_{}'\n", "Zq81".repeat(9));
    let sender = sender(&[
        ("deploy.py", &token),
        ("test.pem", "fixture\n"),
        ("big/data", "1"),
        (".agentcov.toml", ""),
    ]);
    sender.shell_call("link", "ln -s /etc/hostname out");
    assert_eq!(left_out(&export(&sender, &[]).1), [".agentcov.toml", "deploy.py", "out", "test.pem"]);
    let flags = ["--include", "*.pem", "--include", "deploy.py", "--include", "out", "--exclude", "big"];
    assert_eq!(left_out(&export(&sender, &flags).1), [".agentcov.toml", "big/data", "out"]);
}

#[test]
fn the_receivers_own_secret_file_is_neither_blamed_nor_deleted() {
    let sender = sender(&[(".env", &format!("KEY={PASSWORD}\n"))]);
    let bundle = export(&sender, &[]).0;
    let (unpacked, cloned) = (Place::new(), Place::with(&[("calc.py", GOOD), ("check.py", CHECK)]));
    for colleague in [unpacked, cloned] {
        import(&colleague, &bundle);
        assert!(find(&colleague, TEST, &[])["notes"].to_string().contains("left out .env"));
        colleague.write(".env", "KEY=mine\n");
        let found = find(&colleague, &format!("grep -q mine .env && {TEST}"), &[]);
        assert_eq!(found["culprit"]["step"]["tool_use_id"], "break");
        let last = (colleague.steps().len() - 1).to_string();
        for words in [&["revert"][..], &["revert", &last], &["fork", "0"]] {
            colleague.run(&[&["agentbisect"], words, &["--session", "s1"]].concat());
            assert_eq!(colleague.read(".env"), "KEY=mine\n");
        }
        assert_eq!(colleague.read("calc.py"), GOOD);
    }
}

#[test]
fn hashes_ids_and_files_are_never_rewritten() {
    let (hash, source) = ("5279a4bb4fd701baa51845b8a3065f542aacf8f7", "password = 'for the tests'\n");
    let sender = sender(&[("settings.py", source)]);
    let transcript =
        format!("{}\n", json!({"type": "session_meta", "payload": {"id": "s1", "note": source}}));
    sender.write("../rollout.jsonl", &transcript);
    sender.fire(
        "codex",
        "UserPromptSubmit",
        json!({"prompt": hash, "transcript_path": sender.home.join("rollout.jsonl")}),
    );
    sender.shell_call("call_Zq81Zq81Zq81Zq81Zq81Zq81", &format!("echo {hash} > pin"));
    let colleague = Place::new();
    import(&colleague, &export(&sender, &[]).0);

    let last = colleague.steps().pop().unwrap();
    assert_eq!(
        [&last["tool_use_id"], &last["prompt"], &last["summary"]],
        ["call_Zq81Zq81Zq81Zq81Zq81Zq81", hash, &format!("echo {hash} > pin")]
    );
    assert_eq!([colleague.read("settings.py"), sender.read("settings.py")], [source; 2]);
    assert_eq!(sender.read("../rollout.jsonl"), transcript);
}

#[test]
fn a_secret_in_one_version_of_a_large_file_leaves_the_whole_file_out() {
    // Neither version's new bytes are a token on their own.
    let rows = crate::support::numbered("row", 30_000);
    let sender = sender(&[("table", &format!("{rows}ghp_Zx81Kq0pLm3N\n{rows}"))]);
    sender.write("table", format!("{rows}ghp_Zx81Kq0pLm3Nv7Bc5Tw9Yd2Fh6Js4Ru8Ae1G\n{rows}"));
    sender.shell_call("seen", "touch marker");
    sender.write("table", format!("{rows}{rows}"));
    sender.ok(&["agentcov", "refresh"]);
    let (bundle, told) = export(&sender, &[]);
    assert_eq!(left_out(&told), ["table"]);
    assert!(!holds(&Members::of(&bundle).0["contents.bin"], "row_1"));
}
