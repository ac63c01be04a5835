"""kiln's real script against a stand-in for TI's ONNX Runtime, and against the real one where it is installed."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml

from cases import convert

MODEL = """
<ir_version: 9, opset_import: ["": 19]>
net (float[n, 3, 8, 8] x) => (float[n, 2] y) <
    float[2, 3, 1, 1] w = {1, -2, 3, 4, 5, -6}, int64[2] plane = {2, 3}
> {
    a = Conv(x, w)
    b = Relu(a)
    c = MaxPool <kernel_shape = [5, 5], pads = [2, 2, 2, 2]> (b)
    y = ReduceMean <keepdims = 0> (c, plane)
}"""
HEAD = """<ir_version: 9, opset_import: ["": 19]>
net (float[n, 3, 8, 8] x) => (float[%s] y) <float[2, 3, 1, 1] w = {1, -2, 3, -4, 5, 0}, float[2] bias = {1, 2},
    float[2, 2] m = {1, 2, 3, 4}>"""
SEGMENTER = HEAD % "n, 2, 8, 8" + "{ y = Conv(x, w) }"
DETECTOR = HEAD % "n, 2, 8, 6" + "{ c = Conv(x, w) y = MaxPool <kernel_shape = [1, 3]> (c) }"
# ONNX Runtime fuses the MatMul and the Add.
LINEAR = "c = Conv(x, w) p = GlobalAveragePool(c) f = Flatten(p) g = MatMul(f, m) h = Add(g, bias)"
PRODUCT = HEAD % "n, 2" + f"{{ {LINEAR} y = Tanh(h) }}"
ATTENTION = HEAD % "n, 2" + f"{{ {LINEAR} s = Softmax(h) y = MatMul(s, m) }}"
REAL_TOOLS = os.environ.get("TIDL_TOOLS_PATH")
BASE = ["--target=tidl", "--soc=am68a", "--dim=n=1", "--cache-dir=cache"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "with space; and $é"
    (folder / "AM68A/tidl_tools").mkdir(parents=True)
    monkeypatch.chdir(folder)
    Path("AM68A/tidl_tools/tidl_model_import_onnx.so").write_text("one")
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    np.save("frames.npy", np.random.default_rng(0).random((12, 3, 8, 8)))
    return folder


@pytest.fixture
def build(kiln, project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "stand_in/tidl"))
    monkeypatch.setenv("STAND_IN_JOURNAL", str(project / "journal"))
    monkeypatch.setenv("TIDL_TOOLS_PATH", str(project))
    flags = [*BASE, f"--tidl-python={sys.executable}"]
    return lambda *more, data=("--data=frames.npy",): convert(kiln, "model.onnx", "out", *flags, *data, *more)


def files():
    return sorted(str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file())


def read_yaml(name):
    return yaml.safe_load(Path(f"out/{name}.yaml").read_text())


def class_names():
    return [category["name"] for category in read_yaml("dataset")["categories"]]


def save_model(text):
    onnx.save(onnx.parser.parse_model(text), "model.onnx")


def options_received():
    return json.loads(Path("out/artifacts/subgraph_0_tidl_net.bin").read_text())


def assert_fails(report, code, words):
    assert report["exit"] == code, report["error"]
    assert words in report["error"]["message"] + (report["error"]["hint"] or "")
    assert not Path("out").exists()


def test_the_folder_has_what_the_board_reads(build, kiln):
    report = build("--mean=1,2,3.5", "--scale=0.00001", "--channel-order=bgr", "--resize=10", "--ti-sdk=11.0")
    assert (report["error"], report["warnings"]) == (None, [])
    artifacts = ["allowedNode.txt", "onnxrtMetaData.txt", "subgraph_0_tidl_io_1.bin", "subgraph_0_tidl_net.bin"]
    others = ["dataset.yaml", "manifest.json", "model/model.onnx", "param.yaml", "tempDir/graph.svg"]
    assert files() == [*(f"artifacts/{name}" for name in artifacts), *others]
    params = read_yaml("param")
    assert params["input_dataset"]["name"] and class_names() == ["0", "1"]
    assert params["task_type"] == "classification"
    assert params["preprocess"] == {"resize": 10, "crop": [8, 8], "data_layout": "NCHW", "reverse_channels": True}
    assert [params["session"][f"input_{key}"] for key in ("mean", "scale", "optimization")] == [
        [1, 2, 3.5],
        3 * [1e-5],
        False,
    ]
    assert params["session"]["output_details"] == [{"name": "y", "shape": [1, 2], "type": "tensor(float)"}]
    assert [report["offload"][side]["offloaded_nodes"] for side in ("predicted", "compiled")] == [6, 6]
    assert 0.999 < report["offload"]["compiled"]["similarity"] < 1
    assert "TI's compiler: 6 of 6 nodes" in subprocess.check_output([kiln, "inspect", "out"], text=True)


def test_options_arrive_as_text(build):
    Path("head.prototxt").write_text("name: 'head' tidl_yolo { yolo_param { input: 'b' } output: 'boxes' }")
    flags = ["--tensor-bits=16", "--calibration-frames=3", "--calibration-iterations=2", "--deny-op=Relu, Erf"]
    report = build(*flags, "--tidl-option=batch_mode=true", "--meta-arch=yolov5", "--meta-layers=head.prototxt")
    received = {key.split(":")[-1]: value for key, value in options_received().items()}
    expected = {"tensor_bits": "16", "calibration_frames": "3", "calibration_iterations": "2", "layer_type": "Relu,Erf"}
    assert received.items() >= (expected | {"batch_mode": "1", "meta_arch_type": "6", "model_type": "OD"}).items()
    assert received["meta_layers_names_list"].endswith("/model/model.prototxt") and "model/model.prototxt" in files()
    assert "no output could be compared" in report["warnings"][0]["message"]


def test_the_key_holds_the_data_the_chip_the_tools_and_the_options(build):
    def compiles(*flags):
        report = build(*flags)
        assert report["error"] is None
        return not report["stages"][-1]["cached"]

    assert [compiles(), compiles(), compiles("--soc=J721S2", "--min-offload=50")] == [True, False, False]
    assert compiles("--calibration-iterations=3")
    np.save("frames.npy", np.load("frames.npy")[::-1])
    assert compiles()
    Path("AM68A/tidl_tools/tidl_model_import_onnx.so").write_text("two")
    assert compiles()
    Path("AM68A").rename("AM69A")
    assert compiles("--soc=am69a")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("fallback", "fell back to the CPU"),
        ("no-binaries", "subgraph_0_tidl_net.bin is missing or empty"),
        ("empty", "wrote no binaries"),
        ("errors", "10 Errors"),
        ("summary", "1 ERRORS"),
        ("zone", "Network version does not match"),
        ("network-compiler", "would not run on the board"),
        ("not-on-target", "would not run on the board"),
        ("segfault", "crashed with SIGSEGV"),
        ("inaccurate", "`y` has a similarity of only -1.000"),
    ],
)
def test_a_failure_is_never_taken_for_success(build, monkeypatch, fault, words):
    monkeypatch.setenv("STAND_IN", fault)
    report = build()
    assert_fails(report, 4, words)
    assert "Parsing" in Path(report["error"]["message"].split("the full log is ")[1]).read_text()


def test_nothing_offloaded_is_a_failure(build):
    assert_fails(build("--deny-op=Conv,Relu,MaxPool,GlobalAveragePool,Reshape"), 4, "offloaded nothing")


def test_a_hang_ends_at_the_deadline_with_its_phase(build, monkeypatch):
    monkeypatch.setenv("STAND_IN", "hang")
    assert_fails(build("--stall-timeout=8s"), 124, "in the phase: Parsing")
    status = Path("/proc", Path("journal").read_text().strip(), "status")
    assert not status.exists() or "zombie" in status.read_text()


def test_unfit_tools_are_named(build, monkeypatch):
    assert_fails(build("--tidl-tools="), 3, "--prepare-only")
    assert_fails(build("--tidl-tools=AM68A/tidl_tools", "--soc=tda4vm"), 3, "are for the AM68A, not the TDA4VM")
    assert_fails(build("--ti-sdk=10.1"), 3, "SDK 10.1 cannot load")
    Path("AM68A/tidl_tools/version.txt").write_text("release=11_02_04_00\n")
    assert_fails(build("--ti-sdk=11.0"), 3, "11_02_04_00 are for SDK 11.2")
    monkeypatch.setenv("STAND_IN", "stock")
    assert_fails(build(), 3, "without TIDLCompilationProvider")


def test_too_little_offload_fails_the_build(build):
    assert_fails(build("--deny-op=Relu", "--min-offload=90"), 1, "TI's compiler put 5 of 6 nodes")
    assert_fails(build("--deny-op=Relu", "--max-subgraphs=1", "--prepare-only"), 1, "in 2 subgraphs")


def test_only_a_quantized_model_needs_no_data(build):
    assert_fails(build(data=()), 2, "needs data to calibrate on")
    text = MODEL.replace("a = Conv(x, w)", "q = QuantizeLinear(x, s) d = DequantizeLinear(q, s) a = Conv(d, w)")
    save_model(text.replace("int64[2] plane", "float s = {0.01}, int64[2] plane"))
    assert build(data=())["error"] is None
    received = options_received()
    assert [received[f"advanced_options:{key}"] for key in ("prequantized_model", "calibration_frames")] == ["1", "1"]


def test_a_dynamic_shape_is_refused_with_the_flag_to_add(build):
    assert_fails(build("--dim=n=1:2:4"), 1, "--shapes x:Nx3x8x8")


def test_a_bundle_compiles_with_one_command(build):
    assert build("--prepare-only", "--tidl-tools=")["error"] is None
    assert not [name for name in files() if name.endswith(".bin")] and len(os.listdir("out/calibration")) == 12
    tools = {"TIDL_TOOLS_PATH": "AM68A/tidl_tools"}
    subprocess.run([sys.executable, "out/compile.py"], env=os.environ | tools, check=True)
    assert options_received()["advanced_options:calibration_frames"] == "12"


def test_a_folder_is_replaced_only_if_all_in_it_is_kiln_s(build):
    assert [build("--prepare-only")["exit"], build()["exit"]] == [0, 0] and "compile.py" not in files()
    Path("out/model/notes.txt").write_text("mine")
    assert build()["exit"] == 6 and "model/notes.txt" in files()


def test_names_stay_text_in_yaml(build):
    model, name = onnx.load("model.onnx"), 'no: "é\n- \\ #\x85'
    model.graph.node[-1].output[0] = model.graph.output[0].name = name
    onnx.save(model, "model.onnx")
    assert build()["error"] is None
    assert yaml.safe_load(Path("out/param.yaml").read_text())["session"]["output_details"][0]["name"] == name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_stay_text_and_need_no_new_compilation(build, encoding):
    assert build()["error"] is None
    Path("labels.txt").write_bytes('no\r\n"café": {x}\r\n\r\n'.encode(encoding))
    assert build("--labels=labels.txt")["stages"][-1]["cached"] and class_names() == ["no", '"café": {x}']


def test_labels_are_one_for_each_class(build):
    Path("labels.txt").write_text("background\ncat\ndog\n")
    assert_fails(build("--labels=labels.txt"), 1, "it has 3 lines, and the model has 2 classes")


def test_a_segmenter_gives_the_numbers_of_classes(build):
    scores = onnxruntime.InferenceSession(onnx.parser.parse_model(SEGMENTER).SerializeToString())
    save_model(SEGMENTER)
    report = build("--task=segmentation", "--prepare-only")
    assert [warning["code"] for warning in report["warnings"]] == ["task-mismatch"]
    assert report["outputs"] == [{"name": "y", "dtype": "uint8", "shape": [1, 1, 8, 8]}]
    feeds = {"x": np.random.default_rng(0).normal(size=(1, 3, 8, 8)).astype(np.float32)}
    (numbers,) = onnxruntime.InferenceSession("out/model/model.onnx").run(None, feeds)
    assert np.array_equal(numbers[:, 0], scores.run(None, feeds)[0].argmax(1)) and class_names() == ["0", "1"]


def test_a_detector_s_score_and_label_are_swapped_or_its_outputs_are_a_warning(build):
    assert [warning["code"] for warning in build("--task=detection")["warnings"]] == ["task-mismatch"]
    save_model(DETECTOR)
    assert build("--task=detection")["warnings"] == []
    assert read_yaml("param")["postprocess"] == {"formatter": {"src_indices": [5, 4], "dst_indices": [4, 5]}}


def test_a_head_must_name_tensors_of_the_model(build):
    Path("head.prototxt").write_text("tidl_ssd { box_input: 'a' class_input: 'bb' }")
    assert_fails(build("--meta-arch=ssd", "--meta-layers=head.prototxt"), 1, "the nearest names are `b`")


def test_32_bits_and_unknown_options_are_allowed_when_asked_for(build):
    report = build("--tensor-bits=32", "--tidl-unchecked-option=advanced_options:of_next_year=true")
    assert report["error"] is None and "on no board" in report["warnings"][0]["message"]
    assert options_received()["advanced_options:of_next_year"] == "1"


@pytest.mark.parametrize(("text", "board_must_match"), [(PRODUCT, False), (ATTENTION, True)])
def test_the_compiler_and_the_board_number_the_nodes_alike(build, text, board_must_match):
    def nodes(options):
        options.optimized_model_filepath, options.log_severity_level = "optimized.onnx", 3
        onnxruntime.InferenceSession("out/model/model.onnx", options)
        return [(node.op_type, node.name) for node in onnx.load("optimized.onnx").graph.node]

    def at_level(level):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel(level)
        return options

    save_model(text)
    codes = [warning["code"] for warning in build("--prepare-only")["warnings"]]
    assert ("board-must-match" in codes) == board_must_match
    recorded = read_yaml("param")["session"]["runtime_options"]["onnxruntime:graph_optimization_level"]
    on_the_board = at_level(recorded) if board_must_match else onnxruntime.SessionOptions()
    assert nodes(runpy.run_path("out/compile.py")["session_options"]()) == nodes(on_the_board)
    assert nodes(at_level(0)) != nodes(at_level(99))


@pytest.mark.skipif(not REAL_TOOLS, reason="set TIDL_TOOLS_PATH, TIDL_SOC and TIDL_PYTHON to try TI's own tools")
def test_the_real_tools(kiln, project):
    flags = [
        f"--soc={os.environ.get('TIDL_SOC', 'am68a')}",
        f"--tidl-python={os.environ.get('TIDL_PYTHON', 'python3')}",
    ]
    report = convert(kiln, "model.onnx", "out", *BASE, *flags, "--data=frames.npy", "--min-offload=80")
    assert report["error"] is None
    assert Path("out/artifacts/subgraph_0_tidl_net.bin").stat().st_size > 0
