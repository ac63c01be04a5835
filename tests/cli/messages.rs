//! Snapshots of all that the command prints, in `tests/messages`. `KILN_BLESS=1 cargo test` refreshes them.
//!
//! ```text
//! # A comment.
//! @ model.onnx
//! input x: float32[n]; output x
//!
//! $ kiln convert model.onnx -o out.engine
//! exit code: 1
//! --- stderr
//! error: an engine needs bounds for every dynamic dimension
//! ```
//!
//! `@` starts a model in the text form. The lines with `$` are run in order by `sh`, in one folder and
//! with the stand-in for TensorRT. Whatever follows one of them is its expected outcome.

use std::path::Path;

use similar::TextDiff;

use crate::support::{Done, Project, fixture};

#[test]
fn messages_match_their_snapshots() {
    let files = std::fs::read_dir(fixture("messages")).unwrap().map(|entry| entry.unwrap().path());
    let differences: Vec<_> = files.map(|file| check(&file)).collect();
    assert!(!differences.is_empty(), "there are no snapshots");
    let differences = differences.concat();
    assert!(differences.is_empty(), "{differences}\nif that is intended, run KILN_BLESS=1 cargo test");
}

/// The difference between a snapshot and what its commands do now. Empty if there is none.
fn check(file: &Path) -> String {
    let expected = std::fs::read_to_string(file).unwrap();
    let actual = replay(&expected);
    if actual == expected {
        return String::new();
    }
    if std::env::var_os("KILN_BLESS").is_some() {
        std::fs::write(file, actual).unwrap();
        return String::new();
    }
    let name = file.display().to_string();
    TextDiff::from_lines(&expected, &actual).unified_diff().header(&name, "actual").to_string()
}

fn replay(snapshot: &str) -> String {
    let project = Project::with_stand_in("");
    let (preamble, _) = snapshot.split_once("\n$ ").expect("a snapshot has a command");
    for model in preamble.split("\n@ ").skip(1) {
        let (name, graph) = model.split_once('\n').unwrap();
        project.write(name, modelkiln::text_to_onnx(graph).unwrap());
    }
    let mut transcript = preamble.to_owned();
    for command in snapshot.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let Done { code, stdout, stderr } =
            project.shell("sh", &format!("PATH=${{KILN%/*}}:$PATH; {command}"));
        transcript += &format!("\n$ {command}\nexit code: {}\n", code.unwrap());
        for (stream, text) in [("stdout", stdout), ("stderr", stderr)] {
            if !text.is_empty() {
                transcript += &format!("--- {stream}\n");
                transcript.extend(text.lines().map(|line| without_variable_text(line) + "\n"));
            }
        }
    }
    transcript
}

/// Replaces what differs between runs, machines and builds of kiln.
fn without_variable_text(line: &str) -> String {
    for lead in ["the full log is ", "\"seconds\": "] {
        if let Some((start, _)) = line.split_once(lead) {
            return format!("{start}{lead}[..]");
        }
    }
    let mut line = line.replace(std::env::consts::ARCH, "[ARCH]");
    for word in line.clone().split([' ', '"']) {
        let is_time = word.contains('.') && word.strip_suffix('s').is_some_and(|n| n.parse::<f64>().is_ok());
        if is_time {
            // The padding before a time depends on its length.
            let (before, after) = line.split_once(word).unwrap();
            line = format!("{} [TIME]{after}", before.trim_end());
        } else if word.len() == 64 && word.chars().all(|c| c.is_ascii_hexdigit()) {
            line = line.replace(word, "[DIGEST]");
        }
    }
    line
}
