//! Operators that place elements by their position, beyond those that folding knows.

use std::collections::BTreeMap;

use ndarray::{Dimension, IxDyn};

use super::arrays::{Element, from_reals, row_major, row_major_place, select, select_along};
use crate::eval::{Call, numeric};
use crate::graph::{DType, Op, Tensor};
use crate::operators::{axes_or_all, axis_index};

#[rustfmt::skip]
pub const OPERATORS: [Op; 15] = [
    Op::CenterCropPad, Op::DepthToSpace, Op::EyeLike, Op::GatherND, Op::OneHot, Op::Pad, Op::Range,
    Op::ReverseSequence, Op::ScatterElements, Op::ScatterND, Op::Shape, Op::Size, Op::SpaceToDepth,
    Op::TensorScatter, Op::Trilu,
];

pub fn compute(call: &Call) -> Option<Tensor> {
    let x = call.operand(0)?;
    match call.node.op {
        Op::Shape => Some(shape(call, x)),
        Op::Size => Some(Tensor::scalar(DType::I64, x.len() as i128)),
        Op::Range if x.dtype().is_integer() => numeric::evaluate(call),
        Op::Range => range(call),
        Op::EyeLike => {
            let (&[_, columns], diagonal) = (x.shape().try_into().ok()?, call.node.int("k")?);
            let is_one = |place: usize| (place % columns) as i64 - (place / columns) as i64 == diagonal;
            Some(from_reals(x.shape(), (0..x.len()).map(|place| is_one(place).into())))
        }
        Op::Trilu => triangle(call, x),
        Op::OneHot => one_hot(call),
        Op::Pad => pad(call, x),
        Op::CenterCropPad => crop_centre(call, x),
        Op::DepthToSpace | Op::SpaceToDepth => move_blocks(call, x),
        Op::ReverseSequence => reverse_sequences(call, x),
        Op::GatherND => select(x, call.shape()?, addressed(call)?.into_iter().map(Some), None),
        Op::TensorScatter => scatter(call, x, call.operand(1)?, cache_places(call, x)?),
        _ => scatter(call, x, call.operand(2)?, addressed(call)?),
    }
}

/// Why a node gave no result, if that is the model's fault.
pub fn fault(call: &Call) -> Option<String> {
    let (shape, second) = (call.operand(0)?.shape(), call.list(1)?);
    let sizes = match call.node.op {
        Op::Div | Op::Mod => return second.contains(&0).then(|| "it divides an integer by zero".into()),
        Op::Gather | Op::GatherElements | Op::ScatterElements => &shape[call.axis()?..][..1],
        Op::GatherND | Op::ScatterND => shape
            .get(call.size_attribute("batch_dims").unwrap_or(0)..)?
            .get(..*call.operand(1)?.shape().last()?)?,
        _ => return None,
    };
    let (index, size) = second
        .into_iter()
        .zip(sizes.iter().cycle())
        .find(|&(index, &size)| axis_index(index, size).is_none())?;
    Some(format!("the index {index} is outside an axis of size {size}"))
}

fn each_position(shape: &[usize]) -> impl Iterator<Item = IxDyn> {
    ndarray::indices(shape).into_iter()
}

fn shape(call: &Call, x: &Tensor) -> Tensor {
    let rank = x.shape().len() as i64;
    let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let (start, end) =
        (bound(call.node.int("start").unwrap_or(0)), bound(call.node.int("end").unwrap_or(rank)));
    Tensor::vector(
        &x.shape().get(start..end).unwrap_or_default().iter().map(|&size| size as i64).collect::<Vec<_>>(),
    )
}

fn range(call: &Call) -> Option<Tensor> {
    let (start, limit, step) = (call.number(0)?, call.number(1)?, call.number(2)?);
    let count = Some((call.operand(0)?.dtype().round(limit - start) / step).ceil())
        .filter(|count| count.is_finite())? as usize;
    Some(from_reals(&[count], (0..count).map(|index| start + index as f64 * step)))
}

fn triangle(call: &Call, x: &Tensor) -> Option<Tensor> {
    let (&[rows, columns], diagonal) = (x.shape().last_chunk()?, call.number(1).unwrap_or(0.0) as i64);
    let is_upper = call.node.flag("upper");
    let is_kept = |&place: &usize| {
        let offset = (place % columns) as i64 - (place / columns % rows) as i64;
        if is_upper { offset >= diagonal } else { offset <= diagonal }
    };
    select(x, x.shape(), (0..x.len()).map(|place| Some(place).filter(is_kept)), None)
}

fn one_hot(call: &Call) -> Option<Tensor> {
    let (indices, depth) = (call.reals(0)?, call.number(1)? as usize);
    let (axis, mut shape) =
        (axis_index(call.node.int("axis")?, indices.ndim() + 1)?, indices.shape().to_vec());
    shape.insert(axis, depth);
    let (inner, indices) = (shape[axis + 1..].iter().product::<usize>(), row_major(indices));
    let is_on = |place: usize| {
        let index = indices[place / (depth * inner) * inner + place % inner];
        axis_index(index as i64, depth) == Some(place / inner % depth)
    };
    select(call.operand(2)?, &shape, (0..Tensor::count(&shape)?).map(|place| Some(is_on(place).into())), None)
}

fn pad(call: &Call, x: &Tensor) -> Option<Tensor> {
    let (pads, mode) = (call.list(1)?, call.node.string("mode")?);
    let (axes, mut result) = (axes_or_all(call.list(3).as_deref(), x.shape().len())?, x.clone());
    for (index, &axis) in axes.iter().enumerate() {
        let (before, after) = (*pads.get(index)?, *pads.get(index + axes.len())?);
        // A negative pad crops, and the mode only sees what is left.
        let (first, size) = ((-before).max(0), x.shape()[axis] as i64 + before.min(0) + after.min(0));
        let source = |at: i64| match mode {
            _ if (0..size).contains(&at) => Some(at),
            _ if size <= 0 => None,
            "edge" => Some(at.clamp(0, size - 1)),
            "wrap" => Some(at.rem_euclid(size)),
            "reflect" => Some(size - 1 - (at.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs()),
            _ => None,
        };
        if before != 0 || after != 0 {
            let steps: Vec<_> = (-before.max(0)..size + after.max(0))
                .map(|at| Some((first + source(at)?) as usize))
                .collect();
            result = select_along(&result, axis, &steps, call.operand(2))?;
        }
    }
    Some(result)
}

fn crop_centre(call: &Call, x: &Tensor) -> Option<Tensor> {
    let mut result = x.clone();
    for (axis, wanted) in axes_or_all(call.node.ints("axes"), x.shape().len())?.into_iter().zip(call.list(1)?)
    {
        let size = x.shape()[axis] as i64;
        let sources = (0..wanted).map(|at| at + (size - wanted) / 2);
        let steps: Vec<_> = sources.map(|at| (0..size).contains(&at).then_some(at as usize)).collect();
        result = select_along(&result, axis, &steps, None)?;
    }
    Some(result)
}

fn move_blocks(call: &Call, x: &Tensor) -> Option<Tensor> {
    let (block, shape) = (call.size_attribute("blocksize")?, call.shape()?);
    let (is_channel_first, to_space) = (call.node.string("mode")? == "CRD", call.node.op == Op::DepthToSpace);
    let (deep, wide) = if to_space { (x.shape(), shape) } else { (shape, x.shape()) };
    let mut places = vec![None; x.len()];
    for (wide_place, at) in each_position(wide).enumerate() {
        let (channel, within) = (at[1], at[2] % block * block + at[3] % block);
        let depth =
            if is_channel_first { channel * block * block + within } else { within * wide[1] + channel };
        let deep_place = row_major_place(&[at[0], depth, at[2] / block, at[3] / block], deep);
        let (from, to) = if to_space { (deep_place, wide_place) } else { (wide_place, deep_place) };
        places[to] = Some(from);
    }
    select(x, shape, places, None)
}

fn reverse_sequences(call: &Call, x: &Tensor) -> Option<Tensor> {
    let (batch, time, lengths) =
        (call.size_attribute("batch_axis")?, call.size_attribute("time_axis")?, call.sizes(1)?);
    let source = |mut at: IxDyn| {
        if at[time] < lengths[at[batch]] {
            at[time] = lengths[at[batch]] - 1 - at[time];
        }
        Some(row_major_place(at.slice(), x.shape()))
    };
    select(x, x.shape(), each_position(x.shape()).map(source), None)
}

/// The places in the data that the indices of a scatter or a GatherND stand for, element by element.
fn addressed(call: &Call) -> Option<Vec<usize>> {
    let (shape, index_shape, indices) = (call.operand(0)?.shape(), call.operand(1)?.shape(), call.list(1)?);
    if call.node.op == Op::ScatterElements {
        let axis = call.axis()?;
        let place = |(mut at, index): (IxDyn, i64)| {
            at[axis] = axis_index(index, shape[axis])?;
            Some(row_major_place(at.slice(), shape))
        };
        return each_position(index_shape).zip(indices).map(place).collect();
    }
    let ((&depth, rows), batch_rank) =
        (index_shape.split_last()?, call.size_attribute("batch_dims").unwrap_or(0));
    let length: usize = shape.get(batch_rank + depth..)?.iter().product();
    let rows_of_a_batch: usize = rows.get(batch_rank..)?.iter().product();
    let mut places = vec![];
    for row in 0..rows.iter().product() {
        let mut steps = indices[row * depth..][..depth].iter().zip(&shape[batch_rank..]);
        let block = steps.try_fold(row / rows_of_a_batch, |block, (&at, &size)| {
            Some(block * size + axis_index(at, size)?)
        })?;
        places.extend(block * length..(block + 1) * length);
    }
    Some(places)
}

fn cache_places(call: &Call, cache: &Tensor) -> Option<Vec<usize>> {
    let (axis, starts, is_circular) = (call.axis()?, call.sizes(2), call.node.string("mode")? == "circular");
    let size = cache.shape()[axis];
    let place = |mut at: IxDyn| {
        let step = at[axis] + starts.as_ref().map_or(0, |starts| starts[at[0]]);
        at[axis] = Some(step % size).filter(|_| is_circular || step < size)?;
        Some(row_major_place(at.slice(), cache.shape()))
    };
    each_position(call.operand(1)?.shape()).map(place).collect()
}

fn scatter(call: &Call, data: &Tensor, updates: &Tensor, places: Vec<usize>) -> Option<Tensor> {
    let reduction = call.node.string("reduction").unwrap_or("none");
    match data.dtype().is_integer() {
        true => scatter_in(data, updates, places, reduction, |sum: i128, count| sum.div_euclid(count.into())),
        false => scatter_in(data, updates, places, reduction, |sum: f64, count| sum / f64::from(count)),
    }
}

fn scatter_in<T: Element + PartialOrd>(
    data: &Tensor,
    updates: &Tensor,
    places: Vec<usize>,
    reduction: &str,
    mean: fn(T, u32) -> T,
) -> Option<Tensor> {
    let mut result = T::array(data)?.into_owned();
    let (values, mut counts) = (result.as_slice_mut()?, BTreeMap::new());
    for (place, &new) in places.into_iter().zip(T::array(updates)?.iter()) {
        let old = *values.get(place)?;
        values[place] = match reduction {
            "mean" => {
                *counts.entry(place).or_insert(1) += 1;
                old + new
            }
            "add" => old + new,
            "mul" => old * new,
            "max" if old > new => old,
            "min" if old < new => old,
            "max" | "min" | "none" => new,
            _ => return None,
        };
    }
    counts.into_iter().for_each(|(place, count)| values[place] = mean(values[place], count));
    Some(T::tensor(result))
}
