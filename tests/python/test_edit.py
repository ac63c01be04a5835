"""--outputs, --inputs, --rename and --preprocess, against the original model in ONNX Runtime."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import convert, run_model, write_bmp

MODEL = """
<ir_version: 8, opset_import: ["": 17], metadata_props: ["names": "{0: 'cat'}"]>
net (float[n, 3, h, 6] images, float[k] extra) => (float[n, ?] y, float[k] z) <
    float[2, 3, 1, 1] w = {1, -2, 3, 4, 5, -6}, int64[1] first = {0}, int64[1] one = {1}, int64[1] rest = {-1}
> {
    [stem] features = Conv <strides = [2, 2]> (images, w)
    active = Relu(features)
    sizes = Shape(images)
    batch = Slice(sizes, first, one)
    shape = Concat <axis = 0> (batch, rest)
    y = Reshape(active, shape)
    z = Neg(extra)
}"""
SIZES = ["--dim=n=1:2:2", "--dim=h=2:4:8", "--dim=k=3"]
FEEDS = {"images": np.random.default_rng(0).normal(size=(2, 3, 4, 6)), "extra": np.ones(3)}
MEAN, SCALE = np.float32([1, 20, 100]), np.float32([0.5, 0.25, 0.01])
NORMALIZED = ["--mean=1,20,100", "--scale=0.5,0.25,0.01"]


@pytest.fixture
def edit(kiln, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    return lambda *flags, to="out.onnx": convert(kiln, "model.onnx", to, "--cache-dir=cache", *flags)


def ports(report, role):
    assert report["error"] is None
    return {port["name"]: port["shape"] for port in report[role]}


def original(name, feeds=FEEDS):
    model = onnx.parser.parse_model(MODEL)
    model.graph.output.append(onnx.ValueInfoProto(name=name))
    return run_model(model.SerializeToString(), feeds)[name]


def test_outputs_drop_what_is_behind_them_and_the_inputs_that_only_lead_there(edit):
    report = edit("--outputs=active, features", *SIZES, "--verify")
    assert (list(ports(report, "inputs")), list(ports(report, "outputs"))) == (["images"], ["active", "features"])
    assert [stage["name"] for stage in report["stages"]][:3] == ["import", "edit", "legalize"]
    assert all(np.allclose(value, original(name)) for name, value in run_model("out.onnx", FEEDS).items())


def test_a_new_input_has_the_bounds_that_it_had_inside_unless_it_is_given_others(edit, for_rtx):
    def profile(*flags):
        assert edit("--inputs=features", "--outputs=active", *for_rtx, *flags, to="out.engine")["error"] is None
        return json.loads(Path("out.engine.json").read_text())["profiles"]

    assert profile(*SIZES) == [{"features": {"min": [1, 2, 1, 3], "opt": [2, 2, 2, 3], "max": [2, 2, 4, 3]}}]
    assert profile("--dim=n=1", "--dim=features_2=5:6:7")[0]["features"]["max"] == [1, 2, 7, 3]
    assert ports(edit("--inputs=features", "--outputs=active", "--shapes=features:4x2x9x3"), "inputs") == {
        "features": [4, 2, 9, 3]
    }


def test_an_old_input_stays_only_while_its_shape_matters(edit):
    flags = ["--inputs=active", "--outputs=y"]
    assert list(ports(edit(*flags, *SIZES), "inputs")) == ["images", "active"]
    assert ports(edit(*flags, "--shapes=images:2x3x4x6"), "inputs") == {"active": [2, 2, 2, 3]}
    assert np.array_equal(run_model("out.onnx", {"active": original("active")})["y"], original("y"))


@pytest.mark.parametrize(("input_", "output"), [("images", "y"), ("x", "scores")])
def test_other_options_and_the_data_take_either_name(edit, input_, output):
    np.savez("data.npz", **{input_: FEEDS["images"], "extra": FEEDS["extra"], output: original("y")})
    named = [f"--shapes={input_}:2x3x4x6", f"--io-type={output}=fp16", f"--tolerance={output}=0.25"]
    report = edit("--rename=images=x", "--rename=y=scores", *named, "--data=data.npz", "--verify")
    assert list(ports(report, "inputs")) == ["x", "extra"]
    assert report["outputs"][0] == {"name": "scores", "dtype": "float16", "shape": [2, 12]}
    compared = [found for found in report["verification"]["comparisons"] if found["output"] == "scores"]
    assert {(found["reference"], found["tolerance"]) for found in compared} >= {("expected outputs", 0.25)}


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_preprocessing_moves_into_the_graph(edit, order):
    report = edit("--preprocess", *NORMALIZED, f"--channel-order={order}", "--shapes=images:2x3x4x6", "--verify")
    assert report["inputs"][0] == {"name": "images", "dtype": "uint8", "shape": [2, 4, 6, 3]}
    assert report["warnings"] == []
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 6, 3), np.uint8)
    floats = ((pixels[..., ::-1] if order == "bgr" else pixels) - MEAN) * SCALE
    expected = original("y", FEEDS | {"images": floats.transpose(0, 3, 1, 2)})
    assert np.array_equal(run_model("out.onnx", FEEDS | {"images": pixels})["y"], expected)


def test_an_engine_takes_pixels_and_its_manifest_has_the_model_s_metadata(edit, for_rtx):
    assert edit("--preprocess", *NORMALIZED, *SIZES, *for_rtx, to="out.engine")["error"] is None
    manifest = json.loads(Path("out.engine.json").read_text())
    assert manifest["profiles"][0]["images"]["max"] == [2, 8, 6, 3] and manifest["inputs"][0]["dtype"] == "uint8"
    assert (manifest["ranges"], manifest["metadata"]) == ({"images": [0, 255]}, {"names": "{0: 'cat'}"})


def test_sample_images_are_letterboxed_and_stay_pixels(edit):
    write_bmp("wide.bmp", np.full((4, 12, 3), [10, 20, 30], np.uint8))
    flags = ["--target=tidl", "--soc=am68a", "--prepare-only", "--shapes=images:1x3x4x6", "--outputs=y"]
    assert edit(*flags, "--preprocess", *NORMALIZED, "--letterbox", "--data=wide.bmp", to="out")["error"] is None
    (frame,) = np.load("out/calibration/000000.npz")["images"]
    assert frame[:, 0].tolist() == [[114] * 3, [10, 20, 30], [10, 20, 30], [114] * 3]
    assert "input_optimization: true" in Path("out/param.yaml").read_text()


def test_a_mean_or_scale_without_effect_is_a_warning(edit):
    write_bmp("image.bmp", np.zeros((4, 6, 3), np.uint8))

    def warns(*flags):
        return any("--preprocess" in (found["hint"] or "") for found in edit("--scale=1/255", *flags)["warnings"])

    assert warns() and warns("--data=image.bmp", "--io-type=images=uint8")
    assert not warns("--data=image.bmp") and not warns("--preprocess")


def test_an_edit_is_cached_explained_and_in_pipeline_files(edit, kiln):
    edit("--outputs=active")
    assert edit("--outputs=features")["changes"] == ['--outputs changed from ["active"] to ["features"]']
    Path("models.toml").write_text(
        '[model.a]\nsource = "model.onnx"\noutput = "a.onnx"\noutputs = ["features"]\nrename = { images = "x" }\n'
    )
    edit("--outputs=features", "--rename=images=x")
    done = subprocess.check_output([kiln, "build", "models.toml", "--cache-dir=cache", "--json"])
    assert all(stage["cached"] for stage in json.loads(done)["models"][0]["report"]["stages"])


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--outputs=featrues", 1, "the nearest names are `features`"),
        ("--outputs=stem", 1, "that is a node, which gives `features`"),
        ("--inputs=active --outputs=features", 1, "which no output needs"),
        ("--rename=active=a", 1, "no input or output"),
        ("--rename=y=z", 2, "names another input or output"),
        ("--rename=y=a --rename=z=a", 2, "names another input or output"),
        ("--preprocess --outputs=z", 1, "finds no input that takes images"),
        ("--preprocess --mean=1,2", 1, "--mean cannot have 2 values"),
        ("--letterbox --resize=8", 2, "--resize has nothing to choose"),
        ("--dim=k=n+m --dim=n=1", 2, "from `m`, which is no dimension with bounds"),
    ],
)
def test_a_bad_edit_is_named(edit, flags, code, words):
    report = edit(*flags.split())
    assert report["exit"] == code and words in f"{report['error']['message']} {report['error']['hint']}"


def test_a_dimension_follows_from_others(edit, for_rtx):
    flags = ["--dim=k=h + n - 1", "--dim=h=2*n", "--dim=n=1:2:4"]
    assert edit(*flags, *for_rtx, to="out.engine")["error"] is None
    assert json.loads(Path("out.engine.json").read_text())["profiles"][0]["extra"] == {
        "min": [2],
        "opt": [5],
        "max": [11],
    }
