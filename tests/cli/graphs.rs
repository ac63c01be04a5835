//! The text tests in `tests/graphs`. Each has a comment, a command and a graph, and below a line of
//! dashes all that the command makes of the graph. `make bless` rewrites that part.

use std::fs;
use std::path::Path;

use serde_json::Value;
use similar::TextDiff;

use crate::engines::{RTX, with_rtx};
use crate::support::{Project, fixture};

const DIVIDER: &str = "\n---\n";

fn options_and_graph(test: &str) -> (&str, String) {
    let mut lines = test.lines().filter(|line| !line.starts_with('#'));
    let options =
        lines.next().and_then(|line| line.strip_prefix("kiln convert")).expect("a command comes first");
    (options, lines.collect::<Vec<_>>().join("\n"))
}

/// The warnings, the rules that fired and the graph that was written, or else the refusal.
fn outcome(test: &str) -> String {
    let (options, graph) = options_and_graph(test);
    let project = Project::of(&graph);
    let report = project.kiln(&format!("convert model.onnx -o out.onnx --no-cache --json {options}")).json();

    let list = |key: &str| report[key].as_array().into_iter().flatten();
    let mut notes: Vec<_> = list("warnings").map(|warning| diagnostic("warning", warning)).collect();
    if !report["error"].is_null() {
        return notes.concat() + &diagnostic("error", &report["error"]);
    }
    for stage in list("stages") {
        let counts = stage["rewrites"].as_object().into_iter().flatten();
        let counts: Vec<_> = counts.map(|(rule, count)| format!("{rule} {count}")).collect();
        if !counts.is_empty() {
            notes.push(format!("# {}: {}\n", stage["name"].as_str().unwrap(), counts.join(", ")));
        }
    }
    let summary = project.kiln("inspect out.onnx --graph --json").exits(0).json();
    notes.concat() + summary["graph"].as_str().unwrap()
}

fn diagnostic(severity: &str, diagnostic: &Value) -> String {
    let [code, message] = ["code", "message"].map(|key| diagnostic[key].as_str().unwrap());
    format!("# {severity}[{code}]: {}\n", message.replace('\n', "\n# "))
}

/// How the file differs from what it should be, if it does.
fn check(path: &Path) -> Option<String> {
    let file = fs::read_to_string(path).unwrap();
    let (test, expected) = file.split_once(DIVIDER).unwrap_or((file.trim_end(), ""));
    let actual = outcome(test);
    if actual == expected {
        return None;
    }
    if std::env::var_os("KILN_BLESS").is_some() {
        fs::write(path, format!("{test}{DIVIDER}{actual}")).unwrap();
        return None;
    }
    Some(format!("{}\n{}", path.display(), TextDiff::from_lines(expected, &actual).unified_diff()))
}

fn check_folder(name: &str) {
    let files: Vec<_> =
        fs::read_dir(fixture("graphs").join(name)).unwrap().map(|entry| entry.unwrap().path()).collect();
    let differences: Vec<_> = files.iter().filter_map(|path| check(path)).collect();
    assert!(!files.is_empty());
    assert!(differences.is_empty(), "{}\n`make bless` accepts these", differences.join("\n"));
}

#[test]
fn opsets() {
    check_folder("opsets");
}

#[test]
fn legalize() {
    check_folder("legalize");
}

#[test]
fn fold() {
    check_folder("fold");
}

#[test]
fn lower() {
    check_folder("lower");
}

#[test]
fn every_lowering_builds_on_rtx() {
    for entry in fs::read_dir(fixture("graphs/lower")).unwrap() {
        let path = entry.unwrap().path();
        let file = fs::read_to_string(&path).unwrap();
        let (options, graph) = options_and_graph(file.split(DIVIDER).next().unwrap());
        let words: Vec<_> = options.split_whitespace().collect();
        let profile = words.windows(2).filter(|pair| matches!(pair[0], "--dim" | "--range")).flatten();
        let profile = profile.copied().collect::<Vec<_>>().join(" ");
        let done = with_rtx(&graph).kiln(&format!("convert model.onnx {RTX} --no-cache {profile}"));
        let expected = i32::from(graph.contains("NonMaxSuppression"));
        assert_eq!(done.code, Some(expected), "{}: {}", path.display(), done.stderr);
    }
}

#[test]
fn contract() {
    check_folder("contract");
}

#[test]
fn accelerator() {
    check_folder("accelerator");
}

#[test]
fn precision() {
    check_folder("precision");
}
