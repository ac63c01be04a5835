"""Saves a PyTorch module in one of its forms, converts it, and holds the result against PyTorch's own."""

import contextlib
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from torch.jit._script import script
from torch.jit._trace import trace
from torch.utils._pytree import tree_leaves

from cases import convert, run_model

Inputs = Sequence[torch.Tensor]
FAULTS = ("wrong", "invalid", "crashed")


@dataclass
class Verdict:
    word: str
    detail: str = ""


def save(module: torch.nn.Module, form: str, runs: Sequence[Inputs], path: Path) -> None:
    example = tuple(x.clone() for x in runs[-1])
    if form == "traced":
        trace(module, example, check_trace=False).save(path)
    elif form == "scripted":
        script(module).save(path)
    else:
        pairs = zip(runs[0], example, strict=True)
        dynamic = [
            {axis: torch.export.Dim.AUTO for axis in range(x.ndim) if x.size(axis) != y.size(axis)} for x, y in pairs
        ]
        program = torch.export.export(module, example, dynamic_shapes=dynamic if len(runs) > 1 else None)
        torch.export.save(program.run_decompositions() if form == "decomposed" else program, path)


def flags(names: Sequence[str], runs: Sequence[Inputs]) -> list[str]:
    """Integers are given the range that they have in the runs."""
    found = ["--int64=keep", "--no-cache"]
    for name, values in zip(names, zip(*runs, strict=True), strict=True):
        found.append(f"--dtype={name}={str(values[0].dtype).removeprefix('torch.')}")
        for point, x in {"min": values[0], "opt": values[-1], "max": values[-1]}.items():
            found.append(f"--{point}-shapes={name}:{'x'.join(map(str, x.shape)) or 'scalar'}")
        elements = torch.cat([x.flatten() for x in values])
        if elements.dtype == torch.int64 and elements.numel():
            found.append(f"--range={name}={elements.min()}..{elements.max()}")
    return found


def run(model: Path, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    try:
        return list(run_model(model, feeds).values())
    except Exception as error:
        # ONNX Runtime lacks kernels for many valid types.
        if not re.search("NOT_IMPLEMENTED|data type is not supported", str(error)):
            raise
        results: Any = ReferenceEvaluator(str(model)).run(None, feeds)
        return [np.asarray(result) for result in results]


def difference(actual: np.ndarray, right: np.ndarray, tolerance: float) -> str:
    if (actual.dtype, actual.shape) != (right.dtype, right.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {right.dtype}{list(right.shape)}"
    if right.dtype.kind != "f":
        agrees = actual == right
    else:
        scale = np.abs(right[np.isfinite(right)]).max(initial=1.0)
        agrees = np.isclose(actual.astype(float), right.astype(float), 0, tolerance * float(scale), equal_nan=True)
    return "" if agrees.all() else f"{actual[~agrees][:4]}, not {right[~agrees][:4]}"


@torch.no_grad()
def judge(kiln: str, module: Any, names: Sequence[str], form: str, runs: Sequence[Inputs], tolerance: float) -> Verdict:
    """The runs have growing sizes."""
    with tempfile.TemporaryDirectory() as folder:
        archive, model = Path(folder, "model.pt2"), Path(folder, "model.onnx")
        try:
            results = [tree_leaves(module(*(x.clone() for x in inputs))) for inputs in runs]
            expected = [[np.asarray(leaf) for leaf in leaves] for leaves in results]
            # A failed export prints its graph.
            with contextlib.redirect_stderr(io.StringIO()):
                save(module, form, runs, archive)
        except Exception as error:  # PyTorch raises many types.
            return Verdict("not saved", str(error).strip().partition("\n")[0])
        report = convert(kiln, archive, model, *flags(names, runs))
        if failure := report["error"]:
            return Verdict(
                "refused" if failure["kind"] == "refused" else "crashed", " ".join(failure["message"].split())
            )
        try:
            onnx.checker.check_model(model, full_check=True)
            feeds = [{name: x.numpy() for name, x in zip(names, inputs, strict=True)} for inputs in runs]
            outputs = [run(model, feed) for feed in feeds]
        except Exception as error:  # So do ONNX and its runtimes.
            return Verdict("invalid", str(error)[-300:])
    for actuals, rights in zip(outputs, expected, strict=True):
        for index, (actual, right) in enumerate(zip(actuals, rights, strict=True)):
            if found := difference(actual, right, tolerance):
                # Outside its guards, the saved program itself raises an error.
                is_warned = any(warning["code"] == "guard-unchecked" for warning in report["warnings"])
                return Verdict("outside a guard" if is_warned else "wrong", f"result {index}: {found}")
    return Verdict("right")


def summarize(verdicts: Iterable[tuple[str, Verdict]], shows_refusals: bool) -> int:
    """Prints the faults and the counts, and returns the exit code."""
    counts = Counter[str]()
    for label, verdict in verdicts:
        counts[verdict.word] += 1
        if verdict.word in FAULTS or (shows_refusals and verdict.word == "refused"):
            print(f"{verdict.word}: {label}: {verdict.detail}", flush=True)
    print(dict(sorted(counts.items())))
    return int(any(counts[word] for word in FAULTS))
