#!/usr/bin/env python3
"""Quantize pretrained models with kiln and with ONNX Runtime, and count right answers. Prints a Markdown table.

Both calibrate on every eighth sample, and ONNX Runtime runs the results on all. Exports are kept in FOLDER.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
import transformers
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, quantize_static
from PIL import Image
from timing import heading, row

Arrays = dict[str, np.ndarray]
VISION = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
VIT, DISTILBERT = "google/vit-base-patch16-224", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BATCH = 8


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).logits


class Reader(CalibrationDataReader):
    def __init__(self, samples: Arrays) -> None:
        self.batches = batches(samples)

    def get_next(self) -> Arrays | None:
        return next(self.batches, None)


def batches(samples: Arrays) -> Iterator[Arrays]:
    for start in range(0, len(next(iter(samples.values()))), BATCH):
        yield {name: values[start : start + BATCH] for name, values in samples.items()}


def load(name: str, photos: Path, sentences: Path) -> tuple[torch.nn.Module, Arrays, np.ndarray]:
    """The model, its inputs and their labels. A photo's label is its place in sorted order."""
    if name == "distilbert":
        texts, labels = zip(*(line.split("\t") for line in sentences.read_text().splitlines()[1:]), strict=True)
        tokens = transformers.AutoTokenizer.from_pretrained(DISTILBERT)(list(texts), padding=True, return_tensors="np")
        model = transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT, attn_implementation="eager")
        return Logits(model), {key: tokens[key] for key in ("input_ids", "attention_mask")}, np.array(labels, int)
    if name in VISION:
        model = timm.create_model(VISION[name], pretrained=True)
        transform: Any = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    else:
        model = Logits(transformers.AutoModelForImageClassification.from_pretrained(VIT, attn_implementation="eager"))
        transform = timm.data.create_transform(224, mean=(0.5,) * 3, std=(0.5,) * 3, crop_pct=1.0)
    images = np.stack([transform(Image.open(path).convert("RGB")) for path in sorted(photos.glob("*.JPEG"))])
    return model, {"x": images}, np.arange(len(images))


def top_1(model: Path, samples: Arrays, labels: np.ndarray) -> float:
    """With the Quantize and Dequantize nodes as they are written."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(model, options)
    narrowed = {port.name: samples[port.name].astype(np.int32) for port in session.get_inputs() if "int32" in port.type}
    answers = np.concatenate([session.run(None, batch)[0].argmax(-1) for batch in batches(samples | narrowed)])
    return 100 * float(np.mean(answers == labels))


def by_kiln(kiln: str, model: Path, output: Path, samples: Arrays) -> float:
    """Gives the share of the work that is quantized."""
    np.savez(
        data := model.with_suffix(".npz"),
        allow_pickle=False,
        **{key: values[:, None] for key, values in samples.items()},
    )
    flags = [f"--data={data}", "--precision=int8", "--for=tensorrt-8.6", "--dim=batch=1:1:8", "--no-cache", "--json"]
    done = subprocess.run([kiln, "convert", model, "-o", output, *flags], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)["quantization"]["quantized_share"]


def by_onnx_runtime(model: Path, output: Path, samples: Arrays, method: CalibrationMethod) -> None:
    """In the form that TensorRT takes."""
    layers = ["Conv", "Gemm", "MatMul"]
    extra = {"ActivationSymmetric": True, "QuantizeBias": False, "OpTypesToExcludeOutputQuantization": layers}
    options = {"op_types_to_quantize": layers, "per_channel": True, "calibrate_method": method, "extra_options": extra}
    quantize_static(model, output, Reader(samples), **options)


def measure(name: str, arguments: argparse.Namespace) -> Iterator[str]:
    module, samples, labels = load(name, arguments.photos, arguments.sentences)
    model, output = arguments.folder / f"{name}.onnx", arguments.folder / "quantized.onnx"
    example, axes = tuple(map(torch.tensor, next(batches(samples)).values())), dict.fromkeys(samples, {0: "batch"})
    torch.onnx.export(
        module.eval(), example, model, input_names=list(samples), dynamic_axes=axes, dynamo=False, opset_version=17
    )
    some = {key: values[::8][: len(labels) // 64 * 8] for key, values in samples.items()}
    yield f"{top_1(model, samples, labels):.1f}"

    start = time.perf_counter()
    share, seconds = by_kiln(arguments.kiln, model, output, some), time.perf_counter() - start
    yield from (f"{top_1(output, samples, labels):.1f}, {seconds:.0f} s", f"{share:.0%}")
    for method in (CalibrationMethod.MinMax, CalibrationMethod.Percentile):
        start = time.perf_counter()
        by_onnx_runtime(model, output, some, method)
        seconds = time.perf_counter() - start
        yield f"{top_1(output, samples, labels):.1f}, {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("folder", type=Path)
    parser.add_argument("photos", type=Path, help="one ImageNet photo of each class")
    parser.add_argument("sentences", type=Path, help="SST-2's development set, as GLUE's dev.tsv")
    parser.add_argument("names", nargs="*", default=[*VISION, "vit", "distilbert"], metavar="NAME")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    heading("Model", "Float", "kiln", "Work in INT8", "ONNX Runtime, max", "ONNX Runtime, percentile")
    for name in arguments.names:
        row(name, *measure(name, arguments))


if __name__ == "__main__":
    main()
