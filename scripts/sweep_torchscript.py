#!/usr/bin/env python3
"""Save many architectures as TorchScript, convert each, and compare it with PyTorch on other inputs.

Archives are kept in FOLDER, so that a second sweep only converts. It fails if any result is wrong.
"""

import argparse
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.jit._script import script
from torch.jit._trace import trace
from torch.utils._pytree import tree_leaves

from architectures import VOCABULARY, Architecture, architectures
from cases import MOST_RELATIVE_ERROR, convert, run_model, session, worst_error


def sample(architecture: Architecture, model: Any) -> torch.Tensor:
    shape = architecture.shape or (2, *model.pretrained_cfg["input_size"])
    if architecture.takes_tokens:
        return torch.randint(VOCABULARY, shape).index_fill(1, torch.tensor(0), VOCABULARY - 1)
    return torch.rand(shape) * torch.rand(*shape[:-1], 1)


@torch.no_grad()
def save(architecture: Architecture, folder: Path) -> None:
    torch.manual_seed(0)
    model = architecture.make().eval()
    # Many layers start out as zero or as the identity, and would then hide a fault.
    for values in model.parameters():
        if values.is_floating_point() and values.min() == values.max():
            values.add_(0.1 * torch.rand_like(values))
    for norm in (module for module in model.modules() if isinstance(module, torch.nn.modules.batchnorm._BatchNorm)):
        norm.train().momentum = 1.0
    model(torch.cat([sample(architecture, model) for _ in range(3)]))
    model.eval()
    x = sample(architecture, model)
    outputs = [leaf.numpy() for leaf in tree_leaves(model(x.clone())) if leaf is not None]
    if np.linalg.norm(outputs[0][0] - outputs[0][1]) < 10 * MOST_RELATIVE_ERROR * np.linalg.norm(outputs[0][0]):
        raise ValueError(f"{architecture.name} all but ignores its input, so a comparison would show nothing")
    if architecture.is_scripted:
        module = script(model)
    else:
        module = trace(model, sample(architecture, model), strict=False, check_trace=False)
    folder.mkdir(parents=True, exist_ok=True)
    module.save(folder / "model.pt")
    np.savez(folder / "io.npz", x.numpy(), *outputs)


def check(kiln: str, folder: Path, target: str) -> tuple[str, str]:
    (x, *expected), output = np.load(folder / "io.npz").values(), folder / "model.onnx"
    flags = [f"--shapes=*:{'x'.join(map(str, x.shape))}", f"--for={target}", "--no-cache"]
    error = convert(kiln, folder / "model.pt", output, *flags)["error"]
    if error:
        return "refused" if error["kind"] == "refused" else "crashed", " ".join(error["message"].split())
    actual = run_model(output, {port.name: x for port in session(output).get_inputs()})
    output.unlink()
    worst = worst_error(actual, dict(zip(actual, expected, strict=True)))
    return "right" if worst <= MOST_RELATIVE_ERROR else "wrong", f"relative error {worst:.0e}"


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
        if not (folder / "io.npz").exists():
            save(architecture, folder)
        verdict, detail = check(arguments.kiln, folder, arguments.target)
        verdicts[verdict] += 1
        print(f"{verdict:8} {architecture.name}: {detail}", flush=True)
    print(dict(verdicts))
    return 1 if verdicts["wrong"] or verdicts["crashed"] else 0


if __name__ == "__main__":
    sys.exit(main())
