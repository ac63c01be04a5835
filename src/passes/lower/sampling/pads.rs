//! Padding that wraps around or crops, and CenterCropPad.

use super::Math;
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axes_or_all;

/// What is cropped does not come round again.
pub fn wrap(m: &Math, node: &Node) -> Option<ValueId> {
    if node.string("mode")? != "wrap" {
        return None;
    }
    let mut x = node.input(0)?;
    for (axis, [before, after]) in (0..).zip(amounts(m, node)?) {
        if m.known(before) == Some(0) && m.known(after) == Some(0) {
            continue;
        }
        let size = m.extent(x, axis);
        let [cut_before, cut_after] = [before, after].map(|amount| m.min(amount, 0));
        let period = m.as_index(m.max(m.add(m.add(size, cut_before), cut_after), 1));
        let places = m.sub(m.places(m.add(m.add(size, before), after)), m.as_index(m.max(before, 0)));
        x = m.gather(x, axis, m.sub(m.apply(Op::Mod, places, period), m.as_index(cut_before)));
    }
    Some(x)
}

/// A Pad with negative amounts, as one without and a Slice.
pub fn crop(m: &Math, node: &Node) -> Option<ValueId> {
    let known = |pair: [ValueId; 2]| Some([m.known(pair[0])?, m.known(pair[1])?]);
    let amounts: Vec<_> = amounts(m, node)?.into_iter().map(known).collect::<Option<_>>()?;
    if amounts.iter().flatten().all(|&amount| amount >= 0) {
        return None;
    }
    let pad = |x| {
        let added: Vec<_> = amounts.iter().map(|pair| pair.map(|amount| m.int(amount.max(0)))).collect();
        let operands = [x, m.pads(&added)].into_iter().chain(node.input(2));
        m.op_with(Op::Pad, operands, node.attributes.get("mode").map(|mode| ("mode", mode.clone())))
    };
    let cut = |x| {
        let cropped = (0..).zip(&amounts).filter(|(_, pair)| pair.iter().any(|&amount| amount < 0));
        cropped.fold(x, |x, (axis, &[before, after])| {
            m.between(x, axis, m.int(before.min(0).saturating_neg()), m.add(m.extent(x, axis), after.min(0)))
        })
    };
    // One side may crop into the constant that the other adds. The other modes only see what is left.
    let x = node.input(0)?;
    Some(if node.string("mode")? == "constant" { cut(pad(x)) } else { pad(cut(x)) })
}

pub fn center(m: &Math, node: &Node) -> Option<ValueId> {
    let (mut x, wanted) = (node.input(0)?, m.elements(m.cast(node.input(1)?, DType::I64))?);
    let rank = m.rank(x)? as usize;
    let axes = axes_or_all(node.ints("axes"), rank).filter(|axes| axes.len() == wanted.len())?;
    let mut amounts = vec![[m.int(0); 2]; rank];
    for (axis, wanted) in axes.into_iter().zip(wanted) {
        let size = m.extent(x, axis as i64);
        let kept = m.min(size, wanted);
        let (start, missing) = (m.div(m.sub(size, kept), 2), m.sub(wanted, kept));
        x = m.between(x, axis as i64, start, m.add(start, kept));
        let before = m.div(missing, 2);
        amounts[axis] = [before, m.sub(missing, before)];
    }
    m.pad(x, 0, &amounts, None)
}

/// What a Pad adds before and after each axis of its input.
fn amounts(m: &Math, node: &Node) -> Option<Vec<[ValueId; 2]>> {
    let (rank, pads) = (m.rank(node.input(0)?)? as usize, m.elements(node.input(1)?)?);
    let named = node.input(3).map_or(Some(None), |axes| m.fact(axes).ints().map(Some))?;
    let axes = axes_or_all(named.as_deref(), rank).filter(|axes| 2 * axes.len() == pads.len())?;
    let mut amounts = vec![[m.int(0); 2]; rank];
    for (index, &axis) in axes.iter().enumerate() {
        amounts[axis] = [pads[index], pads[index + axes.len()]];
    }
    Some(amounts)
}
