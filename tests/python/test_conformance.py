"""ONNX's own operator tests: whatever kiln does to an operator, the standard's answer must come out."""

import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from cases import convert, run_model

# The first are random. The second put FLOAT64 inputs exactly on thresholds, which narrowing moves.
LEFT_OUT = ("test_training_dropout", "test_ai_onnx_ml_tree_ensemble")


class Example:
    def __init__(self, test):
        self.name, self.model, self.tolerance = test.name, test.model, test.rtol
        inputs, outputs = test.data_sets[0]
        self.inputs = dict(zip([port.name for port in test.model.graph.input], map(np.asarray, inputs), strict=False))
        self.outputs = list(map(np.asarray, outputs))

    def with_constants(self, is_constant):
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for port in list(model.graph.input):
            if port.name in self.inputs and is_constant(self.inputs[port.name]):
                model.graph.initializer.append(onnx.numpy_helper.from_array(self.inputs[port.name], port.name))
                model.graph.input.remove(port)
        model.ir_version = max(4, model.ir_version)
        return model

    def is_answered_by(self, model):
        """The reference implementation steps in where ONNX Runtime has no kernel for a type."""
        try:
            results = list(run_model(model.SerializeToString(), self.inputs).values())
        except Exception as error:
            if "NOT_IMPLEMENTED" not in str(error):
                return False
            feed = {
                port.name: self.inputs[port.name].astype(
                    onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
                )
                for port in model.graph.input
            }
            results = ReferenceEvaluator(model).run(None, feed)
        return len(results) == len(self.outputs) and all(map(self.is_close, map(np.asarray, results), self.outputs))

    def is_close(self, actual, right):
        if actual.shape != right.shape or right.dtype.kind != "f":
            return np.array_equal(actual, right)
        precision = np.finfo(actual.dtype).eps
        return np.allclose(actual, right, max(self.tolerance, 4 * precision), max(1e-5, precision), equal_nan=True)


@pytest.fixture(scope="module")
def examples():
    """Those with numeric tensors that ONNX Runtime gets right, and so can judge."""

    def is_judgeable(test):
        arrays = [value for values in test.data_sets[0] for value in values]
        if not all(isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" for value in arrays):
            return False
        example = Example(test)
        try:
            results = run_model(test.model.SerializeToString(), example.inputs).values()
        except Exception:
            return False
        return all(map(example.is_close, results, example.outputs))

    with warnings.catch_warnings(action="ignore"):
        tests = [test for test in collect_testcases(None) if not test.name.startswith(LEFT_OUT)]
        return [Example(test) for test in tests if is_judgeable(test)]


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def outcomes(kiln, examples, is_constant, *flags):
    def outcome(example):
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "in.onnx"), Path(folder, "out.onnx")
            original = example.with_constants(is_constant)
            onnx.save(original, source)
            report = convert(kiln, source, output, "--no-cache", *flags)
            if report["exit"]:
                return "refused" if report["exit"] == 1 else "crashed"
            model = onnx.load(output)
        if is_valid(original) and not is_valid(model):
            return "invalid"
        if not example.is_answered_by(model) and example.is_answered_by(original):
            return "wrong"
        return "folded" if {node.op_type for node in model.graph.node} <= {"Identity"} else "kept"

    with ThreadPoolExecutor(2) as pool:
        found = dict(zip([example.name for example in examples], pool.map(outcome, examples), strict=True))
    assert {name: kind for name, kind in found.items() if kind in ("crashed", "invalid", "wrong")} == {}
    return {kind: count / len(found) for kind, count in Counter(found.values()).items()}


def test_folding_computes_the_standard_s_answer(kiln, examples):
    shares = outcomes(kiln, examples, lambda _: True, "--int64=keep")
    assert shares["folded"] >= 0.65 and shares.get("refused", 0) <= 0.02


def test_analysis_and_rewrites_keep_the_standard_s_answer(kiln, examples):
    assert outcomes(kiln, examples, lambda _: False).get("refused", 0) <= 0.02


def test_lowering_keeps_the_standard_s_answer_or_refuses(kiln, examples):
    # Axes and sizes are constants in real models, and some rules need them to be.
    def is_setting(value):
        return value.dtype == np.int64 and value.ndim <= 1

    assert outcomes(kiln, examples, is_setting, "--for=tensorrt-8.5")["kept"] >= 0.7
