"""Engines from the TensorRT on this machine, run on its GPU, against ONNX Runtime on the original.

KILN_MODELS names a folder of further cases.
"""

import os
from pathlib import Path

import pytest

from cases import MOST_RELATIVE_ERROR, POINTS, cases_in, convert, run_engine, run_model, worst_error

FOLDERS = [Path(__file__).parents[1] / "cases", *map(Path, filter(None, [os.environ.get("KILN_MODELS")]))]
CASES = [case for folder in FOLDERS for case in cases_in(folder) if case.settings.get("expect") != "refuses"]
# Not every installation has all of cuDNN.
FLAGS = ["--no-cache", "--no-tf32", "--tactic-sources=-CUDNN", "--timeout=emit=10m"]


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.folder.name)
def test_an_engine_agrees_with_its_model(case, kiln, tmp_path):
    engine = tmp_path / "model.engine"
    report = convert(kiln, case.model, engine, *case.flags(), *FLAGS)
    assert not report["error"], report["error"]["message"]
    errors = []
    for inputs in map(case.inputs, POINTS):
        errors.append(worst_error(run_engine(kiln, engine, inputs)[0], run_model(case.model, inputs)))
    print(
        f"{case.folder.name}: relative error {max(errors):.1e}", *(w["message"] for w in report["warnings"]), sep="\n  "
    )
    assert max(errors) <= MOST_RELATIVE_ERROR
