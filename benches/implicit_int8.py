#!/usr/bin/env python3
"""Build an engine in the implicit INT8 of TensorRT 8.6, which kiln does not offer, as a yardstick for latency.

As with `trtexec --int8 --fp16` and no calibration, the ranges are made up, so the results mean nothing.
"""

import argparse
import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_float, c_int32, c_size_t, c_void_p, cast
from pathlib import Path
from typing import Any

TABLE = (Path(__file__).parents[1] / "src/targets/tensorrt/abi.txt").read_text().splitlines()
ROWS = {name: cells for name, *cells in (line.split() for line in TABLE if not line.startswith("#"))}
COLUMN = ROWS["first"].index("8.6")
# kiln has no use for this one.
SLOTS = {"VTensor::setDynamicRange": 8} | {
    name: int(cells[COLUMN]) for name, cells in ROWS.items() if cells[COLUMN].isdigit()
}
RANGE = 4.0


def call(public: int, method: str, result: Any, *arguments: Any) -> Any:
    """Methods whose class starts with V are those of the object behind the public one."""
    this = cast(public, POINTER(c_void_p))[1] if method.startswith("V") else public
    function = cast(this, POINTER(POINTER(c_void_p)))[0][SLOTS[method]]
    return CFUNCTYPE(result, c_void_p, *map(type, arguments))(function)(this, *arguments)


def items(owner: int, kind: str, what: str) -> list[int]:
    count = call(owner, f"{kind}::getNb{what}s", c_int32)
    return [call(owner, f"{kind}::get{what}", c_void_p, c_int32(index)) for index in range(count)]


def build(model: Path) -> bytes:
    log = CFUNCTYPE(None, c_void_p, c_int32, c_char_p)(lambda _, level, line: print(line) if level <= 1 else None)
    logger = ctypes.pointer(ctypes.pointer(log))
    core, parsers = ctypes.CDLL("libnvinfer.so.8", ctypes.RTLD_GLOBAL), ctypes.CDLL("libnvonnxparser.so.8")
    core.createInferBuilder_INTERNAL.restype = parsers.createNvOnnxParser_INTERNAL.restype = c_void_p
    builder = core.createInferBuilder_INTERNAL(logger, core.getInferLibVersion())
    explicit_batch = 1 << SLOTS["NetworkDefinitionCreationFlag::kEXPLICIT_BATCH"]
    network = call(builder, "VBuilder::createNetworkV2", c_void_p, c_int32(explicit_batch))
    parser = parsers.createNvOnnxParser_INTERNAL(c_void_p(network), logger, parsers.getNvOnnxParserVersion())
    if not call(parser, "IParser::parseFromFile", c_bool, c_char_p(bytes(model)), c_int32(0)):
        raise SystemExit(f"TensorRT cannot parse {model}")

    tensors = items(network, "VNetworkDefinition", "Input")
    for layer in items(network, "VNetworkDefinition", "Layer"):
        tensors += items(layer, "VLayer", "Output")
    for tensor in tensors:
        call(tensor, "VTensor::setDynamicRange", c_bool, c_float(-RANGE), c_float(RANGE))
    config = call(builder, "VBuilder::createBuilderConfig", c_void_p)
    for flag in ("kINT8", "kFP16"):
        call(config, "VBuilderConfig::setFlag", None, c_int32(SLOTS[f"BuilderFlag::{flag}"]))
    sources = call(config, "VBuilderConfig::getTacticSources", c_int32) & ~(1 << SLOTS["TacticSource::kCUDNN"])
    call(config, "VBuilderConfig::setTacticSources", c_bool, c_int32(sources))

    engine = call(builder, "VBuilder::buildSerializedNetwork", c_void_p, c_void_p(network), c_void_p(config))
    if not engine:
        raise SystemExit(f"TensorRT cannot build {model}")
    return ctypes.string_at(call(engine, "VHostMemory::data", c_void_p), call(engine, "VHostMemory::size", c_size_t))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX model with fixed shapes")
    parser.add_argument("engine", type=Path)
    arguments = parser.parse_args()
    arguments.engine.write_bytes(build(arguments.model))
