//! The shapes of a node's results.

mod indexing;
mod layout;
mod products;
mod spectra;
mod windows;

pub use products::einsum;

use super::dim::Dim;
use super::range::Range;
use super::site::{Inferred, Site, Stop, invalid, show};
use crate::graph::{Kind, Op};
use crate::operators::{Binary, Unary};

pub type Shape = Vec<Dim>;

/// The shapes of the first results. Those of any further ones are unknown.
pub fn infer(site: &Site) -> Inferred<Vec<Shape>> {
    let same = || site.shape(0).map(<[Dim]>::to_vec);
    let shape = match site.node.op {
        op if op.is(Kind::KeepsShape) => same()?,
        op if op.is(Kind::Broadcasts) => {
            (0..site.operands.len()).try_fold(vec![], |shape, index| broadcast(&shape, site.shape(index)?))?
        }
        Op::LayerNormalization => return layer_normalization(site),
        Op::Dropout => return Ok(vec![same()?; 2]),
        Op::DynamicQuantizeLinear => return Ok(vec![same()?, vec![], vec![]]),
        Op::Size | Op::SequenceLength => vec![],
        Op::Shape => vec![shape_operator(site).map_or_else(|_| site.unknown_dim(), |dims| length(&dims))],
        Op::ConstantOfShape => site.dims(0)?,
        Op::RandomNormal | Op::RandomUniform => site.sizes_in("shape")?,
        Op::BlackmanWindow | Op::HammingWindow | Op::HannWindow => vec![site.dim(0)?],
        Op::Range => vec![range_length(site).unwrap_or_else(|_| site.unknown_dim())],

        Op::Reshape => layout::reshape(site)?,
        Op::Flatten => layout::flatten(site)?,
        Op::Squeeze => layout::squeeze(site)?,
        Op::Unsqueeze => layout::unsqueeze(site)?,
        Op::Transpose => layout::transpose(site)?,
        Op::Expand => broadcast(site.shape(0)?, &site.dims(1)?.iter().map(Dim::as_size).collect::<Shape>())?,
        Op::Tile => layout::tile(site)?,
        Op::Concat => layout::concat(site)?,
        Op::Split => return layout::split(site),
        Op::Pad => layout::pad(site)?,
        Op::CenterCropPad => layout::center_crop_pad(site)?,
        Op::DepthToSpace | Op::SpaceToDepth => layout::move_blocks(site)?,

        Op::Slice => indexing::slice(site)?,
        Op::Gather => indexing::gather(site)?,
        Op::GatherElements => site.shape(1)?.to_vec(),
        Op::GatherND => indexing::gather_nd(site)?,
        Op::OneHot => indexing::one_hot(site)?,
        Op::TopK => return indexing::top_k(site).map(|shape| vec![shape; 2]),
        Op::NonZero => vec![length(site.shape(0)?), up_to(&Dim::product(site.shape(0)?))],
        Op::Compress => indexing::compress(site)?,
        Op::Unique => return indexing::unique(site),
        Op::NonMaxSuppression => indexing::non_max_suppression(site)?,

        Op::ArgMax | Op::ArgMin => reduce(site)?,
        op if op.is(Kind::Reduces) => reduce(site)?,
        Op::MatMul | Op::MatMulInteger => products::mat_mul(site.shape(0)?, site.shape(1)?)?,
        Op::QLinearMatMul => products::mat_mul(site.shape(0)?, site.shape(3)?)?,
        Op::Gemm => products::gemm(site)?,
        Op::Einsum => products::einsum(site)?.0,
        Op::Attention => products::attention(site)?,
        Op::GRU | Op::LSTM | Op::RNN => return products::recurrent(site),

        Op::Conv | Op::ConvInteger | Op::DeformConv => windows::conv(site, 1)?,
        Op::QLinearConv => windows::conv(site, 3)?,
        Op::ConvTranspose => windows::conv_transpose(site)?,
        Op::AveragePool | Op::LpPool | Op::MaxPool => return windows::pool(site).map(|shape| vec![shape; 2]),
        Op::GlobalAveragePool | Op::GlobalLpPool | Op::GlobalMaxPool => windows::global_pool(site)?,
        Op::Resize => windows::resize(site)?,
        Op::GridSample => windows::grid_sample(site)?,
        Op::AffineGrid => layout::affine_grid(site)?,
        Op::RoiAlign => windows::roi_align(site)?,
        Op::Col2Im => windows::col2im(site)?,
        Op::MaxUnpool => windows::unpool(site)?,

        Op::DFT => spectra::transform(site)?,
        Op::STFT => spectra::short_time(site)?,
        Op::MelWeightMatrix => spectra::mel_weights(site)?,
        _ => return Err(Stop::Unknown),
    };
    Ok(vec![shape])
}

fn broadcast(a: &[Dim], b: &[Dim]) -> Inferred<Shape> {
    let at = |shape: &[Dim], from_end| shape.iter().nth_back(from_end).unwrap_or(&Dim::ONE).clone();
    let shape: Option<Shape> =
        (0..a.len().max(b.len())).rev().map(|i| at(a, i).broadcast(&at(b, i))).collect();
    shape.map_or_else(|| invalid(format!("{} and {} do not broadcast", show(a), show(b))), Ok)
}

/// The value of two sizes that an operator needs to be equal.
fn unify(a: &Dim, b: &Dim) -> Option<Dim> {
    let range = a.range().intersect(b.range())?;
    Some(if b.known().is_some() { b.clone() } else { a.within(range) })
}

fn length(dims: &[Dim]) -> Dim {
    Dim::Known(dims.len() as i128)
}

/// A size that depends on the data, and is at most `most`.
fn up_to(most: &Dim) -> Dim {
    Dim::any_size(most.range().hull(Range::point(0)))
}

/// The dimensions that a Shape node gives.
pub fn shape_operator(site: &Site) -> Inferred<Shape> {
    let shape = site.shape(0)?;
    let rank = shape.len() as i64;
    let position = |name, default| {
        let at = site.node.int(name).unwrap_or(default);
        (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize
    };
    Ok(shape.get(position("start", 0)..position("end", rank)).unwrap_or_default().to_vec())
}

/// The result, and its mean and deviation.
fn layer_normalization(site: &Site) -> Inferred<Vec<Shape>> {
    let (input, mut statistics) = (site.shape(0)?, site.shape(0)?.to_vec());
    statistics[site.axis(input.len())?..].fill(Dim::ONE);
    Ok(vec![input.to_vec(), statistics.clone(), statistics])
}

fn range_length(site: &Site) -> Inferred<Dim> {
    if !site.fact(0)?.is_integer() {
        let [start, limit, delta] = [0, 1, 2].map(|index| site.fact(index).map(|fact| fact.span));
        let (start, limit, delta) = (start?, limit?, delta?);
        let dtype = site.fact(0)?.dtype.ok_or(Stop::Unknown)?;
        // Runtimes differ in the precision of this quotient, so take in both.
        let precise = limit.apply(Binary::Sub, start).apply(Binary::Div, delta);
        let rounded = limit.apply(Binary::Sub, start).rounded(dtype).apply(Binary::Div, delta).rounded(dtype);
        return Ok(windows::size_in(site, precise.hull(rounded).apply_unary(Unary::Ceil)));
    }
    let (start, limit, delta) = (site.dim(0)?, site.dim(1)?, site.dim(2)?);
    let length = match delta.range() {
        range if range.exact() == Some(0) => return Err(Stop::Unknown),
        range if range.lo.value >= 0 => limit.sub(&start).ceil_div(&delta),
        range if range.hi.value <= 0 => start.sub(&limit).ceil_div(&delta.times(-1)),
        _ => up_to(&Dim::any_value(limit.sub(&start).range().abs())),
    };
    Ok(length.larger(&Dim::ZERO))
}

/// The axes that a reduction removes or makes 1.
pub fn reduced_axes(site: &Site) -> Inferred<Vec<usize>> {
    let rank = site.shape(0)?.len();
    if !site.node.op.is(Kind::Reduces) {
        return Ok(vec![site.axis(rank)?]);
    }
    Ok(match site.axes(1, rank)? {
        Some(axes) if !axes.is_empty() => axes,
        _ if site.node.flag("noop_with_empty_axes") => vec![],
        _ => (0..rank).collect(),
    })
}

fn reduce(site: &Site) -> Inferred<Shape> {
    let (axes, keeps) = (reduced_axes(site)?, site.node.int("keepdims") != Some(0));
    let reduced = |(axis, dim): (usize, &Dim)| match axes.contains(&axis) {
        true => keeps.then_some(Dim::ONE),
        false => Some(dim.clone()),
    };
    Ok(site.shape(0)?.iter().enumerate().filter_map(reduced).collect())
}
