//! Brings the huge mask in front of a Softmax into FLOAT16.
//!
//! In a row that is masked throughout, FLOAT32 loses the scores in the rounding of a sum with -1e9.
//! A smaller constant cannot do that, since a builder may add with more digits than the graph states.

use super::marks::NEAR_LIMIT;
use crate::analysis::Analysis;
use crate::graph::{DType, Node, Op, Tensor, ValueId, Values};
use crate::operators::axis_index;

/// Far enough below any score to weigh nothing, and their sum is still finite.
const FLOOR: f64 = -49152.0;
/// From -2^26 down, FLOAT32 values are at least 8 apart, which is more than usual scores are.
const ERASES_SCORES: f64 = -67_108_864.0;

/// What takes the place of a mask.
#[derive(Clone, Copy)]
pub struct HalvedMask {
    pub bias: ValueId,
    /// Marks the rows in which the mask leaves nothing of the scores, if there can be any.
    drowned: Option<ValueId>,
}

/// Whether `mask`, which `node` puts on the input of `softmax`, has a form in FLOAT16.
pub fn can_halve(mask: ValueId, node: &Node, softmax: &Node, values: &Values, analysis: &Analysis) -> bool {
    if node.op == Op::Where {
        return values.constant(mask).is_some_and(|fill| fill.len() == 1);
    }
    let last_axis = |id: ValueId| analysis.fact(id).shape.as_ref()?.len().checked_sub(1);
    let Some(axis) = softmax.int("axis") else { return false };
    let is_by_rows =
        node.output(0).and_then(last_axis).is_some_and(|last| axis_index(axis, last + 1) == Some(last));
    let can_level = || last_axis(mask).is_some();
    is_by_rows && values.constant(mask).map_or_else(can_level, leaves_each_row_open)
}

/// Whether FLOAT32 loses all of such scores, and of ones twice as large, in a sum with `-fill`.
/// No form in FLOAT16 matches a sum that loses only a part.
pub fn erases_scores(fill: f64, scores: f64) -> bool {
    -fill < ERASES_SCORES && 2.0 * scores < fill * f64::from(f32::EPSILON) / 4.0
}

fn leaves_each_row_open(mask: &Tensor) -> bool {
    let elements: Vec<_> = mask.floats().into_iter().flatten().collect();
    let width = mask.shape().last().map_or(1, |&width| width.max(1));
    elements.chunks(width).all(|row| row.iter().any(|value| value.abs() <= NEAR_LIMIT))
}

impl HalvedMask {
    pub fn of(mask: ValueId, values: &mut Values, analysis: &Analysis, nodes: &mut Vec<Node>) -> Self {
        let Some(tensor) = values.constant(mask).cloned() else {
            return Self::levelled(mask, values, analysis, nodes);
        };
        let floored = tensor.floats().into_iter().flatten().map(|value| value.max(FLOOR));
        let floored = Tensor::from_floats(DType::F16, tensor.shape().into(), floored);
        Self { bias: values.derive_constant(mask, "float16", floored), drowned: None }
    }

    /// Raises each row until its top is zero, which changes nothing for a Softmax.
    fn levelled(mask: ValueId, values: &mut Values, analysis: &Analysis, nodes: &mut Vec<Node>) -> Self {
        let [floor, limit] = [("floor", FLOOR), ("limit", ERASES_SCORES)].map(|(role, value)| {
            values.derive_constant(mask, role, Tensor::from_floats(DType::F32, vec![], [value]))
        });
        let [top, level, low, floored, bias, drowned] =
            ["top", "level", "low", "floored", "float16", "drowned"].map(|role| values.derive(mask, role));
        let last = [analysis.fact(mask).shape.as_ref().map_or(0, Vec::len) as i64 - 1];
        let axes = values.derive_constant(mask, "axes", Tensor::vector(&last));
        nodes.extend([
            Node::new(Op::ReduceMax, [mask, axes], top),
            Node::new(Op::Sub, [mask, top], level),
            // Max might drop the NaN of a row of infinities, which a model may test for.
            Node::new(Op::Less, [level, floor], low),
            Node::new(Op::Where, [low, floor, level], floored),
            Node::cast(floored, DType::F16, bias),
            Node::new(Op::Less, [top, limit], drowned),
        ]);
        Self { bias, drowned: Some(drowned) }
    }

    /// What the mask leaves of FLOAT16 scores.
    pub fn remains_of(self, scores: ValueId, values: &mut Values, nodes: &mut Vec<Node>) -> ValueId {
        let Some(drowned) = self.drowned else { return scores };
        let zero = values.derive_constant(scores, "zero", Tensor::from_floats(DType::F16, vec![], [0.0]));
        let remains = values.derive(scores, "remains");
        nodes.push(Node::new(Op::Where, [drowned, zero, scores], remains));
        remains
    }
}
