#!/usr/bin/env python3
"""Compile the model in this folder with TI's tools, and check the result.

    TIDL_TOOLS_PATH=/path/to/tidl_tools python3 compile.py

It needs the tools for the chip in settings.json, and TI's ONNX Runtime. Afterwards, the board needs
param.yaml, dataset.yaml, model/ and artifacts/. result.json says how it went, and tempDir/ has the
compiler's own logs and pictures.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
SETTINGS = json.loads((BUNDLE / "settings.json").read_text(encoding="utf-8"))
FRAMES = sorted((BUNDLE / "calibration").glob("*.npz"))
EMULATED_FRAMES = 2

COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\r")
PHASE = re.compile(r"\[([^][]+) Started\]")
VERSION = re.compile(r"TIDL Tools Version\W*(\d+_\d+_\d+_\d+)")
FATAL = re.compile(
    r"EP Error|Falling back to|Unknown input dimension|artifacts_folder is not empty"
    r"|Version compatibility check failed|Could not open tidl_model_import_onnx\.so|Unable to create TIDL subgraph"
    r"|TIDL_RT_OVX: ERROR|TIDLRT_invoke failed|VX_ZONE_ERROR:\s*\[|Warnings and\s+0*[1-9]\d*\s+Errors"
    r"|WARNINGS\s+0*[1-9]\d*\s+ERRORS|Unable to open network file|TIDL Compute Import Failed"
    r"|\[TIDL Import\]\s+ERROR: Could not open|System command failed with return code"
)
# The tools only warn of these, and then report success. The artifacts still run in emulation.
FATAL_ON_THE_BOARD = re.compile(r"Network compiler returned with error|not expected to work on target")
DENY = "keep the node at fault on Arm with --deny-op or --deny-node, and check that the tools are of one release"


class Failure(Exception):
    def __init__(self, error: str, evidence: list[str], hint: str = DENY) -> None:
        self.result = {"error": error, "evidence": evidence, "hint": hint}


def frame(path: Path) -> dict[str, Any]:
    import numpy

    return dict(numpy.load(path))


def session_options() -> Any:
    """The same for compiling and emulating, since the artifacts number the nodes as ONNX Runtime's passes left them."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 3, 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel(SETTINGS["optimization_level"])
    return settings


def session(work: Path, provider: str, options: dict[str, str]) -> Any:
    import onnxruntime

    paths = {"tidl_tools_path": str(work / "tools"), "artifacts_folder": str(work / "artifacts")}
    made = onnxruntime.InferenceSession(
        str(work / "model/model.onnx"),
        providers=[provider, "CPUExecutionProvider"],
        provider_options=[options | paths, {}],
        sess_options=session_options(),
    )
    # That is the provider's name while it compiles, too.
    if "TIDLExecutionProvider" not in made.get_providers():
        sys.exit("ONNX Runtime fell back to the CPU")
    made.disable_fallback()
    return made


def calibrate(work: Path) -> None:
    """The run whose number equals calibration_frames writes the binaries."""
    options, prototxt = SETTINGS["options"], work / "model/model.prototxt"
    if prototxt.exists():
        options["object_detection:meta_layers_names_list"] = str(prototxt)
    compiler = session(work, "TIDLCompilationProvider", options)
    for number, path in enumerate(FRAMES, 1):
        print(f"[Frame {number} of {len(FRAMES)} Started]")
        compiler.run(None, frame(path))


def similarity(actual: Any, expected: Any) -> float:
    """The cosine for floats, and the share that is equal for integers."""
    import numpy

    actual, right = actual.ravel().astype("float64"), expected.ravel().astype("float64")
    if expected.dtype.kind != "f" or not right.any():
        return float((actual == right).mean())
    return float(numpy.nan_to_num(actual @ right / (numpy.linalg.norm(actual) * numpy.linalg.norm(right) or 1)))


def emulate(work: Path) -> None:
    import onnxruntime

    exact = onnxruntime.InferenceSession(str(work / "model/model.onnx"), providers=["CPUExecutionProvider"])
    emulator, scores = session(work, "TIDLExecutionProvider", {}), []
    for inputs in map(frame, FRAMES[:EMULATED_FRAMES]):
        for port, actual, right in zip(
            exact.get_outputs(), emulator.run(None, inputs), exact.run(None, inputs), strict=True
        ):
            # Quantizing may change how many boxes there are, and TI's own detection head their order.
            is_comparable = all(isinstance(size, int) for size in port.shape) and right.size > 0
            if is_comparable and "object_detection:meta_arch_type" not in SETTINGS["options"]:
                scores.append((similarity(actual, right) if actual.size == right.size else 0, port.name))
    (work / "scores.json").write_text(json.dumps(scores))


def run(step: str, work: Path) -> list[str]:
    """Runs a step in a process of its own, since the tools keep global state and may crash. Gives its log."""
    tools = work / "tools"
    folders = [str(tools), str(tools / "osrt_deps"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    environment = {"TIDL_RT_ONNX_VARDIM": "1"} | dict(os.environ)
    environment |= {"TIDL_TOOLS_PATH": str(tools), "LD_LIBRARY_PATH": ":".join(folders), "SOC": SETTINGS["soc"]}
    command = [sys.executable, "-u", str(BUNDLE / "compile.py"), "--work", str(work), "--step", step]
    print(f"phase: {step}")
    log = []
    with subprocess.Popen(
        command, cwd=work, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as child:
        for raw in child.stdout or ():
            log.append(line := COLOUR.sub("", raw.decode("ascii", "backslashreplace")).rstrip())
            print(f"phase: {phase[1]}" if (phase := PHASE.search(line)) else line)
    tail = [f"| {line[:240]}" for line in log[-8:]]
    if child.returncode < 0:
        hint = "give /dev/shm at least 4 GB" if child.returncode == -signal.SIGBUS else DENY
        raise Failure(f"TI's tools crashed with {signal.Signals(-child.returncode).name} in `{step}`", tail, hint)
    if child.returncode > 0:
        raise Failure(f"TI's tools failed in `{step}`", tail)
    if errors := [f"| {line[:240]}" for line in log if FATAL.search(line)]:
        raise Failure(f"TI's tools reported errors in `{step}`", errors[:8])
    is_for_a_board = SETTINGS["options"]["tensor_bits"] != "32"
    if errors := [f"| {line[:240]}" for line in log if is_for_a_board and FATAL_ON_THE_BOARD.search(line)]:
        raise Failure("TI's compiler made artifacts that would not run on the board", errors[:8])
    return log


def offload(artifacts: Path) -> dict[str, int]:
    """Counts what was offloaded, and makes sure that each subgraph has its binaries."""
    try:
        numbers = [int(word) for word in (artifacts / "allowedNode.txt").read_text().split()]
        lines = (artifacts / "onnxrtMetaData.txt").read_text(errors="replace").splitlines()
        metadata = dict(line.split("=", 1) for line in lines if "=" in line)
        names = [metadata[f"{index}:subGraphName"] for index in range(numbers[0])]
        position, offloaded = 1, 0
        for _ in names:
            offloaded += numbers[position]
            position += numbers[position] + 1
        counts = {"nodes": int(metadata["numGraphNodes"]), "offloaded_nodes": offloaded, "subgraphs": len(names)}
    except (OSError, LookupError, ValueError) as cause:
        raise Failure("TI's compiler did not say how it shared the model out", [repr(cause)]) from cause
    if not offloaded:
        raise Failure("TI's compiler offloaded nothing", [], "`kiln inspect --for tidl` shows what stays on Arm")
    binaries = [artifacts / f"{name}_tidl_{part}.bin" for name in names for part in ("net", "io_1")]
    if missing := [path.name for path in binaries if not path.is_file() or not path.stat().st_size]:
        raise Failure("TI's compiler wrote no binaries", [f"{name} is missing or empty" for name in missing])
    return counts


def build(tools: Path, work: Path) -> dict[str, Any]:
    # The tools hand unquoted paths to a shell, so they only get to see short and plain ones.
    (work / "tools").symlink_to(tools)
    (work / "artifacts").mkdir()
    shutil.copytree(BUNDLE / "model", work / "model")
    version = VERSION.search("\n".join(run("calibrate", work)))
    counts = offload(work / "artifacts")
    run("emulate", work)
    score, output = min(json.loads((work / "scores.json").read_text()), default=(None, None))
    if score is not None and score < SETTINGS["min_similarity"]:
        raise Failure(
            f"quantized, `{output}` has a similarity of only {score:.3f} to the float model's",
            [],
            "check --mean and --scale, calibrate on more data, try --tensor-bits 16, or lower --min-similarity",
        )
    shutil.copytree(work / "artifacts", BUNDLE / "artifacts", ignore=shutil.ignore_patterns("tempDir"))
    return counts | {"tools_version": version and version[1], "similarity": score}


def keep_for_debugging(folder: Path) -> None:
    """The binaries among them are copies of the artifacts and of the calibration data."""
    for path in folder.glob("*"):
        if path.is_file() and path.suffix != ".bin":
            (BUNDLE / "tempDir").mkdir(exist_ok=True)
            shutil.copy(path, BUNDLE / "tempDir")


def main() -> int:
    steps = {"calibrate": calibrate, "emulate": emulate}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, help="an empty folder with a short path of letters and digits")
    parser.add_argument("--step", choices=steps, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step:
        steps[arguments.step](arguments.work)
        return 0
    if not os.environ.get("TIDL_TOOLS_PATH"):
        parser.error(f"set TIDL_TOOLS_PATH to TI's tidl_tools folder for {SETTINGS['soc']}")
    for folder in ("artifacts", "tempDir"):
        shutil.rmtree(BUNDLE / folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=arguments.work or "/tmp") as work:
        try:
            result = build(Path(os.environ["TIDL_TOOLS_PATH"]).resolve(), Path(work))
        except Failure as failure:
            result = failure.result
        keep_for_debugging(Path(work, "artifacts/tempDir"))
    (BUNDLE / "result.json").write_text(json.dumps({"format_version": 1} | result, indent=2) + "\n")
    print(json.dumps(result, indent=2))
    return int("error" in result)


if __name__ == "__main__":
    sys.exit(main())
