//! Records one hook payload of Pi, given on standard input.

fn main() {
    agentcov::record::hook_main("pi");
}
