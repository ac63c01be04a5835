//! Operators that select elements.

use super::{Shape, up_to};
use crate::analysis::dim::Dim;
use crate::analysis::site::{Inferred, Site, Stop, invalid, show};

pub fn slice(site: &Site) -> Inferred<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let lists = (site.list(1), site.list(2), site.list(4));
    let ((Ok(Some(starts)), Ok(Some(ends)), Ok(steps)), Ok(axes)) = (lists, site.axes(3, shape.len())) else {
        return Ok(shape.iter().map(up_to).collect());
    };
    let axes = axes.unwrap_or_else(|| (0..starts.len()).collect());
    let steps = steps.unwrap_or_else(|| vec![Dim::ONE; starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || axes.len() > shape.len() {
        return invalid(format!(
            "{} cannot be sliced from {} to {}",
            show(&shape),
            show(&starts),
            show(&ends)
        ));
    }
    for (index, axis) in axes.into_iter().enumerate() {
        let length = slice_length(&shape[axis], &starts[index], &ends[index], &steps[index]);
        shape[axis] =
            length.map_or_else(|| up_to(&shape[axis]), |length| length.within(up_to(&shape[axis]).range()));
    }
    Ok(shape)
}

fn slice_length(size: &Dim, start: &Dim, end: &Dim, step: &Dim) -> Option<Dim> {
    let position = |index: &Dim, least: &Dim, greatest: &Dim| {
        let from_start = match index.range() {
            range if range.lo.value >= 0 => index.clone(),
            range if range.hi.value < 0 => index.add(size),
            _ => return None,
        };
        Some(from_start.larger(least).smaller(greatest))
    };
    let (distance, stride) = match step.known()? {
        0 => return None,
        1.. => (position(end, &Dim::ZERO, size)?.sub(&position(start, &Dim::ZERO, size)?), step.clone()),
        // ONNX Runtime reads such an end as "past the first element", and the standard does not.
        ..=-1 if end.range().hi.value < i32::MAX.into() => {
            let last = size.plus(-1);
            (position(start, &Dim::ZERO, &last)?.sub(&position(end, &Dim::Known(-1), &last)?), step.times(-1))
        }
        _ => return None,
    };
    Some(distance.larger(&Dim::ZERO).ceil_div(&stride))
}

pub fn gather(site: &Site) -> Inferred<Shape> {
    let (data, indices) = (site.shape(0)?, site.fact(1)?);
    let axis = site.axis(data.len())?;
    let most = data[axis].range().hi.value;
    let beyond =
        [indices.range.hi.value, indices.range.lo.value].into_iter().find(|i| !(-most..most).contains(i));
    if let Some(index) = beyond.filter(|_| indices.is_tight) {
        return invalid(format!("the index {index} is outside axis {axis} of {}", show(data)));
    }
    Ok([&data[..axis], site.shape(1)?, &data[axis + 1..]].concat())
}

pub fn gather_nd(site: &Site) -> Inferred<Shape> {
    let (depth, outer) = site.shape(1)?.split_last().ok_or(Stop::Unknown)?;
    let indexed = depth.plus(site.int("batch_dims")?).known().ok_or(Stop::Unknown)?;
    Ok([outer, site.shape(0)?.get(indexed as usize..).ok_or(Stop::Unknown)?].concat())
}

pub fn one_hot(site: &Site) -> Inferred<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let depth = site.dim(1).or_else(|_| Ok(super::windows::size_in(site, site.fact(1)?.span)))?;
    shape.insert(site.axis(shape.len() + 1)?, depth);
    Ok(shape)
}

pub fn top_k(site: &Site) -> Inferred<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let axis = site.axis(shape.len())?;
    let k = site.dim(1)?;
    if shape[axis].plus(1).is_at_most(&k) {
        return invalid(format!("axis {axis} of {} has fewer than {k} elements", show(&shape)));
    }
    shape[axis] = k.within(up_to(&shape[axis]).range());
    Ok(shape)
}

pub fn compress(site: &Site) -> Inferred<Shape> {
    let (mut shape, axis) = along_axis_or_flat(site)?;
    shape[axis] = up_to(&shape[axis]);
    Ok(shape)
}

pub fn unique(site: &Site) -> Inferred<Vec<Shape>> {
    let (mut shape, axis) = along_axis_or_flat(site)?;
    let distinct = up_to(&shape[axis]);
    let all = std::mem::replace(&mut shape[axis], distinct.clone());
    Ok(vec![shape, vec![distinct.clone()], vec![all], vec![distinct]])
}

/// Without an axis, Compress and Unique work on the flattened input.
fn along_axis_or_flat(site: &Site) -> Inferred<(Shape, usize)> {
    let input = site.shape(0)?;
    match site.node.int("axis") {
        Some(_) => Ok((input.to_vec(), site.axis(input.len())?)),
        None => Ok((vec![Dim::product(input)], 0)),
    }
}

pub fn non_max_suppression(site: &Site) -> Inferred<Shape> {
    let selected = site.shape(1).map_or_else(|_| site.unknown_dim(), |scores| up_to(&Dim::product(scores)));
    Ok(vec![selected, Dim::Known(3)])
}
