//! Writes the rows as the manual's page on them.

use std::fmt::Write;

use super::{Evidence, Row, Term, faults, limits, operator_rows};
use crate::diagnostic::join;
use crate::graph::{DType, Op};
use crate::passes::rewritten_operators;
use crate::targets::tensorrt::Release;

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
    assert_ends_with("docs/contracts.md", &tables.concat());
}

#[test]
fn the_manual_shows_each_operator_by_release() {
    const RELEASES: [&str; 6] = ["8.5", "8.6", "10.3", "10.16", "11.4", "rtx-1.7"];
    let contracts = RELEASES.map(|name| Release::parse(name).unwrap().contract());
    let rewritten = contracts.each_ref().map(rewritten_operators);
    let cells = |op| {
        let cell = |column: usize| match contracts[column].has_operator(op) {
            true => "yes",
            false if rewritten[column].contains(&op) => "rewritten",
            false => "no",
        };
        std::array::from_fn::<_, 6, _>(cell)
    };
    // Import makes a weight of each Constant.
    let operators = || Op::all().filter(|&op| op != Op::Constant);
    let everywhere = |word| join(operators().filter(|&op| cells(op) == [word; 6]), ", ");
    let mut text = format!("\n## In every release\n\n{}\n\n## By release\n\n", everywhere("yes"));
    writeln!(text, "| Operator | {} |\n{}|", RELEASES.join(" | "), "|---".repeat(7)).unwrap();
    for op in operators().filter(|&op| cells(op) != ["yes"; 6] && cells(op) != ["no"; 6]) {
        writeln!(text, "| {op} | {} |", cells(op).join(" | ")).unwrap();
    }
    writeln!(text, "\n## In no release\n\n{}", everywhere("no")).unwrap();
    assert_ends_with("docs/operators.md", &text);
}

fn assert_ends_with(path: &str, generated: &str) {
    let page = std::fs::read_to_string(path).unwrap();
    let current = format!("{}{MARK}{generated}", page.split_once(MARK).unwrap().0);
    if std::env::var_os("KILN_BLESS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert!(page == current, "{path} is out of date; run `make bless`");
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
