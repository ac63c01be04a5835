#!/usr/bin/env python3
"""Time whole commands that build, fetch and refit FP16 engines, on a GPU. Prints a Markdown table.

Each step but the hit is a fresh runner: its own cache is empty, and it shares a folder with the others.
"""

import argparse
import json
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from timing import heading, row

from cases import Case, convert, run_engine, run_model, worst_error

REPEATS = 500


def retrain(source: Path, to: Path, only_last_bias: bool) -> Path:
    """Moves every weight by about 1%, or adds 1 to the last bias."""
    model, random = onnx.load(source), np.random.default_rng(0)
    weights = {tensor.name: tensor for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT}
    used = [weights[name] for node in model.graph.node for name in node.input if name in weights]
    for tensor in used[-1:] if only_last_bias else weights.values():
        values = numpy_helper.to_array(tensor)
        change = 1 if only_last_bias else 0.01 * values * random.standard_normal(values.shape, np.float32)
        tensor.CopyFrom(numpy_helper.from_array(values + change, tensor.name))
    onnx.save(model, to)
    return to


def measure(kiln: str, case: Case, always: list[str], folder: Path) -> Iterator[list[str]]:
    retrained = retrain(case.model, folder / "retrained.onnx", only_last_bias=False)
    other_bias = retrain(case.model, folder / "bias.onnx", only_last_bias=True)
    steps = [
        ("Cold build with `--refit`", case.model, "first", ["--refit"]),
        ("The same again", case.model, "first", ["--refit"]),
        ("New weights", retrained, "second", ["--refit"]),
        ("Another last bias", other_bias, "third", ["--refit"]),
        ("New weights without `--refit`", retrained, "fourth", []),
    ]
    inputs, engine = dict(np.load(case.folder / "other.npz")), folder / "model.engine"
    right = {model: run_model(model, inputs) for model in (case.model, retrained, other_bias)}
    for step, model, runner, flags in steps:
        caches = [f"--cache-dir={folder / runner}", f"--remote-cache={(folder / 'shared').as_uri()}"]
        start = time.perf_counter()
        report = convert(kiln, model, engine, *case.flags(), *always, *caches, *flags)
        seconds = time.perf_counter() - start
        if report["exit"]:
            raise SystemExit(report["error"]["message"])
        refit, verdict = report["refit"] or {}, json.loads(Path(f"{engine}.json").read_text())["check"]["verdict"]
        outputs, latency = run_engine(kiln, engine, inputs, REPEATS)
        stages = ", ".join(f"{one['name']} {one['seconds']:.1f}" for one in report["stages"] if one["seconds"] > 0.05)
        how = "yes" if refit.get("refitted") else refit.get("reason", "")
        error = worst_error(outputs, right[model])
        yield [step, f"{seconds:.2f} s", stages, how, verdict, f"{error:.0e}", f"{latency:.3f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("cases", nargs="+", type=Path, help="from pretrained.py or random_bert.py")
    parser.add_argument("--always", default="--fp16 --tactic-sources=-CUDNN", metavar="FLAGS")
    arguments = parser.parse_args()
    heading("Model", "Step", "Time", "Stages", "Refitted", "Check", "Error", "Latency")
    for case in map(Case, arguments.cases):
        with tempfile.TemporaryDirectory() as folder:
            for cells in measure(arguments.kiln, case, shlex.split(arguments.always), Path(folder)):
                row(case.folder.name, *cells)


if __name__ == "__main__":
    main()
