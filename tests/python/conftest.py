import os
import subprocess
from pathlib import Path

import pytest

import cases


@pytest.fixture(scope="session")
def kiln():
    return str(Path(os.environ.get("KILN", "target/debug/kiln")).resolve(strict=True))


@pytest.fixture(scope="session")
def for_rtx(kiln):
    """The flags for building an engine with no GPU."""
    folder = Path(__file__).parents[2] / "target/tmp/rtx-1.7"
    subprocess.run([kiln, "setup", "tensorrt-rtx", f"--dir={folder}"], check=True, capture_output=True)
    return ["--target=tensorrt-rtx", f"--tensorrt={folder}"]


@pytest.fixture
def assert_agrees(kiln, tmp_path):
    """Converts a case to ONNX, and holds it against the original at min, opt and max."""

    def check(case, *flags):
        output = tmp_path / "out.onnx"
        report = cases.convert(kiln, case.model, output, "--no-cache", *case.flags(), *flags)
        assert report["error"] is None
        for point in cases.POINTS:
            inputs = case.inputs(point)
            error = cases.worst_error(cases.run_model(output, inputs), cases.run_model(case.model, inputs))
            assert error <= cases.MOST_RELATIVE_ERROR, point
        return output

    return check
