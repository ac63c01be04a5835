"""How kiln drives TensorRT's library, as far as only a GPU can show it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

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
DENSE = "(float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"
NORM = """(float[1, 2, 3, 3] x) => (float[1, 2, 3, 3] y) <float[2] scale = {1, 2}, float[2] bias = {0, 1}> {
    y = InstanceNormalization(x, scale, bias)
}"""
ROI_ALIGN = """(float[1, 1, 4, 4] x) => (float[1, 1, 2, 2] y) <float[1, 4] boxes = {0, 0, 3, 3}, int64[1] image = {0}> {
    y = RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 2>(x, boxes, image)
}"""
DET_IN_BRANCH = """(float[2, 2] x, bool c) => (float y) {
    y = If(c) <
        then_branch = first () => (float p) { a = Abs(x) p = Det(a) },
        else_branch = second () => (float q) { q = ReduceSum<keepdims = 0>(x) }
    >
}"""


def save(folder, graph):
    onnx.save(onnx.parser.parse_model(f"{HEADER} test {graph}"), folder / "model.onnx")
    return folder / "model.onnx", folder / "model.engine"


def build(kiln, folder, graph, *flags):
    source, engine = save(folder, graph)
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


@pytest.fixture(scope="module")
def toolchain(kiln):
    found = json.loads(subprocess.run([kiln, "doctor", "--json"], capture_output=True).stdout)["toolchains"]
    return next(toolchain for toolchain in found if toolchain["name"] == "TensorRT")


def test_a_version_compatible_engine_runs_only_with_the_flag(kiln, toolchain, tmp_path):
    if toolchain["version"].startswith("8.5."):
        pytest.skip("TensorRT 8.5 builds no version-compatible engines")
    source, engine = save(tmp_path, NORM)
    error = convert(kiln, source, engine, *QUICK, "--versionCompatible", "--verify")["error"]
    if error and "lacks libnvinfer_lean" in error["message"]:
        pytest.skip(error["message"])
    assert not error, error["message"]
    np.savez(tmp_path / "in.npz", x=np.ones([1, 2, 3, 3], np.float32))
    command = [kiln, "run", engine, "--data", tmp_path / "in.npz"]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 1, refusal.stderr
    assert "--allow-host-code" in refusal.stderr
    subprocess.run([*command, "--allow-host-code"], check=True)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_registry_asks_a_library_for_its_plugins(kiln, toolchain, tmp_path, monkeypatch):
    plugins = tmp_path / "plugins.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-DOLDER_NAME", "-o", plugins, Path(__file__).parents[1] / "stand_in/plugins.c"],
        check=True,
    )
    monkeypatch.chdir(tmp_path)
    build(kiln, tmp_path, DENSE, f"--dynamicPlugins={plugins}")
    assert (tmp_path / "asked-for-creators").exists() != toolchain["version"].startswith("8.5.")


def test_trtexec_s_settings_give_a_right_engine(kiln, tmp_path):
    formats = ["--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw"]
    settings = ["--sparsity=enable", "--maxAuxStreams=0", "--profilingVerbosity=detailed"]
    _, engine = build(kiln, tmp_path, DENSE, "--fp16", "--precisionConstraints=prefer", *formats, *settings)
    assert_same(run_engine(kiln, engine, {"x": np.float16([[1, 2]])})[0], {"y": np.float16([[7, 10]])})


def test_roi_align_builds_from_an_sdk_off_the_loader_s_path(kiln, toolchain, tmp_path, monkeypatch):
    sdk, others = Path(toolchain["library"]).resolve().parent, tmp_path / "others"
    others.mkdir()
    for library in sdk.glob("libcu*"):
        (others / library.name).symlink_to(library)
    path = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if Path(folder).resolve() != sdk]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join([str(others), *filter(None, path)]))
    monkeypatch.setenv("KILN_TENSORRT", str(sdk))
    source, engine = build(kiln, tmp_path, ROI_ALIGN, "--skip=lower")
    inputs = {"x": np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)}
    assert_same(run_engine(kiln, engine, inputs)[0], run_model(source, inputs))


def test_a_parser_s_error_names_the_node_in_a_subgraph(kiln, tmp_path):
    report = convert(kiln, *save(tmp_path, DET_IN_BRANCH), *QUICK, "--skip=lower")
    assert "Det `p` in If `y`" in report["error"]["message"]
