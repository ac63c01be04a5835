//! Padding. Its sizes come in pairs, from the last axis on.

use super::Arguments;
use crate::graph::{Op, ValueId};
use crate::torch::machine::{Machine, Outcome, require, unsupported};

operators! {
    "pad" "self pad mode=constant value=None" => |m, a| pad(m, a, a.text("mode")),
    "constant_pad_nd" "self pad value=0" => |m, a| pad(m, a, "constant"),
    "reflection_pad1d reflection_pad2d reflection_pad3d" "self pad" => |m, a| pad(m, a, "reflect"),
    "replication_pad1d replication_pad2d replication_pad3d" "self pad" => |m, a| pad(m, a, "replicate"),
    "_pad_circular" "self pad" => |m, a| pad(m, a, "circular"),
}

fn pad(m: &Machine, a: &Arguments, mode: &str) -> Outcome<ValueId> {
    let (x, sizes) = (a.this()?, a.sizes("pad")?);
    let rank = m.rank_of(x)?;
    require(sizes.len() % 2 == 0 && sizes.len() as i64 <= 2 * rank, "more sizes than axes")?;
    let pairs: Vec<_> = (0..rank).rev().zip(sizes.chunks(2)).collect();
    let mode = match mode {
        "constant" | "reflect" => mode,
        "replicate" => "edge",
        "circular" => return pairs.into_iter().try_fold(x, |x, (axis, pair)| wrap_around(m, x, axis, pair)),
        other => return unsupported(format!("the mode {other}")),
    };
    // PyTorch pads before it crops, and some runtimes do not crop at all.
    let mut pads = vec![m.int(0); 2 * rank as usize];
    for &(axis, pair) in &pairs {
        (pads[axis as usize], pads[(axis + rank) as usize]) =
            (m.with(Op::Max, pair[0], 0.0), m.with(Op::Max, pair[1], 0.0));
    }
    let filler = a.has("value").then(|| a.like("value", x)).transpose()?;
    let padded = m.op_with(Op::Pad, [x, m.vector(&pads)].into_iter().chain(filler), [("mode", mode.into())]);
    Ok(pairs.into_iter().fold(padded, |y, (axis, pair)| crop(m, y, axis, pair)))
}

fn wrap_around(m: &Machine, whole: ValueId, axis: i64, pair: &[ValueId]) -> Outcome<ValueId> {
    // Here PyTorch crops first.
    let x = crop(m, whole, axis, pair);
    let (length, [before, after]) = (m.extent(x, axis), [0, 1].map(|side| m.with(Op::Max, pair[side], 0.0)));
    // PyTorch leaves undefined what it would have to take from beyond the rest.
    let is_within = |size| m.is_at_least(length, 1) && m.is_at_least(m.sub(length, size), 0);
    require(x == whole || is_within(before) && is_within(after), "more padding than cropping leaves")?;
    let positions = m.op(Op::Range, [m.sub(length, before), m.add(m.add(length, length), after), m.int(1)]);
    Ok(m.gather(x, axis, m.op(Op::Mod, [positions, length])))
}

/// Cuts off what negative sizes ask for.
fn crop(m: &Machine, x: ValueId, axis: i64, pair: &[ValueId]) -> ValueId {
    if pair.iter().all(|&size| m.is_at_least(size, 0)) {
        return x;
    }
    let [start, end] = [0, 1].map(|side| m.with(Op::Min, pair[side], 0.0));
    m.between(x, axis, m.op(Op::Neg, [start]), m.add(m.extent(x, axis), end))
}
