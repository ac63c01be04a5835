//! Operators on images and signals: pools, resampling, padding and spectra.

use super::vocabulary::*;
use crate::analysis::Analysis;
use crate::graph::Node;

const ACROSS_PIXELS: &str = "align_corners asymmetric half_pixel pytorch_half_pixel tf_half_pixel_for_nn";
const ROI_ALIGN: &str =
    "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale";

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (&[AveragePool], Reads("auto_pad ceil_mode count_include_pad kernel_shape pads strides"))),
    Row(from(10, 4).and_rtx(), Measured, (&[BlackmanWindow, HannWindow], Reads("periodic"))),
    Row(from(11, 2), Read, (&[DFT], Reads("inverse onesided"))),
    Row(from(10, 1), Read, (&[DeformConv], Reads("dilations group kernel_shape offset_group pads strides"))),
    Row(ALL, Measured, (&[DepthToSpace], Reads("blocksize mode"))),
    Row(ALL, Measured, (&[GlobalLpPool], Reads("p"))),
    Row(ALL, Measured, (&[GridSample], Reads("align_corners mode padding_mode"))),
    Row(from(10, 4).and_rtx(), Measured, (&[HammingWindow], Reads("alpha beta periodic"))),
    // Later parsers read `ceil_mode`, but multiply the mean of a cut-off window by the size of a whole one.
    Row(ALL, Measured, (&[LpPool], Reads("auto_pad kernel_shape p pads strides"))),
    Row(ALL, Measured, (&[MaxPool], Reads("auto_pad ceil_mode kernel_shape pads storage_order strides"))),
    Row(ALL, Measured, (&[Pad], Reads("mode"))),
    Row(ALL, Measured, (&[Pad], Values("mode", "constant edge reflect"))),
    Row(AFTER_8, Measured, (&[Pad], Values("mode", "wrap"))),
    Row(ALL, Measured, (&[Resize], Reads("coordinate_transformation_mode mode nearest_mode"))),
    Row(ALL, Measured, (&[Resize], Reads("cubic_coeff_a exclude_outside extrapolation_value"))),
    Row(ALL, Measured, (&[Resize], Values("coordinate_transformation_mode", ACROSS_PIXELS))),
    // The parser of 8.6 aborts on it, unless it finds a library that the wheels lack.
    Row(until(8, 5), Read, (&[RoiAlign], Reads(ROI_ALIGN))),
    Row(from(10, 0), Read, (&[RoiAlign], Reads(ROI_ALIGN))),
    Row(from(10, 5).and_rtx(), Measured, (&[STFT], Reads("onesided"))),
    Row(ALL, Measured, (&[SpaceToDepth], Reads("blocksize"))),
    Row(until(10, 3), Read, (&[Pad], Only(Operands(3)))),
    Row(until(10, 3), Read, (&[Pad], Only(Never(CROPS)))),
    Row(AFTER_8, Read, (&[Pad], Only(Never(WRAPS_AND_CROPS)))),
    Row(ALL, Measured, (&[AveragePool, LpPool, MaxPool], Only(Never(HUGE_WINDOW)))),
    Row(ALL, Measured, (&[LpPool], Only(Ranks(4, 5)))),
    Row(ALL, Measured, (&[LpPool], Only(Never(HIGHER_POWER)))),
    Row(ALL, Measured, (&[STFT], Only(Limit::Constant(1)))),
    Row(ALL, Measured, (&[STFT], Only(Limit::Constant(2)))),
    Row(ALL, Measured, (&[STFT], Only(Never(COMPLEX_SIGNAL)))),
    Row(ALL, Measured, (&[Resize], Only(Never(OUTER_AXES)))),
    Row(ALL, Measured, (&[Resize], Only(Never(SHIFTED_PIXELS)))),
    Row(ALL, Measured, (&[GridSample], Only(Types(NO_INTEGERS)))),
    Row(AFTER_8, Measured, (&[GridSample], Only(Never(GRID_OF_OTHER_TYPE)))),
    Row(ALL, Measured, (&[DepthToSpace, GridSample, Resize, SpaceToDepth], Only(Types(all_but(&[Bool]))))),
    Row(between((10, 5), (10, 15)).and_rtx_until(1, 5), Measured, (&[STFT], Only(Types(NO_HALVES)))),
    // The parser gives a signal a second axis, but no offsets along it.
    Row(ALL, Read, (&[DeformConv], Only(Ranks(4, 4)))),
    Row(ALL, Read, (&[DeformConv], Only(Types(all_but(&[BF16]))))),
    Row(ALL, Read, (&[DeformConv], Only(Never(UNEVEN_PADS)))),
    Row(ALL, Read, (&[DeformConv], Only(Never(MASK_WITHOUT_BIAS)))),
    Row(ALL, Measured, (&[GridSample], Only(Ranks(4, 5)))),
    Row(until(11, 1).and_rtx_until(1, 5), Measured, (&[GridSample], Only(Ranks(4, 4)))),
];

const CROPS: Form = Form { words: "with negative pads", matches: |node, analysis, _| crops(node, analysis) };

/// The parser wraps around the whole axis, and the standard around what is left of it.
const WRAPS_AND_CROPS: Form = Form {
    words: "that both wraps and crops",
    matches: |node, analysis, _| node.string("mode") == Some("wrap") && crops(node, analysis),
};

const HUGE_WINDOW: Form = Form {
    words: "with a window of 100,000 elements or more, or 100,000,000 in a volume",
    matches: |node, _, _| {
        let sides = node.ints("kernel_shape").unwrap_or_default();
        sides.iter().map(|&side| side as f64).product::<f64>() >= if sides.len() < 3 { 1e5 } else { 1e8 }
    },
};

const HIGHER_POWER: Form =
    Form { words: "with a p other than 1 or 2", matches: |node, _, _| !matches!(node.int("p"), Some(1 | 2)) };

const COMPLEX_SIGNAL: Form = Form {
    words: "of a complex signal",
    matches: |node, analysis, _| {
        let shape = node.input(0).and_then(|signal| analysis.fact(signal).shape.as_deref());
        matches!(shape, Some([_, _, parts]) if parts.known() == Some(2))
    },
};

const OUTER_AXES: Form = Form {
    words: "that interpolates before the last three axes, or the last two if cubic",
    matches: |node, analysis, _| interpolates_outer_axes(node, analysis) == Some(true),
};

/// The parser takes this mode for `half_pixel` that rounds up, which only one rounding makes it.
const SHIFTED_PIXELS: Form = Form {
    words: "with tf_half_pixel_for_nn, unless nearest with round_prefer_floor",
    matches: |node, _, _| {
        let is = |name, word| node.string(name) == Some(word);
        is("coordinate_transformation_mode", "tf_half_pixel_for_nn")
            && !(is("mode", "nearest") && is("nearest_mode", "round_prefer_floor"))
    },
};

const GRID_OF_OTHER_TYPE: Form = Form {
    words: "whose grid has another type than its data",
    matches: |node, analysis, _| {
        let dtype = |index| analysis.fact(node.input(index)?).dtype;
        dtype(0).zip(dtype(1)).is_some_and(|(data, grid)| data != grid)
    },
};

const UNEVEN_PADS: Form = Form {
    words: "with other pads after an axis than before it",
    matches: |node, _, _| {
        node.ints("pads").is_some_and(|pads| pads[..pads.len() / 2] != pads[pads.len() / 2..])
    },
};

const MASK_WITHOUT_BIAS: Form = Form {
    words: "with a mask and no bias",
    matches: |node, _, _| node.input(3).is_none() && node.input(4).is_some(),
};

/// Pads that are computed count too, if folding will make a constant of them.
fn crops(pad: &Node, analysis: &Analysis) -> bool {
    let amounts = pad.input(1).and_then(|amounts| analysis.fact(amounts).ints());
    amounts.is_some_and(|amounts| amounts.iter().any(|&amount| amount < 0))
}

fn interpolates_outer_axes(node: &Node, analysis: &Analysis) -> Option<bool> {
    let inner = match node.string("mode")? {
        "linear" => 3,
        "cubic" => 2,
        _ => return None,
    };
    let (from, to) =
        (analysis.fact(node.input(0)?).shape.as_ref()?, analysis.fact(node.output(0)?).shape.as_ref()?);
    let scales =
        node.input(2).and_then(|scales| analysis.fact(scales).elements.as_deref()).unwrap_or_default();
    let mut outer_scales = scales.iter().rev().skip(inner).filter_map(|scale| scale.float()?.exact());
    let mut outer = from.iter().zip(to).rev().skip(inner);
    Some(outer_scales.any(|scale| scale != 1.0) || outer.any(|(from, to)| !to.sub(from).range().contains(0)))
}
