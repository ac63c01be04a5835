#!/usr/bin/env python3
"""Time kiln beside other tools that fold or export ONNX models, as whole processes. Prints a Markdown table."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import onnx
from timing import Command, Cost, convert, floor, heading, row, run

TOOLS = Path(sys.executable).parent


class Result(NamedTuple):
    cost: Cost
    nodes: int

    def __str__(self) -> str:
        return f"{self.cost}, {self.nodes}"


def commands(kiln: Path, model: Path) -> dict[str, Command]:
    """Each writes out.onnx in an empty folder, so kiln's cache is cold."""
    if model.suffix in (".pt", ".pt2"):
        export = Path(__file__).resolve().with_name("torch_export.py")
        return {"kiln": convert(kiln, model), "PyTorch": [sys.executable, export, model]}
    return {
        "kiln": convert(kiln, model),
        "onnxslim": [TOOLS / "onnxslim", model, "out.onnx"],
        "onnxsim": [TOOLS / "onnxsim", model, "out.onnx"],
        "Polygraphy": [TOOLS / "polygraphy", "surgeon", "sanitize", "--fold-constants", model, "-o", "out.onnx"],
    }


def measure(command: Command) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        cost = run(command, Path(folder))
        graph = onnx.load(Path(folder, "out.onnx"), load_external_data=False).graph
        return Result(cost, sum(node.op_type != "Constant" for node in graph.node))


def hit_and_floor(kiln: Path, model: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        run(convert(kiln, model), Path(folder))
        return run(convert(kiln, model, "hit.onnx"), Path(folder)).seconds, floor(model, Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln", type=Path)
    parser.add_argument("cases", nargs="+", type=Path, help="folders from scripts/export_models.py")
    parser.add_argument("--from", dest="file", default="model.onnx", choices=["model.onnx", "model.pt", "model.pt2"])
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_args()
    kiln, runs, speed_ups = arguments.kiln, range(arguments.runs), []
    models = [(case / arguments.file).resolve() for case in arguments.cases]
    heading("Model", "MB", *commands(kiln, models[0]), "Speed-up", "Hit", "Floor")
    for model in models:
        rounds = [[measure(command) for command in commands(kiln, model).values()] for _ in runs]
        ours, *peers = map(min, zip(*rounds, strict=True))
        speed_ups.append(min(peers).cost.seconds / ours.cost.seconds)
        times = (f"{min(times):.3f} s" for times in zip(*(hit_and_floor(kiln, model) for _ in runs), strict=True))
        row(model.parent.name, round(model.stat().st_size / 1e6), ours, *peers, f"{speed_ups[-1]:.0f}x", *times)
    print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speed_ups):.0f}x")


if __name__ == "__main__":
    main()
