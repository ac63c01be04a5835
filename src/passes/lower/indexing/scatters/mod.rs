//! ScatterElements and ScatterND with a reduction, and with more updates than a parser expects.

mod operands;
mod reduce;

use super::tensors::{dims, expand_as, extended, from_start, int32, on_axis, prefix, size};
use crate::graph::{DType, Node, Op};
use crate::operators::axis_index;
use crate::passes::Contract;
use crate::passes::lower::refused::is_refused;
use crate::rewrite::{Context, Rewrite, Rule};
use operands::Scatter;

/// The opset that brought `min` and `max`.
const OPSET_WITH_EXTREMES: i64 = 18;

pub fn rules(target: &Contract) -> impl Iterator<Item = Rule<'_>> {
    let both = [Op::ScatterElements, Op::ScatterND];
    let rules = [
        Rule::new("scatter-with-room", [Op::ScatterElements], with_room),
        Rule::new("scatter-as-elements", both, |b, node| as_elements(b, node, target)),
        Rule::new("scatter-by-comparison", both, |b, node| {
            let scatter = Scatter::of(b, node)?;
            scatter.finish(b, reduce::by_comparison(b, &scatter)?)
        }),
        Rule::new("scatter-by-sorting", both, |b, node| {
            let scatter = Scatter::of(b, node)?;
            scatter.finish(b, reduce::by_sorting(b, &scatter)?)
        }),
    ];
    let is_wanted = |b: &Context, node: &Node| is_too_new(node, target) || is_refused(b, node, target);
    rules.into_iter().map(move |rule| rule.only_where(is_wanted))
}

fn is_too_new(node: &Node, target: &Contract) -> bool {
    target.newest_opset < OPSET_WITH_EXTREMES && matches!(node.string("reduction"), Some("max" | "min"))
}

/// Makes the data as long as the indices for the time of the scatter.
fn with_room(b: &Context, node: &Node) -> Option<Rewrite> {
    let (data, indices, updates) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let axis = axis_index(node.int("axis")?, b.rank(data)? as usize)?;
    let lacking = b.known_size(indices, axis as i64)? - b.known_size(data, axis as i64)?;
    if lacking <= 0 || node.string("reduction") != Some("none") {
        return None;
    }
    let dtype = b.dtype(data).filter(|dtype| dtype.is_float() || dtype.is_integer())?;
    let longer = extended(b, data, axis, b.number(DType::I64, lacking as f64), b.number(dtype, 0.0))?;
    let length = size(b, data, axis);
    let scattered = on_axis(b, Op::ScatterElements, [longer, from_start(b, indices, length)?, updates], axis);
    Some(prefix(b, scattered, axis, length).into())
}

/// The plainest form of a ScatterElements: INT64 indices from 0 up, and updates as wide as the data.
fn as_elements(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    if !target.reads_attribute(Op::ScatterElements, "reduction") || is_too_new(node, target) {
        return None;
    }
    let Some(scatter) = Scatter::of(b, node) else { return with_wide_indices(b, node) };
    // No place is negative, but the analysis cannot tell that from how they were computed.
    let places = b.cast(b.op(Op::Max, [scatter.places, int32(b, 0)]), DType::I64);
    let is_whole = dims(b, places)? == dims(b, scatter.updates)?;
    let indices = if is_whole { places } else { expand_as(b, places, scatter.updates) };
    let result = b.value("scattered");
    let plain = Node::new(Op::ScatterElements, [scatter.data, indices, scatter.updates], result)
        .with("axis", (scatter.axis as i64).into())
        .with("reduction", node.string("reduction")?.into());
    b.push(plain.clone());
    if is_refused(b, &plain, target) {
        return None;
    }
    scatter.finish(b, result)
}

/// Where no shapes are known, as behind a plugin, this at least undoes the narrowing.
fn with_wide_indices(b: &Context, node: &Node) -> Option<Rewrite> {
    let indices = node.input(1).filter(|&id| b.fact(id).is(DType::I32))?;
    Some(node.clone().with_input(1, b.cast(indices, DType::I64)).into())
}
