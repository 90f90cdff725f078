//! The dashboard's server and the offline report, as far as they can be tried without a browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Place, numbered};

pub struct Server {
    child: Child,
    address: String,
    token: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Server {
    pub fn of(place: &Place) -> Self {
        Self::start(&mut place.command(&["agentbisect", "ui", "--port", "0"]))
    }

    fn start(command: &mut std::process::Command) -> Self {
        let (mut child, mut url) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut url).unwrap();
        let (address, token) = url.trim().strip_prefix("http://").unwrap().split_once("/#token=").unwrap();
        Self { child, address: address.into(), token: token.into() }
    }

    /// The status, the head and the body of the answer.
    fn send(&self, request: &str, headers: &[String], body: &str) -> (u16, String, String) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let rest = format!("Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(format!("{request} HTTP/1.0\r\n{headers}{rest}").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.into(), body.into())
    }

    fn headers(&self) -> [String; 2] {
        [format!("Host: {}", self.address), format!("Authorization: Bearer {}", self.token)]
    }

    #[track_caller]
    pub fn get(&self, endpoint: &str) -> Value {
        let (status, _, body) = self.send(&format!("GET /api/{endpoint}"), &self.headers(), "");
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    pub fn post(&self, endpoint: &str, body: &Value, expected: u16) -> Value {
        let (status, _, body) =
            self.send(&format!("POST /api/{endpoint}"), &self.headers(), &body.to_string());
        assert_eq!(status, expected, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    fn wait_for_searches(&self) {
        eventually(|| (self.get("pulse")["running"] == json!([])).then_some(()));
    }

    fn interrupt(&mut self, place: &Place) {
        place.sh(&format!("kill -INT {}", self.child.id()));
        assert!(self.child.wait().unwrap().success());
    }
}

#[track_caller]
fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let found = (0..2400).find_map(|_| {
        look().or_else(|| {
            std::thread::sleep(Duration::from_millis(50));
            None
        })
    });
    found.expect("it never came")
}

const TEST: &str = "! grep -q broken a.py";

/// Step 1 reads lines 1 to 8, step 2 breaks line 10, and step 3 is harmless.
fn broken() -> Place {
    let place = Place::with(&[("a.py", &numbered("a", 30))]);
    place.start_session();
    place.shell_call("read", "sed -n 1,8p a.py");
    place.shell_call("break", "sed 's/^a_10 .*/broken/' a.py > new && mv new a.py");
    place.shell_call("later", "echo later > b.py");
    place
}

#[test]
fn nothing_is_read_or_done_without_the_token_or_for_another_site() {
    let place = broken();
    let server = Server::of(&place);
    let ([host, token], before) = (server.headers(), place.contents());
    let plan =
        server.post("rewind", &json!({"action": "fork", "session": "s1", "step": 0}), 200)["plan"].take();
    let port = server.address.rsplit(':').next().unwrap();
    let bearer = |token: &str| format!("Authorization: Bearer {token}");
    let from = |origin: &str| vec![host.clone(), token.clone(), format!("Origin: {origin}")];
    let refused = [
        (401, vec![host.clone()]),
        (401, vec![host.clone(), bearer("")]),
        (401, vec![host.clone(), bearer(&server.token[1..])]),
        (401, vec![host.clone(), bearer(&format!("{}x", server.token))]),
        (401, vec![host.clone(), bearer(&Server::of(&place).token)]),
        (401, vec![host.clone(), format!("Cookie: token={}", server.token)]),
        (403, vec![token.clone()]),
        (403, vec![format!("Host: other.example:{port}"), token.clone()]),
        (403, vec![format!("Host: 127.0.0.1.other.example:{port}"), token.clone()]),
        (403, vec![format!("Host: other.example@localhost:{port}"), token.clone()]),
        (403, from("http://other.example")),
        (403, from("http://127.0.0.1:1")),
        (403, from("null")),
    ];
    let reads = [
        "pulse",
        "overview",
        "outline",
        "steps",
        "step",
        "coverage",
        "source",
        "search",
        "culprit",
        "review",
        "origins",
        "prompts",
        "step-texts",
        "unknown",
    ]
    .map(|name| (format!("GET /api/{name}?session=s1&step=2&path=a.py&from=0&count=9&id=1"), Value::Null));
    let acts = [
        ("search", json!({"session": "s1", "command": "true"})),
        ("rewind", json!({"action": "fork", "session": "s1", "step": 0, "plan": plan})),
        ("stop", json!({"id": "1"})),
        ("backfill", json!({})),
    ];
    for (request, body) in
        reads.into_iter().chain(acts.map(|(name, body)| (format!("POST /api/{name}"), body)))
    {
        for (expected, headers) in &refused {
            assert_eq!(
                server.send(&request, headers, &body.to_string()).0,
                *expected,
                "{request} {headers:?}"
            );
        }
    }
    assert_eq!((place.contents(), &server.get("pulse")["running"]), (before, &json!([])));

    assert_eq!(server.send("GET /api/overview", &from(&format!("http://{}", server.address)), "").0, 200);
    assert_eq!(server.send("GET /api/overview", &["Host: localhost:9000".into(), token.clone()], "").0, 200);
}

#[test]
fn the_page_holds_nothing_of_the_project_and_allows_only_its_own_script() {
    let place = broken();
    let server = Server::of(&place);
    let (status, head, page) = server.send("GET /", &server.headers()[..1], "");
    assert_eq!(status, 200);
    assert!(!page.contains(&server.token) && !page.contains("shop"));
    assert!(
        head.contains("frame-ancestors 'none'")
            && !head.contains("cookie")
            && !head.contains("access-control")
    );
    let policy = page.lines().find(|line| line.contains("Content-Security-Policy")).unwrap();
    assert!(
        policy.contains("default-src 'none'; script-src 'sha256-") && !policy.contains("unsafe"),
        "{policy}"
    );
    assert_eq!(server.send("GET /", &["Host: other.example".into()], "").0, 403);
}

#[test]
fn it_listens_only_on_loopback_and_says_when_its_port_is_taken() {
    let place = Place::new();
    insta::assert_snapshot!(place.shown(&["agentbisect", "ui", "--host", "0.0.0.0"]), @r"
    --- stderr
    agentbisect: error: the dashboard runs commands, so it listens only on loopback, and not on 0.0.0.0
    hint: to reach it from another machine, run `ssh -L 8765:127.0.0.1:8765 HOST`
    --- exit 2
    ");
    let server = Server::of(&place);
    let port = server.address.strip_prefix("127.0.0.1:").unwrap();
    assert!(
        place
            .run(&["agentbisect", "ui", "--host", "localhost", "-p", port])
            .error()
            .contains("cannot listen")
    );
}

/// A stand-in for `$BROWSER`, and the function that waits for what it was given.
fn browser(place: &Place) -> (String, impl Fn() -> String) {
    let given = place.home.join("given");
    place.write("../browser.sh", r#"printf %s "$*" > ~/giving && mv ~/giving ~/given"#);
    (format!("sh {}/browser.sh", place.home.display()), move || {
        eventually(|| std::fs::read_to_string(&given).ok())
    })
}

#[test]
fn a_browser_is_given_a_private_file_and_never_the_token() {
    let place = Place::new();
    let (browser, given) = browser(&place);
    let mut server =
        Server::start(place.command(&["agentbisect", "ui", "-p", "0", "--open"]).env("BROWSER", browser));
    let file = given();
    assert!(!file.contains(&server.token) && place.read(&file).contains(&server.token));
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
    server.interrupt(&place);
    assert!(!std::path::Path::new(&file).exists());
}

#[test]
fn a_step_comes_with_its_diff_and_the_lines_never_shown() {
    let place = broken();
    place.shell_call("rename", "mv a.py c.py");
    place.shell_call("again", "sed 's/^a_7 .*/seven/' c.py > new && mv new c.py");
    let server = Server::of(&place);
    assert_eq!(server.get("outline?session=s1")["changed_files"], json!([0, 0, 1, 1, 2, 1]));
    assert_eq!(server.get("steps?session=s1&from=3&count=1")[0]["files"], json!(["b.py"]));
    assert_eq!(server.get("step?session=s1&step=1")["shown"][0]["lines"], json!([{"start": 1, "end": 8}]));
    let file = server.get("step?session=s1&step=2")["files"][0].take();
    assert_eq!(
        file["blocks"][1],
        json!({"starts": [10, 10], "old": ["a_10 = 'line 10 of a'"], "new": ["broken"]})
    );
    assert_eq!(file["unread"], json!([{"start": 9, "end": 15}]));
    assert_eq!(server.get("step?session=s1&step=4")["files"][0]["moved_from"], "a.py");
    let unread = json!([{"start": 9, "end": 9}, {"start": 11, "end": 12}]);
    assert_eq!(server.get("step?session=s1&step=5")["files"][0]["unread"], unread);

    // The report goes through the steps in one pass, and must come to the same.
    place.ok(&["agentbisect", "find", "! grep -q broken *.py"]);
    let page = place.read(".agentcov/reports/find.html");
    let data = page
        .lines()
        .find_map(|line| line.strip_prefix(r#"<script id="search-data" type="application/json">"#));
    let data: Value = serde_json::from_str(data.unwrap().strip_suffix("</script>").unwrap()).unwrap();
    for step in 0..=5 {
        assert_eq!(
            data["sessions"]["s1"]["steps"][step.to_string()],
            server.get(&format!("step?session=s1&step={step}"))
        );
    }
}

#[test]
fn what_is_applied_is_what_was_shown_or_nothing() {
    let place = broken();
    let (server, before) = (Server::of(&place), place.contents());
    let mut fork = json!({"action": "fork", "session": "s1", "step": 1});
    let shown = server.post("rewind", &fork, 200);
    let paths: Vec<_> = shown["files"].as_array().unwrap().iter().map(|file| &file["path"]).collect();
    assert_eq!(json!(paths), json!(["a.py", "b.py", "AGENT_FORK_PROMPT.md"]));
    assert_eq!((&shown["applied"], place.contents()), (&json!(false), before));

    place.shell_call("meanwhile", "echo more >> b.py");
    let before = place.contents();
    fork["plan"] = shown["plan"].clone();
    assert!(
        server.post("rewind", &fork, 400)["error"]
            .as_str()
            .unwrap()
            .contains("has changed since the preview")
    );
    assert_eq!(place.contents(), before);

    fork["plan"] = Value::Null;
    fork["plan"] = server.post("rewind", &fork, 200)["plan"].take();
    assert_eq!(server.post("rewind", &fork, 200)["applied"], true);
    assert_eq!((place.read("a.py"), place.root.join("b.py").exists()), (numbered("a", 30), false));
}

#[test]
fn an_idle_dashboard_neither_scans_the_project_nor_keeps_gc_waiting() {
    let place = broken();
    let server = Server::of(&place);
    let version = server.get("pulse")["version"].take();
    server.get("coverage?session=s1&step=3");
    place.write("c.py", "by hand\n");
    assert_eq!(server.get("pulse")["version"], version);
    assert!(!place.loose_object("by hand\\n").exists());
    let in_use = std::fs::File::open(place.root.join(".agentcov/store/shadow_git/in-use")).unwrap();
    in_use.try_lock().unwrap();
    drop(in_use);

    place.shell_call("next", "cat c.py");
    assert_ne!(server.get("pulse")["version"], version);
    assert!(place.loose_object("by hand\\n").exists());
}

#[test]
fn looking_on_in_the_middle_of_a_call_leaves_the_change_with_that_call() {
    let place = broken();
    let server = Server::of(&place);
    let call =
        json!({"tool_name": "Bash", "tool_use_id": "slow", "tool_input": {"command": "./generate.sh"}});
    place.fire("codex", "PreToolUse", call.clone());
    place.write("c.py", "first\n");
    server.get("pulse");
    place.write("d.py", "second\n");
    place.fire("codex", "PostToolUse", call);
    server.get("pulse");
    assert_eq!(place.changes()[2..], ["slow: c.py d.py"]);
}

#[test]
fn steps_appear_as_a_followed_transcript_grows() {
    let place = Place::with(&[("a.py", "a\n")]);
    let step = |word| {
        format!("{}\n", json!({"tool_name": "bash", "tool_args": {"command": word}, "tool_result": ""}))
    };
    place.write("../run.jsonl", step("true"));
    place.ok(&["agentbisect", "backfill", "--path", "../run.jsonl"]);
    let server = Server::of(&place);
    let version = server.get("pulse")["version"].take();
    place.write("../run.jsonl", step("true") + &step("false"));
    assert_ne!(server.get("pulse")["version"], version);
    assert_eq!(server.get("overview")["sessions"][0]["steps"], 2);
}

#[test]
fn a_step_is_given_the_tokens_of_the_requests_since_the_one_before() {
    let place = broken();
    place.steps();
    place.sql(
        "INSERT INTO requests SELECT 'codex', number || '/' || back, session, at - back, 100 * number, 1, back, NULL
         FROM steps, (SELECT 0 back UNION SELECT 1) WHERE number IN (1, 3)",
    );
    let tokens = Server::of(&place).get("outline?session=s1")["tokens"].take();
    assert_eq!(tokens, json!([[0, 0, 0], [200, 2, 1], [0, 0, 0], [600, 2, 1]]));
}

#[test]
fn a_search_says_when_its_steps_have_been_renumbered() {
    let place = broken();
    place.ok(&["agentbisect", "find", TEST, "--no-html"]);
    let server = Server::of(&place);
    assert_eq!(server.get("search?id=1")["is_renumbered"], false);
    place.sql("UPDATE steps SET number = number + 1 WHERE number > 0");
    assert_eq!(server.get("search?id=1")["is_renumbered"], true);
}

#[test]
fn a_guilty_line_in_a_file_of_secrets_is_neither_stored_nor_shown() {
    let place = Place::with(&[(".env", "MODE=plain\nHOST=hush-one\n")]);
    place.start_session();
    place.write("../new", "MODE=hush-two\nHOST=hush-one\n");
    place.shell_call("1", "cp ../new .env");
    assert!(place.ok(&["agentbisect", "find", "grep -q plain .env"]).contains("+ [REDACTED]"));
    assert_eq!(place.sh("grep -rl hush- .agentcov --include='*.html' --include='store.db*' || true"), "");
}

#[test]
fn one_search_runs_at_a_time_and_ends_with_the_server() {
    let place = broken();
    let mut server = Server::of(&place);
    let refused = server.post("search", &json!({"session": "s1", "command": TEST, "good": 9}), 400);
    assert_eq!(refused["error"], "there is no step 9: the session ends at step 3");
    server.post("search", &json!({"session": "s1", "command": TEST}), 200);
    server.wait_for_searches();
    assert_eq!(server.get("search?id=1")["finding"]["culprit"]["step"]["number"], 2);

    let slow = json!({"session": "s1", "command": format!("echo $$ > {}/pid; exec sleep 600", place.home.display())});
    server.post("search", &slow, 200);
    assert_eq!(server.post("search", &slow, 400)["error"], "a search is already running");
    let pid =
        eventually(|| std::fs::read_to_string(place.home.join("pid")).ok().filter(|pid| pid.ends_with('\n')));
    server.interrupt(&place);
    assert_ne!(place.run(&["sh", "-c", &format!("kill -0 {pid}")]).code, 0);
}

#[test]
fn a_search_that_was_killed_is_not_taken_for_a_running_one() {
    let place = broken();
    let server = Server::of(&place);
    let waiting = format!("until [ -e {}/go ]; do sleep 0.05; done", place.home.display());
    let mut find = place.command(&["agentbisect", "find", &waiting]).stdout(Stdio::null()).spawn().unwrap();
    assert_eq!(eventually(|| server.get("pulse")["running"].get(0).cloned())["command"], waiting);
    find.kill().unwrap();
    find.wait().unwrap();
    place.write("../go", "");
    server.wait_for_searches();
}

#[test]
fn find_writes_its_report_under_the_store_unless_told_not_to() {
    let place = broken();
    let (report, before) = (place.root.join(".agentcov/reports/find.html"), place.contents());
    assert!(!place.ok(&["agentbisect", "find", TEST, "--html", "--no-html", "--no-open"]).contains("Report"));
    assert!(!report.exists());

    let (browser, given) = browser(&place);
    let mut find = place.command(&["agentbisect", "find", TEST, "--open"]);
    let answer = Place::finish(find.env("BROWSER", browser), b"").exits(0);
    assert!(answer.contains(&format!("Report    {}\n", report.display())), "{answer}");
    assert_eq!((given().into(), place.contents()), (report.clone(), before));

    assert_eq!(report.metadata().unwrap().permissions().mode() & 0o077, 0);

    place.sh("rm .agentcov/reports/find.html; mkdir .agentcov/reports/find.html");
    let ran = place.run(&["agentbisect", "find", TEST]);
    insta::assert_snapshot!(place.stable(&ran.stderr), @r"warning: cannot write ~/shop/.agentcov/reports/find.html: it is a folder");
    insta::assert_snapshot!(ran.exits(0).lines().next().unwrap(), @r"Step 2 broke it: sed 's/^a_10 .*/broken/' a.py > new && mv new a.py");
}

#[test]
fn planted_secrets_are_in_no_page_and_no_answer() {
    let secret = |name: &str| format!("{name}{}", "Zq9".repeat(12));
    let [prompt, command, output, key, kept] = ["ghp_", "url", "sk-", "MIIE", "env"].map(secret);
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{key}\n{key}\n-----END PRIVATE KEY-----\n");
    let place = Place::with(&[("a.py", &format!("{pem}fine\n"))]);
    place.write("../output", format!("{output}\n{pem}"));
    place.write("../kept", &kept);
    place.fire("codex", "UserPromptSubmit", json!({"prompt": format!("Use {prompt} and\n{pem}")}));
    place.shell_call("1", "cat a.py; cp ../kept .env; cat .env");
    place.shell_call("2", &format!("echo 'broken postgres://app:{command}@db/shop' >> a.py"));
    let test = format!("cat {}/output; API_TOKEN={prompt}; {TEST}", place.home.display());
    place.ok(&["agentbisect", "find", &test]);

    let server = Server::of(&place);
    let asked = ["overview", "outline?", "step?step=1&", "step?step=2&", "search?id=1&", "coverage?step=2&"];
    let sources = ["source?step=2&path=a.py&", "source?step=2&path=.env&"];
    let mut answers =
        vec![server.get(asked[0]), server.post("rewind", &json!({"action": "revert", "session": "s1"}), 200)];
    answers.extend(asked[1..].iter().chain(&sources).map(|start| server.get(&format!("{start}session=s1"))));
    for text in [place.read(".agentcov/reports/find.html"), json!(answers).to_string()] {
        assert!(text.contains("postgres://app:[REDACTED]@db/shop") && !text.contains("Zq9"));
    }
}
