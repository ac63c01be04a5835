#!/usr/bin/env python3
"""Export architectures of the sweep as ONNX cases with a dynamic batch, and for text a dynamic sequence."""

import argparse
import json
from pathlib import Path

import torch

from architectures import VOCABULARY, Architecture, architectures
from cases import POINTS
from exporters import by_dynamo, by_torchscript
from sweep import prepared, sample

BOUNDS = {"batch": (1, 2, 4), "sequence": (8, 12, 24)}


@torch.no_grad()
def export(architecture: Architecture, folder: Path) -> None:
    model = prepared(architecture)
    (x,) = sample(architecture, model, 2)
    axes = {0: "batch", 1: "sequence"} if architecture.takes_tokens else {0: "batch"}
    sizes = [BOUNDS[axes[axis]] if axis in axes else 3 * (size,) for axis, size in enumerate(x.shape)]
    shapes = dict(zip(POINTS, zip(*sizes, strict=True), strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    # Both exporters are in use, and each writes other forms.
    exporter = by_dynamo if architecture.name.startswith("transformers") else by_torchscript
    exporter(model, (x,), ["x"], axes, folder / "model.onnx")
    ranges = {"x": [0, VOCABULARY - 1]} if architecture.takes_tokens else {}
    (folder / "case.json").write_text(json.dumps({"shapes": {"x": shapes}, "ranges": ranges}))


if __name__ == "__main__":
    known = {architecture.name: architecture for architecture in architectures()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", metavar="NAME", help="as sweep.py prints them")
    arguments = parser.parse_args()
    for name in arguments.names:
        export(known[name], arguments.folder / name)
