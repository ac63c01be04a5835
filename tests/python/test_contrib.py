"""ONNX Runtime's own operators on floats: what kiln expands them to gives the values of ONNX Runtime's kernels."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper

import cases
from trials import IR_VERSION, assert_close

TARGETS = ("tensorrt-8.5", "tensorrt-rtx")
# The least and the greatest size of each named dimension.
SIZES = {"n": (1, 3), "s": (1, 4), "m": (2, 5), "p": (0, 3), "t": (1, 8), "k": (1, 11)}


class Graph:
    """Many nodes side by side, each of whose results is an output."""

    def __init__(self):
        self.generator = np.random.default_rng(0)
        self.nodes, self.inputs, self.outputs, self.constants = [], {}, [], []

    def input(self, name, *shape, dtype=np.float32):
        self.inputs[name] = (shape, np.dtype(dtype))
        return name

    def constant(self, array, dtype=None):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(array, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant(self.generator.uniform(-1, 1, shape), np.float32)

    def node(self, op, *operands, results=1, domain="com.microsoft", **attributes):
        names = [f"{op}_{len(self.nodes)}_{index}" for index in range(results)]
        self.nodes.append(helper.make_node(op, operands, names, domain=domain, **attributes))
        return names

    def add(self, op, *operands, results=1, integers=(), **attributes):
        for index, name in enumerate(self.node(op, *operands, results=results, **attributes)):
            dtype = onnx.TensorProto.INT32 if index in integers else onnx.TensorProto.FLOAT
            self.outputs.append(helper.make_tensor_value_info(name, dtype, None))

    def standard(self, op, *operands, **attributes):
        return self.node(op, *operands, domain="", **attributes)[0]

    def model(self, opset=17):
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            for name, (shape, dtype) in self.inputs.items()
        ]
        graph = helper.make_graph(self.nodes, "sweep", ports, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)

    def flags(self):
        names = {size for shape, _ in self.inputs.values() for size in shape if isinstance(size, str)}
        return [f"--dim={name}={SIZES[name][0]}:{SIZES[name][1]}:{SIZES[name][1]}" for name in sorted(names)]

    def sample(self, sizes, **given):
        """Floats around zero, and integers of 0 or 1, for the inputs that are not given."""
        arrays = {}
        for name, (shape, dtype) in self.inputs.items():
            shape = [sizes.get(size, size) for size in shape]
            made_up = (
                self.generator.uniform(-2, 2, shape) if dtype.kind == "f" else self.generator.integers(0, 2, shape)
            )
            arrays[name] = np.asarray(given.get(name, made_up), dtype)
        return arrays

    def extreme_samples(self):
        return [self.sample({name: ends[end] for name, ends in SIZES.items()}) for end in (0, 1)]


@pytest.fixture
def convert(kiln, tmp_path):
    def convert(graph, *flags):
        onnx.save(graph.model(), tmp_path / "in.onnx")
        output = tmp_path / "out.onnx"
        return output, cases.convert(kiln, tmp_path / "in.onnx", output, "--no-cache", *graph.flags(), *flags)

    return convert


@pytest.fixture
def check(convert):
    """`reference` is a model that stands in for kernels which only the GPU has."""

    def check(graph, samples=None, reference=None, flags=()):
        samples, reference = samples or graph.extreme_samples(), (reference or graph.model()).SerializeToString()
        expected = [cases.run_model(reference, sample) for sample in samples]
        for target in TARGETS:
            output, report = convert(graph, f"--for={target}", *flags)
            assert report["error"] is None
            assert [entry.domain for entry in onnx.load(output).opset_import] == [""]
            for index, sample in enumerate(samples):
                actual = cases.run_model(output, sample)
                for (name, value), right in zip(actual.items(), expected[index].values(), strict=True):
                    # A hidden score must not set the tolerance for the others.
                    assert_close(*(np.maximum(each, -20) for each in (value, right)), f"{name}, {target}, {index}")

    return check


def test_activations_and_norms(check):
    g = Graph()
    x, bias, scale = g.input("x", "n", "s", 8), g.weights(8), g.weights(8)
    g.add("Gelu", x)
    g.add("BiasGelu", x, bias)
    g.add("FastGelu", x)
    g.add("FastGelu", x, bias)
    g.add("QuickGelu", x)
    g.add("QuickGelu", x, alpha=-0.5)
    g.add("SimplifiedLayerNormalization", x, scale, domain="", results=2)
    g.add("SimplifiedLayerNormalization", g.input("z", "n", 2, 8), g.weights(2, 8), domain="", axis=1, epsilon=0.5)
    for skip in g.input("each", "n", "s", 8), g.input("shared", 1, "s", 8), g.input("matrix", "s", 8):
        g.add("SkipLayerNormalization", x, skip, scale)
        g.add("SkipLayerNormalization", x, skip, scale, g.weights(8), bias, epsilon=0.5, results=4)
        g.add("SkipSimplifiedLayerNormalization", x, skip, scale)
        g.add("SkipSimplifiedLayerNormalization", x, skip, scale, bias, epsilon=0.5, results=4)
    check(g)


def test_embeddings(check):
    g = Graph()
    ids, segments, mask, own = (g.input(name, "n", "s", dtype=np.int32) for name in ("ids", "segments", "mask", "own"))
    words, places, kinds, scale, shift = g.weights(2, 8), g.weights(4, 8), g.weights(2, 8), g.weights(8), g.weights(8)
    for (segment, table), mask_or_none, positions in itertools.product(
        [("", ""), (segments, kinds)], ["", mask], ["", own, g.input("shared", 1, "s", dtype=np.int32)]
    ):
        operands = ids, segment, words, places, table, scale, shift, mask_or_none, positions
        g.add("EmbedLayerNormalization", *operands, results=3, integers=[1], epsilon=0.25)
    check(g)


def test_products_and_convolutions(check):
    g = Graph()
    cube, matrix, image = g.input("cube", 3, 3, 3, 3), g.input("matrix", "n", 4), g.input("image", "n", 4, 5, 5)
    for flags in itertools.product([0, 1], repeat=4):
        attributes = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        g.add("FusedMatMul", cube, g.weights(3, 3, 3, 3), alpha=0.3, **attributes)
    g.add("FusedMatMul", matrix, g.weights(4), transB=1)
    g.add("TransposeMatMul", matrix, matrix, transA=1, alpha=-2.0)
    with_parameters = {"Elu": "alpha", "HardSigmoid": "alpha beta", "LeakyRelu": "alpha", "Selu": "alpha gamma"}
    for name in [*with_parameters, "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]:
        parameters = {f"activation_{key}": 0.3 for key in with_parameters.get(name, "").split()}
        g.add("FusedGemm", matrix, g.weights(3, 4), g.weights(3), transB=1, beta=0.5, activation=name, **parameters)
    for name, parameters in {"LeakyRelu": [0.3], "Clip": [-0.5, 1.0], "HardSigmoid": [0.3, 0.4]}.items():
        g.add("FusedConv", image, g.weights(2, 4, 3, 3), strides=[2, 1], activation=name, activation_params=parameters)
    for name in "Relu", "Sigmoid", "Tanh", "HardSwish":
        g.add("FusedConv", image, g.weights(4, 2, 3, 3), g.weights(4), image, group=2, pads=[1] * 4, activation=name)
    check(g)


def test_twins_of_standard_operators(check):
    g = Graph()
    x = g.input("x", "n", 2, 3, 3)
    g.add("Trilu", x, g.constant(1), upper=0)
    g.add("GatherND", x, g.constant([[0, 1], [0, 0]], np.int32))
    g.add("ExpandDims", x, g.constant(-2, np.int32))
    g.add("Pad", x, g.constant([[0, 0, 1, 0, 0, 0, 0, 2]]), g.weights(1))
    g.add("Range", g.constant([1], np.float32), g.constant(4, np.float32))
    for mode in "bilinear", "nearest", "bicubic":
        g.add("GridSample", x, g.input("grid", "n", 2, 2, 2), mode=mode, padding_mode="border")
    check(g)


def test_rotary_embedding(check):
    g = Graph()
    packed, by_head = g.input("packed", "n", "s", 16), g.input("by_head", "n", 2, "s", 8)
    each, first = g.input("each", "n", "s", dtype=np.int64), g.input("first", 1, dtype=np.int64)
    for x, positions, interleaved in itertools.product([packed, by_head], [each, first], [0, 1]):
        g.add("RotaryEmbedding", x, positions, g.weights(6, 4), g.weights(6, 4), interleaved=interleaved)
        partly = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
        g.add("RotaryEmbedding", x, positions, g.weights(6, 2), g.weights(6, 2), **partly)
    check(g, flags=["--range=each=0..1", "--range=first=0..1"])


def masks_of(g):
    """Rows that are all padding are among them. A mild filter shows its value, and rounds no score away."""
    shapes = {"lengths": ["n"], "keys": ["n", "t"], "pairs": ["n", "s", "t"], "bounds": ["k"]}
    return ["", *(g.input(name, *shape, dtype=np.int32) for name, shape in shapes.items())]


def test_attention(check):
    g = Graph()
    x, past = g.input("x", "n", "s", 6), g.input("past", 2, "n", 2, "p", 4)
    projection = g.weights(6, 24), g.weights(24)
    for mask, is_causal in itertools.product(masks_of(g), [0, 1]):
        options = {"num_heads": 2, "unidirectional": is_causal, "mask_filter_value": -3.0}
        g.add("Attention", x, *projection, mask, past, results=2, **options)
    g.add("Attention", x, *projection, "", "", "", results=2, num_heads=4, scale=0.3, unidirectional=1)
    g.add("Attention", x, g.weights(6, 20), num_heads=2, qkv_hidden_sizes=[8, 8, 4])
    g.add("Attention", x, *projection, g.input("column", "n", 1, dtype=np.int32), num_heads=2)
    first_is_token = g.standard("Max", g.input("own", "n", "s", dtype=np.int32), g.input("one", "s", dtype=np.int32))
    g.add("Attention", x, *projection, first_is_token, "", g.input("bias", 1, 2, "s", "s"), num_heads=2)
    without_past = [g.sample({"n": 1, "s": 1, "p": 0, "t": 1, "k": 1}, one=[1])]
    with_past = [
        g.sample({"n": 3, "s": 4, "p": 3, "t": 7, "k": len(bounds)}, bounds=bounds, lengths=[7, 0, 5], one=[1, 0, 0, 0])
        for bounds in ([6, 7, 2], [6, 7, 5, 0, 2, 3], [6, 7, 2, 0, 4, 8, 12, 0, 7, 14, 21])
    ]
    check(g, without_past + with_past)


def test_multi_head_attention(check):
    g = Graph()
    query, key, value = g.input("query", "n", "s", 8), g.input("key", "n", "m", 8), g.input("value", "n", "m", 8)
    past = [g.input(name, "n", 2, "p", 4) for name in ("past_key", "past_value")]
    bias, added = g.weights(24), g.input("added", "n", 1, "s", "t")
    for mask, is_causal in itertools.product(masks_of(g), [0, 1]):
        options = {"num_heads": 2, "unidirectional": is_causal, "mask_filter_value": -3.0}
        g.add("MultiHeadAttention", query, key, value, bias, mask, added, *past, results=4, **options)
    g.add("MultiHeadAttention", query, query, query, num_heads=4, unidirectional=1, scale=0.3, results=3)
    g.add("MultiHeadAttention", query, key, g.input("narrow", "n", "m", 4), g.weights(20), num_heads=2)
    cached = [g.input(name, "n", 2, "m", 4) for name in ("cached_key", "cached_value")]
    g.add("MultiHeadAttention", query, *cached, bias, num_heads=2)
    samples = [
        g.sample({"n": 1, "s": 1, "m": 2, "p": 0, "t": 2, "k": 1}),
        g.sample({"n": 3, "s": 4, "m": 2, "p": 3, "t": 5, "k": 3}, lengths=[5, 0, 3]),
        g.sample({"n": 2, "s": 3, "m": 5, "p": 2, "t": 7, "k": 8}, bounds=[6, 2, 0, 3, 6, 0, 7, 14]),
    ]
    check(g, samples)


def test_group_query_attention(check):
    g = Graph()
    separate = g.input("query", "n", "s", 64), g.input("key", "n", "s", 32), g.input("value", "n", "s", 32)
    packed = g.input("packed", "n", "s", 128), "", ""
    past = [g.input(name, "n", 2, "p", 16) for name in ("past_key", "past_value")]
    lengths = g.input("last", "n", dtype=np.int32), g.input("total", dtype=np.int32)
    angles = g.weights(9, 8), g.weights(9, 8)

    def add(tokens, *further, **attributes):
        g.add(
            "GroupQueryAttention",
            *tokens,
            *past,
            *lengths,
            *further,
            results=3,
            num_heads=4,
            kv_num_heads=2,
            **attributes,
        )

    add(separate)
    add(packed, *angles, do_rotary=1, scale=0.1)
    add(separate, *angles, g.input("positions", "n", "s", dtype=np.int64), do_rotary=1, rotary_interleaved=1)
    add(packed, local_window_size=2, softcap=1.5)
    add(separate, "", "", "", g.input("bias", "n", 1, "s", "t"), g.weights(4))
    add(separate, smooth_softmax=1)
    add(separate, causal=0)

    def step(tokens, room, last):
        total = max(last) + 1
        return g.sample({"n": len(last), "s": tokens, "p": room, "t": total}, last=last, total=total)

    prompts = [step(4, 0, [3, 0, 2]), step(2, 3, [1, 0]), step(1, 0, [0])]
    later_steps = [step(1, 3, [3, 1, 2]), step(1, 3, [1, 2]), step(3, 2, [4]), step(2, 3, [2])]
    check(g, prompts + later_steps, flags=["--range=positions=0..1", "--range=total=1..8"])


def test_operators_that_only_the_gpu_has(check):
    """Each is held against its definition in operators that the CPU has."""
    g, plain = Graph(), Graph()
    plain.inputs, plain.constants = g.inputs, g.constants
    x, image = g.input("x", "n", "s", 8), g.input("image", "n", "s", "m", 4)

    def expect(name):
        plain.outputs.append(onnx.ValueInfoProto(name=name))

    def first(name):
        return plain.standard("Transpose", name, perm=[0, 3, 1, 2])

    def last(name):
        return plain.standard("Transpose", name, perm=[0, 2, 3, 1])

    bias, matrix = g.weights(8), g.weights(8, 8)
    g.add("BiasAdd", x, bias, x)
    expect(plain.standard("Sum", x, bias, x))
    g.add("GemmFastGelu", x, matrix, bias)
    expect(*plain.node("FastGelu", plain.standard("MatMul", x, matrix), bias))
    g.add("BiasSplitGelu", x, bias)
    left, right = plain.node("Split", plain.standard("Add", x, bias), domain="", results=2, axis=2, num_outputs=2)
    expect(plain.standard("Mul", left, plain.standard("Gelu", right)))

    kernel, scale, shift = g.weights(4, 3, 1, 2), g.weights(4), g.weights(4)
    g.add("NhwcConv", image, kernel, shift, group=2, pads=[1, 0, 1, 0])
    expect(last(plain.standard("Conv", first(image), first(kernel), shift, group=2, pads=[1, 0, 1, 0])))
    g.add("GroupNorm", g.input("planes", "n", 4, "s", "m"), scale, shift, groups=2, activation=0, channels_last=0)
    expect(plain.standard("GroupNormalization", "planes", scale, shift, num_groups=2))
    g.add("SkipGroupNorm", image, scale, shift, g.input("skip", "n", 4), scale, groups=2, activation=1, results=2)
    total = plain.standard("Sum", image, plain.standard("Unsqueeze", "skip", g.constant([1, 2])), scale)
    normed = last(plain.standard("GroupNormalization", first(total), scale, shift, num_groups=2))
    expect(*plain.node("QuickGelu", normed, alpha=1.0))
    expect(total)

    packed, packed_bias = g.input("packed", "n", "s", 2, 3, 4), g.weights(24)
    merged = g.constant([0, 0, 8])
    parts = [
        plain.standard("Reshape", plain.standard("Gather", packed, g.constant(i), axis=3), merged) for i in range(3)
    ]
    g.add("MultiHeadAttention", packed, "", "", packed_bias, num_heads=2)
    expect(*plain.node("MultiHeadAttention", *parts, packed_bias, num_heads=2))
    g.add("MultiHeadAttention", x, g.standard("Gather", packed, g.constant([1, 2]), axis=3), num_heads=2)
    expect(*plain.node("MultiHeadAttention", x, *parts[1:], num_heads=2))
    check(g, reference=plain.model(opset=21))


@pytest.fixture
def encoder():
    g = Graph()
    x, mask = g.input("x", "n", "s", 8), g.input("mask", "n", "s", dtype=np.int32)
    [attended] = g.node("Attention", x, g.weights(8, 24), g.weights(24), mask, num_heads=2)
    g.add("SkipSimplifiedLayerNormalization", attended, x, g.weights(8))
    return g


@pytest.mark.parametrize("target", ["onnx", "tensorrt-8.6"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_they_run_on_the_cpu(convert, encoder, target, precision):
    _, report = convert(encoder, f"--for={target}", f"--precision={precision}", "--verify", "--range=mask=1..1")
    assert (report["error"], report["warnings"]) == (None, [])


def test_they_stay_in_plain_onnx(convert, encoder):
    output, _ = convert(encoder)
    assert [node.domain for node in onnx.load(output).graph.node] == ["com.microsoft"] * 2


def test_lower_expands_them_if_legalize_is_skipped(convert, encoder):
    output, _ = convert(encoder, "--for=tensorrt-10.3", "--skip=legalize")
    assert {node.domain for node in onnx.load(output).graph.node} == {""}


@pytest.mark.parametrize(
    ("flags", "exit_code"),
    [(["--for=tensorrt-10.3"], 1), (["--for=tensorrt-10.3", f"--plugin={__file__}"], 0), (["--for=tidl"], 0)],
)
def test_one_without_an_expansion_needs_a_plugin_or_onnx_runtime(convert, flags, exit_code):
    g = Graph()
    g.add("Inverse", g.input("x", 2, 2))
    assert convert(g, *flags)[1]["exit"] == exit_code
