"""Converts a model that a test has built, and holds the result against ONNX Runtime on the original."""

import re
from ast import literal_eval
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from cases import POINTS, Arrays, convert, run_model

TARGETS = ("onnx", "tensorrt-8.5", "tensorrt-10.3", "tensorrt-rtx", "tidl")
IR_VERSION = 10

Bounds = dict[str, tuple[int, int, int]]
"""The size of each named dimension at min, opt and max."""


class Refused(Exception):
    """kiln ended with exit code 1."""


@dataclass
class Trial:
    model: onnx.ModelProto
    bounds: Bounds

    def check(self, kiln: str, target: str) -> list[onnx.ModelProto]:
        """The converted models: one for the whole profile, or for TIDL's static shapes one for each point."""
        points = range(len(POINTS))
        if target == "tidl" and self.bounds:
            return [self.check_profile(kiln, target, [point]) for point in points]
        return [self.check_profile(kiln, target, points)]

    def check_profile(self, kiln: str, target: str, points: Sequence[int]) -> onnx.ModelProto:
        dims = [f"--dim={name}={':'.join(str(sizes[at]) for at in points)}" for name, sizes in self.bounds.items()]
        result = self.converted(kiln, f"--for={target}", *dims)
        if target == "onnx":
            assert opset_of(result) == opset_of(self.model), "the opset has changed"
        for point in points:
            inputs = inputs_at(self.model.graph.input, self.bounds, point)
            actual, expected = (run_model(model.SerializeToString(), inputs) for model in (result, self.model))
            assert list(actual) == list(expected), "the outputs have changed"
            for name, right in expected.items():
                assert_close(actual[name], right, f"{name} at {POINTS[point]}")
        return result

    def converted(self, kiln: str, *flags: str) -> onnx.ModelProto:
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "in.onnx"), Path(folder, "out.onnx")
            onnx.save(self.model, source)
            report = convert(kiln, source, output, "--no-cache", "--timeout=60s", *flags)
            if report["exit"] == 1:
                raise Refused(report["error"]["message"])
            assert report["exit"] == 0, report["error"]
            result = onnx.load(output)
        onnx.checker.check_model(result, full_check=True)
        return result


def written(opset: int, inputs: str, nodes: str, **bounds: tuple[int, int, int]) -> Trial:
    """From ONNX's text form, with the values whose names start with `y` as outputs.

    An operand may be a constant in backticks, as in Reshape(x, `[0, -1]`), which is INT64 or FLOAT32.
    """
    constants: list[onnx.TensorProto] = []

    def constant(match: re.Match[str]) -> str:
        array, name = np.asarray(literal_eval(match[1])), f"constant{len(constants)}"
        dtype = {"f": np.float32 if array.size else np.int64}.get(array.dtype.kind, array.dtype)
        constants.append(onnx.numpy_helper.from_array(array.astype(dtype), name))
        return name

    graph = onnx.parser.parse_graph(f"written ({inputs}) => () {{ {re.sub('`(.*?)`', constant, nodes)} }}")
    graph.initializer.extend(constants)
    names = [name for node in graph.node for name in node.output if name.startswith("y")]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    results = run_model(model_of(graph, opset).SerializeToString(), inputs_at(graph.input, bounds, point=1))
    for port in graph.output:
        port.CopyFrom(port_like(port.name, results[port.name]))
    return Trial(model_of(graph, opset), bounds)


def assert_close(actual: np.ndarray, right: np.ndarray, label: str) -> None:
    is_narrowed = (actual.dtype, right.dtype) == (np.int32, np.int64)
    assert actual.dtype == right.dtype or is_narrowed, f"{label} is {actual.dtype}, not {right.dtype}"
    assert actual.shape == right.shape, f"{label} has shape {actual.shape}, not {right.shape}"
    tolerance = 1e-4 * np.abs(right).max(initial=1) if right.dtype.kind == "f" else 0
    assert np.allclose(actual, right, rtol=0, atol=tolerance), f"{label} is {actual.flat[:6]}, not {right.flat[:6]}"


def inputs_at(ports: Sequence[onnx.ValueInfoProto], bounds: Bounds, point: int) -> Arrays:
    """Seeded floats."""
    generator, arrays = np.random.default_rng(point), {}
    for port in ports:
        dims = port.type.tensor_type.shape.dim
        shape = [bounds[dim.dim_param][point] if dim.dim_param else dim.dim_value for dim in dims]
        arrays[port.name] = generator.standard_normal(shape, np.float32)
    return arrays


def port_like(name: str, array: np.ndarray) -> onnx.ValueInfoProto:
    """Declares the type and the rank, which the checker demands, and leaves the sizes to kiln."""
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element_type, array.ndim * [None])


def model_of(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    return onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[onnx.helper.make_opsetid("", opset)])


def opset_of(model: onnx.ModelProto) -> int:
    return next(entry.version for entry in model.opset_import if not entry.domain)


def all_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those in branches and loops."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)
