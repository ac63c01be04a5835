#!/usr/bin/env python3
"""Quantize pretrained models with kiln, ONNX Runtime and ModelOpt, and count right answers. Prints a Markdown table.

All calibrate on every eighth sample, and ONNX Runtime runs the results on every one. Times are those of whole
processes, which read the same files. Exports are kept in FOLDER.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from pretrained import VISION, Arrays, add_data_arguments, load
from quantize_with_peer import PEERS, batches
from timing import Command, heading, row

PEER_SCRIPT = Path(__file__).with_name("quantize_with_peer.py")


def logits(model: Path, samples: Arrays) -> np.ndarray:
    """With the Quantize and Dequantize nodes as they are written."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(model, options)
    narrowed = {port.name: samples[port.name].astype(np.int32) for port in session.get_inputs() if "int32" in port.type}
    return np.concatenate([session.run(None, batch)[0] for batch in batches(samples | narrowed)])


def commands(kiln: str, model: Path, data: Path) -> dict[Path, Command]:
    """By the file that each writes. kiln's comes first."""
    own, *others = (model.with_suffix(f".{tool}.onnx") for tool in ["kiln", *PEERS])
    flags = [f"--data={data}", "--precision=int8", "--for=tensorrt-8.6", "--dim=batch=1:1:8", "--no-cache"]
    commands: dict[Path, Command] = {own: [kiln, "convert", model, "-o", own, *flags, "--json"]}
    for peer, output in zip(PEERS, others, strict=True):
        commands[output] = [sys.executable, PEER_SCRIPT, peer, model, output, data]
    return commands


def timed(command: Command) -> tuple[float, bytes]:
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - start, printed


def measure(name: str, arguments: argparse.Namespace) -> Iterator[str]:
    module, samples, labels = load(name, arguments.photos, arguments.sentences)
    model = arguments.folder / f"{name}.onnx"
    example, axes = tuple(map(torch.tensor, next(batches(samples)).values())), dict.fromkeys(samples, {0: "batch"})
    torch.onnx.export(
        module.eval(), example, model, input_names=list(samples), dynamic_axes=axes, dynamo=False, opset_version=17
    )
    some = {key: values[::8][: len(labels) // 64 * 8] for key, values in samples.items()}
    right = logits(model, samples)

    def top_1(scores: np.ndarray) -> str:
        return f"{100 * np.mean(scores.argmax(-1) == labels):.1f}"

    def cell(output: Path, seconds: float) -> str:
        scores = logits(output, samples)
        return f"{top_1(scores)}, {np.linalg.norm(scores - right) / np.linalg.norm(right):.3f}, {seconds:.1f} s"

    data = model.with_suffix(".npz")
    np.savez(data, allow_pickle=False, **{key: values[:, None] for key, values in some.items()})
    tools = commands(arguments.kiln, model, data)
    # The tools take turns, since a machine's speed drifts.
    rounds = [[timed(command) for command in tools.values()] for _ in range(arguments.runs)]
    yield top_1(right)
    yield from (cell(output, min(runs)[0]) for output, *runs in zip(tools, *rounds, strict=True))
    yield f"{json.loads(rounds[0][0][1])['quantization']['quantized_share']:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("folder", type=Path)
    add_data_arguments(parser)
    parser.add_argument("names", nargs="*", default=[*VISION, "vit", "distilbert"], metavar="NAME")
    parser.add_argument("--runs", type=int, default=1, help="the fastest counts")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    heading("Model", "Float", "kiln", "ONNX Runtime, max", "ONNX Runtime, percentile", "ModelOpt", "Work in INT8")
    for name in arguments.names:
        row(name, *measure(name, arguments))


if __name__ == "__main__":
    main()
