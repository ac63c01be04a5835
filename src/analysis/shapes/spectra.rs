//! Fourier transforms, whose last axis holds a real and an imaginary part.

use super::Shape;
use crate::analysis::dim::Dim;
use crate::analysis::site::{Inferred, Site, Stop, resolve_axis};

const PAIR: Dim = Dim::Known(2);

pub fn transform(site: &Site) -> Inferred<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let named = site.axes(2, shape.len())?.and_then(|axes| axes.first().copied());
    let axis = named.map_or_else(|| resolve_axis(-2, shape.len()), Ok)?;
    let (is_inverse, is_onesided) = (site.node.flag("inverse"), site.node.flag("onesided"));
    let gives_reals = is_inverse && is_onesided;
    let length = match site.has(1) {
        true => site.dim(1)?,
        false if gives_reals => shape[axis].plus(-1).times(2),
        false => shape[axis].clone(),
    };
    shape[axis] = if is_onesided && !is_inverse { one_side(&length) } else { length };
    *shape.last_mut().ok_or(Stop::Unknown)? = if gives_reals { Dim::ONE } else { PAIR };
    Ok(shape)
}

pub fn short_time(site: &Site) -> Inferred<Shape> {
    let [batch, samples, ..] = site.shape(0)? else { return Err(Stop::Unknown) };
    let length = match (site.has(3), site.has(2)) {
        (true, _) => site.dim(3)?,
        (false, true) => site.ranked::<1>(2)?[0].clone(),
        (false, false) => samples.clone(),
    };
    let step = site.dim(1)?;
    let frames = match step.is_at_least(1) {
        true => samples.sub(&length).floor_div(&step).plus(1),
        false => site.unknown_dim(),
    };
    Ok(vec![batch.clone(), frames, if site.node.flag("onesided") { one_side(&length) } else { length }, PAIR])
}

pub fn mel_weights(site: &Site) -> Inferred<Shape> {
    Ok(vec![one_side(&site.dim(1)?), site.dim(0)?])
}

/// How many frequencies of a real signal are not mirrors of others.
fn one_side(length: &Dim) -> Dim {
    length.floor_div(&PAIR).plus(1)
}
