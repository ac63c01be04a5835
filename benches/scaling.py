#!/usr/bin/env python3
"""Time kiln on models that differ tenfold in their nodes, or in their weights. Prints a Markdown table."""

import argparse
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from timing import Cost, convert, floor, heading, row, run

WIDTH = 1600
LAYER_BYTES = 4 * WIDTH * WIDTH


def save(nodes: list[onnx.NodeProto], weights: list[TensorProto], path: Path) -> None:
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", WIDTH]) for name in ["x0", *nodes[-1].output]]
    graph = helper.make_graph(nodes, "chain", ports[:1], ports[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def long_chain(count: int, path: Path) -> None:
    """Of each five nodes, two fold away."""
    nodes, weights = [], []
    for n in range(count // 5):
        weights.append(numpy_helper.from_array(np.array(n, np.float32), f"c{n}"))
        nodes += [
            helper.make_node("Neg", [f"c{n}"], [f"bias{n}"]),
            helper.make_node("Add", [f"x{n}", f"bias{n}"], [f"sum{n}"]),
            helper.make_node("Shape", [f"sum{n}"], [f"shape{n}"]),
            helper.make_node("Reshape", [f"sum{n}", f"shape{n}"], [f"same{n}"]),
            helper.make_node("Tanh", [f"same{n}"], [f"x{n + 1}"]),
        ]
    save(nodes, weights, path)


def wide_fan(count: int, path: Path) -> None:
    weights = [numpy_helper.from_array(np.array(n + 2, np.float32), f"c{n}") for n in range(count)]
    nodes = [helper.make_node("Mul", ["x0", f"c{n}"], [f"y{n}"]) for n in range(count)]
    save([*nodes, helper.make_node("Sum", [f"y{n}" for n in range(count)], ["sum"])], weights, path)


def save_script(step: str, count: int, path: Path) -> None:
    """A TorchScript module that repeats a step. Its input is the size that `measure` gives."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/version", "10")
        archive.writestr("model/constants.pkl", b").")
        archive.writestr("model/data.pkl", b"c__torch__\nM\n)\x81}b.")
        code = f"class M(Module):\n  def forward(self, x0: Tensor):\n    x = x0\n{step * count}    return x\n"
        archive.writestr("model/code/__torch__.py", code)


def branches(count: int, path: Path) -> None:
    save_script("    if bool(torch.gt(torch.sum(x), 0)):\n      x = torch.sin(x)\n", count, path)


def views(count: int, path: Path) -> None:
    save_script(f"    x = torch.reshape(torch.t(x), [{WIDTH}, -1])\n", count, path)


def heavy_chain(megabytes: int, path: Path) -> None:
    layers, weights, generator = range(round(megabytes * 1e6 / LAYER_BYTES)), [], np.random.default_rng(0)
    with path.with_name("weights").open("wb") as file:
        for n in layers:
            weight = TensorProto(name=f"w{n}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": file.tell(), "length": LAYER_BYTES}.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            file.write(generator.random((WIDTH, WIDTH), np.float32).tobytes())
    save([helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in layers], weights, path)


FAMILIES = [
    (long_chain, 20_000, "nodes"),
    (wide_fan, 1000, "nodes on one input"),
    (branches, 200, "branches in TorchScript"),
    (views, 300, "chained views in TorchScript"),
    (heavy_chain, 300, "MB of external data"),
]


def measure(kiln: Path, model: Path) -> tuple[Cost, float]:
    with tempfile.TemporaryDirectory() as folder:
        cost = run([*convert(kiln, model), *[f"--shapes=x0:2x{WIDTH}"] * zipfile.is_zipfile(model)], Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        return cost, sum(floor(file, Path(folder)) for file in model.parent.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_args()
    heading("Model", "kiln", "Floor")
    for write, size, unit in FAMILIES:
        for scaled in [size, 10 * size]:
            with tempfile.TemporaryDirectory() as folder:
                model = Path(folder, "model.onnx")
                write(scaled, model)
                costs, floors = zip(*(measure(arguments.kiln, model) for _ in range(arguments.runs)), strict=True)
            row(f"{scaled:,} {unit}", min(costs), f"{min(floors):.2f} s")


if __name__ == "__main__":
    main()
