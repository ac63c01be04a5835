//! Quantized operators, in the forms that a target has.
//!
//! What lies on the grid of INT8 or INT4 with a zero point of 0 becomes that. All else computes in
//! FLOAT32 on its levels, the integers that stand for its values, and so rounds where the model does.

mod dequantize;
mod layers;
mod layout;
mod levels;
mod moves;
mod products;
mod quantize;
mod weights;

use std::rc::Rc;

use super::refused::{is_refused, where_refused};
use crate::diagnostic::{Code, Warning};
use crate::graph::Op::{self, *};
use crate::graph::{DType, Node, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite, RewriteLog, Rule};
use levels::Lowering;
pub use weights::through_quantize;

const DEQUANTIZE_IN_FLOATS: &str = "dequantize-in-floats";
const PRODUCT_IN_FLOATS: &str = "product-in-floats";

type Apply = fn(&Context, &Node, &Lowering) -> Option<Rewrite>;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    let lowering = Rc::new(Lowering::new(target));
    let rule = |name, ops: &[Op], apply: Apply| {
        let lowering = lowering.clone();
        Rule::new(name, ops.iter().copied(), move |b, node| apply(b, node, &lowering))
    };
    let mut rules = where_refused(
        target,
        [
            rule("quantize-in-floats", &[QuantizeLinear], quantize::in_floats),
            rule("quantize-in-floats", &[DynamicQuantizeLinear], quantize::dynamically),
            rule("signed-weights", &[DequantizeLinear], weights::as_signed),
            rule("dequantize-bias", &[DequantizeLinear], dequantize::bias),
            rule("quantized-layer", &[QLinearConv, QLinearMatMul], layers::between_pairs),
            rule(PRODUCT_IN_FLOATS, &[QLinearConv, QLinearMatMul], layers::in_floats),
            rule(PRODUCT_IN_FLOATS, &[ConvInteger, MatMulInteger], products::in_floats),
        ],
    );
    rules.extend([
        rule("signed-activations", &[DequantizeLinear], dequantize::as_signed),
        rule(DEQUANTIZE_IN_FLOATS, &[DequantizeLinear], dequantize::in_floats),
        rule("cast-of-levels", &[Cast], dequantize::cast),
    ]);
    rules
}

pub fn warning(log: &RewriteLog) -> Option<Warning> {
    let counts = [DEQUANTIZE_IN_FLOATS, PRODUCT_IN_FLOATS].map(|rule| log.counts.get(rule));
    let count = counts.into_iter().flatten().copied().reduce(|sum, count| sum + count)?;
    let message = format!(
        "the target lacks the quantized form of {count} of the nodes, so they compute in floats and gain no speed"
    );
    Some(
        Warning::new(Code::QuantizationInFloats, message)
            .hint("convert the float model instead, or quantize it statically to INT8 with zero points of 0"),
    )
}

/// Adds a node with one result, if the target allows it.
fn add_if_allowed(b: &Context, node: Node, target: &Contract) -> Option<ValueId> {
    let result = b.value(node.op.name());
    let node = Node { outputs: vec![Some(result)], ..node };
    b.infer(&node);
    if is_refused(b, &node, target) {
        return None;
    }
    b.push(node);
    Some(result)
}

/// A Quantize or Dequantize with other operands, whose types are all that says what it gives.
fn with_operands(node: &Node, operands: &[ValueId]) -> Node {
    let inputs = operands.iter().copied().map(Some).collect();
    Node { name: String::new(), inputs, ..node.clone() }.without("output_dtype")
}

fn float(b: &Context, value: impl Into<f64>) -> ValueId {
    b.number(DType::F32, value.into())
}
