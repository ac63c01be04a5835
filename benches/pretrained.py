#!/usr/bin/env python3
"""Pretrained models with labelled data. As a script, it exports two as cases with a fixed batch, for a GPU."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image

from exporters import by_torchscript

Arrays = dict[str, np.ndarray]
VISION = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
VIT, DISTILBERT = "google/vit-base-patch16-224", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CASE_BATCH, CASE_TOKENS, CASE_SAMPLES = 32, 128, 128


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs)[0]


def load(name: str, photos: Path, sentences: Path) -> tuple[torch.nn.Module, Arrays, np.ndarray]:
    """The model, its inputs and their labels. A photo's label is its place in sorted order."""
    if name == "distilbert":
        texts, labels = zip(*(line.split("\t") for line in sentences.read_text().splitlines()[1:]), strict=True)
        tokens = transformers.AutoTokenizer.from_pretrained(DISTILBERT)(list(texts), padding=True, return_tensors="np")
        model = transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT, attn_implementation="eager")
        return FirstOutput(model), {key: tokens[key] for key in ("input_ids", "attention_mask")}, np.array(labels, int)
    if name in VISION:
        model = timm.create_model(VISION[name], pretrained=True)
        transform: Any = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    else:
        model = FirstOutput(
            transformers.AutoModelForImageClassification.from_pretrained(VIT, attn_implementation="eager")
        )
        transform = timm.data.create_transform(224, mean=(0.5,) * 3, std=(0.5,) * 3, crop_pct=1.0)
    images = np.stack([transform(Image.open(path).convert("RGB")) for path in sorted(photos.glob("*.JPEG"))])
    return model, {"x": images}, np.arange(len(images))


def export_case(name: str, photos: Path, sentences: Path, folder: Path) -> None:
    model, samples, labels = load(name, photos, sentences)
    ranges = {}
    if name == "distilbert":
        samples = {key: np.pad(rows, [(0, 0), (0, CASE_TOKENS - rows.shape[1])]) for key, rows in samples.items()}
        ranges = {"input_ids": [0, 30521], "attention_mask": [0, 1]}
    step = len(labels) // CASE_SAMPLES
    data = {key: values[::step][:CASE_SAMPLES] for key, values in samples.items()}
    other = {key: values[1 :: 4 * step][:CASE_BATCH] for key, values in samples.items()}
    write_case(folder, model, data, other, ranges)


def write_case(folder: Path, model: torch.nn.Module, data: Arrays, other: Arrays, ranges: dict[str, list[int]]) -> None:
    """Beside the case, data.npz has samples to calibrate on, and other.npz one batch of others."""
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "data.npz", allow_pickle=False, **data)
    np.savez(folder / "other.npz", allow_pickle=False, **other)
    by_torchscript(model.eval(), tuple(map(torch.tensor, other.values())), list(other), {}, folder / "model.onnx")
    (folder / "case.json").write_text(json.dumps({"ranges": ranges}))


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", type=Path, help="one ImageNet photo of each class")
    parser.add_argument("sentences", type=Path, help="SST-2's development set, as GLUE's dev.tsv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    add_data_arguments(parser)
    arguments = parser.parse_args()
    for chosen in ("resnet50", "distilbert"):
        export_case(chosen, arguments.photos, arguments.sentences, arguments.folder / chosen)
