//! The cost of judging one call: `cargo bench --bench evidence`. Each figure is the least of many runs.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentcov::evidence::{Files, shown};
use agentcov::model::{Action, Call, Output, RelPath, path};
use agentcov::shell::effects;

struct Tree(BTreeMap<RelPath, Arc<[u8]>>);

impl Files for Tree {
    fn locate(&self, name: &str) -> Option<RelPath> {
        RelPath::new(path::below(name, "/shop")?)
    }

    fn content(&self, path: &RelPath) -> Option<Arc<[u8]>> {
        self.0.get(path).cloned()
    }

    fn list(&self, folder: &RelPath) -> Vec<RelPath> {
        let after = self.0.range(folder.clone()..).map(|(path, _)| path);
        after
            .take_while(|path| path.as_str().starts_with(folder.as_str()))
            .filter(|&path| path != folder)
            .cloned()
            .collect()
    }
}

fn line(file: u32, number: u32) -> String {
    match number % 5 {
        1 => format!("fn price_{file}_{number}(order: &Order) -> Cents {{\n"),
        2 => "    let total = order.total();\n".to_owned(),
        3 => format!("    total + surcharge(order, {number})\n"),
        4 => "}\n".to_owned(),
        _ => "\n".to_owned(),
    }
}

fn time(name: &str, mut work: impl FnMut()) {
    let (begun, mut least) = (Instant::now(), Duration::MAX);
    while begun.elapsed() < Duration::from_millis(500) {
        let start = Instant::now();
        work();
        least = least.min(start.elapsed());
    }
    println!("{name:<44}{least:>10.1?}");
}

fn main() {
    let text = |file, lines: std::ops::RangeInclusive<u32>| lines.map(|n| line(file, n)).collect::<String>();
    let (large, periodic) = (text(0, 1..=100_000), text(0, 1..=5).repeat(20_000));
    let named = (0..1500).map(|file| (format!("src/{file}.rs"), text(file, 1..=150)));
    let files =
        named.chain([("large.rs".to_owned(), large.clone()), ("periodic.rs".to_owned(), periodic.clone())]);
    let tree =
        Tree(files.filter_map(|(name, text)| Some((RelPath::new(name)?, text.as_bytes().into()))).collect());

    let shell = |command: &str| Action::Shell { command: command.to_owned() };
    let read =
        Action::Read { paths: vec!["src/7.rs".to_owned()], first_line: Some(41), line_count: Some(70) };
    let numbered = (41..=110).map(|n| format!("{n}\t{}", line(7, n))).collect();
    let hits = (0..100).map(|file| format!("src/{file}.rs:6:{}", line(file, 6))).collect();
    let cut = [&periodic[..20_000], "…9 tokens truncated…", &periodic[periodic.len() - 20_000..]].concat();
    for (name, action, output) in [
        ("read tool, 70 of 150 lines", read, numbered),
        ("sed -n, 70 of 150 lines", shell("sed -n '41,110p' src/7.rs"), text(7, 41..=110)),
        (
            "nl | sed, 70 of 150 lines",
            shell("nl -ba src/7.rs | sed -n '41,110p'"),
            (41..=110).map(|n| format!("{n:6}\t{}", line(7, n))).collect(),
        ),
        ("search, hits in 100 of 1,500 files", shell("rg -n price_"), hits),
        ("unnamed file among 1,500", shell("ls src/7.* | xargs cat"), text(7, 1..=150)),
        ("cat, 100,000 lines", shell("cat large.rs"), large),
        ("cat, 100,000 repeating lines", shell("cat periodic.rs"), periodic.clone()),
        ("cat, 100,000 repeating lines, truncated", shell("cat periodic.rs"), cut),
    ] {
        let call = Call { cwd: "/shop".to_owned(), action, output: Output::Seen(output), ..Call::default() };
        assert!(!shown(&call, &tree).accesses.is_empty(), "{name}");
        time(name, || drop(black_box(shown(&call, &tree))));
    }
    time("effects of one command", || drop(black_box(effects("sed -n '1,80p' src/7.rs", "/shop"))));
    time("effects of a pipeline", || {
        drop(black_box(effects("cd src && rg -n price . 2>&1 | head -20", "/shop")))
    });
}
