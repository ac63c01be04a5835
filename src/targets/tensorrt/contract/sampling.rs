//! Operators on images and signals: pools, resampling, padding and spectra.

use super::vocabulary::*;

const ACROSS_PIXELS: &str = "align_corners asymmetric half_pixel pytorch_half_pixel tf_half_pixel_for_nn";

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
    Row(ALL, Measured, (&[LpPool], Reads("auto_pad kernel_shape p pads strides"))),
    Row(AFTER_8, Measured, (&[LpPool], Reads("ceil_mode"))),
    Row(ALL, Measured, (&[MaxPool], Reads("auto_pad ceil_mode kernel_shape pads storage_order strides"))),
    Row(ALL, Measured, (&[Pad], Reads("mode"))),
    Row(ALL, Measured, (&[Pad], Values("mode", "constant edge reflect"))),
    Row(AFTER_8, Measured, (&[Pad], Values("mode", "wrap"))),
    Row(ALL, Measured, (&[Resize], Reads("coordinate_transformation_mode mode nearest_mode"))),
    Row(ALL, Measured, (&[Resize], Reads("cubic_coeff_a exclude_outside extrapolation_value"))),
    Row(ALL, Measured, (&[Resize], Values("coordinate_transformation_mode", ACROSS_PIXELS))),
    Row(TENSORRT, Read, (&[RoiAlign], Reads("coordinate_transformation_mode mode output_height output_width"))),
    Row(TENSORRT, Read, (&[RoiAlign], Reads("sampling_ratio spatial_scale"))),
    Row(from(10, 5).and_rtx(), Measured, (&[STFT], Reads("onesided"))),
    Row(ALL, Measured, (&[SpaceToDepth], Reads("blocksize"))),
    Row(until(10, 3), Read, (&[Pad], Only(Operands(3)))),
    Row(until(10, 3), Read, (&[Pad], Only(Within(1, 0, i64::MAX)))),
    Row(ALL, Measured, (&[STFT], Only(Limit::Constant(1)))),
    Row(RTX, Measured, (&[Resize], Only(Types(all_but(&[I32]))))),
    Row(ALL, Measured, (&[DepthToSpace, GridSample, Resize, SpaceToDepth], Only(Types(all_but(&[Bool]))))),
    Row(between((10, 5), (10, 15)).and_rtx_until(1, 5), Measured, (&[STFT], Only(Types(NO_HALVES)))),
    Row(ALL, Measured, (&[DeformConv], Only(Ranks(3, 4)))),
    Row(ALL, Measured, (&[GridSample], Only(Ranks(4, 5)))),
    Row(until(11, 1).and_rtx_until(1, 5), Measured, (&[GridSample], Only(Ranks(4, 4)))),
];
