//! Operators that slide a window over spatial axes, or resample them.

use super::{Shape, unify};
use crate::analysis::cause::Cause;
use crate::analysis::dim::Dim;
use crate::analysis::range::Range;
use crate::analysis::site::{Inferred, Site, Stop, invalid, show};
use crate::analysis::span::Span;
use crate::graph::DType;
use crate::operators::Binary;

/// The geometry of a window along one spatial axis.
struct Window {
    /// The kernel's size once dilated.
    reach: Dim,
    stride: Dim,
    before: i64,
    after: i64,
    /// `auto_pad` chooses the padding, so that only the stride decides the size.
    is_same: bool,
}

impl Window {
    fn new(site: &Site, kernel: &[Dim], axis: usize) -> Inferred<Self> {
        let setting = |name, index: usize, default| match site.node.ints(name) {
            None | Some([]) => Ok(default),
            Some(values) => values.get(index).copied().filter(|&value| value >= default).ok_or(Stop::Unknown),
        };
        let auto_pad = site.node.string("auto_pad").unwrap_or_default();
        let pad = |index| if auto_pad == "VALID" { Ok(0) } else { setting("pads", index, 0) };
        Ok(Self {
            reach: kernel[axis].plus(-1).times(setting("dilations", axis, 1)?).plus(1),
            stride: Dim::Known(setting("strides", axis, 1)?.into()),
            before: pad(axis)?,
            after: pad(axis + kernel.len())?,
            is_same: auto_pad.starts_with("SAME"),
        })
    }

    fn positions(&self, site: &Site, size: &Dim) -> Dim {
        if self.is_same {
            return size.ceil_div(&self.stride);
        }
        let slack = size.plus(self.before).plus(self.after).sub(&self.reach);
        if !site.node.flag("ceil_mode") {
            return slack.floor_div(&self.stride).plus(1);
        }
        // Runtimes differ on a last window that starts in the padding.
        let (all, inside) =
            (slack.ceil_div(&self.stride).plus(1), size.plus(self.before).ceil_div(&self.stride));
        let starts_inside = self.stride.plus(self.after).is_at_most(&self.reach);
        if starts_inside { all } else { all.join(&all.smaller(&inside)) }
    }
}

fn slide(site: &Site, kernel: &[Dim], channels: &Dim) -> Inferred<Shape> {
    let input = site.shape(0)?;
    if input.len() != kernel.len() + 2 {
        return invalid(format!("a kernel of {} does not suit {}", show(kernel), show(input)));
    }
    let mut shape = vec![input[0].clone(), channels.clone()];
    for (axis, size) in input[2..].iter().enumerate() {
        shape.push(Window::new(site, kernel, axis)?.positions(site, size));
    }
    if shape[2..].iter().any(|dim| dim.is_at_most(&Dim::ZERO)) {
        return invalid(format!("{} is too small for a kernel of {}", show(input), show(kernel)));
    }
    Ok(shape)
}

pub fn conv(site: &Site, weights: usize) -> Inferred<Shape> {
    let ([filters, depth, kernel @ ..], [_, channels, ..]) = (site.shape(weights)?, site.shape(0)?) else {
        return Err(Stop::Unknown);
    };
    let expected = depth.times(site.int("group")?);
    if unify(channels, &expected).is_none() {
        return invalid(format!(
            "the weights take {expected} channels, but the input is {}",
            show(site.shape(0)?)
        ));
    }
    slide(site, kernel, filters)
}

pub fn pool(site: &Site) -> Inferred<Shape> {
    let kernel = site.sizes_in("kernel_shape")?;
    slide(site, &kernel, site.shape(0)?.get(1).ok_or(Stop::Unknown)?)
}

pub fn global_pool(site: &Site) -> Inferred<Shape> {
    let pooled = |(axis, dim): (usize, &Dim)| if axis < 2 { dim.clone() } else { Dim::ONE };
    Ok(site.shape(0)?.iter().enumerate().map(pooled).collect())
}

pub fn conv_transpose(site: &Site) -> Inferred<Shape> {
    let ([batch, _, sizes @ ..], [_, filters, kernel @ ..]) = (site.shape(0)?, site.shape(1)?) else {
        return Err(Stop::Unknown);
    };
    let mut shape = vec![batch.clone(), filters.times(site.int("group")?)];
    let given = site.node.ints("output_shape").unwrap_or_default();
    for (axis, size) in sizes.iter().enumerate().take(kernel.len()) {
        let window = Window::new(site, kernel, axis)?;
        let extra = site.node.ints("output_padding").and_then(|pads| pads.get(axis).copied()).unwrap_or(0);
        let unpadded = size.plus(-1).mul(&window.stride).add(&window.reach).plus(extra);
        shape.push(match given.iter().nth_back(sizes.len() - 1 - axis) {
            Some(&size) => Dim::Known(size.into()),
            // Runtimes differ where that would take a negative padding.
            None if window.is_same => {
                size.mul(&window.stride).join(&size.mul(&window.stride).smaller(&unpadded))
            }
            None => unpadded.plus(-window.before).plus(-window.after),
        });
    }
    if shape.len() == sizes.len() + 2 { Ok(shape) } else { Err(Stop::Unknown) }
}

pub fn resize(site: &Site) -> Inferred<Shape> {
    let mut shape = site.shape(0)?.to_vec();
    let axes = site.axes_in("axes", shape.len())?.unwrap_or_else(|| (0..shape.len()).collect());
    let sizes = resized(site, &axes.iter().map(|&axis| &shape[axis]).collect::<Vec<_>>());
    let sizes =
        sizes.filter(|sizes| sizes.len() == axes.len()).unwrap_or_else(|| site.unknown_dims(axes.len()));
    axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
    Ok(shape)
}

fn resized(site: &Site, input: &[&Dim]) -> Option<Shape> {
    if site.fact(3).is_ok_and(|sizes| sizes.count() != Some(0)) {
        let sizes = site.dims(3).ok()?;
        return match site.node.string("keep_aspect_ratio_policy")? {
            "stretch" => Some(sizes),
            "not_larger" => in_proportion(input, &sizes, Dim::smaller),
            "not_smaller" => in_proportion(input, &sizes, Dim::larger),
            _ => None,
        };
    }
    if site.node.string("coordinate_transformation_mode") == Some("tf_crop_and_resize") {
        return None;
    }
    let scales = site.fact(2).ok()?.elements.as_ref()?;
    let scales: Vec<Span> = scales.iter().map(|scale| scale.float()).collect::<Option<_>>()?;
    Some(input.iter().zip(scales).map(|(size, scale)| scaled(site, size, scale)).collect())
}

/// Scales all axes by one of the ratios of `wanted` to `input`, and rounds to the nearest.
fn in_proportion(input: &[&Dim], wanted: &[Dim], choose: fn(&Dim, &Dim) -> Dim) -> Option<Shape> {
    let rounded = |size: &Dim, bias: i64| {
        let by_ratio = |(from, to): (&&Dim, &Dim)| match size == *from {
            true => to.clone(),
            false => to.mul(size).times(2).add(from).plus(bias).floor_div(&from.times(2)),
        };
        input.iter().zip(wanted).map(by_ratio).reduce(|a, b| choose(&a, &b))
    };
    if input.iter().any(|size| !size.is_at_least(1)) {
        return None;
    }
    // Runtimes compute in floats, so an exact half may go either way.
    input.iter().map(|size| Some(rounded(size, 0)?.join(&rounded(size, -1)?))).collect()
}

fn scaled(site: &Site, size: &Dim, scale: Span) -> Dim {
    let whole = |value: f64| (value >= 1.0 && value.fract() == 0.0).then_some(Dim::Known(value as i128));
    if let Some(factor) = scale.exact().and_then(whole) {
        return size.mul(&factor);
    }
    if let Some(divisor) =
        scale.exact().and_then(|scale| whole(scale.recip()).filter(|_| scale.log2().fract() == 0.0))
    {
        return size.floor_div(&divisor);
    }
    // Runtimes differ in the precision of this product, so take in both.
    let sizes = Span::of([size.range().lo.value as f64, size.range().hi.value as f64]);
    let precise = sizes.apply(Binary::Mul, scale);
    size_in(site, precise.hull(precise.rounded(DType::F32)))
}

/// A size that is the floor of a float.
pub fn size_in(site: &Site, span: Span) -> Dim {
    let mut range = Range::new(span.lo.max(0.0) as i128, span.hi.max(0.0) as i128);
    if range.exact().is_none() {
        range.hi.causes = site.blame(Cause::Size);
    }
    Dim::any_size(range)
}

pub fn grid_sample(site: &Site) -> Inferred<Shape> {
    match (site.shape(0)?, site.shape(1)?) {
        ([batch, channels, ..], [_, sizes @ .., _]) => {
            Ok([&[batch.clone(), channels.clone()], sizes].concat())
        }
        _ => Err(Stop::Unknown),
    }
}

pub fn roi_align(site: &Site) -> Inferred<Shape> {
    let ([_, channels, _, _], [regions, _]) = (site.ranked(0)?, site.ranked(1)?);
    let side = |name| Dim::Known(site.node.int(name).unwrap_or(1).into());
    Ok(vec![regions.clone(), channels.clone(), side("output_height"), side("output_width")])
}

pub fn col2im(site: &Site) -> Inferred<Shape> {
    let ([batch, depth, _], area) = (site.ranked(0)?, Dim::product(&site.dims(2)?));
    if !area.is_at_least(1) {
        return Err(Stop::Unknown);
    }
    Ok([vec![batch.clone(), depth.floor_div(&area)], site.dims(1)?].concat())
}

pub fn unpool(site: &Site) -> Inferred<Shape> {
    if site.has(2) {
        return site.dims(2);
    }
    let (mut shape, kernel) = (site.shape(0)?.to_vec(), site.sizes_in("kernel_shape")?);
    if shape.len() != kernel.len() + 2 {
        return invalid(format!("a kernel of {} does not suit {}", show(&kernel), show(&shape)));
    }
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        let window = Window::new(site, &kernel, axis)?;
        *size = size.plus(-1).mul(&window.stride).add(&window.reach).plus(-window.before).plus(-window.after);
    }
    Ok(shape)
}
