"""Runs the command. The cache, the deadlines and the messages are all its own."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._arguments import arguments
from ._report import Error, Report

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.export import ExportedProgram


def convert(
    program: str | os.PathLike[str] | ModelProto | ExportedProgram, output: str | os.PathLike[str], **options: Any
) -> Report:
    """Converts a model, as `kiln convert` does, and raises `Error` if that fails.

    The keywords are the long options: `fp16=True`, `data=["a.npz", "b.npz"]`, `dim={"batch": (1, 4, 8)}`.
    Progress and warnings go to standard error.
    """
    with tempfile.TemporaryDirectory() as folder:
        command = [find_kiln(), "convert", "--json", f"--output={os.fspath(output)}", *arguments(options)]
        exit_code, printed = run([*command, "--", as_file(program, Path(folder))])
    if not printed:
        raise Error(f"kiln ended with {exit_code}, and wrote no report", exit_code)
    report = Report.from_json(json.loads(printed))
    if report.error:
        raise Error(report.error.message, exit_code, report)
    return report


def find_kiln() -> str:
    """The one that was installed with this module. In a checkout, the one on the PATH."""
    installed = (file for found in metadata.distributions(name="modelkiln") for file in found.files or ())
    kiln = next((str(file.locate()) for file in installed if file.name == "kiln"), shutil.which("kiln"))
    if kiln is None:
        raise FileNotFoundError("the kiln command is not installed")
    return kiln


def as_file(program: Any, folder: Path) -> str:
    if isinstance(program, (str, os.PathLike)):
        return os.fsdecode(program)
    if hasattr(program, "SerializeToString"):
        (folder / "model.onnx").write_bytes(program.SerializeToString())
        return str(folder / "model.onnx")
    if hasattr(program, "graph_signature"):
        import torch

        torch.export.save(program, folder / "model.pt2")
        return str(folder / "model.pt2")
    raise TypeError(
        f"kiln converts a path, an onnx.ModelProto or an ExportedProgram, and not a {type(program).__name__}; "
        "for a PyTorch module, call torch.export.export first"
    )


def run(command: list[str]) -> tuple[int, bytes]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as kiln:
        try:
            printed, _ = kiln.communicate()
        except BaseException:
            # A notebook's interrupt reaches Python alone. kiln stops its own workers, and removes what is half written.
            kiln.terminate()
            kiln.communicate()
            raise
    return kiln.returncode, printed
