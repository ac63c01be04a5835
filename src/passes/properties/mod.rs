//! Random integer graphs, held against an interpreter that shares no code with the passes.

mod generate;
mod interpret;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::testing::{with_int64, without_int64};
use super::{Contract, Int64, Narrowing, Precision, Widths, fold, legalize, lower};
use crate::analysis::Analysis;
use crate::graph::text::print;
use crate::graph::{DType, Model, Op};
use crate::profile::testing::model_under;
use crate::rewrite::RewriteLog;
use generate::{Case, case};
use interpret::{Run, interpret};

/// The same cases on every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose others.
fn seeded() -> ProptestConfig {
    let default = ProptestConfig::default();
    let rng_seed = if default.rng_seed == RngSeed::Random { RngSeed::Fixed(7) } else { default.rng_seed };
    ProptestConfig { cases: default.cases.max(1500), rng_seed, failure_persistence: None, ..default }
}

fn outputs(model: &Model, run: &Run) -> Vec<Vec<i128>> {
    model.graph.outputs.iter().map(|output| run.values[&output.value].clone()).collect()
}

/// Runs the passes, unless legalize refuses, and compares results on each of the case's inputs.
fn check_passes(case: &Case, mut target: Contract) -> Result<(), TestCaseError> {
    // The ways round its limits take floats and matrices, which the interpreter lacks.
    target.operators.entry(Op::ArgMax).or_default().limits.clear();
    let (original, envelope) = model_under(&case.text, &case.options);
    let (mut model, has_int64) = (original.clone(), target.has_int64());
    let options = Narrowing { int64: Int64::Auto, target: Widths::of(&target), io_types: [].into() };
    if let Err(refusal) = legalize(&mut model, &envelope, &options, &mut RewriteLog::default(), &mut vec![]) {
        prop_assert!(!has_int64 && refusal.message.contains("does not fit INT32"), "{refusal}");
        return Ok(());
    }
    fold(&mut model, &envelope, &mut RewriteLog::default()).unwrap();
    lower(&mut model, &envelope, &target, Precision::Fp32, &mut RewriteLog::default(), &mut vec![]).unwrap();
    for inputs in &case.inputs {
        let Some(expected) = interpret(&original, inputs, DType::I64) else { continue };
        // Such a target computes in 32 bits even what the graph still calls INT64.
        let actual = interpret(&model, inputs, if has_int64 { DType::I64 } else { DType::I32 });
        let actual = actual.map(|run| outputs(&model, &run));
        prop_assert_eq!(actual, Some(outputs(&original, &expected)), "after the passes:\n{}", print(&model));
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_value_lies_in_its_inferred_range(case in case()) {
        let (model, envelope) = model_under(&case.text, &case.options);
        let analysis = Analysis::of(&model, &envelope);
        for run in case.inputs.iter().filter_map(|inputs| interpret(&model, inputs, DType::I64)) {
            for id in model.graph.definitions() {
                let (fact, elements, name) = (analysis.fact(id), &run.values[&id], &model.values[id].name);
                let outside = elements.iter().find(|&&element| !fact.range.contains(element));
                prop_assert_eq!(outside, None, "`{}` is inferred to be {}", name, fact.range);
                for length in fact.shape.iter().flatten() {
                    prop_assert!(length.range().contains(elements.len() as i128), "the length of `{name}`");
                }
            }
        }
    }

    #[test]
    fn the_passes_preserve_results_on_a_target_with_int64(case in case()) {
        check_passes(&case, with_int64())?;
    }

    #[test]
    fn the_passes_preserve_results_or_refuse_on_a_target_without(case in case()) {
        check_passes(&case, without_int64())?;
    }
}

/// Without this, the properties above could hold for lack of any graph that runs.
#[test]
fn most_cases_run_and_both_verdicts_are_common() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let (mut runnable, mut refused) = (0, 0);
    for _ in 0..200 {
        let case = case().new_tree(&mut runner).unwrap().current();
        let (mut model, envelope) = model_under(&case.text, &case.options);
        runnable +=
            usize::from(case.inputs.iter().any(|inputs| interpret(&model, inputs, DType::I64).is_some()));
        let options =
            Narrowing { int64: Int64::Auto, target: Widths::of(&without_int64()), io_types: [].into() };
        refused += usize::from(
            legalize(&mut model, &envelope, &options, &mut RewriteLog::default(), &mut vec![]).is_err(),
        );
    }
    assert!(runnable > 150 && (20..150).contains(&refused), "{runnable} run and {refused} are refused");
}
