use super::testing::{profiles, shapes};
use super::*;
use crate::diagnostic::{Code, ErrorKind};
use crate::graph::text::parse;

const PAIR: &str = "
    input ids: int64[batch, sequence]
    input \"mask:0\": float32[batch, ?]
    input gain: float32[]
    y = Mul(\"mask:0\", gain)
    output y";
const RESIZED: &str = "input x: float32[1, 1]\n input size: int64[2]\n y = Expand(x, size)\n output y";

/// Each input at min, opt and max of the first profile.
fn bound(text: &str, options: &str) -> Vec<String> {
    let at =
        |input: &InputProfile| join(Point::ALL.map(|point| input.describe(point).unwrap_or("?".into())), " ");
    profiles(&parse(text).unwrap(), options).each[0].iter().map(at).collect()
}

fn refusal(text: &str, options: &str) -> String {
    let error = bind(&parse(text).unwrap(), &shapes(options).unwrap(), true, &mut vec![]).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Refused);
    error.to_string()
}

#[test]
fn a_named_dimension_is_bounded_in_every_input_that_has_it() {
    let by_one_input = "--min-shapes mask:0:1x3 --opt-shapes mask:0:2x3 --max-shapes mask:0:4x9";
    assert_eq!(bound(PAIR, &format!("{by_one_input} --dim sequence=8"))[..2], ["1x8 2x8 4x8", "1x3 2x3 4x9"]);
    assert_eq!(bound(PAIR, "--dim batch=1:2:4 --dim sequence=8:16:64")[..2], ["1x8 2x16 4x64", "? ? ?"]);
}

#[test]
fn shapes_as_people_type_them() {
    for text in ["mask:0:2x3", "'mask:0':2X3", " \"mask:0\" : 2 × 3 ,", "m*:2x3", "gain:scalar, *:0:2x3"] {
        let mut spec = ProfileSpec::default();
        spec.add_shapes(None, text).unwrap();
        let shapes = Shapes { profiles: vec![spec], ..Shapes::default() };
        let profiles = bind(&parse(PAIR).unwrap(), &shapes, false, &mut vec![]).unwrap();
        assert_eq!(profiles.each[0][1].describe(Point::Max).unwrap(), "2x3", "{text}");
    }
}

#[test]
fn an_exact_name_wins_over_a_wildcard_and_bounds_over_fixed_shapes() {
    assert_eq!(bound(PAIR, "--shapes ids:2x5,m*:2x7,i*:2x7")[..2], ["2x5 2x5 2x5", "2x7 2x7 2x7"]);
    let both = "--shapes ids:9x9 --min-shapes ids:1x1 --opt-shapes ids:1x2 --max-shapes ids:1x3";
    assert_eq!(bound(PAIR, both)[0], "1x1 1x2 1x3");
}

#[test]
fn malformed_options_are_wrong_usage() {
    let options =
        ["--shapes x", "--shapes x:1x3junk", "--dim n=1:2", "--dim 4", "--range x=9..1", "--range x"];
    for option in options {
        assert_eq!(shapes(option).unwrap_err().kind, ErrorKind::Usage, "{option}");
    }
    assert_eq!(shapes("--range a=b=-5..=1_000").unwrap().ranges["a=b"], (-5, 1000));
}

#[test]
fn a_missing_point_is_copied_with_a_warning() {
    let (shapes, mut warnings) = (shapes("--min-shapes ids:1x2 --max-shapes ids:4x8").unwrap(), vec![]);
    let profiles = bind(&parse(PAIR).unwrap(), &shapes, false, &mut warnings).unwrap();
    assert_eq!(profiles.each[0][0].describe(Point::Opt).unwrap(), "4x8");
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].to_string().contains("add --opt-shapes ids:4x8"));
}

#[test]
fn one_name_on_two_axes_of_an_input_is_a_warning_unless_their_size_is_fixed() {
    let codes = |text: &str, options| {
        let mut warnings = vec![];
        bind(&parse(text).unwrap(), &shapes(options).unwrap(), false, &mut warnings).unwrap();
        warnings.iter().map(|warning| warning.code).collect::<Vec<_>>()
    };
    let square = "input x: float32[1, side, side]; output x";
    for options in ["", "--dim side=2:4:8", "--dim side=2 --profile 1 --dim side=2:4:8"] {
        assert_eq!(codes(square, options), [Code::RepeatedDimension], "{options}");
    }
    assert_eq!(codes(square, "--dim side=2 --profile 1 --dim side=4"), []);
    assert_eq!(codes(PAIR, ""), []);
    assert!(refusal(square, "--shapes x:1x2x3").contains("give each axis a name of its own"));
}

#[test]
fn the_envelope_spans_all_profiles() {
    let options = "--dim batch=1 --dim sequence=8:8:16 --profile 1 --dim batch=4:8:8";
    let envelope = profiles(&parse(PAIR).unwrap(), options).envelope();
    assert_eq!(envelope.inputs["ids"].axes, Some(vec![Some((1, 8)), None]));
}

#[test]
fn an_input_that_is_a_shape_gets_values() {
    assert_eq!(bound(RESIZED, "--range size=1..15")[1], "[1, 1] [8, 8] [15, 15]");
    let by_shapes = "--min-shapes size:1x2 --opt-shapes size:3x4 --max-shapes size:5x6";
    assert_eq!(bound(RESIZED, by_shapes)[1], "[1, 2] [3, 4] [5, 6]");
    assert!(refusal(RESIZED, "").ends_with("add --range size=LO..HI"));
}

#[test]
fn a_missing_bound_prints_the_flags_to_add() {
    assert_eq!(
        refusal(PAIR, "--dim batch=1"),
        "an engine needs bounds for every dynamic dimension\n  `ids` is int64[batch, sequence]\n  \
         `mask:0` is float32[batch, ?]\nhint: add --dim sequence=MIN:OPT:MAX --min-shapes mask:0:MINxMIN \
         --opt-shapes mask:0:OPTxOPT --max-shapes mask:0:MAXxMAX"
    );
}

#[test]
fn refusals_name_what_the_model_has() {
    for (options, expected) in [
        ("--shapes mask:1x1", "its inputs are `ids`, `mask:0`, `gain`"),
        ("--dim seq=1", "--dim batch=1 or --dim sequence=1"),
        ("--range idz=0..1", "the model's integer inputs are `ids`"),
        ("--range nothing=0.5..1", "it is no float input"),
        ("--shapes ids:1x2x3", "its min shape cannot be 1x2x3"),
        ("--dim batch=4:2:1", "has min 4, opt 2 and max 1"),
        ("--shapes ids:1x8,mask:0:2x8", "1:1:1 by `ids`\n  2:2:2 by `mask:0`"),
    ] {
        let refusal = refusal(PAIR, options);
        assert!(refusal.contains(expected), "{options}: {refusal}");
    }
}
