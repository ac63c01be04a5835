//! Runs a node on slabs of its operands that fit a core's cache, all cores at once.
//!
//! A node of 16-bit floats widens its operands and rounds its result. On whole tensors, each of those
//! passes would go through main memory, and cost as much as the node itself.

use std::ops::Range;

use super::elementwise::real_function;
use crate::eval::{Call, Expected};
use crate::graph::buffers::{GRAIN, zeros};
use crate::graph::{DType, Kind, Op, Tensor};
use crate::operators::axis_index;

/// With fewer rows in a slab, a product would wait for its second operand to be read again.
const LEAST_ROWS_OF_A_PRODUCT: usize = 64;

struct Cutter<'a, F> {
    call: &'a Call<'a>,
    /// How many leading axes of the result may be cut.
    free_axes: usize,
    kernel: F,
}

/// The same bits as `kernel` gives for the whole. `None` if the node is not worth cutting, or a slab has no result.
pub fn compute(call: &Call, kernel: impl Fn(&Call) -> Option<Tensor> + Sync) -> Option<Tensor> {
    let [Expected { dtype, shape: Some(shape) }] = &call.results[..] else { return None };
    // Where's kernel is the one that keeps to a single core.
    let is_worth_it = matches!(dtype, DType::F16 | DType::BF16) || call.node.op == Op::Where;
    let length = Tensor::count(shape).filter(|&length| length > GRAIN && is_worth_it)?;
    let cutter = Cutter { call, free_axes: free_axes(call, shape)?, kernel };
    cutter.next_axis(shape)?;
    let mut data = zeros(dtype.bytes_for(length).filter(|&bytes| bytes >= length)?);
    let operands: Vec<_> = call.operands.iter().map(|operand| operand.cloned()).collect();
    cutter.fill(&mut data, shape, &operands)?;
    Tensor::new(*dtype, shape.clone(), data.into())
}

/// Along those axes the operands broadcast, and no element of the result depends on another position.
fn free_axes(call: &Call, shape: &[usize]) -> Option<usize> {
    let rank = shape.len();
    match call.node.op {
        Op::LayerNormalization | Op::Softmax => axis_index(call.node.int("axis")?, rank),
        Op::MatMul => {
            let are_matrices = call.operands.iter().flatten().all(|operand| operand.shape().len() >= 2);
            (are_matrices && shape[rank - 2] >= LEAST_ROWS_OF_A_PRODUCT).then(|| rank - 2)
        }
        Op::Clip => Some(rank),
        op => (op.is(Kind::Broadcasts) || real_function(call.node).is_some()).then_some(rank),
    }
}

impl<F: Fn(&Call) -> Option<Tensor> + Sync> Cutter<'_, F> {
    /// All axes before it have a size of 1, so each half of a tensor is in one piece.
    fn next_axis(&self, shape: &[usize]) -> Option<usize> {
        let is_large = shape.iter().product::<usize>() > GRAIN;
        shape[..self.free_axes].iter().position(|&size| size > 1).filter(|_| is_large)
    }

    fn fill(&self, result: &mut [u8], shape: &[usize], operands: &[Option<Tensor>]) -> Option<()> {
        let Some(axis) = self.next_axis(shape) else {
            let slab = (self.kernel)(&Call {
                node: self.call.node,
                operands: operands.iter().map(Option::as_ref).collect(),
                results: vec![Expected { dtype: self.call.results[0].dtype, shape: Some(shape.into()) }],
            })?;
            return (slab.data().len() == result.len()).then(|| result.copy_from_slice(slab.data()));
        };
        let (size, axis_from_end) = (shape[axis], shape.len() - axis);
        let fill_part = |result, part: Range<usize>| {
            let cut = |operand: &Option<Tensor>| Some(part_of(operand.as_ref()?, axis_from_end, &part));
            let mut shape = shape.to_vec();
            shape[axis] = part.len();
            self.fill(result, &shape, &operands.iter().map(cut).collect::<Vec<_>>())
        };
        let (first, second) = result.split_at_mut(result.len() / size * (size / 2));
        let (first, second) =
            rayon::join(|| fill_part(first, 0..size / 2), || fill_part(second, size / 2..size));
        first.and(second)
    }
}

/// An operand that broadcasts along the axis stays whole.
fn part_of(operand: &Tensor, axis_from_end: usize, part: &Range<usize>) -> Tensor {
    let mut shape = operand.shape().to_vec();
    let Some(axis) = shape.len().checked_sub(axis_from_end).filter(|&axis| shape[axis] > 1) else {
        return operand.clone();
    };
    let step = operand.data().len() / shape[axis];
    shape[axis] = part.len();
    Tensor::new(operand.dtype(), shape, operand.data().slice(part.start * step..part.end * step))
        .expect("the axes before it have a size of 1")
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::eval::reference::kernel::on_operands;
    use crate::eval::reference::rough::tests::waves;
    use crate::eval::{Reference, cast, from_singles};
    use crate::graph::{Model, Node};

    #[test]
    fn slabs_give_the_bits_of_the_whole() {
        const WHOLE: &[usize] = &[3, 5, 67, 200];
        let along = |op, axis: i64| Node::bare(op).with("axis", axis.into());
        let forms: [(Node, &[&[usize]]); 9] = [
            (Node::bare(Op::Erf), &[WHOLE]),
            (Node::bare(Op::Add), &[WHOLE, &[200]]),
            (Node::bare(Op::Sub), &[&[5, 1, 200], &[3, 1, 67, 1]]),
            (Node::bare(Op::Where), &[&[3, 1, 67, 200], &[], WHOLE]),
            (along(Op::Softmax, -1), &[WHOLE]),
            (along(Op::Softmax, 1), &[WHOLE]),
            (along(Op::LayerNormalization, 2), &[WHOLE, &[67, 200], &[67, 200]]),
            (Node::bare(Op::MatMul), &[&[3, 5, 67, 9], &[9, 200]]),
            (Node::bare(Op::MatMul), &[&[3, 1, 67, 9], &[5, 9, 200]]),
        ];
        let plan = Reference::new(&Model::default());
        for (node, shapes) in forms {
            let floats =
                |shape: &&[usize]| cast(&from_singles(shape, waves(shape.iter().product())), DType::F16);
            let mut operands: Vec<_> = shapes.iter().map(floats).collect();
            if node.op == Op::Where {
                let bits = (0..operands[0].len()).map(|index| (index % 7 < 3).into());
                operands[0] = Tensor::from_ints(DType::Bool, shapes[0].into(), bits);
            }
            let results = vec![Expected { dtype: DType::F16, shape: Some(WHOLE.into()) }];
            let call = Call { node: &node, operands: operands.iter().map(Some).collect(), results };
            let count = AtomicUsize::new(0);
            let kernel = |call: &Call| {
                count.fetch_add(1, Ordering::Relaxed);
                on_operands(&plan, call)?.pop()
            };
            assert!(compute(&call, kernel).unwrap() == kernel(&call).unwrap(), "{:?} of {shapes:?}", node.op);
            assert!(count.into_inner() > 3);
        }
    }
}
