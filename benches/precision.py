#!/usr/bin/env python3
"""Compare --precision fp16 with the builder's own FP16 flag, on a GPU. Prints a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from cases import GPU_FLAGS, Case, convert, run_engine, run_model, worst_error

SETTINGS = {"FP32": [], "`--plain-fp16`": ["--plain-fp16"], "`--fp16`": ["--fp16", "--verify"]}
REPEATS = 300


def measure(kiln: str, case: Case, flags: list[str]) -> str:
    """The relative error against ONNX Runtime, and the latency, at the opt shape."""
    with tempfile.TemporaryDirectory() as folder:
        engine, inputs = Path(folder, "model.engine"), case.inputs("opt")
        if code := convert(kiln, case.model, engine, *case.flags(), *GPU_FLAGS, *flags)["exit"]:
            return f"exit {code}"
        outputs, latency = run_engine(kiln, engine, inputs, REPEATS)
    return f"{worst_error(outputs, run_model(case.model, inputs)):.1e}, {latency:.3f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("cases", nargs="+", type=Path)
    arguments = parser.parse_args()
    print(f"| Model | {' | '.join(SETTINGS)} |\n" + "|---" * (len(SETTINGS) + 1) + "|")
    for case in map(Case, arguments.cases):
        cells = [measure(arguments.kiln, case, flags) for flags in SETTINGS.values()]
        print(f"| {case.folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
