"""kiln's config.pbtxt against the schema in NVIDIA's own client."""

import onnx
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from cases import convert

MODEL = """<ir_version: 8, opset_import: ["": 17]>
g (float[n, 4] x, int32[n] ids) => (float[n, 4] y, int32[n] z) { y = Relu(x) z = Neg(ids) }"""


def test_a_config_parses_with_triton_s_schema(kiln, for_rtx, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    name, profiles = 'é "x"\\', ["--profile=0", "--dim=n=1:2:4", "--profile=1", "--dim=n=5:8:8"]
    flags = [*for_rtx, *profiles, f"--rename=x={name}", f"--triton-repo={tmp_path}/repo", "--no-cache"]
    assert convert(kiln, tmp_path / "model.onnx", tmp_path / "m.engine", *flags)["error"] is None
    config = text_format.Parse((tmp_path / "repo/m/config.pbtxt").read_text(), model_config_pb2.ModelConfig())
    assert (config.name, config.platform, config.max_batch_size) == ("m", "tensorrt_plan", 8)
    assert [(port.name, list(port.dims), port.HasField("reshape")) for port in config.input] == [
        (name, [4], False),
        ("ids", [1], True),
    ]
    assert [port.data_type for port in config.output] == [model_config_pb2.TYPE_FP32, model_config_pb2.TYPE_INT32]
    assert list(config.instance_group[0].profile) == ["0", "1"]
