use super::*;
use crate::graph::text::print;
use crate::passes::testing::lines;
use crate::profile::testing::model_under;

fn folded_model(text: &str, options: &str) -> Model {
    let (mut model, envelope) = model_under(text, options);
    fold(&mut model, &envelope, &mut crate::rewrite::RewriteLog::default()).unwrap();
    model
}

fn folded(text: &str, options: &str) -> String {
    lines(&print(&folded_model(text, options)))
}

/// The operators that are left of some nodes from `x` to `y`.
fn left_of(nodes: &str) -> String {
    let model = folded_model(&format!("input x: float32[n, 4]; {nodes}; output y"), "--dim n=1:2:8");
    model.graph.all_nodes().iter().map(|node| node.op.name()).collect::<Vec<_>>().join(" ")
}

#[test]
fn integers_are_exact_past_the_precision_of_floats() {
    let text = "
        const a = int64[2] {1152921504606846977, -7}
        const b = int64[2] {1152921504606846976, 2}
        gap = Sub(a, b); half = Div(a, b); rest = Mod(a, b); sign = Mod(a, b) fmod=1
        y = Concat(gap, half, rest, sign) axis=0
        output y";
    assert!(folded(text, "").starts_with("const y_1 = int64[8] {1, -9, 1, -3, 1, 1, 1, -1}"));
}

#[test]
fn what_is_undefined_is_left_to_the_runtime() {
    assert_eq!(left_of("const a = int64[] {1}; const b = int64[] {0}; y = Div(a, b)"), "Div");
    assert_eq!(left_of("const a = int64[] {9223372036854775807}; y = Add(a, a)"), "Add");
    assert_eq!(left_of("const a = float32[] {1e30}; y = Cast(a) to=6"), "Cast");
}

#[test]
fn floats_go_through_tract() {
    let text = "const a = float32[2, 2] {1, 2, 3, 4}; y = MatMul(a, a); output y";
    assert!(folded(text, "").starts_with("const y_1 = float32[2, 2] {7.0, 10.0, 15.0, 22.0}"));
}

#[test]
fn composite_operators_go_through_their_formulas() {
    let text = "opset 23; const a = float32[2] {3, -3}; y = RMSNormalization(a, a) epsilon=0.0; output y";
    assert_eq!(folded(text, ""), "const y_1 = float32[2] {3.0, 3.0}; output y: float32[2] = y_1");
}

#[test]
fn a_dimension_is_constant_only_if_every_profile_pins_it() {
    let text = "input x: float32[n, 4]; y = Shape(x); output y";
    assert!(folded(text, "--dim n=3").starts_with("input x: float32[3, 4]; const y_1 = int64[2] {3, 4}"));
    assert!(folded(text, "--dim n=3 --profile 1 --dim n=5").contains("y = Shape(x)"));
}

#[test]
fn a_computed_shape_becomes_a_constant_one() {
    let text = "
        input x: float32[n, 4, 6]
        const tail = int64[1] {24}
        head = Shape(x) end=1
        shape = Concat(head, tail) axis=0
        y = Reshape(x, shape)
        output y";
    assert_eq!(
        folded(text, ""),
        "input x: float32[n, 4, 6]; const shape_constant = int64[2] {0, 24}; \
         y = Reshape(x, shape_constant); output y: float32[n, 24]"
    );
}

#[test]
fn an_if_on_a_known_condition_is_its_branch() {
    let choice = "y = If(c) then_branch={ a = Relu(x); output a } else_branch={ b = Neg(x); output b }";
    let size = "s = Size(x); c = Less(s, limit)";
    assert_eq!(left_of(&format!("const limit = int64[] {{33}}; {size}; {choice}")), "Relu");
    assert_eq!(left_of(&format!("const limit = int64[] {{4}}; {size}; {choice}")), "Neg");
    assert_eq!(left_of(&format!("const limit = int64[] {{32}}; {size}; {choice}")), "Size Less If Neg Relu");
}

#[test]
fn dead_duplicate_and_idle_nodes_go() {
    assert_eq!(left_of("dead = Exp(x); a = Relu(x); b = Relu(x); y = Add(a, b)"), "Relu Add");
    assert_eq!(left_of("a = Elu(x) alpha=1.0; b = Elu(x) alpha=2.0; y = Add(a, b)"), "Elu Elu Add");
    assert_eq!(left_of("a = Transpose(x) perm=[1, 0]; b = Transpose(a) perm=[1, 0]; y = Relu(b)"), "Relu");
    assert_eq!(left_of("a = Dropout(x); b = Cast(a) to=1; const one = float32[] {1}; y = Mul(b, one)"), "");
    assert_eq!(left_of("a = Cast(x) to=10; y = Cast(a) to=1"), "Cast Cast");
}

#[test]
fn equal_weights_are_merged() {
    let text = "input x: float32[4]; const a = float32[4] {1, 2}; const b = float32[4] {1, 2}
        s = Add(x, a); y = Mul(s, b); output y";
    assert_eq!(folded_model(text, "").constants().len(), 1);
}

#[test]
fn sequences_of_known_items_dissolve() {
    let nodes = "const at = int64[] {-1}; r = Relu(x); s = SequenceConstruct(x, r); y = SequenceAt(s, at)";
    assert_eq!(left_of(nodes), "Relu");
}

#[test]
fn batch_normalization_joins_the_conv_before_it() {
    let text = "
        input x: float32[1, 1, 3]
        const w = float32[2, 1, 1] {2, 3}
        const scale = float32[2] {4, 1}; const shift = float32[2] {1, 0}
        const mean = float32[2] {1, -2}; const variance = float32[2] {3, 15}
        c = Conv(x, w)
        y = BatchNormalization(c, scale, shift, mean, variance) epsilon=1.0
        output y";
    assert_eq!(
        folded(text, ""),
        "input x: float32[1, 1, 3]; const w_fused = float32[2, 1, 1] {4.0, 0.75}; \
         const shift_fused = float32[2] {-1.0, 0.5}; y = Conv(x, w_fused, shift_fused); output y: float32[1, 2, 3]"
    );
    assert!(folded(&format!("{text}; output c"), "").contains("BatchNormalization"));
}

#[test]
fn random_quantized_and_custom_operators_stay() {
    let twice =
        |op| format!("const w = int8[4] {{1}}; const s = float32[] {{2}}; a = {op}; b = {op}; y = Add(a, b)");
    assert_eq!(left_of(&twice("RandomNormal() shape=[4]")), "RandomNormal RandomNormal Add");
    assert_eq!(left_of(&twice("DequantizeLinear(w, s)")), "DequantizeLinear DequantizeLinear Add");
    assert_eq!(left_of(&twice("acme::Neg(s)")), "Neg Neg Add");
}

#[test]
fn folding_does_not_inflate_a_model() {
    let tiled = |times| {
        format!("const p = float32[1, 4] {{1, 2}}; const r = int64[2] {{{times}, 1}}; y = Tile(p, r)")
    };
    assert_eq!(left_of(&tiled(16)), "");
    assert_eq!(left_of(&tiled(1_000_000)), "Tile");
    let transposed = "const w = float32[100000, 4] {1, 2, 3}; t = Transpose(w); h = MatMul(x, t)";
    assert_eq!(left_of(&format!("{transposed}; y = Relu(h)")), "MatMul Relu");
    assert_eq!(left_of(&format!("{transposed}; y = MatMul(h, w)")), "Transpose MatMul MatMul");
}
