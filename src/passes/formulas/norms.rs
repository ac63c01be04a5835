//! Normalizations as means and square roots. As the standard has it, those are taken in FLOAT32.

use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;

pub fn layer(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (x, axes) = (node.input(0)?, trailing_axes(b, node)?);
    let (mean, centred) = centre(b, widened(b, x), &axes);
    let deviation = root_of_mean_square(b, node, centred, &axes)?;
    let scaled = b.op(Op::Mul, [b.cast(b.op(Op::Div, [centred, deviation]), b.dtype(x)?), node.input(1)?]);
    let y = node.input(2).map_or(scaled, |bias| b.op(Op::Add, [scaled, bias]));
    let statistics = [mean, b.op(Op::Reciprocal, [deviation])].map(|value| b.cast(value, DType::F32));
    Some([&[y][..], &statistics].concat())
}

pub fn root_mean_square(b: &Builder, node: &Node) -> Option<ValueId> {
    let (x, scale, axes) = (widened(b, node.input(0)?), node.input(1)?, trailing_axes(b, node)?);
    let unit = b.op(Op::Div, [x, root_of_mean_square(b, node, x, &axes)?]);
    Some(b.op(Op::Mul, [b.cast(unit, b.dtype(scale)?), scale]))
}

pub fn group(b: &Builder, node: &Node) -> Option<ValueId> {
    let (x, groups) = (node.input(0)?, node.int("num_groups")?);
    let (_, centred) = centre(b, b.reshape(widened(b, x), &[0, groups, -1]), &[2]);
    let unit = b.cast(b.op(Op::Div, [centred, root_of_mean_square(b, node, centred, &[2])?]), b.dtype(x)?);
    scaled_along_axis_1(b, node, b.op(Op::Reshape, [unit, b.op(Op::Shape, [x])]))
}

pub fn instance(b: &Builder, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let axes: Vec<_> = (2..b.rank(x).filter(|&rank| rank > 2)?).collect();
    let (_, centred) = centre(b, widened(b, x), &axes);
    let unit = b.op(Op::Div, [centred, root_of_mean_square(b, node, centred, &axes)?]);
    scaled_along_axis_1(b, node, b.cast(unit, b.dtype(x)?))
}

/// Normalizes by the batch's own statistics, and also gives the running ones that they update.
pub fn batch_in_training(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let x = node.input(0).filter(|_| node.flag("training_mode"))?;
    let axes: Vec<_> = (0..b.rank(x)?).filter(|&axis| axis != 1).collect();
    let (mean, centred) = centre(b, widened(b, x), &axes);
    let unit = b.op(Op::Div, [centred, root_of_mean_square(b, node, centred, &axes)?]);
    let variance = b.reduce(Op::ReduceMean, b.op(Op::Mul, [centred, centred]), &axes, true);
    let momentum = node.float("momentum").map_or(0.9, f64::from);
    let updated = |running: ValueId, current| {
        let dtype = b.dtype(running)?;
        let share = |id, share| b.op(Op::Mul, [id, b.number(dtype, share)]);
        let current = b.cast(b.reshape(current, &[-1]), dtype);
        Some(b.op(Op::Add, [share(running, momentum), share(current, 1.0 - momentum)]))
    };
    let y = scaled_along_axis_1(b, node, b.cast(unit, b.dtype(x)?))?;
    Some(vec![y, updated(node.input(3)?, mean)?, updated(node.input(4)?, variance)?])
}

fn scaled_along_axis_1(b: &Builder, node: &Node, y: ValueId) -> Option<ValueId> {
    let shape = [&[-1][..], &vec![1; usize::try_from(b.rank(y)? - 2).ok()?]].concat();
    let [scale, bias] = [node.input(1)?, node.input(2)?].map(|vector| b.reshape(vector, &shape));
    Some(b.op(Op::Add, [b.op(Op::Mul, [y, scale]), bias]))
}

/// Counted from the end, which needs no rank.
fn trailing_axes(b: &Builder, node: &Node) -> Option<Vec<i64>> {
    let first = match node.int("axis")? {
        negative @ ..0 => negative,
        axis => {
            let rank = b.rank(node.input(0)?)?;
            axis_index(axis, rank as usize)? as i64 - rank
        }
    };
    Some((first.max(-64)..0).collect())
}

fn widened(b: &Builder, x: ValueId) -> ValueId {
    if b.dtype(x) == Some(DType::F64) { x } else { b.cast(x, DType::F32) }
}

fn centre(b: &Builder, x: ValueId, axes: &[i64]) -> (ValueId, ValueId) {
    let mean = b.reduce(Op::ReduceMean, x, axes, true);
    (mean, b.op(Op::Sub, [x, mean]))
}

fn root_of_mean_square(b: &Builder, node: &Node, x: ValueId, axes: &[i64]) -> Option<ValueId> {
    let (dtype, epsilon) = (b.dtype(x)?, node.float("epsilon")?);
    let power = b.reduce(Op::ReduceMean, b.op(Op::Pow, [x, b.number(dtype, 2.0)]), axes, true);
    Some(b.op(Op::Sqrt, [b.op(Op::Add, [power, b.number(dtype, epsilon.into())])]))
}
