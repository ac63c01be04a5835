//! The shapes of a node's results.

mod indexing;
mod layout;
mod products;
mod windows;

pub use products::einsum;

use super::dim::Dim;
use super::range::Range;
use super::site::{Inferred, Site, Stop, invalid, show};
use crate::operators::{Binary, Unary};

pub type Shape = Vec<Dim>;

/// The shapes of the first results. Those of any further ones are unknown.
pub fn infer(site: &Site) -> Inferred<Vec<Shape>> {
    let same = || site.shape(0).map(<[Dim]>::to_vec);
    let shape = match site.node.kind() {
        _ if Unary::of(site.node).is_some() || keeps_shape(site.node.kind()) => same()?,
        kind if Binary::of(site.node).is_some() || matches!(kind, "Mean" | "PRelu" | "Where") => {
            (0..site.operands.len()).try_fold(vec![], |shape, index| broadcast(&shape, site.shape(index)?))?
        }
        "LayerNormalization" => return layer_normalization(site),
        "Dropout" => return Ok(vec![same()?; 2]),
        "DynamicQuantizeLinear" => return Ok(vec![same()?, vec![], vec![]]),
        "Size" | "SequenceLength" => vec![],
        "Shape" => vec![shape_operator(site).map_or_else(|_| site.unknown_dim(), |dims| length(&dims))],
        "ConstantOfShape" => site.dims(0)?,
        "RandomNormal" | "RandomUniform" => site.list("shape", 0)?.ok_or(Stop::Unknown)?,
        "BlackmanWindow" | "HammingWindow" | "HannWindow" => vec![site.dim(0)?],
        "Range" => vec![range_length(site).unwrap_or_else(|_| site.unknown_dim())],

        "Reshape" => layout::reshape(site)?,
        "Flatten" => layout::flatten(site)?,
        "Squeeze" => layout::squeeze(site)?,
        "Unsqueeze" => layout::unsqueeze(site)?,
        "Transpose" => layout::transpose(site)?,
        "Expand" => broadcast(site.shape(0)?, &site.dims(1)?.iter().map(Dim::as_size).collect::<Shape>())?,
        "Tile" => layout::tile(site)?,
        "Concat" => layout::concat(site)?,
        "Split" => return layout::split(site),
        "Pad" => layout::pad(site)?,
        "DepthToSpace" | "SpaceToDepth" => layout::move_blocks(site)?,

        "Slice" => indexing::slice(site)?,
        "Gather" => indexing::gather(site)?,
        "GatherElements" => site.shape(1)?.to_vec(),
        "GatherND" => indexing::gather_nd(site)?,
        "OneHot" => indexing::one_hot(site)?,
        "TopK" => return indexing::top_k(site).map(|shape| vec![shape; 2]),
        "NonZero" => vec![length(site.shape(0)?), up_to(&Dim::product(site.shape(0)?))],
        "Compress" => indexing::compress(site)?,
        "Unique" => return indexing::unique(site),
        "NonMaxSuppression" => indexing::non_max_suppression(site)?,

        "ArgMax" | "ArgMin" => reduce(site)?,
        kind if kind.starts_with("Reduce") => reduce(site)?,
        "MatMul" | "MatMulInteger" => products::mat_mul(site.shape(0)?, site.shape(1)?)?,
        "QLinearMatMul" => products::mat_mul(site.shape(0)?, site.shape(3)?)?,
        "Gemm" => products::gemm(site)?,
        "Einsum" => products::einsum(site)?.0,
        "Attention" => products::attention(site)?,
        "GRU" | "LSTM" | "RNN" => return products::recurrent(site),

        "Conv" | "ConvInteger" | "DeformConv" => windows::conv(site, 1)?,
        "QLinearConv" => windows::conv(site, 3)?,
        "ConvTranspose" => windows::conv_transpose(site)?,
        "AveragePool" | "LpPool" | "MaxPool" => return windows::pool(site).map(|shape| vec![shape; 2]),
        "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => (same()?.into_iter().enumerate())
            .map(|(axis, dim)| if axis < 2 { dim } else { Dim::ONE })
            .collect(),
        "Resize" | "Upsample" => windows::resize(site)?,
        "GridSample" => windows::grid_sample(site)?,
        "RoiAlign" => windows::roi_align(site)?,
        _ => return Err(Stop::Unknown),
    };
    Ok(vec![shape])
}

#[rustfmt::skip]
fn keeps_shape(kind: &str) -> bool {
    matches!(
        kind,
        "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "BatchNormalization" | "Bernoulli" | "Cast"
        | "CastLike" | "Celu" | "Clip" | "Cos" | "Cosh" | "CumProd" | "CumSum" | "DequantizeLinear" | "Elu"
        | "Erf" | "Exp" | "Expm1" | "EyeLike" | "Gelu" | "GroupNormalization" | "HardSigmoid" | "HardSwish"
        | "Hardmax" | "Identity" | "InstanceNormalization" | "IsInf" | "IsNaN" | "LRN" | "LeakyRelu" | "Log" | "Log1p" | "LogCumSumExp" | "LogSoftmax" | "LpNormalization"
        | "MeanVarianceNormalization" | "Mish" | "QuantizeLinear" | "RMSNormalization" | "RandomNormalLike"
        | "RandomUniformLike" | "ReverseSequence" | "RotaryEmbedding" | "Scatter" | "ScatterElements"
        | "ScatterND" | "Selu" | "Shrink" | "Sigmoid" | "Sin" | "Sinh" | "Softmax" | "Softplus" | "Softsign"
        | "Swish" | "Tan" | "Tanh" | "TensorScatter" | "ThresholdedRelu" | "Trilu"
    )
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
    statistics[site.axis(-1, input.len())?..].fill(Dim::ONE);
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
    if site.node.op.starts_with("Arg") {
        return Ok(vec![site.axis(0, rank)?]);
    }
    Ok(match site.axes("axes", 1, rank)? {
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
