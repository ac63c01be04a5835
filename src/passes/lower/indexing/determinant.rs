//! Det of small matrices.

use super::tensors::on_axis;
use crate::graph::{DType, Node, Op, Tensor};
use crate::rewrite::{Context, Rewrite};

/// The terms grow with the factorial of the side, and so does what their sum cancels.
const MAX_SIDE: i64 = 4;

/// Leibniz's formula: a signed product for each way to take one element from every row and column.
pub fn by_permutations(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let side = b.known_size(x, -1).filter(|side| (1..=MAX_SIDE).contains(side))?;
    let dtype = b.dtype(x).filter(|dtype| dtype.is_float() && b.known_size(x, -2) == Some(side))?;
    let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
    let (batch, terms) = (b.rank(x)? as usize - 2, permutations(side));

    let places =
        terms.iter().flat_map(|(columns, _)| (0..).zip(columns).map(|(row, column)| row * side + column));
    let places = Tensor::from_ints(DType::I32, vec![terms.len(), side as usize], places.map(i128::from));
    let signs = Tensor::from_floats(wide, vec![terms.len()], terms.iter().map(|(_, sign)| *sign));
    let flat = b.reshape(b.cast(x, wide), &[vec![0; batch], vec![side * side]].concat());
    let factors = on_axis(b, Op::Gather, [flat, b.constant(places)], batch);
    let products = b.op(Op::Mul, [b.reduce(Op::ReduceProd, factors, &[-1], false), b.constant(signs)]);
    Some(b.cast(b.reduce(Op::ReduceSum, products, &[-1], false), dtype).into())
}

/// Each order of `0..count`, with its sign.
fn permutations(count: i64) -> Vec<(Vec<i64>, f64)> {
    let mut all = vec![(vec![], 1.0)];
    for next in 0..count {
        let insertions = |(order, sign): &(Vec<i64>, f64)| {
            let at = |place| ([&order[..place], &[next], &order[place..]].concat(), order.len() - place);
            let signed = |(order, passed): (Vec<i64>, usize)| (order, sign * (-1f64).powi(passed as i32));
            (0..=order.len()).map(at).map(signed).collect::<Vec<_>>()
        };
        all = all.iter().flat_map(insertions).collect();
    }
    all
}
