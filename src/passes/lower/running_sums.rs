//! CumSum of integers without a loop.

use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// Each doubling takes eight nodes.
const MAX_LENGTH: i128 = 1 << 20;

/// After the step with distance `d`, each element is the sum of the `2 * d` that end with it.
pub fn by_doubling(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0).filter(|&x| b.fact(x).is(DType::I32))?;
    let shape = b.fact(x).shape.clone()?;
    let axis = axis_index(*b.fact(node.input(1)?).ints()?.first()?, shape.len())?;
    let longest = Some(shape[axis].range().hi.value).filter(|&length| length <= MAX_LENGTH)?;

    let number = |value: i128| b.number(DType::I32, value as f64);
    let length = b.cast(b.size(x, axis as i64), DType::I32);
    let (places, last) = (b.count_to(length, DType::I32), b.op(Op::Sub, [length, number(1)]));
    let along_axis = [vec![-1], vec![1; shape.len() - axis - 1]].concat();
    let shifted = |sums: ValueId, distance: i128| {
        let sources =
            b.op(Op::Add, [places, number(if node.flag("reverse") { distance } else { -distance })]);
        let inside = if node.flag("reverse") {
            b.op(Op::Min, [sources, last])
        } else {
            b.op(Op::Max, [sources, number(0)])
        };
        let is_inside = b.cast(b.op(Op::Equal, [sources, inside]), DType::I32);
        b.op(
            Op::Mul,
            [
                b.op_with(Op::Gather, [sums, inside], [("axis", (axis as i64).into())]),
                b.reshape(is_inside, &along_axis),
            ],
        )
    };
    let (mut sums, mut distance) = (if node.flag("exclusive") { shifted(x, 1) } else { x }, 1);
    while distance < longest {
        sums = b.op(Op::Add, [sums, shifted(sums, distance)]);
        distance *= 2;
    }
    Some(sums.into())
}
