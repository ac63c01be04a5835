//! Resize in the modes that a target's own lacks, as a weighted sum of gathered pixels along each axis in turn.

mod geometry;

use super::{Math, taps};
use crate::graph::{Node, Op, ValueId};
use geometry::{Stretch, given_sizes, stretches};

/// The taps take one more axis, and builders have eight.
const MAX_RANK: i64 = 7;
/// Rounding may move a coordinate this far from the middle between two pixels. It is still a tie.
const TIE_MARGIN: f64 = 1e-6;

/// Drops a later mode where it makes no difference, so that the target's own layer does the work.
pub fn without_idle_modes(m: &Math, node: &Node) -> Option<Node> {
    let (has_sizes, policy) = (given_sizes(m, node).is_some(), "keep_aspect_ratio_policy");
    let keeps_ratio = node.string(policy)? != "stretch";
    if keeps_ratio && !has_sizes {
        return Some(node.clone().without(policy));
    }
    // With stated sizes, no fraction of a pixel is left over to be shared between the two ends.
    let coordinates = "coordinate_transformation_mode";
    if node.string(coordinates)? == "half_pixel_symmetric" && has_sizes && !keeps_ratio {
        return Some(node.clone().with(coordinates, "half_pixel".into()));
    }
    let filters =
        || Some(node.string("mode")? != "nearest" && stretches(m, node)?.iter().any(|it| it.may_shrink));
    if !node.flag("antialias") || filters()? {
        return None;
    }
    // Only a filter of more than two taps gives `exclude_outside` a meaning, and runtimes refuse it otherwise.
    let plain = node.clone().without("antialias");
    Some(if node.string("mode")? == "cubic" { plain } else { plain.without("exclude_outside") })
}

pub fn as_gather(m: &Math, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let (dtype, rank, is_nearest) = (m.dtype(x)?, m.rank(x)?, node.string("mode")? == "nearest");
    // Runtimes round interpolated integers differently.
    let has_suitable_type = dtype.is_float() || is_nearest && dtype.is_integer();
    if !has_suitable_type || rank > MAX_RANK {
        return None;
    }
    let (mut resized, mut outside) = (if is_nearest { x } else { m.as_float(x) }, vec![]);
    for stretch in stretches(m, node)? {
        let (sources, further_axes) = (stretch.sources(m, node)?, rank - 1 - stretch.axis);
        resized = match is_nearest {
            true => m.gather(resized, stretch.axis, stretch.inside(m, nearest(m, node, sources)?)),
            false => interpolate(m, node, resized, &stretch, sources)?,
        };
        if stretch.region.is_some() {
            let excess = m.max(m.op(Op::Neg, [sources]), m.sub(sources, m.as_float(m.sub(stretch.from, 1))));
            outside.push(m.apply(Op::Greater, m.trailing(excess, further_axes), 0));
        }
    }
    let fill = m.number(dtype, node.float("extrapolation_value")?.into());
    Some(outside.into_iter().fold(m.cast(resized, dtype), |y, outside| m.op(Op::Where, [outside, fill, y])))
}

fn nearest(m: &Math, node: &Node, sources: ValueId) -> Option<ValueId> {
    Some(match node.string("nearest_mode")? {
        "floor" => m.floor(sources),
        "ceil" => m.op(Op::Ceil, [sources]),
        "round_prefer_ceil" => m.floor(m.add(sources, 0.5 + TIE_MARGIN)),
        "round_prefer_floor" => m.op(Op::Ceil, [m.sub(sources, 0.5 + TIE_MARGIN)]),
        _ => return None,
    })
}

/// The places and weights have a row for each tap of the filter, and a column for each new pixel.
fn interpolate(m: &Math, node: &Node, x: ValueId, stretch: &Stretch, sources: ValueId) -> Option<ValueId> {
    let radius = match node.string("mode")? {
        "linear" => 1,
        "cubic" => 2,
        _ => return None,
    };
    // To avoid aliases, the filter widens as much as the axis shrinks.
    let widens = node.flag("antialias") && stretch.may_shrink;
    let reach = if widens { stretch.in_old_pixels(m, radius) } else { m.int(radius) };
    let offsets = m.as_float(m.sub(m.places(m.mul(reach, 2)), m.as_index(m.sub(reach, 1))));
    let places = m.add(m.floor(sources), m.trailing(offsets, 1));
    let mut distances = m.op(Op::Abs, [m.sub(places, sources)]);
    if widens {
        distances = m.mul(distances, m.min(stretch.scale, 1));
    }
    let mut weights = match radius {
        1 => m.max(m.subtract_from(1.0, distances), 0),
        _ => cubic(m, distances, node.float("cubic_coeff_a")?.into()),
    };
    let inside = stretch.inside(m, places);
    if node.flag("exclude_outside") {
        let is_moved = m.step(m.op(Op::Abs, [m.sub(places, m.as_float(inside))]));
        weights = m.mul(weights, m.subtract_from(1.0, is_moved));
    }
    if widens || node.flag("exclude_outside") {
        weights = m.div(weights, m.reduce(Op::ReduceSum, weights, &[0], true));
    }
    let terms = m.mul(m.gather(x, stretch.axis, inside), m.trailing(weights, m.rank(x)? - 1 - stretch.axis));
    Some(m.reduce(Op::ReduceSum, terms, &[stretch.axis], false))
}

/// Each lobe is 0 where the other takes over.
fn cubic(m: &Math, distances: ValueId, a: f64) -> ValueId {
    m.add(taps::inner_lobe(m, m.min(distances, 1), a), taps::outer_lobe(m, m.clamp(distances, 1, 2), a))
}
