#!/usr/bin/env python3
"""Export real architectures as cases with a traced model.pt beside model.onnx.

NAME.dynamo is the same case from PyTorch's default ONNX exporter, which is based on torch.export.
The text models are downloaded from Hugging Face, and the others get seeded weights.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import timm
import torch
import torchvision
import transformers
from spandrel.architectures.SwinIR import SwinIR
from torch.jit._trace import trace

from cases import DYNAMO_SUFFIX, POINTS
from exporters import by_dynamo, by_torchscript

BOUNDS = {"batch": (1, 2, 4), "sequence": (8, 16, 64), "height": (64, 128, 256), "width": (64, 160, 256)}


class Recipe(NamedTuple):
    make: Callable[[], torch.nn.Module]
    shape: tuple[int | str, ...]
    vocabulary: int = 0
    """A text model takes tokens and a mask of that shape. Any other takes floats."""


class FirstOutput(torch.nn.Module):
    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids, attention_mask=attention_mask, use_cache=False)[0]


class Tagger(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.recurrent, self.tags = torch.nn.LSTM(80, 256, bidirectional=True), torch.nn.Linear(512, 40)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.tags(self.recurrent(frames.transpose(0, 1))[0])


RECIPES = {
    "lstm": Recipe(Tagger, ("batch", "sequence", 80)),
    "swinir": Recipe(
        lambda: SwinIR(
            embed_dim=60,
            depths=4 * [6],
            num_heads=4 * [6],
            window_size=8,
            mlp_ratio=2,
            upscale=2,
            upsampler="pixelshuffledirect",
        ),
        (1, 3, 64, 64),
    ),
    "resnet18": Recipe(torchvision.models.resnet18, ("batch", 3, "height", "width")),
    "resnet50": Recipe(torchvision.models.resnet50, (1, 3, 224, 224)),
    "swin_t": Recipe(torchvision.models.swin_t, ("batch", 3, 224, 224)),
    "vit_tiny": Recipe(lambda: timm.create_model("vit_tiny_patch16_224"), ("batch", 3, 224, 224)),
    "minilm": Recipe(
        lambda: FirstOutput(transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")),
        ("batch", "sequence"),
        30522,
    ),
    "distilgpt2": Recipe(
        lambda: FirstOutput(transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")),
        ("batch", "sequence"),
        50257,
    ),
}


def export(name: str, folder: Path, dynamo: bool = False) -> None:
    recipe = RECIPES[name]
    torch.manual_seed(1)
    model = recipe.make().eval()
    ranges = {"input_ids": [0, recipe.vocabulary - 1], "attention_mask": [0, 1]} if recipe.vocabulary else {}
    if not ranges:
        with torch.no_grad():  # Fresh norms and biases are all alike, and an exporter would merge them.
            for values in model.state_dict().values():
                if values.ndim == 1 and values.is_floating_point():
                    values += 0.1 * torch.rand_like(values)

    inputs = list(ranges) or ["x"]
    sizes = [BOUNDS[size] if isinstance(size, str) else 3 * (size,) for size in recipe.shape]
    shapes = dict(zip(POINTS, zip(*sizes, strict=True), strict=True))
    axes = {axis: size for axis, size in enumerate(recipe.shape) if isinstance(size, str)}
    example = tuple(torch.ones(shapes["opt"], dtype=torch.int64 if ranges else torch.float32) for _ in inputs)
    folder.mkdir(parents=True, exist_ok=True)
    if dynamo:
        by_dynamo(model, example, inputs, axes, folder / "model.onnx")
    else:
        trace(model, example, check_trace=False).save(folder / "model.pt")
        by_torchscript(model, example, inputs, axes, folder / "model.onnx")
        dynamic = [dict.fromkeys(axes, torch.export.Dim.AUTO)] * len(inputs)
        torch.export.save(torch.export.export(model, example, dynamic_shapes=dynamic), folder / "model.pt2")
    (folder / "case.json").write_text(json.dumps({"shapes": dict.fromkeys(inputs, shapes), "ranges": ranges}))


def export_twin(name: str, folder: Path) -> None:
    """Leaves no folder if the default exporter cannot write the architecture with its dynamic axes."""
    try:
        export(name, folder, dynamo=True)
    except torch.onnx.OnnxExporterError as error:
        shutil.rmtree(folder)
        print(f"{folder.name} is left out: {str(error).splitlines()[0]}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=RECIPES, metavar="NAME", help=f"of {', '.join(RECIPES)}")
    parser.add_argument("--no-twins", action="store_true", help=f"leave out NAME{DYNAMO_SUFFIX}")
    arguments = parser.parse_args()
    for chosen in arguments.names:
        export(chosen, arguments.folder / chosen)
        if not arguments.no_twins:
            export_twin(chosen, arguments.folder / (chosen + DYNAMO_SUFFIX))
