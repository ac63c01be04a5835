//! RoiAlign without a plugin. No size here depends on the boxes' values, and there may be no boxes.

mod product;

pub use product::as_product;

use super::Math;
use super::taps::{self, Tap};
use crate::graph::{Node, Op, ValueId};
use crate::operators::MAX_WINDOW;

/// A bin with this many samples a side takes 64 Gathers. With more, a product is the better way to a mean.
const MAX_AVERAGED: i64 = 4;
/// There is no other way to a maximum.
const MAX_COMPARED: i64 = 8;

/// The boxes along one axis of the image. Its floats have the axes box and bin, or broadcast to those.
struct Side {
    /// The image's, as an INT64 scalar.
    size: ValueId,
    bin_starts: ValueId,
    bin_size: ValueId,
    /// The samples in each bin. With `sampling_ratio` 0, a box without an extent has 0 or fewer.
    count: ValueId,
}

/// Gathers the four pixels around each sample, one at a time.
pub fn as_gather(m: &Math, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let (op, limit) = match node.string("mode")? {
        "avg" => (Op::Add, MAX_AVERAGED),
        "max" => (Op::Max, MAX_COMPARED),
        _ => return None,
    };
    let dtype = m.float_type(x)?;
    let mut axes = vec![vec![Tap::whole(m.trailing(m.as_index(node.input(2)?), 2))]];
    for (axis, other_axis) in [(2, 2), (3, 1)] {
        let side = Side::of(m, node, axis)?;
        let count = most_samples(m, node, axis).filter(|&count| count <= limit)?;
        let spread = |id| m.unsqueeze(id, &[other_axis]);
        let taps = (0..count).flat_map(|sample| side.taps(m, sample, op));
        axes.push(taps.map(|tap| Tap { place: spread(tap.place), weight: tap.weight.map(spread) }).collect());
    }
    let pooled = taps::combine(m, m.move_axis(m.as_float(x), 1, 3)?, &axes, op)?;
    Some(m.cast(m.move_axis(pooled, 3, 1)?, dtype))
}

fn bin_count(node: &Node, axis: i64) -> Option<i64> {
    node.int(if axis == 2 { "output_height" } else { "output_width" })
        .filter(|bins| (1..=MAX_WINDOW).contains(bins))
}

/// With `sampling_ratio` 0, a bin has a sample for each pixel that it spans, so the boxes need bounds.
fn most_samples(m: &Math, node: &Node, axis: i64) -> Option<i64> {
    if let ratio @ 1.. = node.int("sampling_ratio")? {
        return Some(ratio);
    }
    // This covers the rounding of the boxes' ends.
    const MARGIN: f64 = 1e-6;
    let span = m.fact(node.input(1)?).span;
    let extent = span.hi - span.lo + MARGIN * (span.hi.abs() + span.lo.abs() + 1.0);
    let pixels = extent * f64::from(node.float("spatial_scale")?.abs());
    let per_bin = pixels.max(1.0) / bin_count(node, axis)? as f64;
    pixels.is_finite().then(|| per_bin.ceil() as i64)
}

impl Side {
    fn of(m: &Math, node: &Node, axis: i64) -> Option<Self> {
        let (x, boxes, bins) = (node.input(0)?, node.input(1)?, bin_count(node, axis)?);
        if m.rank(x)? != 4 || m.rank(boxes)? != 2 || m.rank(node.input(2)?)? != 1 {
            return None;
        }
        let is_centred = match node.string("coordinate_transformation_mode")? {
            "half_pixel" => true,
            "output_half_pixel" => false,
            _ => return None,
        };
        // A box is x1, y1, x2, y2.
        let scale = f64::from(node.float("spatial_scale")?);
        let [start, end] = [3 - axis, 5 - axis].map(|column| {
            let scaled = m.mul(m.gather(m.as_float(boxes), 1, m.ints(&[column])), scale);
            if is_centred { m.sub(scaled, 0.5) } else { scaled }
        });
        let extent = m.sub(end, start);
        let bin_size = m.div(if is_centred { extent } else { m.max(extent, 1) }, bins);
        let count = match node.int("sampling_ratio")? {
            0 => m.op(Op::Ceil, [bin_size]),
            ratio @ 1.. => m.as_float(m.int(ratio)),
            _ => return None,
        };
        let bin_starts = m.add(start, m.mul(m.as_float(m.places(m.int(bins))), bin_size));
        Some(Self { size: m.extent(x, axis), bin_starts, bin_size, count })
    }

    /// The two pixels around one sample of each bin. `op` is what combines them.
    fn taps(&self, m: &Math, sample: i64, op: Op) -> [Tap; 2] {
        let number = m.as_float(m.int(sample));
        // A bin with fewer samples repeats its last, which changes no maximum. A mean gives it no share.
        let (coordinate, is_inside) = self.locate(m, m.min(number, m.sub(self.count, 1)));
        let share = m.mul(is_inside, if op == Op::Max { m.step(self.count) } else { self.share(m, number) });
        let below = m.floor(coordinate);
        let fraction = m.sub(coordinate, below);
        let (place, last) = (m.as_index(below), m.as_index(m.sub(self.size, 1)));
        [(place, m.subtract_from(1.0, fraction)), (m.add(place, 1), fraction)]
            .map(|(place, weight)| Tap { place: m.min(place, last), weight: Some(m.mul(weight, share)) })
    }

    /// The nearest coordinate in the image to a sample of each bin, and 1 or 0 for whether it counts.
    /// One that is more than a pixel outside does not.
    fn locate(&self, m: &Math, sample: ValueId) -> (ValueId, ValueId) {
        let within_bin = m.div(m.mul(m.add(sample, 0.5), self.bin_size), m.max(self.count, 1));
        let (coordinate, size) = (m.add(self.bin_starts, within_bin), m.as_float(self.size));
        let excess = m.max(m.subtract_from(-1.0, coordinate), m.sub(coordinate, size));
        (m.clamp(coordinate, 0, m.sub(size, 1)), m.subtract_from(1.0, m.step(excess)))
    }

    /// A sample's weight in the mean, which is 0 past the last.
    fn share(&self, m: &Math, sample: ValueId) -> ValueId {
        m.div(m.step(m.sub(self.count, sample)), m.max(self.count, 1))
    }
}
