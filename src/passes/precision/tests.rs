use super::*;
use crate::data;
use crate::diagnostic::join;
use crate::passes::testing::{with_int64, without_int64};
use crate::profile::Point;
use crate::profile::testing::model_from;
use crate::profile::testing::profiles;

const HEAD: &str = "input x: float32[4, 8]; const w = float32[8, 8] {0.5, -0.25, 1}";

struct Halved {
    model: Model,
    kept: Vec<KeptNode>,
    wide_tensors: Vec<String>,
    warnings: Vec<Warning>,
    error: f64,
}

fn halved(precision: Precision, keep: &[&str], nodes: &str) -> Halved {
    halved_for(&with_int64(), precision, keep, nodes)
}

fn halved_for(target: &Contract, precision: Precision, keep: &[&str], nodes: &str) -> Halved {
    let original = model_from(&format!("opset 17; {HEAD}; {nodes}; output y"));
    let (mut model, profiles, mut warnings) = (original.clone(), profiles(&original, ""), vec![]);
    let sample = data::seeded(&data::slots(&model, &profiles, 0).unwrap(), Point::Opt).unwrap();
    let options = PrecisionOptions {
        precision,
        keep: keep.iter().map(|&pattern| pattern.into()).collect(),
        ..Default::default()
    };
    let samples = |_: &Model| Ok(vec![sample.clone()]);
    let Kept { nodes: kept, wide_tensors, .. } =
        halve(&mut model, &profiles.envelope(), target, &options, samples, &mut warnings).unwrap();
    let result = |model| {
        Reference::new(model)
            .run(&sample, &mut |_, _| {})
            .map_or(vec![], |y| y[0].floats().unwrap().collect())
    };
    let (actual, right): (Vec<_>, Vec<_>) = (result(&model), result(&original));
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let error = norm(&mut actual.iter().zip(&right).map(|(a, b)| a - b)) / norm(&mut right.iter().copied());
    Halved { model, kept, wide_tensors, warnings, error }
}

/// The operators and the kept nodes of a model whose result survives FP16.
#[track_caller]
fn fp16(nodes: &str) -> (String, String) {
    let Halved { model, kept, error, .. } = halved(Precision::Fp16, &[], nodes);
    assert!(error < 5e-3, "{error}");
    (join(model.graph.nodes.iter().map(|node| &node.op), " "), join(kept.iter().map(|kept| &kept.node), " "))
}

#[test]
fn weights_are_halved_and_casts_stand_only_at_the_ends() {
    let nodes = "a = MatMul(x, w); b = Relu(a); c = Add(b, x); y = MatMul(c, w)";
    assert_eq!(fp16(nodes), ("Cast MatMul Relu Add MatMul Cast".into(), "".into()));
    let Halved { model, error, .. } = halved(Precision::Fp16, &[], nodes);
    assert_eq!(model.constants().iter().map(|(_, tensor)| tensor.dtype()).collect::<Vec<_>>(), [DType::F16]);
    assert!(error > 0.0);
}

#[test]
fn what_the_samples_show_near_a_limit_is_kept() {
    let squares =
        "const k = float32[] {300}; h = Relu(x); a = Mul(h, k); b = Mul(a, a); c = Sqrt(b); y = MatMul(c, w)";
    assert_eq!(fp16(squares).1, "b c");
    let tiny = "const k = float32[] {0.001}; h = Relu(x); a = Mul(h, k); b = Mul(a, k); c = Div(b, k)
        y = MatMul(c, w)";
    assert_eq!(fp16(tiny).1, "b c");
}

#[test]
fn a_spelled_out_norm_is_kept_whole() {
    let norm = "const two = float32[] {2}; const e = float32[] {0.001}; h = MatMul(x, w); m = ReduceMean(h) axes=[-1]
        d = Sub(h, m); p = Pow(d, two); v = ReduceMean(p) axes=[-1]; s = Add(v, e); r = Sqrt(s); n = Div(d, r)
        y = MatMul(n, w)";
    let operators = "Cast MatMul Cast ReduceMean Sub Pow ReduceMean Add Sqrt Div Cast MatMul Cast";
    assert_eq!(fp16(norm), (operators.into(), "m d p v s r n".into()));
}

#[test]
fn tensorrt_8_subtracts_the_mean_in_16_bits_if_the_input_has_no_more() {
    let kept = |input| {
        let norm = format!(
            "h = MatMul(x, w); m = ReduceMean({input}) axes=[-1]; d = Sub({input}, m); p = Mul(d, d)
            v = ReduceMean(p) axes=[-1]; r = Sqrt(v); n = Div(d, r); y = Add(n, h)"
        );
        let Halved { kept, error, .. } = halved_for(&without_int64(), Precision::Fp16, &[], &norm);
        assert!(error < 2e-3, "{error}");
        join(kept.iter().map(|kept| &kept.node), " ")
    };
    assert_eq!((kept("h"), kept("x")), ("m p v r n".into(), "m d p v r n".into()));
}

#[test]
fn a_large_sum_is_kept() {
    let mean = |terms| {
        fp16(&format!("input z: float32[2, {terms}]; a = Neg(z); b = Abs(a); y = ReduceMean(b) axes=[1]"))
    };
    assert_eq!((mean(2000).1, mean(1000).1), ("y".into(), "".into()));
}

#[test]
fn an_operator_that_squares_or_exponentiates_inside_is_kept() {
    for operator in ["LpNormalization", "LogSoftmax", "ReduceLogSumExp"] {
        assert_eq!(fp16(&format!("a = MatMul(x, w); y = {operator}(a)")).1, "y");
    }
}

#[test]
fn a_lone_node_gets_no_casts_unless_it_is_a_layer_or_has_weights() {
    let before_a_kept_node = |nodes| fp16(&format!("{nodes}; y = LogSoftmax(a)"));
    assert_eq!(before_a_kept_node("a = Relu(x)"), ("Relu LogSoftmax".into(), "a y".into()));
    assert_eq!(before_a_kept_node("h = Neg(x); a = Relu(h)").0, "Cast Neg Relu Cast LogSoftmax");
    assert_eq!(before_a_kept_node("a = MatMul(x, w)").0, "Cast MatMul Cast LogSoftmax");
    let weighted = "const b = float32[8, 4, 8] {0.5, 0.25}; a = Add(x, b)";
    assert_eq!(before_a_kept_node(weighted).0, "Cast Add Cast LogSoftmax");
}

#[test]
fn a_constant_mask_is_halved_unless_it_covers_a_whole_row() {
    let masked = |shape| {
        fp16(&format!(
            "const mask = float32[{shape}] {{0, -3.4e38}}; a = MatMul(x, w); b = Add(a, mask); y = Softmax(b)"
        ))
    };
    assert_eq!(masked("8"), ("Cast MatMul Add Softmax Cast".into(), "".into()));
    assert_eq!(masked("4, 1"), ("Cast MatMul Cast Add Softmax".into(), "b y".into()));
}

const COMPUTED_MASK: &str = "input off: int64[4, 8]; const least = float32[] {-3.4e38}; f = Cast(off) to=1
    mask = Mul(f, least)";

#[test]
fn a_computed_mask_is_levelled_once_for_all_its_uses() {
    let layers = "a = MatMul(x, w); b = Add(a, mask); c = Softmax(b); d = Add(mask, c); y = Softmax(d)";
    let (operators, kept) = fp16(&format!("{COMPUTED_MASK}; {layers}"));
    assert_eq!((operators.matches("ReduceMax").count(), kept.as_str()), (1, "mask"));
}

#[test]
fn a_mask_on_float32_scores_or_across_rows_is_kept() {
    assert_eq!(fp16(&format!("{COMPUTED_MASK}; b = Add(x, mask); y = Softmax(b)")).1, "mask b y");
    let across = "a = MatMul(x, w); b = Add(a, mask); y = Softmax(b) axis=0";
    assert_eq!(fp16(&format!("{COMPUTED_MASK}; {across}")).1, "mask b y");
}

#[test]
fn a_huge_constant_that_no_sample_reaches_is_followed() {
    let nodes =
        "const big = float32[] {1e9}; const ten = float32[] {10}; never = Greater(x, ten); a = MatMul(x, w)
        b = Where(never, big, a); c = Neg(b); d = Tanh(c); y = MatMul(d, w)";
    assert_eq!(fp16(nodes).1, "b c d");
}

#[test]
fn positions_keep_their_digits() {
    let nodes =
        "input at: int64[4, 1]; const rate = float32[1, 8] {0.37}; f = Cast(at) to=1; angle = MatMul(f, rate)
        wave = Cos(angle); h = MatMul(x, w); y = Mul(h, wave)";
    assert_eq!(fp16(nodes).1, "angle wave");
}

#[test]
fn a_quantized_layer_gets_no_cast_inside() {
    let nodes = "const s = float32[] {0.01}; a = Relu(x); b = Neg(a); c = Neg(b); q = QuantizeLinear(c, s); d = DequantizeLinear(q, s)
        m = MatMul(d, w); n = Relu(m); y = MatMul(n, w)";
    let Halved { model, .. } = halved(Precision::Fp16, &[], nodes);
    let operators = "Cast Relu Neg Cast Neg QuantizeLinear DequantizeLinear MatMul Relu Cast MatMul Cast";
    assert_eq!(join(model.graph.nodes.iter().map(|node| &node.op), " "), operators);
}

#[test]
fn in_int8_only_a_product_itself_stays_in_fp32_where_scales_have_no_16_bits() {
    let target = Contract { newest_opset: 17, ..with_int64() };
    let nodes = "const s = float32[] {0.01}; const k = int8[8, 8] {50, -25, 100}; v = DequantizeLinear(k, s)
        a = Relu(x); b = Neg(a); q = QuantizeLinear(b, s); d = DequantizeLinear(q, s); m = MatMul(d, v); n = Tanh(m); y = Neg(n)";
    let kept =
        |precision| join(halved_for(&target, precision, &[], nodes).kept.iter().map(|kept| &kept.node), " ");
    assert_eq!(kept(Precision::Int8), "m");
    assert!(kept(Precision::Fp16).ends_with("b m n y"));
}

#[test]
fn tensors_beyond_fp16_are_named_if_the_model_has_any_fp16() {
    let wide = |precision, nodes: &str| {
        halved(precision, &[], &format!("const k = float32[] {{3000}}; {nodes}")).wide_tensors.join(" ")
    };
    let loud = "m = MatMul(x, w); a = Mul(m, k); y = Mul(a, a)";
    assert_eq!(wide(Precision::Fp16, loud), "a y");
    assert_eq!(wide(Precision::Bf16, loud), "");
    let counted = |step| {
        format!(
            "const step = int64[] {{{step}}}; m = MatMul(x, w); i = ArgMax(m) axis=1; j = Mul(i, step)
            f = Cast(j) to=1; y = Sin(f)"
        )
    };
    assert_eq!([100, 400].map(|step| wide(Precision::Fp16, &counted(step))), ["", "f"]);
    assert_eq!(wide(Precision::Fp16, "y = MatMul(x, w)"), "");
    assert_eq!(wide(Precision::Fp16, "a = Mul(x, k); y = Mul(a, a)"), "");
}

#[test]
fn subgraphs_keep_their_borders() {
    let nodes = "input flag: bool[]; a = MatMul(x, w)
        y = If(flag) else_branch={ output a } then_branch={ b = MatMul(a, w); output b }";
    assert_eq!(fp16(nodes).0, "Cast MatMul If");
}

/// Three turns of `body`, which makes `next` of `h`. The first `h` is `start`.
fn looping(start: &str, body: &str) -> String {
    format!(
        "const turns = int64[] {{3}}; const big = float32[] {{1e6}}; {start}
        last = Loop(turns, _, start) body={{
          input i: int64[]; input go: bool[]; input h: float32[4, 8]
          {body}; output go; output next
        }}
        y = MatMul(last, w)"
    )
}

#[test]
fn a_loop_carries_in_16_bits_what_its_body_has_halved() {
    let nodes = looping("start = MatMul(x, w)", "m = MatMul(h, w); next = Tanh(m)");
    let Halved { model, error, .. } = halved(Precision::Fp16, &[], &nodes);
    let operators = join(model.graph.all_nodes().iter().map(|node| &node.op), " ");
    assert_eq!(operators, "Cast MatMul Loop MatMul Tanh MatMul Cast");
    assert!(error < 5e-3 && Mixture::of(&model).loops.is_empty(), "{error}");
}

#[test]
fn a_state_that_needs_fp32_at_any_turn_keeps_it() {
    for (start, body) in [
        ("start = MatMul(x, w)", "next = Add(h, big)"),
        ("start = Mul(x, big)", "small = Div(h, big); m = MatMul(small, w); next = Tanh(m)"),
    ] {
        let nodes = looping(&format!("other = MatMul(x, w); {}", start.replace("(x,", "(other,")), body);
        let Halved { model, error, .. } = halved(Precision::Fp16, &[], &nodes);
        assert!(error < 5e-3, "{body}: {error}");
        assert_eq!(Mixture::of(&model).loops, ["last"], "{body}");
    }
}

#[test]
fn a_mixture_is_found_wherever_its_16_bits_start() {
    let is_mixed = |start: &str| {
        let text = format!("input x: float32[2]; {start}; f = Cast(h) to=1; y = Add(f, x); output y");
        Mixture::of(&model_from(&text)).computes_in_fp32
    };
    let starts = ["input h: float16[2]", "const h = float16[2] {1, 2}", "h = Cast(x) to=10", "h = Neg(x)"];
    assert_eq!(starts.map(is_mixed), [true, true, true, false]);
}

#[test]
fn keeping_a_loop_keeps_its_body() {
    let nodes = looping("start = MatMul(x, w)", "m = MatMul(h, w); next = Tanh(m)");
    let kept = halved(Precision::Fp16, &["Loop"], &nodes).kept;
    assert_eq!(join(kept.iter().map(|kept| &kept.node), " "), "m next");
}

#[test]
fn a_recurrent_layer_in_fp32_is_a_mixed_loop_if_its_last_state_is_used() {
    let mixed = |keep: &[&str], used: &str| {
        let nodes = format!(
            "const steps = int64[3] {{4, 1, 8}}; const gates = float32[1, 8, 8] {{0.25, -0.5, 0.125}}
            m = MatMul(x, w); t = Tanh(m); s = Reshape(t, steps)
            all, last = RNN(s, gates, gates) hidden_size=8; y = Neg({used})"
        );
        Mixture::of(&halved(Precision::Fp16, keep, &nodes).model).loops.len()
    };
    assert_eq!([mixed(&["RNN"], "last"), mixed(&["RNN"], "all"), mixed(&[], "last")], [1, 0, 0]);
}

#[test]
fn patterns_name_nodes_or_operators_and_one_that_is_idle_is_a_warning() {
    let nodes = "\"block[0]/a\" = MatMul(x, w); b = MatMul(\"block[0]/a\", w); y = Tanh(b)";
    let Halved { kept, warnings, .. } = halved(Precision::Fp16, &["block[0]*", "Tanh", "head*"], nodes);
    assert_eq!(join(kept.iter().map(|kept| &kept.node), " "), "block[0]/a y");
    assert_eq!(warnings[0].message, "--keep-fp32 `head*` matches nothing");
}

#[test]
fn results_that_share_a_name_go_by_the_names_that_a_file_gives_them() {
    let text = format!("opset 17; {HEAD}; a = MatMul(x, w); b = MatMul(a, w); y = Tanh(b); output y");
    let mut model = model_from(&text);
    let second = model.graph.nodes[1].output(0).unwrap();
    model.values[second].name = "a".into();
    let options =
        PrecisionOptions { precision: Precision::Fp16, keep: vec!["a_1".into()], ..Default::default() };
    let kept = halve(&mut model, &Envelope::default(), &with_int64(), &options, |_| Ok(vec![]), &mut vec![])
        .unwrap();
    assert_eq!((kept.nodes[0].node.as_str(), kept.nodes[0].reason.as_str()), ("a_1", "--keep-fp32"));
}

#[test]
fn a_model_that_cannot_be_measured_is_a_warning() {
    let Halved { warnings, .. } =
        halved(Precision::Fp16, &[], "a = Relu(x); y: float32[4, 8] = acme::Magic(a)");
    assert!(warnings[0].message.ends_with("since kiln cannot run Magic `y` on the CPU"));
}

#[test]
fn bfloat16_needs_no_care_for_range_but_a_later_opset() {
    let nodes = "const k = float32[] {1e9}; a = Mul(x, k); y = ReduceMax(a) axes=[1]";
    let Halved { model, kept, error, .. } = halved(Precision::Bf16, &[], nodes);
    assert_eq!((model.opset(), kept, model.graph.nodes[2].inputs.len()), (22, vec![], 2));
    assert!(error > 0.0 && error < 1e-2, "{error}");
}

#[test]
fn a_stretch_whose_errors_are_amplified_is_kept() {
    let nodes = "const k = float32[] {1000}; a = Add(x, k); b = Sub(a, k); c = MatMul(b, w); y = Tanh(c)";
    let Halved { kept, error, .. } = halved(Precision::Fp16, &[], nodes);
    assert_eq!(join(kept.iter().map(|kept| &kept.node), " "), "a b");
    assert!(error > 0.0 && error < 5e-3, "{error}");
}

#[test]
fn the_angle_of_a_sine_stays_in_fp32_back_to_the_last_layer() {
    let nodes =
        "const speeds = float32[8] {900, 30, 1}; a = MatMul(x, w); t = Relu(x); angle = Mul(t, speeds)
        wave = Sin(angle); b = MatMul(wave, w); y = Add(a, b)";
    assert_eq!(fp16(nodes).1, "t angle wave");
}
