//! Rewrites for an accelerator of fixed functions, which hands any other node back to the CPU.
//!
//! Each is exact, but for the order in which floats are summed. All shapes are static here.

mod indexing;
mod layout;
mod windows;

use super::{Lowered, Rule};
use crate::analysis::{Analysis, Builder};
use crate::diagnostic::{Code, Error, Result, join, shell_word};
use crate::graph::{Extent, Model, Node, Type, ValueId};
use crate::passes::Abilities;

pub const RULES: &[Rule] = &[
    windows::large_max_pool,
    windows::mean_or_sum,
    windows::patches_as_product,
    windows::resize_by_scales,
    layout::softmax_on_last_axis,
    layout::arg_max_keeps_its_axis,
    layout::expand_as_concat,
    layout::transpose_of_lower_rank,
    layout::difference_as_sum,
    indexing::gather_as_slice,
    indexing::one_axis_per_slice,
    indexing::cut_in_four_dimensions,
];

pub fn require_static_inputs(model: &Model, analysis: &Analysis, target: &Abilities) -> Result<()> {
    let open: Vec<_> = model.inputs().filter(|&(id, _)| analysis.fact(id).static_shape().is_none()).collect();
    let declared = || open.iter().filter_map(|(_, input)| Some((&input.name, input.declared.as_ref()?)));
    let entry = |(name, declared): (_, &Type)| {
        let size = |extent: &Extent| extent.fixed().map_or("N".into(), |size| size.to_string());
        format!(
            "{name}:{}",
            declared.shape().map_or("SHAPE".into(), |shape| join(shape.iter().map(size), "x"))
        )
    };
    if open.is_empty() {
        return Ok(());
    }
    Err(Error::refused(
        Code::NeedsStaticShapes,
        format!("{} needs one size for every dimension", target.name),
    )
    .details(declared().map(|(name, declared)| format!("`{name}` is {declared}")))
    .hint(format!("fix them with --shapes {}", shell_word(&join(declared().map(entry), ",")))))
}

/// The accelerator's compiler infers no shapes of its own.
pub fn declare_every_shape(model: &mut Model, analysis: &Analysis) {
    for id in model.graph.nodes.iter().flat_map(Node::results) {
        let fact = analysis.fact(id);
        let extent = |dim: &crate::analysis::Dim| {
            dim.known().map_or(Extent::Unknown, |size| Extent::Fixed(size as u64))
        };
        if let Some(dtype) = fact.dtype.filter(|_| !fact.is_container) {
            let shape = fact.shape.as_ref().map(|shape| shape.iter().map(extent).collect());
            model.values[id].declared = Some(Type::Tensor { dtype, shape });
        }
    }
}

/// `None` for an empty tensor too, since a 0 means something else to a Reshape.
fn shape(b: &Builder, id: ValueId) -> Option<Vec<i64>> {
    let sizes = b.fact(id).static_shape().filter(|sizes| !sizes.contains(&0))?;
    Some(sizes.into_iter().map(|size| size as i64).collect())
}

/// The node's result, from a value with the same elements in the same order.
fn as_result(b: &Builder, node: &Node, elements: ValueId) -> Option<Lowered> {
    Some(b.reshape(elements, &shape(b, node.output(0)?)?).into())
}
