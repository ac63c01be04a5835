//! Writes the rows as the manual's page on them.

use std::fmt::Write;

use super::{Evidence, Row, Term, faults, limits, operator_rows};
use crate::diagnostic::join;
use crate::graph::{DType, Op};

const PAGE: &str = "docs/contracts.md";
const MARK: &str = "<!-- The rest is written by `make bless`. -->\n";

fn table<'a, T: 'a>(
    title: &str,
    columns: &[&str],
    rows: impl IntoIterator<Item = &'a Row<T>>,
    cells: impl Fn(&T) -> String,
) -> String {
    let mut text = format!("\n## {title}\n\n| {} | Releases | Evidence |\n", columns.join(" | "));
    writeln!(text, "{}|", "|---".repeat(columns.len() + 2)).unwrap();
    for Row(releases, evidence, content) in rows {
        let evidence = if matches!(evidence, Evidence::Measured) { "measured" } else { "read" };
        writeln!(text, "| {} | {releases} | {evidence} |", cells(content)).unwrap();
    }
    text
}

fn operator_cells((ops, term): &(&[Op], Term)) -> String {
    let words = |list: &str| join(list.split_whitespace().map(|word| format!("`{word}`")), ", ");
    let term = match term {
        Term::Reads(names) => words(names),
        Term::Values(name, values) => format!("`{name}` is {}", words(values)),
        Term::Only(limit) => limit.to_string(),
    };
    format!("{} | {term}", join(*ops, ", "))
}

#[test]
fn the_manual_shows_every_row() {
    let (limits, operators): (Vec<_>, Vec<_>) =
        operator_rows().partition(|Row(_, _, (_, term))| matches!(term, Term::Only(_)));
    let tables = [
        table("Operators", &["Operators", "Attributes"], operators, operator_cells),
        table("Types", &["Types"], limits::DTYPES, |dtypes| {
            join(DType::ALL.iter().filter(|&&dtype| dtypes.contains(dtype)), ", ")
        }),
        table("Limits", &["Operators", "Limit"], limits, operator_cells),
        table("Faults", &["Fault"], faults::FAULTS, |fault| format!("{fault:?}")),
    ];
    let page = std::fs::read_to_string(PAGE).unwrap();
    let current = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, tables.concat());
    if std::env::var_os("KILN_BLESS").is_some() {
        return std::fs::write(PAGE, current).unwrap();
    }
    assert!(page == current, "{PAGE} is out of date; run `make bless`");
}

#[test]
fn every_attribute_of_a_row_is_one_of_its_operators() {
    for Row(_, _, (ops, term)) in operator_rows() {
        let (Term::Reads(names) | Term::Values(names, _)) = term else { continue };
        for (op, name) in ops.iter().flat_map(|op| names.split_whitespace().map(move |name| (op, name))) {
            assert!(op.row().attribute(name).is_some(), "{op} has no {name}");
        }
    }
}
