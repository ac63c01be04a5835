"""The CPU reference judges every engine, so it is held to ONNX's own operator tests and to ONNX Runtime."""

import io
import re
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from cases import run_model

LEAST_RIGHT = 0.95


@pytest.fixture(scope="module")
def tool(kiln):
    return Path(kiln).parent / "examples" / "test_tool"


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def define(graph, name, declared, value):
    """The nodes that give an input its value. Tensors become initializers."""
    kind = declared.WhichOneof("value")
    if kind == "optional_type":
        inner = declared.optional_type.elem_type
        if value is None:
            return [helper.make_node("Optional", [], [name], type=inner)]
        return [*define(graph, f"{name}.item", inner, value), helper.make_node("Optional", [f"{name}.item"], [name])]
    if kind == "sequence_type":
        names = [f"{name}.{index}" for index in range(len(value))]
        graph.initializer.extend(map(numpy_helper.from_array, map(as_array, value), names))
        return [helper.make_node("SequenceConstruct" if names else "SequenceEmpty", names, [name])]
    graph.initializer.append(numpy_helper.from_array(as_array(value), name))
    return []


def without_inputs(test):
    model = onnx.ModelProto.FromString(test.model.SerializeToString())
    graph, nodes = model.graph, []
    for port, value in zip(graph.input, test.data_sets[0][0], strict=False):
        nodes += define(graph, port.name, port.type, value)
    nodes += list(graph.node)
    del graph.input[:], graph.node[:]
    graph.node.extend(nodes)
    model.ir_version = max(4, model.ir_version)
    return model


def flattened(outputs):
    arrays = {}
    for index, output in enumerate(outputs):
        if isinstance(output, list):
            arrays |= {f"{index}.{item}": as_array(value) for item, value in enumerate(output)}
        elif output is not None:
            arrays[str(index)] = as_array(output)
    return arrays


def is_close(actual, right, tolerance):
    if (actual.shape, actual.dtype) != (right.shape, right.dtype):
        return False
    if right.dtype.kind in "biuOU":
        return np.array_equal(actual, right)
    # NumPy rounds after every step in these types, and the reference after every node.
    step = {"float16": 4e-3, "bfloat16": 3e-2}.get(right.dtype.name, 0)
    actual, right = actual.astype(np.float64), right.astype(np.float64)
    scale = np.abs(right[np.isfinite(right)]).max(initial=0)
    return np.allclose(actual, right, max(tolerance, step), 1e-7 + max(1e-6, step) * scale, equal_nan=True)


def defined_elements(test):
    """A float outside an integer type has no defined cast, and what the tests expect varies with ml_dtypes."""
    cast = re.match(r"test_cast(?:like)?_FLOAT(?:16)?_to_(U?)INT([24])", test.name)
    if not cast:
        return ...
    values, levels = as_array(test.data_sets[0][0][0]), 2 ** int(cast[2])
    least = 0 if cast[1] else -levels // 2
    return (least <= values) & (values < least + levels)


def verdict(test, file):
    if Path(f"{file}.error").exists():
        return "wrong" if "model-cannot-run" in Path(f"{file}.error").read_text() else "not run"
    graph = onnx.load(f"{file}.out", format="protobuf").graph
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    tensors |= {node.output[0]: tensors[node.input[0]] for node in graph.node}
    expected, defined = flattened(test.data_sets[0][1]), defined_elements(test)
    is_right = {port.name for port in graph.output} == expected.keys() and all(
        is_close(tensors[name][defined], right[defined], test.rtol) for name, right in expected.items()
    )
    return "right" if is_right else "wrong"


def test_it_is_right_on_nearly_all_operator_tests_and_wrong_on_none(tool, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        tests = {tmp_path / f"{test.name}.onnx": test for test in collect_testcases(None)}
    for file, test in tests.items():
        onnx.save(without_inputs(test), file)
    subprocess.run([tool, "reference", *(file.name for file in tests)], cwd=tmp_path, check=True)
    verdicts = {test.name: verdict(test, file) for file, test in tests.items()}
    counts = Counter(verdicts.values())
    print(dict(counts))
    assert [name for name, found in verdicts.items() if found == "wrong"] == []
    assert counts["right"] >= LEAST_RIGHT * len(tests)


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


IMAGE = floats(2, 4, 7, 9)
STEPS = floats(5, 3, 4)
LENGTHS = np.array([5, 2, 3], np.int32)
# Forms that real models have and the operator tests lack.
FORMS = [
    (
        "Conv",
        [IMAGE, floats(6, 2, 3, 2), floats(6)],
        dict(group=2, strides=[2, 3], dilations=[2, 1], pads=[2, 0, 1, 3]),
    ),
    ("Conv", [IMAGE, floats(4, 1, 3, 3)], dict(group=4, strides=[2, 2], auto_pad="SAME_UPPER")),
    ("Conv", [IMAGE, floats(8, 1, 1, 1)], dict(group=4)),
    ("Conv", [floats(1, 70, 64, 64), floats(3, 70, 3, 3)], dict(pads=[1] * 4)),
    ("Conv", [floats(1, 2, 4, 5, 6), floats(3, 2, 2, 3, 2)], dict(pads=[1, 0, 1, 0, 2, 1], strides=[1, 2, 1])),
    ("ConvTranspose", [IMAGE, floats(4, 3, 3, 2), floats(6)], dict(group=2, strides=[2, 3], pads=[1, 0, 0, 1])),
    ("ConvTranspose", [IMAGE, floats(4, 1, 3, 3)], dict(strides=[2, 2], output_padding=[1, 0], dilations=[1, 2])),
    ("AveragePool", [IMAGE], dict(kernel_shape=[3, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1)),
    ("MaxPool", [IMAGE], dict(kernel_shape=[2, 3], strides=[3, 2], pads=[0, 1, 1, 1], ceil_mode=1)),
    ("MatMul", [floats(2, 1, 3, 4), floats(5, 4, 2)], {}),
    ("MatMul", [floats(4), floats(5, 4, 2)], {}),
    ("Einsum", [floats(2, 3, 4), floats(4, 5), floats(2, 5)], dict(equation="bij,jk,bk->ib")),
    ("Einsum", [floats(2, 1, 3, 4), floats(1, 5, 4, 2)], dict(equation="...ij,...jk")),
    ("Pad", [IMAGE, ints(0, 0, 2, -1, 0, 0, 1, 3), np.float32(5)], dict(mode="reflect")),
    (
        "Resize",
        [IMAGE, None, None, ints(2, 4, 10, 5)],
        dict(mode="linear", coordinate_transformation_mode="align_corners"),
    ),
    (
        "Resize",
        [IMAGE, None, None, ints(2, 4, 13, 4)],
        dict(coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    ),
    ("Resize", [IMAGE, None, np.float32([1, 1, 1.7, 0.6])], dict(mode="cubic")),
    ("GridSample", [IMAGE, 2 * floats(2, 3, 5, 2)], dict(mode="cubic", padding_mode="reflection")),
    (
        "LSTM",
        [STEPS, floats(2, 24, 4), floats(2, 24, 6), floats(2, 48), LENGTHS],
        dict(hidden_size=6, direction="bidirectional"),
    ),
    (
        "GRU",
        [STEPS, floats(1, 18, 4), floats(1, 18, 6), floats(1, 36), LENGTHS],
        dict(hidden_size=6, linear_before_reset=1),
    ),
    ("RNN", [STEPS, floats(1, 6, 4), floats(1, 6, 6)], dict(hidden_size=6, activations=["Relu"], direction="reverse")),
    ("NonMaxSuppression", [floats(2, 50, 4), floats(2, 3, 50), ints(9), np.float32([0.3]), np.float32([0])], {}),
]


@pytest.mark.parametrize(("op", "operands", "attributes"), FORMS, ids=[form[0] for form in FORMS])
def test_it_agrees_with_onnx_runtime(tool, tmp_path, op, operands, attributes):
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    constants = [numpy_helper.from_array(np.asarray(x), name) for x, name in zip(operands, names, strict=True) if name]
    node, output = helper.make_node(op, names, ["y"], **attributes), helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([node], "g", [], [output], constants)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "none.npz")
    printed = subprocess.check_output([tool, "run", "model.onnx", "none.npz"], cwd=tmp_path)
    right = run_model(model.SerializeToString(), {})["y"]
    np.testing.assert_allclose(np.load(io.BytesIO(printed))["y"], right, rtol=1e-4, atol=1e-4)
