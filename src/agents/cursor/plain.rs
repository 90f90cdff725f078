//! The older transcripts in plain text, turned into the rows of the newer ones.

use serde_json::{Map, Value, json};

/// Values run over lines with no escaping, so only a known name that is not yet used begins one.
const KEYS: &[&str] = &[
    "path",
    "offset",
    "limit",
    "pattern",
    "old_string",
    "new_string",
    "replace_all",
    "contents",
    "command",
    "description",
    "working_directory",
    "block_until_ms",
    "required_permissions",
    "target_directory",
    "glob",
    "output_mode",
    "head_limit",
];

pub fn is_plain(opening: &str) -> bool {
    opening.lines().next() == Some("user:") && opening.contains("<user_query>")
}

pub fn rows(text: &str) -> Vec<Value> {
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
    let opens = |at: usize| {
        let is_turn = matches!(lines[at], "user:" | "assistant:") && (at == 0 || lines[at - 1].is_empty());
        is_turn || lines[at].starts_with("[Tool call] ") || lines[at].starts_with("[Tool result]")
    };
    let starts: Vec<usize> = (0..lines.len()).filter(|&at| opens(at)).chain([lines.len()]).collect();
    let rows = starts.windows(2).filter_map(|pair| {
        let (heading, body) = (lines[pair[0]], &lines[pair[0] + 1..pair[1]]);
        if heading == "user:" {
            return Some(json!({"role": "user", "message": {"content": [{"text": body.join("\n")}]}}));
        }
        let name = heading.strip_prefix("[Tool call] ")?;
        // A blank line sets off whatever follows, unless that is another call.
        let is_set_off = lines.get(pair[1]).is_none_or(|next| !next.starts_with("[Tool call] "));
        let body = if is_set_off { body.strip_suffix(&[""]).unwrap_or(body) } else { body };
        let call = json!({"type": "tool_use", "name": name, "input": input(body)});
        Some(json!({"role": "assistant", "message": {"content": [call]}}))
    });
    rows.collect()
}

fn input(lines: &[&str]) -> Map<String, Value> {
    let mut fields: Vec<(&str, String)> = Vec::new();
    for line in lines {
        let named = line.strip_prefix("  ").and_then(|rest| rest.split_once(':'));
        let last = fields.last().map_or("", |(key, _)| key);
        let is_new = |key: &str| {
            let may_follow = match last {
                "contents" => key == "path",
                "old_string" => matches!(key, "new_string" | "path"),
                "new_string" => matches!(key, "replace_all" | "old_string" | "path"),
                _ => KEYS.contains(&key),
            };
            may_follow && fields.iter().all(|(used, _)| *used != key)
        };
        match named.filter(|(key, _)| is_new(key)) {
            Some((key, value)) => fields.push((key, value.strip_prefix(' ').unwrap_or(value).to_owned())),
            None => fields.last_mut().into_iter().for_each(|(_, value)| value.extend(["\n", line])),
        }
    }
    fields.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect()
}
