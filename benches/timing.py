"""Wall time and peak memory of whole processes. Needs GNU time."""

import hashlib
import mmap
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

Command = list[str | Path]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run(command: Command, folder: Path) -> Cost:
    """The memory is that of the largest process, with the pages of the files that it maps."""
    # A child inherits its parent's peak memory, so a small process has to stand in between.
    timed = ["/usr/bin/time", "--format=%M", "--output=peak", *map(str, command)]
    start = time.perf_counter()
    subprocess.run(timed, cwd=folder, check=True, capture_output=True)
    return Cost(time.perf_counter() - start, int((folder / "peak").read_text()) * 1024 / 1e6)


def floor(file: Path, folder: Path) -> float:
    """The seconds that it takes to hash a file and to copy it, on one core and without starting a process."""
    start = time.perf_counter()
    with file.open("rb") as source, mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ) as contents:
        hashlib.sha256(contents).digest()
        (folder / "copy").write_bytes(contents)
    return time.perf_counter() - start


def convert(kiln: Path, model: Path, output: str = "out.onnx") -> Command:
    return [kiln.resolve(), "convert", model.resolve(), "-o", output, "--int64=keep", "--cache-dir=cache"]


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
