"""How kiln drives TensorRT's library, as far as only a GPU can show it."""

import numpy as np
import onnx
import pytest

from cases import GPU_FLAGS, convert, run_engine, run_model

pytestmark = pytest.mark.gpu

HEADER = '<ir_version: 8, opset_import: ["": 16]>'
QUICK = [*GPU_FLAGS, "--opt-level=0"]
SELECT = """
    keep = Greater(x, half)
    where = NonZero(keep)
    index = Transpose(where)
    kept = GatherND(x, index)
"""
DATA_DEPENDENT = {
    "selection": f"(float[6] x) => (float[k] kept) <float half = {{0.5}}> {{ {SELECT} }}",
    "sum": f"(float[6] x) => (float[1] y) <float half = {{0.5}}> {{ {SELECT} y = ReduceSum(kept) }}",
}


def build(kiln, folder, graph, *flags):
    source, engine = folder / "model.onnx", folder / "model.engine"
    onnx.save(onnx.parser.parse_model(f"{HEADER} test {graph}"), source)
    report = convert(kiln, source, engine, *QUICK, *flags)
    assert not report["error"], report["error"]["message"]
    return source, engine


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("graph", DATA_DEPENDENT)
def test_sizes_may_depend_on_the_data_of_static_inputs(graph, kiln, tmp_path):
    source, engine = build(kiln, tmp_path, DATA_DEPENDENT[graph])
    for values in [[0, 1, 0.25, 2, 3, 0], [1] * 6, [0] * 6]:
        inputs = {"x": np.array(values, np.float32)}
        assert_same(run_engine(kiln, engine, inputs)[0], run_model(source, inputs))
