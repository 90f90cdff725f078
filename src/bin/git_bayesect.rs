//! Starts `agentcov` under the name `git-bayesect`.

fn main() -> std::process::ExitCode {
    agentcov::cli::launch("git-bayesect")
}
