#!/usr/bin/env python3
"""Compare --precision fp16 with the builder's own FP16 flag, on a GPU. Prints a Markdown table."""

import argparse
import math
import tempfile
from pathlib import Path

from cases import GPU_FLAGS, Case, convert, run_engine, run_model, worst_error

SETTINGS = {"`--plain-fp16`": ["--plain-fp16"], "`--fp16`": ["--fp16", "--verify"]}
REPEATS = 300


def measure(kiln: str, case: Case, folder: Path, rounds: int) -> list[str]:
    """For each setting, the relative error against ONNX Runtime and the latency, at the opt shape."""
    # With one timing cache, equal layers get equal kernels.
    common = [*case.flags(), *GPU_FLAGS, f"--timing-cache={folder / 'timings'}"]
    inputs, cells, latencies = case.inputs("opt"), {}, {}
    right = run_model(case.model, inputs)
    engines = {setting: folder / f"{index}.engine" for index, setting in enumerate(SETTINGS)}
    for setting, flags in SETTINGS.items():
        if code := convert(kiln, case.model, engines[setting], *common, *flags)["exit"]:
            cells[setting] = f"exit {code}"
            del engines[setting]
        else:
            latencies[setting] = math.inf
    # The engines take turns, so that the GPU's clock favours none.
    for setting, engine in rounds * list(engines.items()):
        outputs, latency = run_engine(kiln, engine, inputs, REPEATS)
        latencies[setting] = min(latencies[setting], latency or math.inf)
        cells[setting] = f"{worst_error(outputs, right):.1e}, {latencies[setting]:.3f} ms"
    return [cells[setting] for setting in SETTINGS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each engine, of which the fastest counts")
    arguments = parser.parse_args()
    print(f"| Model | {' | '.join(SETTINGS)} |\n" + "|---" * (len(SETTINGS) + 1) + "|")
    for case in map(Case, arguments.cases):
        with tempfile.TemporaryDirectory() as folder:
            cells = measure(arguments.kiln, case, Path(folder), arguments.rounds)
        print(f"| {case.folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
