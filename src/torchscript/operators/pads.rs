//! Padding. Its sizes come in pairs, from the last axis on.

use super::Arguments;
use crate::graph::{Op, ValueId};
use crate::torchscript::machine::{Machine, Outcome, require, unsupported};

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
        "circular" => return Ok(pairs.into_iter().fold(x, |x, (axis, pair)| wrap_around(m, x, axis, pair))),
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
    let crop = |y, (axis, pair): (i64, &[ValueId])| {
        let [start, end] = [0, 1].map(|side| m.with(Op::Min, pair[side], 0.0));
        m.between(y, axis, m.op(Op::Neg, [start]), m.add(m.extent(y, axis), end))
    };
    Ok(pairs
        .into_iter()
        .filter(|(_, pair)| !pair.iter().all(|&size| m.is_at_least(size, 0)))
        .fold(padded, crop))
}

fn wrap_around(m: &Machine, x: ValueId, axis: i64, pair: &[ValueId]) -> ValueId {
    let length = m.extent(x, axis);
    let positions =
        m.op(Op::Range, [m.sub(length, pair[0]), m.add(m.add(length, length), pair[1]), m.int(1)]);
    m.gather(x, axis, m.op(Op::Mod, [positions, length]))
}
