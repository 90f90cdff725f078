//! Other programs take what we write. `.ci/run` installs them, and runs these.

use super::*;

/// The Python agentcov.
fn python(place: &Place, words: &[&str], input: &str) -> String {
    let program = std::env::var("PYTHON_AGENTCOV").expect("PYTHON_AGENTCOV names the Python agentcov");
    Place::finish(&mut place.command(&[&[program.as_str()], words].concat()), input.as_bytes()).exits(0)
}

fn varied_project() -> Place {
    let (a, b) = (numbered("a", 60), numbered("b", 9));
    Place::with(&[
        ("a.py", &a),
        ("lib/b.py", &b),
        ("lib-2/Z é.py", "crlf\r\nno ending"),
        ("lib/x y.py", "one\n"),
        ("lib/x_y.py", "two\n"),
        ("empty.py", ""),
        ("logo.png", "\0"),
        ("vendor/c.py", "left out\n"),
    ])
}

const READS: &[&str] =
    &["sed -n 5,20p a.py", "head -n 8 a.py", "cat lib/b.py", "grep -Hn -C1 a_40 a.py", "cat vendor/c.py"];

/// Ours go first, so that the log is exported.
fn assert_same_reports(place: &Place) {
    for counts in ["full", "binary"] {
        for (format, flag) in [("lcov", "--out"), ("gcov", "--out-dir")] {
            let [ours, theirs] = ["ours", "theirs"].map(|who| format!("../{who}-{format}"));
            let words = ["report", "--format", format, "--counts", counts, flag];
            place.ok(&agentcov(&words, &[&ours]));
            python(place, &[&words[..], &[&theirs]].concat(), "");
            place.ok(&["diff", "-r", &ours, &theirs]);
        }
    }
    for command in ["summary", "unread"] {
        // Our summary also explains its unknown events, on indented lines.
        let ours = place.ok(&["agentcov", command]);
        let shared: String = ours.split_inclusive('\n').filter(|line| !line.starts_with(' ')).collect();
        assert_eq!(shared, python(place, &[command], ""));
    }
    assert_eq!(read(place, &[]), "a.py 1-20; lib/b.py 1-9");

    let ours = json_report(place);
    python(place, &["report", "--format", "json"], "");
    assert_holds(&ours, &serde_json::from_str(&place.read(".agentcov/coverage.json")).unwrap(), "");
}

/// We have every key that they have, and the same numbers.
fn assert_holds(ours: &Value, theirs: &Value, place: &str) {
    match theirs {
        Value::Object(fields) => fields.iter().for_each(|(key, theirs)| {
            assert_holds(
                ours.get(key).unwrap_or_else(|| panic!("no {place}/{key}")),
                theirs,
                &format!("{place}/{key}"),
            );
        }),
        Value::Array(items) if !place.ends_with("search_seen_ranges") => {
            assert_eq!(ours.as_array().unwrap().len(), items.len(), "{place}");
            items
                .iter()
                .enumerate()
                .for_each(|(index, theirs)| assert_holds(&ours[index], theirs, &format!("{place}/{index}")));
        }
        // They count a read of an excluded file as unknown in the summary, but as a read in its session.
        _ if place.starts_with("/sessions") && place.ends_with("_events") => {}
        Value::Number(_) => assert_eq!(ours, theirs, "{place}"),
        _ if place.ends_with("_hash") || place.ends_with("event_id") => assert_eq!(ours, theirs, "{place}"),
        _ => {}
    }
}

#[test]
#[ignore = "needs the Python agentcov"]
fn the_python_tool_makes_the_same_reports_from_our_log() {
    let place = varied_project();
    place.start_session();
    calls(&place, READS);
    assert_same_reports(&place);
}

#[test]
#[ignore = "needs the Python agentcov"]
fn we_make_the_same_reports_from_the_python_tools_log() {
    let place = varied_project();
    for command in READS.iter().chain(&["./unknown.sh"]) {
        let output = place.run(&["sh", "-c", command]).stdout;
        let call = json!({"session_id": "s", "cwd": place.root, "tool_name": "Bash", "tool_input": {"command": command}, "tool_response": output});
        python(&place, &["hook", "post-tool-use"], &call.to_string());
    }
    place.write("../reads.json", r#"[{"cmd": "view", "ranges": ["a.py:1:2"]}]"#);
    python(&place, &["import", "../reads.json"], "");
    assert!(place.ok(&["agentcov", "import", "../reads.json"]).starts_with("imported 0 "));
    assert_same_reports(&place);
}

#[test]
#[ignore = "needs genhtml"]
fn genhtml_renders_our_lcov() {
    let place = varied_project();
    place.start_session();
    calls(&place, READS);
    place.ok(&["agentcov", "report"]);
    let printed = place.ok(&["genhtml", "agentcov.info", "--output-directory", "../html"]);
    assert!(printed.contains("(29 of 73 lines)"), "{printed}");
}
