#!/usr/bin/env python3
"""Write a folder of seeds for each fuzz target, from the tests' fixtures and ONNX's operator tests."""

import argparse
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from onnx.backend.test.case.node import collect_testcases

TESTS = Path(__file__).parents[1] / "tests"
MOST_BYTES = 16384
FORWARD = "class M(Module):\n  def forward(self, x, s, a, b, i, k, f):\n    return __torch__.case({})\n"


def records(suffix: str) -> Iterator[bytes]:
    for path in TESTS.glob("torchscript/**/*.pt"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from (archive.read(name) for name in archive.namelist() if name.endswith(suffix))


def onnx() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in TESTS.glob("cases/*/model.onnx"))
    yield from (case.model.SerializeToString() for case in collect_testcases() if case.model)


def code() -> Iterator[bytes]:
    for text in map(bytes.decode, records(".py")):
        if head := re.match(r"def case\d+(\(.*?\)) ->", text, re.DOTALL):
            arguments = ", ".join(re.findall(r"(\w+):", head[1]))
            yield (FORWARD.format(arguments) + "def case" + text[head.start(1) :]).encode()


def pickle() -> Iterator[bytes]:
    for data in records(".pkl"):
        yield re.sub(rb"c__torch__[^\n]*\n\w+\n", b"c__torch__\nM\n", data)


def export() -> Iterator[bytes]:
    def without_metadata(entries: dict[str, object]) -> dict[str, object]:
        return {key: value for key, value in entries.items() if key not in ("metadata", "device", "layout", "kind")}

    for path in TESTS.glob("exports/*/*.pt2"):
        with zipfile.ZipFile(path) as archive:
            names = [
                name
                for name in archive.namelist()
                if name.endswith(("model.json", "program.json", "weights_config.json"))
            ]
            parts = (json.loads(archive.read(name), object_hook=without_metadata) for name in reversed(names))
            text = "\n".join(json.dumps(part, separators=(",", ":")) for part in parts)
            yield re.sub(r"weight_\d+", "weight_0", text).encode()


def shapes() -> Iterator[bytes]:
    yield b"min x:1x4x2,size:2x4\nopt x:2x4x2,size:4x4\nmax x:3x4x2,size:6x4\ndim n=1:2:3\nrange ids:0=0..9"
    yield b"fixed 'x':2X4X8, ids*:2\nprofile\ndim n=5\nrange size=-1..=1_000\nrange z=0..5\nfixed size:scalar"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for target in [onnx, code, pickle, export, shapes]:
        (folder / target.__name__).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seed for seed in target() if len(seed) <= MOST_BYTES):
            (folder / target.__name__ / f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
