#!/usr/bin/env python3
"""Write the tiny cases in tests/cases that come from PyTorch, each from both of its ONNX exporters."""

import json
from pathlib import Path
from typing import Any

import onnx
import torch

from cases import DYNAMO_SUFFIX, POINTS
from exporters import by_dynamo, by_torchscript


class Attention(torch.nn.Module):
    """Splits and merges heads, and counts positions, by sizes that it reads from its input."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.projection = torch.nn.LayerNorm(8), torch.nn.Linear(8, 24)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, width = x.shape
        placed = x + torch.arange(length)[:, None] / length
        query, key, value = self.projection(self.norm(placed)).view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
        mixed = (query @ key.transpose(2, 3)).softmax(-1) @ value
        return mixed.transpose(1, 2).reshape(batch, length, width)


class Classifier(torch.nn.Module):
    """Divides by its input's height, and flattens by its batch size."""

    def __init__(self) -> None:
        super().__init__()
        self.features, self.classes = torch.nn.Conv2d(3, 4, 3, padding=1), torch.nn.Linear(4, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pooled = self.features(x).relu().sum(2, keepdim=True).mean(3, keepdim=True) / x.shape[2]
        return self.classes(pooled.view(x.shape[0], -1))


CASES: dict[str, tuple[type[torch.nn.Module], dict[int, str], list[list[int]]]] = {
    "tiny_attention": (Attention, {0: "batch", 1: "length"}, [[1, 2, 8], [2, 5, 8], [4, 9, 8]]),
    "tiny_classifier": (Classifier, {0: "batch", 2: "height", 3: "width"}, [[1, 3, 4, 4], [2, 3, 6, 7], [4, 3, 9, 12]]),
}


def strip(path: Path) -> None:
    """Drops the metadata, which has stack traces with this machine's paths, and takes the weights in."""
    model = onnx.load(path)
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


if __name__ == "__main__":
    for name, (make, axes, shapes) in CASES.items():
        torch.manual_seed(1)
        model, example = make().eval(), (torch.rand(shapes[1]),)
        settings = {"shapes": {"x": dict(zip(POINTS, shapes, strict=True))}, "expect": "converts"}
        for suffix, export in (("", by_torchscript), (DYNAMO_SUFFIX, by_dynamo)):
            folder = Path(__file__).parents[1] / "tests/cases" / (name + suffix)
            folder.mkdir(exist_ok=True)
            export(model, example, ["x"], axes, folder / "model.onnx")
            strip(folder / "model.onnx")
            (folder / "case.json").write_text(json.dumps(settings) + "\n")
