#!/usr/bin/env python3
"""Write tests/exports/RELEASE with the installed PyTorch: tiny .pt2 archives, and its results at two sizes."""

import io
import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._higher_order_ops.while_loop import while_loop
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import Dim
from torch.utils._pytree import tree_leaves

RELEASE = torch.__version__.rpartition(".")[0]
FOLDER = Path(__file__).parents[1] / "tests/exports" / RELEASE
IS_NEWEST = RELEASE == "2.16"
BATCH, LENGTH = Dim("batch", min=2, max=6), Dim("length", min=4, max=9)


class Layers(torch.nn.Module):
    """Its weights are tied, transposed, not persistent, or no attributes at all."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = torch.nn.Sequential(torch.nn.Conv1d(4, 4, 3, padding=1), torch.nn.BatchNorm1d(4))
        self.norm, self.first, self.tied = torch.nn.LayerNorm(4), torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        self.tied.weight = self.first.weight
        self.register_buffer("mix", torch.randn(5, 4)[1:].t(), persistent=False)

    def forward(self, x: torch.Tensor, pair: tuple[torch.Tensor, torch.Tensor]) -> dict[str, Any]:
        y = self.tied(self.norm(self.first(self.stem(x.mT).mT))) @ self.mix
        y[:, 1:, :2] += pair[1] * torch.tensor([1.0, -2.0])
        scores = y.masked_fill(pair[0][..., None] > 1, float("-inf")).sigmoid()
        return {"scores": scores.reshape(x.size(0) * x.size(1), -1), "more": (y.argmax(-1), y + x.size(1) // 2)}


class Branch(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch.no_grad():
            y = x.sum() * x
        return tuple(torch.cond(sign * x.sum() > 0, lambda y: y.sin(), lambda y: y * 2, (y,)) for sign in (1, -1))


class Loops(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        from torch._higher_order_ops import map as map_rows
        from torch._higher_order_ops.scan import scan

        count, y = while_loop(
            lambda n, y: y.abs().sum() < 500, lambda n, y: (n + 1, y * 2 + x), (torch.tensor(0), x + 1)
        )
        last, rows = scan(lambda state, row: (state / 2 + row, state * row), x[0] + 1, x)
        return count, y, last, rows, map_rows(lambda row, other: row * other.sum(), x, y)


class Autocast(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.float16):
            return (x.round() @ x.round().mT).relu()


class Data(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[Any, ...]:
        count = (x[:, 0, 0] > -9).sum().item()
        torch._check(count >= 0)
        return x[x > 0], torch.arange(count), x * x.size(1) ** 2 / x.size(0) ** 0.5, x.size(1) % 3


class Assumed(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x[x > 0] + x


class Rotary(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(9, 2), torch.randn(9, 2)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pairs = torch.view_as_complex(x.unflatten(-1, (2, 2)))
        return torch.view_as_real(pairs * self.turns[: x.size(1)].to(x.device)).flatten(2)  # type: ignore[index]


class Counter(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mul_(2) + self.get_buffer("calls").add_(1)


class Baked(torch.nn.Module):
    def forward(self, x: torch.Tensor, longer: torch.Tensor) -> torch.Tensor:
        return (x * 2 if x.size(0) % 4 else x) + longer[::2]


def save(name: str, program: Any) -> None:
    """Without the nodes' stack traces, which hold the paths of this machine."""

    def without_traces(entries: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in entries.items() if key not in ("stack_trace", "from_node", "custom")}

    torch.export.save(program, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as whole, zipfile.ZipFile(FOLDER / f"{name}.pt2", "w") as archive:
        for record in (record for record in whole.namelist() if not record.endswith("serialization_id")):
            data = whole.read(record)
            if record.endswith(".json"):
                data = json.dumps(json.loads(data, object_hook=without_traces)).encode()
            archive.writestr(zipfile.ZipInfo(record), data, zipfile.ZIP_DEFLATED)


def record(name: str, module: torch.nn.Module, decomposes: bool = False) -> None:
    def inputs(batch: int, length: int) -> tuple[Any, ...]:
        pair = (torch.randn(batch, length), torch.randn(2))
        return torch.randn(batch, length, 4), *[pair] * isinstance(module, Layers)

    sizes = {0: BATCH, 1: LENGTH}
    runs = [inputs(3, 5), inputs(6, 8)]
    arrays: dict[str, Any] = {}
    program = torch.export.export(module.eval(), runs[0], dynamic_shapes=(sizes, (sizes, None))[: len(runs[0])])
    save(name, program.run_decompositions() if decomposes else program)
    for number, run in enumerate(runs):
        with torch.no_grad():
            for kind, values in {"in": run, "out": module(*run)}.items():
                arrays |= {f"{number}/{kind}/{at}": np.asarray(value) for at, value in enumerate(tree_leaves(values))}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def write_others() -> None:
    x, rows = torch.ones(6), Dim.AUTO
    save("baked", torch.export.export(Baked(), (x, x.repeat(2)), dynamic_shapes=({0: rows}, {0: rows})))
    save(
        "derived",
        torch.export.export(
            torch.nn.Bilinear(1, 1, 1), (x[:, None], x[:, None] + 1), dynamic_shapes=[{0: 2 * BATCH}] * 2
        ),
    )
    save("assumed", torch.export.export(Assumed(), (x,)))
    save("counter", torch.export.export(Counter(), (x,)))
    save("counter_decomposed", torch.export.export(Counter(), (x,)).run_decompositions())
    save("training", torch.export.export(torch.nn.Sequential(torch.nn.Dropout()), (x,)))
    with torch.device("meta"):
        save("meta", torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    FOLDER.mkdir(parents=True, exist_ok=True)
    record("layers", Layers())
    record("layers_decomposed", Layers(), decomposes=True)
    record("branch", Branch())
    if RELEASE in ("2.8", "2.16"):
        with FakeTensorMode():
            fake = torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),))
        save("fake", fake)
    if IS_NEWEST:
        for module in (Loops(), Autocast(), Data(), Rotary()):
            record(type(module).__name__.lower(), module)
        write_others()
