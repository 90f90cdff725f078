//! Records one hook payload of Codex, given on standard input.

fn main() {
    agentcov::record::hook_main("codex");
}
