//! Cuts a result to a size that fits a model's context. Its shape stays, so its schema still holds.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::text::cut_middle;

/// About 5,000 tokens: half of what Codex passes on whole, and of what Claude Code warns about.
pub const MAX_BYTES: usize = 16_000;

/// Every step repeats its prompt, which the agent has read before.
const PROMPT_CHARS: usize = 160;

#[derive(Clone, Copy)]
struct Limits {
    chars: usize,
    items: usize,
}

/// `value` with what is too long shortened, and with `cut`, which lists that after `already`.
pub fn fit(value: Value, already: Vec<String>) -> Value {
    let halves = (0..=7).map(|halvings| Limits { chars: 8192 >> halvings, items: 256 >> halvings });
    let mut fitted = Value::Null;
    for limits in [Limits { chars: usize::MAX, items: usize::MAX }].into_iter().chain(halves) {
        let mut notes = BTreeSet::new();
        fitted = shortened(&value, "", limits, &mut notes);
        let cut: Vec<String> = already.iter().cloned().chain(notes).collect();
        if !cut.is_empty() {
            fitted["cut"] = cut.into();
        }
        if fitted.to_string().len() <= MAX_BYTES {
            break;
        }
    }
    fitted
}

fn shortened(value: &Value, path: &str, limits: Limits, notes: &mut BTreeSet<String>) -> Value {
    match value {
        Value::String(text) => {
            let most = if path.ends_with(".prompt") { limits.chars.min(PROMPT_CHARS) } else { limits.chars };
            let Some(short) = cut_middle(text, most, " […] ") else { return value.clone() };
            notes.insert(format!("{path}: only the first and last {} characters", most / 2));
            short.into()
        }
        Value::Array(items) => {
            // What is in a list's items gives way before the items do.
            let is_inner = path.contains("[]");
            let most = if is_inner { limits.items / 4 } else { limits.items }.max(2);
            if items.len() > most {
                let of = if is_inner { String::new() } else { format!(" of {}", items.len()) };
                notes.insert(format!("{path}: only the first {most}{of}"));
            }
            let path = format!("{path}[]");
            items.iter().take(most).map(|item| shortened(item, &path, limits, notes)).collect()
        }
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            let field = |(key, value): (&String, _)| {
                (key.clone(), shortened(value, &format!("{path}{dot}{key}"), limits, notes))
            };
            Value::Object(fields.iter().map(field).collect())
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_small_result_is_left_as_it_is() {
        let result = json!({"patch": "x".repeat(12_000), "files": vec![1; 500]});
        assert_eq!(fit(result.clone(), Vec::new()), result);
    }

    #[test]
    fn a_text_keeps_its_ends_and_every_cut_is_named() {
        let step = json!({"prompt": "é".repeat(500)});
        let output = format!("first{}last", "x".repeat(50_000));
        let fitted = fit(json!({"output": output, "steps": vec![step; 300]}), vec!["earlier".into()]);
        let output = fitted["output"].as_str().unwrap();
        assert!(output.starts_with("first") && output.ends_with("last"));
        let cut = [
            "earlier",
            "output: only the first and last 512 characters",
            "steps: only the first 32 of 300",
            "steps[].prompt: only the first and last 80 characters",
        ];
        assert_eq!(fitted["cut"], json!(cut));
    }

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn a_result_of_any_size_fits(outer in 0..60usize, inner in 0..60usize, chars in 0..300usize) {
            let text = "\u{1}語".repeat(chars);
            let hunk = json!({"section": text, "added": vec![json!([7, text]); inner]});
            let result = json!({"patch": text.repeat(50), "culprit": {"hunks": vec![hunk; outer]}});
            let mut fitted = fit(result.clone(), Vec::new());
            prop_assert!(fitted.to_string().len() <= MAX_BYTES);
            let says_so = fitted.as_object_mut().unwrap().remove("cut").is_some();
            prop_assert_eq!(says_so, fitted != result);
        }
    }
}
