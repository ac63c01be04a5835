//! RotaryEmbedding. Inside, the input is `[batch, position, head, feature]`.

use crate::analysis::Builder;
use crate::graph::{Node, Op, ValueId};

pub fn embedding(b: &Builder, node: &Node) -> Option<ValueId> {
    let (input, is_packed) = (node.input(0)?, b.rank(node.input(0)?)? == 3);
    let x = match is_packed {
        true => b.reshape(input, &[0, 0, node.int("num_heads")?, -1]),
        false => b.transpose(input, &[0, 2, 1, 3]),
    };
    let width = b.known_size(x, 3)?;
    let rotated_width = node.int("rotary_embedding_dim").filter(|&width| width > 0).unwrap_or(width);
    let [cosines, sines] = [node.input(1)?, node.input(2)?].map(|cache| {
        b.unsqueeze(node.input(3).map_or(cache, |positions| b.op(Op::Gather, [cache, positions])), &[2])
    });

    // The two members of each pair lie along one axis of size 2.
    let (pairs, axis) = if node.flag("interleaved") { ([-1, 2], 4) } else { ([2, -1], 3) };
    let paired = b.reshape(b.slice(x, 3, 0..rotated_width), &[0, 0, 0, pairs[0], pairs[1]]);
    let [real, imaginary] =
        [0, 1].map(|member| b.reshape(b.slice(paired, axis, member..member + 1), &[0, 0, 0, -1]));
    let turned = [
        b.op(Op::Sub, [b.op(Op::Mul, [cosines, real]), b.op(Op::Mul, [sines, imaginary])]),
        b.op(Op::Add, [b.op(Op::Mul, [sines, real]), b.op(Op::Mul, [cosines, imaginary])]),
    ];
    let y = b.reshape(b.concat(turned.map(|member| b.unsqueeze(member, &[axis])), axis), &[0, 0, 0, -1]);
    let y = if rotated_width < width { b.concat([y, b.slice(x, 3, rotated_width..width)], 3) } else { y };
    Some(if is_packed { b.reshape(y, &[0, 0, -1]) } else { b.transpose(y, &[0, 2, 1, 3]) })
}
