"""Engines from the TensorRT on this machine, run on its GPU, against ONNX Runtime on the original.

KILN_MODELS names a folder of further cases, such as scripts/export_models.py writes.
"""

import os
from pathlib import Path

import onnx
import pytest

from cases import (
    DYNAMO_SUFFIX,
    GPU_FLAGS,
    MOST_RELATIVE_ERROR,
    POINTS,
    cases_in,
    convert,
    run_engine,
    run_model,
    worst_error,
)

FOLDERS = [Path(__file__).parents[1] / "cases", *map(Path, filter(None, [os.environ.get("KILN_MODELS")]))]
CASES = [case for folder in FOLDERS for case in cases_in(folder) if case.settings.get("expect") != "refuses"]
HALVED = [case for case in CASES if case.folder.name == "fp16_overflow" or case.folder.parent != FOLDERS[0]]


def exporter_of(case):
    """Both of PyTorch's exporters give the same producer, but they name their nodes differently."""
    model = onnx.load(case.model, load_external_data=False)
    if model.producer_name != "pytorch":
        return None
    return "dynamo" if any(node.name.startswith("node_") for node in model.graph.node) else "torchscript"


@pytest.mark.gpu
def test_both_exporters_are_covered():
    exporters = {case: exporter_of(case) for case in CASES}
    assert set(exporters.values()) >= {"dynamo", "torchscript"}
    for case, exporter in exporters.items():
        assert (exporter == "dynamo") == (case.folder.suffix == DYNAMO_SUFFIX), case.folder
    for folder in FOLDERS:
        found = {exporter for case, exporter in exporters.items() if case.folder.parent == folder}
        assert "dynamo" in found or "torchscript" not in found, f"{folder} has no twins: export it again"


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.folder.name)
def test_an_engine_agrees_with_its_model(case, kiln, tmp_path):
    engine = tmp_path / "model.engine"
    report = convert(kiln, case.model, engine, *case.flags(), *GPU_FLAGS)
    assert not report["error"], report["error"]["message"]
    errors = []
    for inputs in map(case.inputs, POINTS):
        errors.append(worst_error(run_engine(kiln, engine, inputs)[0], run_model(case.model, inputs)))
    print(
        f"{case.folder.name}: relative error {max(errors):.1e}", *(w["message"] for w in report["warnings"]), sep="\n  "
    )
    assert max(errors) <= MOST_RELATIVE_ERROR


@pytest.mark.gpu
@pytest.mark.parametrize("case", HALVED, ids=lambda case: case.folder.name)
def test_an_engine_in_fp16_passes_verify(case, kiln, tmp_path):
    report = convert(kiln, case.model, tmp_path / "model.engine", *case.flags(), *GPU_FLAGS, "--fp16", "--verify")
    assert not report["error"], report["error"]["message"]
    assert "engine" in [comparison["subject"] for comparison in report["verification"]["comparisons"]]
