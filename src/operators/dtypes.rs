//! The types that nodes bring into a model.

use crate::graph::{Attribute, DType, DTypeSet, Model, Node, Op, Outcome};

/// The type of an [`Outcome::Chosen`] result, given a way to learn the operands' types.
pub fn chosen_dtype(node: &Node, operand: impl Fn(usize) -> Option<DType>) -> Option<DType> {
    let name = choosing_attribute(node)?;
    if let Some(value) = node.tensor(name) {
        return Some(value.dtype());
    }
    node.int(name).and_then(DType::from_code).or_else(|| match node.op {
        Op::Cast => None,
        Op::Bernoulli | Op::EyeLike | Op::RandomNormalLike | Op::RandomUniformLike => operand(0),
        Op::DequantizeLinear => operand(1),
        Op::QuantizeLinear if node.input(2).is_some() => operand(2),
        Op::QuantizeLinear => Some(DType::U8),
        _ => Some(DType::F32),
    })
}

/// Changes the type of an [`Outcome::Chosen`] result to a narrower one of its kind.
/// Any other node stays as it is.
pub fn choose_dtype(node: &mut Node, dtype: DType) {
    let Some(name) = choosing_attribute(node) else { return };
    let attribute = match node.tensor(name) {
        Some(value) => Attribute::Tensor(value.converted(dtype)),
        None => Attribute::Int(dtype.code()),
    };
    node.attributes.insert(name.into(), attribute);
}

/// Encloses the types of a model's tensors. It only looks where a type can start, which takes no analysis.
pub fn possible_dtypes(model: &Model) -> DTypeSet {
    let mut dtypes = DTypeSet::EMPTY;
    let mut add = |dtype: Option<DType>| dtypes = dtype.map_or(dtypes, |dtype| dtypes | dtype);
    for value in model.values.iter() {
        add(value.constant.as_ref().map(|tensor| tensor.dtype()));
        add(value.declared.as_ref().and_then(|declared| declared.element_dtype()));
    }
    model.graph.for_each_node(&mut |node| {
        for outcome in node.op.signature().iter().flat_map(|signature| &signature.results) {
            match outcome {
                Outcome::Always(dtype) => add(Some(*dtype)),
                Outcome::Chosen(_) => add(chosen_dtype(node, |_| None)),
                Outcome::Same | Outcome::Like(_) => {}
            }
        }
    });
    dtypes
}

fn choosing_attribute(node: &Node) -> Option<&'static str> {
    match node.op.signature()?.result(0) {
        Outcome::Chosen(name) => Some(name),
        _ => None,
    }
}
