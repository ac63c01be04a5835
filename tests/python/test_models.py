"""Large models that other people and other exporters wrote, against ONNX Runtime."""

import json
import math
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import POINTS, Case, convert

pytestmark = [pytest.mark.models, pytest.mark.parametrize("target", ["tensorrt-8.5", "tensorrt-rtx"])]

LIGHT = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx"))


def with_seeded_weights(model):
    """The light models fill each weight with one value, which would hide any mix-up of them."""
    generator, graph = np.random.default_rng(0), model.graph
    shapes = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = onnx.numpy_helper.to_array(shapes[node.input[0]]).tolist()
        fan_in = math.prod(sorted(shape)[-1:] if len(shape) == 2 else shape[1:])
        if fan_in > 1:
            weight = generator.standard_normal(shape, "f4") / np.float32(fan_in**0.5)
        else:  # It may be a variance.
            weight = generator.uniform(0.5, 1, shape).astype("f4")
        graph.initializer.append(onnx.numpy_helper.from_array(weight, node.output[0]))
        graph.input.append(onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, shape))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":  # It may saturate, and hide an error in its operand.
        scores = graph.output.add()
        scores.CopyFrom(graph.output[0])
        scores.name = graph.node[-1].input[0]
    return model


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_the_light_models_of_the_onnx_package(path, target, tmp_path, assert_agrees):
    onnx.save(with_seeded_weights(onnx.load(path)), tmp_path / "model.onnx")
    (tmp_path / "case.json").write_text("{}")
    assert_agrees(Case(tmp_path), f"--for={target}").unlink()
    (tmp_path / "model.onnx").unlink()


def minilm(file, folder):
    from huggingface_hub import hf_hub_download

    (folder / "model.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
    ranges = {"input_ids": [0, 30521], "attention_mask": [0, 1], "token_type_ids": [0, 1]}
    shapes = dict.fromkeys(ranges, dict(zip(POINTS, [[1, 1], [2, 32], [3, 512]], strict=True)))
    (folder / "case.json").write_text(json.dumps({"shapes": shapes, "ranges": ranges}))
    return Case(folder)


def test_minilm_from_a_hugging_face_cache(target, tmp_path, assert_agrees):
    assert_agrees(minilm("model.onnx", tmp_path), f"--for={target}", "--int64=strict")


def test_minilm_with_dynamic_quantization(target, kiln, tmp_path, assert_agrees):
    case = minilm("model_quantized.onnx", tmp_path)
    output = assert_agrees(case, f"--for={target}", "--int64=strict")
    assert output.stat().st_size < 1.05 * case.model.stat().st_size
    if target != "tensorrt-rtx":
        return
    if "KILN_TENSORRT" not in os.environ:
        pytest.skip("building the engine needs TensorRT-RTX in KILN_TENSORRT")
    report = convert(kiln, case.model, tmp_path / "model.engine", "--no-cache", f"--target={target}", *case.flags())
    assert report["error"] is None


@pytest.mark.parametrize("name", ["resnet18", "vit_tiny", "minilm"])
def test_the_dynamo_exporter(name, target, tmp_path, assert_agrees):
    from export_models import export

    export(name, tmp_path, dynamo=True)
    assert_agrees(Case(tmp_path), f"--for={target}")
