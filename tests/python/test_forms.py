"""Seeded forms of the operators that kiln folds, far more than ONNX's own tests have.

Each is converted with constant operands, which tests its folded values, and under a Shape, which
tests its inferred size. KILN_FORMS sets how many forms each operator gets.
"""

import os
import random

import numpy as np
import onnx
import pytest

from cases import convert, run_model

FORMS_OF_EACH = int(os.environ.get("KILN_FORMS", 40))
# In the shape of an operand, the size of the last axis of the first one.
WIDTH = -1
PADDINGS = ["NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


def pair(pick, *choices):
    return [pick(choices), pick(choices)]


def window(pick):
    padding = pick(PADDINGS)
    pads = {"pads": pair(pick, 0, 1) + pair(pick, 0, 1)} if padding == "NOTSET" else {"auto_pad": padding}
    dilations = {"dilations": pair(pick, 1, 1, 2)} if padding == "NOTSET" else {}
    return {"kernel_shape": pair(pick, 2, 3), "strides": pair(pick, 1, 2, 3), **pads, **dilations}


def conv(pick, noise):
    settings, groups = window(pick), pick([1, 2])
    return [noise(4, 2 // groups, *settings["kernel_shape"]), noise(4)], {**settings, "group": groups}


def conv_transpose(pick, noise):
    settings = window(pick)
    return [noise(2, 3, *settings["kernel_shape"])], settings


def resize(pick, noise):
    modes = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    settings = {
        "mode": pick(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": pick(modes),
        "nearest_mode": pick(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "cubic_coeff_a": pick([-0.5, -0.75]),
    }
    by_scales = [None, np.float32([1, 1, *pair(pick, 0.3, 0.5, 1, 1.1, 1.5, 2, 7 / 3)])]
    by_sizes = [None, None, np.int64([1, 2, *pair(pick, 1, 3, 6, 7, 14, 21)])]
    return pick([by_scales, by_sizes]), settings


def grid_sample(pick, noise):
    settings = {
        "mode": pick(["nearest", "bilinear", "bicubic"]),
        "padding_mode": pick(["zeros", "border", "reflection"]),
        "align_corners": pick([0, 1]),
    }
    return [pick([np.round, np.positive])(2 * noise(1, 3, 4, 2)) / 2], settings


def slice_(pick, noise):
    bounds = [-(2**63), -20, -3, -1, 0, 1, 4, 20, 2**31 - 1, 2**63 - 1]
    operands = [pair(pick, *bounds), pair(pick, *bounds), [2, -1], pair(pick, -3, -1, 1, 1, 2)]
    return list(map(np.int64, operands)), {}


def pad(pick, noise):
    pads = np.int64([0, 0, *pair(pick, -1, 0, 2), 0, 0, *pair(pick, -1, 0, 2)])
    return [pads, noise()], {"mode": pick(["constant", "edge", "reflect"])}


def reduction(pick, noise):
    return [np.int64(pick([[], [0], [-1], [3, 1], [1, 2]]))], {
        "keepdims": pick([0, 1]),
        "noop_with_empty_axes": pick([0, 1]),
    }


def einsum(pick, noise):
    equations = ["abcd,ed->abce", "...cd,ed", "abcd,ed->", "abcd,ef->fdb", "a...,ef->...e", "abcd,ab->dcba"]
    return [noise(pick([1, 2]), pick([2, WIDTH, WIDTH]))], {"equation": pick(equations)}


def axis(pick, _):
    return [], {"axis": pick([-2, -1, 0, 1, 2])}


def coefficients(*names):
    return lambda pick, _: ([], {name: pick([0.1, 1.0, 2.5]) for name in names if pick([True, False])})


PLAIN = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp GlobalAveragePool GlobalMaxPool HardSwish Log Mish Sigmoid"
OPERATORS = {
    **dict.fromkeys([*PLAIN.split(), "Sin", "Sinh", "Softsign", "Tan", "Tanh"], coefficients()),
    **dict.fromkeys(["Celu", "Elu", "LeakyRelu", "ThresholdedRelu"], coefficients("alpha")),
    **dict.fromkeys(["Hardmax", "LogSoftmax", "Softmax"], axis),
    **dict.fromkeys(["MatMul", "Mean", "PRelu", "Pow"], lambda pick, noise: ([noise(pick([1, WIDTH, WIDTH]))], {})),
    "Clip": lambda pick, noise: ([pick([None, noise()]), pick([None, noise()])], {}),
    "CumSum": lambda pick, _: ([np.int64(pick([-1, 1, 2]))], {"exclusive": pick([0, 1]), "reverse": pick([0, 1])}),
    "Einsum": einsum,
    "HardSigmoid": coefficients("alpha", "beta"),
    "InstanceNormalization": lambda pick, noise: ([noise(2), noise(2)], {"epsilon": pick([1e-5, 0.5])}),
    "LayerNormalization": lambda pick, noise: ([noise(1), pick([None, noise(1)])], axis(pick, noise)[1]),
    "Selu": coefficients("alpha", "gamma"),
    "Shrink": coefficients("bias", "lambd"),
    "Trilu": lambda pick, _: ([np.int64(pick([-20, -2, 0, 1, 20]))], {"upper": pick([0, 1])}),
    "AveragePool": lambda pick, _: ([], {**window(pick), "ceil_mode": pick([0, 1]), "count_include_pad": pick([0, 1])}),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "GridSample": grid_sample,
    "LpNormalization": lambda pick, _: ([], {"axis": pick([-1, 0, 1, 2]), "p": pick([1, 2])}),
    "MaxPool": lambda pick, _: ([], {**window(pick), "ceil_mode": pick([0, 1])}),
    "Pad": pad,
    "ReduceL2": reduction,
    "ReduceLogSumExp": reduction,
    "Resize": resize,
    "Slice": slice_,
}


def model_of(operator, operands, settings, is_constant):
    names = ["" if value is None else f"operand{index}" for index, value in enumerate(operands)]
    constants = [onnx.numpy_helper.from_array(value, name) for name, value in zip(names, operands, strict=True) if name]
    port = onnx.helper.make_tensor_value_info
    inputs = [] if is_constant else [port(constants.pop(0).name, onnx.TensorProto.FLOAT, operands[0].shape)]
    nodes = [onnx.helper.make_node(operator, names, ["y"], **settings), onnx.helper.make_node("Shape", ["y"], ["size"])]
    outputs = [port("y", onnx.TensorProto.FLOAT, None), port("size", onnx.TensorProto.INT64, None)]
    graph = onnx.helper.make_graph(nodes, operator, inputs, outputs, constants)
    return onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 19)])


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_form_agrees_with_onnx_runtime(operator, kiln, tmp_path):
    pick, generator = random.Random(operator).choice, np.random.default_rng(0)
    source, output, judged, wrong = tmp_path / "in.onnx", tmp_path / "out.onnx", 0, []

    def noise(*shape):
        return np.asarray(generator.standard_normal([x.shape[-1] if size == WIDTH else size for size in shape]), "f4")

    for _ in range(FORMS_OF_EACH):
        x = pick([0.01, 1, 1, 30]) * noise(1, 2, *pair(pick, 5, 6, 7, 9, 10))
        others, settings = OPERATORS[operator](pick, noise)
        onnx.save(model_of(operator, [x, *others], settings, pick([True, True, False])), source)
        try:
            expected = run_model(source, {"operand0": x})
        except Exception:
            continue
        error = convert(kiln, source, output, "--no-cache", "--int64=keep", "--for=tensorrt-rtx")["error"]
        if error and "last window may start in the padding" in error["message"]:
            continue
        judged += 1
        actual = {} if error else run_model(output, {"operand0": x})
        if error or not all(
            actual[name].shape == right.shape
            and np.allclose(actual[name], right, 1e-4, 1e-4 * np.abs(x).max(), equal_nan=True)
            for name, right in expected.items()
        ):
            wrong.append(f"{x.shape} {[value for value in others if np.size(value) <= 8]} {settings} {error}")
    assert not wrong, "\n".join(wrong)
    assert judged > FORMS_OF_EACH / 4
