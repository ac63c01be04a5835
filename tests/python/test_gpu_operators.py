"""Single operators on a GPU, against ONNX Runtime in FP32.

A parser may misread an operator's 16-bit constants, or spell it out in steps that overflow.
"""

import numpy as np
import onnx
import pytest

from cases import GPU_FLAGS, MOST_RELATIVE_ERROR, convert, run_engine, run_model, worst_error

SHAPE = (2, 8, 16, 16)


def plain(names):
    return {name: f"y = {name}(a)" for name in names.split()}


# Each form reads `a`, which has that shape and lies between -gain and gain.
LAYERS = {
    "AveragePool": "y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(a)",
    "BatchNormalization": "y = BatchNormalization(a, gains, biases, biases, gains)",
    "ConvTranspose": "y = ConvTranspose<strides=[2, 2]>(a, kernel, biases)",
    "Einsum": 'y = Einsum<equation="bchw,wk->bchk">(a, matrix)',
    "Gemm": "f = Flatten<axis=3>(a) y = Gemm<alpha=0.5, beta=2.0, transB=1>(f, matrix, row)",
    "MaxPool": "y = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(a)",
    "Resize": 'y = Resize<mode="linear">(a, , scales)',
    **plain("GlobalMaxPool ReduceL1 ReduceSumSquare"),
}
ELEMENTWISE = {
    "Clip": "y = Clip(a, low, high)",
    "Clip by a tensor": "m = ReduceMean<keepdims=0>(a) y = Clip(a, m)",
    "Mean": "y = Mean(a, x, field)",
    "Pow": "y = Pow(a, two)",
    "PRelu": "y = PRelu(a, row)",
    "Where": "c = Greater(x, high) y = Where(c, a, low)",
    **plain("Celu Elu Erf HardSigmoid HardSwish LeakyRelu Selu Sigmoid Softsign Tanh"),
}
MOVEMENTS = {
    "Concat": "y = Concat<axis=1>(a, x, field)",
    "DepthToSpace": "y = DepthToSpace<blocksize=2>(a)",
    "Gather": "y = Gather<axis=1>(a, picks)",
    "Pad": "y = Pad(a, margins, high)",
    "Pad by reflection": 'y = Pad<mode="reflect">(a, margins)',
    "ScatterND": "u = Gather(a, first) y = ScatterND(field, corner, u)",
    "Split": "p, q = Split<axis=1>(a) y = Sub(p, q)",
    "TopK": "y, at = TopK(a, count)",
    "Trilu": "y = Trilu(a)",
}
RECURRENCES = {
    "CumSum": "y = CumSum(a, one)",
    "GRU": "s = Reshape(a, steps) y = GRU<hidden_size=16, linear_before_reset=1>(s, gates3, gates3)",
    "LSTM": "s = Reshape(a, steps) y = LSTM<hidden_size=16>(s, gates4, gates4)",
    "RNN": "s = Reshape(a, steps) y = RNN<hidden_size=16>(s, gates1, gates1)",
}
BRANCHES = {
    "If": """m = ReduceMax<keepdims=0>(a) c = Greater(m, low)
        y = If<then_branch=t() => (float[2,8,16,16] p) { p = MatMul(a, matrix) },
            else_branch=e() => (float[2,8,16,16] q) { q = Neg(a) }>(c)""",
    "If with two results": """m = ReduceMax<keepdims=0>(a) c = Greater(m, low)
        u, v = If<then_branch=t() => (float[2,8,16,16] p1, float[2,8,16,16] p) { p = Tanh(a) p1 = MatMul(a, matrix) },
            else_branch=e() => (float[2,8,16,16] q1, float[2,8,16,16] q) { q = Neg(a) q1 = Abs(a) }>(c)
        y = Sub(u, v)""",
}
SQUARES = {
    "InstanceNormalization": "y = InstanceNormalization(a, gains, biases)",
    "LayerNormalization": "y = LayerNormalization(a, row, row)",
    "LpPool": "y = LpPool<kernel_shape=[2, 2]>(a)",
    "LRN": "y = LRN<size=3>(a)",
    "ReduceL2": "y = ReduceL2<axes=[1]>(a)",
    "spelled-out norm": """h = MatMul(a, matrix) p = Pow(h, two) m = ReduceMean<axes=[3]>(p) r = Sqrt(m)
        n = Div(h, r) y = MatMul(n, matrix)""",
    "GlobalAveragePool": "p = Relu(a) y = GlobalAveragePool(p)",
    **plain("GlobalLpPool LpNormalization MeanVarianceNormalization"),
}
EXPONENTIALS = {"ReduceLogSumExp": "y = ReduceLogSumExp<axes=[1]>(a)", **plain("LogSoftmax Softmax Softplus")}


def loop(limits, more):
    return f"""y, turns = Loop<body=b(int64 i, bool go, float[2,8,16,16] h, int64 k) =>
        (bool more, float[2,8,16,16] next, int64 k1)
        {{ m = MatMul(h, matrix) next = Tanh(m) k1 = Add(k, one) more = {more} }}>({limits}, a, one)"""


LOOPS = {
    "count": loop("three, ", "Identity(go)"),
    "condition": loop(", yes", "Less(k, three)"),
    "count and idle condition": """y = Loop<body=b(int64 i, bool go, float[2,8,16,16] h) =>
        (bool more, float[2,8,16,16] next)
        { more = Identity(go) m = MatMul(h, matrix) t = Tanh(m) next = Add(t, h) }>(three, yes, a)""",
    "count ends first": loop("three, yes", "Less(k, nine)"),
    "condition ends first": loop("nine, yes", "Less(k, three)"),
    "Scan": """y = Scan<num_scan_inputs=1, body=b(float[2,8,16,16] h, float[8,16,16] e) => (float[2,8,16,16] next)
        { s = Add(h, e) m = MatMul(s, matrix) next = Tanh(m) }>(a, field)""",
    "LSTM": "s = Reshape(a, steps) all, h, c = LSTM<hidden_size=16>(s, gates4, gates4) y = Add(h, c)",
}
# TensorRT 8 runs a loop with a condition in FP16, and all that it can fuse with it.
FUSED = LOOPS["condition"].replace("y, turns", "fused, turns")
WIDE = {
    "output": f"{FUSED} y = Mul(fused, million)",
    "before a convolution": f"{FUSED} w = Mul(fused, million) c = Conv(w, kernel) y = Div(c, million)",
}

# A build takes seconds however small the model is, so each has a group of forms.
GROUPS = {
    "layers": (LAYERS, 2),
    # All in one model, these take minutes to build.
    **{f"elementwise {start}": (dict(list(ELEMENTWISE.items())[start::4]), 2) for start in range(4)},
    "movements": (MOVEMENTS, 2),
    "recurrences": (RECURRENCES, 2),
    "branches": (BRANCHES, 2),
    "squares": (SQUARES, 400),
    "exponentials": (EXPONENTIALS, 16),
}


def constants(gain):
    def noise(*shape):
        return np.random.default_rng(shape).normal(size=shape).astype(np.float32)

    return {
        "gain": np.float32(gain),
        "kernel": noise(8, 8, 3, 3),
        "gains": 1 + noise(8) ** 2,
        "biases": noise(8),
        "row": noise(16),
        "matrix": noise(16, 16) / 4,
        "field": noise(*SHAPE),
        **{f"gates{count}": noise(1, 16 * count, 16) / 8 for count in (1, 3, 4)},
        "low": np.float32(-0.3),
        "high": np.float32(0.7),
        "million": np.float32(1e6),
        "two": np.float32(2),
        "scales": np.float32([1, 1, 2, 2]),
        "yes": np.True_,
        "one": np.int64(1),
        "three": np.int64(3),
        "nine": np.int64(9),
        "first": np.int64([0]),
        "count": np.int64([3]),
        "corner": np.int64([[1]]),
        "picks": np.int64([5, 0, 2]),
        "steps": np.int64([16, 16, 16]),
        "margins": np.int64([0, 0, 1, 2, 0, 0, 2, 1]),
    }


def model_of(forms, gain):
    """Has an output `NAME/y` for each form."""
    shared = constants(gain)
    version, source = '<ir_version: 8, opset_import: ["": 17]>', f"float{list(SHAPE)} x"
    model = onnx.parser.parse_model(f"{version} forms ({source}) => () {{}}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(shared[key]), key) for key in shared)
    for name, form in forms.items():
        # As inputs, the constants get no prefix.
        text = f"form ({source}, {', '.join(shared)}) => (float[] y) {{ a = Mul(x, gain) {form} }}"
        graph = onnx.compose.add_prefix_graph(onnx.parser.parse_graph(text), f"{name}/", rename_inputs=False)
        model.graph.node.extend(graph.node)
        model.graph.output.extend(graph.output)
    return model


def build(forms, gain, flags, kiln, folder):
    onnx.save(model_of(forms, gain), folder / "model.onnx")
    return convert(kiln, folder / "model.onnx", folder / "model.engine", *GPU_FLAGS, *flags)["error"]


def errors_above(limit, kiln, folder):
    model, engine = folder / "model.onnx", folder / "model.engine"
    inputs = {"x": np.random.default_rng(0).uniform(-1, 1, SHAPE).astype(np.float32)}
    actual, expected = run_engine(kiln, engine, inputs)[0], run_model(model, inputs)
    errors = {name: worst_error({name: actual[name]}, {name: right}) for name, right in expected.items()}
    return {name: error for name, error in errors.items() if error > limit}


@pytest.mark.gpu
@pytest.mark.parametrize("group", GROUPS)
def test_operators_in_fp16_agree_with_fp32(group, kiln, tmp_path):
    assert build(*GROUPS[group], ["--fp16"], kiln, tmp_path) is None
    assert errors_above(1e-2, kiln, tmp_path) == {}


@pytest.mark.gpu
@pytest.mark.parametrize("form", LOOPS)
@pytest.mark.parametrize(("precision", "limit"), [("fp32", MOST_RELATIVE_ERROR), ("fp16", 1e-2)])
def test_a_loop_takes_the_right_turns(form, precision, limit, kiln, tmp_path):
    assert build({form: LOOPS[form]}, 2, [f"--precision={precision}"], kiln, tmp_path) is None
    assert errors_above(limit, kiln, tmp_path) == {}


@pytest.mark.gpu
@pytest.mark.parametrize("form", WIDE)
def test_a_tensor_beyond_fp16_is_right_or_there_is_no_engine(form, kiln, tmp_path):
    if error := build({form: WIDE[form]}, 2, ["--fp16"], kiln, tmp_path):
        assert error["kind"] == "mismatch" and "do not fit" in error["message"], error
        assert not (tmp_path / "model.engine").exists()
    else:
        assert errors_above(1e-2, kiln, tmp_path) == {}
