#!/usr/bin/env python3
"""Write the archives in tests/torchscript, and record what PyTorch gives for them. See the README there."""

import argparse
import importlib.util
import re
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision  # noqa: F401 (registers its operators)
from torch.jit._script import script
from torch.jit._trace import trace
from torch.utils._pytree import tree_leaves

FOLDER = Path(__file__).parents[1] / "tests/torchscript"
SIZES = {"min": (2, 4, 4), "max": (3, 6, 6)}
HEAD = """
import math
import torch

def weight(shape: list[int]):
    return torch.sin(torch.arange(torch.zeros(shape).numel()) * 1.7 + len(shape)).view(shape)

"""


def inputs(point: str) -> dict[str, torch.Tensor]:
    n, h, w = SIZES[point]
    torch.manual_seed(n)
    a = torch.randn(n, w) + (0.4 if point == "min" else -0.4)
    floats = {"x": torch.randn(n, 4, h, w), "s": torch.randn(n, h, 4), "a": a, "b": torch.rand(n, w) * 0.9 + 0.05}
    return floats | {"i": torch.randint(-5, 6, (n, w)), "k": torch.tensor([1, 0, 3]), "f": torch.randn(1, 2, 5, 6)}


def load_module(cases: list[str]) -> Any:
    """Each case is a function that gets its own copy of the inputs that it names."""
    source, calls = HEAD, []
    for index, case in enumerate(cases):
        body = case.partition(":\n")[2] or f"    return {case}"
        body = re.sub(r"\bw\(([\d, ]+)\)", r"weight([\1])", re.sub(r"(?<![\w.])t\.", "torch.ops.aten.", body))
        names = [name for name in inputs("min") if re.search(rf"\b{name}\b", body)]
        source += f"def case{index}({', '.join(names)}):\n{body}\n\n"
        calls.append(f"case{index}({', '.join(f'{name}.clone()' for name in names)}), ")
    source += f"class Cases(torch.nn.Module):\n    def forward(self, {', '.join(inputs('min'))}):\n"
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        file.write(f"{source}        return ({''.join(calls)})\n")
        file.flush()
        spec: Any = importlib.util.spec_from_file_location("cases", file.name)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return script(module.Cases().eval())


def save(module: Any, path: Path) -> None:
    """Without the debug records, which hold the paths of this machine."""
    with tempfile.TemporaryDirectory() as scratch:
        module.save(Path(scratch, path.name))
        with zipfile.ZipFile(Path(scratch, path.name)) as whole, zipfile.ZipFile(path, "w") as archive:
            for record in whole.infolist():
                if not record.filename.endswith(("debug_pkl", "serialization_id")):
                    archive.writestr(zipfile.ZipInfo(record.filename), whole.read(record), record.compress_type)


def cases_in(path: Path) -> list[str]:
    return re.findall(r"^\S.*(?:\n .*)*", path.read_text(), re.MULTILINE)


def record(path: Path) -> None:
    module = load_module(cases_in(path))
    arrays: dict[str, np.ndarray] = {}
    for point in SIZES:
        arrays |= {f"{point}/in/{name}": value.numpy() for name, value in inputs(point).items()}
        with torch.no_grad(), torch.jit.optimized_execution(False):
            results = module(*inputs(point).values())
        for case, result in enumerate(results):
            arrays |= {f"{point}/out/{case}/{index}": leaf.numpy() for index, leaf in enumerate(tree_leaves(result))}
    save(module, path.with_suffix(".pt"))
    np.savez_compressed(path.with_suffix(".npz"), allow_pickle=False, **arrays)


class Traced(torch.nn.Module):
    """Its weights are views of one storage, and its arguments and results are containers."""

    def __init__(self) -> None:
        super().__init__()
        storage = torch.arange(12.0)
        self.columns, self.tail = torch.nn.Buffer(storage[:6].view(3, 2).t()), torch.nn.Buffer(storage[9:])

    def forward(self, ids: torch.Tensor, pair: tuple[torch.Tensor, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {"scores": (pair[0] @ self.columns + self.tail) * 0.5, "halves": (ids + pair[1].size(0)) * 0.5}


class Unsupported(torch.nn.Module):
    def __init__(self, operator: Any) -> None:
        super().__init__()
        self.operator = operator

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.operator(x)


class Ambiguous(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x[:, 1:].reshape(-1).zero_()
        return x


class Raises(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        assert x.dim() == 4, "takes images"
        return x


def write_others() -> None:
    x, linear, refused = torch.ones(2, 2), torch.nn.Linear(2, 2), FOLDER / "refused"
    save(trace(Traced(), (torch.arange(3), (x, x[0].clone())), strict=False), FOLDER / "traced.pt")
    refused.mkdir(exist_ok=True)
    layers = torch.nn.Sequential(Unsupported(torch.lgamma), linear, *map(Unsupported, [torch.lgamma, torch.digamma]))
    save(trace(layers, x), refused / "unsupported.pt")
    save(script(torch.nn.Sequential(torch.nn.Dropout())), refused / "training.pt")
    save(script(Ambiguous()), refused / "ambiguous.pt")
    save(script(torch.nn.Sequential(Raises())), refused / "raises.pt")
    torch.save(linear.state_dict(), refused / "state_dict.pt")
    torch.save(linear.state_dict(), refused / "old_state_dict.pt", _use_new_zipfile_serialization=False)
    torch.save(linear, refused / "module.pt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    names = parser.parse_args().names
    warnings.simplefilter("ignore")
    for cases_file in sorted(FOLDER.glob("*.txt")):
        if cases_file.stem in names or not names:
            record(cases_file)
    if not names:
        write_others()
