//! The top-level help, with the commands grouped by job. clap can only print them as one list.

use std::fmt::Write;

use clap::builder::StyledStr;

/// The common jobs come first, and so do the common commands of each job.
const GROUPS: &[(&str, &[&str])] = &[
    ("Find and undo a break", &["find", "revert", "fork", "demo"]),
    (
        "See what was read and written",
        &["summary", "unread", "html", "report", "blame", "why", "blind-edits", "review"],
    ),
    ("Browse sessions", &["ui", "sessions", "steps", "show", "diff", "analyze"]),
    ("Record and share", &["backfill", "snapshot", "wrap", "export", "import", "bundle"]),
    (
        "Set up",
        &[
            "setup",
            "hooks",
            "install-claude-hooks",
            "install-codex-hooks",
            "install-pi-hooks",
            "uninstall-claude-hooks",
            "uninstall-codex-hooks",
            "uninstall-pi-hooks",
            "completions",
        ],
    ),
    ("Check and clean up", &["status", "doctor", "gc"]),
    ("Run by agents", &["mcp", "hook"]),
];

pub(super) fn grouped(program: clap::Command) -> clap::Command {
    let (header, literal) = (program.get_styles().get_header(), program.get_styles().get_literal());
    let width = GROUPS.iter().flat_map(|(_, names)| *names).map(|name| name.len()).max().unwrap_or(0);
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    // Writing to a string cannot fail.
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{title}:{header:#}");
        for command in names.iter().filter_map(|name| program.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
            let _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(
        template,
        "\n{header}Options:{header:#}\n{{options}}\n\n\
         Try `{{name}} demo`. `{{name}} help COMMAND` explains a command.\n"
    );
    program.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let [program, ..] = crate::cli::programs();
        let visible = program.get_subcommands().filter(|command| !command.is_hide_set());
        let mut commands: Vec<_> = visible.map(clap::Command::get_name).collect();
        let mut listed: Vec<_> = GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
        commands.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, commands);
    }
}
