//! Writing to the terminal. A closed pipe is not an error: `kiln inspect m.onnx | head` is normal.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

use console::style;

pub fn print(text: impl Display) {
    let _ = writeln!(stdout(), "{text}");
}

pub fn print_json(value: &impl serde::Serialize) {
    print(serde_json::to_string_pretty(value).expect("reports are plain data"));
}

pub fn note(text: impl Display) {
    let _ = writeln!(stderr(), "{text}");
}

pub fn error(error: &impl Display) {
    note(format_args!("{}: {error}", style("error").for_stderr().red().bold()));
}

pub fn warning(warning: &impl Display) {
    note(format_args!("{}: {warning}", style("warning").for_stderr().yellow().bold()));
}

/// Text from a model or a builder, made unable to drive the terminal.
pub fn inert(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Indented rows whose columns line up.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| inert(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        format!("\n{}", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
