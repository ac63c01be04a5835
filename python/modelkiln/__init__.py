"""Turns ONNX and PyTorch models into TensorRT engines or TI TIDL artifacts, by running the `kiln` command."""

from ._command import convert
from ._report import Artifact, Diagnostic, Error, KeptNode, Port, Report, Stage

__all__ = ["Artifact", "Diagnostic", "Error", "KeptNode", "Port", "Report", "Stage", "convert"]
