//! The pools that a target lacks, or lacks in some form.

mod slices;

pub use slices::{average_pool, max_pool};

use super::Math;
use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::lower::windows::{Axis, explicit_axes, window_axes};

/// A window that is too large as a whole, as a pool along each of its sides in turn.
pub fn by_axis(m: &Math, node: &Node) -> Option<ValueId> {
    let axes = window_axes(node)?;
    if node.output(1).is_some() || axes.iter().filter(|axis| axis.side > 1).count() < 2 {
        return None;
    }
    let pool_along = |x, index: usize| {
        let mut pool =
            Node { attributes: node.attributes.clone(), ..Node::new(node.op, [x], m.value("pooled")) };
        for (name, idle) in [("dilations", 1), ("kernel_shape", 1), ("pads", 0), ("strides", 1)] {
            let Some(values) = node.ints(name) else { continue };
            let only_own = |(at, &value): (usize, &i64)| if at % axes.len() == index { value } else { idle };
            pool = pool.with(name, values.iter().enumerate().map(only_own).collect::<Vec<_>>().into());
        }
        let pooled = pool.output(0);
        m.push(pool);
        pooled
    };
    (0..axes.len()).try_fold(node.input(0)?, pool_along)
}

/// The root of a sum of powers, where an AveragePool does the sum.
pub fn lp_pool(m: &Math, node: &Node) -> Option<ValueId> {
    let (x, p) = (node.input(0)?, node.int("p").filter(|&p| p > 0)?);
    let (dtype, magnitudes) = (m.float_type(x)?, m.op(Op::Abs, [m.as_float(x)]));
    let powers = if p == 2 { m.mul(magnitudes, magnitudes) } else { m.apply(Op::Pow, magnitudes, p) };
    let sum = match node.op {
        Op::GlobalLpPool => {
            m.reduce(Op::ReduceSum, powers, &(2..m.rank(x)?.max(3)).collect::<Vec<_>>(), true)
        }
        _ => {
            let window = ["dilations", "kernel_shape", "strides"]
                .into_iter()
                .filter_map(|name| Some((name, node.attributes.get(name)?.clone())));
            let mean = m.op_with(Op::AveragePool, [m.pad(powers, 2, &padding(m, node)?, None)?], window);
            m.mul(mean, node.ints("kernel_shape")?.iter().map(|&side| side as f64).product::<f64>())
        }
    };
    Some(m.cast(if p == 2 { m.op(Op::Sqrt, [sum]) } else { m.apply(Op::Pow, sum, 1.0 / p as f64) }, dtype))
}

/// The indices count through the whole result.
pub fn unpool(m: &Math, node: &Node) -> Option<ValueId> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let sizes = match node.input(2) {
        Some(shape) => m.elements(shape)?,
        None => unpooled_sizes(m, node)?,
    };
    let indices = if m.fact(indices).range.fits(DType::I32) { m.as_index(indices) } else { indices };
    let count = m.product(&m.extents(x)?);
    let [indices, values] = [indices, x].map(|id| m.reshape_to(id, &[count]));
    let zeros = m.op(Op::Expand, [m.number(m.float_type(x)?, 0.0), m.vector(&[m.product(&sizes)])]);
    Some(m.reshape_to(m.op(Op::ScatterElements, [zeros, indices, values]), &sizes))
}

fn unpooled_sizes(m: &Math, node: &Node) -> Option<Vec<ValueId>> {
    let (mut sizes, axes) = (m.extents(node.input(0)?)?, window_axes(node)?);
    for (size, axis) in sizes.get_mut(2..).filter(|sizes| sizes.len() == axes.len())?.iter_mut().zip(axes) {
        *size = m.add(m.mul(*size, axis.stride), axis.side - axis.stride - axis.before - axis.after);
    }
    Some(sizes)
}

/// Before and after each spatial axis, the padding that gives the same windows without `auto_pad` and `ceil_mode`.
fn padding(m: &Math, node: &Node) -> Option<Vec<[ValueId; 2]>> {
    let (x, axes) = (node.input(0)?, window_axes(node)?);
    if m.rank(x)? != axes.len() as i64 + 2 {
        return None;
    }
    if let Some(axes) = explicit_axes(node) {
        return Some(axes.iter().map(|axis| [m.int(axis.before), m.int(axis.after)]).collect());
    }
    let is_lower = node.string("auto_pad")? == "SAME_LOWER";
    let amounts = |(along, axis): (i64, &Axis)| {
        let size = m.extent(x, along);
        let last_start = m.mul(m.sub(m.ceil_div(size, axis.stride), 1), axis.stride);
        let total = m.max(m.sub(m.add(last_start, axis.reach()), size), 0);
        let before = m.div(m.add(total, i64::from(is_lower)), 2);
        [before, m.sub(total, before)]
    };
    Some((2..).zip(&axes).map(amounts).collect())
}
