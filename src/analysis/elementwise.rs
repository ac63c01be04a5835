//! Elementwise operators on what is known of single elements.
//!
//! Applied to the elements of small tensors this gives their symbolic values, and applied to
//! [`Fact::any_element`](super::Fact::any_element) it gives the bounds of a whole tensor.

use super::cause::Cause;
use super::dim::Dim;
use super::fact::Scalar::{self, Float, Int};
use super::range::Range;
use super::site::Site;
use super::span::Span;
use crate::graph::{DType, Op};
use crate::operators::{Binary, Unary};

pub fn applies(site: &Site) -> bool {
    let node = site.node;
    Binary::of(node).is_some()
        || Unary::of(node).is_some()
        || matches!(node.op, Op::Cast | Op::CastLike | Op::Clip | Op::Where)
}

/// One element of the result, from one element of each operand that is present.
pub fn apply(site: &Site, operands: &[Scalar], dtype: DType) -> Option<Scalar> {
    let (first, rest) = operands.split_first()?;
    if let Some(op) = Binary::of(site.node) {
        return rest.iter().try_fold(first.clone(), |a, b| binary(op, &a, b, dtype));
    }
    match (site.node.op, operands) {
        (Op::Cast | Op::CastLike, _) => cast(site, first, dtype),
        (Op::Clip, _) => {
            let ops = [(1, Binary::Max), (2, Binary::Min)].into_iter().filter(|&(index, _)| site.has(index));
            ops.zip(rest).try_fold(first.clone(), |a, ((_, op), limit)| binary(op, &a, limit, dtype))
        }
        (Op::Where, [Int(Dim::Known(condition)), yes, no]) => {
            Some(if *condition != 0 { yes } else { no }.clone())
        }
        (Op::Where, [_, Int(yes), Int(no)]) => Some(Int(yes.join(no))),
        (Op::Where, [_, Float(yes), Float(no)]) => Some(Float(yes.hull(*no))),
        (_, [Int(a)]) => Some(Int(unary(Unary::of(site.node)?, a, dtype)?.stored_as(dtype))),
        (_, [Float(a)]) => Some(Float(a.apply_unary(Unary::of(site.node)?).rounded(dtype))),
        _ => None,
    }
}

pub fn binary(op: Binary, a: &Scalar, b: &Scalar, dtype: DType) -> Option<Scalar> {
    Some(match (a, b) {
        (Int(a), Int(b)) if op.is_comparison() => Int(compare(op, a.sub(b).range())),
        (Int(a), Int(b)) => Int(arithmetic(op, a, b).stored_as(dtype)),
        (Int(_), Float(exponent)) => {
            let whole = exponent.exact().filter(|exponent| exponent.fract() == 0.0)?;
            return binary(op, a, &Int(Dim::Known(whole as i128)), dtype);
        }
        (Float(a), Float(b)) if op.is_comparison() => {
            Int(truth(a.exact().zip(b.exact()).and_then(|(a, b)| op.compare(a, b))))
        }
        (Float(a), Float(b)) => Float(a.apply(op, *b).rounded(dtype)),
        (Float(_), Int(_)) => return None,
    })
}

fn arithmetic(op: Binary, a: &Dim, b: &Dim) -> Dim {
    if let Some(value) = a.known().zip(b.known()).and_then(|(a, b)| op.on_ints(a, b)) {
        return Dim::Known(value);
    }
    let range = a.range().apply(op, b.range());
    let divides = b.is_at_least(0) && *b != Dim::ZERO;
    // Rounding toward zero and rounding down only agree from zero up.
    let rounds_down = divides && (op == Binary::Mod || a.is_at_least(0));
    let value = match op {
        Binary::Add => a.add(b),
        Binary::Sub => a.sub(b),
        Binary::Mul => a.mul(b),
        Binary::Min => a.smaller(b),
        Binary::Max => a.larger(b),
        Binary::Div if rounds_down || *b == Dim::ONE => a.floor_div(b),
        Binary::Mod | Binary::Rem if rounds_down => a.sub(&a.floor_div(b).mul(b)),
        _ => Dim::any_value(range),
    };
    value.within(range)
}

/// Decides a comparison from the range of the difference of its operands.
fn compare(op: Binary, difference: Range) -> Dim {
    let signs = difference.lo.value.signum()..=difference.hi.value.signum();
    let outcomes: Vec<_> = signs.map(|sign| op.compare(sign, 0)).collect();
    truth(outcomes[0].filter(|_| outcomes.iter().all(|outcome| *outcome == outcomes[0])))
}

fn truth(outcome: Option<bool>) -> Dim {
    outcome.map_or_else(|| Dim::any_value(Range::new(0, 1)), |outcome| Dim::Known(outcome.into()))
}

fn unary(op: Unary, a: &Dim, dtype: DType) -> Option<Dim> {
    Some(match op {
        Unary::Neg => a.times(-1),
        Unary::Abs => a.larger(&a.times(-1)).within(a.range().abs()),
        Unary::Sign => a.larger(&Dim::Known(-1)).smaller(&Dim::ONE),
        Unary::Relu => a.larger(&Dim::ZERO),
        Unary::Not => a.times(-1).plus(op.on_int(0, dtype)?),
        _ => return None,
    })
}

fn cast(site: &Site, value: &Scalar, to: DType) -> Option<Scalar> {
    Some(match value {
        Int(dim) if to == DType::Bool => Int(Dim::ONE.sub(&compare(Binary::Equal, dim.range()))),
        Int(dim) if to.is_integer() => Int(dim.clone().stored_as(to)),
        Int(dim) if to.is_float() => {
            Float(Span::of([dim.range().lo, dim.range().hi].map(|bound| to.round_integer(bound.value))))
        }
        Float(span) if to == DType::Bool => Int(truth(span.exact().map(|value| value != 0.0))),
        Float(span) if to.is_integer() => {
            let range = Range::new(span.lo as i128, span.hi as i128);
            let range = match range.exact() {
                Some(_) => range,
                None => Range::caused(range.lo.value, range.hi.value, site.blame(Cause::FloatData)),
            };
            Int(Dim::any_value(range.wrapped(to)))
        }
        Float(span) if to.is_float() => Float(span.rounded(to)),
        _ => return None,
    })
}
