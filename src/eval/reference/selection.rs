//! Operators that rank or filter elements.

use std::cmp::Ordering;

use ndarray::{Axis, Ix3};

use super::arrays::{around, row_major, select, select_along};
use crate::eval::Call;
use crate::graph::{DType, Op, Tensor};

/// A key for each element that sorts as the element does, with NaN above all else.
fn sort_keys(tensor: &Tensor) -> Option<Vec<i128>> {
    let key = |value: f64| match value.abs().to_bits().into() {
        magnitude if value < 0.0 => -i128::abs(magnitude),
        magnitude => magnitude,
    };
    tensor.ints().map(Iterator::collect).or_else(|| Some(tensor.floats()?.map(key).collect()))
}

fn positions(shape: &[usize], values: impl IntoIterator<Item = usize>) -> Tensor {
    Tensor::from_ints(DType::I64, shape.into(), values.into_iter().map(|value| value as i128))
}

pub fn position_of_extreme(call: &Call) -> Option<Tensor> {
    let (x, keys) = (call.operand(0)?, sort_keys(call.operand(0)?)?);
    let [outer, size, inner] = around(x.shape(), call.axis()?);
    let sign = if call.node.op == Op::ArgMax { 1 } else { -1 };
    let direction = if call.node.flag("select_last_index") { 1 } else { -1 };
    let best = |lane: usize| {
        let start = lane / inner * size * inner + lane % inner;
        (0..size).max_by_key(|&step| (sign * keys[start + step * inner], direction * step as i64))
    };
    Some(positions(call.shape()?, (0..outer * inner).map(best).collect::<Option<Vec<_>>>()?))
}

/// Of equal elements, the first comes first.
pub fn top_k(call: &Call) -> Option<Vec<Tensor>> {
    let (x, keys, shape) = (call.operand(0)?, sort_keys(call.operand(0)?)?, call.shape()?);
    let ([outer, size, inner], count) = (around(x.shape(), call.axis()?), shape[call.axis()?]);
    let sign = if call.node.flag("largest") { -1 } else { 1 };
    let mut places = vec![0; outer * count * inner];
    for lane in 0..outer * inner {
        let (before, after) = (lane / inner, lane % inner);
        let mut ranked: Vec<_> = (0..size).map(|step| (before * size + step) * inner + after).collect();
        ranked.sort_by_key(|&place| sign * keys[place]);
        for (rank, &place) in ranked.get(..count)?.iter().enumerate() {
            places[(before * count + rank) * inner + after] = place;
        }
    }
    let indices = positions(shape, places.iter().map(|place| place / inner % size));
    Some(vec![select(x, shape, places.into_iter().map(Some), None)?, indices])
}

/// The first operand and its axis, or without an axis all of it as a vector.
fn along_optional_axis(call: &Call) -> Option<(Tensor, usize)> {
    let x = call.operand(0)?;
    match call.node.int("axis") {
        Some(_) => Some((x.clone(), call.axis()?)),
        None => Some((x.reshaped(vec![x.len()])?, 0)),
    }
}

pub fn compress(call: &Call) -> Option<Tensor> {
    let (x, axis) = along_optional_axis(call)?;
    let kept =
        call.list(1)?.into_iter().enumerate().filter(|&(step, flag)| flag != 0 && step < x.shape()[axis]);
    select_along(&x, axis, &kept.map(|(step, _)| Some(step)).collect::<Vec<_>>(), None)
}

pub fn unique(call: &Call) -> Option<Vec<Tensor>> {
    let (x, axis) = along_optional_axis(call)?;
    let keys = ndarray::ArrayD::from_shape_vec(x.shape(), sort_keys(&x)?).ok()?;
    let slices: Vec<_> = keys.axis_iter(Axis(axis)).map(|slice| row_major(slice.to_owned())).collect();
    let mut order: Vec<_> = (0..slices.len()).collect();
    order.sort_by_key(|&step| &slices[step]);
    let mut groups: Vec<_> = order.chunk_by(|&a, &b| slices[a] == slices[b]).collect();
    if !call.node.flag("sorted") {
        groups.sort_by_key(|group| group[0]);
    }
    let mut inverse = vec![0; slices.len()];
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&step| inverse[step] = number);
    }
    Some(vec![
        select_along(&x, axis, &groups.iter().map(|group| Some(group[0])).collect::<Vec<_>>(), None)?,
        positions(&[groups.len()], groups.iter().map(|group| group[0])),
        positions(&[slices.len()], inverse),
        positions(&[groups.len()], groups.iter().map(|group| group.len())),
    ])
}

/// The least and the greatest coordinate along each axis.
type Bounds = [[f32; 2]; 2];

pub fn suppress(call: &Call) -> Option<Tensor> {
    let [boxes, scores] =
        [0, 1].map(|index| call.reals(index)?.mapv(|x| x as f32).into_dimensionality::<Ix3>().ok());
    let (boxes, scores, limit) = (boxes?, scores?, call.number(2).unwrap_or(0.0) as usize);
    let (max_overlap, min_score) = (call.number(3).unwrap_or(0.0) as f32, call.number(4));
    let mut rows = vec![];
    for (image, (boxes, scores)) in boxes.outer_iter().zip(scores.outer_iter()).enumerate() {
        let bounds_of = |row: ndarray::ArrayView1<f32>| -> Bounds {
            [0, 1].map(|axis| match (row[axis], row[axis + 2]) {
                (centre, size) if call.node.flag("center_point_box") => {
                    [centre - size / 2.0, centre + size / 2.0]
                }
                (a, b) => [a.min(b), a.max(b)],
            })
        };
        let bounds: Vec<_> = boxes.outer_iter().map(bounds_of).collect();
        for (class, scores) in scores.outer_iter().enumerate() {
            let is_candidate =
                |&index: &usize| min_score.is_none_or(|least| f64::from(scores[index]) > least);
            let mut candidates: Vec<_> = (0..scores.len()).filter(is_candidate).collect();
            candidates.sort_by(|&a, &b| scores[b].partial_cmp(&scores[a]).unwrap_or(Ordering::Equal));
            let mut kept: Vec<usize> = vec![];
            for index in candidates {
                if kept.len() < limit
                    && kept.iter().all(|&other| overlap(bounds[index], bounds[other]) <= max_overlap)
                {
                    kept.push(index);
                }
            }
            rows.extend(kept.into_iter().flat_map(|index| [image, class, index]));
        }
    }
    Some(positions(&[rows.len() / 3, 3], rows))
}

/// The intersection over the union.
fn overlap(a: Bounds, b: Bounds) -> f32 {
    let area =
        |bounds: Bounds| bounds.iter().map(|[least, greatest]| (greatest - least).max(0.0)).product::<f32>();
    let shared = area([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}
