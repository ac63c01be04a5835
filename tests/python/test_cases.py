"""The small models in tests/cases, each of which isolates one fault, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from cases import DYNAMO_SUFFIX, cases_in, convert, run_model, worst_error

CASES = {case.folder.name: case for case in cases_in(Path(__file__).parents[1] / "cases")}
REFUSED = [name for name, case in CASES.items() if case.settings["expect"] == "refuses"]
# One is random, and the other too large for a debug build.
NOT_VERIFIED = {"random_not_folded", "fold_blowup"}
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


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", sorted(set(CASES) - set(REFUSED) - NOT_VERIFIED))
def test_each_precision_is_valid_and_verifies(name, precision, kiln, tmp_path):
    case, output = CASES[name], tmp_path / "out.onnx"
    flags = ["--no-cache", "--for=tensorrt-10.3", f"--precision={precision}", "--verify"]
    report = convert(kiln, case.model, output, *flags, *case.flags())
    assert report["error"] is None
    assert report["verification"]["not_run"] == []
    onnx.checker.check_model(output, full_check=True)


@pytest.mark.parametrize("name", sorted(set(CASES) - set(REFUSED) - NOT_VERIFIED))
def test_kiln_s_reference_agrees_with_onnx_runtime(name, kiln, tmp_path):
    case = CASES[name]
    inputs = case.inputs("max")
    np.savez(tmp_path / "data.npz", **inputs, **run_model(case.model, inputs))
    flags = ["--no-cache", "--verify", f"--data={tmp_path / 'data.npz'}"]
    report = convert(kiln, case.model, tmp_path / "out.onnx", *flags, *case.flags())
    assert report["error"] is None
    assert report["verification"]["comparisons"][0]["reference"] == "expected outputs"


def test_the_default_exporter_s_cases_read_parts_of_shapes():
    twins = [onnx.load(case.model) for name, case in CASES.items() if name.endswith(DYNAMO_SUFFIX)]
    assert twins
    for model in twins:
        assert any(node.op_type == "Shape" and node.attribute for node in model.graph.node)
        assert not any(node.metadata_props for node in model.graph.node), "stack traces name local paths"


def test_fp16_does_not_overflow_in_numpy(kiln, tmp_path):
    case, output = CASES["fp16_overflow"], tmp_path / "out.onnx"
    report = convert(kiln, case.model, output, "--no-cache", "--fp16", *case.flags())
    inputs = case.inputs("max")
    right = run_model(case.model, inputs)
    # ONNX Runtime would compute FP16 in FP32, and so hide an overflow.
    actual = dict(zip(right, ReferenceEvaluator(str(output)).run(None, inputs), strict=True))
    assert worst_error(actual, right) < 1e-6 and report["kept_fp32"]
