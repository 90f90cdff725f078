//! Results go to standard output; notes and progress go to standard error.

use std::fmt::{Arguments, Display};
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

/// Prints a command's result: as JSON, or as `text` writes it.
pub fn result<T: Serialize>(
    value: &T,
    json: bool,
    text: impl FnOnce(&mut dyn Write, &T) -> std::io::Result<()>,
) -> Result<ExitCode> {
    print(|out| {
        if !json {
            return text(out, value);
        }
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

pub fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<ExitCode> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    write(&mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// With standard error closed there is nobody to tell.
pub fn note(line: Arguments<'_>) {
    writeln!(std::io::stderr(), "{line}").ok();
}

pub fn warn(problem: &str) {
    note(format_args!("warning: {}", one_line(problem)));
}

/// Text from a transcript or a file name, with nothing left in it that a terminal would act on.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// As `one_line`, cut to `width` characters.
pub fn clipped(text: &str, width: usize) -> String {
    let mut line = one_line(text);
    if let Some((end, _)) = line.char_indices().nth(width - 1).filter(|_| line.chars().count() > width) {
        line.replace_range(end.., "…");
    }
    line
}

/// `1 step`, `2 steps`.
pub fn count<N: Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// `1-20, 25`, with `...` for the ranges past the eighth.
pub fn ranges(lines: &crate::model::LineSet) -> String {
    let shown = lines.ranges().iter().take(8).map(ToString::to_string);
    shown.chain((lines.ranges().len() > 8).then(|| "...".into())).collect::<Vec<_>>().join(", ")
}
