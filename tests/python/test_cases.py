"""The small models in tests/cases, each of which isolates one fault, against ONNX Runtime."""

from pathlib import Path

import onnx
import pytest

from cases import cases_in, convert

CASES = {case.folder.name: case for case in cases_in(Path(__file__).parents[1] / "cases")}
REFUSED = [name for name, case in CASES.items() if case.settings["expect"] == "refuses"]
NEED_INT64 = ["hash_mul_overflow", "huge_id_table", "wide_int64_input"]


@pytest.mark.parametrize("target", ["onnx", "tensorrt-8.5", "tensorrt-10.3", "tensorrt-rtx"])
@pytest.mark.parametrize("name", sorted(set(CASES) - set(REFUSED)))
def test_results_are_kept(name, target, assert_agrees):
    output = assert_agrees(CASES[name], f"--for={target}")
    onnx.checker.check_model(output, full_check=True)
    assert {node.op_type for node in onnx.load(output).graph.node} >= set(CASES[name].settings["keeps"])
    assert output.stat().st_size < 100_000


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(name, kiln, tmp_path):
    case = CASES[name]
    report = convert(kiln, case.model, tmp_path / "out.onnx", "--no-cache", "--for=tensorrt-8.5", *case.flags())
    assert report["exit"] == 1
    assert [word for word in case.settings["mentions"] if word not in report["error"]["message"]] == []


@pytest.mark.parametrize("name", NEED_INT64)
def test_wide_values_survive_on_a_target_with_int64(name, assert_agrees):
    graph = onnx.load(assert_agrees(CASES[name], "--for=tensorrt-rtx")).graph
    assert graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.INT64
