//! All that the command line prints. Results go to standard output; notes and progress go to standard error.
//!
//! Everything passes through the project's secret filter here, so no command has to remember it. The only
//! exception is `print_exact`.

mod table;

use std::borrow::Cow;
use std::fmt::{Arguments, Display};
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{LazyLock, OnceLock};

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde::Serialize;

pub use self::table::{Align, Table};
use crate::model::text::{cut, is_control};
use crate::report::STANDARD_OUTPUT;
use crate::secrets::Filter;

static PROJECT: OnceLock<PathBuf> = OnceLock::new();

/// Built when it is first needed, which is after the command has imported what it is about to show.
static FILTER: LazyLock<Filter> =
    LazyLock::new(|| crate::app::secrets::filter(PROJECT.get().map_or(Path::new("."), PathBuf::as_path)));

/// Names a folder of the project whose secrets are hidden. The default is the current folder.
pub fn set_project(start: &Path) {
    PROJECT.get_or_init(|| start.into());
}

/// `text` without secrets, for what a command writes to somewhere other than the terminal.
pub fn filtered(text: &str) -> Cow<'_, str> {
    FILTER.text(text)
}

/// Prints a command's result: as JSON, or as `text` writes it.
pub fn result<T: Serialize>(
    value: &T,
    json: bool,
    text: impl FnOnce(&mut dyn Write, &T) -> std::io::Result<()>,
) -> Result<ExitCode> {
    if json {
        write_out((FILTER.json(&serde_json::to_string_pretty(value)?)? + "\n").as_bytes())
    } else {
        print(|out| text(out, value))
    }
}

pub fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<ExitCode> {
    let mut text = Vec::new();
    write(&mut text)?;
    write_out(filtered(&String::from_utf8_lossy(&text)).as_bytes())
}

/// Prints, unfiltered, what is useless unless it is exact: a patch, a script, a path. On a terminal,
/// control characters are shown as escapes.
pub fn print_exact(bytes: &[u8]) -> Result<ExitCode> {
    if std::io::stdout().is_terminal() {
        write_out(escaped(&String::from_utf8_lossy(bytes)).as_bytes())
    } else {
        write_out(bytes)
    }
}

/// Parses an option that names a file to write, where `-` means standard output.
pub fn destination() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| if path.as_os_str() == "-" { STANDARD_OUTPUT.into() } else { path })
}

/// Prints where a report was written, unless that would add a line to the report itself.
pub fn written_to(path: &Path) -> Result<ExitCode> {
    if path == Path::new(STANDARD_OUTPUT) {
        return Ok(ExitCode::SUCCESS);
    }
    print_exact(format!("{}\n", path.display()).as_bytes())
}

fn write_out(bytes: &[u8]) -> Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    out.write_all(bytes)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

pub fn note(line: Arguments<'_>) {
    // With standard error closed there is nobody to tell.
    writeln!(std::io::stderr(), "{}", filtered(&line.to_string())).ok();
}

pub fn warn(problem: &str) {
    note(format_args!("warning: {}", one_line(problem)));
}

/// Several lines of text, with the characters that a terminal would act on shown as escapes.
pub fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control(c) && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// Text from a transcript or a file name, with nothing left in it that a terminal would act on.
pub fn one_line(text: &str) -> String {
    text.replace(is_control, " ")
}

/// As `one_line`, cut to `columns`. Secrets are hidden first, since half of one may not be recognised.
pub fn clipped(text: &str, columns: usize) -> String {
    cut(&one_line(&filtered(text)), columns).into_owned()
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
