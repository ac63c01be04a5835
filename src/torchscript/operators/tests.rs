//! Holds the tables against the recorded tests and the manual. `tests/python/test_torchscript.py`
//! checks the values.

use std::io::Read;
use std::path::Path;

use super::{FAMILIES, Operator};

fn names(operators: &[Operator]) -> Vec<&'static str> {
    let mut names: Vec<_> = operators.iter().flat_map(|operator| operator.names.split_whitespace()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn in_repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn every_operator_is_called_in_the_recording_of_its_family() {
    let untested = FAMILIES.iter().flat_map(|(family, operators)| {
        let file = std::fs::File::open(in_repository(&format!("tests/torchscript/{family}.pt"))).unwrap();
        let (mut archive, mut code) = (zip::ZipArchive::new(file).unwrap(), String::new());
        for index in 0..archive.len() {
            let mut record = archive.by_index(index).unwrap();
            if record.name_raw().ends_with(b".py") {
                record.read_to_string(&mut code).unwrap();
            }
        }
        names(operators)
            .into_iter()
            .filter(move |name| !["(", "_("].iter().any(|end| code.contains(&format!(".{name}{end}"))))
    });
    // Only old releases write these names, and the test of old archives has them.
    assert_eq!(untested.collect::<Vec<_>>(), ["true_divide", "ger", "shape"]);
}

#[test]
fn the_manual_lists_every_operator() {
    let row = |(family, operators): (&str, &[Operator])| {
        format!("| {family} | `{}` |\n", names(operators).join("` `"))
    };
    let table: String = FAMILIES.map(row).concat();
    assert!(
        std::fs::read_to_string(in_repository("docs/torchscript.md")).unwrap().contains(&table),
        "it should have:\n{table}"
    );
}

#[test]
fn every_alias_leads_to_an_operator() {
    assert_eq!(super::ALIASES.iter().find(|(_, usual)| !super::BY_NAME.contains_key(usual)), None);
}
