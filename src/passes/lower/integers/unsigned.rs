//! Operators on unsigned integers that are carried as their bits in a signed type of the same width.

use super::signed::{flag, least, like, low_bits, repeated, width, with};
use super::wrapping::wrapping;
use crate::graph::Op::{self, *};
use crate::graph::{DType, Kind, Node, Outcome, ValueId};
use crate::rewrite::Context;

/// The results of a node whose operands are such bits.
pub fn compute(b: &Context, node: Node) -> Option<Vec<ValueId>> {
    let ranks = matches!(node.string("reduction"), Some("max" | "min"));
    let result = match node.op {
        Abs => node.input(0)?,
        Sign => flag(b, node.input(0)?, b.cast(node.input(0)?, DType::Bool)),
        Div => divided(b, node.input(0)?, node.input(1)?).0,
        Mod => divided(b, node.input(0)?, node.input(1)?).1,
        BitShift if node.string("direction")? != "LEFT" => shifted_right(b, &node)?,
        ArgMax | ArgMin | TopK | ReduceMax | ReduceMin => return in_signed_order(b, node, 1),
        Clip | Max | Min | Greater | GreaterOrEqual | Less | LessOrEqual => {
            return in_signed_order(b, node, usize::MAX);
        }
        op if ignores_sign(op) && !ranks => return Some(repeated(b, node)),
        _ => return None,
    };
    Some(vec![result])
}

fn ignores_sign(op: Op) -> bool {
    let tests = matches!(op, Equal | NonZero);
    let is_bitwise = matches!(op, BitShift | BitwiseAnd | BitwiseNot | BitwiseOr | BitwiseXor);
    let copies = matches!(op, ConstantOfShape | Resize | ReverseSequence) || op.is(Kind::MovesData);
    tests || is_bitwise || copies || op.is(Kind::ReadsShapeOnly)
}

/// Rounds as a Cast of the unsigned value would.
pub fn to_float(b: &Context, x: ValueId, dtype: DType) -> ValueId {
    // The bit that halving drops may decide a tie, so it is kept in the last place.
    let half = b.cast(b.op(BitwiseOr, [halved(b, x), low_bits(b, x, 1)]), dtype);
    b.op(Where, [with(b, Less, x, 0), b.op(Add, [half, half]), b.cast(x, dtype)])
}

/// For an operator that compares the elements of this many of its first operands.
fn in_signed_order(b: &Context, mut node: Node, count: usize) -> Option<Vec<ValueId>> {
    node.inputs.iter_mut().take(count).flatten().for_each(|id| *id = flipped(b, *id));
    let gives_elements = node.op.signature()?.result(0) == Outcome::Same;
    let mut results = repeated(b, node);
    if gives_elements {
        results[0] = flipped(b, *results.first()?);
    }
    Some(results)
}

/// Flips the top bit, which maps unsigned order to signed order and back. The chosen side never overflows.
fn flipped(b: &Context, x: ValueId) -> ValueId {
    let top = like(b, x, least(b, x));
    b.op(Where, [with(b, Less, x, 0), b.op(Sub, [x, top]), b.op(Add, [x, top])])
}

/// Half of any unsigned value fits the signed type.
fn halved(b: &Context, x: ValueId) -> ValueId {
    let top = with(b, Mul, flag(b, x, with(b, Less, x, 0)), -least(b, x) / 2);
    b.op(Add, [with(b, Div, low_bits(b, x, width(b, x) - 1), 2), top])
}

fn shifted_right(b: &Context, node: &Node) -> Option<ValueId> {
    let (x, places) = (node.input(0)?, node.input(1)?);
    let rest =
        node.clone().with_input(0, halved(b, x)).with_input(1, with(b, Sub, with(b, Max, places, 0), 1));
    Some(b.op(Where, [with(b, Equal, places, 0), x, *repeated(b, rest).first()?]))
}

/// The quotient and the remainder, from those of half the dividend.
fn divided(b: &Context, x: ValueId, divisor: ValueId) -> (ValueId, ValueId) {
    let (half, positive) = (halved(b, x), with(b, Max, divisor, 1));
    let (times, rest) = (b.op(Div, [half, positive]), b.op(Mod, [half, positive]));
    // Twice the rest and the dropped bit may hold the divisor once more.
    let (more, room) = (b.op(Add, [rest, low_bits(b, x, 1)]), b.op(Sub, [positive, rest]));
    let is_short = b.op(GreaterOrEqual, [more, room]);
    let quotient = b.op(Add, [wrapping(b, Add, times, times), flag(b, x, is_short)]);
    let remainder = b.op(Where, [is_short, b.op(Sub, [more, room]), b.op(Add, [more, rest])]);
    if b.fact(divisor).range.lo.value >= 0 {
        return (quotient, remainder);
    }
    // A divisor with its top bit set goes in once at most.
    let once = flag(b, x, b.op(And, [with(b, Less, x, 0), b.op(GreaterOrEqual, [x, divisor])]));
    let choose = |of_large, of_small| b.op(Where, [with(b, Less, divisor, 0), of_large, of_small]);
    (choose(once, quotient), choose(b.op(Sub, [x, b.op(Mul, [once, divisor])]), remainder))
}
