fn main() -> std::process::ExitCode {
    agentcov::cli::agentcov::main()
}
