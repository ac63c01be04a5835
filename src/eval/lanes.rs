//! Float operators along axes, computed in FLOAT64 and rounded once. tract gets some of them wrong,
//! and attention masks bring infinities to them.

use ndarray::{ArrayD, Axis};

use super::Call;
use crate::graph::{Op, Tensor};
use crate::operators::axis_index;

pub fn evaluate(call: &Call) -> Option<Tensor> {
    let (input, result) = (call.operand(0).filter(|input| input.len() > 0)?, call.results.first()?);
    let elements = || {
        let values: Vec<_> = input.floats()?.collect();
        // Runtimes differ on whether a maximum passes a NaN on.
        Some(values).filter(|values| !values.iter().any(|value| value.is_nan()))
    };
    let values = match call.node.op {
        Op::LogSoftmax => softmax(call, elements()?, |logarithm| logarithm)?,
        Op::Softmax => softmax(call, elements()?, f64::exp)?,
        op => {
            let reduction = reduction(op)?;
            let values = ArrayD::from_shape_vec(input.shape(), elements()?).ok()?;
            call.reduced_lanes(values)?
                .chunks(input.len() / Tensor::count(result.shape.as_ref()?)?)
                .map(reduction)
                .collect()
        }
    };
    Some(Tensor::from_floats(result.dtype, result.shape.clone()?, values))
}

pub fn reduction(op: Op) -> Option<fn(&[f64]) -> f64> {
    Some(match op {
        Op::ReduceL1 => |lane| sum(lane, f64::abs),
        Op::ReduceL2 => |lane| sum(lane, |x| x * x).sqrt(),
        Op::ReduceLogSum => |lane| sum(lane, |x| x).ln(),
        Op::ReduceLogSumExp => log_sum_exp,
        Op::ReduceMax => greatest,
        Op::ReduceMean => |lane| sum(lane, |x| x) / lane.len() as f64,
        Op::ReduceMin => |lane| lane.iter().copied().fold(f64::INFINITY, f64::min),
        Op::ReduceProd => |lane| lane.iter().product(),
        Op::ReduceSum => |lane| sum(lane, |x| x),
        Op::ReduceSumSquare => |lane| sum(lane, |x| x * x),
        _ => return None,
    })
}

fn softmax(call: &Call, values: Vec<f64>, finish: fn(f64) -> f64) -> Option<Vec<f64>> {
    let shape = call.operand(0)?.shape();
    let axis = axis_index(call.node.int("axis")?, shape.len())?;
    let mut values = ArrayD::from_shape_vec(shape, values).ok()?;
    for mut lane in values.lanes_mut(Axis(axis)) {
        let peak = greatest(&lane.to_vec());
        lane -= peak;
        let total = log_sum_exp(&lane.to_vec());
        lane.mapv_inplace(|x| finish(x - total));
    }
    Some(values.into_iter().collect())
}

pub fn log_sum_exp(lane: &[f64]) -> f64 {
    let peak = greatest(lane);
    if peak.is_infinite() { peak } else { peak + sum(lane, |x| (x - peak).exp()).ln() }
}

fn greatest(lane: &[f64]) -> f64 {
    lane.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn sum(lane: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    lane.iter().copied().map(term).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::Expected;
    use crate::graph::{DType, Node};

    #[test]
    fn softmax_takes_huge_values_and_infinities() {
        let input = Tensor::from_floats(DType::F32, vec![2, 2], [9e9, 9e9, 9e9, f64::NEG_INFINITY]);
        let results = vec![Expected { dtype: DType::F32, shape: Some(vec![2, 2]) }];
        let call = Call { node: &Node::bare(Op::Softmax), operands: vec![Some(&input)], results };
        assert_eq!(evaluate(&call), Some(Tensor::from_floats(DType::F32, vec![2, 2], [0.5, 0.5, 1.0, 0.0])));
    }
}
