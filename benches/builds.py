#!/usr/bin/env python3
"""Time TensorRT's builds and engines under each setting, on a GPU. Prints a Markdown table."""

import argparse
import shlex
import tempfile
from pathlib import Path

from cases import MOST_RELATIVE_ERROR, Case, convert, run_engine, run_model, worst_error

SETTINGS = [
    "--skip legalize,fold,lower",
    "--tactic-sources=-CUBLAS,-CUBLAS_LT,-EDGE_MASK_CONVOLUTIONS,-JIT_CONVOLUTIONS",
    "--faster-dynamic-shapes",
    "--workspace=1M",
    "--timing-iterations=4",
]
WARM = "warm timing cache"
REPEATS = 300


def measure(kiln: str, case: Case, flags: list[str], folder: Path, timings: Path) -> str:
    """The seconds that `emit` takes, and the engine's latency at the opt shape."""
    engine = folder / "model.engine"
    report = convert(kiln, case.model, engine, *case.flags(), *flags, "--no-cache", f"--timing-cache={timings}")
    if report["exit"]:
        return "fails"
    inputs = case.inputs("opt")
    outputs, latency = run_engine(kiln, engine, inputs, REPEATS)
    is_right = worst_error(outputs, run_model(case.model, inputs)) <= MOST_RELATIVE_ERROR
    return f"{report['stages'][-1]['seconds']:.1f} s, {latency:.3f} ms" + ("" if is_right else ", wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--setting", action="append", metavar="FLAGS", help="a row to measure; repeatable")
    parser.add_argument("--always", default="--no-tf32 --tactic-sources=-CUDNN", metavar="FLAGS")
    arguments = parser.parse_args()
    cases = [Case(folder) for folder in arguments.cases]
    print(f"| Setting | {' | '.join(case.folder.name for case in cases)} |\n" + "|---" * (len(cases) + 1) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for setting in arguments.setting or ["", WARM, *SETTINGS]:
            flags = shlex.split(f"{arguments.always} {setting.removeprefix(WARM)}")
            # The warm row meets the timing cache that the default row has left.
            caches = [Path(scratch, f"{case.folder.name} {setting.removeprefix(WARM)}") for case in cases]
            cells = [
                measure(arguments.kiln, case, flags, Path(scratch), timings)
                for case, timings in zip(cases, caches, strict=True)
            ]
            print(f"| {setting or 'default'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
