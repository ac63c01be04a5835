#!/usr/bin/env python3
"""Time kiln beside other tools that fold or export ONNX models, as whole processes. Prints a Markdown table."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import onnx

TOOLS = Path(sys.executable).parent


class Result(NamedTuple):
    seconds: float
    megabytes: float
    nodes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB, {self.nodes}"


def commands(kiln: Path, model: Path) -> dict[str, list[str | Path]]:
    """Each writes out.onnx in an empty folder, so kiln's cache is cold."""
    ours: list[str | Path] = [kiln, "convert", model, "-o", "out.onnx", "--cache-dir", "cache"]
    if model.suffix == ".pt":
        return {"kiln": ours, "PyTorch": [sys.executable, Path(__file__).resolve().with_name("torch_export.py"), model]}
    return {
        "kiln": ours,
        "onnxslim": [TOOLS / "onnxslim", model, "out.onnx"],
        "onnxsim": [TOOLS / "onnxsim", model, "out.onnx"],
        "Polygraphy": [TOOLS / "polygraphy", "surgeon", "sanitize", "--fold-constants", model, "-o", "out.onnx"],
    }


def count_nodes(model: Path) -> int:
    return sum(node.op_type != "Constant" for node in onnx.load(model, load_external_data=False).graph.node)


def measure(command: list[str | Path]) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        # A child inherits its parent's peak memory, so a small process has to stand in between.
        timed = ["/usr/bin/time", "--format=%M", "--output=peak", *map(str, command)]
        start = time.perf_counter()
        subprocess.run(timed, cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        return Result(
            seconds, int(Path(folder, "peak").read_text()) * 1024 / 1e6, count_nodes(Path(folder, "out.onnx"))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln", type=Path)
    parser.add_argument("cases", nargs="+", type=Path, help="folders with a model.onnx and a model.pt")
    parser.add_argument("--torchscript", action="store_true", help="convert model.pt, beside PyTorch")
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_args()
    for folder in arguments.cases:
        model = (folder / ("model.pt" if arguments.torchscript else "model.onnx")).resolve()
        tools = commands(arguments.kiln.resolve(), model)
        if folder is arguments.cases[0]:
            print(f"| Model | MB | {' | '.join(tools)} | Speed-up |\n" + "|---" * (len(tools) + 3) + "|")
        rounds = [[measure(command) for command in tools.values()] for _ in range(arguments.runs)]
        ours, *peers = (min(results) for results in zip(*rounds, strict=True))
        speed_up = f"{min(peers).seconds / ours.seconds:.0f}x"
        cells = [folder.name, round(model.stat().st_size / 1e6), ours, *peers, speed_up]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
