"""PyTorch's two ONNX exporters, behind one signature. All inputs of a model have the same dynamic axes."""

from pathlib import Path

import onnx
import torch

Example = tuple[torch.Tensor, ...]


def by_torchscript(model: torch.nn.Module, example: Example, inputs: list[str], axes: dict[int, str], to: Path) -> None:
    options = {"dynamic_axes": dict.fromkeys(inputs, axes), "opset_version": 17, "do_constant_folding": False}
    torch.onnx.export(model, example, to, input_names=inputs, dynamo=False, **options)  # type: ignore


def by_dynamo(model: torch.nn.Module, example: Example, inputs: list[str], axes: dict[int, str], to: Path) -> None:
    """The default exporter. It may pin an axis without a word, which here is an error."""
    torch.onnx.export(model, example, to, input_names=inputs, dynamic_shapes=len(inputs) * (axes,), verbose=False)
    for port in onnx.load(to, load_external_data=False).graph.input:
        if pinned := [name for axis, name in axes.items() if not port.type.tensor_type.shape.dim[axis].dim_param]:
            raise torch.onnx.OnnxExporterError(f"the exporter pinned {', '.join(pinned)} of {port.name}")
