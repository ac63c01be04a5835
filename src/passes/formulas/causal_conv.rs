//! CausalConvWithState, as a depthwise Conv over the history and the input.

use crate::analysis::Builder;
use crate::graph::{Node, Op, ValueId};
use crate::operators::MAX_WINDOW;

pub fn with_state(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (x, weights, dilation) = (node.input(0)?, node.input(1)?, node.int("dilation")?);
    let (channels, side) = (b.known_size(weights, 0)?, b.known_size(weights, 2)?);
    let history = (side - 1).checked_mul(dilation).filter(|history| (0..=MAX_WINDOW).contains(history))?;
    let samples = match node.input(3) {
        Some(past) => b.concat([past, x], 2),
        None => b.op(Op::Pad, [x, b.ints(&[0, 0, history, 0, 0, 0])]),
    };
    // The history alone is shorter than the kernel.
    if b.known_size(x, 2) == Some(0) {
        return Some(vec![x, samples]);
    }
    let operands = [samples, weights].into_iter().chain(node.input(2));
    let sums =
        b.op_with(Op::Conv, operands, [("group", channels.into()), ("dilations", vec![dilation].into())]);
    let y = match node.string("activation")? {
        "none" => sums,
        "silu" | "swish" => b.op(Op::Mul, [sums, b.op(Op::Sigmoid, [sums])]),
        _ => return None,
    };
    let [start, end] = [x, samples].map(|id| b.unsqueeze(b.size(id, 2), &[0]));
    Some(vec![y, b.op(Op::Slice, [samples, start, end, b.ints(&[2])])])
}
