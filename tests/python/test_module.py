"""The Python module, with the command of this checkout."""

import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

import cases
import modelkiln
from modelkiln._arguments import arguments

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "pipelines/classifier.onnx"
SIZES = {"dim": {"batch": (1, 4, 8), "words": 16}, "range": {"tokens": (0, 99)}}


@pytest.fixture(autouse=True)
def in_a_project(kiln, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/kiln").symlink_to(kiln)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def test_a_path_a_proto_and_the_command_share_one_cache(kiln):
    first = modelkiln.convert(MODEL, "-a.onnx", fp16=True, verify=False, **SIZES)
    assert (first.artifact.path, first.inputs[0].shape, first.stages[0].cached) == ("-a.onnx", ["batch", 16], False)
    second = modelkiln.convert(onnx.load(MODEL), Path("b.onnx"), precision="fp16", **SIZES)
    assert all(stage.cached for stage in second.stages[1:]) and second.artifact.sha256 == first.artifact.sha256
    printed = cases.convert(
        kiln, MODEL, "c.onnx", "--fp16", "--dim=batch=1:4:8", "--dim=words=16", "--range=tokens=0..99"
    )
    assert printed["artifact"]["sha256"] == first.artifact.sha256
    assert {field.name for field in dataclasses.fields(first)} == set(printed) - {"exit"}
    assert {field.name for field in dataclasses.fields(first.stages[0])} == set(printed["stages"][0])


def test_keywords_are_the_long_options():
    profiles = [{"dim": {"n": 1}}, {"min_shapes": {"x": (1, 3), "count": ()}}]
    options = {"data": [Path("a"), "b"], "mean": (1, 2.5), "no_tf32": True, "log": None, "opt_level": 0, "for_": "tidl"}
    assert " ".join(arguments(options | {"profile": profiles})) == (
        "--data=a --data=b --mean=1,2.5 --no-tf32 --opt-level=0 --for=tidl "
        "--profile=0 --dim=n=1 --profile=1 --min-shapes=x:1x3 --min-shapes=count:scalar"
    )


@pytest.mark.parametrize(
    ("options", "exit_code", "words"),
    [({"dim": {"rows": 1}}, 1, "hint: use the model's own name"), ({"fp61": True}, 2, "--fp61")],
)
def test_a_failure_is_raised_with_the_command_s_message(options, exit_code, words):
    with pytest.raises(modelkiln.Error) as raised:
        modelkiln.convert(MODEL, "out.onnx", **options)
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.exit_code == exit_code and words in str(error) and error.code == error.report.error.code


def test_another_kind_of_program_is_named():
    with pytest.raises(TypeError, match="not a dict"):
        modelkiln.convert({}, "out.onnx")


def test_an_interrupt_of_python_alone_leaves_no_child():
    # kiln's worker stops in the script, which it takes for TI's Python.
    Path("tools/AM68A/tidl_tools").mkdir(parents=True)
    Path("tools/AM68A/tidl_tools/tidl_model_import_onnx.so").touch()
    Path("python").write_text("#!/bin/sh\necho $$ $PPID > started.tmp; mv started.tmp started; exec sleep 600")
    Path("python").chmod(0o755)
    options = {"target": "tidl", "soc": "am68a", "tidl_tools": "tools", "tidl_python": "./python"}
    script = f"import modelkiln; modelkiln.convert({str(MODEL)!r}, 'out', **{options})"
    # A test run in the background would pass on that interrupts are ignored.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {script}"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stderr=subprocess.PIPE) as python:
        while not Path("started").exists():
            assert python.poll() is None, python.stderr.read()
            time.sleep(0.05)
        python.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in python.communicate(timeout=60)[1]
    for process in Path("started").read_text().split():
        status = Path("/proc", process, "status")
        assert not status.exists() or "zombie" in status.read_text()
    assert not list(Path().glob(".kiln-*"))
