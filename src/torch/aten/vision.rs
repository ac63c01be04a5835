//! The operators of torchvision's own library.

use super::Arguments;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome};

operators! {
    "torchvision.nms" "self scores iou_threshold" => suppress,
    "torchvision.roi_align" "self rois spatial_scale pooled_height pooled_width sampling_ratio aligned" => align_regions,
    "torchvision.deform_conv2d" "self weight offset mask bias stride_h stride_w pad_h pad_w dilation_h dilation_w groups offset_groups use_mask"
        => deform,
}

fn suppress(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [boxes, scores, overlap] = a.all_as(["self", "scores", "iou_threshold"], DType::F32)?;
    let operands = [
        m.unsqueeze(boxes, &[0]),
        m.unsqueeze(scores, &[0, 1]),
        m.ints(&[most_boxes(m, boxes)]),
        m.unsqueeze(overlap, &[0]),
    ];
    Ok(m.gather(m.op(Op::NonMaxSuppression, operands), 1, m.int(2)))
}

fn most_boxes(m: &Machine, boxes: ValueId) -> i64 {
    m.fact(m.extent(boxes, 0)).range.hi.value.min(i32::MAX.into()) as i64
}

/// Each region is the index of its image, and then its box.
fn align_regions(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let regions = a.tensor("rois")?;
    let attributes = [
        ("spatial_scale", a.float("spatial_scale")?.into()),
        ("output_height", a.int("pooled_height")?.into()),
        ("output_width", a.int("pooled_width")?.into()),
        ("sampling_ratio", a.int("sampling_ratio")?.max(0).into()),
        (
            "coordinate_transformation_mode",
            if a.flag("aligned")? { "half_pixel" } else { "output_half_pixel" }.into(),
        ),
    ];
    Ok(m.op_with(
        Op::RoiAlign,
        [a.this()?, m.slice(regions, 1, 1..5), m.cast(m.gather(regions, 1, m.int(0)), DType::I64)],
        attributes,
    ))
}

fn deform(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let pair = |name| Outcome::Ok(vec![a.int(&format!("{name}_h"))?, a.int(&format!("{name}_w"))?]);
    let attributes = [
        ("strides", pair("stride")?.into()),
        ("pads", pair("pad")?.repeat(2).into()),
        ("dilations", pair("dilation")?.into()),
        ("group", a.int("groups")?.into()),
        ("offset_group", a.int("offset_groups")?.into()),
    ];
    let mask = a.flag("use_mask")?.then(|| a.tensor("mask")).transpose()?;
    let x = a.this()?;
    Ok(m.op_with(
        Op::DeformConv,
        [x, a.tensor("weight")?, a.tensor("offset")?, a.tensor("bias")?].into_iter().chain(mask),
        attributes,
    ))
}
