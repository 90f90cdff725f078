fn main() -> std::process::ExitCode {
    agentcov::cli::bayesect::main()
}
