//! A review as Markdown for a pull request, as SARIF, and as GitHub's annotations.
//!
//! Prompts, paths and test names are the user's text, and stay text in each format.

use std::io::{Result, Write};

use serde_json::{Value, json};

use super::audit::markdown_text;
use crate::model::text::{brief, digest};
use crate::review::{Contribution, Finding, FindingKind, Review};

/// GitHub cuts a comment at 65,536 characters.
const MAX_ROWS: usize = 100;
const MAX_PROMPT: usize = 200;

/// `filter` takes the secrets out of a text, which must happen before it is escaped.
pub fn write_markdown(out: &mut dyn Write, review: &Review, filter: &dyn Fn(&str) -> String) -> Result<()> {
    let text = |text: &str| markdown_text(&brief(&filter(text), MAX_PROMPT));
    writeln!(
        out,
        "## Review of the changes since {:.8}\n\n{}\n\n### Findings\n",
        review.base,
        review.headline()
    )?;
    let finding =
        |finding: &Finding| [finding.kind.to_string(), text(&finding.place()), text(&finding.message)];
    table(out, ["Kind", "Where", "What"], review.findings.iter().map(finding))?;
    writeln!(out, "\n### Changes\n")?;
    let contribution = |part: Contribution| {
        [text(&part.who), text(&part.reason), part.lines.to_string(), text(&part.places.join(", "))]
    };
    table(
        out,
        ["By", "Prompt or subject", "Lines", "Where"],
        review.contributions().into_iter().map(contribution),
    )?;
    writeln!(out, "\n### Sessions\n")?;
    let sessions = review.sessions.iter();
    let sessions = sessions
        .map(|it| [text(&it.id.0), text(&it.agent), it.lines.to_string(), text(&it.tokens_in_words())]);
    table(out, ["Session", "Agent", "Lines", "Tokens of the whole session"], sessions)
}

fn table<const N: usize>(
    out: &mut dyn Write,
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Result<()> {
    let count = rows.len();
    if count == 0 {
        return writeln!(out, "None.");
    }
    writeln!(out, "| {} |\n|{}", headings.join(" | "), " --- |".repeat(N))?;
    rows.take(MAX_ROWS).try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))?;
    if count > MAX_ROWS {
        writeln!(out, "\nAnd {} more.", count - MAX_ROWS)?;
    }
    Ok(())
}

fn level(kind: FindingKind) -> &'static str {
    if kind == FindingKind::TestsRed { "error" } else { "warning" }
}

pub fn write_annotations(
    out: &mut dyn Write,
    review: &Review,
    filter: &dyn Fn(&str) -> String,
) -> Result<()> {
    let data = |text: &str| filter(text).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    for Finding { kind, path, line, message, .. } in &review.findings {
        let file = path.iter().map(|path| format!("file={},", property(path.as_str())));
        let place: String = file.chain(line.map(|line| format!("line={line},"))).collect();
        writeln!(out, "::{} {place}title={kind}::{}", level(*kind), data(message))?;
    }
    Ok(())
}

/// Code scanning drops a result that has no place, so one about the whole branch is put on its first hunk.
pub fn sarif(review: &Review) -> anyhow::Result<Value> {
    let rule = |kind: FindingKind| {
        let text = json!({"text": kind.meaning()});
        json!({"id": kind.name(), "shortDescription": text, "fullDescription": text, "help": text})
    };
    let first_hunk = review.hunks.iter().find(|hunk| !hunk.removed).or(review.hunks.first());
    let mut results = Vec::new();
    for Finding { kind, path, line, message, .. } in &review.findings {
        let place = path.as_ref().map(|path| (path, line.unwrap_or(1)));
        let place = place.or(first_hunk.map(|hunk| (&hunk.path, hunk.start)));
        let locations = place.map(|(path, line)| {
            json!({"physicalLocation": {
                "artifactLocation": {"uri": uri(path.as_str())},
                "region": {"startLine": line, "endLine": line},
            }})
        });
        let identity = format!("{kind} {} {message}", path.as_ref().map_or("", |path| path.as_str()));
        results.push(json!({
            "ruleId": kind.name(),
            "level": level(*kind),
            // Brackets would make a link, and braces a placeholder.
            "message": {"text": message.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")},
            "locations": Vec::from_iter(locations),
            "partialFingerprints": {"primaryLocationLineHash": digest(identity.as_bytes())?},
        }));
    }
    let driver = json!({"name": "agentcov", "version": env!("CARGO_PKG_VERSION"), "rules": FindingKind::ALL.map(rule)});
    Ok(json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }))
}

fn uri(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    path.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}
