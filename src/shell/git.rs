//! A git command line, sorted into its parts.

use super::command::{Arguments, Command, is_one_of, resolve};
use super::word::{UNKNOWN, Word};

pub struct Git<'a> {
    /// After any `-C`.
    pub cwd: String,
    pub verb: &'a str,
    pub words: &'a [Word],
    /// A global option can make it run other programs or work on another tree.
    pub reconfigured: bool,
}

impl<'a> Git<'a> {
    pub fn parse(command: &'a Command) -> Self {
        let (options, rest) = Arguments::leading(command.arguments(), "C c git-dir work-tree");
        let cwd = options.values("C").fold(command.cwd.clone(), |cwd, folder| {
            resolve(&cwd, folder).unwrap_or_else(|| UNKNOWN.to_string())
        });
        let harmless = |setting: &str| {
            let setting = setting.to_ascii_lowercase();
            setting == "core.pager=cat"
                || ["color.", "core.quotepath=", "user.", "commit.gpgsign="]
                    .iter()
                    .any(|key| setting.starts_with(key))
        };
        Self {
            cwd,
            verb: rest.first().map_or("", |word| &word.text),
            words: rest.get(1..).unwrap_or_default(),
            reconfigured: !options.has_only("C c P no-pager no-optional-locks literal-pathspecs version")
                || !options.values("c").all(harmless),
        }
    }

    pub fn first_word(&self) -> &str {
        self.words.first().map_or("", |word| &word.text)
    }
}

/// A guess, for operands that no `--` sorts into revisions and paths.
pub fn looks_like_revision(text: &str) -> bool {
    is_one_of(text, "main master develop trunk @")
        || ["HEAD", "origin/", "upstream/", "refs/", "FETCH_HEAD"].iter().any(|start| text.starts_with(start))
        || (text.contains("..") && !text.contains("../"))
        || text.contains(['^', UNKNOWN])
        || text.contains("@{")
        || text.rfind('~').is_some_and(|at| at > 0)
        || (text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// One run of git.
#[derive(Clone, Debug, PartialEq)]
pub struct GitCommand {
    pub cwd: String,
    pub verb: String,
    pub words: Vec<String>,
}

/// The runs of git in `command`, in order.
pub fn git_commands(command: &str, cwd: &str) -> Vec<GitCommand> {
    if !command.contains("git") {
        return Vec::new();
    }
    let script = super::script::Script::parse(command, cwd);
    let runs = script.commands.iter().filter(|command| command.program() == "git").map(Git::parse);
    runs.map(|git| GitCommand {
        words: git.words.iter().map(|word| word.text.clone()).collect(),
        verb: git.verb.into(),
        cwd: git.cwd,
    })
    .collect()
}
