fn main() -> std::process::ExitCode {
    agentcov::cli::agentbisect::main()
}
