use super::*;
use crate::data::Case;
use crate::diagnostic::ErrorKind;
use crate::eval::Distance;
use crate::graph::{DType, Tensor};
use crate::pipeline::report::Verification;
use crate::profile::testing::model_from;
use crate::targets::tensorrt::BuilderOptions;

const RIGHT: &str = "input x: float32[4]; a = Relu(x); b = Neg(a); y = Exp(b); output y";
const WRONG: &str = "input x: float32[4]; a = Relu(x); b = Abs(a); y = Exp(b); output y";

fn floats(values: [f64; 4]) -> Tensor {
    Tensor::from_floats(DType::F32, vec![4], values)
}

fn verified(
    graphs: [&str; 4],
    engine: Option<&EngineRun>,
    expected: Option<[f64; 4]>,
) -> Result<Verification> {
    verified_with(&BuilderOptions::default(), graphs, engine, expected)
}

fn verified_with(
    builder: &BuilderOptions,
    graphs: [&str; 4],
    engine: Option<&EngineRun>,
    expected: Option<[f64; 4]>,
) -> Result<Verification> {
    let stages = [Stage::Import, Stage::Legalize, Stage::Fold, Stage::Lower];
    let models: Vec<_> = stages.into_iter().zip(graphs.map(model_from)).collect();
    let inputs = vec![("x".into(), floats([-1.0, 0.0, 0.0, 2f64.ln()]))];
    let expected = expected.map(|values| ("y".into(), floats(values))).into_iter().collect();
    let tolerances = Tolerances::default();
    let mut session = Session::new(&models, engine, &tolerances, Precision::Fp32, builder.rounding());
    session.check(&Case { label: "a.npz".into(), inputs, expected, profile: 0 }).and(session.conclude())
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
fn an_engine_is_compared_and_timed() {
    let giving =
        |last| move |_: &Sample, _, _| Ok((vec![("y".into(), floats([1.0, 1.0, 1.0, last]))], Some(0.25)));
    assert_eq!(verified([RIGHT; 4], Some(&giving(0.5)), None).unwrap().latency_ms, Some(0.25));
    let error = verified([RIGHT; 4], Some(&giving(f64::NAN)), None).unwrap_err();
    assert!(
        error.message.starts_with("`emit` changes") && error.message.contains("1 of its values are NaN"),
        "{error}"
    );
}

#[test]
fn the_builders_own_rounding_widens_the_tolerance_of_the_engine_alone() {
    let engine = |_: &Sample, _, _| Ok((vec![("y".into(), floats([1.0, 1.0, 1.0, 0.5]))], None));
    let tolerances = |no_tf32, plain_fp16| {
        let builder = BuilderOptions { no_tf32, plain_fp16, ..BuilderOptions::default() };
        let found = verified_with(&builder, [RIGHT; 4], Some(&engine), None).unwrap();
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
        "--verify could compare nothing\n  the imported graph was not run: kiln cannot run Magic `y` on the CPU"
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
