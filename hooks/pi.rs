//! Records one hook payload of Pi, given on standard input.

fn main() {
    agentcov::hook::program::main("pi");
}
