"""Tests for infinity on a GPU. Each has an engine of its own, since the fault depends on what a builder fuses."""

import numpy as np
import onnx
import pytest

from cases import GPU_FLAGS, convert, run_engine

FORMS = {
    "y = Equal(x, high)": np.isposinf,
    "y = Equal(low, x)": np.isneginf,
    "y = IsInf(x)": np.isinf,
}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("form", FORMS)
def test_an_engine_finds_infinities(form, dtype, kiln, tmp_path):
    x = np.array([-1.5, np.nan, np.inf, 0, -np.inf, 65504, -65504], dtype)
    element = dtype.replace("float32", "float")
    header = '<ir_version: 9, opset_import: ["": 20]>'
    model = onnx.parser.parse_model(f"{header} test ({element}[7] x) => (bool[7] y) {{ {form} }}")
    for name, value in {"high": np.inf, "low": -np.inf}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, dtype), name))
    source, engine = tmp_path / "model.onnx", tmp_path / "model.engine"
    onnx.save(model, source)

    report = convert(kiln, source, engine, *GPU_FLAGS)

    assert not report["error"], report["error"]["message"]
    np.testing.assert_array_equal(run_engine(kiln, engine, {"x": x})[0]["y"], FORMS[form](x))
