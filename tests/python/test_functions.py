"""Folded elementwise functions against their definitions, which mpmath computes with digits to spare.

A product may magnify any result, so the error is held relative to each element, however small that is.
"""

import mpmath as mp
import numpy as np
import onnx
import pytest

from cases import convert

FLOAT32 = np.finfo(np.float32)
MAGNITUDES = [1e-40, 1e-30, 1e-12, 1e-6, 3e-4, 0.02, 0.3, 1 - 2**-24, 1, 1 + 2**-23, np.pi / 2, 2.4999, 2.9999, np.pi]
MAGNITUDES += [4.5, 6, 9.5, 13, 20, 50, 87, 88.7, 89.2, 100, 800, 1e4, 1e10, 1e20, 3e38]
ARGUMENTS = np.float32([0, *MAGNITUDES, *np.negative(MAGNITUDES)])


def stored(value):
    """A float attribute has 32 bits."""
    return float(np.float32(value))


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log(1 + mp.exp(x))


def elu(x, alpha):
    return x if x > 0 else alpha * (mp.exp(x) - 1)


def gelu(x):
    return x / 2 * (1 + mp.erf(x / mp.sqrt(2)))


def gelu_by_tanh(x):
    return x / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3)))


def clip(x):
    return min(max(x, 0), 1)


SAME_NAME = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Sin Sinh Sqrt Tan Tanh"
FUNCTIONS = {
    **{name: getattr(mp, name.lower()) for name in SAME_NAME.split()},
    "Celu": lambda x: elu(x, 1),
    "Celu <alpha = 2.5>": lambda x: 2.5 * elu(x / 2.5, 1),
    "Elu": lambda x: elu(x, 1),
    "Elu <alpha = 0.25>": lambda x: elu(x, 0.25),
    "Gelu": gelu,
    'Gelu <approximate = "tanh">': gelu_by_tanh,
    "HardSigmoid": lambda x: clip(stored(0.2) * x + 0.5),
    "HardSigmoid <alpha = 0.3, beta = 0.0>": lambda x: clip(stored(0.3) * x),
    "HardSwish": lambda x: x * clip(x / 6 + 0.5),
    "LeakyRelu": lambda x: x if x > 0 else stored(0.01) * x,
    "Mish": lambda x: x * mp.tanh(softplus(x)),
    "Reciprocal": lambda x: 1 / x if x else mp.inf,
    "Selu": lambda x: stored(1.05070102) * elu(x, stored(1.67326319)),
    "Selu <alpha = 2.0, gamma = 0.5>": lambda x: 0.5 * elu(x, 2),
    "Shrink <bias = 1.0>": lambda x: x - mp.sign(x) if abs(x) > 0.5 else 0,
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x: x * sigmoid(x),
    "Swish <alpha = 0.7>": lambda x: x * sigmoid(stored(0.7) * x),
    "ThresholdedRelu": lambda x: x if x > 1 else 0,
}


def exactly(function, *operands):
    """Rounded to FLOAT32, with NaN where the result is not real."""

    def element(*arguments):
        result = function(*(mp.mpf(float(argument)) for argument in arguments))
        return np.nan if mp.im(result) else float(mp.re(result))

    with mp.workprec(400), np.errstate(all="ignore"):
        return np.vectorize(element)(*operands).astype(np.float32)


@pytest.fixture
def converted(kiln, tmp_path):
    """The graph that kiln makes of one operator on constants."""

    def run(operator, *operands, flags=()):
        names = [f"operand{index}" for index in range(len(operands))]
        head = '<ir_version: 10, opset_import: ["": 29]> g () => (float[] y)'
        model = onnx.parser.parse_model(f"{head} {{ y = {operator} ({', '.join(names)}) }}")
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, operands, names))
        model.graph.output[0].type.tensor_type.elem_type = model.graph.initializer[0].data_type
        onnx.save(model, tmp_path / "in.onnx")
        assert convert(kiln, tmp_path / "in.onnx", tmp_path / "out.onnx", "--no-cache", *flags)["error"] is None
        return onnx.load(tmp_path / "out.onnx").graph

    return run


def assert_folded_to(graph, right):
    assert {node.op_type for node in graph.node} <= {"Identity"}
    (actual,) = map(onnx.numpy_helper.to_array, graph.initializer)
    np.testing.assert_allclose(actual, right, rtol=FLOAT32.eps, atol=FLOAT32.smallest_subnormal, strict=True)


@pytest.mark.parametrize("operator", FUNCTIONS)
def test_a_function_keeps_its_relative_accuracy(operator, converted):
    assert_folded_to(converted(operator, ARGUMENTS), exactly(FUNCTIONS[operator], ARGUMENTS))


def test_a_large_tensor_is_as_accurate_as_a_small_one(converted):
    assert_folded_to(converted("Erf", np.tile(ARGUMENTS, 1000)), np.tile(exactly(mp.erf, ARGUMENTS), 1000))


@pytest.mark.parametrize("exponent", [*np.float32([2, 3, 0.5, -0.5, 1 / 3, -7, 40.5, 1e6]), *np.int64([0, 3, -2])])
def test_a_power_keeps_its_relative_accuracy(exponent, converted):
    bases = ARGUMENTS[ARGUMENTS != 0]
    assert_folded_to(converted("Pow", bases, np.asarray(exponent)), exactly(mp.power, bases, exponent))


def test_a_power_broadcasts_both_operands(converted):
    bases, exponents = np.float32([[1e-3], [1e4]]), np.float32([-0.25, 0, 9])
    assert_folded_to(converted("Pow", bases, exponents), exactly(mp.power, bases, exponents))


def test_the_exponential_of_a_mask_is_folded(converted):
    assert_folded_to(converted("Exp", np.float32([0, -np.inf])), np.float32([1, 0]))


@pytest.mark.parametrize("operator", ["Erf", "Exp", "Gelu", "Tanh"])
def test_a_function_of_16_bits_stays(operator, converted):
    assert [node.op_type for node in converted(operator, np.float16([0.1, 2])).node] == [operator]


@pytest.mark.parametrize("operator", ["Erf", "Elu", "Celu <alpha = 2.5>"])
def test_verify_accepts_an_accurate_result_near_zero(operator, converted):
    tiny = np.float32([1e-6, -3e-7])
    assert_folded_to(converted(operator, tiny, flags=["--verify"]), exactly(FUNCTIONS[operator], tiny))
