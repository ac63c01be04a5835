"""The text tests of tests/graphs at every opset and for every target: what kiln writes passes ONNX's checker,
and gives the values of the graph as its text has it."""

import functools
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import cases

GRAPHS = Path(__file__).parents[1] / "graphs"
TARGETS = ("onnx", "tensorrt-8.5", "tensorrt-8.6", "tensorrt-10.3", "tensorrt-11.0", "tensorrt-rtx", "tidl")
# Otherwise each test's own target gets every opset, and the others the oldest and the newest.
IS_EXHAUSTIVE = "KILN_EXHAUSTIVE" in os.environ
# The others show forms that no runtime takes, or precisions.
FOLDERS = ("accelerator", "legalize", "lower", "opsets")
NOT_ONNX = {"attribute_of_the_wrong_type", "later_operator_in_an_early_file"}
TESTS = [path for folder in FOLDERS for path in sorted((GRAPHS / folder).glob("*.txt")) if path.stem not in NOT_ONNX]
# How ONNX Runtime says that it has no kernel for a form.
LACKS = ("NOT_IMPLEMENTED", "under development", "is deprecated", "layout == 1")
TOOL = Path("target/debug/examples/test_tool")


class TextTest:
    def __init__(self, path):
        command, *graph = [line for line in path.read_text().split("\n---\n")[0].splitlines() if line[:1] != "#"]
        self.graph, words = "\n".join(graph), command.split()

        def settings(flag):
            return dict(value.split("=") for name, value in zip(words, words[1:], strict=False) if name == flag)

        self.target = words[words.index("--for") + 1] if "--for" in words else "onnx"
        self.dims = {name: [int(size) for size in sizes.split(":")] for name, sizes in settings("--dim").items()}
        self.ranges = {name: [int(end) for end in ends.split("..")] for name, ends in settings("--range").items()}

    def flags(self, target):
        """TIDL takes one size, which is the greatest."""
        sizes = {name: sizes[-1:] if target == "tidl" else sizes for name, sizes in self.dims.items()}
        dims = [f"--dim={name}={':'.join(map(str, sizes))}" for name, sizes in sizes.items()]
        return [f"--for={target}", *dims, *(f"--range={name}={lo}..{hi}" for name, (lo, hi) in self.ranges.items())]

    def inputs(self, model, end):
        """At the least sizes for an `end` of 0, and at the greatest for -1."""
        generator, arrays = np.random.default_rng(0), {}
        for port in model.graph.input:
            tensor = port.type.tensor_type
            shape = [self.dims[dim.dim_param][end] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            lo, hi = self.ranges.get(port.name, (0, 1))
            values = generator.uniform(-1, 1, shape) if dtype.kind == "f" else generator.integers(lo, hi + 1, shape)
            arrays[port.name] = np.asarray(values).astype(dtype)
        return arrays


def is_standard(node):
    """ONNX Runtime has a few operators of its own in ONNX's domain."""
    return not node.domain and onnx.defs.has(node.op_type)


def at_oldest_opset(model):
    """The same operators under the oldest label, since ONNX Runtime refuses the newest outright."""
    opset, graphs, versions = model.opset_import[0].version, [model.graph], [7]
    for graph in graphs:
        for node in graph.node:
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            if is_standard(node):
                versions.append(onnx.defs.get_schema(node.op_type, opset).since_version)
    copy = onnx.load_from_string(model.SerializeToString())
    copy.opset_import[0].version = max(versions)
    return copy


def run(model, inputs):
    """ONNX's own evaluator steps in for the operators that ONNX Runtime lacks."""
    try:
        return cases.run_model(at_oldest_opset(model).SerializeToString(), inputs)
    except Exception as error:
        if not any(words in str(error) for words in LACKS):
            raise
    ports = {port.name: port.type.tensor_type.elem_type for port in model.graph.input}
    feed = {name: inputs[name].astype(onnx.helper.tensor_dtype_to_np_dtype(code)) for name, code in ports.items()}
    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))


def check(model):
    """The checker wants every output to have a type, and the text gives few of them one."""
    # It knows none of ONNX Runtime's own operators. Running the model checks those.
    if not all(map(is_standard, model.graph.node)):
        return
    typed = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    for output in typed.graph.output:
        output.type.tensor_type.shape.SetInParent()
    # The checker refuses the first GroupNormalization in any file.
    if model.opset_import[0].version >= 21 or all(node.op_type != "GroupNormalization" for node in model.graph.node):
        onnx.checker.check_model(typed)


@pytest.mark.parametrize("path", TESTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_at_every_opset_for_every_target(kiln, tmp_path, path):
    test = TextTest(path)
    subprocess.run([TOOL, tmp_path], input=test.graph, text=True, check=True)
    written = onnx.load(tmp_path / "written.onnx")
    inputs = {end: test.inputs(written, end) for end in (0, -1)}
    expected = {end: run(written, inputs[end]) for end in inputs}
    tolerance = 5e-3 if "float16" in test.graph else cases.MOST_RELATIVE_ERROR

    @functools.cache
    def check_once(file, ends):
        model = onnx.load_from_string(file)
        check(model)
        for end in ends:
            assert cases.worst_error(run(model, inputs[end]), expected[end]) <= tolerance

    def convert(source, target):
        output = source.with_suffix(f".{target}.out")
        return output, cases.convert(kiln, source, output, "--target=onnx", "--no-cache", *test.flags(target))

    sources = sorted(tmp_path.glob("[0-9]*.onnx"), key=lambda source: int(source.stem))
    pairs = [
        (source, target)
        for source in sources
        for target in TARGETS
        if IS_EXHAUSTIVE or target == test.target or source in (sources[0], sources[-1])
    ]
    assert pairs
    with ThreadPoolExecutor(2) as pool:
        conversions = {pair: pool.submit(convert, *pair) for pair in pairs}
    for (source, target), conversion in conversions.items():
        output, report = conversion.result()
        place = f"opset {source.stem} for {target}"
        if report["error"]:
            assert target not in (test.target, "onnx"), f"{place}: {report['error']['message']}"
            assert report["error"]["code"] == "unsupported-operators", place
            continue
        try:
            check_once(output.read_bytes(), (-1,) if target == "tidl" else (0, -1))
        except Exception as error:
            error.add_note(place)
            raise
        if target == "onnx":
            assert onnx.load(output).opset_import[0].version == int(source.stem), place


def test_the_table_agrees_with_the_schemas():
    table = json.loads(subprocess.run([TOOL, "table"], capture_output=True, check=True).stdout)
    history = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if not schema.domain:
            history.setdefault(schema.name, []).append(schema)
    # These two are former names, and what Scan was at first has no row.
    history["Resize"] = history.pop("Upsample")[:-1] + history["Resize"]
    history["ScatterElements"] = history.pop("Scatter")[:1] + history["ScatterElements"]
    del history["Scan"][0], history["Constant"], table["Constant"]
    assert table.keys() == history.keys()
    for name, row in table.items():
        schemas = history[name]

        def first_opset(has, schemas=schemas):
            return max(7, min(schema.since_version for schema in schemas if has(schema)))

        assert row["since"] == first_opset(lambda _: True), name
        assert row["attributes"].keys() == schemas[-1].attributes.keys(), name
        for key, attribute in row["attributes"].items():
            assert max(attribute["since"], row["since"]) == first_opset(lambda s, key=key: key in s.attributes), name
            if attribute["default"] is not None:
                default = onnx.helper.get_attribute_value(schemas[-1].attributes[key].default_value)
                assert attribute["default"] == (default.decode() if isinstance(default, bytes) else default), name
        for code, since in row["types"].items():
            spelling = f"tensor({onnx.TensorProto.DataType.Name(int(code)).lower()})"
            takes = [s for s in schemas if any(spelling in port.types for port in [*s.inputs, *s.outputs])]
            assert max(since, row["since"]) in {max(7, schema.since_version) for schema in takes}, (name, spelling)
