"""The rewrites of operators on images and signals, across their attributes.

Many nodes share a model, so that a sweep takes one conversion for each target.
"""

import itertools
import random
import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from cases import POINTS, run_model
from trials import Refused, Trial, assert_close, inputs_at, model_of, port_like, written

OLDEST, NEWEST = "tensorrt-8.6", "tensorrt-rtx"
SIZES = {"n": (1, 2, 3), "h": (7, 8, 11), "w": (6, 9, 10)}
IMAGE = "float[n, 2, h, w] x"


def forms(count=None, **choices):
    """Every combination of the choices, or a seeded sample of them."""
    every = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    return random.Random(0).sample(every, count) if count else every


def call(operator, operands, **attributes):
    settings = ", ".join(f"{name} = {value!r}".replace("'", '"') for name, value in attributes.items())
    return f"{operator} {f'<{settings}>' if settings else ''} ({operands})"


def trial_of(opset, inputs, calls, before="", **bounds):
    nodes = " ".join(f"y{index} = {text}" for index, text in enumerate(calls))
    used = {name: sizes for name, sizes in (SIZES | bounds).items() if name in re.findall(r"\w+", inputs)}
    return written(opset, inputs, f"{before} {nodes}", **used)


def assert_rewritten(kiln, trial, target, operator):
    for model in trial.check(kiln, target):
        assert operator not in {node.op_type for node in model.graph.node}


def assert_as_the_standard(kiln, opset, inputs, nodes, target=OLDEST, **bounds):
    """Against ONNX's own evaluator, for the forms that ONNX Runtime lacks or reads differently."""
    graph = onnx.parser.parse_graph(f"standard ({inputs}) => () {{ {nodes} }}")
    names = [name for node in graph.node for name in node.output if name.startswith("y")]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    evaluator = ReferenceEvaluator(model_of(graph, opset))
    feeds = [inputs_at(graph.input, bounds, point) for point in range(len(POINTS))]
    expected = [dict(zip(names, evaluator.run(None, feed), strict=True)) for feed in feeds]
    for port in graph.output:
        port.CopyFrom(port_like(port.name, expected[0][port.name]))
    dims = [f"--dim={name}={':'.join(map(str, sizes))}" for name, sizes in bounds.items()]
    result = Trial(model_of(graph, opset), bounds).converted(kiln, f"--for={target}", *dims).SerializeToString()
    for feed, right in zip(feeds, expected, strict=True):
        for name, actual in run_model(result, feed).items():
            assert_close(actual, right[name], name)


# Some boxes are smaller than a pixel, and some reach far outside the image.
BOXES = """
    wide = Mul (corners, `6.0`) starts, signed = Split <axis = 1> (wide) extents = Abs (signed)
    ends = Add (starts, extents) around_zero = Concat <axis = 1> (starts, ends) boxes = Add (around_zero, `2.0`)
    large = Mul (which, `100.0`) whole = Cast <to = 7> (large)
    shape = Shape (x) images = Gather (shape, `0`) image = Mod (whole, images)
"""
REGIONS = f"{IMAGE}, float[r, 4] corners, float[r] which"
CENTRING = ["half_pixel", "output_half_pixel"]


@pytest.mark.parametrize("target", [OLDEST, NEWEST])
def test_roi_align(target, kiln):
    settings = forms(coordinate_transformation_mode=CENTRING, mode=["avg", "max"], sampling_ratio=[1, 2])
    settings += forms(coordinate_transformation_mode=CENTRING, sampling_ratio=[0, 5], spatial_scale=[0.25, 3.0])
    calls = [call("RoiAlign", "x, boxes, image", output_height=2, output_width=3, **form) for form in settings]
    assert_rewritten(kiln, trial_of(16, REGIONS, calls, BOXES, r=(0, 5, 40)), target, "RoiAlign")


def test_roi_align_gathers_as_many_samples_as_bounded_boxes_can_have(kiln):
    settings = forms(coordinate_transformation_mode=CENTRING, mode=["avg", "max"])
    calls = [call("RoiAlign", "x, clipped, image", output_height=4, output_width=5, **form) for form in settings]
    trial = trial_of(16, REGIONS, calls, f"{BOXES} clipped = Clip (boxes, `-2.0`, `9.0`)", r=(0, 5, 40))
    assert_rewritten(kiln, trial, OLDEST, "MatMul")


def test_the_maximum_of_unbounded_samples_is_refused(kiln):
    trial = trial_of(16, REGIONS, [call("RoiAlign", "x, boxes, image", mode="max")], BOXES, r=(1, 2, 3))
    with pytest.raises(Refused, match="RoiAlign"):
        trial.check(kiln, NEWEST)


PADDINGS = {"padding_mode": ["zeros", "border", "reflection"], "align_corners": [0, 1]}


@pytest.mark.parametrize("target", [OLDEST, "tidl"])
def test_grid_sample_of_a_volume(target, kiln):
    calls = [call("GridSample", "x, grid", **form) for form in forms(mode=["linear", "nearest"], **PADDINGS)]
    inputs = (
        "float[n, 2, 1, h, w] x, float[n, 2, h, 3, 3] grid"
        if target == OLDEST
        else "float[2, 2, 3, 4, 5] x, float[2, 2, 4, 3, 3] grid"
    )
    assert_rewritten(kiln, trial_of(20, inputs, calls), target, "GridSample")


def test_grid_sample_in_other_ranks_and_types(kiln):
    settings = forms(mode=["linear", "nearest"], **PADDINGS)
    lines = " ".join(f"y{index} = {call('GridSample', 'x, grid', **form)}" for index, form in enumerate(settings))
    assert_as_the_standard(kiln, 20, "float[2, 2, w] x, float[2, 9, 1] grid", lines, w=SIZES["w"])
    integers = 'whole = Cast <to = 6> (x) y = GridSample <mode = "nearest"> (whole, grid)'
    assert_as_the_standard(kiln, 20, "float[2, 2, 4, 5] x, float[2, 3, 3, 2] grid", integers, NEWEST)


def test_cubic_grid_sample(kiln):
    calls = [call("GridSample", "x, grid", mode="cubic", **form) for form in forms(**PADDINGS)]
    rounded = (
        "coarse = Mul (fine, `64.0`) whole = Round (coarse) grid = Div (whole, `64.0`) half = Cast <to = 10> (grid)"
    )
    trial = trial_of(20, "float[2, 2, 4, 5] x, float[2, 4, 4, 2] fine", calls, rounded)
    inputs = inputs_at(trial.model.graph.input, {}, 0)
    expected = run_model(trial.model.SerializeToString(), inputs)
    # A grid of another type takes the rewrite, which ONNX Runtime can run although it lacks that form.
    for node in trial.model.graph.node[-len(calls) :]:
        node.input[1] = "half"
    for name, actual in run_model(trial.converted(kiln, f"--for={NEWEST}").SerializeToString(), inputs).items():
        assert_close(actual, expected[name], name)


def test_affine_grid(kiln):
    sizes = "flat_size = Shape (x) deep_size = Concat <axis = 0> (flat_size, `[3]`)"
    calls = [
        call("AffineGrid", f"{kind}, {kind}_size", align_corners=aligns)
        for kind in ("flat", "deep")
        for aligns in (0, 1)
    ]
    trial = trial_of(20, f"{IMAGE}, float[n, 2, 3] flat, float[n, 3, 4] deep", calls, sizes)
    assert_rewritten(kiln, trial, OLDEST, "AffineGrid")


def test_deform_conv(kiln):
    windows = {"strides": [[1, 1], [2, 1]], "dilations": [[1, 1], [1, 2]], "pads": [[0] * 4, [1, 2, 0, 1]]}
    noise, before, calls = np.random.default_rng(0).standard_normal, [], []
    for index, form in enumerate(
        forms(8, **windows, group=[1, 2], offset_group=[1, 2, 4], extra=["", ", bias", ", , mask", ", bias, mask"])
    ):
        extra, window = form.pop("extra"), {name: form[name] for name in windows}
        # Convolutions with the same window give offsets and a mask of the right sizes.
        for name, depth in [("offsets", 12), ("mask", 6)]:
            kernel = f"`{noise((depth * form['offset_group'], 4, 3, 2)).round(1).tolist()}`"
            before.append(f"{name}{index} = {call('Conv', f'x, {kernel}', **window)}")
        extra = extra.replace("mask", f"mask{index}").replace("bias", "`[1.0, -2.0]`")
        weights = noise((2, 4 // form["group"], 3, 2)).tolist()
        calls.append(call("DeformConv", f"x, `{weights}`, offsets{index}{extra}", **form))
    assert_rewritten(kiln, trial_of(19, "float[n, 4, h, w] x", calls, " ".join(before)), OLDEST, "DeformConv")


def test_col2im(kiln):
    windows = forms(10, strides=[[1, 1], [2, 3], [4, 2]], dilations=[[1, 1], [2, 3]], pads=[[0] * 4, [1, 2, 0, 1]])
    kernel = np.random.default_rng(0).standard_normal((12, 2, 3, 2)).round(1).tolist()
    before, calls = ["size = Shape <start = 2> (x)"], []
    for index, window in enumerate(windows):
        before.append(f"blocks{index} = {call('Conv', f'x, `{kernel}`', **window)}")
        before.append(f"columns{index} = Reshape (blocks{index}, `[0, 0, -1]`)")
        calls.append(call("Col2Im", f"columns{index}, size, `[3, 2]`", **window))
    assert_rewritten(kiln, trial_of(18, IMAGE, calls, " ".join(before)), OLDEST, "Col2Im")


COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners"]
NEW_SIZES = ["x, , `[0.45, 0.7]`", "x, , `[1.3, 0.3]`", "x, , `[2.0, 1.5]`", "x, , , `[3, 4]`", "x, , , `[1, 13]`"]


def resizes(settings):
    return [call("Resize", form.pop("operands"), axes=[2, 3], **form) for form in settings]


@pytest.mark.parametrize("image", [IMAGE, "float[n, 2, 9, 10] x"])
def test_resize_with_antialias(image, kiln):
    settings = forms(
        16,
        operands=NEW_SIZES,
        antialias=[1],
        mode=["linear", "cubic"],
        coordinate_transformation_mode=COORDINATES,
        exclude_outside=[0, 1],
        cubic_coeff_a=[-0.5, -0.75],
    )
    trial_of(19, image, resizes(settings)).check(kiln, OLDEST)


def test_resize_in_proportion_or_symmetrically(kiln):
    modes = {"mode": ["nearest", "linear", "cubic"]}
    settings = forms(
        operands=["x, , , `[4, 4]`", "x, , , `[16, 12]`"],
        keep_aspect_ratio_policy=["not_larger", "not_smaller"],
        **modes,
    )
    settings += forms(
        operands=["x, , , `[4, 4]`"], keep_aspect_ratio_policy=["not_larger"], antialias=[1], mode=["linear"]
    )
    settings += forms(operands=NEW_SIZES[:2], coordinate_transformation_mode=["half_pixel_symmetric"], **modes)
    trial_of(19, IMAGE, resizes(settings), h=(7, 9, 11), w=(5, 13, 17)).check(kiln, OLDEST)


def test_resize_of_a_region(kiln):
    regions = [
        f"x, `{region}`, , `{size}`"
        for region in ([0.1, 0.3, 0.8, 0.9], [-0.2, 0.7, 1.3, 0.1])
        for size in ([4, 5], [1, 12])
    ]
    settings = forms(
        operands=regions,
        mode=["nearest", "linear"],
        coordinate_transformation_mode=["tf_crop_and_resize"],
        extrapolation_value=[7.0],
    )
    assert_rewritten(kiln, trial_of(19, IMAGE, resizes(settings)), OLDEST, "Resize")


def test_resize_in_forms_that_builders_reject(kiln):
    roundings = forms(nearest_mode=["floor", "ceil", "round_prefer_ceil", "round_prefer_floor"])
    operands = "`[0.0]`, `[1.0, 1.0, 0.75, 1.25]`"
    calls = [call("Resize", f"whole, {operands}", **form) for form in roundings]
    image = "float[n, 2, 8, 8] x"
    trial_of(11, image, calls, "large = Mul (x, `100.0`) whole = Cast <to = 6> (large)").check(kiln, NEWEST)
    form = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    assert_rewritten(kiln, trial_of(11, image, [call("Resize", f"x, {operands}", **form)]), NEWEST, "Resize")
    channels = 'scales = Constant <value_floats = [2.0, 1.5, 1.0, 1.0]> () y = Resize <mode = "cubic"> (x, , scales)'
    assert_as_the_standard(kiln, 19, "float[3, 4, 2, 2] x", channels)


def test_dft(kiln):
    lengths = ["", ", `5`", ", `16`"]
    calls = [
        call("DFT", f"{x}{length}", inverse=inverse)
        for x in ("real", "complex")
        for length in lengths
        for inverse in (0, 1)
    ]
    calls += [call("DFT", f"real{length}", onesided=1) for length in lengths]
    calls += [call("DFT", f"complex{length}", inverse=1, onesided=1) for length in ("", ", `11`")]
    calls += [call("DFT", "complex, , `1`"), call("DFT", "real, `4`, `-3`", onesided=1)]
    trial = trial_of(20, "float[n, 3, w, 1] real, float[n, h, 6, 2] complex", calls)
    assert_rewritten(kiln, trial, OLDEST, "DFT")


def test_an_inverse_real_dft_cuts_or_pads_its_operand(kiln):
    nodes = [
        f"n{n} = Constant <value_int = {n}> () y{n} = DFT <inverse = 1, onesided = 1> (x, n{n})" for n in (4, 5, 16)
    ]
    assert_as_the_standard(kiln, 20, "float[2, 6, 2] x", " ".join(nodes))


def test_a_long_dft_of_prime_length_is_refused(kiln):
    with pytest.raises(Refused, match="DFT"):
        written(17, "float[1, 10007, 1] x", "y = DFT(x)").check(kiln, OLDEST)


@pytest.mark.parametrize("target", [OLDEST, NEWEST])
def test_a_long_dft_is_split_into_factors(kiln, target):
    """NumPy is the reference, since ONNX Runtime is only right to three digits at these lengths."""
    nodes = """real = Slice(x, `[0]`, `[1]`, `[-1]`) y = DFT<onesided=1>(real, `16000`)
        y_cut = DFT<inverse=1>(x, `9000`) y_whole = DFT(x)"""
    trial = written(17, "float[n, 9600, 3, 2] x", nodes, n=(1, 2, 3))
    model = trial.converted(kiln, f"--for={target}", "--dim=n=1:2:3")
    inputs = inputs_at(trial.model.graph.input, trial.bounds, point=1)
    actual, x = run_model(model.SerializeToString(), inputs), inputs["x"].view(np.complex64)[..., 0]
    expected = {
        "y": np.fft.rfft(x.real, 16000, axis=1),
        "y_cut": np.fft.ifft(x, 9000, axis=1),
        "y_whole": np.fft.fft(x, axis=1),
    }
    for name, right in expected.items():
        np.testing.assert_allclose(actual[name] @ [1, 1j], right, atol=1e-5 * np.abs(right).max())


@pytest.mark.parametrize("target", [OLDEST, NEWEST])
def test_stft(target, kiln):
    calls = [call("STFT", f"{x}, `3`, window", onesided=side) for x in ("real", "flat") for side in (0, 1)]
    calls += [call("STFT", "complex, `4`, , `7`", onesided=0), call("STFT", "real, `1`, window, `6`")]
    inputs = "float[n, t, 1] real, float[n, t] flat, float[1, t, 2] complex, float[6] window"
    assert_rewritten(kiln, trial_of(17, inputs, calls, t=(7, 20, 33)), target, "STFT")


def test_windows_and_mel_weights(kiln):
    names = ["BlackmanWindow", "HammingWindow", "HannWindow"]
    calls = [call(name, size, periodic=periodic) for name in names for size in ("`12`", "size") for periodic in (0, 1)]
    banks = ["`8`, `16`, `8192`, `0.0`, `4096.0`", "`40`, `400`, `16000`, `20.0`, `7600.0`"]
    calls += [call("MelWeightMatrix", bank) for bank in banks]
    trial_of(17, "float[w] x", calls, "size = Size (x)").check(kiln, OLDEST)


@pytest.mark.parametrize("target", [OLDEST, NEWEST, "tidl"])
def test_pads(target, kiln):
    amounts = [[2, 1, 0, 3], [-1, 2, 2, -2], [0, -2, -3, 0]]
    settings = itertools.product(amounts, ["constant", "edge", "reflect", "wrap"])
    calls = [call("Pad", f"x, `{pads}`, `1.5`, `[2, -1]`", mode=mode) for pads, mode in settings]
    calls += [call("CenterCropPad", "x, `[8, 7]`", axes=[-2, 3]), call("CenterCropPad", "x, `[2, 5, 4, 9]`")]
    assert_rewritten(kiln, trial_of(19, IMAGE, calls), target, "CenterCropPad")


def test_blocks(kiln):
    nodes = """
        y_crd = SpaceToDepth <blocksize = 2, mode = "CRD"> (x)
        flags = Less (x, z)
        y_flags = SpaceToDepth <blocksize = 2> (flags)
        y_back = DepthToSpace <blocksize = 2> (flags)
        y_back_crd = DepthToSpace <blocksize = 2, mode = "CRD"> (flags)
    """
    assert_as_the_standard(
        kiln, 28, "float[n, 8, h, 4] x, float[4] z", nodes, "tensorrt-10.3", n=(1, 2, 3), h=(2, 4, 6)
    )


POOLS = [("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {}), ("MaxPool", {})]
WINDOWS = {"kernel_shape": [[2, 3]], "strides": [[1, 2], [3, 3]], "pads": [[0] * 4, [1, 1, 1, 2]], "ceil_mode": [0, 1]}


@pytest.mark.parametrize("target", [OLDEST, NEWEST])
def test_pools(target, kiln):
    calls = [call("LpPool", "x", **form) for form in forms(10, **WINDOWS, dilations=[[1, 1], [2, 2]], p=[1, 2, 3])]
    calls += [call("AveragePool", "x", **form) for form in forms(**WINDOWS, count_include_pad=[1])]
    calls += [call("LpPool", "line", kernel_shape=[3], p=p, auto_pad="SAME_LOWER", strides=[2]) for p in (2, 4)]
    trial_of(19, f"{IMAGE}, float[n, 2, w] line", calls).check(kiln, target)


def test_huge_windows(kiln):
    settings = forms(kernel_shape=[[320, 320]], strides=[[3, 4]], pads=[[1, 2, 2, 0]], ceil_mode=[0, 1])
    calls = [call(name, "x", **form, **extra) for form in settings for name, extra in POOLS]
    (model,) = trial_of(19, "float[1, 1, 322, 325] x", calls).check(kiln, NEWEST)
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    assert {min(attribute.ints) for attribute in attributes if attribute.name == "kernel_shape"} == {1}


def test_dilated_pools_with_automatic_padding(kiln):
    settings = forms(
        kernel_shape=[[4, 5]], dilations=[[2, 1]], auto_pad=["SAME_UPPER", "SAME_LOWER"], strides=[[1, 1], [2, 3]]
    )
    # ONNX Runtime leaves the dilations out of this padding, so it gets the pads that the standard gives.
    size, reach = np.array([8, 9]), np.array([7, 5])
    automatic, stated = [], []
    for form, (name, extra) in itertools.product(settings, POOLS):
        total = (-(-size // form["strides"]) - 1) * form["strides"] + reach - size
        before = (total + (form["auto_pad"] == "SAME_LOWER")) // 2
        automatic.append(call(name, "x", **form, **extra))
        explicit = form | {"auto_pad": "NOTSET", "pads": [*before.tolist(), *(total - before).tolist()]}
        stated.append(call(name, "x", **explicit, **extra))
    original = trial_of(19, "float[1, 2, 8, 9] x", stated).model
    inputs = inputs_at(original.graph.input, {}, 0)
    expected = run_model(original.SerializeToString(), inputs)
    result = trial_of(19, "float[1, 2, h, 9] x", automatic).converted(kiln, f"--for={OLDEST}", "--dim=h=7:8:11")
    for name, actual in run_model(result.SerializeToString(), inputs).items():
        assert_close(actual, expected[name], name)


def test_indices_and_unpooling(kiln):
    nodes = """
        rounded = Round (x)
        y, y_columns = MaxPool <kernel_shape = [2, 3], pads = [1, 0, 0, 1], storage_order = 1> (rounded)
        y_deep, y_deep_columns = MaxPool <kernel_shape = [2, 2, 2], storage_order = 1> (volume)
        small, at = MaxPool <kernel_shape = [3, 2], strides = [2, 2]> (x)
        size = Shape (x)
        y_back = MaxUnpool <kernel_shape = [3, 2], strides = [2, 2]> (small, at, size)
        tiles, places = MaxPool <kernel_shape = [1, 2, 2], strides = [1, 2, 2]> (volume)
        y_tiles = MaxUnpool <kernel_shape = [1, 2, 2], strides = [1, 2, 2]> (tiles, places)
    """
    assert_rewritten(kiln, written(17, f"{IMAGE}, float[n, 2, 3, 4, 6] volume", nodes, **SIZES), OLDEST, "MaxUnpool")
