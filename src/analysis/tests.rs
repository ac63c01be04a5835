use super::*;
use crate::diagnostic::join;
use crate::graph::text::parse;
use crate::profile::testing::{model_under, profiles};

const INPUTS: &str = "
    input x: float32[n, 6, 20]
    input ids: int64[n, 6]
    const zero = int64[] {0}
    const one = int64[] {1}
    const first = int64[1] {0}
    const second = int64[1] {1}
    const three = int64[1] {3}
    dims = Shape(x)
    n = Gather(dims, zero)";
const BOUNDS: &str = "--dim n=2:4:8 --range ids=-3..10";

/// The type, shape and integer range of `y`, as in `int64[2..8, 6] 0..19`.
fn fact_under(nodes: &str, options: &str) -> String {
    let (model, envelope) = model_under(&format!("{INPUTS}\n{nodes}\n output y"), options);
    let analysis = Analysis::of(&model, &envelope);
    let fact = analysis.fact(model.graph.outputs[0].value);
    let shape = fact.shape.as_ref().map_or(String::new(), |shape| format!("[{}]", join(shape, ", ")));
    let range = match analysis.causes(fact.range.causes()).first() {
        _ if !fact.is_integer() => String::new(),
        Some(Cause::Input(id) | Cause::FloatData(id) | Cause::LoopCount(id) | Cause::Values(id)) => {
            format!(" rests on {}", model.values[*id].name)
        }
        Some(_) => " rests on a size".into(),
        None => format!(" {}", fact.range),
    };
    format!("{}{shape}{range}", fact.dtype.map_or("unknown", DType::name))
}

fn assert_facts(table: &[(&str, &str)]) {
    for (nodes, expected) in table {
        assert_eq!(fact_under(nodes, BOUNDS), *expected, "{nodes}");
    }
}

#[test]
fn indices_are_bounded_by_their_axes() {
    assert_facts(&[
        ("y = ArgMax(x) axis=-1 keepdims=0", "int64[2..8, 6] 0..19"),
        ("_, y = TopK(x, three) axis=1", "int64[2..8, 3, 20] 0..5"),
        ("y = NonZero(ids)", "int64[2, 0..48] 0..7"),
        ("y = Range(zero, n, one)", "int64[2..8] 0..7"),
        ("_, y = MaxPool(x) kernel_shape=[2] strides=[2]", "int64[2..8, 6, 10] 0..959"),
    ]);
}

#[test]
fn sums_and_products_grow_with_their_axes() {
    assert_facts(&[
        ("y = CumSum(ids, one)", "int64[2..8, 6] -18..60"),
        ("y = ReduceSum(ids, first) keepdims=0", "int64[6] -24..80"),
        ("y = ReduceSum(ids)", "int64[1, 1] -144..480"),
        ("y = ReduceProd(ids) axes=[1]", "int64[2..8, 1] -1000000..1000000"),
        ("y = ReduceMax(ids) axes=[1]", "int64[2..8, 1] -3..10"),
        ("t = Transpose(ids); y = MatMul(ids, t)", "int64[2..8, 2..8] -180..600"),
    ]);
}

#[test]
fn shape_arithmetic_stays_symbolic() {
    assert_facts(&[
        ("const s = int64[2] {-1, 40}; y = Reshape(x, s)", "float32[6..24, 40]"),
        (
            "a = Unsqueeze(n, first); const b = int64[1] {-1}; s = Concat(a, b) axis=0; y = Reshape(x, s)",
            "float32[2..8, 120]",
        ),
        ("m = Add(n, one); y = Sub(m, n)", "int64[] 1"),
        ("y = Slice(x, second, three, first)", "float32[1..2, 6, 20]"),
        (
            "f = Cast(n) to=1; const h = float32[] {1.5}; g = Mul(f, h); r = Floor(g); y = Cast(r) to=7",
            "int64[] rests on y",
        ),
    ]);
}

#[test]
fn windows() {
    let weights = "const w = float32[6, 6, 3] {0}";
    assert_facts(&[
        (&format!("{weights}; y = Conv(x, w) strides=[2] pads=[1, 1]"), "float32[2..8, 6, 10]"),
        (&format!("{weights}; y = Conv(x, w) strides=[3] auto_pad=\"SAME_UPPER\""), "float32[2..8, 6, 7]"),
        (&format!("{weights}; y = ConvTranspose(x, w) strides=[2]"), "float32[2..8, 6, 41]"),
        ("y = AveragePool(x) kernel_shape=[3] strides=[2] ceil_mode=1", "float32[2..8, 6, 10]"),
        ("const s = float32[3] {1, 1, 1.5}; y = Resize(x, _, s)", "float32[2..8, 6, 30]"),
    ]);
}

#[test]
fn what_is_unknown_names_its_cause() {
    assert_eq!(fact_under("y = Add(ids, one)", ""), "int64[?, 6] rests on ids");
    assert_eq!(fact_under("y = Mul(n, n)", ""), "int64[] rests on a size");
    assert_eq!(fact_under("c = Cast(x) to=7\n y = Neg(c)", ""), "int64[?, 6, 20] rests on c");
    assert_eq!(fact_under("y: int64 = acme::Hash(ids)", ""), "int64 rests on y");
    assert_eq!(fact_under("y: int64 = acme::Hash(ids)", "--range y=0..7"), "int64 0..7");
    assert_eq!(fact_under("y = Mod(ids, three)", ""), "int64[?, 6] 0..2");
}

#[test]
fn loops_are_followed_turn_by_turn_or_widened() {
    let body =
        "body={ input i: int64[]; input go: bool[]; input sum; next = Add(sum, i); output go; output next }";
    assert_facts(&[
        (&format!("y = Loop(n, _, zero) {body}"), "int64[] 0..56"),
        (&format!("const on = bool[] {{1}}; y = Loop(_, on, zero) {body}"), "int64[] rests on i"),
    ]);
}

#[test]
fn a_branch_counts_unless_it_is_never_taken() {
    let branches = "then_branch={ output n } else_branch={ m = Neg(n); output m }";
    assert_facts(&[
        (&format!("c = Less(n, three); y = If(c) {branches}"), "int64[] -8..8"),
        (&format!("c = Less(zero, n); y = If(c) {branches}"), "int64[] 2..8"),
    ]);
}

fn profile_fault(nodes: &str, options: &str) -> Option<String> {
    let model = parse(&format!("{INPUTS}; {nodes}; output y")).unwrap();
    check_profiles(&model, &profiles(&model, options)).err().map(|error| error.message)
}

#[test]
fn a_profile_is_tried_at_each_of_its_points() {
    let nodes = "const s = int64[2] {-1, 16}; y = Reshape(x, s)";
    assert_eq!(profile_fault(nodes, "--dim n=2:4:8"), None);
    assert_eq!(
        profile_fault(nodes, "--dim n=2 --profile 1 --dim n=2:3:8").unwrap(),
        "the model cannot run with `x` at opt of profile 1\n  `x` is 3x6x20\n  \
         Reshape `y` cannot give `y`: [3, 6, 20] cannot be reshaped to [-1, 16]"
    );
}

#[test]
fn positions_past_their_table_are_a_fault() {
    let nodes = "const table = float32[8, 2] {0}; p = Range(zero, n, one); y = Gather(table, p)";
    assert_eq!(profile_fault(nodes, "--dim n=1:2:8"), None);
    assert!(profile_fault(nodes, "--dim n=1:2:9").unwrap().contains("the index 8 is outside axis 0"));
}

#[test]
fn a_fault_in_a_branch_counts_only_where_it_is_taken() {
    let nodes = "c = Less(n, three); y = If(c) then_branch={ s = Squeeze(x, first); output s } else_branch={ output x }";
    assert_eq!(profile_fault(nodes, "--dim n=1:3:8"), None);
    assert!(profile_fault(nodes, "--dim n=1:2:8").unwrap().contains("at opt"));
}
