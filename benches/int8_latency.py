#!/usr/bin/env python3
"""Compare the latency of INT8 engines with that of FP16 ones, on a GPU. Prints a Markdown table.

Each case's engines are kept in its folder, and a second run only builds those that are missing.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from timing import heading, row

from cases import Case, convert, run_engine, run_model, worst_error

REPEATS, ROUNDS = 500, 3


def build(kiln: str, case: Case, engine: Path) -> None:
    if engine.stem == "implicit":
        # The builder gets the graph that kiln has folded, so that only the quantizers differ.
        convert(kiln, case.model, folded := case.folder / "folded.onnx", "--for=tensorrt-8.6", *case.flags())
        subprocess.run([sys.executable, Path(__file__).with_name("implicit_int8.py"), folded, engine], check=True)
        return
    flags = [f"--precision={engine.stem}", "--tactic-sources=-CUDNN", *case.flags()]
    flags += [f"--data={case.folder / 'data.npz'}"] if engine.stem == "int8" else []
    if error := convert(kiln, case.model, engine, *flags)["error"]:
        raise SystemExit(error["message"])


def measure(kiln: str, case: Case, settings: list[str]) -> None:
    engines = [case.folder / f"{setting}.engine" for setting in settings]
    for engine in engines:
        if not engine.exists():
            build(kiln, case, engine)
    inputs = dict(np.load(case.folder / "other.npz"))
    right = run_model(case.model, inputs)
    # The engines take turns, so that the GPU's clock favours none.
    rounds = [[run_engine(kiln, engine, inputs, REPEATS) for engine in engines] for _ in range(ROUNDS)]
    for engine, runs in zip(engines, zip(*rounds, strict=True), strict=True):
        cells = [case.folder.name, engine.stem, f"{min(latency for _, latency in runs):.3f} ms"]
        if (manifest := Path(f"{engine}.json")).exists():
            cells += [f"{worst_error(runs[0][0], right):.1e}", json.loads(manifest.read_text())["check"]["verdict"]]
        row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("cases", nargs="+", type=Path, help="from pretrained.py or random_bert.py")
    parser.add_argument("--settings", default="fp16,int8,implicit", help="implicit needs TensorRT 8.6")
    arguments = parser.parse_args()
    heading("Model", "Engine", "Latency", "Error against FP32", "Check")
    for case in map(Case, arguments.cases):
        measure(arguments.kiln, case, arguments.settings.split(","))


if __name__ == "__main__":
    main()
