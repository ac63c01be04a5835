//! Rewrites for an accelerator of fixed functions, which hands any other node back to the CPU.
//!
//! Each is exact, but for the order in which floats are summed. All shapes are static here.

mod convolutions;
mod indexing;
mod layout;
mod windows;

use crate::analysis::{Analysis, Builder};
use crate::diagnostic::{Code, Error, Result, join, shell_word};
use crate::graph::{Extent, Model, Node, Op, Type, ValueId};
use crate::operators::layer_norm_members;
use crate::passes::Contract;
use crate::profile::Envelope;
use crate::rewrite::{Rewrite, Rule};

pub fn rules(model: &Model) -> Vec<Rule<'static>> {
    use Op::*;
    let rules = [
        Rule::new("large-max-pool", [MaxPool], windows::large_max_pool),
        Rule::new("mean-or-sum", [GlobalAveragePool, ReduceMean, ReduceSum], windows::mean_or_sum),
        Rule::new("patches-as-product", [Conv], convolutions::patches_as_product),
        Rule::new("odd-kernel", [Conv], convolutions::odd_kernel),
        Rule::new("stride-in-two-steps", [Conv], convolutions::stride_in_two_steps),
        Rule::new("resize-by-scales", [Resize], windows::resize_by_scales),
        Rule::new("softmax-on-last-axis", [Softmax], layout::softmax_on_last_axis),
        Rule::new("arg-max-keeps-its-axis", [ArgMax, ArgMin], layout::arg_max_keeps_its_axis),
        Rule::new("expand-as-concat", [Expand], layout::expand_as_concat),
        Rule::new("transpose-of-lower-rank", [Transpose], layout::transpose_of_lower_rank),
        Rule::new("difference-as-sum", [Sub], layout::difference_as_sum),
        Rule::new("gather-as-slice", [Gather], indexing::gather_as_slice),
        Rule::new("one-axis-per-slice", [Slice], indexing::one_axis_per_slice),
        Rule::new("slice-without-step", [Slice], indexing::slice_without_step),
        Rule::new("cut-in-four-dimensions", [Slice, Split], indexing::cut_in_four_dimensions),
    ];
    // The accelerator has a layer norm of its own, which it only knows by its usual spelling.
    let spared = layer_norm_members(&model.graph, &model.values);
    let sparing_norms = |rule: Rule<'static>| {
        let spared = spared.clone();
        rule.only_where(move |_, node| !node.results().any(|id| spared.contains(&id)))
    };
    rules.map(sparing_norms).into()
}

pub fn require_static_inputs(model: &Model, envelope: &Envelope, target: &Contract) -> Result<()> {
    let analysis = Analysis::of_inputs(model, envelope);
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
fn as_result(b: &Builder, node: &Node, elements: ValueId) -> Option<Rewrite> {
    Some(b.reshape(elements, &shape(b, node.output(0)?)?).into())
}
