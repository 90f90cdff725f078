use serde_json::json;

use super::*;

fn message(millis: i64, parts: &[Value]) -> (Value, Vec<Value>) {
    let tokens = json!({"input": 5, "output": 10, "reasoning": 1, "cache": {"read": 90, "write": 5}});
    let time = json!({"created": 1_770_000_000_000 + millis});
    (
        json!({"id": format!("msg_{millis}"), "role": "assistant", "time": time, "tokens": tokens, "path": {"cwd": "/shop"}}),
        parts.to_vec(),
    )
}

fn part(id: &str, tool: &str, status: &str, input: Value, output: &str) -> Value {
    json!({"type": "tool", "tool": tool, "callID": id, "state": {"status": status, "input": input, "output": output, "metadata": {"exit": 0}}})
}

fn read_part() -> Value {
    part(
        "r",
        "read",
        "completed",
        json!({"filePath": "a.py"}),
        "<content>\n1: one\n\n(End of file - total 1 lines)\n</content>",
    )
}

#[test]
fn the_database_is_left_as_it_was_and_rows_that_change_are_read_again() {
    let home = Home::new();
    let path = home.write(".local/share/opencode/opencode.db", "");
    let database = rusqlite::Connection::open(&path).unwrap();
    let tables = "PRAGMA journal_mode = WAL;
        CREATE TABLE session(id, parent_id, directory, time_created, time_updated);
        CREATE TABLE message(id, session_id, time_created, time_updated, data);
        CREATE TABLE part(id, message_id, session_id, time_updated, data);
        INSERT INTO session VALUES ('ses_a', NULL, '/shop', 1, 9), ('ses_b', 'ses_a', '/shop', 2, 9), ('ses_c', NULL, '/other', 3, 9);";
    database.execute_batch(tables).unwrap();
    let command = |status| part("c", "bash", status, json!({"command": "ls"}), "(no output)");
    for (number, session, part) in
        [(1, "ses_b", read_part()), (2, "ses_a", command("running")), (3, "ses_c", read_part())]
    {
        let data = message(number, &[]).0.to_string();
        database
            .execute("INSERT INTO message VALUES (?1 || '', ?2, ?1, 1, ?3)", (number, session, data))
            .unwrap();
        database
            .execute("INSERT INTO part VALUES (?1, ?1 || '', ?2, 1, ?3)", (number, session, part.to_string()))
            .unwrap();
    }
    let found = discovered("opencode", &home, Wanted::Project("/shop".as_ref()));
    let first = read_on(&found[0], None);
    assert_eq!(
        (found.len(), story(&first), tokens(&first)),
        (1, vec!["[ses_b] r: read a.py => 1: one\n".into()], [200, 22, 180])
    );
    assert_eq!(read_on(&found[0], Some(&first.cursor)).activity, []);

    database
        .execute(
            "UPDATE part SET data = ?, time_updated = 2 WHERE id = 2",
            [command("completed").to_string()],
        )
        .unwrap();
    drop(database);
    let before = fs::read(&path).unwrap();
    assert_eq!(story(&read_on(&found[0], Some(&first.cursor))), ["c: $ ls => "]);
    assert_eq!(
        (fs::read(&path).unwrap(), fs::read_dir(path.parent().unwrap()).unwrap().count()),
        (before, 1)
    );
}

#[test]
fn an_export_and_the_older_files_read_as_the_database_does() {
    let (home, storage) = (Home::new(), ".local/share/opencode/storage");
    let (session, (info, parts)) =
        (json!({"id": "ses_a", "projectID": "p", "directory": "/shop"}), message(1, &[read_part()]));
    home.write(&format!("{storage}/session/p/ses_a.json"), session.to_string());
    home.write(&format!("{storage}/message/ses_a/msg_1.json"), info.to_string());
    home.write(&format!("{storage}/part/msg_1/prt_1.json"), parts[0].to_string());
    let export = home.write(
        "export.json",
        json!({"info": session, "messages": [{"info": info, "parts": parts}]}).to_string(),
    );
    for transcript in [identify(&export), discovered("opencode", &home, Wanted::Id("ses_a")).remove(0)] {
        assert_eq!(story(&read_on(&transcript, None)), ["r: read a.py => 1: one\n"]);
    }
}

#[test]
fn version_2_is_read_beside_the_frozen_tables_and_a_newer_one_is_named() {
    let home = Home::new();
    let database = rusqlite::Connection::open(home.write(".local/share/opencode/opencode.db", "")).unwrap();
    let tables = "CREATE TABLE session(id, parent_id, directory, time_created, time_updated);
        CREATE TABLE message(id, session_id, time_created, time_updated, data);
        CREATE TABLE part(id, message_id, session_id, time_updated, data);
        CREATE TABLE session_v2(id, parent_id, fork_session_id, directory, time_created, time_updated);
        CREATE TABLE session_message(id, session_id, type, seq, time_updated, data);
        INSERT INTO session VALUES ('ses_old', NULL, '/shop', 1, 1), ('ses_new', NULL, '/shop', 2, 2);
        INSERT INTO session_v2 VALUES ('ses_new', NULL, 'ses_old', '/shop/lib', 2, 9);";
    database.execute_batch(tables).unwrap();
    let reply = |id: &str, tool: &str, input: Value, sent: &str, metadata: Value| {
        let state = json!({"status": "completed", "input": input, "content": [{"type": "text", "text": sent}], "metadata": metadata});
        json!({"model": {"id": "m"}, "tokens": {"output": 3}, "content": [{"type": "tool", "id": id, "name": tool, "state": state}]})
    };
    let moved =
        json!({"location": {"directory": "/shop/lib"}, "previous": {"location": {"directory": "/shop"}}});
    let messages = [
        ("user", json!({"text": "Go"})),
        (
            "assistant",
            reply("r", "read", json!({"path": "a.py"}), "Read file a.py, lines 1-1\n1: one", json!({})),
        ),
        ("location-switched", moved),
        (
            "assistant",
            reply(
                "s",
                "shell",
                json!({"command": "serve"}),
                "Moved.",
                json!({"status": "running", "shellID": "sh"}),
            ),
        ),
        ("synthetic", json!({"metadata": {"shellID": "sh"}})),
    ];
    for (seq, (kind, data)) in (0..).zip(messages) {
        let row = (format!("msg_{seq}"), kind, seq, data.to_string());
        database.execute("INSERT INTO session_message VALUES (?, 'ses_new', ?, ?, 1, ?)", row).unwrap();
    }
    let found = discovered("opencode", &home, Wanted::Project("/shop".as_ref()));
    assert_eq!(found.iter().map(|one| &*one.session.0).collect::<Vec<_>>(), ["ses_new", "ses_old"]);
    let reading = read_on(&found[0], None);
    assert_eq!(story(&reading), ["> Go", "r: read a.py => 1: one", "s: $ serve => ", "end of sh"]);
    assert_eq!(calls(&reading).iter().map(|call| &*call.cwd).collect::<Vec<_>>(), ["/shop", "/shop/lib"]);
    assert_eq!(
        (models(&reading), &found[0].forked_from),
        (vec![("m", 3); 2], &Some(found[1].session.clone()))
    );

    database.execute_batch("CREATE TABLE session_v3(id)").unwrap();
    let catalog = Catalog::default();
    named("opencode").unwrap().discover(home.path(), Wanted::Id(""), &catalog);
    assert!(catalog.problems()[0].contains("session_v3"));
}
