//! Col2Im, one axis at a time: each pixel gathers from the few blocks that cover it, and sums those.
//!
//! A ConvTranspose with one-hot kernels would multiply mostly by 0, and so make NaN of infinities.

use super::Math;
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::MAX_WINDOW;
use crate::passes::lower::windows::{Axis, axes_of_kernel};

pub fn as_gather(m: &Math, node: &Node) -> Option<ValueId> {
    let (x, sizes, block) = (node.input(0)?, m.elements(node.input(1)?)?, m.fact(node.input(2)?).ints()?);
    let is_side = |side: &i64| (1..=MAX_WINDOW).contains(side);
    if m.rank(x)? != 3
        || m.dtype(x)? == DType::Bool
        || sizes.len() != block.len()
        || !block.iter().all(is_side)
    {
        return None;
    }
    let axes = axes_of_kernel(node, &block);
    if axes.iter().any(|axis| axis.reach() > MAX_WINDOW || axis.before < 0) {
        return None;
    }
    let sides: Vec<_> = block.iter().map(|&side| m.int(side)).collect();
    let blocks: Vec<_> = axes.iter().zip(&sizes).map(|(axis, &size)| block_count(m, axis, size)).collect();
    let outer = [m.extent(x, 0), m.div(m.extent(x, 1), m.product(&sides))];

    // Each axis of the image becomes one that runs over the places in a block, and within that the blocks.
    let count = axes.len() as i64;
    let order: Vec<_> =
        [0, 1].into_iter().chain((2..count + 2).flat_map(|axis| [axis, axis + count])).collect();
    let paired = m.transpose(m.reshape_to(x, &[&outer[..], &sides, &blocks].concat()), &order);
    let merged: Vec<_> = sides.iter().zip(&blocks).map(|(&side, &blocks)| m.mul(side, blocks)).collect();
    let mut image = m.reshape_to(paired, &[&outer[..], &merged].concat());

    image = m.pad(image, 2, &vec![[m.int(0), m.int(1)]; axes.len()], None)?;
    for (index, axis) in axes.iter().enumerate() {
        let along = index as i64 + 2;
        let terms = m.gather(image, along, sources(m, axis, sizes[index], blocks[index]));
        image = m.reduce(Op::ReduceSum, terms, &[along], false);
    }
    Some(image)
}

fn block_count(m: &Math, axis: &Axis, size: ValueId) -> ValueId {
    m.add(m.div(m.add(size, axis.before + axis.after - axis.reach()), axis.stride), 1)
}

/// A column for each pixel, with the places of its terms on the merged axis. The zero at the end of that
/// axis fills the columns up.
fn sources(m: &Math, axis: &Axis, size: ValueId, blocks: ValueId) -> ValueId {
    let (pixels, blocks) = (m.add(m.places(size), axis.before), m.as_index(blocks));
    let terms = |count| m.trailing(m.places(m.int(count)), 1);
    // Without dilations, all blocks within reach cover the pixel, and they are fewer than a block's places.
    let (block, place) = if axis.dilation == 1 {
        let block = m.sub(m.div(pixels, axis.stride), terms((axis.side + axis.stride - 1) / axis.stride));
        (block, m.sub(pixels, m.mul(block, axis.stride)))
    } else {
        let place = terms(axis.side);
        (m.div(m.sub(pixels, m.mul(place, axis.dilation)), axis.stride), place)
    };
    let reached = m.add(m.mul(block, axis.stride), m.mul(place, axis.dilation));
    let excesses = [
        m.subtract_from(0.0, block),
        m.sub(block, m.sub(blocks, 1)),
        m.sub(place, axis.side - 1),
        m.sub(reached, pixels),
        m.sub(pixels, reached),
    ];
    let is_absent = m.apply(Op::Greater, m.op(Op::Max, excesses), 0);
    m.op(Op::Where, [is_absent, m.mul(blocks, axis.side), m.add(m.mul(place, blocks), block)])
}
