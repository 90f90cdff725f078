//! Starts `agentcov` under the name `commit-delta`.

fn main() -> std::process::ExitCode {
    agentcov::cli::launch("commit-delta")
}
