//! Exact kernels: integer arithmetic that refuses to overflow, casts, and IEEE float arithmetic.

use ndarray::{ArrayD, Axis, Dimension};

use super::Call;
use crate::graph::{DType, Op, Tensor};
use crate::operators::{Binary, Unary, axis_index, flat};

pub fn evaluate(call: &Call) -> Option<Tensor> {
    if call.node.op == Op::NonZero {
        return non_zero(call.operand(0)?);
    }
    let (dtype, shape) = (call.results.first()?.dtype, call.results[0].shape.as_deref()?);
    match call.node.op {
        Op::Cast | Op::CastLike => cast(call.operand(0)?, dtype),
        Op::ConstantOfShape => {
            let zero = Tensor::from_floats(DType::F32, vec![], [0.0]);
            let value = call.node.tensor("value").unwrap_or(&zero);
            let is_one_element = value.len() == 1 && dtype.bits() >= 8;
            Tensor::new(
                dtype,
                shape.into(),
                value.data().repeat(Tensor::count(shape).filter(|_| is_one_element)?).into(),
            )
        }
        _ if call.operand(0)?.dtype().is_integer() => {
            // Every runtime wraps the other types around, but the width of these two may yet change.
            let may_wrap = !matches!(dtype, DType::I32 | DType::I64)
                && matches!(call.node.op, Op::Add | Op::BitShift | Op::Mul | Op::Sub);
            let fits = |values: &Vec<i128>| may_wrap || values.iter().all(|&value| dtype.holds(value));
            let values = integers(call, shape).filter(fits)?;
            (values.len() == Tensor::count(shape)?).then(|| Tensor::from_ints(dtype, shape.into(), values))
        }
        _ => floats(call, dtype, shape),
    }
}

fn integers(call: &Call, shape: &[usize]) -> Option<Vec<i128>> {
    let input = call.operand(0)?;
    let operand = |index| broadcast(call.operand(index)?, call.operand(index)?.ints()?, shape);
    if let Some(op) = Binary::of(call.node) {
        return (1..call.operands.len())
            .try_fold(operand(0)?, |a, index| zip(a, operand(index)?, |a, b| op.on_ints(a, b)));
    }
    if let Some(op) = Unary::of(call.node) {
        return input.ints()?.map(|value| op.on_int(value, input.dtype())).collect();
    }
    let scalar = |index| call.operand(index)?.ints()?.next();
    match call.node.op {
        Op::Clip => {
            let (least, greatest) = (scalar(1).unwrap_or(i128::MIN), scalar(2).unwrap_or(i128::MAX));
            Some(input.ints()?.map(|value| value.max(least).min(greatest)).collect())
        }
        Op::Range => {
            let (start, delta) = (scalar(0)?, scalar(2)?);
            Some((0..*shape.first()? as i128).map(|index| start + index * delta).collect())
        }
        Op::CumSum => cumulative_sum(call, array(input)?, scalar(1)? as i64),
        Op::ReduceMax => reduce(call, shape, Binary::Max),
        Op::ReduceMin => reduce(call, shape, Binary::Min),
        Op::ReduceProd => reduce(call, shape, Binary::Mul),
        Op::ReduceSum => reduce(call, shape, Binary::Add),
        _ => None,
    }
}

fn floats(call: &Call, dtype: DType, shape: &[usize]) -> Option<Tensor> {
    let operand = |index| broadcast(call.operand(index)?, call.operand(index)?.floats()?, shape);
    // FLOAT64 is wide enough that rounding its result gives what the narrower type would.
    let values = match (Binary::of(call.node), Unary::of(call.node)) {
        (Some(op), _) if op.is_comparison() => {
            let outcomes = zip(operand(0)?, operand(1)?, |a, b| op.compare(a, b).map(i128::from))?;
            return Some(Tensor::from_ints(dtype, shape.into(), outcomes));
        }
        (Some(op), _) => (1..call.operands.len()).try_fold(operand(0)?, |a, index| {
            zip(a, operand(index)?, |a, b| Some(dtype.round(op.on_floats(a, b)?)))
        })?,
        (_, Some(op)) => call.operand(0)?.floats()?.map(|value| op.on_float(value)).collect::<Option<_>>()?,
        _ => return None,
    };
    Some(Tensor::from_floats(dtype, shape.into(), values))
}

fn cast(input: &Tensor, to: DType) -> Option<Tensor> {
    let shape = input.shape().to_vec();
    Some(match (input.ints(), input.floats()) {
        (Some(ints), _) if to == DType::Bool => {
            Tensor::from_ints(to, shape, ints.map(|value| (value != 0).into()))
        }
        (Some(ints), _) if to.is_integer() => Tensor::from_ints(to, shape, ints),
        (Some(ints), _) if to.is_float() => {
            Tensor::from_floats(to, shape, ints.map(|value| to.round_integer(value)))
        }
        (_, Some(floats)) if to == DType::Bool => {
            Tensor::from_ints(to, shape, floats.map(|value| (value != 0.0).into()))
        }
        (_, Some(floats)) if to.is_float() => Tensor::from_floats(to, shape, floats),
        // A float that its integer type cannot hold has no defined result.
        (_, Some(floats))
            if to.is_integer() && floats.clone().all(|value| !value.is_nan() && to.holds(value as i128)) =>
        {
            Tensor::from_ints(to, shape, floats.map(|value| value as i128))
        }
        _ => return None,
    })
}

fn non_zero(input: &Tensor) -> Option<Tensor> {
    let flags = array(&cast(input, DType::Bool)?).filter(|flags| flags.ndim() > 0)?;
    let found: Vec<_> = flags.indexed_iter().filter(|(_, flag)| **flag != 0).map(|(at, _)| at).collect();
    let by_axis = (0..flags.ndim()).flat_map(|axis| found.iter().map(move |at| at.slice()[axis] as i128));
    Some(Tensor::from_ints(DType::I64, vec![flags.ndim(), found.len()], by_axis))
}

fn cumulative_sum(call: &Call, mut values: ArrayD<i128>, axis: i64) -> Option<Vec<i128>> {
    for mut lane in values.lanes_mut(Axis(axis_index(axis, call.operand(0)?.shape().len())?)) {
        if call.node.flag("reverse") {
            lane.invert_axis(Axis(0));
        }
        let mut sum = 0;
        for value in lane {
            let before = sum;
            sum += *value;
            *value = if call.node.flag("exclusive") { before } else { sum };
        }
    }
    Some(values.into_iter().collect())
}

fn reduce(call: &Call, shape: &[usize], op: Binary) -> Option<Vec<i128>> {
    let values = call.reduced_lanes(array(call.operand(0)?)?)?;
    let length = values.len().checked_div(Tensor::count(shape)?).filter(|&length| length > 0)?;
    values.chunks(length).map(|lane| lane[1..].iter().try_fold(lane[0], |a, &b| op.on_ints(a, b))).collect()
}

fn array(tensor: &Tensor) -> Option<ArrayD<i128>> {
    ArrayD::from_shape_vec(tensor.shape(), tensor.ints()?.collect()).ok()
}

pub fn broadcast<T: Copy>(
    tensor: &Tensor,
    values: impl Iterator<Item = T>,
    shape: &[usize],
) -> Option<Vec<T>> {
    let values: Vec<T> = values.collect();
    match values[..] {
        _ if tensor.shape() == shape => Some(values),
        [value] => Some(vec![value; Tensor::count(shape)?]),
        _ => Some(flat(ArrayD::from_shape_vec(tensor.shape(), values).ok()?.broadcast(shape)?)),
    }
}

fn zip<T, U>(a: Vec<T>, b: Vec<T>, f: impl Fn(T, T) -> Option<U>) -> Option<Vec<U>> {
    a.into_iter().zip(b).map(|(a, b)| f(a, b)).collect()
}
