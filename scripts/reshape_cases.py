#!/usr/bin/env python3
"""Write the cases in tests/cases whose reshapes mix dynamic axes, which TensorRT 8.5 gets wrong."""

import json
from pathlib import Path

import onnx

from cases import POINTS

HEAD = """
<ir_version: 8, opset_import: ["": 17]>
mix (float[n, 4, h, w] x) => (float[{result}] y)
<float half = {{0.5}}, int64[3] rows = {{0, 4, -1}}, float[4, 4] matrix = {{1,2,3,4, 0,1,0,1, 4,0,2,0, 3,3,1,2}}>
"""
SHAPES = dict(zip(POINTS, [[1, 4, 2, 2], [2, 4, 3, 5], [4, 4, 8, 8]], strict=True))
CASES = {
    "merge_height_width": ("n, 4, area", "f = Reshape(x, rows) m = Less(f, half) y = Where(m, f, half)"),
    "merge_batch": ("all, w", "f = Flatten<axis = 3>(x) m = Less(f, half) y = Where(m, f, half)"),
    "merge_and_split": (
        "n, h, w, 4",
        """t = Transpose<perm = [0, 2, 3, 1]>(x) m = Less(t, half) k = Where(m, t, half) f = Flatten<axis = 3>(k)
        p = MatMul(f, matrix) s = Shape(t) u = Reshape(p, s) y = Where(m, u, half)""",
    ),
    "split_height_width": (
        "n, 4, w, h",
        """t = Transpose<perm = [0, 1, 3, 2]>(x) s = Shape(t) f = Reshape(x, rows)
        p = MaxPool<kernel_shape = [3], pads = [1, 1]>(f) m = Less(p, half) k = Where(m, p, half)
        u = Reshape(k, s) l = Less(t, half) y = Where(l, u, t)""",
    ),
}

if __name__ == "__main__":
    for name, (result, nodes) in CASES.items():
        folder = Path(__file__).parents[1] / "tests/cases" / name
        folder.mkdir(exist_ok=True)
        onnx.save(onnx.parser.parse_model(f"{HEAD.format(result=result)} {{ {nodes} }}"), folder / "model.onnx")
        (folder / "case.json").write_text(json.dumps({"shapes": {"x": SHAPES}, "expect": "converts"}) + "\n")
