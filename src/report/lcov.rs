//! LCOV's tracefile, in which a line that was read stands for one that was run.

use std::io::{self, Write};

use super::Counts;
use crate::coverage::Coverage;
use crate::coverage::functions::Function;
use crate::model::LineSet;

/// `functions` is empty, or has an entry for each of the files.
pub fn write(
    out: &mut impl Write,
    coverage: &Coverage,
    functions: &[Option<Vec<Function>>],
    counts: Counts,
) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    for (index, file) in coverage.files.iter().enumerate() {
        // The format cannot quote a line break, and genhtml stops at a name that it cannot open.
        if file.path.as_str().contains(['\n', '\r']) {
            continue;
        }
        writeln!(out, "TN:agentcov\nSF:{}", file.path.as_str())?;
        let reads = file.read_counts();
        if let Some(Some(functions)) = functions.get(index) {
            write_functions(out, functions, &file.counted, &reads, counts)?;
        }
        for line in file.counted.lines() {
            out.write_all(b"DA:")?;
            out.write_all(digits.format(line).as_bytes())?;
            out.write_all(b",")?;
            out.write_all(digits.format(counts.of(reads[line as usize - 1])).as_bytes())?;
            out.write_all(b"\n")?;
        }
        let read = reads.iter().filter(|&&reads| reads > 0).count();
        writeln!(out, "LH:{read}\nLF:{}\nend_of_record", file.counted.count())?;
    }
    Ok(())
}

/// A function counts as read as often as its least read line. `FN` has no end line, which genhtml 1
/// would take for another function.
fn write_functions(
    out: &mut impl Write,
    functions: &[Function],
    counted: &LineSet,
    reads: &[u32],
    counts: Counts,
) -> io::Result<()> {
    let (mut names, mut read_functions) = (rustc_hash::FxHashSet::default(), 0);
    for (nth, function) in (1..).zip(functions) {
        let lines = LineSet::span(function.lines.start, function.lines.end).within(counted);
        let Some(first) = lines.lines().next() else { continue };
        let times = lines.lines().map(|line| reads[line as usize - 1]).min().unwrap_or(0);
        // The name is the record's key, and a comma would end it.
        let mut name = function.name.replace(|letter: char| letter == ',' || letter.is_control(), " ");
        while !names.insert(name.clone()) {
            name = format!("{name}#{nth}");
        }
        writeln!(out, "FN:{first},{name}\nFNDA:{},{name}", counts.of(times))?;
        read_functions += usize::from(times > 0);
    }
    writeln!(out, "FNF:{}\nFNH:{read_functions}", names.len())
}
