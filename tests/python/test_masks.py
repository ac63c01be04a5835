"""Attention masks in FP16, on rows that they cover in part and throughout."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from cases import GPU_FLAGS, convert, run_engine, run_model, worst_error

# Each makes `z` from the scores `s` and `off`, which is 1 for padding. `late` is true where a causal mask is shut.
FORMS = {
    "added": "m = Mul(off, fill) z = Add(s, m)",
    "summed": "p = Mul(off, fill) c = Where(late, fill, zero) m = Add(p, c) z = Add(m, s)",
    "graded": "p = Mul(off, fill) m = Mul(p, grades) z = Add(s, m)",
    "selected": "shut = Greater(off, zero) z = Where(shut, fill, s)",
    "causal": "m = Where(late, fill, zero) z = Add(s, m)",
    "constant rows": "m = Mul(rows, fill) z = Add(s, m)",
    "after infinities": "c = Where(late, never, s) m = Mul(off, fill) z = Add(c, m)",
}
STAY_IN_FP32 = {"constant rows", "after infinities"}
FILLS = [-1e4, -1e9, np.finfo(np.float32).min]
INPUTS = {
    "x": np.random.default_rng(0).uniform(-1, 1, (4, 8)).astype(np.float32),
    "pad": np.int32([[1] * 8, [1] * 4 + [0] * 4, [0] * 5 + [1] * 3, [1] * 8]),
}


def save(form, fill, opset, path):
    constants = {
        "w": np.random.default_rng(1).normal(size=(8, 8)).astype(np.float32),
        "fill": np.float32(fill),
        "zero": np.float32(0),
        "never": np.float32(-np.inf),
        "late": np.triu(np.ones((4, 8), bool), 3),
        "rows": np.float32([[0], [1], [0], [1]]),
        "grades": np.float32([0.5, 1] * 4),
    }
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": {opset}]>
        masked (float[4,8] x, int32[4,8] pad) => (float[4,8] y)
        {{ s = MatMul(x, w) off = Cast<to=1>(pad) {form} y = Softmax(z) }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(constants[key]), key) for key in constants)
    onnx.save(model, path)
    return path


def without_rounding(path):
    """A builder may compute any FP16 node in FP32."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            wide = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(wide, tensor.name))
    for node in model.graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT16:
            node.attribute[0].i = onnx.TensorProto.FLOAT
    return model.SerializeToString()


def assert_agrees_with_and_without_rounding(kiln, model, output, inputs):
    """Gives the operators that stay in FP32, and the error with rounding."""
    report = convert(kiln, model, output, "--no-cache", "--fp16", "--range=pad=0..1")
    assert report["error"] is None
    right = run_model(model, inputs)
    with np.errstate(over="ignore"):
        (rounded,) = ReferenceEvaluator(str(output)).run(None, inputs)
    error = worst_error({"y": rounded}, right)
    assert error < 5e-3
    assert worst_error(run_model(without_rounding(output), inputs), right) < 5e-3
    return {kept["operator"] for kept in report["kept_fp32"]}, error


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("form", FORMS)
def test_a_mask_keeps_its_effect(form, fill, opset, kiln, tmp_path):
    model = save(FORMS[form], fill, opset, tmp_path / "model.onnx")
    kept, error = assert_agrees_with_and_without_rounding(kiln, model, tmp_path / "out.onnx", INPUTS)
    assert error > 0 and "MatMul" not in kept
    assert ("Softmax" in kept) == (form in STAY_IN_FP32)


@pytest.mark.parametrize(("fill", "gain"), [(-1e7, 1), (-5e7, 1), (-1e8, 8), (-1e9, 64)])
def test_a_mask_that_rounds_off_a_part_of_the_scores_stays_in_fp32(fill, gain, kiln, tmp_path):
    form = f"gain = Constant<value=float {{{gain}}}>() loud = Mul(s, gain) m = Mul(off, fill) z = Add(loud, m)"
    model = save(form, fill, 17, tmp_path / "model.onnx")
    assert "Softmax" in assert_agrees_with_and_without_rounding(kiln, model, tmp_path / "out.onnx", INPUTS)[0]


def test_fp16_overflow_with_a_row_of_padding(kiln, tmp_path):
    model = Path(__file__).parents[1] / "cases/fp16_overflow/model.onnx"
    inputs = {"x": INPUTS["x"][:2], "pad": INPUTS["pad"][:2]}
    assert assert_agrees_with_and_without_rounding(kiln, model, tmp_path / "out.onnx", inputs)[1] < 1e-6


@pytest.mark.gpu
@pytest.mark.parametrize("fill", FILLS[:2])
def test_a_mask_keeps_its_effect_in_an_engine(fill, kiln, tmp_path):
    model, engine = save(FORMS["summed"], fill, 17, tmp_path / "model.onnx"), tmp_path / "model.engine"
    assert convert(kiln, model, engine, *GPU_FLAGS, "--fp16")["error"] is None
    assert worst_error(run_engine(kiln, engine, INPUTS)[0], run_model(model, INPUTS)) < 5e-3
