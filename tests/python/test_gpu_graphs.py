"""Each lowering's text test as an engine from the TensorRT on this machine, against the graph as its text has it."""

import subprocess

import onnx
import pytest

import cases
from test_graphs import GRAPHS, TOOL, TextTest, run


@pytest.mark.gpu
@pytest.mark.parametrize("path", sorted((GRAPHS / "lower").glob("*.txt")), ids=lambda path: path.stem)
def test_an_engine_agrees_with_the_text(path, kiln, tmp_path):
    test, source, engine = TextTest(path), tmp_path / "written.onnx", tmp_path / "model.engine"
    subprocess.run([TOOL, tmp_path], input=test.graph, text=True, check=True)
    _, *profile = test.flags(test.target)
    error = cases.convert(kiln, source, engine, *profile, *cases.GPU_FLAGS)["error"]
    assert not error, error["message"]
    model = onnx.load(source)
    tolerance = 2e-2 if "float16" in test.graph else cases.MOST_RELATIVE_ERROR
    for end in (0, -1):
        inputs = test.inputs(model, end)
        assert cases.worst_error(cases.run_engine(kiln, engine, inputs)[0], run(model, inputs)) <= tolerance
