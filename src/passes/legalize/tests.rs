use super::*;
use crate::diagnostic::join;
use crate::graph::text::print;
use crate::passes::testing::{lines, with_int64, without_int64};
use crate::profile::testing::model_under;

const SCALED: &str = "
    input token: int64[8]
    const multiplier = int64[] {1000003}
    mixed = Mul(token, multiplier)
    output mixed: int64[8]";
const FITS: &str = "--range token=0..2000";
const UNKNOWN: &str = "";
const OVERFLOWS: &str = "--range token=0..50000";

const KEPT: &str = "input token: int64[8]; const multiplier = int64[] {1000003}; \
    mixed = Mul(token, multiplier); output mixed: int64[8]";
const NARROWED: &str = "input token: int32[8]; const multiplier = int32[] {1000003}; \
    mixed = Mul(token, multiplier); output mixed: int32[8]";
const RETYPED: &str =
    "the input `token` changes from int64 to int32\nthe output `mixed` changes from int64 to int32";

/// The graph and the warnings, or the refusal.
fn run_with(text: &str, options: &str, narrowing: &Narrowing) -> Result<(String, String), String> {
    let ((mut model, envelope), mut warnings) = (model_under(text, options), vec![]);
    legalize(&mut model, &envelope, narrowing, &mut RewriteLog::default(), &mut warnings)
        .map_err(|error| error.to_string())?;
    Ok((lines(&print(&model)), join(warnings, "\n")))
}

fn run(text: &str, options: &str, int64: Int64, target: Contract) -> Result<(String, String), String> {
    run_with(text, options, &Narrowing { int64, target: Widths::of(&target), io_types: BTreeMap::new() })
}

fn narrowed(text: &str, options: &str) -> String {
    run(text, options, Int64::Auto, without_int64()).unwrap().0
}

#[test]
fn fits_on_a_target_with_int64_is_narrowed_inside_an_unchanged_interface() {
    let (graph, warnings) = run(SCALED, FITS, Int64::Auto, with_int64()).unwrap();
    assert_eq!(
        graph,
        "input token: int64[8]; const multiplier = int32[] {1000003}; token_int32 = Cast(token) to=6; \
         mixed_1 = Mul(token_int32, multiplier); mixed = Cast(mixed_1) to=7; output mixed: int64[8]"
    );
    assert_eq!(warnings, "");
}

#[test]
fn fits_on_a_target_without_is_narrowed() {
    assert_eq!(run(SCALED, FITS, Int64::Auto, without_int64()), Ok((NARROWED.into(), RETYPED.into())));
}

#[test]
fn fits_under_strict_is_narrowed() {
    assert_eq!(run(SCALED, FITS, Int64::Strict, with_int64()), Ok((NARROWED.into(), RETYPED.into())));
}

#[test]
fn unknown_on_a_target_with_int64_is_kept() {
    assert_eq!(run(SCALED, UNKNOWN, Int64::Auto, with_int64()), Ok((KEPT.into(), String::new())));
}

#[test]
fn unknown_on_a_target_without_is_narrowed_with_one_warning_for_its_cause() {
    let warnings = format!(
        "narrowed `token` and 1 more to INT32 without proof, since the input `token` has no range\n\
         hint: add --range token=LO..HI; values outside INT32 give wrong results\n{RETYPED}"
    );
    assert_eq!(run(SCALED, UNKNOWN, Int64::Auto, without_int64()), Ok((NARROWED.into(), warnings)));
}

#[test]
fn unknown_under_strict_is_refused() {
    let refusal = run(SCALED, UNKNOWN, Int64::Strict, with_int64()).unwrap_err();
    assert!(refusal.ends_with("the input `token` has no range\nhint: add --range token=LO..HI"), "{refusal}");
}

#[test]
fn overflow_on_a_target_with_int64_is_kept() {
    assert_eq!(run(SCALED, OVERFLOWS, Int64::Auto, with_int64()), Ok((KEPT.into(), String::new())));
}

#[test]
fn overflow_on_a_target_without_is_refused_and_traced() {
    assert_eq!(
        run(SCALED, OVERFLOWS, Int64::Auto, without_int64()).unwrap_err(),
        "`mixed` does not fit INT32, which is all that TensorRT 8.5 has\n  \
         Mul `mixed` can reach 50000150000\n    \
         token       0..50000  from --range\n    \
         multiplier  1000003   constant\n\
         hint: a smaller --range for `token` (up to 2147), or TensorRT 10 or later, which has INT64"
    );
}

#[test]
fn overflow_under_strict_is_refused() {
    let refusal = run(SCALED, OVERFLOWS, Int64::Strict, with_int64()).unwrap_err();
    assert!(refusal.starts_with("`mixed` does not fit INT32, as --int64 strict demands"), "{refusal}");
}

#[test]
fn keep_changes_nothing_and_warns_where_the_builder_clamps() {
    assert_eq!(run(SCALED, FITS, Int64::Keep, with_int64()), Ok((KEPT.into(), String::new())));
    let (graph, warnings) = run(SCALED, OVERFLOWS, Int64::Keep, without_int64()).unwrap();
    assert_eq!(graph, KEPT);
    assert!(warnings.contains("clamps the INT64 tensors; `mixed` may not fit"), "{warnings}");
}

#[test]
fn each_kind_of_doubt_names_its_flag() {
    for (nodes, flag) in [
        ("y = Shape(x)", "--dim n=MIN:OPT:MAX"),
        ("y = Cast(x) to=7", "--range y=LO..HI"),
        (
            "const on = bool[] {1}; y = Loop(_, on) body={ input i: int64[]; input go: bool[]; output go; output i }",
            "--range i=LO..HI",
        ),
    ] {
        let text = format!("input x: float32[n]; {nodes}; output y");
        let warnings = run(&text, "", Int64::Auto, without_int64()).unwrap().1;
        assert!(warnings.contains(&format!("hint: add {flag};")), "{nodes}: {warnings}");
    }
}

#[test]
fn a_wide_constant_is_judged_per_use() {
    let text = "
        input x: float32[n]
        input k: int64[1]
        const start = int64[1] {1}
        const far = int64[1] {9223372036854775807}
        tail = Slice(x, start, far)
        output tail";
    let options = "--dim n=2:4:9 --range k=0..1";
    assert!(narrowed(text, options).contains("const far_bounded = int64[1] {9}"));
    let as_data = format!("{text}\n y = Mul(k, far)\n output y");
    assert!(
        run(&as_data, options, Int64::Auto, without_int64()).unwrap_err().starts_with("`far` does not fit")
    );
}

#[test]
fn wide_constants_that_cancel_or_sit_in_a_dead_branch_are_no_obstacle() {
    let text = "
        input x: int64[1]
        const a = int64[1] {1152921504606846977}
        const b = int64[1] {1152921504606846984}
        gap = Sub(a, b)
        is_positive = Greater(a, b)
        y = If(is_positive) then_branch={ wide = Add(x, a)\n output wide } else_branch={
          near = Add(x, gap)
          output near
        }
        output y";
    assert_eq!(
        narrowed(text, "--range x=0..9"),
        "input x: int32[1]; const gap = int32[1] {-7}; y = Add(x, gap); output y: int32[1]"
    );
}

#[test]
fn operands_that_must_be_int64_stay_so_behind_casts() {
    let text = "
        input x: float32[2, 6]
        input size: int64[2]
        best = ArgMax(x) axis=1
        y = Expand(best, size)
        output y";
    assert_eq!(
        narrowed(text, "--range size=1..2"),
        "input x: float32[2, 6]; input size: int32[2]; size_int64 = Cast(size) to=7; best = ArgMax(x) axis=1; \
         best_int32 = Cast(best) to=6; y = Expand(best_int32, size_int64); output y: int32[2, ?]"
    );
}

#[test]
fn overflow_is_found_inside_a_loop() {
    let text = "
        input x: int64[]
        const turns = int64[] {40}
        y = Loop(turns, _, x) body={
          input i: int64[]
          input go: bool[]
          input value: int64[]
          twice = Add(value, value)
          output go
          output twice
        }
        output y";
    assert!(run(text, "--range x=0..1", Int64::Auto, without_int64()).unwrap_err().contains("does not fit"));
    let short = narrowed(&text.replace("{40}", "{20}"), "--range x=0..1");
    assert!(short.contains("input value: int32[]"), "{short}");
}

#[test]
fn float64_is_narrowed_if_its_constants_fit() {
    let text = |gain| {
        format!("input x: float64[2]\n const gain = float64[] {{{gain}}}\n y = Mul(x, gain)\n output y")
    };
    let (graph, warnings) = run(&text("0.5"), "", Int64::Auto, with_int64()).unwrap();
    assert_eq!(
        graph,
        "input x: float32[2]; const gain = float32[] {0.5}; y = Mul(x, gain); output y: float32[2]"
    );
    assert!(warnings.starts_with("narrowed FLOAT64 to FLOAT32"));
    for gain in ["1e300", "1e-300"] {
        let refusal = run(&text(gain), "", Int64::Auto, with_int64()).unwrap_err();
        assert!(refusal.starts_with("`gain` does not fit FLOAT32"), "{refusal}");
    }
}

#[test]
fn a_float64_constant_that_the_model_casts_itself_needs_no_warning() {
    let text = "input x: float32[2]; const wide = float64[] {0.1}; gain = Cast(wide) to=1; y = Mul(x, gain); output y";
    assert_eq!(run(text, "", Int64::Auto, with_int64()).unwrap().1, "");
}

#[test]
fn an_io_type_is_checked_against_the_range() {
    let retyped = |name: &str, dtype, options| {
        let io_types = [(name.to_owned(), dtype)].into();
        run_with(
            SCALED,
            options,
            &Narrowing { int64: Int64::Auto, target: Widths::of(&with_int64()), io_types },
        )
    };
    let (graph, warnings) = retyped("token", DType::I16, FITS).unwrap();
    assert!(graph.starts_with("input token: int16[8]"), "{graph}");
    assert_eq!(warnings, "the input `token` changes from int64 to int16");
    assert!(retyped("mixed", DType::I32, OVERFLOWS).unwrap_err().contains("does not fit int32"));
    assert!(retyped("mixed", DType::I32, UNKNOWN).unwrap().1.contains("not proved to fit int32"));
    assert!(retyped("mixd", DType::I32, FITS).unwrap_err().ends_with("those are `token`, `mixed`"));
}
