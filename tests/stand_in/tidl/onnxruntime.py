"""Poses as TI's ONNX Runtime. It holds its caller to the documented contract, and compiles nothing:
each "binary" is the options that it was given, as JSON.

STAND_IN holds a word that chooses a fault. Each compilation adds its process to the file STAND_IN_JOURNAL.
"""

import enum
import json
import os
import re
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnx.reference import ReferenceEvaluator

__version__ = "1.15.0"
FAULT = os.environ.get("STAND_IN", "")
GraphOptimizationLevel = enum.Enum("GraphOptimizationLevel", {"ORT_DISABLE_ALL": 0, "ORT_ENABLE_ALL": 99})
providers_used = []
# Each is followed by the line of success.
COMPLAINTS = {
    "network-compiler": "[TIDL Import]  WARNING: Network compiler returned with error or didn't execute",
    "not-on-target": "This model can only be used on PC/Host emulation mode, it is not expected to work on target",
    "summary": "**          1 WARNINGS          1 ERRORS          **",
    "zone": " 12.3s:  VX_ZONE_ERROR: [tivxKernelTIDLCheckNetSize:198] Network version does not match",
}


def get_available_providers():
    return ["CPUExecutionProvider"] + ([] if FAULT == "stock" else ["TIDLExecutionProvider", "TIDLCompilationProvider"])


class SessionOptions:
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL


class InferenceSession:
    def __init__(self, path, providers, provider_options=None, sess_options=None):
        self.model, self.provider, self.runs, self.may_fall_back = onnx.load(path), providers[0], 0, True
        if self.provider == "CPUExecutionProvider":
            return
        assert not providers_used, "its state is global, so it takes one model in a process"
        assert providers[1:] == ["CPUExecutionProvider"] and provider_options[1:] == [{}]
        providers_used.append(self.provider)
        self.options = provider_options[0]
        self.artifacts, tools = Path(self.options["artifacts_folder"]), self.options["tidl_tools_path"]
        assert all(isinstance(value, str) and value not in ("True", "False", "") for value in self.options.values())
        assert all(re.fullmatch(r"/[\w/.]{,63}", text) for text in (path, tools, str(self.artifacts)))
        assert tools == os.environ["TIDL_TOOLS_PATH"] and tools in os.environ["LD_LIBRARY_PATH"].split(":")
        assert Path(tools, "tidl_model_import_onnx.so").exists() and os.environ["SOC"]
        self.options["level"] = sess_options.graph_optimization_level.name
        if self.provider == "TIDLCompilationProvider":
            self.partition()
        else:
            compiled = json.loads((self.artifacts / "subgraph_0_tidl_net.bin").read_text())
            assert compiled["level"] == self.options["level"], "allowedNode.txt would number other nodes"
            assert "advanced_options:partial_init_during_compile" not in compiled

    def partition(self):
        graph = self.model.graph
        with open(os.environ["STAND_IN_JOURNAL"], "a") as journal:
            print(os.getpid(), file=journal)
        assert self.artifacts.is_dir() and not any(self.artifacts.iterdir())
        assert self.model.ir_version <= 8 and self.model.opset_import[0].version <= 18
        shapes = {item.name: item.type.tensor_type.shape for item in [*graph.input, *graph.value_info, *graph.output]}
        assert all(dim.dim_value for node in graph.node for dim in shapes[node.output[0]].dim)
        assert all(node.name for node in graph.node)
        print(
            "|  TIDL Tools Version  |  11_00_06_00  |\n VX_ZONE_ERROR:Enabled\n\x1b[32m=== [Parsing Started] ===\x1b[0m"
        )
        if FAULT == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        while FAULT == "hang":
            time.sleep(1)
        if FAULT == "fallback":
            self.provider = "CPUExecutionProvider"
        denied = self.options.get("deny_list:layer_type", "").split(",")
        nodes = [index for index, node in enumerate(graph.node) if node.op_type not in denied]
        (self.artifacts / "tempDir").mkdir()
        (self.artifacts / "tempDir/graph.svg").write_text("<svg/>")
        (self.artifacts / "allowedNode.txt").write_text("".join(f"{n}\n" for n in [1, len(nodes), *nodes]) + "\n")
        (self.artifacts / "onnxrtMetaData.txt").write_text(
            f"numGraphNodes={len(graph.node)}\n0:subGraphName=subgraph_0\n"
        )

    def get_providers(self):
        return ["CPUExecutionProvider"] if self.provider == "CPUExecutionProvider" else ["TIDLExecutionProvider"]

    def get_outputs(self):
        return [
            SimpleNamespace(name=port.name, shape=[dim.dim_value for dim in port.type.tensor_type.shape.dim])
            for port in self.model.graph.output
        ]

    def disable_fallback(self):
        self.may_fall_back = False

    def run(self, names, inputs):
        # The reference has no DequantizeLinear before opset 19.
        outputs = ReferenceEvaluator(self.model.graph, opsets={"": 19}).run(names, inputs)
        if self.provider == "CPUExecutionProvider":
            return outputs
        assert not self.may_fall_back
        if self.provider == "TIDLExecutionProvider":
            return [-output if FAULT == "inaccurate" else output.round(2) for output in outputs]
        self.runs += 1
        frames = int(self.options["advanced_options:calibration_frames"])
        assert self.runs <= frames
        if self.runs == frames:
            self.write_binaries()
        return outputs

    def write_binaries(self):
        folder = self.artifacts / "tempDir" if FAULT == "no-binaries" else self.artifacts
        for part in ("net", "io_1"):
            (folder / f"subgraph_0_tidl_{part}.bin").write_text("" if FAULT == "empty" else json.dumps(self.options))
        if self.options["tensor_bits"] == "32":
            print(COMPLAINTS["not-on-target"])
        print(COMPLAINTS.get(FAULT, "**          1 WARNINGS          0 ERRORS          **"))
        print(f"Subgraph Compiled with    2 Warnings and {10 if FAULT == 'errors' else 0:4} Errors")
