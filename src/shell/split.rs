//! Command text split into the programs that it runs, for callers that need its words.

use super::command::{Command, Input, resolve};
use super::programs::launched;
use super::script::Script;
use super::syntax::{children, syntax_tree};
use super::word::{UNKNOWN, Word};
use crate::model::path;

/// One program with its arguments. Quotes are removed, variables set earlier in the text are filled
/// in, and wrappers such as `env`, `timeout` and `bash -c` are looked through.
#[derive(Clone, Debug, PartialEq)]
pub struct SimpleCommand {
    /// `None` after a `cd` that we could not follow.
    pub cwd: Option<String>,
    /// Never empty. `$HOME` is written `~`, and [`UNKNOWN`] stands for what only running it would tell.
    pub words: Vec<String>,
    /// How many of `words` belong to a launcher such as `uv run`, `npx` or `python -m`.
    launcher_words: usize,
}

impl SimpleCommand {
    /// The name of the program that does the work, without its folder: `pytest` for
    /// `.venv/bin/python -m pytest -x`.
    pub fn program(&self) -> &str {
        let word = &self.words[self.launcher_words];
        word.rsplit('/').next().unwrap_or(word)
    }

    /// The arguments of [`Self::program`].
    pub fn arguments(&self) -> &[String] {
        &self.words[self.launcher_words + 1..]
    }

    /// The absolute path that `word` would name. It may begin with `~`.
    pub fn path(&self, word: &str) -> Option<String> {
        resolve(self.cwd.as_deref().unwrap_or("\0"), word)
    }

    fn new(command: &Command) -> Self {
        Self {
            cwd: (!command.cwd.contains(UNKNOWN)).then(|| command.cwd.clone()),
            words: command.words.iter().map(|word| word.text.clone()).collect(),
            launcher_words: command.words.len() - launched(&command.words).len(),
        }
    }
}

/// The programs that `text`, begun in the folder `cwd`, can run, in order.
pub fn commands(text: &str, cwd: &str) -> Vec<SimpleCommand> {
    commands_of(&Script::parse(text, cwd))
}

pub(super) fn commands_of(script: &Script) -> Vec<SimpleCommand> {
    script.commands.iter().filter(|command| !command.words.is_empty()).map(SimpleCommand::new).collect()
}

/// `text` without the `cd /absolute/path &&` that agents put before a command, which fills a short
/// label and says little. A relative folder stays.
pub fn without_leading_cd(text: &str) -> &str {
    let Some((first, rest)) = text.split_once("&&") else { return text };
    match shell_words::split(first).as_deref() {
        Ok([cd, folder])
            if cd == "cd" && folder.starts_with(['/', '~']) && !folder.contains([';', '|', '$', '`']) =>
        {
            rest.trim_start()
        }
        _ => text,
    }
}

/// A word of a command, which may or may not name a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    /// The folder in which the word would be looked up.
    pub cwd: String,
    pub word: String,
}

impl Mention {
    /// The absolute path that it would name. It may begin with `~`.
    pub fn path(&self) -> String {
        path::join(&self.cwd, &self.word)
    }
}

/// Every word of `text` that could name a file: programs, arguments, the values of `--option=value`
/// and of variables, and the files of redirects. Text that cannot be parsed is cut at white space
/// and punctuation, so that no name is missed.
pub fn mentions(text: &str, cwd: &str) -> Vec<Mention> {
    let script = Script::parse(text, cwd);
    let mut found = Vec::new();
    let mut add = |cwd: &str, word: &str| {
        let value = word.split_once('=').map(|(_, value)| value);
        for word in std::iter::once(word).chain(value).filter(|word| resolve(cwd, word).is_some()) {
            found.push(Mention { cwd: cwd.to_owned(), word: word.to_owned() });
        }
    };
    for command in &script.commands {
        let input: Option<&Word> = if let Input::File(file) = &command.input { Some(file) } else { None };
        let outputs = command.redirects.iter().map(|redirect| &redirect.target);
        for word in command.words.iter().chain(input).chain(outputs) {
            add(&command.cwd, &word.text);
        }
    }
    for (cwd, value) in &script.assigned {
        add(cwd, value);
    }
    if script.is_unparsed {
        for word in text.split(|c: char| c.is_whitespace() || "'\";|&<>()".contains(c)) {
            add(cwd, word);
        }
    }
    found
}

/// The byte offsets in `text` at which a value given to `variable` begins, in order. It covers
/// `NAME=value` alone, before a command, and after `export` or `env`.
pub fn value_offsets(text: &str, variable: &str) -> Vec<usize> {
    if !text.contains(variable) {
        return Vec::new();
    }
    let Some(tree) = syntax_tree(text) else { return Vec::new() };
    let start = format!("{variable}=");
    let is_env = |node: tree_sitter::Node<'_>| {
        node.child_by_field_name("name")
            .is_some_and(|name| text[name.byte_range()].rsplit('/').next() == Some("env"))
    };
    let (mut offsets, mut pending) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        for child in children(node) {
            let assigns = child.kind() == "variable_assignment" || (node.kind() == "command" && is_env(node));
            if assigns && text[child.byte_range()].starts_with(&start) {
                offsets.push(child.start_byte() + start.len());
            }
            pending.push(child);
        }
    }
    offsets.sort_unstable();
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_seen_through_wrappers_and_launchers() {
        let found = commands("rm -f x.db; cd app && timeout 9 .venv/bin/python -m pytest -x 'a b.py'", "/p");
        let programs: Vec<_> = found.iter().map(SimpleCommand::program).collect();
        assert_eq!(programs, ["rm", "cd", "pytest"]);
        assert_eq!(found[2].arguments(), ["-x", "a b.py"]);
        assert_eq!(found[2].path(&found[2].words[0]).unwrap(), "/p/app/.venv/bin/python");
    }

    #[test]
    fn mentions_cover_options_variables_and_redirects() {
        let text = "cd app; CONFIG=ci.toml run --rules=lint.yml < in.txt > \"$HOME/out\"";
        let paths: Vec<_> = mentions(text, "/p").iter().map(Mention::path).collect();
        for path in ["/p/app/ci.toml", "/p/app/lint.yml", "/p/app/in.txt", "~/out"] {
            assert!(paths.iter().any(|found| found == path), "{path} is not in {paths:?}");
        }
        assert!(mentions("cat a.py ((", "/p").iter().any(|mention| mention.path() == "/p/a.py"));
    }

    #[test]
    fn values_are_found_only_where_the_variable_is_set() {
        let text = "P=a x; export P=b && env Q=1 P=c y; echo P=d 'P=e'; XP=f z";
        let values: Vec<_> = value_offsets(text, "P").into_iter().map(|at| &text[at..=at]).collect();
        assert_eq!(values, ["a", "b", "c"]);
    }
}
