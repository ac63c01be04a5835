#!/usr/bin/env python3
"""Write pipelines/classifier.onnx: a bag of hashed words, with the INT64 habits of an exported model."""

from pathlib import Path

import numpy as np
import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
classifier (int64[batch, words] tokens) => (float[batch, 3] scores, int64[batch] label)
<int64 multiplier = {7919}, int64 buckets = {32}, int64[1] one = {1}, int64[1] end = {9223372036854775807}>
{
    body = Slice(tokens, one, end, one)
    mixed = Mul(body, multiplier)
    bucket = Mod(mixed, buckets)
    vectors = Gather(table, bucket)
    sentence = ReduceMean<axes = [1], keepdims = 0>(vectors)
    columns = Transpose(rows)
    scores = MatMul(sentence, columns)
    label = ArgMax<axis = 1, keepdims = 0>(scores)
}
"""

if __name__ == "__main__":
    model, generator = onnx.parser.parse_model(GRAPH), np.random.default_rng(0)
    for name, shape in {"table": (32, 8), "rows": (3, 8)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(generator.standard_normal(shape, "f4"), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).parents[1] / "pipelines/classifier.onnx")
