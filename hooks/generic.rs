//! Records one hook payload, given on standard input, of the agent named by the first argument.

fn main() {
    let agent = std::env::args_os().nth(1).unwrap_or_default();
    agentcov::hook::program::main(&agent.to_string_lossy());
}
