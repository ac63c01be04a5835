#!/usr/bin/env python3
"""Record what a release of kiln accepts, prints and stores, for tests/cli/releases.rs to hold later ones to.

Usage: record_release.py KILN FOLDER. It builds with the stand-in for TensorRT, so it needs cc but no GPU.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

STAND_IN = Path(__file__).resolve().parent.parent / "tests/stand_in"

# No pass has anything to rewrite here, so the engine's key depends on nothing that a release may improve.
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
dense (float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] weight = {0.5, -1.25, 2, 1}> { y = MatMul(x, weight) }"""
HASH = """
<ir_version: 8, opset_import: ["": 17]>
hash (int64[n] token) => (int64[n] mixed) <int64 multiplier = {1000003}> { mixed = Mul(token, multiplier) }"""
PIPELINE = """format-version = 1

[defaults]
source = "model.onnx"
opt-level = 2
faster-dynamic-shapes = true

[model.dense]
output = "out/dense.engine"
dim = { batch = "1:2:4" }

[model.profiles]
output = "out/profiles.engine"
workspace = "64M"
profile = [{ dim = { batch = 1 } }, { dim = { batch = "2:4:8" } }]
"""

# The note for --explain is filed under the output's absolute path, and this one is the same anywhere.
STORED = [
    "convert model.onnx -o /proc/self/cwd/model.engine --dim batch=1:2:4 --opt-level 2 --faster-dynamic-shapes",
    "build /proc/self/cwd/models.toml",
]
INPUTS = ["model.onnx", "hash.onnx", "frames.npz", "wrong.npz", "models.toml"]
OUTPUTS = ["cache", "builder.json", "model.engine", "model.engine.json"]

# The stand-in's faults, and the arguments.
COMMANDS = [
    ("", "convert model.onnx -o out.engine --dim batch=1:2:4 --fp16 --keep-fp32 MatMul"),
    ("", "inspect out.engine"),
    ("", "convert hash.onnx -o out.onnx --for tensorrt-8.5"),
    ("", "convert model.onnx -o out.onnx --verify"),
    ("", "convert model.onnx -o bundle --target tidl --soc am68a --prepare-only --dim batch=1 --data frames.npz"),
    ("", "inspect bundle"),
    ("", "inspect hash.onnx --graph"),
    ("", "inspect model.onnx --for tidl --soc am68a --dim batch=1"),
    ("", "inspect absent.onnx"),
    ("", "doctor"),
    ("", "build models.toml"),
    ("", "build models.toml --list"),
    ("", "cache stats"),
    ("", "cache prune"),
    ("", "reduce hash.onnx -o small.onnx --target onnx --for tensorrt-8.5 --range token=0..9999"),
    ("", "convert hash.onnx -o out.onnx --for tensorrt-8.5 --range token=0..9999"),
    ("", "convert model.onnx -o out.onnx --no-such-flag"),
    ("", "convert model.onnx -o out.engine --device 1 --dim batch=1"),
    ("fail", "convert model.onnx -o out.engine --dim batch=1"),
    ("", "convert model.onnx -o out.onnx --verify --data wrong.npz"),
    ("", "convert model.onnx -o model.onnx/out.onnx"),
    ("silent", "convert model.onnx -o out.engine --dim batch=1 --timeout emit=1s"),
]

SUBCOMMANDS = ["convert", "build", "reduce", "inspect", "run", "doctor", "setup tensorrt-rtx", "cache", "man"]
SUBCOMMANDS += ["cache stats", "cache verify", "cache prune", "cache clean"]
SUBCOMMANDS += [f"completions {shell}" for shell in ["bash", "zsh", "fish", "elvish", "powershell"]]
# A value that makes sense, for each pattern of flags. Any other flag gets 8, which is also a name and a path.
VALUES = {
    "timeout|budget|older-than": "30m",
    "size|workspace": "2G",
    "shapes": "x:1x3",
    "dim": "n=1:2:4",
    "range": "x=0..9",
    "io-type|dtype": "x=int32",
    "for": "tensorrt-8.5",
    "skip": "legalize,fold,lower,verify",
    "shard": "0/2",
    "tactic-sources": "-CUDNN",
    "compute-capability": "8.6",
    "opt-level": "3",
    "soc": "am68a",
    "ti-sdk": "11.0",
    "meta-arch": "yolov5",
    "tidl-option": "debug_level=1",
    "tolerance|min-similarity": "0.5",
    "release": "1.7",
}
# Spellings that --help does not show.
TRTEXEC = """--onnx=m --saveEngine=e --minShapes=x:1 --optShapes=x:1 --maxShapes=x:1 --avgTiming=1 --timingCacheFile=f
--noTF32 --builderOptimizationLevel=1 --maxTactics=1 --tacticSources=-CUDNN --staticPlugins=p --plugins=p --useDLACore=0
--versionCompatible --vc --computeCapabilities=8.6 --memPoolSize=workspace:64 --layerPrecisions=n:fp32
--layerOutputTypes=n:fp32 --hardwareCompatibilityLevel=ampere+ --explicitBatch --skipInference --buildOnly
--stronglyTyped --allowGPUFallback --sparsity=disable --precisionConstraints=obey --iterations=1 --verbose --int8 --best
"""


class Release:
    """Runs a kiln binary in a folder, with the stand-in as its TensorRT."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.libraries = binary, folder, folder / "stand-in"
        self.libraries.mkdir()
        for source, library in [("tensorrt.c", "libnvinfer.so.10"), ("cuda.c", "libcuda.so.1")]:
            subprocess.run(["cc", "-shared", "-fPIC", "-o", self.libraries / library, STAND_IN / source], check=True)
        (self.libraries / "libnvonnxparser.so.10").symlink_to("libnvinfer.so.10")

    def run(self, arguments: str, faults: str = "", check: bool = False) -> subprocess.CompletedProcess[str]:
        environment = {
            "PATH": os.environ["PATH"],
            "KILN_CACHE_DIR": "cache",
            "KILN_TENSORRT": str(self.libraries),
            "LD_LIBRARY_PATH": str(self.libraries),
            "STAND_IN": faults,
            "STAND_IN_JOURNAL": "journal",
        }
        command = [str(self.binary), *arguments.split()]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=check)
        done.stdout = done.stdout.replace(f"{self.folder}/", "")
        return done


def write_inputs(folder: Path) -> None:
    for name, text in [("model.onnx", MODEL), ("hash.onnx", HASH)]:
        onnx.save(onnx.parser.parse_model(text), folder / name)
    x = np.ones((1, 2), np.float32)
    np.savez(folder / "frames.npz", x=x)
    np.savez(folder / "wrong.npz", x=x, y=x)
    (folder / "models.toml").write_text(PIPELINE)


def flags(release: Release, subcommand: str) -> Iterator[str]:
    """Each flag in the subcommand's help, with each of its listed values, or else with a typical one."""
    for entry in re.split(r"\n(?= {2,6}-)", release.run(f"{subcommand} -h", check=True).stdout)[1:]:
        head = re.match(r" +(?:(-\w), )?(--[\w-]+)( <)?", entry)
        assert head, entry
        short, long, takes_value = head.groups()
        listed = re.search(r"\[possible values: ([^]]+)]", " ".join(entry.split()))
        if not takes_value:
            values = [""]
        elif listed:
            values = [f"={value}" for value in listed[1].split(", ")]
        else:
            values = [next((f"={value}" for end, value in VALUES.items() if re.search(f"-({end})$", long)), "=8")]
        if long != "--help":
            yield from (flag + value for flag in (short, long) if flag for value in values)


def main() -> None:
    binary, destination = (Path(argument).resolve() for argument in sys.argv[1:])
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="kiln-release-") as temporary:
        folder = Path(temporary).resolve()
        release = Release(binary, folder)
        write_inputs(folder)
        for arguments in STORED:
            release.run(arguments, check=True)
        (folder / "builder.json").write_text(release.run("doctor --json", check=True).stdout)
        shutil.rmtree(destination / "cache", ignore_errors=True)
        for name in INPUTS + OUTPUTS:
            if name == "cache":
                shutil.copytree(folder / name, destination / name, ignore=shutil.ignore_patterns("locks", "tmp"))
            else:
                shutil.copy(folder / name, destination / name)

        shutil.rmtree(folder / "cache")
        with (destination / "commands.jsonl").open("w") as file:
            for faults, arguments in COMMANDS:
                done = release.run(f"{arguments} --json", faults)
                record = {"arguments": arguments, "faults": faults, "exit": done.returncode}
                print(json.dumps(record | {"json": json.loads(done.stdout)}), file=file)

        accepted = {subcommand: list(flags(release, subcommand)) for subcommand in SUBCOMMANDS}
        accepted["convert"] += TRTEXEC.split()
        for subcommand, listed in accepted.items():
            for flag in listed:
                release.run(f"{subcommand} {flag} --help", check=True)
        lines = [f"{subcommand}: {' '.join(listed)}".strip() for subcommand, listed in accepted.items()]
        (destination / "flags.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
