use super::session::{Session, Standard};
use super::strict::require_comparisons;
use super::*;
use crate::data::{self, Case};
use crate::eval::Distance;
use crate::graph::{DType, Tensor};
use crate::passes::{Precision, reference_for};
use crate::pipeline::job::Tolerances;
use crate::profile::Point;
use crate::profile::testing::{model_from, profiles};
use crate::targets::tensorrt::{BuilderOptions, Rounding};

const RIGHT: &str = "input x: float32[4]; a = Relu(x); b = Neg(a); y = Exp(b); output y";
const WRONG: &str = "input x: float32[4]; a = Relu(x); b = Abs(a); y = Exp(b); output y";

fn floats(values: [f64; 4]) -> Tensor {
    Tensor::from_floats(DType::F32, vec![4], values)
}

fn verified(graphs: [&str; 4], engine: Option<[f64; 4]>, expected: Option<[f64; 4]>) -> Result<Verification> {
    verified_with(&BuilderOptions::default(), graphs, engine, expected)
}

fn verified_with(
    builder: &BuilderOptions,
    graphs: [&str; 4],
    engine: Option<[f64; 4]>,
    expected: Option<[f64; 4]>,
) -> Result<Verification> {
    let stages = [Stage::Import, Stage::Legalize, Stage::Fold, Stage::Lower];
    let models: Vec<_> = stages.into_iter().zip(graphs.map(model_from)).collect();
    let inputs = vec![("x".into(), floats([-1.0, 0.0, 0.0, 2f64.ln()]))];
    let expected = expected.map(|values| ("y".into(), floats(values))).into_iter().collect();
    let tolerances = Tolerances::default();
    let standard =
        Standard { tolerances: Some(&tolerances), precision: Precision::Fp32, rounding: builder.rounding() };
    let (mut session, case) =
        (Session::new(&models, standard)?, [Case { label: "a.npz".into(), inputs, expected, profile: 0 }]);
    let engine = engine.map(|values| vec![("y".into(), floats(values))]);
    session
        .check(&case[0], session.on_cpu(&case).remove(0), engine.as_ref())
        .and(require_comparisons(session.found))
}

/// The unasked check of an engine that computes `engine` where it should compute `graph`, in TF32.
fn checked(graph: &str, engine: &str) -> Result<Verification> {
    let models = [(Stage::Lower, model_from(graph))];
    let inputs = data::seeded(&data::slots(&models[0].1, &profiles(&models[0].1, ""), 0)?, Point::Opt)?;
    let engine = reference_for(&model_from(engine))?;
    let names = engine.model().graph.outputs.iter().map(|output| output.name.clone());
    let outputs = names.zip(engine.run(&inputs, &mut |_, _| {})?).collect();
    let mut session = Session::new(
        &models,
        Standard { tolerances: None, precision: Precision::Fp32, rounding: Rounding::Tf32 },
    )?;
    let case = [Case { label: "opt".into(), inputs, expected: vec![], profile: 0 }];
    session.check(&case[0], session.on_cpu(&case).remove(0), Some(&outputs)).map(|()| session.found)
}

#[test]
fn only_clear_evidence_fails_the_unasked_check() {
    let scaled =
        |factor| format!("input x: float32[64]; const f = float32[] {{{factor}}}; y = Mul(x, f); output y");
    assert!(checked(&scaled(1.0), &scaled(1.001)).unwrap().clears_the_engine());
    assert!(checked(&scaled(1.0), &scaled(1.03)).unwrap().not_run[0].contains("too little to be sure"));
    assert_eq!(checked(&scaled(1.0), &scaled(1.5)).unwrap_err().kind, ErrorKind::Mismatch);
}

#[test]
fn a_chaotic_model_allows_no_conclusion() {
    let wave = |speed| {
        format!("input x: float32[64]; const f = float32[] {{{speed}}}; a = Mul(x, f); y = Sin(a); output y")
    };
    assert!(checked(&wave(10_000), &wave(10_002)).unwrap().not_run[0].contains("rounding alone moves it"));
}

#[test]
fn small_channels_are_judged_on_their_own_scale_unless_they_are_noise() {
    let beside_boxes = |scores| {
        format!(
            "input x: float32[1, 64]; const big = float32[] {{640}}; const zero = float32[] {{0}}
boxes = Mul(x, big); {scores}; y = Concat(boxes, scores) axis=0; output y"
        )
    };
    let zeroed = beside_boxes("scores = Mul(x, zero)");
    let error = checked(&beside_boxes("scores = Tanh(x)"), &zeroed).unwrap_err();
    assert!(error.message.contains("index 1 of axis 0 is off"), "{error}");
    let cancelled = beside_boxes("a = Log(boxes); b = Exp(a); scores = Sub(b, boxes)");
    assert!(checked(&cancelled, &zeroed).unwrap().clears_the_engine());
}

#[test]
fn rows_may_change_places_only_where_scores_are_tied() {
    let best = |scores, order| {
        format!(
            "input x: float32[4]; const k = int64[1] {{3}}; const given = float32[4] {{{scores}}}
            const order = int64[3] {{{order}}}; scores = Max(x, given); top, found = TopK(scores, k); y = Gather(found, order); output y"
        )
    };
    assert!(
        checked(&best("5, 1, 5, 3", "0, 1, 2"), &best("5, 1, 5, 3", "1, 0, 2")).unwrap().clears_the_engine()
    );
    assert!(checked(&best("6, 1, 5, 3", "0, 1, 2"), &best("6, 1, 5, 3", "1, 0, 2")).is_err());
    let at_the_cut = checked(&best("6, 3, 5, 3", "0, 1, 2"), &best("6, 3, 5, 3.001", "0, 1, 2")).unwrap();
    assert!(at_the_cut.not_run[0].contains("tied scores"), "{at_the_cut:?}");
}

#[test]
fn outputs_that_do_not_depend_on_a_plugin_or_on_chance_are_still_checked() {
    let model =
        |y, others| format!("input x: float32[8]; y = {y}(x); {others}; output y; output p; output r");
    let graph = model("Exp", "p = acme::Magic(x); r = RandomUniformLike(x)");
    let found = checked(&graph, &model("Exp", "p = Neg(x); r = Neg(x)")).unwrap();
    assert_eq!((found.comparisons.len(), found.not_run.len()), (1, 2));
    assert!(checked(&graph, &model("Neg", "p = Neg(x); r = Neg(x)")).is_err());
}

#[test]
fn inputs_that_the_model_cannot_take_are_refused_as_such() {
    let graph = "input x: float32[4]; const far = float32[] {100}; a = Mul(x, far); at = Cast(a) to=7
y = GatherElements(x, at); output y";
    let error = verified([graph; 4], None, None).unwrap_err();
    assert_eq!(error.code, crate::diagnostic::Code::ModelCannotRun);
    assert!(error.message.contains("-100"), "{error}");
}

#[test]
fn a_wrong_rewrite_is_traced_to_its_stage_and_tensor() {
    let planted = [
        ("legalize", [RIGHT, WRONG, WRONG, WRONG]),
        ("fold", [RIGHT, RIGHT, WRONG, WRONG]),
        ("lower", [RIGHT, RIGHT, RIGHT, WRONG]),
    ];
    for (stage, graphs) in planted {
        let error = verified(graphs, None, None).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Mismatch);
        assert!(error.message.starts_with(&format!("`{stage}` changes the output `y`")), "{error}");
        assert!(error.message.contains("the first tensor that differs is `b`"), "{error}");
    }
}

#[test]
fn expected_outputs_check_the_import() {
    let found = verified([RIGHT; 4], None, Some([1.0, 1.0, 1.0, 0.5])).unwrap();
    assert_eq!(
        found.comparisons.iter().map(|c| c.reference.as_str()).collect::<Vec<_>>(),
        ["expected outputs", "imported graph"]
    );
    assert!(verified([RIGHT; 4], None, Some([1.0; 4])).unwrap_err().message.starts_with("`import` changes"));
}

#[test]
fn an_engine_is_compared() {
    assert!(verified([RIGHT; 4], Some([1.0, 1.0, 1.0, 0.5]), None).unwrap().clears_the_engine());
    let error = verified([RIGHT; 4], Some([1.0, 1.0, 1.0, f64::NAN]), None).unwrap_err();
    assert!(
        error.message.starts_with("`emit` changes") && error.message.contains("1 of its values are NaN"),
        "{error}"
    );
}

#[test]
fn the_builders_own_rounding_widens_the_tolerance_of_the_engine_alone() {
    let tolerances = |no_tf32, plain_fp16| {
        let builder = BuilderOptions { no_tf32, plain_fp16, ..BuilderOptions::default() };
        let found = verified_with(&builder, [RIGHT; 4], Some([1.0, 1.0, 1.0, 0.5]), None).unwrap();
        found.comparisons.iter().map(|comparison| comparison.tolerance).collect::<Vec<_>>()
    };
    assert_eq!(tolerances(true, false), [5e-4, 5e-4]);
    assert_eq!(tolerances(false, false), [5e-4, 1e-2]);
    assert_eq!(tolerances(true, true), [5e-4, 2e-2]);
}

#[test]
fn what_cannot_run_does_not_pass() {
    let error = verified(["input x: float32[4]; y = acme::Magic(x); output y"; 4], None, None).unwrap_err();
    assert_eq!(
        error.message,
        "--verify could compare nothing\n  the imported graph gave no `y`: kiln cannot run Magic `y` on the CPU\n  \
         the prepared graph gave no `y`: kiln cannot run Magic `y` on the CPU"
    );
    let undefined = "input x: float32[4]; z = Sub(x, x); y = Div(z, z); output y";
    assert!(verified([undefined; 4], None, None).unwrap_err().message.contains("all NaN"));
}

#[test]
fn distances() {
    let between = |a: &Tensor, b: &Tensor| Distance::between(a, b).unwrap().to_string();
    assert_eq!(
        between(&floats([3.0, 4.0, 0.0, 1.0]), &floats([3.0, 4.0, 0.0, 0.0])),
        "relative error 2.0e-1, cosine 0.980581"
    );
    assert_eq!(between(&Tensor::vector(&[1, 2, 3, 4]), &Tensor::vector(&[1, 2, 3, 5])), "75% agree");
    assert_eq!(between(&Tensor::vector(&[1]), &Tensor::vector(&[1, 1])), "its shape is [1], not [2]");
}
