//! Origins: `blame`, `why` and `blind-edits` across sessions, branches and worktrees.

mod blame;
mod blind;
mod days;
mod desk;
mod review;

use desk::{Desk, Recording};

const PRICING: &str = "\
def shipping(goods):
    if goods >= 5000:
        return 0
    return 499


def tax(cents):
    rate = 20
    return cents * rate // 100
";
const START: &str = "commit: start";

fn shop() -> Desk {
    Desk::new(Recording::Hooks, &[("pricing.py", PRICING), (".gitignore", ".claude/\n")])
}

/// As `Place::shown`, with dates and commit ids replaced too.
fn shown(desk: &Desk, words: &[&str]) -> String {
    let varying = regex::Regex::new("[0-9]{4}-[0-9]{2}-[0-9]{2}|(commit )[0-9a-f]{8}").unwrap();
    varying.replace_all(&desk.place.shown(words), "${1}[varies]").into()
}
