//! The form of each rule's result. `tests/python/test_conformance.py` checks their values.

use super::*;
use crate::diagnostic::join;
use crate::graph::text::print;
use crate::passes::testing::{lines, with_int64, without_int64};
use crate::profile::testing::model_under;

fn lowered(text: &str, target: &Abilities) -> Result<Model> {
    let (mut model, envelope) = model_under(text, "");
    lower(&mut model, &envelope, target, &mut crate::rewrite::RewriteLog::default()).map(|()| model)
}

fn with_x(opset: i64, nodes: &str) -> String {
    format!("opset {opset}; input x: float32[2, 4, 6]; const w = float32[6] {{2, 3}}; {nodes}; output y")
}

/// What becomes of some nodes from `x` to `y` on TensorRT 8.5.
fn operators(opset: i64, nodes: &str) -> String {
    let model = lowered(&with_x(opset, nodes), &without_int64()).unwrap();
    assert_eq!(model.opset(), opset.min(17));
    join(model.graph.nodes.iter().map(|node| &node.op), " ")
}

fn graph(opset: i64, nodes: &str) -> String {
    lines(&print(&lowered(&with_x(opset, nodes), &without_int64()).unwrap()))
}

#[test]
fn normalizations() {
    let root = "Pow ReduceMean Add Sqrt Div";
    assert_eq!(operators(17, "y = LayerNormalization(x, w, w)"), format!("ReduceMean Sub {root} Mul Add"));
    assert_eq!(operators(23, "y = RMSNormalization(x, w)"), format!("{root} Mul"));
    let group =
        |count| format!("const g = float32[{count}] {{2, 3}}; y = GroupNormalization(x, g, g) num_groups=2");
    assert_eq!(operators(18, &group(2)), format!("Reshape ReduceMean Sub {root} Mul Add Reshape"));
    assert_eq!(operators(21, &group(4)), format!("Reshape ReduceMean Sub {root} Reshape Mul Add"));
}

#[test]
fn a_norm_of_halves_takes_its_statistics_in_float32() {
    let nodes = "h = Cast(x) to=10; const g = float16[6] {2}; y = RMSNormalization(h, g)";
    assert_eq!(operators(23, nodes), "Cast Cast Pow ReduceMean Add Sqrt Div Cast Mul");
}

#[test]
fn an_instance_norm_is_spelled_out_only_where_the_parser_would_misread_its_halves() {
    let nodes = "h = Cast(x) to=10; const g = float16[4] {2}; y = InstanceNormalization(h, g, g)";
    assert_eq!(operators(17, nodes), "Cast Cast ReduceMean Sub Pow ReduceMean Add Sqrt Div Cast Mul Add");
    assert_eq!(lowered(&with_x(17, nodes), &with_int64()).unwrap().graph.nodes.len(), 2);
}

#[test]
fn activations() {
    assert_eq!(operators(20, "y = Gelu(x)"), "Div Erf Add Mul Mul");
    assert_eq!(operators(20, "y = Gelu(x) approximate=\"tanh\""), "Pow Mul Add Mul Tanh Add Mul Mul");
    assert_eq!(operators(18, "y = Mish(x)"), "Softplus Tanh Mul");
    assert_eq!(operators(24, "y = Swish(x)"), "Sigmoid Mul");
    assert_eq!(operators(17, "y = IsInf(x)"), "Abs Equal");
}

#[test]
fn attention_and_rotary_embedding() {
    let heads = "h = Unsqueeze(x, one)";
    let attention =
        |options| format!("const one = int64[1] {{1}}; {heads}; y = Attention(h, h, h) {options}");
    assert_eq!(operators(23, &attention("")), "Unsqueeze Transpose Mul Mul MatMul Softmax MatMul");
    assert_eq!(
        operators(23, &attention("is_causal=1")),
        "Unsqueeze Transpose Mul Mul MatMul Add Softmax MatMul"
    );
    let rotary =
        "input c: float32[2, 4, 3]; input s: float32[2, 4, 3]; y = RotaryEmbedding(x, c, s) num_heads=1";
    assert_eq!(
        operators(23, rotary),
        "Reshape Unsqueeze Unsqueeze Reshape Slice Reshape Slice Reshape Mul Mul Sub Mul Mul Add Unsqueeze Unsqueeze Concat Reshape Reshape"
    );
}

#[test]
fn a_target_keeps_the_operators_that_it_has() {
    let text = with_x(20, "n = LayerNormalization(x, w); y = Gelu(n)");
    let model = lowered(&text, &with_int64()).unwrap();
    assert_eq!((model.opset(), model.graph.nodes.len()), (20, 2));
}

#[test]
fn a_run_of_boolean_moves_is_done_in_integers() {
    let nodes = "m = Less(x, w); f = Flatten(m); t = Transpose(f); y = Not(t)";
    assert_eq!(operators(17, nodes), "Less Cast Flatten Transpose Cast Not");
}

#[test]
fn the_iteration_number_becomes_a_carried_counter() {
    let nodes = "const on = bool[] {1}; const last = int64[] {4}
        y = Loop(_, on, x) body={
          input i: int64[]; input go: bool[]; input sum: float32[2, 4, 6]
          again = Less(i, last); more = Add(sum, x)
          output again; output more
        }";
    let model = lowered(&with_x(17, nodes), &with_int64()).unwrap();
    let (node, body) = (&model.graph.nodes[0], model.graph.nodes[0].graph("body").unwrap());
    let less = body.nodes.iter().find(|node| node.op == Op::Less).unwrap();
    assert_eq!((less.input(0), node.inputs.len()), (Some(body.inputs[3]), 4));
    assert!(!body.use_counts().contains_key(&body.inputs[0]));
}

#[test]
fn a_loop_without_a_condition_has_a_body_that_reads_none() {
    let nodes = "const turns = int64[] {3}
        y = Loop(turns, _, x) body={
          input i: int64[]; input go: bool[]; input sum: float32[2, 4, 6]
          more = Add(sum, x); output go; output more
        }";
    let model = lowered(&with_x(17, nodes), &without_int64()).unwrap();
    let condition = model.graph.nodes[0].graph("body").unwrap().outputs[0].value;
    assert!(model.values.constant(condition).unwrap().ints().unwrap().eq([1]));
}

#[test]
fn a_counted_loop_loses_its_condition_only_if_that_is_always_true() {
    let keeps_condition = |first: &str, next: &str| {
        let nodes = format!(
            "input flag: bool[]; const turns = int64[] {{3}}; const yes = bool[] {{1}}
            y = Loop(turns, {first}, x) body={{
              input i: int64[]; input go: bool[]; input sum: float32[2, 4, 6]
              more = Add(sum, x); output {next}; output more
            }}"
        );
        lowered(&with_x(17, &nodes), &without_int64()).unwrap().graph.nodes[0].input(1).is_some()
    };
    assert!(!keeps_condition("yes", "go") && !keeps_condition("yes", "yes"));
    assert!(keeps_condition("flag", "go") && keeps_condition("yes", "flag"));
}

#[test]
fn a_branch_ends_in_its_outputs_and_has_no_name_that_starts_with_another() {
    let nodes = "input flag: bool[]
        p, q = If(flag) then_branch={ a = Relu(x); a1 = Neg(a); output a1; output a } else_branch={ output x; output x }
        y = Sub(p, q)";
    let names = |target: &Abilities| {
        let mut model = lowered(&with_x(17, nodes), target).unwrap();
        spell_out_branches(&mut model, target);
        join(model.graph.all_nodes().iter().map(|node| node.label(&model.values)), ", ")
    };
    assert_eq!(names(&with_int64()), "p, a, a1, y");
    let numbered = "p, [1] x_exit, [2] x_exit, [3] a, [4] a1, [5] a1_exit, [6] a_exit, y";
    assert_eq!(names(&without_int64()), numbered);
}

#[test]
fn part_of_a_shape_is_a_slice_of_the_whole_for_tensorrt_8() {
    let text = "input x: float32[n, s, 6]; y = Shape(x) start=-2 end=9; output y";
    assert_eq!(
        lines(&print(&lowered(text, &without_int64()).unwrap())),
        "input x: float32[n, s, 6]; const y/constant = int64[1] {-2}; const y/constant_1 = int64[1] {3}; \
         const y/constant_2 = int64[1] {0}; y/Shape = Shape(x); \
         y = Slice(y/Shape, y/constant, y/constant_1, y/constant_2); output y: int64[2]"
    );
    assert!(print(&lowered(text, &with_int64()).unwrap()).contains("y = Shape(x) end=9 start=-2"));
}

#[test]
fn trilu_selects_and_defaults_to_the_upper_triangle() {
    let graph = graph(17, "y = Trilu(x)");
    assert!(graph.contains("bool[4, 6] {1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 0, 1,"), "{graph}");
    assert_eq!(operators(17, "y = Trilu(x)"), "Where");
}

#[test]
fn a_window_that_would_start_in_the_padding_is_dropped_or_refused() {
    let window = "ceil_mode=1 kernel_shape=[2] strides=[3] pads=[0, 1]";
    assert!(
        graph(17, &format!("y = MaxPool(x) {window}"))
            .ends_with("pads=[0, 1] strides=[3]; output y: float32[2, 4, 2]")
    );
    let counted = with_x(17, &format!("y = AveragePool(x) count_include_pad=1 {window}"));
    assert!(lowered(&counted, &with_int64()).unwrap_err().message.contains("AveragePool with ceil_mode"));
}

#[test]
fn a_convolution_states_the_size_of_its_kernel() {
    assert!(
        graph(17, "input k: float32[8, 4, 3]; y = Conv(x, k)").contains("y = Conv(x, k) kernel_shape=[3]")
    );
}

#[test]
fn dynamic_axes_are_merged_by_a_gather_only_where_a_reshape_would_be_wrong() {
    let gathers = |nodes: &str, target: &Abilities| {
        let text = format!("input x: float32[n, s, 6]; const w = float32[6, 6] {{2, 3}}; {nodes}; output y");
        let (mut model, envelope) = model_under(&text, "--dim n=1:2:4 --dim s=1:3:9");
        lower(&mut model, &envelope, target, &mut crate::rewrite::RewriteLog::default()).unwrap();
        model.graph.nodes.iter().filter(|node| node.op == Op::GatherND).count()
    };
    let masked = "f = Flatten(x) axis=2; y = IsNaN(f)";
    assert_eq!([gathers(masked, &without_int64()), gathers(masked, &with_int64())], [1, 0]);
    for harmless in [
        "f = Flatten(x) axis=2; y = Relu(f)",
        "f = Flatten(x) axis=1; y = IsNaN(f)",
        "f = Flatten(x) axis=2; p = Gemm(f, w); size = Shape(x); u = Reshape(p, size); y = IsNaN(u)",
    ] {
        assert_eq!(gathers(harmless, &without_int64()), 0, "{harmless}");
    }
}

#[test]
fn later_spellings_become_those_of_opset_17() {
    for (nodes, expected) in [
        ("const a = int64[1] {1}; y = ReduceMax(x, a)", "y = ReduceMax(x) axes=[1]"),
        ("const a = int64[0] {}; y = ReduceMax(x, a)", "y = ReduceMax(x);"),
        ("y = ReduceL1(x) noop_with_empty_axes=1", "axes=[-1] keepdims=0"),
        ("a, b, c, y = Split(x) axis=2 num_outputs=4", "int64[4] {2, 2, 2, 0}"),
        ("const p = int64[2] {1, 2}; const a = int64[1] {-2}; y = Pad(x, p, _, a)", "{0, 1, 0, 0, 2, 0}"),
        ("const s = float32[1] {2}; y = Resize(x, _, s) axes=[1] antialias=0", "float32[3] {1.0, 2.0, 1.0}"),
        ("const s = int64[1] {9}; y = Resize(x, _, _, s) axes=[-1]", "int64[3] {2, 4, 9}"),
        ("y = Cast(x) to=10 saturate=1", "y = Cast(x) to=10;"),
        ("const s = float32[] {2}; y = QuantizeLinear(x, s) output_dtype=3", "int8[] {0}"),
        ("const a = int64[1] {0}; const b = int64[1] {1}; y = Slice(x, a, b)", "y = Slice(x, a, b, a)"),
    ] {
        let graph = graph(21, nodes);
        assert!(graph.contains(expected), "{nodes}: {graph}");
    }
}

#[test]
fn all_that_remains_unsupported_is_named_at_once() {
    let nodes = "const s = float32[3] {1, 1, 0.5}; const i = int64[1, 1] {0}
        a = Det(x); b = Det(a); c = Resize(b, _, s) antialias=1; d = ScatterND(c, i, c) reduction=\"add\"
        y = acme::Det(d)";
    let refusal = lowered(&with_x(18, nodes), &without_int64()).unwrap_err();
    assert_eq!(
        refusal.message,
        "the model has operators that TensorRT 8.5 does not support\n  Det: `a`, `b`\n  \
         Resize with antialias: `c`\n  ScatterND with reduction add: `d`"
    );
    assert!(lowered(&with_x(17, "y = Det(x)"), &Abilities { has_plugins: true, ..without_int64() }).is_ok());
}

#[test]
fn a_stack_of_unknown_length_is_refused() {
    let nodes = |next| {
        format!(
            "const on = bool[] {{1}}; const turns = int64[] {{9}}; input more: bool[]
             y = Loop(turns, on) body={{ input i: int64[]; input go: bool[]; output {next}; output x }}"
        )
    };
    assert!(lowered(&with_x(17, &nodes("go")), &with_int64()).is_ok());
    let refusal = lowered(&with_x(17, &nodes("more")), &with_int64()).unwrap_err();
    assert!(refusal.message.contains("Loop that stacks values"));
}
