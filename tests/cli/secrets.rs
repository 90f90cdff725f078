//! One table of planted secrets, against every way that text leaves the program.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::bundle::Members;
use crate::dashboard::Server;
use crate::mcp::Client;
use crate::support::Place;

/// A file, its text with `#` for the secret, and the secret.
const PLANTED: &[(&str, &str, &str)] = &[
    (".env", "DJANGO_SK=#\nDEBUG=0\n", "k2j4h5g6f7d8s9a0q1w2"),
    ("api/.env.local", "\u{feff}export DB_PASSWORD='#'\r\n", "lowercase horse staple"),
    (".pgpass", "db.internal:5432:shop:app:#\n", "onlyletters"),
    (".netrc", "machine git.test login me password #\n", "alsoletters"),
    ("secrets/db.txt", "#\n", "Zq8vK2mPx91LwT"),
    ("ignored/prod.env", "SMTP=#\n", "Ig9norEd7vaLue"),
    // Only the record knows this one by the time that anything is shown.
    ("removed.env", "MAIL=#\n", "R3m0vedL4terOn"),
    ("settings.py", "API_KEY = \"#\"\n", "Pl41nS0urceK3y9x7"),
    ("client.sh", "curl -H 'Authorization: Bearer #'\n", "b3arer1ns0urce77x"),
    (
        "key.py",
        "KEY = '''-----BEGIN PRIVATE KEY-----\n#\n-----END PRIVATE KEY-----'''\n",
        "MIIEvQIBADANBgkq9w0",
    ),
];

/// The rows before this are secret files, whose values are known wherever they turn up.
const SECRET_FILES: usize = 7;

/// Fails once `.env` has changed, and prints every planted file when it does.
const TEST: &str =
    "grep -q DEBUG=0 .env || { cat .env .pgpass .netrc api/.env.local secrets/* *.py *.sh; exit 1; }";

/// Step 1 reads the files, step 2 quotes their values, and step 3 changes them all and breaks `TEST`.
fn planted() -> Place {
    let place = Place::with(&[(".gitignore", "ignored/\n")]);
    for (file, text, secret) in PLANTED {
        place.write(file, text.replace('#', secret));
    }
    let values: Vec<_> = PLANTED[..SECRET_FILES].iter().map(|(_, _, secret)| *secret).collect();
    let values = values.join(" ");
    place.start_session();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": format!("Try {values}")}));
    place.shell_call("read", &format!("cat settings.py .env # {values}"));
    place.shell_call("quote", &format!("echo {values} > notes.txt"));
    let change = "sed -i s/DEBUG=0/DEBUG=1/ .env; rm removed.env; \
                  for f in .pgpass .netrc api/.env.local secrets/db.txt *.py *.sh notes.txt; do echo >> $f; done";
    place.shell_call("break", change);
    place
}

#[track_caller]
fn assert_clean(output: &str, text: &str) {
    assert!(!text.is_empty(), "{output} gave nothing");
    for (file, _, secret) in PLANTED {
        // The start of a secret is a leak too.
        assert!(!text.contains(&secret[..8]), "{output} shows the secret of {file}:\n{text:.3000}");
    }
}

/// A page's text, with its compressed blocks unpacked.
fn unpacked(page: &str) -> String {
    let mut text = page.to_owned();
    for block in page.split(r#"type="application/octet-stream">"#).skip(1) {
        let packed = BASE64_STANDARD.decode(block.split('<').next().unwrap()).unwrap();
        flate2::read::ZlibDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
    }
    text
}

#[test]
fn no_command_prints_or_writes_a_secret() {
    let place = planted();
    let test = shell_words::quote(TEST);
    for command in [
        &format!("GITHUB_STEP_SUMMARY=../summary.md agentbisect find {test}; cat ../summary.md"),
        &format!("agentbisect find {test} --json --no-reduce"),
        "cat .agentcov/reports/find.html",
        "agentbisect sessions; agentbisect sessions --json",
        "agentbisect steps; agentbisect steps --json",
        "agentbisect status; agentbisect status --json",
        "agentcov why settings.py; agentcov why notes.txt --json",
        "agentcov blind-edits; agentcov blind-edits --json",
        "agentbisect revert 3 --dry-run; agentbisect revert 3 --dry-run --json",
        "agentcov report --format json --out ../coverage.json; cat ../coverage.json .agentcov/events.jsonl",
        "agentcov report --format gcov --out-dir ../gcov; find ../gcov -type f -exec cat {} +",
        "agentcov html --out ../page.html; cat ../page.html",
        "agentbisect fork 2 --into ../fork; cat ../fork/AGENT_FORK_PROMPT.md",
        "! agentcov why Zq8vK2mPx91LwT.py",
        "cd /; agentbisect --workspace \"$OLDPWD\" steps",
    ] {
        let ran = place.run(&["sh", "-ec", command]);
        assert_eq!(ran.code, 0, "{command}: {ran:?}");
        assert_clean(command, &unpacked(&(ran.stdout + &ran.stderr)));
    }
    place.ok(&["agentbisect", "bundle", "export", "--output", "../s1.bisect.zip"]);
    let parts = Members::of(&place.home.join("s1.bisect.zip")).0;
    assert_clean("the bundle", &String::from_utf8_lossy(&parts.into_values().flatten().collect::<Vec<_>>()));
}

#[test]
fn no_server_sends_a_secret() {
    let place = planted();
    let mut client = Client::new(&place);
    for (tool, arguments) in [
        ("bisect", json!({"test_command": TEST})),
        ("get_diff", json!({"step_number": 3})),
        ("get_diff", json!({"step_number": 3, "from_line": 6})),
        ("steps", json!({})),
        ("status", json!({})),
        ("revert", json!({"step_number": 3, "dry_run": true})),
        ("rewind", json!({"target_step": 2, "dry_run": true})),
    ] {
        assert_clean(tool, &client.call(tool, arguments).to_string());
    }
    assert_clean("an error", &client.result("unread", json!({"paths": ["Zq8vK2mPx91LwT"]})).to_string());

    let server = Server::of(&place);
    let at = "session=s1&step=3";
    let sources =
        ["notes.txt", "settings.py", "key.py", ".env"].map(|path| format!("source?{at}&path={path}"));
    let others = ["overview", "outline?session=s1", "steps?session=s1&from=0&count=9", "search?id=1"]
        .map(String::from);
    for endpoint in sources.into_iter().chain(others).chain([format!("step?{at}"), format!("coverage?{at}")])
    {
        assert_clean(&endpoint, &server.get(&endpoint).to_string());
    }
    let preview = server.post("rewind", &json!({"action": "fork", "session": "s1", "step": 0}), 200);
    assert_clean("a preview", &preview.to_string());
}

#[test]
fn a_search_that_was_stored_with_lines_of_a_secret_file_is_shown_without_them() {
    let place = planted();
    place.ok(&["agentbisect", "find", TEST]);
    place.sql(
        "UPDATE searches SET result = json_set(result, '$.culprit.hunks[0].section', 'PIN=4821',
         '$.culprit.patch', 'diff --git a/.env b/.env' || char(10) || '@@ -1 +1 @@' || char(10) || '+PIN=4821')",
    );
    let shown = [Server::of(&place).get("search?id=1").to_string(), place.ok(&["agentbisect", "fork", "2"])];
    assert!(shown.iter().all(|text| text.contains(".env") && !text.contains("PIN=")), "{shown:?}");
}

#[test]
fn the_ignored_secret_file_of_another_worktree_is_known_too() {
    let place = Place::with(&[(".gitignore", ".env\n")]);
    place.sh("git worktree add -q ../side; echo SK=k2j4h5g6f7d8s9a0 > ../side/.env");
    place.ok(&["agentbisect", "snapshot", "tried k2j4h5g6f7d8s9a0"]);
    assert_eq!(place.steps().last().unwrap()["summary"], "tried [REDACTED]");
}

#[test]
fn diff_is_exact_except_that_a_terminal_gets_control_characters_as_escapes() {
    let place = Place::with(&[(".env", "KEY=k2j4h5g6f7d8\n")]);
    place.start_session();
    place.shell_call("edit", r"printf '\033[2J\n' >> .env");
    assert!(place.ok(&["agentbisect", "diff", "1"]).ends_with(" KEY=k2j4h5g6f7d8\n+\u{1b}[2J\n"));
    let on_terminal = place.ok(&["python3", "-c", "import pty; pty.spawn(['agentbisect', 'diff', '1'])"]);
    assert!(on_terminal.ends_with(" KEY=k2j4h5g6f7d8\r\n+\\u{1b}[2J\r\n"), "{on_terminal:?}");
}
