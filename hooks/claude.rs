//! Records one hook payload of Claude Code, given on standard input.

fn main() {
    agentcov::hook::program::main("claude");
}
