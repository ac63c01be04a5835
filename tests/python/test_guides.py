"""Runs the code of each guide from top to bottom, but for the blocks that are marked as needing a GPU or a server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import write_bmp

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(<!-- needs .*? -->\n)?```(sh|python|toml)(?: title=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
DETECTOR = """<ir_version: 8, opset_import: ["": 17]> g (float[1, 3, 640, 640] images) => (float[1, 16, 400] output0)
<int64[3] rows = {1, 16, 400}> {
    a = Conv <strides = [32, 32]> (images, stem) b = Relu(a) c = Conv(b, head) output0 = Reshape(c, rows)
}"""


def save_detector(name, seed):
    model, random = onnx.parser.parse_model(DETECTOR), np.random.default_rng(seed)
    for weight, shape in (("stem", (16, 3, 3, 3)), ("head", (16, 16, 1, 1))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, "f4"), weight))
    onnx.save(model, name)


@pytest.fixture
def follow(kiln, for_rtx, tmp_path, monkeypatch):
    """Gives all that the guide's commands print."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/kiln").symlink_to(kiln)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KILN_TENSORRT", for_rtx[-1].removeprefix("--tensorrt="))
    monkeypatch.chdir(tmp_path)

    def run(guide):
        printed = ""
        for needs, language, title, code in BLOCK.findall((ROOT / "docs/guides" / guide).read_text()):
            if title:
                Path(title).write_text(code)
            elif not needs:
                command = [sys.executable, "-c"] if language == "python" else ["bash", "-euc"]
                done = subprocess.run([*command, code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
                assert done.returncode == 0, done.stdout
                printed += done.stdout
        return printed

    return run


def test_a_detector_on_a_jetson(follow):
    save_detector("detector.onnx", 0)
    os.mkdir("photos")
    for index in range(4):
        write_bmp(f"photos/{index}.bmp", np.random.default_rng(index).integers(0, 256, (48, 64, 3), np.uint8))
    assert "quantized 2 of 2 layers" in follow("jetson-int8.md")
    prepared = onnx.load("detector-int8.onnx").graph
    assert prepared.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8
    assert "Converted" in Path("detector-int8.html").read_text()


def test_retraining_in_ci(follow):
    save_detector("detector.onnx", 0)
    save_detector("retrained.onnx", 1)
    printed = follow("retraining-in-ci.md")
    assert "the model changed" in printed and "refitting needs a GPU" in printed


@pytest.mark.models
def test_from_pytorch(follow):
    assert "precision: fp16" in follow("from-pytorch.md")


@pytest.mark.models
def test_a_decoder_with_a_kv_cache(follow):
    assert "the same tokens" in follow("kv-cache.md")
