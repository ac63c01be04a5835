"""The quantize stage, judged by ONNX Runtime on inputs that kiln has not seen."""

import struct

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from cases import convert, run_model, worst_error

RANDOM = np.random.default_rng(0)
CNN = """(float[n, 3, 16, 16] x) => (float[n, 16] y) {
    stem = Conv <pads = [1, 1, 1, 1]> (x, w0, b0)  a = Relu(stem)
    inner = Conv <pads = [1, 1, 1, 1]> (a, w1, b1)  b = Relu(inner)
    last = Conv(b, w2)  sum = Add(a, last)  c = Relu(sum)
    wide = Concat <axis = 1> (b, c)  mixed = Conv(wide, w3)  pooled = GlobalAveragePool(mixed)
    flat = Flatten(pooled)  y = Gemm <transB = 1> (flat, w4)
}"""
CNN_WEIGHTS = dict(
    w0=(32, 3, 3, 3), b0=(32,), w1=(32, 32, 3, 3), b1=(32,), w2=(32, 32, 1, 1), w3=(32, 64, 1, 1), w4=(16, 32)
)
TRANSFORMER = """(float[n, 8, 32] x) => (float[n, 8, 32] y) {
    normal = LayerNormalization(x, gain)
    q = MatMul(normal, wq)  k = MatMul(normal, wk)  v = MatMul(normal, wv)  keys = Transpose <perm = [0, 2, 1]> (k)
    scores = MatMul(q, keys)  weights = Softmax(scores)  heads = MatMul(weights, v)
    out = MatMul(heads, wo)  biased = Add(out, bias)  y = Add(x, biased)
}"""
TRANSFORMER_WEIGHTS = dict(gain=(32,), wq=(32, 32), wk=(32, 32), wv=(32, 32), wo=(32, 32), bias=(32,))


def weights(shapes):
    random = np.random.default_rng(1)
    return {
        name: random.normal(0, np.prod(shape[1:] or 4) ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


class Trial:
    def __init__(self, kiln, folder, graph=CNN, constants=None):
        self.kiln, self.folder, self.output = kiln, folder, folder / "out.onnx"
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> model {graph}')
        constants = constants or weights(CNN_WEIGHTS if graph == CNN else TRANSFORMER_WEIGHTS)
        model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
        onnx.save(model, folder / "model.onnx")
        self.shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim[1:]]
        np.save(folder / "x.npy", self.samples(128))

    def samples(self, count):
        return RANDOM.normal(size=(count, *self.shape)).astype(np.float32)

    def convert(self, *flags, data="x.npy", precision="int8", output=None):
        flags = [f"--precision={precision}", "--dim=n=1:2:4", f"--cache-dir={self.folder / 'cache'}", *flags]
        flags += [f"--data={self.folder / data}"] if data else []
        return convert(self.kiln, self.folder / "model.onnx", output or self.output, *flags)

    def quantize(self, *flags, **options):
        report = self.convert(*flags, **options)
        assert not report["error"], report["error"]["message"]
        onnx.checker.check_model(self.output, full_check=True)
        return report

    def error(self):
        inputs = {"x": self.samples(16)}
        return worst_error(run_model(self.output, inputs), run_model(self.folder / "model.onnx", inputs))

    def calibrations(self):
        return sum(b'"magnitudes"' in path.read_bytes() for path in self.folder.glob("cache/**/*") if path.is_file())

    def scale_of(self, name):
        """That of the Quantize of a tensor, or of the Dequantize of a weight."""
        graph = onnx.load(self.output).graph
        [scale] = {
            node.input[1]
            for node in graph.node
            if "uantizeLinear" in node.op_type
            and node.input[0].partition("_")[0] == name
            and (node.op_type == "QuantizeLinear" or name[1:].isdigit())
        }
        return next(numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == scale)

    def sources(self):
        """For each operator, the operators that its operands come from."""
        nodes = onnx.load(self.output).graph.node
        producers = {node.output[0]: node.op_type for node in nodes}
        return [(node.op_type, [producers.get(name) for name in node.input]) for node in nodes]


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


@pytest.mark.parametrize("target", ["tensorrt-8.5", "tensorrt-10.3"])
def test_a_cnn_gets_the_placement_that_fuses(target, kiln, tmp_path):
    trial, pair = Trial(kiln, tmp_path), ["DequantizeLinear"] * 2
    report = trial.quantize(f"--for={target}", "--verify")
    assert [stage["name"] for stage in report["stages"]][2:5] == ["fold", "quantize", "lower"]
    assert (report["quantization"]["quantized_share"], report["warnings"]) == (1, [])
    assert 1e-3 < trial.error() < 2 * report["quantization"]["relative_error"] < 0.1
    sources = trial.sources()
    assert [operands[:2] for operator, operands in sources if operator in ("Conv", "Gemm")] == [pair] * 5
    assert ("Add", ["DequantizeLinear", "Conv"]) in sources
    assert ("GlobalAveragePool", ["DequantizeLinear"]) in sources
    assert trial.scale_of("w1").shape == (32,) and trial.scale_of("b") == trial.scale_of("wide")
    assert trial.scale_of("a").dtype == (np.float32 if target == "tensorrt-8.5" else np.float16)


def test_attention_is_quantized_and_the_residual_stream_is_not(kiln, tmp_path):
    trial = Trial(kiln, tmp_path, TRANSFORMER)
    layers = trial.quantize("--tolerance=0.5")["quantization"]["layers"]
    assert [(layer["operator"], layer["quantized"]) for layer in layers][3] == ("Attention", True)
    assert all("DequantizeLinear" not in operands for operator, operands in trial.sources() if operator == "Add")
    assert trial.error() < 0.1


@pytest.mark.parametrize(("target", "is_quantized"), [("tensorrt-8.6", True), ("tensorrt-10.3", False)])
def test_masked_attention_is_quantized_where_that_is_known_to_fuse(target, is_quantized, kiln, tmp_path):
    causal = np.triu(np.full((8, 8), np.finfo(np.float32).min), 1)
    graph = TRANSFORMER.replace("weights = Softmax(scores)", "masked = Add(scores, mask)  weights = Softmax(masked)")
    trial = Trial(kiln, tmp_path, graph, weights(TRANSFORMER_WEIGHTS) | {"mask": causal})
    layers = trial.quantize(f"--for={target}", "--tolerance=0.5")["quantization"]["layers"]
    assert [layer["quantized"] for layer in layers if layer["operator"] == "Attention"] == [True] * is_quantized
    # A Cast would break the fused kernel up.
    assert ("Cast" in dict(trial.sources())) != is_quantized
    assert trial.error() < 0.1


@pytest.mark.parametrize(
    ("target", "tokens", "is_quantized"),
    [("8.6", 128, True), ("8.6", 132, False), ("8.6", 17, False), ("8.5", 17, False), ("10.3", 17, True)],
)
def test_tensorrt_8_gets_int8_attention_only_at_lengths_that_have_run_rightly(
    target, tokens, is_quantized, kiln, tmp_path
):
    trial = Trial(kiln, tmp_path, TRANSFORMER.replace("n, 8,", f"n, {tokens},"))
    np.save(tmp_path / "x.npy", trial.samples(8))
    attention = trial.quantize(f"--for=tensorrt-{target}", "--tolerance=0.5")["quantization"]["layers"][3]
    assert attention["reason"] == (
        None if is_quantized else "attention of this length in 8 bits has given wrong engines"
    )


def test_nothing_comes_between_attention_and_the_next_quantize(kiln, tmp_path):
    constants = weights(TRANSFORMER_WEIGHTS)
    constants["gain"][3] = 200
    for name in ("wq", "wk", "wv"):
        constants[name][3] /= 200
    constants["wv"][:, 5] *= 8
    trial = Trial(kiln, tmp_path, TRANSFORMER, constants)
    assert trial.quantize("--for=tensorrt-8.6", "--tolerance=0.5")["quantization"]["smoothed"]
    assert [operands[0] for operator, operands in trial.sources() if operator == "Mul"] == ["LayerNormalization"]


def test_outlying_channels_are_smoothed(kiln, tmp_path):
    constants = weights(TRANSFORMER_WEIGHTS)
    constants["gain"][3] = 200
    for name in ("wq", "wk", "wv"):
        constants[name][3] /= 200
    trial = Trial(kiln, tmp_path, TRANSFORMER, constants)
    found = trial.quantize()["quantization"]
    assert found["smoothed"] and found["quantized_share"] == 1
    assert trial.error() < 0.03
    assert not trial.quantize("--for=tensorrt-10.3", precision="fp8")["quantization"]["smoothed"]
    assert trial.calibrations() == 1


def test_the_most_sensitive_layer_returns_to_float(kiln, tmp_path):
    constants = weights(CNN_WEIGHTS)
    # One huge channel, which the next layer ignores, takes up all the levels of its input.
    constants["w3"][0] *= 3000
    constants["w4"][:, 0] = 0
    trial = Trial(kiln, tmp_path, CNN, constants)
    assert trial.quantize("--tolerance=9", "--calibration=max")["quantization"]["relative_error"] > 0.5
    found = trial.quantize("--tolerance=0.1", "--verify")["quantization"]
    floats = [layer for layer in found["layers"] if not layer["quantized"]]
    assert "y" in [layer["node"] for layer in floats] and len(floats) <= 2
    assert all(layer["reason"] == "it costs too much accuracy" and layer["sensitivity"] > 0.1 for layer in floats)
    assert trial.error() < 0.1


def test_a_tolerance_that_nothing_meets_is_said(kiln, tmp_path):
    assert codes(Trial(kiln, tmp_path).quantize("--tolerance=1e-6")) == ["little-quantized"]


def test_each_method_gives_its_own_scales_from_one_calibration(kiln, tmp_path):
    trial, scales, entries = Trial(kiln, tmp_path), {}, []
    for method in ("max", "percentile", "entropy", "mse"):
        assert trial.quantize(f"--calibration={method}")["quantization"]["calibration"] == method
        scales[method] = float(trial.scale_of("a"))
        entries.append(trial.calibrations())
    assert entries == [1] * 4
    assert all(scales[method] < scales["max"] for method in ("percentile", "mse")), scales
    assert all(stage["cached"] for stage in trial.quantize("--calibration=max")["stages"])


def test_keep_float(kiln, tmp_path):
    report = Trial(kiln, tmp_path).quantize("--keep-float=Gemm", "--keep-float=nothing")
    assert [layer["reason"] for layer in report["quantization"]["layers"]] == [None] * 4 + ["--keep-float"]
    assert codes(report) == ["pattern-unmatched"]


def test_fp8_where_the_target_has_it(kiln, tmp_path):
    trial = Trial(kiln, tmp_path)
    found = trial.quantize("--for=tensorrt-10.3", "--verify", precision="fp8")["quantization"]
    assert [layer["quantized"] for layer in found["layers"]] == [False, True, True, True, True]
    assert onnx.TensorProto.FLOAT8E4M3FN in {tensor.data_type for tensor in onnx.load(trial.output).graph.initializer}
    assert 1e-3 < found["relative_error"] < 0.1
    assert "has no FP8" in trial.convert("--for=tensorrt-8.6", precision="fp8")["error"]["message"]


def test_tidl_gets_every_tensor_and_its_biases_quantized(kiln, tmp_path):
    trial = Trial(kiln, tmp_path)
    trial.quantize("--for=tidl", "--dim=n=2")
    sources = trial.sources()
    assert all(set(operands) == {"DequantizeLinear"} for operator, operands in sources if operator in ("Conv", "Add"))
    assert all("DequantizeLinear" not in operands for operator, operands in sources if operator == "Relu")
    assert sources[-1][0] == "DequantizeLinear"
    inputs = {"x": trial.samples(2)}
    assert worst_error(run_model(trial.output, inputs), run_model(tmp_path / "model.onnx", inputs)) < 0.05


def test_a_calibration_cache_gives_the_scales(kiln, tmp_path):
    def with_cache(names):
        lines = [f"{name}: {struct.pack('>f', 1 / 32).hex()}\n" for name in names]
        (tmp_path / "table").write_text("".join(["TRT-8601-EntropyCalibration2\n", *lines]))
        return trial.convert(f"--calib={tmp_path / 'table'}", data=None)

    trial = Trial(kiln, tmp_path)
    report = with_cache(["x", "stem", "a", "b", "c", "wide", "mixed"])
    assert [layer["reason"] for layer in report["quantization"]["layers"]][3:] == [
        None,
        "the range of its input is not known",
    ]
    assert codes(report) == ["accuracy-not-kept"]
    assert trial.scale_of("a") == 1 / 32 and trial.error() < 0.05
    assert "1 of its 4 names match (25%)" in with_cache(["x", "p", "q", "r"])["error"]["message"]


def test_bad_data_is_named(kiln, tmp_path):
    trial, folder = Trial(kiln, tmp_path), tmp_path / "samples"
    assert trial.convert(data=None)["error"]["code"] == "missing-data"
    folder.mkdir()
    np.save(folder / "a.npy", trial.samples(2))
    np.save(folder / "labels.npy", np.arange(2))
    (folder / "gone.jpg").symlink_to("nowhere")
    messages = " ".join(warning["message"] for warning in trial.quantize(data="samples")["warnings"])
    assert all(part in messages for part in ("labels.npy` is skipped", "gone.jpg` is skipped", "only 2 samples"))
    for bad, cause in [(trial.samples(2) * np.nan, "holds NaN"), (np.ones((2, 5)), "is [2, 5]")]:
        np.save(folder / "b.npy", bad)
        message = trial.convert(data="samples")["error"]["message"]
        assert cause in message and "b.npy" in message


@pytest.mark.parametrize("precision", ["int8", "fp8"])
@pytest.mark.parametrize("graph", [CNN, TRANSFORMER], ids=["cnn", "transformer"])
def test_engines_build(graph, precision, kiln, for_rtx, tmp_path):
    trial, flags = Trial(kiln, tmp_path, graph), [*for_rtx, "--tolerance=0.5"]
    report = trial.convert(*flags, "--compute-capability=8.9", precision=precision, output=tmp_path / "out.engine")
    assert not report["error"], report["error"]["message"]
    assert report["quantization"]["quantized_share"] > 0.9
    if precision == "fp8":
        older = trial.convert(*flags, "--compute-capability=8.6", precision=precision, output=tmp_path / "out.engine")
        assert "FP8 needs 8.9" in older["error"]["hint"]


STREAMS = """(float[n, 16, 8, 8] x) => (float[n, 16] y) {
    stem = Conv(x, w0, b0)  a = Relu(stem)
    grouped = Conv <group = 2, pads = [1, 1, 1, 1]> (a, w1, b1)  b = LeakyRelu(grouped)
    last = Conv(b, w2)  sum = Add(a, last)  c = Relu(sum)
    small = MaxPool <kernel_shape = [2, 2]> (c)  pooled = GlobalAveragePool(small)
    flat = Flatten(pooled)  y = Gemm(flat, w3)
}"""


def uneven_streams():
    """One channel of each stream is 30 times the others, and its readers make up for that."""
    shapes = dict(w0=(64, 16, 1, 1), b0=(64,), w1=(64, 32, 3, 3), b1=(64,), w2=(64, 64, 1, 1), w3=(64, 16))
    constants = weights(shapes)
    for name, channel in dict(w0=40, b0=40, w2=40, w1=3, b1=3).items():
        constants[name][channel] *= 30
    constants["w1"][32:, 8] /= 30
    constants["w2"][:, 3] /= 30
    constants["w3"][40] /= 30
    return constants


def test_uneven_channels_between_convolutions_are_evened_out_without_a_node(kiln, tmp_path):
    trial = Trial(kiln, tmp_path, STREAMS, uneven_streams())
    plain = trial.quantize("--for=tidl", "--dim=n=2", "--calibration=max")["quantization"]
    assert not plain["smoothed"]
    found = trial.quantize("--calibration=max", "--verify")["quantization"]
    assert found["smoothed"] and found["quantized_share"] == 1
    assert trial.error() < plain["relative_error"] / 2
    assert "Mul" not in dict(trial.sources())
    names = {name for node in onnx.load(trial.output).graph.node for name in node.output}
    assert "sum_equalized" in names and "sum" not in names


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(float[n, 16] y)", "(float[n, 16] y, float[n, 64, 8, 8] c)"),
        ("c = Relu(sum)", "c = Tanh(sum)"),
        ("sum = Add(a, last)", "both = Add(a, last)  one = Constant <value_float = 1.0> ()  sum = Add(both, one)"),
    ],
)
def test_a_stream_that_something_else_reads_keeps_its_sizes(old, new, kiln, tmp_path):
    trial = Trial(kiln, tmp_path, STREAMS.replace(old, new), uneven_streams())
    found = trial.quantize("--tolerance=9", "--calibration=max")["quantization"]
    assert trial.error() < 2 * found["relative_error"] < 0.5
    assert trial.scale_of("w0")[40] > 10 * np.median(trial.scale_of("w0"))


def test_channels_that_differ_by_more_than_16_bits_are_calibrated_in_floats(kiln, tmp_path):
    graph = "(float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w0)  b = MatMul(a, w1)  y = MatMul(b, w2) }"
    constants = weights(dict(w0=(64, 64), w1=(64, 64), w2=(64, 64)))
    constants["w0"][:, 0] *= 1e7
    constants["w1"][0] /= 1e7
    trial = Trial(kiln, tmp_path, graph, constants)
    trial.quantize("--keep-float=a", "--keep-float=b", "--calibration=max")
    assert trial.error() < 0.03


def test_a_loss_that_the_first_sample_does_not_show_is_measured(kiln, tmp_path):
    graph = "(float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w0)  y = MatMul(a, w1) }"
    constants = weights(dict(w0=(64, 64), w1=(64, 64)))
    constants["w0"][:, 0] *= 1e9
    constants["w1"][0] = 0
    trial = Trial(kiln, tmp_path, graph, constants)
    samples = trial.samples(64)[:, None]
    samples[0] = 0
    np.save(tmp_path / "x.npy", samples)
    trial.quantize()
    assert trial.error() < 0.15
