#!/usr/bin/env python3
"""Hold the verdicts of the unasked check against ONNX Runtime, on a GPU. Prints a Markdown table.

It fails on a false alarm, which is an engine that kiln withholds although it is right, and on a wrong engine that
agrees. Its own inputs are not those of the check, and it compares a detector's rows in their order.
"""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

from timing import heading, row

from cases import POINTS, Case, convert, run_engine, run_model, worst_error

# The flags, the error up to which an engine is right, and that from which it is wrong.
PRECISIONS = {"FP32": ([], 1e-2, 5e-2), "FP16": (["--fp16"], 2e-2, 1e-1)}
DIFFERS = 5


def seconds_of(stage: str, report: dict[str, Any]) -> str:
    return "".join(f"{one['seconds']:.1f} s" for one in report["stages"] if one["name"] == stage)


def measure(kiln: str, case: Case, precision: str, always: list[str], folder: Path) -> bool:
    """Prints a row, and tells whether the verdict holds."""
    (flags, right_until, wrong_from), engine = PRECISIONS[precision], folder / "model.engine"
    flags = [*case.flags(), *flags, *always, f"--cache-dir={folder / 'cache'}"]
    report = convert(kiln, case.model, engine, *flags)
    if report["exit"] not in (0, DIFFERS):
        row(case.folder.name, precision, f"exit {report['exit']}", "", "", "", report["error"]["message"])
        return True
    if report["exit"] == DIFFERS:
        verdict, notes = "differs", [report["error"]["message"]]
        convert(kiln, case.model, engine, *flags, "--skip=verify")
    else:
        verdict = json.loads(Path(f"{engine}.json").read_text())["check"]["verdict"]
        notes = report["verification"]["not_run"]
    runs = map(case.inputs, POINTS)
    error = max(worst_error(run_engine(kiln, engine, inputs)[0], run_model(case.model, inputs)) for inputs in runs)
    times = seconds_of("emit", report), seconds_of("verify", report)
    row(case.folder.name, precision, verdict, f"{error:.0e}", *times, " ".join("; ".join(notes).split()))
    return not (verdict == "differs" and error <= right_until or verdict == "agrees" and error >= wrong_from)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--always", default="--opt-level=0 --tactic-sources=-CUDNN", metavar="FLAGS")
    arguments, holds = parser.parse_args(), []
    heading("Model", "Precision", "Verdict", "Error against ONNX Runtime", "Build", "Check", "Notes")
    for case in map(Case, arguments.cases):
        for precision in PRECISIONS:
            with tempfile.TemporaryDirectory() as folder:
                holds.append(measure(arguments.kiln, case, precision, shlex.split(arguments.always), Path(folder)))
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
