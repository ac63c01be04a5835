//! Which axes a Resize changes, to which sizes, and where each new pixel lies among the old.

use super::Math;
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::operators::axes_or_all;

/// What becomes of one axis. Sizes are INT64 scalars, and the other scalars FLOAT32.
pub struct Stretch {
    pub axis: i64,
    pub from: ValueId,
    pub to: ValueId,
    /// It differs from the ratio of the sizes where the new one is rounded.
    pub scale: ValueId,
    /// A fraction of two sizes that is at most the scale.
    least_scale: [ValueId; 2],
    pub may_shrink: bool,
    /// The start and the end of what `tf_crop_and_resize` keeps, as shares of the axis.
    pub region: Option<[ValueId; 2]>,
}

/// An empty operand stands for none.
pub fn given_sizes(m: &Math, node: &Node) -> Option<ValueId> {
    node.input(3).filter(|&sizes| m.fact(sizes).count() != Some(0))
}

/// Only for the axes that may change.
pub fn stretches(m: &Math, node: &Node) -> Option<Vec<Stretch>> {
    let x = node.input(0)?;
    let axes: Vec<_> =
        axes_or_all(node.ints("axes"), m.rank(x)? as usize)?.iter().map(|&axis| axis as i64).collect();
    let crops = node.string("coordinate_transformation_mode")? == "tf_crop_and_resize";
    let mut stretches = match given_sizes(m, node) {
        Some(sizes) => by_sizes(m, node, &axes, m.elements(sizes)?)?,
        // The standard scales the region, and runtimes the whole axis.
        None if crops => return None,
        None => by_scales(m, x, &axes, node.input(2)?)?,
    };
    let mut is_whole = vec![true; axes.len()];
    if crops {
        let ends = m.elements(m.as_float(node.input(1)?)).filter(|ends| ends.len() == 2 * axes.len())?;
        for (index, stretch) in stretches.iter_mut().enumerate() {
            let region = [ends[index], ends[index + axes.len()]];
            is_whole[index] = region.map(|end| m.fact(end).span.exact()) == [Some(0.0), Some(1.0)];
            stretch.region = Some(region);
        }
    }
    let changing =
        stretches.into_iter().zip(is_whole).filter(|(it, is_whole)| !is_whole || !it.has_unit_scale(m));
    Some(changing.map(|(stretch, _)| stretch).collect())
}

fn by_sizes(m: &Math, node: &Node, axes: &[i64], wanted: Vec<ValueId>) -> Option<Vec<Stretch>> {
    if wanted.len() != axes.len() {
        return None;
    }
    let x = node.input(0)?;
    let stretch = |(&axis, to): (&i64, ValueId)| {
        let from = m.extent(x, axis);
        let (old, new) = (m.dim(from)?, m.dim(to)?);
        let scale =
            if old == new { m.number(DType::F32, 1.0) } else { m.div(m.as_float(to), m.as_float(from)) };
        Some(Stretch {
            axis,
            from,
            to,
            scale,
            least_scale: [to, from],
            may_shrink: !old.is_at_most(&new),
            region: None,
        })
    };
    let each: Vec<_> = axes.iter().zip(wanted).map(stretch).collect::<Option<_>>()?;
    match node.string("keep_aspect_ratio_policy")? {
        "stretch" => Some(each),
        "not_larger" => in_proportion(m, &each, Op::Min),
        "not_smaller" => in_proportion(m, &each, Op::Max),
        _ => None,
    }
}

/// Gives all axes the least or the greatest of their scales. The sizes take no floats, which not every
/// target has in shapes: rounding keeps the order, so the choice can follow it.
fn in_proportion(m: &Math, each: &[Stretch], choose: Op) -> Option<Vec<Stretch>> {
    let scale = each.iter().map(|it| it.scale).reduce(|left, right| m.apply(choose, left, right))?;
    let may_shrink = each.iter().any(|it| it.may_shrink);
    let stretch = |own: &Stretch| {
        let by_ratio_of = |other: &Stretch| match other.axis == own.axis {
            true => own.to,
            false => m.div(m.add(m.mul(m.mul(other.to, own.from), 2), other.from), m.mul(other.from, 2)),
        };
        let to = each.iter().map(by_ratio_of).reduce(|left, right| m.apply(choose, left, right))?;
        // Rounding may have added half a pixel.
        let least_scale = [m.sub(m.mul(to, 2), 1), m.mul(own.from, 2)];
        Some(Stretch { to, scale, least_scale, may_shrink, ..*own })
    };
    each.iter().map(stretch).collect()
}

fn by_scales(m: &Math, x: ValueId, axes: &[i64], scales: ValueId) -> Option<Vec<Stretch>> {
    let scales = m.elements(scales).filter(|scales| scales.len() == axes.len())?;
    let mut all = vec![m.number(DType::F32, 1.0); m.rank(x)? as usize];
    axes.iter().zip(&scales).for_each(|(&axis, &scale)| all[axis as usize] = scale);
    let known = all.iter().map(|&scale| m.fact(scale).span.exact()).collect::<Option<Vec<_>>>();
    let all = match known {
        Some(known) => m.constant(Tensor::from_floats(DType::F32, vec![known.len()], known)),
        None => m.concat(all.iter().map(|&scale| m.unsqueeze(scale, &[0])), 0),
    };
    // A plain Resize rounds the sizes as the target does. Only its shape is read, so it never runs.
    let plain = m.value("sizes");
    m.push(Node::new(Op::Resize, [m.as_float(x)], plain).with_input(2, all));
    let stretch = |(&axis, scale): (&i64, ValueId)| {
        let (from, to) = (m.extent(x, axis), m.extent(plain, axis));
        let may_shrink = m.fact(scale).span.lo < 1.0;
        Stretch { axis, from, to, scale, least_scale: [to, from], may_shrink, region: None }
    };
    Some(axes.iter().zip(scales).map(stretch).collect())
}

impl Stretch {
    /// The coordinate of each new pixel on the old axis.
    pub fn sources(&self, m: &Math, node: &Node) -> Option<ValueId> {
        let [places, from, to] = [m.places(self.to), self.from, self.to].map(|id| m.as_float(id));
        let (old_span, new_span) = (m.sub(from, 1), m.max(m.sub(to, 1), 1));
        let centres = m.div(m.add(places, 0.5), self.scale);
        let has_several = m.min(m.sub(to, 1), 1);
        Some(match node.string("coordinate_transformation_mode")? {
            "asymmetric" => m.div(places, self.scale),
            "align_corners" => m.div(m.mul(places, old_span), new_span),
            "half_pixel" => m.sub(centres, 0.5),
            "pytorch_half_pixel" => m.mul(m.sub(centres, 0.5), has_several),
            "tf_half_pixel_for_nn" => centres,
            "half_pixel_symmetric" => {
                let unused = m.subtract_from(1.0, m.div(to, m.mul(self.scale, from)));
                m.sub(m.add(m.mul(m.mul(from, 0.5), unused), centres), 0.5)
            }
            "tf_crop_and_resize" => {
                // A single pixel lies in the middle of the region.
                let steps = m.add(places, m.mul(m.subtract_from(1.0, has_several), 0.5));
                let [start, end] = self.region?;
                m.add(
                    m.mul(start, old_span),
                    m.div(m.mul(m.mul(steps, m.sub(end, start)), old_span), new_span),
                )
            }
            _ => return None,
        })
    }

    /// The nearest old pixels to whole coordinates.
    pub fn inside(&self, m: &Math, places: ValueId) -> ValueId {
        m.clamp(m.as_index(places), 0, m.as_index(m.sub(self.from, 1)))
    }

    /// At least how many old pixels this many new ones span, and no fewer than that many.
    pub fn in_old_pixels(&self, m: &Math, count: i64) -> ValueId {
        let [new, old] = self.least_scale;
        m.max(m.ceil_div(m.mul(old, count), m.max(new, 1)), count)
    }

    fn has_unit_scale(&self, m: &Math) -> bool {
        m.fact(self.scale).span.exact() == Some(1.0)
    }
}
