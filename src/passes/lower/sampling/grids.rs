//! GridSample in any rank and mode, and the AffineGrid that often feeds it.

use super::Math;
use super::taps::{self, Tap};
use crate::graph::{Node, Op, ValueId};

/// A cubic sample of a volume takes 64 Gathers, and each further axis four times as many.
const MAX_AXES: i64 = 3;

pub fn sample(m: &Math, node: &Node) -> Option<ValueId> {
    let (x, grid, mode) = (node.input(0)?, node.input(1)?, node.string("mode")?);
    let (dtype, count) = (m.dtype(x)?, m.rank(x)? - 2);
    if !(1..=MAX_AXES).contains(&count) || m.rank(grid)? != count + 2 || m.known_size(grid, -1)? != count {
        return None;
    }
    let mut image = m.move_axis(if mode == "nearest" { x } else { m.as_float(x) }, 1, count + 1)?;
    if node.string("padding_mode")? == "zeros" {
        image = taps::with_border(m, image, 1..count + 1)?;
    }
    let mut axes = vec![vec![Tap::whole(m.trailing(m.places(m.extent(x, 0)), count))]];
    for axis in 0..count {
        // A grid names the last axis first.
        let (size, unit) = (m.extent(x, axis + 2), m.as_float(m.pick(grid, -1, count - 1 - axis)));
        let around = taps::around(m, in_pixels(m, unit, size, node.flag("align_corners")), mode)?;
        let inside = |tap: Tap| Some(Tap { place: padded_place(m, node, tap.place, size)?, ..tap });
        axes.push(around.into_iter().map(inside).collect::<Option<_>>()?);
    }
    let sampled = taps::combine(m, image, &axes, Op::Add)?;
    Some(m.cast(m.move_axis(sampled, count + 1, 1)?, dtype))
}

pub fn affine(m: &Math, node: &Node) -> Option<ValueId> {
    let sizes = m.elements(node.input(1)?)?;
    m.affine_grid(node.input(0)?, sizes.get(2..)?, node.flag("align_corners"))
}

/// From -1 to 1 across the image.
fn in_pixels(m: &Math, unit: ValueId, size: ValueId, aligns_corners: bool) -> ValueId {
    let (shifted, size) = (m.add(unit, 1), m.as_float(size));
    match aligns_corners {
        true => m.mul(m.mul(shifted, 0.5), m.sub(size, 1)),
        false => m.mul(m.sub(m.mul(shifted, size), 1), 0.5),
    }
}

/// The place whose pixel the padding shows at `place`.
fn padded_place(m: &Math, node: &Node, place: ValueId, size: ValueId) -> Option<ValueId> {
    let last = m.as_index(m.sub(size, 1));
    Some(match node.string("padding_mode")? {
        "zeros" => taps::inside_border(m, place, size),
        "border" => m.clamp(place, 0, last),
        "reflection" => {
            // The mirror stands on the outermost pixel if corners are aligned, and else just beyond it.
            let repeats_edge = i64::from(!node.flag("align_corners"));
            let period = m.max(m.mul(m.add(last, repeats_edge), 2), 1);
            let phase = m.apply(Op::Mod, place, period);
            m.min(phase, m.sub(m.sub(period, repeats_edge), phase))
        }
        _ => return None,
    })
}
