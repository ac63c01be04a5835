"""Load a TorchScript archive in PyTorch, and export it to out.onnx at the opt shapes of the case.json beside it."""

import json
import sys
from pathlib import Path

import torch
from torch.jit._serialization import load

if __name__ == "__main__":
    archive = Path(sys.argv[1])
    case = json.loads(archive.with_name("case.json").read_text())
    types = {name: torch.int64 if name in case["ranges"] else torch.float32 for name in case["shapes"]}
    inputs = tuple(torch.ones(bounds["opt"], dtype=types[name]) for name, bounds in case["shapes"].items())
    torch.onnx.export(load(archive), inputs, "out.onnx", dynamo=False, opset_version=20)
