"""Time kiln's CPU reference beside ONNX Runtime, on 100 samples at each model's opt shape.

Usage: reference.py TEST_TOOL CASE...
"""

import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from timing import heading, row

import cases

SAMPLES = 100


def compare(tool: Path, case: cases.Case, folder: Path) -> None:
    inputs = case.inputs("opt")
    np.savez(folder / "sample.npz", allow_pickle=False, **inputs)

    start = time.perf_counter()
    printed = subprocess.check_output([tool, "run", case.model, *[folder / "sample.npz"] * SAMPLES])
    own = time.perf_counter() - start

    start = time.perf_counter()
    session = onnxruntime.InferenceSession(case.model)
    for _ in range(SAMPLES):
        outputs = session.run(None, inputs)
    peer = time.perf_counter() - start

    right = {port.name: output for port, output in zip(session.get_outputs(), outputs, strict=True)}
    error = cases.worst_error(dict(np.load(io.BytesIO(printed))), right)
    shape = "x".join(map(str, next(iter(inputs.values())).shape))
    row(case.model.parent.name, shape, f"{own:.1f} s", f"{peer:.1f} s", f"{own / peer:.1f}", f"{error:.0e}")


def main() -> None:
    heading("Model", "Input", "kiln", "ONNX Runtime", "Ratio", "Relative error")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in sys.argv[2:]:
            compare(Path(sys.argv[1]), cases.Case(Path(folder)), Path(scratch))


if __name__ == "__main__":
    main()
