//! Holds the tables against the recorded tests and the manual. `tests/python/test_torchscript.py`
//! checks the values.

use std::io::Read;
use std::path::Path;

use super::arguments::{Arguments, literal, parameters};
use super::recorded::SCHEMAS;
use super::{BY_NAME, FAMILIES, Operator};
use crate::analysis::{Analysis, Builder};
use crate::graph::{DType, Model};
use crate::torch::machine::{Layout, Machine, Value};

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
        std::fs::read_to_string(in_repository("docs/pytorch.md")).unwrap().contains(&table),
        "it should have:\n{table}"
    );
}

#[test]
fn every_alias_leads_to_an_operator() {
    assert_eq!(super::ALIASES.iter().find(|(_, usual)| !super::BY_NAME.contains_key(usual)), None);
}

#[test]
fn every_operator_has_a_recorded_schema() {
    let is_recorded = |name: &&str| {
        SCHEMAS
            .keys()
            .filter_map(|key| key.rsplit_once('.'))
            .any(|(operator, _)| operator.trim_end_matches('_') == name.trim_end_matches('_'))
    };
    let all = FAMILIES.iter().flat_map(|(_, operators)| names(operators));
    let lacking: Vec<_> = all.filter(|name| !is_recorded(name)).collect();
    // These are TorchScript's own. For any other, run scripts/record_aten.py.
    let own = "cpu cuda device dtype is_cuda is_meta is_mps is_nested is_quantized is_sparse layout tolist type \
               NumToTensor as_tensor tensor len shape";
    assert_eq!(lacking.join(" "), own);
}

/// Both formats leave out an argument that has its default, so a row must have the same one.
#[test]
fn rows_have_the_defaults_of_the_schemas_that_they_take() {
    let mut model = Model::default();
    let analysis = Analysis::of_inputs(&model, &Default::default());
    let m = Machine::new(Builder::new(&mut model.values, analysis), 10);
    let example = |kind| match kind {
        "tensor" => m.tensor(m.number(DType::F32, 0.0), Layout::Contiguous),
        "list" => Value::tuple([]),
        "bool" => Value::Bool(true),
        "str" => Value::Str("".into()),
        "device" => Value::Device,
        _ => Value::Int(1),
    };
    let (mut differences, mut bound) = (vec![], 0);
    for (overload, schema) in SCHEMAS.iter() {
        let Some((&name, rows)) = BY_NAME.get_key_value(overload.rsplit_once('.').unwrap().0) else {
            continue;
        };
        let by_position = || parameters(schema).take_while(|parameter| parameter.name != "*");
        let required: Vec<_> = by_position()
            .filter(|parameter| parameter.default.is_none())
            .map(|parameter| example(parameter.kind))
            .collect();
        let bind = |row: &&Operator| {
            Some((row.parameters, Arguments::bind(&m, name, row.parameters, &required, &[])?))
        };
        let Some((own, arguments)) = rows.iter().find_map(bind) else { continue };
        bound += 1;
        let in_order = by_position()
            .zip(parameters(own).take_while(|parameter| !["*", "..."].contains(&parameter.name)))
            .map(|(theirs, ours)| (theirs, ours.name));
        let by_name = parameters(schema).skip(by_position().count()).map(|theirs| {
            let name = theirs.name;
            (theirs, name)
        });
        for (theirs, ours) in in_order.chain(by_name) {
            // One number stands for all axes, and a truth may be 0 or 1.
            let numbers = |value: &Value| {
                let mut numbers: Vec<_> = m
                    .items(value)
                    .unwrap_or_else(|_| vec![value.clone()])
                    .iter()
                    .filter_map(|item| m.known_float(item).ok())
                    .collect();
                numbers.dedup();
                numbers
            };
            let Some(default) = theirs.default.filter(|default| *default != "None").map(literal) else {
                continue;
            };
            let is_read = parameters(own).any(|parameter| parameter.name == ours);
            if is_read
                && (numbers(&default) != numbers(arguments.value(ours))
                    || matches!(default, Value::Str(_)) && default != *arguments.value(ours))
            {
                differences.push(format!("{overload} {}", theirs.name));
            }
        }
    }
    assert!(bound > 500, "{bound}");
    // The padding "valid" is 0, and a variance without arguments takes the row that also has `dim`.
    differences.retain(|found| !found.ends_with(".padding padding") && !found.ends_with(".default unbiased"));
    assert_eq!(differences, [""; 0]);
}
