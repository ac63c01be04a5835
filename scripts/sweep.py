#!/usr/bin/env python3
"""Save many architectures as .pt2 and as TorchScript, convert each, and compare it with PyTorch on other inputs.

An export has a dynamic batch and sequence, and is compared at two sizes. Archives are kept in FOLDER, so that a
second sweep only converts. It fails if any result is wrong.
"""

import argparse
import json
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.jit._script import script
from torch.jit._trace import trace
from torch.utils._pytree import tree_leaves, tree_map

from architectures import VOCABULARY, Architecture, architectures
from cases import MOST_RELATIVE_ERROR, convert, run_model, session, worst_error

BATCHES = (2, 3)


def sample(architecture: Architecture, model: Any, batch: int) -> tuple[Any, ...]:
    """A sequence grows with the batch."""
    _, *sizes = architecture.shape or (2, *model.pretrained_cfg["input_size"])
    shape = (batch, sizes[0] * batch // 2) if len(sizes) == 1 else (batch, *sizes)
    if architecture.takes_tokens:
        x = torch.randint(VOCABULARY, shape).index_fill(1, torch.tensor(0), VOCABULARY - 1)
    else:
        x = torch.rand(shape) * torch.rand(*shape[:-1], 1)
    return x, *architecture.further_inputs(batch)


def prepared(architecture: Architecture) -> torch.nn.Module:
    torch.manual_seed(0)
    model = architecture.make().eval()
    # Many layers start out as zero or as the identity, and would then hide a fault.
    for values in model.parameters():
        if values.is_floating_point() and values.min() == values.max():
            values.add_(0.1 * torch.rand_like(values))
    norms = [module for module in model.modules() if isinstance(module, torch.nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(*sample(architecture, model, 6))
    return model.eval()


def record(model: torch.nn.Module, inputs: tuple[Any, ...], path: Path) -> None:
    outputs = [leaf.numpy() for leaf in tree_leaves(model(*tree_map(torch.clone, inputs))) if leaf is not None]
    if np.linalg.norm(outputs[0][0] - outputs[0][1]) < 10 * MOST_RELATIVE_ERROR * np.linalg.norm(outputs[0][0]):
        raise ValueError(f"{path.parent.name} all but ignores its input, so a comparison would show nothing")
    arrays = {f"in{index}": leaf.numpy() for index, leaf in enumerate(tree_leaves(inputs))}
    np.savez(path, allow_pickle=False, **arrays, **{f"out{index}": output for index, output in enumerate(outputs)})


def varying_axes(small: torch.Tensor, large: torch.Tensor) -> dict[int, Any]:
    return {axis: torch.export.Dim.AUTO for axis in range(small.ndim) if small.size(axis) != large.size(axis)}


@torch.no_grad()
def save(architecture: Architecture, folder: Path) -> None:
    model = prepared(architecture)
    small, large = (sample(architecture, model, batch) for batch in BATCHES)
    folder.mkdir(parents=True, exist_ok=True)
    if len(small) == 1:
        module = script(model) if architecture.is_scripted else trace(model, small, strict=False, check_trace=False)
        module.save(folder / "model.pt")
    if not architecture.is_scripted:
        try:
            program = torch.export.export(model, small, dynamic_shapes=tree_map(varying_axes, small, large))
            torch.export.save(program, folder / "model.pt2")
        except Exception as error:  # The exporter raises types of its own.
            print(f"PyTorch cannot export {architecture.name}: {str(error).splitlines()[0]}", file=sys.stderr)
    record(model, large, folder / "large.npz")
    record(model, sample(architecture, model, BATCHES[0]), folder / "small.npz")


def arrays(path: Path, prefix: str) -> list[np.ndarray]:
    return [array for name, array in np.load(path).items() if name.startswith(prefix)]


def profile(names: list[str], runs: list[Path]) -> list[str]:
    points = {"min": runs[0], "opt": runs[0], "max": runs[-1]}
    return [
        f"--{point}-shapes={name}:{'x'.join(map(str, array.shape))}"
        for point, run in points.items()
        for name, array in zip(names, arrays(run, "in"), strict=True)
    ]


def check(kiln: str, model: Path, target: str) -> tuple[str, str]:
    output, runs = model.with_name("model.onnx"), [model.with_name("small.npz")]
    names, note = ["*"], ""
    if model.suffix == ".pt2":
        ports = json.loads(subprocess.run([kiln, "inspect", model, "--json"], capture_output=True).stdout).get(
            "inputs", []
        )
        names = [port["name"] for port in ports] or names * len(arrays(runs[0], "in"))
        if ports and isinstance(ports[0]["shape"][0], int):
            note = "; PyTorch has fixed the sizes"
        else:
            runs.append(model.with_name("large.npz"))
    options = [f"--for={target}", "--no-cache"]
    error = convert(kiln, model, output, *profile(names, runs), *options)["error"]
    if error and "does not hold" in error["message"]:
        note = "; its guards need a profile for each size"
        each = ["--profile=0", *profile(names, runs[:1]), "--profile=1", *profile(names, runs[1:])]
        error = convert(kiln, model, output, *each, *options)["error"]
    if error:
        return "refused" if error["kind"] == "refused" else "crashed", " ".join(error["message"].split())
    worst = 0.0
    for run in runs:
        inputs = (port.name for port in session(output).get_inputs())
        actual = run_model(output, dict(zip(inputs, arrays(run, "in"), strict=True)))
        worst = max(worst, worst_error(actual, dict(zip(actual, arrays(run, "out"), strict=True))))
    output.unlink()
    return "right" if worst <= MOST_RELATIVE_ERROR else "wrong", f"relative error {worst:.0e}{note}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", metavar="PART", help="of the names to take")
    parser.add_argument("--for", dest="target", default="tensorrt-8.5")
    arguments, verdicts = parser.parse_args(), Counter[str]()
    warnings.simplefilter("ignore")
    for architecture in (one for one in architectures() if arguments.only in one.name):
        folder = arguments.folder / architecture.name
        if not (folder / "small.npz").exists():
            save(architecture, folder)
        for model in sorted(folder.glob("model.pt*")):
            verdict, detail = check(arguments.kiln, model, arguments.target)
            verdicts[f"{model.suffix} {verdict}"] += 1
            print(f"{verdict:8} {architecture.name}{model.suffix}: {detail}", flush=True)
    print(dict(sorted(verdicts.items())))
    return 1 if any(key.endswith(("wrong", "crashed")) for key in verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
