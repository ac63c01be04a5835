//! Operators that lay the same elements out anew, join them or cut them up.

use super::{Shape, unify};
use crate::analysis::dim::Dim;
use crate::analysis::site::{Inferred, Site, Stop, invalid, resolve_axis, show};
use crate::graph::Op;

pub fn reshape(site: &Site) -> Inferred<Shape> {
    let (input, wanted) = (site.shape(0).ok(), site.dims(1)?);
    let copies_zero = !site.node.flag("allowzero");
    // `None` stands for the -1, which takes up the rest.
    let resolve = |(axis, dim): (usize, &Dim)| {
        let copied = input.and_then(|input| input.get(axis));
        match dim.known() {
            Some(-1) => None,
            Some(0) if copies_zero => Some(copied.cloned().unwrap_or_else(|| site.unknown_dim())),
            _ if dim.is_at_least(copies_zero.into()) || copied == Some(dim) => Some(dim.clone()),
            _ if dim.is_at_least(0) => Some(match (input, copied) {
                (_, Some(copied)) => dim.or_if_zero(copied),
                // There is no size to copy, so the node only runs if this is not 0.
                (Some(_), None) => dim.clone(),
                (None, _) => site.unknown_dim(),
            }),
            _ => Some(input.map_or_else(|| site.unknown_dim(), |input| any_factor(input, dim))),
        }
    };
    let resolved: Vec<_> = wanted.iter().enumerate().map(resolve).collect();
    let given: Shape = resolved.iter().flatten().cloned().collect();
    let Some(input) = input else {
        return Ok(resolved.into_iter().map(|dim| dim.unwrap_or_else(|| site.unknown_dim())).collect());
    };
    let (have, need) = (Dim::product(input), Dim::product(&given));
    let is_possible = match (resolved.len() - given.len(), have.known(), need.known()) {
        (0, ..) => unify(&have, &need).is_some(),
        (1, Some(have), Some(need)) => have.checked_rem(need).unwrap_or(have) == 0,
        (open, ..) => open == 1,
    };
    if !is_possible {
        return invalid(format!("{} cannot be reshaped to {}", show(input), show(&wanted)));
    }
    Ok(resolved.into_iter().map(|dim| dim.unwrap_or_else(|| remainder(input, &given))).collect())
}

/// A dimension that is asked for as `wanted`, which may be a size, or a 0 or -1 that stands for one.
fn any_factor(input: &[Dim], wanted: &Dim) -> Dim {
    let count = Dim::product(input);
    let factors = input.iter().chain([&count, &Dim::ZERO]).map(Dim::range);
    let most = factors.fold(count.range(), |most, range| most.hull(range));
    Dim::any_size(if count.is_at_least(1) { most } else { most.hull(wanted.range()) })
}

/// Equal factors are cancelled before the division, which keeps the bounds of the rest tight.
fn remainder(input: &[Dim], given: &[Dim]) -> Dim {
    let (mut left, mut divisor) = (input.to_vec(), Dim::ONE);
    for dim in given {
        match left.iter().position(|factor| factor == dim) {
            Some(index) if dim.known() != Some(0) => drop(left.swap_remove(index)),
            _ => divisor = divisor.mul(dim),
        }
    }
    match divisor.known() {
        // Any size would do, and runtimes differ on which.
        Some(0) => any_factor(&input.iter().map(|dim| dim.larger(&Dim::ONE)).collect::<Shape>(), &Dim::ZERO),
        _ => Dim::product(&left).floor_div(&divisor),
    }
}

pub fn flatten(site: &Site) -> Inferred<Shape> {
    let Ok(input) = site.shape(0) else { return Ok(site.unknown_dims(2)) };
    let axis = site.int("axis")?;
    let (outer, inner) = input.split_at(resolve_axis(axis, input.len() + usize::from(axis >= 0))?);
    Ok(vec![Dim::product(outer), Dim::product(inner)])
}

pub fn squeeze(site: &Site) -> Inferred<Shape> {
    let input = site.shape(0)?;
    let axes = match site.axes(1, input.len())? {
        // Runtimes differ on whether an empty list means no axis or every one.
        Some(axes) if axes.is_empty() && input.iter().any(|dim| dim.range().contains(1)) => {
            return Err(Stop::Unknown);
        }
        Some(axes) => axes,
        None if input.iter().any(|dim| dim.known().is_none() && dim.range().contains(1)) => {
            return Err(Stop::Unknown);
        }
        None => (0..input.len()).filter(|&axis| input[axis] == Dim::ONE).collect(),
    };
    if let Some(axis) = axes.iter().find(|&&axis| !input[axis].range().contains(1)) {
        return invalid(format!("axis {axis} of {} is not 1", show(input)));
    }
    Ok((0..input.len()).filter(|axis| !axes.contains(axis)).map(|axis| input[axis].clone()).collect())
}

pub fn unsqueeze(site: &Site) -> Inferred<Shape> {
    let mut input = site.shape(0)?.iter().cloned();
    let rank = input.len() + site.list(1)?.ok_or(Stop::Unknown)?.len();
    let axes = site.axes(1, rank)?.unwrap_or_default();
    let shape = (0..rank).map(|axis| if axes.contains(&axis) { Some(Dim::ONE) } else { input.next() });
    shape.collect::<Option<_>>().map_or_else(|| invalid("an axis is named twice".into()), Ok)
}

pub fn transpose(site: &Site) -> Inferred<Shape> {
    let input = site.shape(0)?;
    let perm = site.axes_in("perm", input.len())?.unwrap_or_else(|| (0..input.len()).rev().collect());
    if perm.len() != input.len() || !(0..input.len()).all(|axis| perm.contains(&axis)) {
        return invalid(format!("{perm:?} does not permute the axes of {}", show(input)));
    }
    Ok(perm.into_iter().map(|axis| input[axis].clone()).collect())
}

pub fn tile(site: &Site) -> Inferred<Shape> {
    let (input, repeats) = (site.shape(0)?, site.dims(1)?);
    if input.len() != repeats.len() {
        return invalid(format!("{} cannot be tiled {} times", show(input), show(&repeats)));
    }
    Ok(input.iter().zip(&repeats).map(|(dim, repeats)| dim.mul(&repeats.as_size())).collect())
}

pub fn concat(site: &Site) -> Inferred<Shape> {
    let mut parts = site.facts().filter_map(|fact| fact.shape.as_deref());
    let mut shape = parts.next().ok_or(Stop::Unknown)?.to_vec();
    let axis = site.axis(shape.len())?;
    for part in parts {
        let merge =
            |(at, (a, b)): (usize, (&Dim, &Dim))| if at == axis { Some(a.add(b)) } else { unify(a, b) };
        shape = match shape.iter().zip(part).enumerate().map(merge).collect() {
            Some(merged) if part.len() == shape.len() => merged,
            // Runtimes let an empty operand have any shape.
            _ if shape.iter().chain(part).any(|dim| *dim == Dim::ZERO) => return Err(Stop::Unknown),
            _ => {
                return invalid(format!(
                    "{} and {} cannot be joined on axis {axis}",
                    show(&shape),
                    show(part)
                ));
            }
        };
    }
    if site.facts().any(|fact| fact.shape.is_none()) {
        shape[axis] = site.unknown_dim();
    }
    Ok(shape)
}

pub fn split(site: &Site) -> Inferred<Vec<Shape>> {
    let (input, parts) = (site.shape(0)?, site.node.outputs.len());
    let axis = site.axis(input.len())?;
    let sizes = match site.list(1) {
        Ok(Some(sizes)) if !sizes.is_empty() => sizes,
        Ok(_) => {
            let each = input[axis].ceil_div(&Dim::Known(parts as i128));
            // Only with `num_outputs` may the last part be smaller.
            let last = if site.node.int("num_outputs").is_some() {
                input[axis].sub(&each.times(parts as i64 - 1))
            } else {
                each.clone()
            };
            std::iter::repeat_n(each, parts - 1).chain([last]).collect()
        }
        Err(_) => (0..parts).map(|_| super::up_to(&input[axis])).collect(),
    };
    let total = sizes.iter().fold(Dim::ZERO, |total, size| total.add(size));
    if sizes.len() != parts || unify(&total, &input[axis]).is_none() {
        return invalid(format!("axis {axis} of {} cannot be split into {}", show(input), show(&sizes)));
    }
    Ok(sizes.into_iter().map(|size| [&input[..axis], &[size], &input[axis + 1..]].concat()).collect())
}

pub fn pad(site: &Site) -> Inferred<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let Ok(Some(pads)) = site.list(1) else { return Ok(site.unknown_dims(shape.len())) };
    let axes = site.axes(3, shape.len())?.unwrap_or_else(|| (0..shape.len()).collect());
    if pads.len() != 2 * axes.len() {
        return invalid(format!("{} cannot be padded by {}", show(&shape), show(&pads)));
    }
    for (index, &axis) in axes.iter().enumerate() {
        shape[axis] = shape[axis].add(&pads[index]).add(&pads[index + axes.len()]);
    }
    Ok(shape)
}

pub fn center_crop_pad(site: &Site) -> Inferred<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let axes = site.axes_in("axes", shape.len())?.unwrap_or_else(|| (0..shape.len()).collect());
    let sizes = site.dims(1).unwrap_or_else(|_| site.unknown_dims(axes.len()));
    if sizes.len() != axes.len() {
        return invalid(format!("{} axes cannot be cropped or padded to {}", axes.len(), show(&sizes)));
    }
    axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
    Ok(shape)
}

/// DepthToSpace and SpaceToDepth.
pub fn move_blocks(site: &Site) -> Inferred<Shape> {
    let [batch, channels, height, width] = site.ranked(0)?;
    let side = Dim::Known(site.node.int("blocksize").filter(|&side| side > 0).ok_or(Stop::Unknown)?.into());
    let divide = |dim: &Dim, by: &Dim| match dim.known().zip(by.known()) {
        Some((size, by)) if size % by != 0 => {
            invalid(format!("{size} is not a multiple of the block's {by}"))
        }
        _ => Ok(dim.floor_div(by)),
    };
    let area = side.mul(&side);
    Ok(match site.node.op {
        Op::DepthToSpace => {
            vec![batch.clone(), divide(channels, &area)?, height.mul(&side), width.mul(&side)]
        }
        _ => vec![batch.clone(), channels.mul(&area), divide(height, &side)?, divide(width, &side)?],
    })
}

pub fn affine_grid(site: &Site) -> Inferred<Shape> {
    let ([batch, _, _], wanted) = (site.ranked(0)?, site.dims(1)?);
    let sizes = wanted.get(2..).ok_or(Stop::Unknown)?;
    Ok([std::slice::from_ref(batch), sizes, &[Dim::Known(sizes.len() as i128)]].concat())
}
