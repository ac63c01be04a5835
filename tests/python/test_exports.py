"""Archives of torch.export against the recordings of PyTorch in tests/exports."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import convert, run_model

FOLDER = Path(__file__).parents[1] / "exports"
RECORDINGS = sorted(FOLDER.glob("*/*.npz"))


def test_every_layout_is_recorded():
    assert {path.parent.name for path in RECORDINGS} == {"2.4", "2.7", "2.8", "2.16"}


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: f"{path.parent.name}-{path.stem}")
@pytest.mark.parametrize("flag", ["--int64=keep", "--for=tensorrt-10.3"])
def test_an_export_gives_pytorch_s_results_at_two_sizes(recording, flag, kiln, tmp_path):
    output, arrays = tmp_path / "out.onnx", np.load(recording)
    report = convert(kiln, recording.with_suffix(".pt2"), output, "--no-cache", flag)
    assert not report["error"], report["error"]["message"]
    onnx.checker.check_model(output, full_check=True)
    for run in "01":
        inputs = {port["name"]: arrays[f"{run}/in/{index}"] for index, port in enumerate(report["inputs"])}
        expected = [arrays[key] for key in arrays if key.startswith(f"{run}/out/")]
        for actual, right in zip(run_model(output, inputs).values(), expected, strict=True):
            assert actual.shape == right.shape
            assert actual.dtype == right.dtype or flag != "--int64=keep"
            np.testing.assert_allclose(actual, right, 1e-4, 1e-4)


@pytest.mark.parametrize("release", ["2.4", "2.7", "2.8", "2.16"])
def test_names_come_from_the_archive_and_its_example_is_verified(release, kiln, tmp_path):
    report = convert(kiln, FOLDER / release / "layers.pt2", tmp_path / "out.onnx", "--no-cache", "--verify")
    assert [port["name"] for port in report["inputs"]] == ["x", "pair_0", "pair_1"]
    assert [port["name"] for port in report["outputs"]] == ["scores", "more.0", "more.1"]
    assert "the export's example" in str(report["verification"]["comparisons"])
    assert report["warnings"] == []
