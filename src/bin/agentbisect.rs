//! Starts `agentcov` under the name `agentbisect`.

fn main() -> std::process::ExitCode {
    agentcov::cli::launch("agentbisect")
}
