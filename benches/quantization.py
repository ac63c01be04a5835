#!/usr/bin/env python3
"""Quantize pretrained models with kiln, ONNX Runtime and ModelOpt, and count right answers. Prints a Markdown table.

All calibrate on every eighth sample, and ONNX Runtime runs the results on every one. Exports are kept in FOLDER.
"""

import argparse
import json
import multiprocessing
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from modelopt.onnx.quantization import quantize as modelopt_quantize
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, quantize_static
from pretrained import VISION, Arrays, add_data_arguments, load
from timing import heading, row

BATCH = 8


class Reader(CalibrationDataReader):
    def __init__(self, samples: Arrays) -> None:
        self.all = list(batches(samples))
        self.batches = iter(self.all)

    def __len__(self) -> int:
        return len(self.all)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.batches = iter(self.all[start_index:end_index])

    def get_next(self) -> Arrays | None:
        return next(self.batches, None)


def batches(samples: Arrays) -> Iterator[Arrays]:
    for start in range(0, len(next(iter(samples.values()))), BATCH):
        yield {name: values[start : start + BATCH] for name, values in samples.items()}


def logits(model: Path, samples: Arrays) -> np.ndarray:
    """With the Quantize and Dequantize nodes as they are written."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(model, options)
    narrowed = {port.name: samples[port.name].astype(np.int32) for port in session.get_inputs() if "int32" in port.type}
    return np.concatenate([session.run(None, batch)[0] for batch in batches(samples | narrowed)])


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
    # Otherwise it holds every activation of every sample at once, which for the larger models is too much.
    extra["CalibStridedMinMax"] = 1
    options = {"op_types_to_quantize": layers, "per_channel": True, "calibrate_method": method, "extra_options": extra}
    quantize_static(model, output, Reader(samples), **options)


def by_modelopt(model: Path, output: Path, samples: Arrays) -> None:
    """With its defaults, but on the CPU, and with FP32 around the quantized layers as the others have."""
    options = {"calibration_eps": ["cpu"], "high_precision_dtype": "fp32", "log_level": "ERROR"}
    modelopt_quantize(str(model), calibration_data=samples, output_path=str(output), **options)


def timed(quantize: Callable[[], None]) -> float:
    start = time.perf_counter()
    quantize()
    return time.perf_counter() - start


def timed_apart(quantize: Callable[[], None]) -> float:
    """In a process of its own, since ModelOpt patches ONNX Runtime. The start of Python is not counted."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(timed, quantize).result()


def measure(name: str, arguments: argparse.Namespace) -> Iterator[str]:
    module, samples, labels = load(name, arguments.photos, arguments.sentences)
    model, output = arguments.folder / f"{name}.onnx", arguments.folder / "quantized.onnx"
    example, axes = tuple(map(torch.tensor, next(batches(samples)).values())), dict.fromkeys(samples, {0: "batch"})
    torch.onnx.export(
        module.eval(), example, model, input_names=list(samples), dynamic_axes=axes, dynamo=False, opset_version=17
    )
    some = {key: values[::8][: len(labels) // 64 * 8] for key, values in samples.items()}
    right = logits(model, samples)

    def top_1(scores: np.ndarray) -> str:
        return f"{100 * np.mean(scores.argmax(-1) == labels):.1f}"

    def cell(seconds: float) -> str:
        scores = logits(output, samples)
        return f"{top_1(scores)}, {np.linalg.norm(scores - right) / np.linalg.norm(right):.3f}, {seconds:.0f} s"

    yield top_1(right)
    start = time.perf_counter()
    share = by_kiln(arguments.kiln, model, output, some)
    yield from (cell(time.perf_counter() - start), f"{share:.0%}")
    for method in (CalibrationMethod.MinMax, CalibrationMethod.Percentile):
        yield cell(timed_apart(partial(by_onnx_runtime, model, output, some, method)))
    yield cell(timed_apart(partial(by_modelopt, model, output, some)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("folder", type=Path)
    add_data_arguments(parser)
    parser.add_argument("names", nargs="*", default=[*VISION, "vit", "distilbert"], metavar="NAME")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    heading("Model", "Float", "kiln", "Work in INT8", "ONNX Runtime, max", "ONNX Runtime, percentile", "ModelOpt")
    for name in arguments.names:
        row(name, *measure(name, arguments))


if __name__ == "__main__":
    main()
