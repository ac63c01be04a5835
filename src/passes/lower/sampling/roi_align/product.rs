//! The mean of any number of samples in a bin, as a product with weights for the rows and one for the columns.
//!
//! Every box reads the whole image, so this is slow, and a pixel that is not finite spoils all boxes.

use super::{Math, Side, bin_count};
use crate::graph::{Node, Op, ValueId};

/// With `sampling_ratio` 0, the samples of a bin are over half a pixel apart. So four at most weigh on
/// one pixel, and the search for them starts one early.
const NEAR_SAMPLES: i64 = 5;
const MAX_RATIO: i64 = 64;

pub fn as_product(m: &Math, node: &Node) -> Option<ValueId> {
    let (x, ratio) = (node.input(0)?, node.int("sampling_ratio")?);
    if node.string("mode")? != "avg" || ratio > MAX_RATIO {
        return None;
    }
    let (dtype, [images, channels, height, width]) = (m.float_type(x)?, m.extents(x)?.try_into().ok()?);
    let (rows, columns) =
        (weights(m, Side::of(m, node, 2)?, ratio), weights(m, Side::of(m, node, 3)?, ratio));
    let (bins_down, bins_across) = (m.int(bin_count(node, 2)?), m.int(bin_count(node, 3)?));

    // The images are stacked, and a box has no weight on the rows of any but its own.
    let (boxes, all_rows) = (m.extent(rows, 0), m.mul(images, height));
    let distance = m.sub(m.trailing(m.as_index(node.input(2)?), 3), m.trailing(m.places(images), 1));
    let is_own = m.subtract_from(1.0, m.step(m.op(Op::Abs, [m.as_float(distance)])));
    let rows = m.reshape_to(m.mul(m.unsqueeze(rows, &[2]), is_own), &[boxes, bins_down, all_rows]);
    let stacked = m.reshape_to(m.move_axis(m.as_float(x), 2, 1)?, &[all_rows, m.mul(channels, width)]);

    let strips = m.reshape_to(m.op(Op::MatMul, [rows, stacked]), &[boxes, m.mul(bins_down, channels), width]);
    let pooled = m.op(Op::MatMul, [strips, m.move_axis(columns, 1, 2)?]);
    let pooled = m.reshape_to(pooled, &[boxes, bins_down, channels, bins_across]);
    Some(m.cast(m.move_axis(pooled, 2, 1)?, dtype))
}

/// What each pixel along one axis adds to each bin of each box.
fn weights(m: &Math, side: Side, ratio: i64) -> ValueId {
    let [bin_starts, bin_size, count] =
        [side.bin_starts, side.bin_size, side.count].map(|id| m.trailing(id, 2));
    let side = Side { bin_starts, bin_size, count, ..side };
    let pixels = m.trailing(m.as_float(m.places(side.size)), 1);
    let samples = match ratio {
        0 => m.add(first_near_sample(m, &side, pixels), m.as_float(m.places(m.int(NEAR_SAMPLES)))),
        _ => m.as_float(m.places(m.int(ratio))),
    };
    let (coordinates, is_inside) = side.locate(m, samples);
    let nearness = m.max(m.subtract_from(1.0, m.op(Op::Abs, [m.sub(coordinates, pixels)])), 0);
    m.reduce(Op::ReduceSum, m.mul(nearness, m.mul(is_inside, side.share(m, samples))), &[3], false)
}

/// The last sample at or before the previous pixel, or else the first of the bin.
fn first_near_sample(m: &Math, side: &Side, pixels: ValueId) -> ValueId {
    // Only a bin's single sample can have less room than this.
    let spacing = m.max(m.div(side.bin_size, m.max(side.count, 1)), 0.5);
    m.max(m.floor(m.sub(m.div(m.sub(m.sub(pixels, 1), side.bin_starts), spacing), 0.5)), 0)
}
