//! What a script printed, shared out among the tool calls that it made. In code mode the model
//! sees only that, and nothing says which call a piece came from. No piece goes to two calls.

use serde_json::Value;

/// Takes the status header off a script's result, and returns its first line.
pub fn take_header(parts: &mut Vec<String>) -> Option<String> {
    let first = parts.first_mut().filter(|first| first.starts_with("Script "))?;
    let (header, rest) = first.split_once("Output:\n")?;
    let status = header.lines().next()?.to_owned();
    *first = rest.to_owned();
    if first.is_empty() {
        parts.remove(0);
    }
    Some(status)
}

/// A printed piece with its JSON escapes undone, which the model reads through.
pub fn decoded(part: &str) -> String {
    fn collect<'a>(value: &'a Value, under_output: bool, found: &mut Vec<&'a str>) {
        match value {
            Value::String(text) if under_output || text.contains('\n') => found.push(text),
            Value::Array(items) => items.iter().for_each(|item| collect(item, false, found)),
            Value::Object(fields) => {
                fields.iter().for_each(|(key, item)| collect(item, key == "output", found))
            }
            _ => {}
        }
    }
    let unescaped = |json: &str| {
        // A JSON file that a command printed is text like any other.
        let wraps = json.starts_with(['{', '[']) && json.contains("\"output\":");
        let (value, mut found) = (serde_json::from_str(wraps.then_some(json)?).ok()?, Vec::new());
        collect(&value, false, &mut found);
        Some(found.join("\n"))
    };
    unescaped(part).unwrap_or_else(|| {
        let lines = part.split('\n').map(|line| unescaped(line).or_else(|| cut_result(line)).ok_or(line));
        lines.map(|line| line.unwrap_or_else(str::to_owned)).collect::<Vec<_>>().join("\n")
    })
}

/// The output in a command's result that truncation left as invalid JSON.
fn cut_result(line: &str) -> Option<String> {
    let output = line.strip_prefix("{\"chunk_id\":")?.split_once("\"output\":\"")?.1;
    let pieces = output.strip_suffix("\"}").unwrap_or(output).split("\\n");
    // A piece that does not decode was cut inside an escape, or ended in an escaped backslash.
    let mut text = String::new();
    let mut carried = String::new();
    for piece in pieces {
        carried.push_str(piece);
        if carried.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            carried.push_str("\\n");
            continue;
        }
        text += &serde_json::from_str(&format!("\"{carried}\"")).unwrap_or_else(|_| carried.clone());
        text.push('\n');
        carried.clear();
    }
    text.pop();
    Some(text)
}

/// One text for each of `calls` calls whose own outputs are not recorded: everything for a lone
/// call, else a piece each in order. `None` when the pieces cannot be told apart.
pub fn in_order(parts: &[String], calls: usize) -> Option<Vec<String>> {
    match calls {
        _ if parts.is_empty() => Some(vec![String::new(); calls]),
        1 => Some(vec![parts.join("\n")]),
        _ => (parts.len() == calls).then(|| parts.to_vec()),
    }
}

/// One text for each of `outputs`, which are what the calls returned to the script.
pub fn by_content(parts: &[String], outputs: &[&str]) -> Vec<String> {
    if let [_] = outputs {
        return vec![parts.join("\n")];
    }
    let mut rest = parts.to_vec();
    let mut shares = vec![String::new(); outputs.len()];
    let mut partial = Vec::new();
    let mut longest_first: Vec<usize> =
        (0..outputs.len()).filter(|&call| !outputs[call].trim().is_empty()).collect();
    longest_first.sort_by_key(|&call| std::cmp::Reverse(outputs[call].len()));
    for call in longest_first {
        let whole = outputs[call];
        let equal = rest.iter().position(|part| part == whole).map(|part| (part, 0));
        match equal
            .or_else(|| rest.iter().enumerate().find_map(|(part, text)| Some((part, text.find(whole)?))))
        {
            Some((part, at)) => {
                rest[part].replace_range(at..at + whole.len(), "\n");
                shares[call] = whole.to_owned();
            }
            None => partial.push((call, whole.lines().collect::<rustc_hash::FxHashSet<_>>())),
        }
    }
    // What was cut or filtered goes line by line to the call that has the longest run of it.
    for part in &rest {
        let lines: Vec<&str> = part.lines().collect();
        let (mut at, mut owner) = (0, None);
        while at < lines.len() {
            let runs = partial.iter().map(|(call, known)| {
                (
                    lines[at..].iter().take_while(|line| known.contains(*line)).count(),
                    owner == Some(*call),
                    *call,
                )
            });
            let best =
                runs.max().filter(|&(run, ..)| lines[at..at + run].iter().any(|line| !line.is_empty()));
            owner = best.map(|(.., call)| call).or(owner);
            let run = best.map_or(1, |(run, ..)| run);
            if let Some(call) = owner {
                shares[call].extend(lines[at..at + run].iter().flat_map(|line| [line, "\n"]));
            }
            at += run;
        }
    }
    shares
}
