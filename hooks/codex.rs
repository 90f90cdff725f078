//! Records one hook payload of Codex, given on standard input.

fn main() {
    agentcov::hook::hook_main("codex");
}
