#!/usr/bin/env python3
"""Export small, randomly weighted instances of architectures whose operators TensorRT lacks, as cases."""

import argparse
import json
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torchvision
import transformers
from timm.models.volo import VOLO
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.rpn import AnchorGenerator

from cases import DYNAMO_SUFFIX, POINTS
from exporters import by_dynamo, by_torchscript

VOCABULARY = 100
CLASSES = 4
BOUNDS = {"batch": (1, 2, 4), "sequence": (8, 12, 24)}


class Recipe(NamedTuple):
    make: Callable[[], nn.Module]
    shape: tuple[int | str, ...]
    takes_tokens: bool = False
    suffixes: tuple[str, ...] = ("", DYNAMO_SUFFIX)
    """For each exporter that can write it."""


class Deberta(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
        positions = {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}
        config = transformers.AutoConfig.for_model("deberta-v2", vocab_size=VOCABULARY, **sizes, **positions)
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens, attention_mask=(tokens > 10).long())[0]


def volo() -> nn.Module:
    stages = {"layers": (1, 1, 1, 1), "embed_dims": (16, 32, 32, 32), "num_heads": (2, 2, 2, 2)}
    return VOLO(img_size=64, stem_hidden_dim=8, num_classes=10, **stages)


def stage(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, stride + 1, stride, stride // 2), nn.SiLU())


def spread_out(model: nn.Module) -> None:
    """With the usual first weights all scores are nearly equal, and rounding would decide their order."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)


class Pyramid(nn.Module):
    out_channels = 8

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = stage(3, 8, 8), stage(8, 8, 2)

    def forward(self, image: torch.Tensor) -> OrderedDict[str, torch.Tensor]:
        fine = self.fine(image)
        return OrderedDict(fine=fine, coarse=self.coarse(fine))


class Rcnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pool = torchvision.ops.MultiScaleRoIAlign(["fine", "coarse"], 3, 2, canonical_scale=32)
        self.model = FasterRCNN(
            Pyramid(),
            num_classes=CLASSES,
            min_size=96,
            max_size=128,
            rpn_anchor_generator=AnchorGenerator(((16,), (48,)), 2 * ((0.5, 1.0, 2.0),)),
            rpn_pre_nms_top_n_test=60,
            rpn_post_nms_top_n_test=30,
            box_roi_pool=pool,
            box_detections_per_img=20,
        )
        spread_out(self)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = self.model([image])[0]
        return found["boxes"], found["scores"], found["labels"]


class Yolo(nn.Module):
    """Boxes from distributions over distances on two grids, then suppression within each class."""

    BINS = 4
    MAX_DETECTIONS = 20

    def __init__(self) -> None:
        super().__init__()
        self.pyramid, self.head = Pyramid(), nn.Conv2d(8, 4 * self.BINS + CLASSES, 1)
        spread_out(self)

    def decode(self, features: torch.Tensor, stride: int) -> torch.Tensor:
        rows, columns = torch.meshgrid(torch.arange(features.shape[2]), torch.arange(features.shape[3]), indexing="ij")
        centres = torch.stack([columns, rows], -1).reshape(-1, 2) + 0.5
        sides, logits = self.head(features)[0].flatten(1).T.split([4 * self.BINS, CLASSES], 1)
        distances = sides.reshape(-1, 4, self.BINS).softmax(2) @ torch.arange(self.BINS, dtype=torch.float32)
        corners = torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1)
        return torch.cat([corners * stride, logits.sigmoid()], 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        levels = self.pyramid(image)
        candidates = torch.cat([self.decode(levels["fine"], 8), self.decode(levels["coarse"], 16)])
        scores, labels = candidates[:, 4:].max(1)
        is_likely = scores > 0.6
        boxes, scores, labels = candidates[is_likely, :4], scores[is_likely], labels[is_likely, None].float()
        kept = torchvision.ops.nms(boxes + 512 * labels, scores, 0.45)[: self.MAX_DETECTIONS]
        return torch.cat([boxes[kept], scores[kept, None], labels[kept]], 1)


RECIPES = {
    "deberta_v2": Recipe(Deberta, ("batch", "sequence"), takes_tokens=True),
    "volo": Recipe(volo, ("batch", 3, 64, 64), suffixes=(DYNAMO_SUFFIX,)),
    "faster_rcnn": Recipe(Rcnn, (3, 96, 128), suffixes=("",)),
    "yolo_nms": Recipe(Yolo, (1, 3, 96, 128)),
}


def export(recipe: Recipe, folder: Path) -> None:
    torch.manual_seed(1)
    model = recipe.make().eval()
    sizes = [BOUNDS[size] if isinstance(size, str) else 3 * (size,) for size in recipe.shape]
    shapes = dict(zip(POINTS, zip(*sizes, strict=True), strict=True))
    axes = {axis: size for axis, size in enumerate(recipe.shape) if isinstance(size, str)}
    example = torch.randint(VOCABULARY, shapes["opt"]) if recipe.takes_tokens else torch.rand(shapes["opt"])
    folder.mkdir(parents=True, exist_ok=True)
    exporter = by_dynamo if folder.suffix == DYNAMO_SUFFIX else by_torchscript
    exporter(model, (example,), ["x"], axes, folder / "model.onnx")
    ranges = {"x": [0, VOCABULARY - 1]} if recipe.takes_tokens else {}
    (folder / "case.json").write_text(json.dumps({"shapes": {"x": shapes}, "ranges": ranges}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=RECIPES, metavar="NAME", help=f"of {', '.join(RECIPES)}")
    arguments = parser.parse_args()
    for name in arguments.names:
        for suffix in RECIPES[name].suffixes:
            export(RECIPES[name], arguments.folder / (name + suffix))
