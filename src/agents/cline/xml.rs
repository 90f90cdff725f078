//! Tool calls written as tags in a reply. Nothing in them is escaped, so they are not XML.

use serde_json::{Map, Value};

/// The tools that neither show nor change a file's lines.
pub const INERT: &[&str] = &[
    "list_files",
    "attempt_completion",
    "ask_followup_question",
    "plan_mode_respond",
    "plan_mode_response",
    "act_mode_respond",
    "new_task",
    "condense",
    "summarize_task",
    "focus_chain",
    "report_bug",
    "load_mcp_documentation",
    "access_mcp_resource",
    "browser_action",
    "web_fetch",
    "web_search",
    "use_skill",
];
const OTHERS: &[&str] = &[
    "read_file",
    "search_files",
    "execute_command",
    "write_to_file",
    "replace_in_file",
    "apply_patch",
    "new_rule",
    "list_code_definition_names",
    "use_mcp_tool",
    "use_subagents",
];

/// The name of the first opening tag that `wanted` takes, and what follows that tag.
fn open(text: &str, wanted: impl Fn(&str) -> bool) -> Option<(&str, &str)> {
    text.match_indices('<').find_map(|(at, _)| {
        let rest = &text[at + 1..];
        let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic() && c != '_')?);
        (!name.is_empty() && wanted(name)).then_some((name, after.strip_prefix('>')?))
    })
}

/// Each whole call, with its parameters as an object.
pub fn calls(mut reply: &str) -> Vec<(&str, Value)> {
    let mut found = Vec::new();
    while let Some((tool, rest)) = open(reply, |name| INERT.contains(&name) || OTHERS.contains(&name))
        && let Some((mut body, after)) = rest.split_once(&format!("</{tool}>"))
    {
        let mut input = Map::new();
        while let Some((name, rest)) = open(body, |_| true) {
            let close = format!("</{name}>");
            // A file's text may hold the tag that ends it.
            let parts = if matches!(name, "content" | "diff") {
                rest.rsplit_once(&close)
            } else {
                rest.split_once(&close)
            };
            let Some((value, after)) = parts else { break };
            input.insert(name.to_owned(), value.trim().into());
            body = after;
        }
        found.push((tool, input.into()));
        reply = after;
    }
    found
}
