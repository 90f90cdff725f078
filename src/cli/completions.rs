use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap_complete::{Shell, generate};

use super::output;

/// git's completion calls a function of this name for `git bayesect`.
const THROUGH_GIT: &str = r#"
_git_bayesect() {
    local at=1
    while [[ $at -lt $COMP_CWORD && ${COMP_WORDS[at]} != bayesect ]]; do at=$((at + 1)); done
    local COMP_WORDS=(git-bayesect "${COMP_WORDS[@]:at+1}") COMP_CWORD=$((COMP_CWORD - at))
    _git__bayesect git-bayesect "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD-1]}"
}
"#;

/// Print shell completions for the package's programs.
///
/// Add `eval "$(agentcov completions bash)"` to ~/.bashrc, the same with `zsh` to ~/.zshrc after
/// `compinit`, or `agentcov completions fish | source` to config.fish.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell.
    shell: Shell,
    /// Only this program's completions, for a folder with one file per program.
    #[arg(value_parser = PossibleValuesParser::new(["agentcov", "agentbisect", "commit-delta", "git-bayesect"]))]
    program: Option<String>,
}

pub fn run(Args { shell, program }: Args, programs: [clap::Command; 4]) -> Result<ExitCode> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    for mut command in programs {
        let name = command.get_name().to_owned();
        if program.as_ref().is_none_or(|wanted| *wanted == name) {
            generate(shell, &mut command, &name, &mut script);
            if shell == Shell::Bash && name == "git-bayesect" {
                script.extend(THROUGH_GIT.bytes());
            }
        }
    }
    // For bash, the generator spells the hyphen in a program's name in two ways, which then do not match.
    let script = String::from_utf8(script)?.replace("git__subcmd__bayesect", "git__bayesect");
    output::print_exact(script.as_bytes())
}
