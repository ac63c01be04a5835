"""Integers in the types and operators that TensorRT lacks, held to the last bit against ONNX Runtime."""

import re
from ast import literal_eval

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from cases import run_model
from trials import Refused, Trial, all_nodes, model_of

SHAPE = (6, 8)
RELEASES = ("tensorrt-8.5", "tensorrt-rtx")
LACKING = {getattr(onnx.TensorProto, name) for name in ("UINT8", "INT16", "UINT16", "UINT32", "UINT64")}


def whole(dtype):
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


class Sweep:
    """One model of many formulas, each with the results `y` and `y1`, and the temporaries `t` and `t1`.

    They read the inputs, given as their type and range. A constant is written in backticks, with its type
    and a colon in front unless it is INT64.
    """

    def __init__(self, formulas, opset=21, **inputs):
        self.formulas, self.inputs, constants = formulas, inputs, []

        def constant(match):
            dtype, _, value = match[1].rpartition(":")
            array = np.array(literal_eval(value), dtype or np.int64)
            constants.append(onnx.numpy_helper.from_array(array, f"constant{len(constants)}"))
            return constants[-1].name

        nodes = " ".join(re.sub(r"\b([yt]\d?)\b", rf"\1_{index}", text) for index, text in enumerate(formulas))
        ports = ", ".join(
            f"{dtype.replace('float32', 'float')}{list(SHAPE)} {name}" for name, (dtype, _) in inputs.items()
        )
        graph = onnx.parser.parse_graph(f"sweep ({ports}) => () {{ {re.sub('`(.*?)`', constant, nodes)} }}")
        graph.initializer.extend(constants)
        names = [name for node in graph.node for name in node.output if name.startswith("y")]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        self.model = onnx.shape_inference.infer_shapes(model_of(graph, opset), strict_mode=True)
        self.flags = [f"--range={name}={lo}..{hi}" for name, (dtype, (lo, hi)) in inputs.items() if "int" in dtype]
        short = (onnx.TensorProto.INT16, onnx.TensorProto.UINT16)
        ports = [*self.model.graph.input, *self.model.graph.output]
        self.flags += [f"--io-type={port.name}=int32" for port in ports if port.type.tensor_type.elem_type in short]

    def sample(self, seed):
        """Half of the elements are at or near the ends of their range, its middle, or 0."""
        generator, arrays = np.random.default_rng(seed), {}
        for name, (dtype, (lo, hi)) in self.inputs.items():
            if "float" in dtype:
                arrays[name] = generator.uniform(lo, hi, SHAPE).astype(dtype)
                continue
            edges = [min(max(edge + step, lo), hi) for edge in (lo, hi, 0, (lo + hi) // 2) for step in range(-2, 3)]
            anywhere = generator.integers(lo, hi, SHAPE, dtype, endpoint=True)
            arrays[name] = np.where(
                generator.random(SHAPE) < 0.5, anywhere, generator.choice(np.array(edges, dtype), SHAPE)
            )
        return arrays

    def expected(self, inputs):
        """ONNX's own evaluator steps in for the types and opsets that ONNX Runtime lacks."""
        try:
            return run_model(self.model.SerializeToString(), inputs)
        except Exception as error:
            if not any(words in str(error) for words in ("NOT_IMPLEMENTED", "under development")):
                raise
        evaluator = ReferenceEvaluator(self.model)
        return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))

    def check(self, kiln, target):
        result = Trial(self.model, {}).converted(kiln, f"--for={target}", *self.flags)
        if target != "tidl":
            assert not types_inside(result) & LACKING
        result.opset_import[0].version = min(result.opset_import[0].version, 21)
        for inputs in map(self.sample, range(3)):
            actual = run_model(result.SerializeToString(), inputs)
            for name, right in self.expected(inputs).items():
                formula = self.formulas[int(name.split("_")[1])]
                np.testing.assert_array_equal(actual[name].astype(object), right.astype(object), formula)
                assert actual[name].shape == right.shape, formula
                assert actual[name].dtype == right.dtype or right.dtype.itemsize > 1, formula
        return result


def types_inside(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    bodies = [attribute.g for node in all_nodes(graph.node) for attribute in node.attribute]
    inner = [port for body in bodies for port in [*body.input, *body.output, *body.value_info]]
    return {port.type.tensor_type.elem_type for port in [*graph.value_info, *inner]}


def code(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def moves(dtype):
    return [
        "y = Transpose(a)",
        "y = Concat<axis=1>(a, b)",
        "t, y = Split<axis=1>(a, `[3, 5]`)",
        "t = Slice(a, `[1]`, `[4]`) y = Reshape(t, `[-1]`)",
        f"t = Less(a, b) t1 = Cast<to=6>(t) y = Gather(`{dtype}:[7, {whole(dtype)[1]}]`, t1)",
        f"y = Pad(a, `[1, 0, 0, 2]`, `{dtype}:{whole(dtype)[1]}`)",
        "t = Less(a, b) y = Where(t, a, b)",
        "t = Shape(a) y = Expand(b, t)",
    ]


def arithmetic(dtype):
    return [
        *(f"y = {op}(a, b)" for op in ("Add", "Sub", "Mul", "Min", "Equal", "Less", "GreaterOrEqual")),
        *(f"y = {op}(a)" for op in ("Abs", "Sign", "BitwiseNot", "ArgMax", "ArgMin<axis=1>")),
        *(f"t = Max(b, `{dtype}:1`) y = {op}(a, t)" for op in ("Div", "Mod")),
        *(f"y = Bitwise{op}(a, b)" for op in ("And", "Or", "Xor")),
        "y = Max(a, b, a)",
        f"y = Clip(a, `{dtype}:3`, `{dtype}:{whole(dtype)[1] - 9}`)",
        "t = Mul(a, b) t1 = Sub(t, a) y = Greater(t1, b)",
        "y, y1 = TopK(a, `[3]`)",
        *(f"y = Cast<to={code(to)}>(a)" for to in ("bool", "float32", "uint8", "int16", "int32")),
    ]


def inside(dtype, formulas):
    """The same formulas on the bits of signed inputs, with results that are signed again."""
    signed = dtype.removeprefix("u")
    casts = f"t8 = Cast<to={code(dtype)}>(a) t9 = Cast<to={code(dtype)}>(b)"
    formulas = [re.sub(r"\by\b", "t7", re.sub(r"\bb\b", "t9", re.sub(r"\ba\b", "t8", text))) for text in formulas]
    ends = [f"y = Cast<to={1 if 'to=1>' in text else code(signed)}>(t7)" for text in formulas]
    inputs = dict.fromkeys("ab", (signed, whole(signed)))
    return Sweep([f"{casts} {text} {end}" for text, end in zip(formulas, ends, strict=True)], **inputs)


@pytest.mark.parametrize("target", RELEASES)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_short_integers(kiln, target, dtype):
    formulas = moves(dtype) + arithmetic(dtype)
    if dtype.endswith("8"):
        image = "t = Reshape(a, `[1, 1, 6, 8]`)"
        formulas += [
            f"{image} y = MaxPool<kernel_shape=[2, 3], pads=[1, 0, 0, 1]>(t)",
            f"{image} y = Resize(t, , `float32:[1, 1, 2, 0.5]`)",
            "t = Reshape(a, `[1, 4, 3, 4]`) y = DepthToSpace<blocksize=2>(t)",
            "y = ReduceMax(a, `[1]`) y1 = ReduceMin(a)",
        ]
    Sweep(formulas, a=(dtype, whole(dtype)), b=(dtype, whole(dtype))).check(kiln, target)


@pytest.mark.parametrize(
    ("target", "dtype"), [*((target, "uint32") for target in RELEASES), ("tensorrt-rtx", "uint64")]
)
def test_unsigned_integers_that_fill_their_type(kiln, target, dtype):
    shifts = [
        f't = Mod(b, `{dtype}:70`) y = BitShift<direction="{direction}">(a, t)' for direction in ("LEFT", "RIGHT")
    ]
    inside(dtype, moves(dtype) + arithmetic(dtype) + shifts).check(kiln, target)


def test_uint64_needs_int64_or_a_range(kiln):
    formulas = ["t = Cast<to=13>(a) t1 = Div(t, `uint64:3`) y = Cast<to=1>(t1)"]
    Sweep(formulas, a=("int32", (0, 2**31 - 1))).check(kiln, "tensorrt-8.5")
    with pytest.raises(Refused, match="on uint64"):
        Sweep(formulas, a=("int32", (-1, 9))).check(kiln, "tensorrt-8.5")


@pytest.mark.parametrize("target", RELEASES)
def test_casts_wrap_around(kiln, target):
    types = ("uint8", "int8", "uint16", "int16", "uint32")
    formulas = [f"t = Cast<to={code(to)}>({x}) y = Cast<to=1>(t)" for to in types for x in "abf"]
    formulas += [
        "y = Cast<to=2>(a) y1 = Cast<to=3>(b)",
        "t = Less(a, a) y = Cast<to=2>(t)",
        "t = Cast<to=2>(a) t1 = Cast<to=5>(t) y = Cast<to=6>(t1)",
        "t = Cast<to=12>(g) y = Cast<to=1>(t)",
        "t = Mod(a, `int32:2`) t1 = Gather(`int8:[[-128, 5], [127, 0]]`, t) t2 = Transpose(t1) y = Cast<to=1>(t2)",
        "t = Shape(a) t1 = ConstantOfShape<value=uint8[1] {200}>(t) t2 = Cast<to=2>(a) y = Add(t1, t2)",
    ]
    floats = {"f": ("float32", (0, 127)), "g": ("float32", (0, 4.2e9))}
    Sweep(formulas, a=("int32", whole("int32")), b=("int64", (-70000, 70000)), **floats).check(kiln, target)


@pytest.mark.parametrize("target", RELEASES)
def test_bytes_in_branches_and_loops(kiln, target):
    branch = "() => (uint8[6, 8] {0}) {{ {0} = {1}(a, b) }}".format
    body = """(int64 i, bool go, uint8[6, 8] sum) => (bool on, uint8[6, 8] next, uint8[6, 8] item) {
        on = Identity(go) next = Add(sum, b) item = Mul(next, a)
    }"""
    condition = "t = Gather(a, `0`) t1 = Gather(t, `0`) t2 = Less(t1, `uint8:100`)"
    formulas = [
        f"{condition} y = If<then_branch=g {branch('p', 'Add')}, else_branch=h {branch('q', 'Sub')}>(t2)",
        f"t, t1 = Loop<body=body {body}>(`3`, `bool:True`, a) y = Sub(t, b) y1 = Reshape(t1, `[3, 48]`)",
    ]
    Sweep(formulas, a=("uint8", (0, 255)), b=("uint8", (0, 255))).check(kiln, target)


BIT_RANGES = [
    ("int32", (0, 1), (0, 1)),
    ("int32", (0, 300), (-9, 9)),
    ("int32", (-300, 5), (-1, 0)),
    ("int32", whole("int32"), whole("int32")),
    ("int64", whole("int64"), whole("int64")),
]


@pytest.mark.parametrize(("dtype", "a", "b"), BIT_RANGES)
def test_bitwise_operators(kiln, dtype, a, b):
    masks = [0, 1, 15, 0xF0, 0x55555555, -1, -256, *whole(dtype), [1, 2, 4, 8, -16, 32, 64, 0], [[[6]]]]
    others = ["b", *(f"`{dtype}:{mask}`" for mask in masks)]
    formulas = [f"y = Bitwise{op}({other}, a)" for op in ("And", "Or", "Xor") for other in others]
    sweep = Sweep([*formulas, "y = BitwiseNot(a)"], a=(dtype, a), b=(dtype, b))
    sweep.check(kiln, "tensorrt-rtx" if dtype == "int64" else "tensorrt-8.6")


@pytest.mark.parametrize(
    ("target", "dtype", "a"),
    [
        ("tidl", "int32", whole("int32")),
        ("tensorrt-rtx", "int64", whole("int64")),
        ("tensorrt-rtx", "int8", whole("int8")),
    ],
)
def test_shifts_of_signed_integers(kiln, target, dtype, a):
    places = ["b", *(f"`{dtype}:{count}`" for count in (-1, 0, 1, 7, 30, 31, 32, 62, 63, 64))]
    formulas = [f'y = BitShift<direction="{direction}">(a, {n})' for direction in ("LEFT", "RIGHT") for n in places]
    Sweep(formulas, opset=28, a=(dtype, a), b=(dtype, (-3, 66))).check(kiln, target)


@pytest.mark.parametrize("target", ["tensorrt-8.5", "tensorrt-10.3", "tensorrt-rtx"])
def test_powers(kiln, target):
    exponents = ["b", "`int32:3`", "`0`", "`[0, 1, 2, 3, 4, 5, 6, 7]`", "`float32:[3, 2, 1, 0, 5, 6, 7, 8]`"]
    formulas = [f"y = Pow(a, {exponent})" for exponent in exponents]
    formulas += [
        "t = Sign(a) y = Pow(t, `[100, 101, 1000, 31, 32, 63, 64, 2147483647]`)",
        "t = BitwiseOr(a, `int32:1`) t1 = Neg(b) y = Pow(t, t1)",
        "y = Pow(c, `float32:0.5`)",
        "t = Mul(a, a) y = Pow(t, `float32:0.5`) y1 = ReduceL2(a, `[1]`)",
        "t = Cast<to=10>(a) y = Pow(t, `float32:2`) y1 = Pow(t, `3`)",
    ]
    Sweep(formulas, a=("int32", (-10, 10)), b=("int64", (0, 9)), c=("int32", (0, 2**31 - 1))).check(kiln, target)


@pytest.mark.parametrize("target", RELEASES)
def test_layers_of_integers(kiln, target):
    formulas = [
        "y = Gemm<transB=1>(a, b)",
        "y = Gemm<transA=1, alpha=2.0, beta=-3.0>(a, b, `int32:[1, 2, 3, 4, 5, 6, 7, 8]`)",
        "y = PRelu(a, b)",
        "y = Resize(a, , `float32:[2, 0.5]`) y1 = Resize(c, , `float32:[0.5, 3]`)",
    ]
    Sweep(formulas, a=("int32", (-99, 99)), b=("int32", (-9, 9)), c=("int32", whole("int32"))).check(kiln, target)


@pytest.mark.parametrize("target", ["tensorrt-8.5", "tensorrt-8.6"])
@pytest.mark.parametrize("ends", [whole("int32"), (2**30, 2**30 + 2000)])
def test_ranking_of_large_integers(kiln, target, ends):
    formulas = [
        f"y = {op}<axis={axis}, select_last_index={axis % 2}>(a)" for op in ("ArgMax", "ArgMin") for axis in (0, -1)
    ]
    formulas += [f"y, y1 = TopK<axis={axis}, largest={largest}>(a, `[4]`)" for axis in (0, -1) for largest in (0, 1)]
    result = Sweep(formulas, a=("int32", ends)).check(kiln, target)
    assert not any(node.op_type.startswith(("Arg", "Top")) and node.input[0] == "a" for node in result.graph.node)


@pytest.mark.parametrize("target", RELEASES)
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_large_tables_of_bytes(kiln, target, dtype):
    table = f"`{dtype}:{[[row % 100, 127] for row in range(40000)]}`"
    formula = f"t = Gather({table}, a) t1 = Transpose(t) y = Cast<to=1>(t1) y1 = Add(t1, t1)"
    Sweep([formula], a=("int32", (0, 39999))).check(kiln, target)


@pytest.mark.parametrize("target", RELEASES)
def test_relative_positions_in_logarithmic_buckets(kiln, target):
    """As DeBERTa-v2 has them."""
    formula = """
        t = Sub(a, b) t1 = Abs(t) t2 = Less(t1, `8`) t3 = Where(t2, `7`, t1) t4 = Cast<to=1>(t3) t5 = Log(t4)
        t6 = Ceil(t5) t7 = Sign(t) t8 = Cast<to=7>(t6) t9 = Mul(t8, t7) far = Where(t2, t, t9)
        y = Clip(far, `-6`, `6`)
    """
    Sweep([formula], a=("int64", (0, 511)), b=("int64", (0, 511))).check(kiln, target)


@pytest.mark.parametrize("bounds", [(0, 4095), (-(2**20), 2**20)])
def test_shifts_of_int64_as_pytorch_spells_them(kiln, bounds):
    right = 't = Cast<to=13>(x) t1 = BitShift<direction="RIGHT">(t, {}) t2 = Cast<to=7>(t1) '
    signed = "t3 = BitwiseOr(t1, {}) t4 = Cast<to=7>(t3) t5 = Less(x, `0`) y = Where(t5, t4, t2)"
    vacated = f't6 = Cast<to=13>(n) t7 = BitShift<direction="RIGHT">(`uint64:{2**64 - 1}`, t6) t8 = BitwiseNot(t7) '
    formulas = [
        right.format("`uint64:4`") + signed.format(f"`uint64:{15 << 60}`"),
        vacated + right.format("t6") + signed.format("t8"),
        right.format("`uint64:3`") + "y = BitwiseAnd(t2, `255`)",
        't = Cast<to=13>(x) t1 = BitShift<direction="LEFT">(t, `uint64:5`) y = Cast<to=7>(t1)',
    ]
    result = Sweep(formulas, x=("int64", bounds), n=("int64", (0, 30))).check(kiln, "tensorrt-8.5")
    assert "BitShift" not in {node.op_type for node in result.graph.node}
