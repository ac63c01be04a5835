#!/usr/bin/env python3
"""Quantize a model with ONNX Runtime or ModelOpt, for quantization.py."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, quantize_static

Arrays = dict[str, np.ndarray]
BATCH = 8
METHODS = {"max": CalibrationMethod.MinMax, "percentile": CalibrationMethod.Percentile}
PEERS = [*METHODS, "modelopt"]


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
    from modelopt.onnx.quantization import quantize

    options = {"calibration_eps": ["cpu"], "high_precision_dtype": "fp32", "log_level": "ERROR"}
    quantize(str(model), calibration_data=samples, output_path=str(output), **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    for name in ("model", "output", "data"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    samples = {name: runs[:, 0] for name, runs in np.load(arguments.data).items()}
    if arguments.peer in METHODS:
        by_onnx_runtime(arguments.model, arguments.output, samples, METHODS[arguments.peer])
    else:
        by_modelopt(arguments.model, arguments.output, samples)


if __name__ == "__main__":
    main()
