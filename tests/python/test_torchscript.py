"""TorchScript against the recordings of PyTorch in tests/torchscript."""

import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import MOST_RELATIVE_ERROR, Case, convert, run_model, worst_error

FOLDER = Path(__file__).parents[1] / "torchscript"
FAMILIES = sorted(path.stem for path in FOLDER.glob("*.txt"))
# TensorRT 8.5 lacks some operators of the others.
LOWERED = set(FAMILIES) - {"comparisons", "indexing"}


def arrays(recording, prefix):
    return {key.removeprefix(prefix): recording[key] for key in recording if key.startswith(prefix)}


def differences(family, recording, point, output, compares_types):
    cases = re.findall(r"^\S.*", (FOLDER / f"{family}.txt").read_text(), re.MULTILINE)
    results = run_model(output, arrays(recording, f"{point}/in/")).values()
    for actual, (key, right) in zip(results, arrays(recording, f"{point}/out/").items(), strict=True):
        is_close = actual.shape == right.shape and np.allclose(actual, right, 1e-4, 1e-5, equal_nan=True)
        if not is_close or (compares_types and actual.dtype != right.dtype):
            case, index = map(int, key.split("/"))
            yield f"result {index} of `{cases[case][:60]}` at {point}: {actual!r}, not {right!r}"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("points", [["min"], ["min", "max"]], ids=["static", "dynamic"])
def test_operators(family, points, kiln, tmp_path):
    check_family(family, points, kiln, tmp_path, "--int64=keep")


@pytest.mark.parametrize("family", sorted(LOWERED))
def test_operators_after_lowering(family, kiln, tmp_path):
    # TensorRT 8 has no branches of different shapes.
    target = "tensorrt-10.3" if family == "control" else "tensorrt-8.5"
    check_family(family, ["min", "max"], kiln, tmp_path, f"--for={target}")


def check_family(family, points, kiln, tmp_path, flag):
    recording, output = np.load(FOLDER / f"{family}.npz"), tmp_path / "out.onnx"
    flags = [flag, "--no-cache", "--dtype=i=int64", "--dtype=k=int64", "--range=i=-5..5", "--range=k=0..3"]
    for option, point in {"min": "min", "opt": "min", "max": points[-1]}.items():
        for name, value in arrays(recording, f"{point}/in/").items():
            flags.append(f"--{option}-shapes={name}:{'x'.join(map(str, value.shape))}")
    error = convert(kiln, FOLDER / f"{family}.pt", output, *flags)["error"]
    assert not error, error["message"]
    onnx.checker.check_model(output, full_check=True)
    wrong = [line for point in points for line in differences(family, recording, point, output, "keep" in flag)]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("release", ["1.2", "1.7"])
def test_archives_of_old_releases_from_a_gpu(release, kiln, tmp_path):
    case, output = Case(FOLDER / f"torch{release}_cuda"), tmp_path / "out.onnx"
    assert convert(kiln, case.folder / "model.pt", output, "--no-cache", *case.flags())["error"] is None
    recording = np.load(case.folder / "io.npz")
    actual = run_model(output, arrays(recording, "in/"))
    assert worst_error(actual, {"output_0": recording["out/0"]}) <= MOST_RELATIVE_ERROR


def edited(source, target, edit):
    """Also compresses everything, as a zip tool would."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
    return target


def test_a_trace_gives_names_types_and_shapes(kiln, tmp_path):
    source = edited(FOLDER / "traced.pt", tmp_path / "renamed.bin", lambda _, data: data)
    report = convert(kiln, source, tmp_path / "out.onnx", "--no-cache")
    ports = [(port["name"], port["dtype"], port["shape"]) for port in report["inputs"] + report["outputs"]]
    assert ports == [
        ("ids", "int64", [3]),
        ("pair.0", "float32", [2, 2]),
        ("pair.1", "float32", [2]),
        ("scores", "float32", [2, 3]),
        ("halves", "float32", [3]),
    ]
    assert report["warnings"] == []
    results = run_model(tmp_path / "out.onnx", {"ids": np.arange(3), "pair.0": np.eye(2), "pair.1": np.zeros(2)})
    assert results["scores"].tolist() == [[4.5, 6, 7.5], [5, 6.5, 8]]
    assert results["halves"].tolist() == [1, 1.5, 2]


def run_code(result, version, kiln, tmp_path):
    """Gives traced.pt another `forward` and another version."""
    code = f"class Traced(Module):\n  def forward(self, ids: Tensor):\n    return {result}\n".encode()

    def edit(name, data):
        return code if name.endswith(".py") else b"%d\n" % version if name.endswith("/version") else data

    source = edited(FOLDER / "traced.pt", tmp_path / "old.pt", edit)
    assert convert(kiln, source, tmp_path / "out.onnx", "--no-cache")["error"] is None
    return run_model(tmp_path / "out.onnx", {"ids": np.arange(3)})["output_0"]


@pytest.mark.parametrize(
    ("result", "version", "right"),
    [
        ("torch.div(ids, 2)", 3, np.int64([0, 0, 1])),
        ("torch.div(ids, 2)", 4, np.float32([0, 0.5, 1])),
        ("torch.true_divide(ids, 2)", 3, np.float32([0, 0.5, 1])),
        ("torch.full(ops.prim.shape(ids), 7)", 4, np.float32([7, 7, 7])),
        ("torch.full(ops.prim.shape(ids), 7)", 5, np.int64([7, 7, 7])),
        ("torch.linspace(0, 99)", 7, np.arange(100, dtype=np.float32)),
        ("torch.ger(ids, ids)", 3, np.outer(np.arange(3), np.arange(3))),
    ],
)
def test_an_operator_means_what_it_did_in_an_old_archive(result, version, right, kiln, tmp_path):
    np.testing.assert_array_equal(run_code(result, version, kiln, tmp_path), right, strict=True)
