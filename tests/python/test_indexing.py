"""Scatters, Einsum, masks, sorting and high ranks as lowering writes them, against ONNX Runtime."""

import itertools
import random

import numpy as np
import pytest

from cases import run_model
from trials import Refused, written

OLDEST, PLUGIN, RTX = "tensorrt-8.5", "tensorrt-10.3", "tensorrt-rtx"
REDUCTIONS = ("add", "mul", "min", "max")


def operators(kiln, trial, target):
    """Checks the values, and gives the operators that are left."""
    return {node.op_type for model in trial.check(kiln, target) for node in model.graph.node}


def each(template, settings):
    """The nodes once for each setting, with `#` standing for its number."""
    return " ".join(template.format(*row).replace("#", str(number)) for number, row in enumerate(settings))


def whole_numbers(name, source, least, most):
    """Nodes that make INT64 of floats, with many repeats."""
    return f"""{name}_scaled = Mul({source}, `{(most - least) / 4}`) {name}_cast = Cast<to=6>({name}_scaled)
        {name}_wide = Cast<to=7>({name}_cast) {name} = Clip({name}_wide, `{least}`, `{most}`) """


def sparse_nan(name, source):
    """Nodes that put NaN and both infinities in the place of a few elements."""
    return f"""{name}_size = Abs({source}) {name}_nan = Less({name}_size, `0.02`)
        {name}_inf = Greater({name}_size, `2.2`) {name}_huge = Div({source}, `0.0`) {name}_bad = Div(`0.0`, `0.0`)
        {name}_some = Where({name}_inf, {name}_huge, {source}) {name} = Where({name}_nan, {name}_bad, {name}_some) """


def assert_same_with_nan(kiln, trial, target, **inputs):
    lowered = trial.converted(kiln, f"--for={target}")
    actual, expected = (run_model(model.SerializeToString(), inputs) for model in (lowered, trial.model))
    for name, right in expected.items():
        assert np.isnan(right).any() and np.isinf(right).any() and np.isfinite(right).any()
        np.testing.assert_allclose(actual[name], right, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("target", [OLDEST, PLUGIN, RTX, "tidl"])
def test_scatters_with_a_reduction(kiln, target):
    nodes = whole_numbers("i", "u", -3, 2) + whole_numbers("at", "p", -3, 2) + whole_numbers("whole", "x", -9, 9)
    nodes += """corner = Slice(u, `[0, 0]`, `[2, 3]`, `[1, 2]`) j = Slice(i, `[0, 0]`, `[2, 3]`, `[1, 2]`)
        column = Slice(at, `[0]`, `[1]`, `[1]`) lanes = Unsqueeze(column, `[2]`) shape = Shape(u)
        repeated = Expand(lanes, shape) pairs = Slice(at, `[0]`, `[2]`, `[1]`) rows = Gather<axis=1>(u, `0`)
        single = Gather<axis=1>(rows, `0`) first = Gather(at, `0`) one = Gather(single, `0`)
        few = Slice(u, `[0]`, `[1]`) k = Slice(i, `[0]`, `[1]`) """
    forms = [
        "ScatterElements<{}>(x, i, u)",
        "ScatterElements<{}>(x, j, corner)",
        "ScatterElements<{}>(x, repeated, u)",
        "ScatterElements<{}, axis=-2>(x, k, few)",
        "ScatterElements<{}, axis=2>(x, k, few)",
        "ScatterND<{}>(x, column, u)",
        "ScatterND<{}>(x, pairs, rows)",
        "ScatterND<{}>(x, at, single)",
        "ScatterND<{}>(x, first, one)",
    ]
    calls = [[form.format(f'reduction="{how}"')] for form in forms for how in REDUCTIONS]
    calls += [[f'ScatterElements<reduction="{how}">(whole, i, i)'] for how in ("add", "min", "max")]
    inputs = "float[n, 3, 4] x, float[m, 3, 4] u, float[m, 3] p"
    left = operators(kiln, written(18, inputs, nodes + each("y# = {}", calls), n=(3, 4, 6), m=(1, 5, 9)), target)
    assert ("ScatterElements" in left) == (target in (PLUGIN, "tidl"))


def test_the_plugin_gets_wide_indices_from_zero_up(kiln):
    nodes = whole_numbers("i", "u", -3, 2) + 'y = ScatterElements<reduction="add">(x, i, u)'
    trial = written(18, "float[3, 4] x, float[9, 2] u", nodes)
    (model,) = trial.check(kiln, PLUGIN)
    (scatter,) = [node for node in model.graph.node if node.op_type == "ScatterElements"]
    model.graph.output.add(name=scatter.input[1])
    inputs = {"x": np.zeros((3, 4), np.float32), "u": np.linspace(-2, 2, 18, dtype=np.float32).reshape(9, 2)}
    indices = run_model(model.SerializeToString(), inputs)[scatter.input[1]]
    assert (indices.dtype, indices.shape, indices.min()) == (np.int64, (9, 4), 0)


def test_large_scatters_sort_their_updates(kiln):
    nodes = whole_numbers("i", "u", -40, 40) + "column = Slice(i, `[0]`, `[1]`, `[1]`) "
    forms = [("Elements", "i", "add"), ("Elements", "i", "max"), ("ND", "column", "add"), ("ND", "column", "min")]
    nodes += each('y# = Scatter{0}<reduction="{2}">(x, {1}, u)', forms)
    trial = written(18, "float[n, 2] x, float[m, 2] u", nodes, n=(41, 50, 40000), m=(1, 129, 300))
    assert "ScatterElements" in operators(kiln, trial, OLDEST)


@pytest.mark.parametrize("places", [100, 50000])
def test_nan_and_infinities_stay_in_their_place(kiln, places):
    nodes = whole_numbers("i", "p", -50, 50) + sparse_nan("odd", "u")
    nodes += each('y# = ScatterND<reduction="{}">(x, i, odd)', [["add"], ["mul"]])
    trial = written(18, f"float[{places}, 2] x, float[200, 2] u, float[200, 1] p", nodes)
    noise = np.random.default_rng(0).standard_normal
    x, u, p = (noise(shape, np.float32) for shape in [(places, 2), (200, 2), (200, 1)])
    assert_same_with_nan(kiln, trial, RTX, x=x, u=u, p=p)


def test_a_plain_scatter_with_more_updates_than_places(kiln):
    nodes = whole_numbers("i", "p", -4, 3) + "ones = Expand(`1.0`, `[2, 9]`) y = ScatterElements<axis=1>(x, i, ones)"
    assert "Slice" in operators(kiln, written(17, "float[2, 4] x, float[2, 9] p", nodes), RTX)


EINSUMS = {
    "...id,...jd->...ij": "n,2,3,4 n,2,5,4",
    "...ij,...jk": "n,1,3,4 1,2,4,5",
    "i...j,j...->...i": "3,n,2,4 4,1,2",
    "bIj, bjK -> bKI": "n,3,4 n,4,2",
    "...ii->...i": "2,n,n",
    "ii": "n,n",
    "ijij,j->i": "n,3,n,3 3",
    "iii,ij->j": "3,3,3 3,n",
    "bij,bjk->bik": "n,3,4 1,4,2",
    "ij,jk": "2,1 n,3",
    "ij,kl,jk->il": "n,3 4,2 3,4",
    "bn,anm,bm,a->ba": "n,3 2,3,4 n,4 2",
    "i,j,k": "2 n 3",
    ",i,->i": " n ",
    "ab,cd,bd->": "n,2 3,4 2,4",
}


@pytest.mark.parametrize("target", [OLDEST, PLUGIN, RTX])
def test_einsum(kiln, target):
    inputs, nodes = [], []
    for number, (equation, shapes) in enumerate(EINSUMS.items()):
        shapes = shapes.split(" ")
        names = [f"x{number}_{index}" for index in range(len(shapes))]
        inputs += [
            f"float[{shape}] {name}" if shape else f"float {name}" for shape, name in zip(shapes, names, strict=True)
        ]
        nodes += [whole_numbers(f"{name}i", name, -5, 5) for name in names]
        for suffix in ("", "i"):
            operands = ", ".join(name + suffix for name in names)
            nodes.append(f'y{number}{suffix} = Einsum<equation="{equation}">({operands})')
    assert "Einsum" in operators(kiln, written(17, ", ".join(inputs), " ".join(nodes), n=(1, 3, 4)), target)


SELECTED = "found{0} = NonZero({0}) at{0} = Transpose(found{0}) "
MASKS = f"""
    all = Greater(x, `0.3`) first = Gather<axis=2>(x, `0`) rows = Greater(first, `0.3`) none = Greater(x, `9.0`)
    shape = Shape(x) tall = Unsqueeze(rows, `[2]`) wide = Expand(tall, shape)
    {"".join(SELECTED.format(mask) for mask in ("all", "rows", "wide", "none"))}
    flags = Cast<to=7>(rows) line = Reshape(flags, `[-1]`) count = ReduceSum(line) sizes = Concat<axis=0>(count, `[4]`)
"""
TRACED = """flat# = Reshape(v#, `[-1]`) extent# = Shape(at{1}) end# = Slice(extent#, `[0]`, `[1]`)
    cut# = Slice(flat#, `[0]`, end#, `[0]`) y# = ScatterND(x, at{1}, cut#)"""


@pytest.mark.parametrize("target", [OLDEST, RTX])
def test_masked_assignments_need_no_nonzero(kiln, target):
    traced = [
        ("a# = GatherND(x, atall) b# = Sqrt(a#) c# = GatherND(z, atall) v# = Add(b#, c#)", "all"),
        ("a# = GatherND(z, atrows) b# = Exp(a#) v# = Mul(b#, `[1.0, 2.0, 3.0, 4.0]`)", "wide"),
        ("a# = GatherND(z, atrows) b# = GatherND(first, atrows) c# = Unsqueeze(b#, `[1]`) v# = Div(a#, c#)", "wide"),
        ("a# = GatherND(z, atnone) v# = Neg(a#)", "none"),
        ("v# = Expand(`[1.0, 2.0, 3.0, 4.0]`, sizes)", "wide"),
        ("v# = ConstantOfShape(sizes)", "wide"),
        ("a# = Slice(source, `[0]`, count, `[0]`) v# = Expand(a#, sizes)", "wide"),
        ("a# = Slice(source, `[0]`, `[1]`, `[0]`) v# = Expand(a#, sizes)", "wide"),
        ("v# = Relu(source)", "all"),
        ("v# = Relu(source)", "wide"),
        ("v# = Transpose(source)", "wide"),
        ("v# = Relu(source)", "none"),
    ]
    nodes = MASKS + each("{0} " + TRACED, traced)
    nodes += """ picked = GatherND(z, atrows) y_rows = ScatterND<reduction="add">(x, atrows, picked)
        whole = Cast<to=6>(x) can = Cast<to=9>(whole)""" + SELECTED.format("can").join("  ")
    nodes += "divisor = GatherND(whole, atcan) seven = Cast<to=6>(`7`) q = Div(seven, divisor)"
    nodes += " y_whole = ScatterND(whole, atcan, q)"
    trial = written(17, "float[n, m, 4] x, float[n, m, 4] z, float[20, 4] source", nodes, n=(1, 2, 4), m=(1, 3, 5))
    assert not {"NonZero", "ScatterND"} & operators(kiln, trial, target)


def test_assignments_that_mix_rows_or_masks_keep_nonzero(kiln):
    others = [
        ("a# = GatherND(x, atall) v# = CumSum(a#, `0`)", "all"),
        ("a# = GatherND(x, atrows) b# = Softmax<axis=0>(a#) v# = Neg(b#)", "wide"),
        ("a# = GatherND(x, atall) b# = ReduceSum(a#) v# = Sub(a#, b#)", "all"),
        ("a# = GatherND(z, atall) v# = Neg(a#)", "none"),
    ]
    trial = written(17, "float[n, 3, 4] x, float[n, 3, 4] z", MASKS + each("{0} " + TRACED, others), n=(2, 3, 4))
    assert "NonZero" in operators(kiln, trial, PLUGIN)


def test_layers_on_selected_rows_need_no_nonzero(kiln):
    layers = [
        "v# = Gemm<transB=1>(a#, w, `[1.0, 2.0, 3.0, 4.0]`)",
        "b# = MatMul(a#, w) v# = Softmax<axis=1>(b#)",
        "v# = LayerNormalization<axis=1>(a#, `[1.0, 2.0, 3.0, 4.0]`, `[0.0, 1.0, 0.0, 1.0]`)",
        "b# = ReduceL2<axes=[1]>(a#) v# = Div(a#, b#)",
    ]
    nodes = MASKS + each("a# = GatherND(x, atrows) {0} " + TRACED, [(layer, "wide") for layer in layers])
    inputs, sizes = "float[n, m, 4] x, float[4, 4] w", {"n": (1, 2, 4), "m": (1, 3, 5)}
    assert "NonZero" not in operators(kiln, written(17, inputs, nodes, **sizes), RTX)
    across = MASKS + each("a# = GatherND(x, atrows) {0} " + TRACED, [("v# = Softmax<axis=0>(a#)", "wide")])
    with pytest.raises(Refused, match="NonZero"):
        written(17, inputs, across, **sizes).check(kiln, RTX)


@pytest.mark.parametrize(
    "columns",
    [
        "i, j, k = Split<axis=1>(atall)",
        "i = Slice(atall, `[0]`, `[1]`, `[1]`) j = Slice(atall, `[-2]`, `[2]`, `[1]`)"
        " k = Slice(atall, `[2]`, `[3]`, `[-1]`)",
    ],
)
def test_positions_in_columns_need_no_nonzero(kiln, columns):
    nodes = MASKS + columns + " at = Concat<axis=1>({}) a = GatherND(x, at) v = Neg(a) y = ScatterND(x, at, v)"
    assert "NonZero" not in operators(kiln, written(17, "float[n, 4, 4] x", nodes.format("i, j, k"), n=(4, 4, 4)), RTX)
    with pytest.raises(Refused, match="NonZero"):
        written(17, "float[4, 4, 4] x", nodes.format("j, i, k")).check(kiln, RTX)


def test_a_mask_on_an_inner_axis_needs_no_nonzero(kiln):
    nodes = """mask = Less(p, `0.3`) found = NonZero(mask) list = Squeeze(found, `[0]`)
        picked = Gather<axis=1>(x, list) v = Mul(picked, `[1.0, 2.0]`) rows = Unsqueeze(`{}`, `[1]`)
        grid = Add(rows, found) shape = Shape(grid) """
    nodes += each("wide# = Expand({}, shape) column# = Unsqueeze(wide#, `[-1]`)", [["rows"], ["found"]])
    nodes += " at = Concat<axis=-1>(column0, column1) y = ScatterND(x, at, v)"
    inputs = "float[3, n, 2] x, float[n] p"
    assert "NonZero" not in operators(kiln, written(17, inputs, nodes.format([0, 1, 2]), n=(1, 4, 9)), RTX)
    with pytest.raises(Refused, match="NonZero"):
        written(17, inputs, nodes.format([2, 1, 0]), n=(1, 4, 9)).check(kiln, RTX)


def test_compress(kiln):
    known = each("y# = Compress{}(x, `[False, True, True]`)", [[""], ["<axis=0>"], ["<axis=-1>"]])
    assert operators(kiln, written(17, "float[n, 4] x", known, n=(3, 4, 5)), RTX) <= {"Gather", "Reshape"}
    computed = written(17, "float[n, 4] x, float[n] p", "c = Less(p, `0.5`) y = Compress<axis=0>(x, c)", n=(3, 4, 5))
    assert "NonZero" in operators(kiln, computed, OLDEST)
    with pytest.raises(Refused, match="Compress"):
        computed.check(kiln, RTX)


@pytest.mark.parametrize("target", [OLDEST, RTX])
def test_long_sorts_keep_the_order_of_ties(kiln, target):
    nodes = whole_numbers("whole", "x", -40, 40) + "tied = Cast<to=1>(whole) n = Shape<end=1>(x) "
    nodes += "turned = Transpose(tied) "
    forms = [("<axis=0>", "tied, `[3900]`"), ("<largest=0>", "turned, n"), ("<axis=0>", "whole, n")]
    nodes += each("y#, y#_at = TopK{}({})", forms)
    assert "TopK" not in operators(kiln, written(17, "float[n, 2] x", nodes, n=(3900, 4096, 4500)), target)


def test_a_sort_in_three_passes_with_infinities(kiln):
    nodes = "steps = Round(x) steep = Div(`1.0`, steps) y, y_at = TopK(steep, `[17000]`)"
    trial = written(17, "float[17000] x", nodes)
    inputs = {"x": np.random.default_rng(0).standard_normal(17000, np.float32)}
    lowered = trial.converted(kiln, f"--for={RTX}")
    actual, expected = (run_model(model.SerializeToString(), inputs) for model in (lowered, trial.model))
    np.testing.assert_equal(actual, expected)


def test_a_varying_k_stays_a_top_k(kiln):
    nodes = "n = Shape<start=1>(x) k = Min(n, `[10]`) y, y_at = TopK(x, k)"
    assert "TopK" in operators(kiln, written(17, "float[2, n] x", nodes, n=(4, 12, 5000)), OLDEST)


@pytest.mark.parametrize("target", [OLDEST, RTX])
def test_ranks_above_eight(kiln, target):
    orders = [random.Random(seed).sample(range(11), 11) for seed in range(4)] + [list(range(11))[::-1]]
    nodes = """n = Shape<end=1>(x) m = Shape<start=1, end=2>(x)
        cut = Concat<axis=0>(n, `[2, 2, 1]`, m, `[2, 2, 3, 2, 2, 2]`) high = Reshape(x, cut) """
    nodes += each("t# = Transpose<perm={}>(high) y# = Reshape(t#, `[-1, 4]`)", [[order] for order in orders])
    nodes += """ scale = Reshape(w, `[2, 1, 1, 1, 1, 1, 3, 1, 1, 2]`) scaled = Mul(high, scale) bent = Tanh(scaled)
        shifted = Add(bent, `[1.0, 2.0]`) higher = Unsqueeze(shifted, `[0]`) y_flat = Flatten<axis=3>(higher)
        y_mean = ReduceMean<axes=[1, 2, 7, -1], keepdims=0>(bent) y_shape = Shape<start=2>(higher)
        signs = Greater(high, `0.0`) mask = Transpose<perm=[0, 2, 1, 3, 4, 9, 8, 7, 5, 6, 10]>(signs)
        turned = Transpose<perm=[0, 2, 1, 3, 4, 9, 8, 7, 5, 6, 10]>(bent) whole = Cast<to=6>(turned)
        back = Cast<to=1>(whole) chosen = Where(mask, turned, back) y_chosen = Reshape(chosen, `[-1]`)"""
    trial = written(17, "float[n, m, 384] x, float[12] w", nodes, n=(1, 2, 3), m=(1, 3, 4))
    assert "Transpose" in operators(kiln, trial, target)


@pytest.mark.parametrize("target", [OLDEST, RTX])
def test_operators_along_an_axis_above_rank_eight(kiln, target):
    forms = [
        "t# = Softmax<axis=3>(high)",
        "t# = LogSoftmax(high)",
        "u# = Neg(high) t# = Concat<axis=-3>(high, u#, high)",
        "u#, t# = Split<axis=4>(high, `[1, 2]`)",
        "t# = Slice(high, `[-1, 1]`, `[-9, 9]`, `[4, 0]`, `[-2, 1]`)",
        "t# = Gather<axis=4>(high, `-1`)",
        "t# = Gather<axis=2>(high, `[[1, 0], [0, 0]]`)",
        "u# = Unsqueeze(x, `[1, 2, 3, 4, 5, 6, 7]`) t# = Expand(u#, `[2, 1, 3, 1, 1, 1, 2, 1, 1, 384]`)",
        "t# = Tile(high, `[2, 1, 1, 3, 1, 1, 1, 1, 2]`)",
    ]
    nodes = "high = Reshape(x, `[0, 2, 2, 2, 3, 2, 2, 2, 2]`) "
    nodes += each("{} y# = Reshape(t#, `[-1]`)", [[form] for form in forms])
    assert "Softmax" in operators(kiln, written(17, "float[n, 384] x", nodes, n=(2, 3, 4)), target)


def test_a_k_from_floats_is_found_on_the_device(kiln):
    nodes = "is_high = Greater(x, `0.0`) ones = Cast<to=7>(is_high) k = ReduceSum(ones) y, y_at = TopK(x, k)"
    assert "ArgMax" in operators(kiln, written(17, "float[n] x", nodes, n=(3, 8, 20)), RTX)


def test_shapes_from_operators_that_only_run_on_the_device(kiln):
    shapes = [
        "pair# = Concat<axis=0>(`[1]`, n) hot# = OneHot(`[1]`, `3`, pair#) s# = Reshape(hot#, `[-1]`)",
        "s# = ScatterND(`[1, 2, 3]`, `[[1]]`, n)",
        "s# = ScatterElements(`[1, 2, 3]`, `[-1]`, n)",
        "s# = GatherND(shape, `[[1], [0], [0]]`)",
        "s# = GatherElements(shape, `[-1, 0]`)",
        "s# = Pad(shape, `[1, 2]`, `2`)",
        "zeros# = Pad(n, `[0, 1]`) s# = Add(zeros#, `1`)",
        "s# = Tile(shape, `[2]`)",
        "s# = CumSum<reverse=1>(shape, `0`)",
    ]
    nodes = "shape = Shape(x) n = Shape<end=1>(x) sum = ReduceSum<keepdims=0>(x) "
    nodes += each("{} y# = Expand(sum, s#)", [[shape] for shape in shapes])
    left = operators(kiln, written(17, "float[n, 2] x", nodes, n=(1, 2, 3)), OLDEST)
    assert not left & {"CumSum", "GatherElements", "GatherND", "OneHot", "Pad", "ScatterElements", "ScatterND", "Tile"}


@pytest.mark.parametrize("target", [OLDEST, RTX])
def test_positions_as_comparisons(kiln, target):
    nodes = whole_numbers("i", "x", -6, 6) + "n = Shape<end=1>(x) tied = Round(x) "
    nodes += each("y_hot# = OneHot<axis={}>(i, n, `[-1.0, 2.0]`)", [[0], [1], [-1]])
    nodes += each(" y_eye# = EyeLike<{}>(x)", [["k=0"], ["k=1, dtype=6"], ["k=-2"]])
    nodes += " y_max = Hardmax<axis=0>(tied) y_last = Hardmax(tied)"
    left = operators(kiln, written(17, "float[n, 5] x", nodes, n=(1, 3, 6)), target)
    assert not left & {"EyeLike", "OneHot"}


def test_reverse_sequence(kiln):
    nodes = whole_numbers("lengths", "p", 1, 3) + "y = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths) "
    nodes += "turned = Transpose<perm=[1, 0, 2]>(x) y_turned = ReverseSequence(turned, lengths)"
    trial = written(17, "float[n, 3, 2] x, float[n] p", nodes, n=(1, 5, 9))
    assert "ReverseSequence" not in operators(kiln, trial, OLDEST)


@pytest.mark.parametrize("target", [OLDEST, RTX])
def test_tensor_scatter(kiln, target):
    nodes = whole_numbers("start", "p", 0, 2) + "late = Add(start, `7`) cache = Relu(x) "
    nodes += "turned = Transpose<perm=[0, 2, 1]>(x) update = Transpose<perm=[0, 2, 1]>(u) "
    calls = ["(cache, u)", "(cache, u, start)", '<mode="circular">(x, u, late)', "<axis=-1>(turned, update, start)"]
    nodes += each("y# = TensorScatter{}", [[call] for call in calls])
    trial = written(24, "float[n, 5, 2] x, float[n, m, 2] u, float[n] p", nodes, n=(1, 4, 6), m=(1, 2, 3))
    assert "TensorScatter" not in operators(kiln, trial, target)


@pytest.mark.parametrize("target", [OLDEST, RTX])
def test_losses(kiln, target):
    nodes = whole_numbers("some", "p", -1, 3) + "all = Abs(some) "
    labels = [("", "all"), (", ignore_index=2", "all"), (", ignore_index=-1", "some")]
    forms = itertools.product(["none", "sum", "mean"], labels, ["", ", `[0.5, 1.0, 2.0, 3.0]`"])
    calls = [[f'<reduction="{how}"{ignored}>(x, {name}{weights})'] for how, (ignored, name), weights in forms]
    nodes += each("y# = NegativeLogLikelihoodLoss{0} y#_loss, y#_log = SoftmaxCrossEntropyLoss{0}", calls)
    assert "LogSoftmax" in operators(kiln, written(17, "float[n, 4, 5] x, float[n, 5] p", nodes, n=(1, 2, 3)), target)


def test_small_determinants(kiln):
    nodes = each("m# = Slice(x, `[0, 0]`, `[{0}, {0}]`, `[1, 2]`) y# = Det(m#)", [[1], [2], [3], [4]])
    assert "Det" not in operators(kiln, written(17, "float[n, 4, 4] x", nodes, n=(1, 2, 3)), OLDEST)
    with pytest.raises(Refused, match="Det"):
        written(17, "float[5, 5] x", "y = Det(x)").check(kiln, RTX)


def test_running_products(kiln):
    forms = itertools.product([0, 1], [0, 1], [0, -1])
    nodes = each("y# = CumProd<exclusive={}, reverse={}>(x, `{}`)", forms)
    assert "CumProd" not in operators(kiln, written(26, "float[n, 3] x", nodes, n=(1, 2, 4)), OLDEST)
