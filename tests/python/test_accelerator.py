"""Each rewrite for TIDL against ONNX Runtime, with the forms that it must leave alone."""

import re

import numpy as np
import onnx
import pytest

from cases import convert, run_model, worst_error

POOL = "y = MaxPool <kernel_shape = [{0}, {0}], pads = {1}, strides = [{2}, {2}]{3}> (x)"
RESIZE = 'y = Resize <mode = "{}", coordinate_transformation_mode = "{}"> (x, , , [1, 2, {}])'

WEIGHTS = ",".join(str(value % 7 - 3) for value in range(96))
PATCHES = (
    "w = Constant <value = float[3, 2, 4, 4] {{" + WEIGHTS + "}}> () b = Constant <value = float[3] {{1, 2, 3}}> () "
    "y = Conv <strides = [4, 4]{}> (x, w, b)"
)

# The opset, the shape of x, the nodes with lists for INT64 operands, and the operators that must result.
FORMS = [
    (17, "1,2,9,11", POOL.format(5, [2, 2, 2, 2], 1, ""), "MaxPool MaxPool"),
    (9, "1,2,9,11", POOL.format(7, [3, 0, 1, 2], 2, ""), "MaxPool MaxPool MaxPool"),
    (17, "1,2,2,2", POOL.format(9, [4, 4, 4, 4], 1, ""), "MaxPool MaxPool MaxPool MaxPool"),
    (17, "1,2,9,11", POOL.format(5, [0, 0, 0, 0], 3, ""), "MaxPool MaxPool"),
    (17, "1,2,9,11", POOL.format(5, [3, 3, 3, 3], 1, ""), "MaxPool"),
    (17, "1,2,10,12", POOL.format(5, [0, 0, 0, 0], 2, ", ceil_mode = 1"), "MaxPool"),
    (17, "1,2,9,11", POOL.format(4, [1, 1, 1, 1], 1, ""), "MaxPool"),
    (17, "2,3,4,5", "y = ReduceMean <axes = [-1, 2]> (x)", "GlobalAveragePool"),
    (18, "2,3,4,5", "y = ReduceMean <keepdims = 0> (x, [2, 3])", "GlobalAveragePool Reshape"),
    (17, "2,3,40,50", "y = GlobalAveragePool (x)", "Reshape MatMul Reshape"),
    (17, "2,3,4,5", "y = ReduceSum (x, [1])", "Reshape Transpose MatMul Reshape"),
    (17, "2,3,4,5", "y = ReduceMean <axes = [1, 3]> (x)", "ReduceMean"),
    (
        17,
        "2,8",
        "m = ReduceMean <axes = [1]> (x) d = Sub (x, m) p = Mul (d, d) v = ReduceMean <axes = [1]> (p) "
        "s = Sqrt (v) y = Div (d, s)",
        "ReduceMean Sub Mul ReduceMean Sqrt Div",
    ),
    (17, "2,3,4,5", "y = Softmax <axis = 1> (x)", "Transpose Softmax Transpose"),
    (11, "2,3,4,5", "y = Softmax <axis = 1> (x)", "Reshape Softmax Reshape"),
    (17, "2,3,4,5", "y = Softmax <axis = 2> (x)", "Softmax"),
    (17, "1,5,4", "i = Constant <value = int64 {-1}> () y = Gather <axis = 1> (x, i)", "Slice Reshape"),
    (9, "1,5,4", "y = Gather <axis = 1> (x, [1, 2, 3])", "Slice"),
    (17, "1,5,4", "y = Gather <axis = 1> (x, [1, 3])", "Gather"),
    (
        17,
        "1,2,9,8",
        "y = Slice (x, [1, -1], [9223372036854775807, 0], [2, 3], [2, -1])",
        "Slice Reshape Slice Reshape Slice",
    ),
    (9, "4,5", "y = Slice <starts = [1, 2], ends = [3, 100]> (x)", "Slice Slice"),
    (17, "1,2,3,5", RESIZE.format("linear", "half_pixel", "6, 10"), "Resize(scales)"),
    (17, "1,2,3,5", RESIZE.format("linear", "align_corners", "9, 5"), "Resize(scales)"),
    (17, "1,2,3,5", RESIZE.format("nearest", "asymmetric", "7, 10"), "Resize"),
    (17, "1,4,3,5", "a = ArgMax <axis = 1, keepdims = 0> (x) y = Cast <to = 1> (a)", "ArgMax Reshape Cast"),
    (17, "3,1", "y = Expand (x, [1, 2, 3, 5])", "Reshape Concat Concat Concat Concat"),
    (17, "1,2,3,4", "y = Expand (x, [2, 2, 3, 4])", "Expand"),
    (
        17,
        "2,96",
        "a = Reshape (x, [2, 1, 2, 3, 2, 4, 2]) b = Transpose <perm = [0, 1, 4, 5, 2, 3, 6]> (a) "
        "y = Reshape (b, [8, 24])",
        "Reshape Transpose(4) Reshape",
    ),
    (17, "2,3", "r = Relu (x) y = Sub (x, r)", "Relu Mul Add"),
    (17, "2,2", "c = Constant <value = float[2, 2] {1, 2, 3, 4}> () y = Sub (x, c)", "Add"),
    (17, "2,2", "c = Constant <value = float[2] {1, 2}> () y = Sub (x, c)", "Sub"),
    (17, "3,2,2,4,5", "y = Slice (x, [1], [3], [-2])", "Reshape Slice Reshape"),
    (17, "2,6,2,3", "a, b = Split <axis = 1> (x) y = Mul (a, b)", "Reshape Split Reshape Reshape Mul"),
    (17, "2,2,8,12", PATCHES.format(""), "Reshape Transpose Reshape MatMul Add Transpose Reshape"),
    (17, "2,2,8,12", PATCHES.format(", pads = [1, 1, 0, 0]"), "Conv MaxPool"),
    (17, "1,2,15,13", PATCHES.format(", dilations = [2, 2]"), "Conv"),
    (17, "1,2,9,12", PATCHES.replace("[4, 4]", "[2, 2]").format(", pads = [2, 1, 0, 2]"), "Conv"),
    (17, "1,2,8,3", "y = Slice (x, [1], [8], [2], [2])", "Reshape Slice Reshape"),
    (17, "1,2,7", "y = Slice (x, [0], [99], [-1], [2])", "Slice Concat Reshape Slice Reshape"),
    (17, "11,2", "y = Slice (x, [-9], [7], [0], [3])", "Slice Reshape Slice Reshape"),
    (17, "3,4", "y = Slice (x, [2], [4], [1], [9])", "Reshape Slice Reshape"),
]


def model_of(opset, shape, nodes):
    for number, call in enumerate(re.findall(r", \[[^]]*\]", nodes)):
        nodes = f"c{number} = Constant <value = int64[{call.count(',')}] {{{call[3:-1]}}}> () " + nodes.replace(
            call, f", c{number}", 1
        )
    head = f'<ir_version: 8, opset_import: ["": {opset}]> g (float[{shape}] x) => (float[] y)'
    return onnx.parser.parse_model(f"{head} {{ {nodes} }}")


def described(node):
    if node.op_type == "Resize" and len(node.input) == 3:
        return "Resize(scales)"
    return f"Transpose({len(node.attribute[0].ints)})" if node.op_type == "Transpose" else node.op_type


@pytest.mark.parametrize(("opset", "shape", "nodes", "operators"), FORMS)
def test_a_rewrite_is_exact(opset, shape, nodes, operators, kiln, tmp_path):
    source, output = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model_of(opset, shape, nodes), source)
    assert convert(kiln, source, output, "--for=tidl", "--no-cache")["error"] is None
    onnx.checker.check_model(output, full_check=True)
    actual = " ".join(map(described, onnx.load(output).graph.node))
    assert (actual if "Transpose(" in operators else re.sub(r"\(\d\)", "", actual)) == operators
    inputs = {"x": np.random.default_rng(0).normal(-1, 1, [int(size) for size in shape.split(",")])}
    assert worst_error(run_model(output, inputs), run_model(source, inputs)) <= 1e-6
