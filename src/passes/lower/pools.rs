//! With `ceil_mode`, a pool's last window may start in the padding. PyTorch, ONNX Runtime and
//! opset 22 drop that window, and TensorRT keeps it.

use super::Lowered;
use crate::analysis::Builder;
use crate::graph::{Attribute, Node, Op};
use crate::passes::Abilities;

/// Rounds down instead, with as much padding as the windows that start inside need.
pub fn pad_for_ceil_mode(_: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let axes = affected_axes(node, target)?;
    let is_dilated = node.ints("dilations").is_some_and(|steps| steps.iter().any(|&step| step != 1));
    if is_dilated || node.flag("count_include_pad") {
        return None;
    }
    let after = axes.iter().map(|axis| (axis.after + axis.stride - 1).min(axis.reach - 1));
    let pads = axes.iter().map(|axis| axis.before).chain(after).collect();
    Some(Lowered::Node(
        node.clone().without("ceil_mode").without("auto_pad").with("pads", Attribute::Ints(pads)),
    ))
}

/// Analysis only knows a size if it is the same with and without that window.
pub fn may_gain_a_window(b: &Builder, node: &Node, target: &Abilities) -> bool {
    let is_known = |axis| node.output(0).is_some_and(|y| b.known_size(y, axis as i64 + 2).is_some());
    let is_at_risk = |(index, axis): (usize, &Axis)| axis.may_start_outside() && !is_known(index);
    affected_axes(node, target).is_some_and(|axes| axes.iter().enumerate().any(is_at_risk))
}

struct Axis {
    reach: i64,
    stride: i64,
    before: i64,
    after: i64,
}

impl Axis {
    fn may_start_outside(&self) -> bool {
        self.stride + self.after > self.reach
    }
}

/// All spatial axes, if the last window may start in the padding on any of them.
fn affected_axes(node: &Node, target: &Abilities) -> Option<Vec<Axis>> {
    let rounds_up =
        node.flag("ceil_mode") && !node.string("auto_pad").unwrap_or_default().starts_with("SAME");
    let is_pool = matches!(node.op, Op::AveragePool | Op::LpPool | Op::MaxPool);
    let kernel =
        node.ints("kernel_shape").filter(|_| is_pool && rounds_up && !target.follows_the_standard)?;
    let setting = |name, index: usize, default| {
        node.ints(name).and_then(|list| list.get(index).copied()).unwrap_or(default)
    };
    let axis = |(index, size): (usize, &i64)| Axis {
        reach: (size - 1) * setting("dilations", index, 1) + 1,
        stride: setting("strides", index, 1),
        before: setting("pads", index, 0),
        after: setting("pads", index + kernel.len(), 0),
    };
    Some(kernel.iter().enumerate().map(axis).collect::<Vec<_>>())
        .filter(|axes| axes.iter().any(Axis::may_start_outside))
}
