"""The page of --report, in Chromium where that is installed."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from cases import convert

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">&amp;" + 200 * "x"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
MEASURE = """<script>addEventListener("load", () => {
    const [page, shapes] = [document.documentElement, [...document.querySelectorAll("svg rect")]];
    const drawn = shapes.filter(shape => shape.getBoundingClientRect().height > 0).length;
    const facts = {title: document.title, text: document.body.innerText, drawn, height: page.scrollHeight,
        overflows: page.scrollWidth > page.clientWidth, outside: document.querySelectorAll("[src], [href]").length};
    document.body.innerText = JSON.stringify(facts);
})</script>"""


@pytest.fixture
def page_of(kiln, tmp_path, monkeypatch):
    """Converts a chain of nodes, in which every hundredth is one that TI's accelerator lacks."""
    monkeypatch.chdir(tmp_path)

    def page(count, *flags, output="out.onnx"):
        names = ["x", *(f"t{index}" for index in range(count - 1)), HOSTILE]
        ops = ["Softplus" if index % 100 == 50 else "Tanh" for index in range(count)]
        nodes = [helper.make_node(op, [names[index]], [names[index + 1]]) for index, op in enumerate(ops)]
        ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, 4, 4])] for name in ("x", HOSTILE)]
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(helper.make_graph(nodes, "g", *ports), opset_imports=opsets), "model.onnx")
        report = convert(kiln, "model.onnx", output, "--cache-dir=cache", "--report=page.html", *flags)
        return report, Path("page.html")

    return page


def in_browser(page):
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium")
    measured = page.with_name("measured.html")
    measured.write_text(page.read_text() + MEASURE)
    flags = [*QUIET.split(), "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0), "--user-data-dir=browser"]
    command = [chromium, "--headless", *flags, "--window-size=1000,800", "--dump-dom", measured.resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (seen["title"], seen["overflows"], seen["outside"]) == ("kiln: model.onnx", False, 0)
    return seen


def test_5000_nodes_fit_two_screens_and_names_stay_text(page_of):
    report, page = page_of(5000, "--fp16", "--keep-fp32=Softplus", "--keep-fp32=t1*")
    assert len(report["tensor_errors"]) > 4000 and "<script" not in page.read_text()
    seen = in_browser(page)
    assert HOSTILE in seen["text"] and "Kept in FP32" in seen["text"] and "5000 nodes before" in seen["text"]
    assert 100 < seen["drawn"] < 300 and seen["height"] < 1600


def test_the_partition_is_a_picture(page_of):
    np.save("frames.npy", np.ones((10, 3, 4, 4), np.float32))
    _, page = page_of(300, "--target=tidl", "--soc=am68a", "--prepare-only", "--data=frames.npy", output="out")
    seen = in_browser(page)
    assert "297 of 300 nodes" in seen["text"] and seen["drawn"] == 7


def test_a_failure_has_a_page_too_and_a_hit_says_so(page_of):
    assert "from the cache" not in page_of(3)[1].read_text()
    report, page = page_of(3, "--outputs=<b>")
    assert report["exit"] == 1
    assert all(text in page.read_text() for text in ("Failed", "unknown-name", "`&lt;b&gt;`", "from the cache"))


def test_what_stays_int64_is_listed_with_its_reason(kiln, tmp_path):
    model, page = Path(__file__).parents[1] / "cases/hash_mul_overflow/model.onnx", tmp_path / "page.html"
    report = convert(kiln, model, tmp_path / "out.onnx", "--no-cache", "--range=token=0..50000", f"--report={page}")
    assert report["kept_int64"][0]["name"] == "mixed" and "Kept in INT64" in page.read_text()


def test_the_page_replaces_nothing_else_and_must_be_writable(page_of):
    assert page_of(3, "--report=model.onnx")[0]["exit"] == 2 and onnx.load("model.onnx").graph.node
    assert page_of(3, "--report=model.onnx/page.html")[0]["exit"] == 6 and not Path("out.onnx").exists()
