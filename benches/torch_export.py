"""Load an archive in PyTorch and export it to out.onnx. TorchScript takes the opt shapes of the case.json beside it."""

import json
import sys
from pathlib import Path

import torch
from torch.jit._serialization import load


def from_torchscript(archive: Path) -> None:
    case = json.loads(archive.with_name("case.json").read_text())
    types = {name: torch.int64 if name in case["ranges"] else torch.float32 for name in case["shapes"]}
    inputs = tuple(torch.ones(bounds["opt"], dtype=types[name]) for name, bounds in case["shapes"].items())
    torch.onnx.export(load(archive), inputs, "out.onnx", dynamo=False, opset_version=20)


if __name__ == "__main__":
    archive = Path(sys.argv[1])
    if archive.suffix == ".pt2":
        torch.onnx.export(torch.export.load(archive), (), "out.onnx", opset_version=20, verbose=False)
    else:
        from_torchscript(archive)
