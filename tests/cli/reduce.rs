//! `kiln reduce`.

use crate::support::Project;

/// The stand-in crashes on a model that has both Softsign and Softplus.
fn long_model(faults: &str) -> Project {
    let node = |index: usize| match index {
        611 => format!("secret{index} = Softsign(secret{})", index - 1),
        613 => format!("secret{index} = Softplus(secret{})", index - 1),
        _ if index.is_multiple_of(2) => format!("secret{index} = Add(secret{}, bias)", index - 1),
        _ => format!("secret{index} = Tanh(secret{})", index - 1),
    };
    let nodes: Vec<_> = (1..=1000).map(node).collect();
    let text = format!(
        "input secret0: float32[n, 4]; const bias = float32[4] {{1.25, 2.5}}; {}; output secret1000",
        nodes.join("; ")
    );
    let project = Project::with_stand_in(faults);
    project.write("model.onnx", modelkiln::text_to_onnx(&text).unwrap());
    project
}

#[test]
fn a_crash_in_a_thousand_nodes_comes_down_to_its_pattern() {
    let project = long_model("pattern");
    let reduced = project
        .kiln("reduce model.onnx -o small.onnx --dim n=1:2:4 --opt-level 1 --anonymize --json")
        .exits(0)
        .json();
    assert_eq!((&reduced["original_nodes"], &reduced["nodes"]), (&1000.into(), &2.into()));
    assert!(
        project.events("build").len() <= 30 && reduced["builds"] == project.events("build").len(),
        "{reduced}"
    );
    let report = project.text("small.onnx.txt");
    assert!(
        ["SIGSEGV", "TensorRT 10.3", "Trying tactic", "--opt-level=1"]
            .iter()
            .all(|words| report.contains(words)),
        "{report}"
    );
    assert!(!format!("{report}{}", project.text("small.onnx")).contains("secret"));
    let command = shlex::split(report.lines().nth(1).unwrap()).unwrap();
    project.kiln(&command[1..].join(" ")).exits(4).says("SIGSEGV");
}

#[test]
fn a_refusal_is_reduced_with_its_ranges_and_its_weights_are_replaced() {
    let project = Project::of(
        "input t: int64[4]; input x: float32[4, 5]; const w = float32[5, 5] {1.25, 2.5, 3.75, 5}
        a = Relu(x); b = MatMul(a, w); c = Det(w); d = Add(b, c); y = Tanh(d); z = Neg(t); output y; output z",
    );
    project
        .kiln("reduce model.onnx -o small.onnx --for tensorrt-8.5 --range t=0..9 --anonymize")
        .exits(0)
        .says("1 of 6 nodes");
    let graph = project.kiln("inspect small.onnx --graph").exits(0).says("Det(").stdout;
    assert!(!graph.contains("3.75"), "{graph}");
}

#[test]
fn a_conversion_that_works_or_a_budget_that_is_too_small_is_an_error() {
    long_model("").kiln("reduce model.onnx -o small.onnx --dim n=1").exits(1).says("does not fail");
    long_model("silent")
        .kiln("reduce model.onnx -o small.onnx --dim n=1 --budget 2s")
        .exits(124)
        .says("--budget");
}
