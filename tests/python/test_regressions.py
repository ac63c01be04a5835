"""Kinds of models that once gave a wrong value, an invalid model or a needless refusal."""

import numpy as np
import onnx
import pytest

from trials import TARGETS, all_nodes, written

INT64_MAX = 2**63 - 1
WITHOUT_INT64 = ("tensorrt-8.5", "tensorrt-8.6", "tidl")
every_target = pytest.mark.parametrize("target", [*TARGETS, "tensorrt-8.6"])


def in_a_branch(nodes, result):
    """Moves nodes that give `y`, of the type `result`, into both branches of an If on `x`."""
    then, otherwise = (nodes.replace("y =", f"{name} =") for name in ("first", "second"))
    return f"""top = ReduceMax <keepdims = 0> (x) is_high = Greater (top, `1.5`)
        y = If <then_branch = then () => ({result} first) {{ {then} }},
            else_branch = otherwise () => ({result} second) {{ {otherwise} }}> (is_high)"""


PARTIAL_SHAPES = {
    "end": "y = Shape <end = 1> (x)",
    "start": "y = Shape <start = 1> (x)",
    "both": "y = Shape <start = 1, end = 2> (x)",
    "negative": "y = Shape <start = -3, end = -1> (x)",
    "clamped": "y = Shape <start = -9, end = 9> (x)",
    "empty": "s = Shape <start = 2, end = 1> (x) t = Shape (x) y = Concat <axis = 0> (s, t)",
    "divisor": "s = Shape <start = 0, end = 1> (x) f = Cast <to = 1> (s) y = Div (x, f)",
    "reshape": "s = Shape <end = 1> (x) t = Concat <axis = 0> (s, `[-1]`) y = Reshape (x, t)",
    "branch": in_a_branch("y = Shape <start = 1> (x)", "int64[2]"),
}


@every_target
@pytest.mark.parametrize("opset", [15, 18, 21])
@pytest.mark.parametrize("form", PARTIAL_SHAPES)
def test_a_part_of_a_shape(form, opset, target, kiln):
    trial = written(opset, "float[n, m, 4] x", PARTIAL_SHAPES[form], n=(1, 2, 8), m=(2, 3, 5))
    results = trial.check(kiln, target)
    if target.startswith("tensorrt-8"):  # ONNX Runtime reads `start` and `end`, but these parsers ignore them.
        assert [node for node in all_nodes(results[0].graph.node) if node.op_type == "Shape" and node.attribute] == []


# Without axes, some of these still square their operand or take its magnitude.
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
AXES = {
    "absent": "<noop_with_empty_axes = 1> (p)",
    "empty": "<noop_with_empty_axes = 1, keepdims = 0> (p, `[]`)",
    "given": "<noop_with_empty_axes = 1> (p, `[-1]`)",
    "empty for all": "<noop_with_empty_axes = 0> (p, `[]`)",
}


@every_target
@pytest.mark.parametrize("axes", AXES)
def test_a_reduction_over_no_axes(axes, target, kiln):
    operands = {name: "positive" if name == "LogSum" else "x" for name in REDUCTIONS.split()}
    nodes = [f"y{name} = Reduce{name} {AXES[axes].replace('(p', f'({x}')}" for name, x in operands.items()]
    written(18, "float[n, 3] x", f"positive = Exp (x) {' '.join(nodes)}", n=(1, 2, 4)).check(kiln, target)


TRANSFORMS = {
    "default axis at 17": (17, "float[1, 4, 6, 1] x", "y = DFT (x)"),
    "default axis at 19": (19, "float[1, 4, 6, 1] x", "y = DFT (x)"),
    "default axis at 20": (20, "float[1, 4, 6, 1] x", "y = DFT (x)"),
    "default axis of five": (21, "float[2, 3, 4, 5, 2] x", "y = DFT <inverse = 1> (x)"),
    "default axis of three": (20, "float[2, 8, 1] x", "y = DFT <onesided = 1> (x)"),
    "length": (20, "float[1, 4, 6, 1] x", "y = DFT (x, `8`)"),
    "axis": (20, "float[1, 4, 6, 1] x", "y = DFT (x, , `1`)"),
    "negative axis and length": (20, "float[1, 4, 6, 1] x", "y = DFT (x, `8`, `-2`)"),
}


@pytest.mark.parametrize("target", ["onnx", "tensorrt-11.2", "tidl"])
@pytest.mark.parametrize("form", TRANSFORMS)
def test_a_fourier_transform_keeps_its_axis(form, target, kiln):
    written(*TRANSFORMS[form]).check(kiln, target)


# Next to a MatMul or booleans, a reshape that mixes dynamic axes becomes a gather for TensorRT 8.
MIXING_RESHAPES = {
    "flatten": "m = MatMul (x, z) y = Flatten <axis = 2> (m)",
    "merge": "m = MatMul (x, z) y = Reshape (m, `[-1]`)",
    "split": "m = MatMul (x, z) s = Shape (m) f = Flatten <axis = 0> (m) n = Neg (f) y = Reshape (n, s)",
    "booleans": "m = MatMul (x, z) f = Flatten <axis = 0> (m) b = Less (f, `0.1`) y = Cast <to = 1> (b)",
}


@every_target
@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13])
@pytest.mark.parametrize("form", MIXING_RESHAPES)
def test_a_reshape_that_mixes_dynamic_axes_at_an_old_opset(form, opset, target, kiln):
    trial = written(opset, "float[h, 3] x, float[3, w] z", MIXING_RESHAPES[form], h=(1, 3, 4), w=(2, 4, 5))
    trial.check(kiln, target)


@every_target
@pytest.mark.parametrize("empty", ["h", "w", "hw"])
@pytest.mark.parametrize("form", MIXING_RESHAPES)
def test_a_reshape_that_mixes_axes_which_may_be_empty(form, empty, target, kiln):
    nodes = MIXING_RESHAPES[form].replace("Reshape (n, s)", "Reshape <allowzero = 1> (n, s)")
    bounds = {"h": (2, 3, 4), "w": (1, 2, 5)} | dict.fromkeys(empty, (0, 1, 3))
    written(14, "float[h, 3] x, float[3, w] z", nodes, **bounds).check(kiln, target)


# Each gives `r` a computed size that is 0 somewhere in the profile.
COMPUTED_ZEROS = {
    "first": "t = Concat <axis = 0> (size, `[-1]`) r = Reshape (x, t)",
    "last": "t = Concat <axis = 0> (`[-1]`, size) r = Reshape (x, t)",
    "product": "p = Mul (size, `[2]`) t = Concat <axis = 0> (p, `[-1]`) r = Reshape (x, t)",
    "difference": "d = Sub (`[2]`, size) t = Concat <axis = 0> (d, `[-1]`) r = Reshape (x, t)",
    "quotient": "q = Div (size, `[2]`) t = Concat <axis = 0> (q, `[-1]`) r = Reshape (x, t)",
    "twice": "t = Concat <axis = 0> (size, `[-1]`) q = Reshape (x, `[8, 2]`) r = Reshape (q, t)",
    "allowzero": "t = Concat <axis = 0> (`[1]`, size) c = Reshape (z, `[1, -1]`) r = Reshape <allowzero = 1> (c, t)",
}


@every_target
@pytest.mark.parametrize("form", COMPUTED_ZEROS)
def test_a_computed_zero_copies_an_axis(form, target, kiln):
    results = "y = Neg (r) s = Shape (r) y_rows = Gather (s, `[0]`) y_columns = Gather (s, `[1]`)"
    nodes = f"size = Shape (z) {COMPUTED_ZEROS[form]} {results}"
    written(14, "float[4, 4] x, float[m] z", nodes, m=(0, 1, 2)).check(kiln, target)


SUPPRESS = "y = NonMaxSuppression (boxes, x, {}, `[0.5]`)"
LIMITS = {
    "greatest": SUPPRESS.format(f"`[{INT64_MAX}]`"),
    "scalar": SUPPRESS.format(f"`{INT64_MAX}`"),
    "just too wide": SUPPRESS.format(f"`[{2**31}]`"),
    "low bits of 1": SUPPRESS.format(f"`[{2**32 + 1}]`"),
    "small": SUPPRESS.format("`[2]`"),
    "node": f"limit = Constant <value = int64[1] {{{INT64_MAX}}}> () " + SUPPRESS.format("limit"),
    "computed": f"limit = Unsqueeze (`{INT64_MAX}`, `[0]`) " + SUPPRESS.format("limit"),
    "shared": f"limit = Identity (`[{INT64_MAX}]`) y_rest = Slice (x, `[1]`, limit, `[2]`) " + SUPPRESS.format("limit"),
    "branch": in_a_branch(SUPPRESS.format(f"`[{INT64_MAX}]`"), "int64[?, 3]"),
}


@pytest.mark.parametrize("target", ["onnx", "tensorrt-8.5", "tensorrt-8.6", "tensorrt-10.3", "tidl"])
@pytest.mark.parametrize("form", LIMITS)
def test_a_huge_limit_on_boxes_means_all(form, target, kiln):
    trial = written(13, "float[1, n, 4] boxes, float[1, 2, n] x", LIMITS[form], n=(2, 6, 20))
    graph = trial.check(kiln, target)[0].graph
    if target in WITHOUT_INT64:
        constants = map(onnx.numpy_helper.to_array, graph.initializer)
        assert [values for values in constants if values.dtype == np.int64 and (values >= 2**31).any()] == []


@every_target
@pytest.mark.parametrize("operator", ["Erf", "Tanh", "Sinh", "Asinh", "Atanh", "Elu"])
def test_a_magnified_function_of_a_tiny_constant(operator, target, kiln):
    nodes = f"tiny = {operator} (`[1e-6, -3e-7]`) factor = Mul (tiny, `1e6`) y = Mul (x, factor)"
    expected = np.float32([1, -0.3]) * (2 / np.sqrt(np.pi) if operator == "Erf" else 1)
    graph = written(13, "float[2] x", nodes).converted(kiln, f"--for={target}").graph
    (factor,) = map(onnx.numpy_helper.to_array, graph.initializer)
    np.testing.assert_allclose(factor, expected, rtol=1e-6)
