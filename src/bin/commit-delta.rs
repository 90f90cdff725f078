fn main() -> std::process::ExitCode {
    agentcov::cli::commit_delta::main()
}
