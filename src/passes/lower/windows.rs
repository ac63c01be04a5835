//! Pools and convolutions whose padding a target works out differently from the standard.

use crate::analysis::Analysis;
use crate::graph::{Attribute, Node, Op};
use crate::rewrite::{Context, Rewrite};

/// With `ceil_mode`, a pool's last window may start in the padding. PyTorch, ONNX Runtime and opset 22
/// drop that window. This rounds down instead, with as much padding as the other windows need.
pub fn pad_for_ceil_mode(b: &Context, node: &Node) -> Option<Rewrite> {
    let (stated, axes) = (axes_in_ceil_mode(node)?, explicit_axes(node)?);
    if !stated.iter().any(Axis::may_start_outside) || axes.iter().any(|axis| axis.dilation != 1) {
        return None;
    }
    let plain = node.clone().without("ceil_mode").without("auto_pad");
    if !node.flag("count_include_pad") {
        let pads = axes.iter().map(|axis| axis.before).chain(axes.iter().map(|axis| axis.after)).collect();
        return Some(plain.with("pads", Attribute::Ints(pads)).into());
    }
    // The stated padding counts toward the mean and the rest does not, so the former becomes data.
    let before = [0, 0].into_iter().chain(stated.iter().map(|axis| axis.before));
    let counted: Vec<_> = before.chain([0, 0]).chain(stated.iter().map(|axis| axis.after)).collect();
    let further = axes.iter().zip(&stated).map(|(axis, stated)| axis.after - stated.after);
    let pads: Vec<_> = stated.iter().map(|_| 0).chain(further).collect();
    if pads.iter().any(|&pad| pad < 0) {
        return None;
    }
    let padded = b.op(Op::Pad, [node.input(0)?, b.ints(&counted)]);
    Some(plain.with_input(0, padded).without("count_include_pad").with("pads", pads.into()).into())
}

/// Analysis only knows a size if it is the same with and without that window.
pub fn may_gain_a_window(node: &Node, analysis: &Analysis) -> bool {
    let size = |axis: usize| analysis.fact(node.output(0)?).shape.as_ref()?.get(axis + 2)?.known();
    let is_at_risk = |(index, axis): (usize, &Axis)| axis.may_start_outside() && size(index).is_none();
    axes_in_ceil_mode(node).is_some_and(|axes| axes.iter().enumerate().any(is_at_risk))
}

pub fn lp_pool_of_magnitudes(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    if node.int("p")? % 2 == 0 || b.made_by(x, Op::Abs).is_some() {
        return None;
    }
    Some(node.clone().with_input(0, b.op(Op::Abs, [x])).into())
}

/// States the padding of a ConvTranspose that leaves it to `output_shape` or to VALID.
pub fn transposed_padding(b: &Context, node: &Node) -> Option<Rewrite> {
    let auto_pad = node.string("auto_pad")?;
    let Some(wanted) = node.ints("output_shape") else {
        let is_affected = auto_pad == "VALID" && node.ints("output_padding").is_some();
        return is_affected.then(|| node.clone().without("auto_pad").without("pads").into());
    };
    let axes = window_axes(node)?;
    let wanted = wanted.get(wanted.len().checked_sub(axes.len())?..)?;
    let (mut before, mut after, mut extra) = (vec![], vec![], vec![]);
    for (index, (axis, wanted)) in axes.iter().zip(wanted).enumerate() {
        let given = setting(node, "output_padding", index, 0);
        let size = b.known_size(node.input(0)?, index as i64 + 2)?;
        let surplus =
            (size - 1).checked_mul(axis.stride)?.checked_add(axis.reach() + given)?.checked_sub(*wanted)?;
        let total = surplus.max(0);
        let first = if auto_pad == "SAME_UPPER" { total / 2 } else { total - total / 2 };
        before.push(first);
        after.push(total - first);
        extra.push(given + total - surplus);
    }
    let plain = node.clone().without("auto_pad").without("output_shape");
    Some(plain.with("pads", [before, after].concat().into()).with("output_padding", extra.into()).into())
}

/// The window along one spatial axis.
pub struct Axis {
    pub side: i64,
    pub dilation: i64,
    pub stride: i64,
    pub before: i64,
    pub after: i64,
}

impl Axis {
    /// The side once dilated.
    pub fn reach(&self) -> i64 {
        (self.side - 1) * self.dilation + 1
    }

    fn may_start_outside(&self) -> bool {
        self.stride + self.after > self.reach()
    }
}

/// A pool's axes, with the padding that gives the same windows without `ceil_mode`. `None` if that
/// padding depends on the sizes.
pub fn explicit_axes(node: &Node) -> Option<Vec<Axis>> {
    if node.string("auto_pad")?.starts_with("SAME") {
        return None;
    }
    let mut axes = window_axes(node)?;
    for axis in axes.iter_mut().filter(|_| node.flag("ceil_mode")) {
        axis.after = (axis.after + axis.stride - 1).min(axis.reach() - 1);
    }
    Some(axes)
}

fn axes_in_ceil_mode(node: &Node) -> Option<Vec<Axis>> {
    if !node.flag("ceil_mode") || node.string("auto_pad")?.starts_with("SAME") {
        return None;
    }
    window_axes(node)
}

pub fn window_axes(node: &Node) -> Option<Vec<Axis>> {
    Some(axes_of_kernel(node, node.ints("kernel_shape")?))
}

/// For a node whose kernel is not an attribute.
pub fn axes_of_kernel(node: &Node, kernel: &[i64]) -> Vec<Axis> {
    let axis = |(index, &side): (usize, &i64)| Axis {
        side,
        dilation: setting(node, "dilations", index, 1),
        stride: setting(node, "strides", index, 1),
        before: setting(node, "pads", index, 0),
        after: setting(node, "pads", index + kernel.len(), 0),
    };
    kernel.iter().enumerate().map(axis).collect()
}

fn setting(node: &Node, name: &str, index: usize, default: i64) -> i64 {
    node.ints(name).and_then(|list| list.get(index).copied()).unwrap_or(default)
}
