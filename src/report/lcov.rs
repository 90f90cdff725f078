//! LCOV's tracefile, in which a line that was read stands for one that was run.

use std::io::{self, Write};

use super::Counts;
use crate::coverage::Coverage;

pub fn write(out: &mut impl Write, coverage: &Coverage, counts: Counts) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    for file in &coverage.files {
        // The format has no way to quote a line break in a name.
        writeln!(out, "TN:agentcov\nSF:{}", file.path.as_str().replace(['\n', '\r'], "?"))?;
        let reads = file.read_counts();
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
