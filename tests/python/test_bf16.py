"""BF16 raises a model's opset, and each operator whose form has changed since must keep its meaning."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from cases import POINTS, run_model, worst_error
from trials import inputs_at, written

# A few roundings to 8 bits. A change of meaning costs far more.
MAX_ERROR = 2e-2
MATRIX = np.random.default_rng(0).normal(0, 0.5, (6, 6)).round(2).tolist()
OLD = (7, 9, 10, 11, 12)
REGIONS = "`[[0.5, 0.0, 4.0, 2.5], [1.0, 1.0, 3.0, 3.0]]`, `[0, 0]`"
PLACES = "`[[[[4, 1]]]]`, `[[[[9.0, -9.0]]]]`"

# The opsets of each form. It reads `a`, of the shape [n, 4, 4, 6].
FORMS = {
    "Slice by attributes": ((7, 9), "y = Slice <starts = [1, -4], ends = [3, 1000], axes = [1, 3]> (a)"),
    "Slice without axes": ((7, 9), "y = Slice <starts = [0, 1], ends = [1, -1]> (a)"),
    "Slice by operands": ((10, 11, 12), "y = Slice (a, `[-1]`, `[0]`, `[3]`, `[-2]`)"),
    "Pad by attributes": ((7, 9, 10), "y = Pad <pads = [0, 0, 1, 0, 0, 0, 2, 1], value = 1.5> (a)"),
    "Pad by reflection": ((7, 9, 10), 'y = Pad <pads = [0, 0, 1, 2, 0, 0, 0, 1], mode = "reflect"> (a)'),
    "Pad by operands": ((11, 12), "y = Pad (a, `[0, 0, 1, 0, 0, 0, 2, 1]`, `1.5`)"),
    "Clip by attributes": ((7, 9, 10), "y = Clip <min = -0.5, max = 0.25> (a)"),
    "Clip from above": ((7, 9, 10), "y = Clip <max = 0.25> (a)"),
    "Clip by operands": ((11, 12), "y = Clip (a, , `0.25`)"),
    "Softmax by default": (OLD, "y = Softmax (a)"),
    "Softmax over two axes": (OLD, "y = Softmax <axis = 2> (a)"),
    "Softmax over the last axis": (OLD, "y = Softmax <axis = 3> (a)"),
    "LogSoftmax": (OLD, "y = LogSoftmax <axis = 1> (a)"),
    "Upsample by an attribute": ((7,), "y = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (a)"),
    "Upsample linearly": ((7,), 'y = Upsample <scales = [1.0, 1.0, 2.0, 2.0], mode = "linear"> (a)'),
    "Upsample by an operand": ((9,), 'y = Upsample <mode = "linear"> (a, `[1.0, 1.0, 2.0, 3.0]`)'),
    "Resize to the nearest": ((10,), "y = Resize (a, `[1.0, 1.0, 3.0, 1.5]`)"),
    "Resize linearly": ((10,), 'y = Resize <mode = "linear"> (a, `[1.0, 1.0, 2.0, 2.0]`)'),
    "Scatter": ((9, 10), f"y = Scatter <axis = 3> (a, {PLACES})"),
    "TopK by an attribute": ((7, 9), "y, at = TopK <k = 2, axis = 2> (a)"),
    "TopK by an operand": ((10, 11, 12), "y, at = TopK (a, `[3]`)"),
    "Dropout by an attribute": ((7, 9, 10, 11), "y = Dropout <ratio = 0.3> (a)"),
    "Dropout with a mask": ((7, 9, 10, 11), "y, kept = Dropout (a)"),
    "Dropout by an operand": ((12,), "y = Dropout (a, `0.3`)"),
    "Split": (OLD, "y, y_rest = Split <axis = 3, split = [2, 4]> (a)"),
    "Split evenly": (OLD, "y, y_rest = Split <axis = 1> (a)"),
    "Squeeze": (OLD, "u = Unsqueeze <axes = [0, 3]> (a) y = Squeeze <axes = [3]> (u)"),
    "reductions": (OLD, "y = ReduceSum <axes = [1]> (a) y_max = ReduceMax <axes = [2, 3], keepdims = 0> (a)"),
    "RoiAlign": ((10, 12), f"y = RoiAlign <output_height = 2, output_width = 3, sampling_ratio = 2> (a, {REGIONS})"),
    "DFT by default": ((17, 19), "u = Unsqueeze (a, `[4]`) y = DFT (u)"),
    "DFT along an axis": ((17, 19), "u = Unsqueeze (a, `[4]`) y = DFT <axis = 2, onesided = 1> (u)"),
    "GroupNormalization": ((18, 20), "y = GroupNormalization <num_groups = 2> (a, `[0.5, 2.0]`, `[1.0, -1.0]`)"),
}


@pytest.mark.parametrize(("form", "opset"), [(form, opset) for form, (opsets, _) in FORMS.items() for opset in opsets])
def test_an_old_form_keeps_its_meaning(form, opset, kiln):
    trial = written(opset, "float[n, 4, 4, 6] x", f"a = MatMul (x, `{MATRIX}`) {FORMS[form][1]}", n=(1, 2, 3))
    result = trial.converted(kiln, "--for=tensorrt-11.2", "--precision=bf16", "--dim=n=1:2:3")
    assert onnx.TensorProto.BFLOAT16 in {tensor.data_type for tensor in result.graph.initializer}
    # ONNX Runtime has few kernels for BF16.
    reference = ReferenceEvaluator(result)
    for point, name in enumerate(POINTS):
        inputs = inputs_at(trial.model.graph.input, trial.bounds, point)
        actual = dict(zip(reference.output_names, reference.run(None, inputs), strict=True))
        assert worst_error(actual, run_model(trial.model.SerializeToString(), inputs)) <= MAX_ERROR, name
