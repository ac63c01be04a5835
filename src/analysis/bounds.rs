//! Bounds on all elements of a result.

use super::cause::Cause;
use super::dim::Dim;
use super::fact::{Fact, Scalar};
use super::range::Range;
use super::site::{Inferred, Site, Stop};
use super::span::Span;
use super::{elementwise, shapes};
use crate::graph::{DType, Kind, Op};
use crate::operators::Binary;

/// Sets the range or span of the result at `index`, whose type and shape are already there.
pub fn infer(site: &Site, index: usize, result: &mut Fact) {
    if let Some(sources) = sources(site, index) {
        let sources = || sources.iter().filter(|source| source.count() != Some(0));
        result.range = Range::spanning(sources().map(|source| source.range)).unwrap_or(Range::point(0));
        result.span = sources().map(|source| source.span).reduce(Span::hull).unwrap_or(Span::ANY);
    } else if let Some(dtype) = result.dtype.filter(|_| elementwise::applies(site)) {
        let operands: Vec<_> = site.facts().map(Fact::any_element).collect();
        match elementwise::apply(site, &operands, dtype) {
            Some(Scalar::Int(dim)) => result.range = dim.range(),
            Some(Scalar::Float(span)) => result.span = span,
            None => result.range = unbounded(site, result),
        }
    } else if let Some(dtype) = result.dtype.filter(|dtype| dtype.is_integer()) {
        result.range =
            computed(site, index).map_or_else(|_| unbounded(site, result), |range| range.wrapped(dtype));
    } else if site.node.op == Op::Range {
        result.span = site.facts().take(2).map(|end| end.span).reduce(Span::hull).unwrap_or(Span::ANY);
    } else {
        result.range = unbounded(site, result);
    }
    result.is_tight = is_tight(site, result);
}

pub fn unbounded(site: &Site, result: &Fact) -> Range {
    match result.dtype {
        Some(dtype) if dtype == DType::Bool || !dtype.is_integer() => result.range,
        dtype => Range::full(dtype, site.blame(Cause::Values)),
    }
}

/// For a result whose every element is a copy, the tensors that it is copied from.
fn sources(site: &Site, index: usize) -> Option<Vec<Fact>> {
    let bounds_of = |fact: &Fact| Fact { elements: None, ..fact.clone() };
    let operands =
        |indices: &[usize]| indices.iter().filter_map(|&i| site.fact(i).ok()).map(bounds_of).collect();
    let number = |value: f64| Fact {
        range: Range::point(value as i128),
        span: Span::of([value]),
        ..Fact::of_type(None, None)
    };
    let with = |mut sources: Vec<Fact>, value| {
        sources.push(number(value));
        sources
    };
    let combines = site.node.string("reduction").is_some_and(|how| !matches!(how, "none" | "min" | "max"));
    Some(match site.node.op {
        op if op.is(Kind::CopiesFirstOperand) && (index == 0 || op.is(Kind::ManyResults)) => operands(&[0]),
        // Over no elements at all, these give the type's limit instead.
        Op::ReduceMax | Op::ReduceMin if !reduces_nothing(site) => operands(&[0]),
        Op::Concat | Op::SequenceConstruct => site.facts().map(bounds_of).collect(),
        Op::SequenceInsert | Op::TensorScatter => operands(&[0, 1]),
        op if op.is(Kind::Scatters) && !combines => operands(&[0, 2]),
        Op::OneHot => operands(&[2]),
        Op::Pad if site.has(2) => operands(&[0, 2]),
        Op::CenterCropPad | Op::Pad | Op::Trilu => with(operands(&[0]), 0.0),
        Op::Resize if site.node.string("mode") == Some("nearest") => {
            with(operands(&[0]), site.node.float("extrapolation_value")?.into())
        }
        Op::Bernoulli | Op::EyeLike => vec![number(0.0), number(1.0)],
        Op::ConstantOfShape => vec![site.node.tensor("value").map_or_else(|| number(0.0), Fact::of_constant)],
        Op::SequenceEmpty => vec![number(0.0)],
        _ => return None,
    })
}

/// A dimension that merely has no bounds does not count, or no maximum would ever have any.
fn reduces_nothing(site: &Site) -> bool {
    let may_be_empty = |dim: &Dim| !dim.is_at_least(1) && dim.range().causes().is_empty();
    let axes = shapes::reduced_axes(site).unwrap_or_default();
    site.shape(0).is_ok_and(|shape| axes.iter().any(|&axis| may_be_empty(&shape[axis])))
}

/// The range of an integer result, before it is stored in its type.
fn computed(site: &Site, index: usize) -> Inferred<Range> {
    let any_size = || site.unknown_dim().range();
    let largest_dim = |operand| match site.shape(operand) {
        Ok(shape) => Range::spanning(shape.iter().map(Dim::range)).unwrap_or(Range::point(0)),
        Err(_) => any_size(),
    };
    let count =
        |operand| site.shape(operand).map_or_else(|_| any_size(), |shape| Dim::product(shape).range());
    let axis = || {
        let size = site.shape(0).and_then(|shape| Ok(shape[site.axis(shape.len())?].range()));
        size.unwrap_or_else(|_| any_size())
    };
    let up_to = |most: Range| most.hull(Range::point(0));
    let below = |size: Range| up_to(size.add(Range::point(-1)).max(Range::point(0)));
    let reduced = || match (site.shape(0), shapes::reduced_axes(site)) {
        (Ok(shape), Ok(axes)) => Dim::product(axes.iter().map(|&axis| &shape[axis])).range(),
        _ => up_to(count(0)),
    };
    let scanned = || match (site.shape(0), site.shape(0).and_then(|shape| site.axes(1, shape.len()))) {
        (Ok(shape), Ok(Some(axes))) if axes.len() == 1 => up_to(shape[axes[0]].range()),
        _ => up_to(largest_dim(0)),
    };
    Ok(match site.node.op {
        Op::Shape => largest_dim(0),
        Op::Size => count(0),
        Op::SequenceLength => any_size(),
        Op::ArgMax | Op::ArgMin | Op::TopK => below(axis()),
        Op::NonZero => below(largest_dim(0)),
        Op::NonMaxSuppression => below(largest_dim(1)),
        Op::Multinomial => below(largest_dim(0)),
        Op::MaxPool => below(count(0)),
        Op::Unique if index < 3 => below(count(0)),
        Op::Unique => up_to(count(0)),
        Op::Range => arithmetic_sequence(site.range(0)?, site.range(1)?, site.range(2)?),
        Op::ReduceSum => site.range(0)?.mul(reduced()),
        // The mean itself is smaller, but a runtime forms the sum in the same type first.
        Op::ReduceMean => site.range(0)?.mul(reduced()).hull(site.range(0)?),
        Op::ReduceL1 => site.range(0)?.abs().mul(reduced()),
        Op::ReduceL2 | Op::ReduceSumSquare => {
            up_to(site.range(0)?.apply(Binary::Pow, Range::point(2)).mul(reduced()))
        }
        Op::ReduceProd => products(site.range(0)?, reduced()),
        Op::CumSum => site.range(0)?.mul(scanned()),
        Op::CumProd => products(site.range(0)?, scanned()),
        Op::MatMul => {
            site.range(0)?.mul(site.range(1)?).mul(site.shape(0)?.last().ok_or(Stop::Unknown)?.range())
        }
        Op::Einsum => {
            site.facts().fold(shapes::einsum(site)?.1.range(), |product, fact| product.mul(fact.range))
        }
        op if op.is(Kind::Scatters) && site.node.string("reduction") == Some("add") => {
            site.range(0)?.add(site.range(2)?.mul(up_to(count(2))))
        }
        _ => return Err(Stop::Unknown),
    })
}

/// Unlike in a power, the factors may differ in sign.
fn products(factors: Range, count: Range) -> Range {
    let magnitude = factors.abs().apply(Binary::Pow, count);
    if factors.lo.value >= 0 { magnitude } else { magnitude.hull(magnitude.neg()) }
}

fn arithmetic_sequence(start: Range, limit: Range, delta: Range) -> Range {
    let rising = Range { lo: start.lo, hi: limit.add(Range::point(-1)).max(start.min(limit)).hi };
    let falling = Range { lo: limit.add(Range::point(1)).min(start.max(limit)).lo, hi: start.hi };
    match (delta.lo.value >= 0, delta.hi.value <= 0) {
        (true, _) if rising.lo.value <= rising.hi.value => rising,
        (_, true) if falling.lo.value <= falling.hi.value => falling,
        _ => start.hull(limit),
    }
}

/// Follows positions from the Range that counts them to the Gather that looks them up.
fn is_tight(site: &Site, result: &Fact) -> bool {
    let first_is_tight = site.fact(0).is_ok_and(|fact| fact.is_tight);
    let is_exact = |index| site.range(index).is_ok_and(|range| range.exact().is_some());
    let has_elements = result.count().is_some_and(|count| count > 0);
    let width = |range: Range| range.hi.value - range.lo.value;
    let did_not_wrap = site.range(0).is_ok_and(|range| width(range) == width(result.range));
    has_elements
        && match site.node.op {
            Op::Range => {
                is_exact(0) && is_exact(1) && site.range(2).is_ok_and(|delta| delta.exact() == Some(1))
            }
            Op::Add | Op::Sub => first_is_tight && is_exact(1) && did_not_wrap,
            Op::Cast => first_is_tight && did_not_wrap,
            Op::Expand | Op::Tile | Op::Transpose => first_is_tight,
            _ => first_is_tight && site.node.op.is(Kind::Reshapes),
        }
}
