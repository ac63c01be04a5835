"""Quantized operators in all their forms, and what ONNX Runtime's quantizer writes, against ONNX Runtime."""

import itertools
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from cases import convert, run_model, worst_error
from trials import IR_VERSION, port_like

TARGETS = ["tensorrt-8.5", "tensorrt-10.3", "tensorrt-rtx"]
WARNING = "quantization-in-floats"
# A sum in another order may round to the next level.
ONE_LEVEL = 5e-3
INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(code) for code in (TensorProto.INT4, TensorProto.UINT4))
LIMITS = {np.dtype(name): (np.iinfo(name).min, np.iinfo(name).max) for name in ("i1", "u1", "i2", "u2")}
LIMITS |= {INT4: (-8, 7), UINT4: (0, 15), np.dtype("i4"): (-9999, 9999)}
I8, U8 = np.dtype("i1"), np.dtype("u1")
# Each type with a zero point that gives the grid of INT8, and with one that does not.
SYMMETRIC, ASYMMETRIC = [np.int8(0), np.uint8(128)], [np.int8(-7), np.uint8(100)]


class Graph:
    """Builds a model. An operand is a name, None, or an array for a constant."""

    def __init__(self, opset=21):
        self.graph, self.opset = helper.make_graph([], "quantized", [], []), opset
        self.random, self.inputs = np.random.default_rng(0), {}

    def input(self, *shape, values=None):
        name = f"x{len(self.inputs)}"
        array = self.inputs[name] = self.random.standard_normal(shape, "f4") if values is None else values
        self.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        )
        return name

    def __call__(self, op, *operands, results=1, **attributes):
        domain, _, op = op.rpartition(".")
        names = [f"{op}{len(self.graph.node)}_{index}" for index in range(results)]
        operands = [self.name(operand) for operand in operands]
        self.graph.node.append(helper.make_node(op, operands, names, domain=domain and "com.microsoft", **attributes))
        return names if results > 1 else names[0]

    def name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.float32(operand) if isinstance(operand, float) else np.asarray(operand)
        self.graph.initializer.append(numpy_helper.from_array(array, f"c{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def output(self, name):
        self.graph.output.add(name=name)

    def levels(self, dtype, *shape):
        return self.random.integers(*LIMITS[np.dtype(dtype)], shape, endpoint=True).astype(dtype)

    def scales(self, *shape):
        return self.random.uniform(0.01, 0.03, shape).astype("f4")

    def floats(self, *shape):
        return self.random.standard_normal(shape, "f4") / np.float32(np.sqrt(max(shape)))

    def quantized(self, zero, *shape):
        """A new input's levels, with their scale and zero point."""
        scale = self.scales()
        return self("QuantizeLinear", self.input(*shape), scale, zero), scale, zero

    def model(self):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self.graph, ir_version=IR_VERSION, opset_imports=opsets)
        results = run_model(model.SerializeToString(), self.inputs)
        for port in model.graph.output:
            port.CopyFrom(port_like(port.name, results[port.name]))
        return model


@pytest.fixture
def check(kiln, tmp_path):
    """Gives the converted model's operators and the codes of the warnings."""

    def check(model, inputs, target, *flags, tolerance=1e-5):
        source, output = tmp_path / "in.onnx", tmp_path / "out.onnx"
        onnx.save(model, source)
        report = convert(kiln, source, output, "--no-cache", f"--for={target}", *flags)
        assert report["error"] is None
        result = onnx.load(output)
        onnx.checker.check_model(result, full_check=True)
        actual, expected = run_model(output, inputs), run_model(source, inputs)
        for name, right in expected.items():
            assert worst_error({name: actual[name]}, {name: right}) <= tolerance, name
        return Counter(node.op_type for node in result.graph.node), [found["code"] for found in report["warnings"]]

    return check


def pairs(g):
    x = g.input(4, 6, 10)
    layouts = [((), {}), ((1,), {}), ((6,), {}), ((10,), {"axis": -1}), ((4, 2, 10), {"block_size": 3})]
    layouts += [((4, 6, 3), {"axis": 2, "block_size": 4}), ((4, 6, 10), {"axis": 0, "block_size": 1})]
    for dtype, (shape, attributes) in itertools.product(["i1", "u1", "i2", "u2", INT4, UINT4], layouts):
        middle = (sum(LIMITS[np.dtype(dtype)]) + 1) // 2
        for zero in (np.full(shape, middle).astype(dtype), g.levels(dtype, *shape)):
            grid = g.scales(*shape), zero
            g.output(g("DequantizeLinear", g("QuantizeLinear", x, *grid, **attributes), *grid, **attributes))
    computed = g("Div", g("ReduceMax", x, keepdims=0), 100.0)
    for scale, zero in [(0.01, None), (0.01, np.uint8(0)), (-0.01, np.int8(0)), (computed, np.int8(0))]:
        g.output(g("DequantizeLinear", g("QuantizeLinear", x, scale, zero), scale, zero))
    half, ties = np.float16(0.03), g("Round", g("Mul", x, 9.0))
    for zero in SYMMETRIC + ASYMMETRIC:
        g.output(g("DequantizeLinear", g("QuantizeLinear", ties, 2.0, zero), 0.5, zero))
        g.output(g("DequantizeLinear", g("QuantizeLinear", g("Cast", x, to=10), half, zero), half, zero))
        g.output(g("DequantizeLinear", g("QuantizeLinear", computed, 0.01, zero), 0.01, zero))
        g.output(g("QuantizeLinear", x, 0.01, zero))
        g.output(g("Cast", g("QuantizeLinear", x, 0.02, zero), to=1))
        g.output(g("DequantizeLinear", g.input(values=g.levels(zero.dtype, 3, 4)), 0.5, zero))


def weights(g):
    for dtype, (rows, columns) in itertools.product(["i1", "u1", "i2", "i4", INT4, UINT4], [(6, 5), (80, 64)]):
        x, stored = g.input(2, rows), g.name(g.levels(dtype, rows, columns))
        middle = (sum(LIMITS[np.dtype(dtype)]) + 1) // 2
        layouts = [((), {}), ((columns,), {})]
        if dtype != "i4":
            layouts += [((-(-rows // block), columns), {"axis": 0, "block_size": block}) for block in (2, 32)]
        for shape, attributes in layouts:
            zeros = [np.full(shape, middle).astype(dtype)] + [g.levels(dtype, *shape)] * (dtype != "i4")
            signed = g.scales(*shape) * g.random.integers(-1, 2, shape).astype("f4")
            for scale, zero in [*((g.scales(*shape), zero) for zero in zeros), (signed, zeros[0])]:
                g.output(g("MatMul", x, g("DequantizeLinear", stored, scale, zero, **attributes)))
    ids = g.input(values=np.int32([[0, 79], [-1, 5]]))
    for zero in SYMMETRIC + ASYMMETRIC:
        table = g.levels(zero.dtype, 80, 64)
        g.output(g("DequantizeLinear", g("Gather", table, ids), 0.5, zero))
        g.output(g("MatMul", g.input(2, 80), g("Cast", table, to=1)))
        g.output(g("Cast", g("Gather", table, ids), to=1))


def moves(g, zeros=SYMMETRIC + ASYMMETRIC):
    for zero in zeros:
        q, *grid = g.quantized(zero, 1, 2, 4, 4)
        pads = [0, 0, 1, 0, 0, 0, 0, 2]
        moved = [
            g("Transpose", g("Reshape", q, [4, 8])),
            g("MaxPool", q, kernel_shape=[2, 2], pads=[1, 1, 0, 0]),
            g("Gather", q, [3, 0], axis=2),
            g("Concat", q, g.quantized(zero, 1, 1, 4, 4)[0], g.levels(zero.dtype, 1, 3, 4, 4), axis=1),
            g("Split", q, [1, 3], axis=3, results=2)[1],
            g("Pad", q, pads),
            g("Pad", q, pads, zero),
            g("Resize", q, None, np.float32([1, 1, 2, 2])),
        ]
        for levels in moved:
            g.output(g("DequantizeLinear", levels, *grid))


def integer_products(g):
    for dtype in (I8, U8):
        q, _, zero = g("DynamicQuantizeLinear", g.input(2, 3, 40), results=3)
        for shape, zeros in [((40, 5), None), ((40, 5), ()), ((40, 120), (120,)), ((2, 40, 5), ()), ((40,), ())]:
            weight_zero = None if zeros is None else g.levels(dtype, *zeros)
            # Without VNNI, ONNX Runtime's sums of UINT8 times INT8 saturate in pairs unless the weights have 7 bits.
            g.output(g("MatMulInteger", q, g.levels(dtype, *shape) // 2, zero, weight_zero))
    for x in (np.zeros((2, 3), "f4"), -g.scales(2, 3), g.scales(2, 3)):
        g.output(g("DequantizeLinear", *g("DynamicQuantizeLinear", g.input(values=x), results=3)))
    q, _, zero = g("DynamicQuantizeLinear", g.input(1, 4, 6, 6), results=3)
    g.output(g("ConvInteger", q, g.levels(U8, 6, 2, 3, 3), zero, np.uint8(9), group=2, pads=[1, 0, 2, 1]))
    g.output(g("ConvInteger", q, g.levels(U8, 6, 4, 2, 2), strides=[2, 1], dilations=[1, 2]))


def long_sums(g):
    """Each passes 2^24, where FLOAT32 would lose the last bits."""
    for depth, zero in itertools.product([600, 9000], [np.uint8(0), np.uint8(255)]):
        x, stored = (g.levels(U8, *shape) // 4 + (0 if zero else 192) for shape in [(2, depth), (depth, 3)])
        g.output(g("MatMulInteger", g.input(values=x), stored, zero, zero))
        g.output(g("MatMulInteger", g.input(values=x), g.input(values=stored), zero))
        g.output(g("ConvInteger", g.input(values=x[..., None]), stored.T[..., None], zero, zero))


def layers(g, zeros=SYMMETRIC + ASYMMETRIC):
    for zero, channels in itertools.product(zeros, [(), (8,)]):
        result = 0.09, zero

        def weights(*shape, zero=zero, channels=channels):
            return g.levels(zero.dtype, *shape), g.scales(*channels) / 9, np.full(channels, zero)

        image, rows, bias = g.quantized(zero, 2, 4, 5, 5), g.quantized(zero, 3, 12), g.levels("i4", 8)
        last = g.quantized(zero, 2, 5, 5, 4)
        for levels in [
            g("QLinearConv", *image, *weights(8, 2, 3, 3), *result, bias, group=2, pads=[1, 1, 0, 1]),
            g("ms.QLinearConv", *last, *weights(8, 4, 2, 2), *result, channels_last=1),
            g("QLinearMatMul", *rows, *weights(12, 8), *result),
            g("ms.QGemm", *rows, *weights(8, 12), bias, *result, transB=1, alpha=0.5),
        ]:
            g.output(g("DequantizeLinear", levels, *result))
        g.output(g("ms.QGemm", *g.quantized(zero, 12, 3), *weights(12, 8), bias, transA=1))


def microsoft_operators(g, zeros=SYMMETRIC + ASYMMETRIC):
    for zero in zeros:
        x, other, result = g.quantized(zero, 2, 3, 5, 4), g.quantized(zero, 2, 3, 5, 4), (0.0317, zero)
        for levels in [
            g("ms.QLinearAdd", *x, g.levels(zero.dtype, 4), 0.01, zero, *result),
            g("ms.QLinearMul", *x, *other, *result),
            g("ms.QLinearSigmoid", *x, *result),
            g("ms.QLinearLeakyRelu", *x, *result, alpha=0.3),
            g("ms.QLinearConcat", *result, *x, *other, axis=-2),
            g("ms.QLinearWhere", g("Less", g.input(2, 3, 5, 4), 0.0), *x, *other, *result),
            g("ms.QLinearAveragePool", *x, *result, kernel_shape=[3, 2], pads=[1, 0, 1, 0]),
            g("ms.QLinearAveragePool", *x, *result, kernel_shape=[2, 2], count_include_pad=1, channels_last=1),
            *(g("ms.QLinearGlobalAveragePool", *x, *result, channels_last=last) for last in (0, 1)),
            *(g("ms.QLinearSoftmax", *x, *result, axis=1, opset=opset) for opset in (11, 13)),
            g("ms.QLinearSoftmax", *x, *result, opset=11),
            g("ms.NhwcMaxPool", x[0], kernel_shape=[2, 2]),
            g("ms.QuantizeLinear", g.input(2, 3), *result),
        ]:
            g.output(g("ms.DequantizeLinear", levels, *result))


def dynamic_products(g):
    for channels, bias in itertools.product([(), (6,)], [None, g.floats(6)]):
        stored, scale, zero = g.levels(U8, 12, 6), g.scales(*channels), g.levels(U8, *channels)
        g.output(g("ms.DynamicQuantizeMatMul", g.input(2, 3, 12), stored, scale, zero, bias))
        q, x_scale, x_zero = g("DynamicQuantizeLinear", g.input(3, 12), results=3)
        g.output(g("ms.MatMulIntegerToFloat", q, stored, x_scale, scale, x_zero, zero, bias))


def blocks(g):
    for bits, (depth, columns) in itertools.product([2, 4, 8], [(40, 5), (96, 48)]):
        count, sizes = -(-depth // 16), {"K": depth, "N": columns, "bits": bits, "block_size": 16}
        x, stored = g.input(2, 3, depth), g.levels(U8, columns, count, 2 * bits)
        scales, packed = g.scales(columns * count) - 0.02, g.levels(U8, columns, -(-count * bits // 8))
        order = g.random.integers(0, count, depth).astype("i4")
        further = [[], [packed], [None, None, g.floats(columns)]]
        further += [[g.scales(columns, count) * 300], [None, order]] * (bits == 4 and depth == 96)
        for operands in further:
            g.output(g("ms.MatMulNBits", x, stored, scales, *operands, **sizes))
    ids = g.input(values=np.int32([[0, 69], [-70, 70]]))
    for bits, has_zeros in itertools.product([4, 8], [False, True]):
        zeros = [g.levels(U8, 70, -(-5 * bits // 8))] * has_zeros
        table = g.levels(U8, 70, 10 * bits)
        g.output(g("ms.GatherBlockQuantized", table, ids, g.scales(70, 5), *zeros, bits=bits, block_size=16))
    for dtype in (INT4, UINT4):
        table, grid = g.levels(dtype, 20, 70), (g.scales(2, 70), g.levels(dtype, 2, 70))
        g.output(g("ms.GatherBlockQuantized", table, ids, *grid, block_size=16, gather_axis=1, quantize_axis=0))


def fused_transformer(g):
    ids, mask = g.input(values=np.int32([[1, 5, 2], [0, 3, 3]])), g.input(values=np.int32([[1, 1, 0], [1, 1, 1]]))
    tables = [g.levels(U8, *shape) for shape in [(6, 8), (4, 8), (6, 8), (8,), (8,)]]
    grids = [g.scales() for _ in tables] + [g.levels(U8) for _ in tables]
    x, lengths = g("ms.QEmbedLayerNormalization", ids, ids, *tables, mask, *grids, results=2)
    g.output(x)
    q, scale, zero = g("DynamicQuantizeLinear", g.input(2, 3, 8), results=3)
    for index, is_causal in [(None, 0), (lengths, 0), (mask, 1)]:
        operands = g.levels(U8, 8, 24), g.floats(24), scale, g.scales(24) / 9, index, zero, g.levels(U8, 24)
        g.output(g("ms.QAttention", q, *operands, num_heads=2, unidirectional=is_causal))


SWEEPS = [pairs, weights, moves, integer_products, long_sums, layers]
SWEEPS += [microsoft_operators, dynamic_products, blocks, fused_transformer]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("sweep", SWEEPS)
def test_every_form_keeps_its_values(check, sweep, target):
    sweep(g := Graph())
    _, warnings = check(g.model(), g.inputs, target)
    assert warnings.count(WARNING) == 1


@pytest.mark.parametrize("sweep", [moves, layers, microsoft_operators])
def test_the_grid_of_int8_stays_in_int8(check, sweep):
    sweep(g := Graph(), SYMMETRIC)
    operators, warnings = check(g.model(), g.inputs, "tensorrt-8.5")
    assert not warnings and not operators["Round"] and operators["QuantizeLinear"]


def test_verify_runs_the_quantized_operators(check):
    """ONNX Runtime vouches for the converted model, and --verify holds kiln's run of the original against it."""
    g = Graph()
    for zero in ASYMMETRIC:
        grid, filters = (0.09, zero), (g.levels(zero.dtype, 3, 2, 2, 2), g.scales(3) / 9, np.full(3, zero))
        g.output(g("QLinearConv", *g.quantized(zero, 1, 2, 4, 4), *filters, *grid, g.levels("i4", 3), pads=[1] * 4))
        g.output(g("QLinearMatMul", *g.quantized(zero, 2, 5), g.levels(zero.dtype, 5, 3), *filters[1:], *grid))
    q, _, zero = g("DynamicQuantizeLinear", g.input(2, 600, 1), results=3)
    g.output(g("ConvInteger", q, g.levels(U8, 3, 600, 1), zero))
    g.output(g("MatMulInteger", g.input(values=g.levels(U8, 2, 600)), g.levels(U8, 600, 3), None, g.levels(U8, 3)))
    g.output(g("DequantizeLinear", g.levels(UINT4, 2, 5), g.scales(2, 3), g.levels(UINT4, 2, 3), block_size=2))
    _, warnings = check(g.model(), g.inputs, "tensorrt-rtx", "--verify")
    assert warnings == [WARNING]


def test_tidl_gets_standard_operators(check):
    microsoft_operators(g := Graph(opset=17))
    operators, _ = check(g.model(), g.inputs, "tidl")
    assert not any(name.startswith("QLinear") for name in operators)


@pytest.mark.parametrize("target, is_native", [("tensorrt-10.3", False), ("tensorrt-rtx", True)])
def test_weights_of_4_bits_keep_their_size(check, tmp_path, target, is_native):
    """ONNX Runtime's symmetric quantizer writes scales of both signs, and only RTX takes those."""
    g, sizes = Graph(opset=17), {"K": 256, "N": 256, "block_size": 32}
    g.output(g("ms.MatMulNBits", g.input(2, 256), g.levels(U8, 256, 8, 16), g.scales(256, 8) - 0.02, **sizes))
    _, warnings = check(g.model(), g.inputs, target)
    assert warnings == ([] if is_native else [WARNING])
    assert (tmp_path / "out.onnx").stat().st_size < 1.1 * g.model().ByteSize()


def cnn(g):
    x = g("Relu", g("Conv", g.input(2, 3, 12, 12), g.floats(32, 3, 3, 3), g.floats(32), pads=[1] * 4))
    x = g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = g("Conv", x, g.floats(32, 32, 3, 3) / 3, g.floats(32), pads=[1] * 4)
    x = g("Concat", g("Add", x, y), g("Mul", y, g("Sigmoid", y)), axis=1)
    x = g("Flatten", g("GlobalAveragePool", g("LeakyRelu", x)))
    g.output(g("Gemm", x, g.floats(100, 64), g.floats(100), transB=1))


def transformer(g):
    def linear(x, *shape):
        return g("Add", g("MatMul", x, g.floats(*shape)), g.floats(shape[1]))

    def heads(x, *perm):
        return g("Transpose", g("Reshape", linear(x, 96, 96), [0, 0, 2, 48]), perm=perm)

    x = g("Gather", g.floats(100, 96) * 9, g.input(values=g.random.integers(0, 100, (2, 7))))
    scores = g("Softmax", g("Mul", g("MatMul", heads(x, 0, 2, 1, 3), heads(x, 0, 2, 3, 1)), 0.14))
    mixed = g("Reshape", g("Transpose", g("MatMul", scores, heads(x, 0, 2, 1, 3)), perm=[0, 2, 1, 3]), [0, 0, 96])
    x = g("LayerNormalization", g("Add", x, mixed), 1 + g.floats(96), g.floats(96))
    g.output(linear(g("Relu", linear(x, 96, 128)), 128, 96))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized(network, form, folder):
    """The model that ONNX Runtime's quantizer makes of a network, and inputs for it."""
    network(g := Graph(opset=17))
    source, output, types = folder / "float.onnx", folder / "quantized.onnx", quantization.QuantType
    onnx.save(g.model(), source)
    symmetric = {"per_channel": True, "extra_options": {"ActivationSymmetric": True}}
    operators = {"quant_format": quantization.QuantFormat.QOperator, "reduce_range": True}
    options = {
        "asymmetric": {},
        "symmetric": symmetric,
        "operators": operators | {"activation_type": types.QUInt8},
        "symmetric operators": operators | symmetric,
    }
    if form == "dynamic":
        quantization.quantize_dynamic(source, output, weight_type=types.QUInt8)
    else:
        quantization.quantize_static(source, output, Samples(g.inputs), **options[form])
    return onnx.load(output), g.inputs


FORMS = ["asymmetric", "symmetric", "operators", "symmetric operators", "dynamic"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("network", [cnn, transformer])
def test_what_the_quantizer_writes(check, tmp_path, network, form):
    model, inputs = quantized(network, form, tmp_path)
    flags = ["--range=x0=0..99"] if network is transformer else []
    operators, warnings = check(model, inputs, "tensorrt-rtx", *flags, tolerance=ONE_LEVEL)
    assert (WARNING in warnings) == bool(operators["Round"])
    assert (tmp_path / "out.onnx").stat().st_size < 1.25 * model.ByteSize() + 2**15


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("form", ["asymmetric", "operators", "dynamic"])
def test_levels_and_their_sums_are_never_halved(check, tmp_path, form, precision):
    model, inputs = quantized(cnn, form, tmp_path)
    operators, warnings = check(model, inputs, "tensorrt-rtx", f"--precision={precision}", tolerance=ONE_LEVEL)
    assert warnings == [WARNING]
    assert operators["Round"] and not operators["Cast"]
