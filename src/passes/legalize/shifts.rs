//! Shifts of INT64 that go through UINT64, as quotients and products.
//!
//! BitShift took no signed type before opset 28. A small negative number is a huge one in UINT64, so the
//! steps of such a shift do not fit INT32 although its result does.

use crate::graph::{DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite, Rule};

/// INT32 has no power of two for a longer shift.
const MAX_PLACES: i128 = 30;
const ALL_ONES: i128 = u64::MAX as i128;

pub fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("signed-shift", [Op::Where], with_sign_restored),
        Rule::new("signed-shift", [Op::BitwiseAnd], with_sign_masked),
        Rule::new("signed-shift", [Op::Cast], to_the_left),
    ]
}

/// PyTorch's `x >> n`, which sets the bits that it shifted in where `x` is negative.
fn with_sign_restored(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_negative = b.made_by(node.input(0)?, Op::Less)?;
    let filled = b.made_by(before_cast(b, node.input(1)?, DType::U64)?, Op::BitwiseOr)?;
    let shifted = before_cast(b, node.input(2)?, DType::U64)?;
    let shift = Shift::behind(b, shifted, "RIGHT")?;
    let is_match = b.fact(node.output(0)?).is(DType::I64)
        && is_negative.input(0)? == shift.x
        && is_scalar(b, is_negative.input(1)?, 0)
        && filled.input(0)? == shifted
        && shift.are_vacated_bits(b, filled.input(1)?)?;
    is_match.then(|| shift.as_quotient(b).into())
}

/// A mask that keeps none of the bits that were shifted in.
fn with_sign_masked(b: &Context, node: &Node) -> Option<Rewrite> {
    let (field, mask, dtype) = (node.input(0)?, b.tensor(node.input(1)?)?, b.dtype(node.output(0)?)?);
    let shift = Shift::behind(b, before_cast(b, field, DType::U64).unwrap_or(field), "RIGHT")?;
    let is_low = mask.ints()?.all(|bits| (0..=i32::MAX.into()).contains(&bits));
    if !is_low || dtype.bits() < 32 || b.fact(shift.x).range.lo.value >= 0 {
        return None;
    }
    let mask = b.constant(mask.converted(DType::I64));
    Some(b.cast(b.op(Op::BitwiseAnd, [shift.as_quotient(b), mask]), dtype).into())
}

/// PyTorch's `x << n`, where `x` may be negative.
fn to_the_left(b: &Context, node: &Node) -> Option<Rewrite> {
    let shift = Shift::behind(b, node.input(0)?, "LEFT")?;
    let is_match = b.fact(node.output(0)?).is(DType::I64) && b.fact(shift.x).range.lo.value < 0;
    is_match.then(|| b.op(Op::Mul, [shift.x, shift.powers(b)]).into())
}

struct Shift {
    /// INT64.
    x: ValueId,
    /// UINT64.
    places: ValueId,
}

impl Shift {
    fn behind(b: &Context, id: ValueId, direction: &str) -> Option<Self> {
        let node = shift_node(b, id, direction).filter(|_| b.fact(id).is(DType::U64))?;
        let (x, places) = (before_cast(b, node.input(0)?, DType::I64)?, node.input(1)?);
        (b.fact(places).range.hi.value <= MAX_PLACES).then_some(Self { x, places })
    }

    /// Whether `mask` has just those bits set that the shift fills with zeros.
    fn are_vacated_bits(&self, b: &Context, mask: ValueId) -> Option<bool> {
        if let Some((mask, places)) = b.tensor(mask).zip(b.tensor(self.places)) {
            let vacated = places.ints()?.map(|places| ALL_ONES ^ (ALL_ONES >> places));
            return Some(mask.shape() == places.shape() && mask.ints()?.eq(vacated));
        }
        let kept = shift_node(b, b.made_by(mask, Op::BitwiseNot)?.input(0)?, "RIGHT")?;
        Some(is_scalar(b, kept.input(0)?, ALL_ONES) && kept.input(1)? == self.places)
    }

    /// Two to the power of the places, in INT64.
    fn powers(&self, b: &Context) -> ValueId {
        let exponents = 0..=b.fact(self.places).range.hi.value.max(0);
        let table: Vec<_> = exponents.map(|places| 1 << places).collect();
        let places =
            before_cast(b, self.places, DType::I64).unwrap_or_else(|| b.cast(self.places, DType::I64));
        b.op(Op::Gather, [b.ints(&table), places])
    }

    /// A shift rounds down and Div toward zero, so a negative number goes up by 1 and its quotient back down.
    fn as_quotient(&self, b: &Context) -> ValueId {
        let divisors = self.powers(b);
        if b.fact(self.x).range.lo.value >= 0 {
            return b.op(Op::Div, [self.x, divisors]);
        }
        let is_negative = b.cast(b.op(Op::Less, [self.x, b.number(DType::I64, 0.0)]), DType::I64);
        b.op(Op::Sub, [b.op(Op::Div, [b.op(Op::Add, [self.x, is_negative]), divisors]), is_negative])
    }
}

fn shift_node<'a>(b: &'a Context, id: ValueId, direction: &str) -> Option<&'a Node> {
    b.made_by(id, Op::BitShift).filter(|node| node.string("direction") == Some(direction))
}

fn before_cast(b: &Context, id: ValueId, from: DType) -> Option<ValueId> {
    b.made_by(id, Op::Cast)?.input(0).filter(|&source| b.fact(source).is(from))
}

fn is_scalar(b: &Context, id: ValueId, value: i128) -> bool {
    b.rank(id) == Some(0) && b.fact(id).range.exact() == Some(value)
}
