"""Cases for tests and benchmarks: folders with a model.onnx, and a case.json that gives its profile."""

import json
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

Arrays = dict[str, np.ndarray]

POINTS = ("min", "opt", "max")
MOST_RELATIVE_ERROR = 5e-4
# Not every installation has all of cuDNN.
GPU_FLAGS = ["--no-cache", "--no-tf32", "--tactic-sources=-CUDNN", "--timeout=emit=10m"]
ELEMENT_TYPES = {"float": "float32", "double": "float64"}
# Ends the name of a case from PyTorch's default ONNX exporter.
DYNAMO_SUFFIX = ".dynamo"

ort.set_default_logger_severity(4)


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def settings(self) -> dict[str, Any]:
        return {"shapes": {}, "ranges": {}, "keeps": []} | json.loads((self.folder / "case.json").read_text())

    def flags(self) -> list[str]:
        shapes = [
            f"--{point}-shapes={name}:{'x'.join(map(str, bounds[point]))}"
            for name, bounds in self.settings["shapes"].items()
            for point in POINTS
        ]
        return shapes + [f"--range={name}={lo}..{hi}" for name, (lo, hi) in self.settings["ranges"].items()]

    def inputs(self, point: str) -> Arrays:
        """Seeded values within the ranges. Each row of integers starts with the greatest."""
        generator, arrays = np.random.default_rng(POINTS.index(point)), {}
        for port in session(self.model).get_inputs():
            shape = self.settings["shapes"][port.name][point] if port.name in self.settings["shapes"] else port.shape
            if port.name in self.settings["ranges"]:
                lo, hi = self.settings["ranges"][port.name]
                values = generator.integers(lo, hi + 1, shape)
                values[..., :1] = hi
            else:
                values = generator.uniform(0, 1, shape)
            arrays[port.name] = values.astype(element_type(port))
        return arrays


def cases_in(folder: Path) -> list[Case]:
    return [Case(path.parent) for path in sorted(folder.glob("*/case.json"))]


def session(model: Path | bytes) -> ort.InferenceSession:
    """Runs the graph as it is written, so that no rewrite of ONNX Runtime's can hide one of kiln's."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def element_type(port: ort.NodeArg) -> str:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return ELEMENT_TYPES.get(name, name)


def run_model(model: Path | bytes, inputs: Arrays) -> Arrays:
    runner = session(model)
    feed = {port.name: inputs[port.name].astype(element_type(port)) for port in runner.get_inputs()}
    return {port.name: value for port, value in zip(runner.get_outputs(), runner.run(None, feed), strict=True)}


def run_engine(kiln: str, engine: Path, inputs: Arrays, repeats: int = 0) -> tuple[Arrays, float | None]:
    """The outputs, and the median latency in milliseconds."""
    data, results = engine.with_suffix(".in.npz"), engine.with_suffix(".out.npz")
    np.savez(data, allow_pickle=False, **inputs)
    command = [kiln, "run", str(engine), f"--data={data}", f"-o={results}", f"--repeat={repeats}", "--json"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return dict(np.load(results)), report["latency_ms"]


def convert(kiln: str, model: Path, output: Path, *flags: str) -> dict[str, Any]:
    """The report, with the exit code under "exit"."""
    done = subprocess.run([kiln, "convert", model, "-o", output, "--json", *flags], capture_output=True)
    return json.loads(done.stdout) | {"exit": done.returncode}


def worst_error(actual: Arrays, expected: Arrays) -> float:
    """The greatest relative error of any output. Other names, shapes or integers count as infinite."""
    if {name: value.shape for name, value in actual.items()} != {name: value.shape for name, value in expected.items()}:
        return np.inf
    errors = [0.0]
    for name, right in expected.items():
        if right.dtype.kind == "f":
            distance = np.linalg.norm(actual[name].astype(np.float64) - right)
            errors.append(float(np.nan_to_num(distance / (np.linalg.norm(right) or 1), nan=np.inf)))
        elif not np.array_equal(actual[name], right):
            errors.append(np.inf)
    return max(errors)


def write_bmp(path: str, pixels: np.ndarray) -> None:
    """From rows of RGB bytes."""
    rows = b"".join(row[:, ::-1].tobytes() + bytes(len(row) % 4) for row in pixels[::-1])
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(rows), 54, 40, pixels.shape[1], len(pixels), 1, 24)
    Path(path).write_bytes(header + rows)
