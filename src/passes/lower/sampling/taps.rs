//! Reads an image at points that the data decides, as a weighted sum of gathered pixels.
//!
//! One pixel of each point is gathered at a time, so no tensor is larger than the result.

use super::Math;
use crate::graph::{DType, Op, Tensor, ValueId};

/// Far outside any image, and still an INT32 once a few places are added.
const FAR: f64 = (1 << 30) as f64;

/// For each point, one place along one axis. The taps of all axes broadcast against each other.
#[derive(Clone, Copy)]
pub struct Tap {
    /// INT32.
    pub place: ValueId,
    pub weight: Option<ValueId>,
}

impl Tap {
    pub fn whole(place: ValueId) -> Self {
        Self { place, weight: None }
    }
}

/// Combines the weighted pixels of every choice of one tap for each axis. `image` has those axes and
/// then its channels, and the result has the points' axes and then the channels.
pub fn combine(m: &Math, image: ValueId, axes: &[Vec<Tap>], op: Op) -> Option<ValueId> {
    let as_positions = |(axis, taps): (usize, &Vec<Tap>)| {
        let ones = (0..axes.len()).map(|other| i128::from(other == axis));
        let unit = m.constant(Tensor::from_ints(DType::I32, vec![axes.len()], ones));
        let along = |tap: &Tap| Tap {
            place: m.mul(m.trailing(tap.place, 1), unit),
            weight: tap.weight.map(|weight| m.trailing(weight, 1)),
        };
        taps.iter().map(along).collect::<Vec<_>>()
    };
    let join = |outer: &Tap, inner: &Tap| Tap {
        place: m.add(outer.place, inner.place),
        weight: outer.weight.into_iter().chain(inner.weight).reduce(|left, right| m.mul(left, right)),
    };
    let corners = axes.iter().enumerate().map(as_positions).reduce(|outer, inner| {
        outer.iter().flat_map(|outer| inner.iter().map(|inner| join(outer, inner))).collect()
    })?;
    let pixel = |corner: Tap| {
        let pixel = m.op(Op::GatherND, [image, m.cast(corner.place, DType::I64)]);
        corner.weight.map_or(pixel, |weight| m.mul(pixel, weight))
    };
    corners.into_iter().map(pixel).reduce(|result, pixel| m.op(op, [result, pixel]))
}

/// The taps around coordinates in pixels, for one of GridSample's modes. They may lie outside the image.
pub fn around(m: &Math, coordinates: ValueId, mode: &str) -> Option<Vec<Tap>> {
    let coordinates = m.clamp(coordinates, -FAR, FAR);
    if mode == "nearest" {
        return Some(vec![Tap::whole(m.as_index(m.op(Op::Round, [coordinates])))]);
    }
    let below = m.floor(coordinates);
    let (place, fraction) = (m.as_index(below), m.sub(coordinates, below));
    let rest = m.subtract_from(1.0, fraction);
    let (first, weights) = match mode {
        "linear" => (0, vec![rest, fraction]),
        "cubic" => {
            let a = -0.75;
            let [before, after] = [fraction, rest].map(|distance| outer_lobe(m, m.add(distance, 1), a));
            (-1, vec![before, inner_lobe(m, fraction, a), inner_lobe(m, rest, a), after])
        }
        _ => return None,
    };
    let tap = |(offset, weight): (i64, _)| Tap { place: m.add(place, offset), weight: Some(weight) };
    Some((first..).zip(weights).map(tap).collect())
}

/// Keys' cubic kernel at distances up to 1.
pub fn inner_lobe(m: &Math, distance: ValueId, a: f64) -> ValueId {
    m.add(m.mul(m.mul(m.sub(m.mul(distance, a + 2.0), a + 3.0), distance), distance), 1)
}

/// The same from 1 to 2. It is 0 at both ends.
pub fn outer_lobe(m: &Math, distance: ValueId, a: f64) -> ValueId {
    let to_end = m.sub(distance, 2);
    m.mul(m.mul(m.mul(m.sub(distance, 1), a), to_end), to_end)
}

/// Puts a border of zeros around some axes. A weight of 0 would not do, since a pixel may be infinite.
pub fn with_border(m: &Math, image: ValueId, axes: std::ops::Range<i64>) -> Option<ValueId> {
    m.pad(image, axes.start, &vec![[m.int(1); 2]; axes.count()], None)
}

/// Where a place of the image is once it has that border. All places outside land on the border.
pub fn inside_border(m: &Math, place: ValueId, size: ValueId) -> ValueId {
    m.add(m.clamp(place, -1, m.as_index(size)), 1)
}
