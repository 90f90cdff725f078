//! Records one hook payload of Codex, given on standard input.

fn main() {
    agentcov::hook::program::main("codex");
}
