//! Integers and booleans, in operators and types that a target lacks for them.

mod arithmetic;
mod bits;
mod carriers;
mod casts;
mod powers;
mod ranking;
mod signed;
mod subgraphs;
mod unsigned;
mod widen;
mod wrapping;

use super::booleans;
use super::refused::where_refused;
use crate::graph::Op::*;
use crate::passes::Contract;
use crate::rewrite::Rule;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    // These also take allowed nodes, which would keep a type alive that the target lacks.
    let mut rules = vec![
        Rule::new("wider-integers", widen::operators(), |b, node| widen::operator(b, node, target)),
        Rule::new("wider-integers", [If, Loop, Scan], |b, node| subgraphs::control_flow(b, node, target)),
        Rule::new("wider-integers", [Cast], |b, node| casts::from_carried(b, node, target)),
        Rule::new("bytes-through-floats", [Cast], |b, node| casts::through_floats(b, node, target)),
    ];
    let without_booleans = [DepthToSpace, ReduceMax, ReduceMin, Resize, SpaceToDepth];
    let bitwise = [BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor];
    rules.extend(where_refused(
        target,
        [
            Rule::new("booleans-as-integers", without_booleans, booleans::as_integers),
            Rule::new("bitwise", bitwise, |b, node| bits::bitwise(b, node, target)),
            Rule::new("bit-shift", [BitShift], |b, node| bits::shift(b, node, target)),
            Rule::new("integer-relu", [PRelu, Relu], arithmetic::relu),
            Rule::new("integer-sign", [Sign], arithmetic::sign),
            Rule::new("integer-power", [Pow], |b, node| powers::power(b, node, target)),
            Rule::new("integer-norm", [ReduceL2], |b, node| powers::norm(b, node, target)),
            Rule::new("integer-product", [MatMul], arithmetic::mat_mul),
            Rule::new("integer-product", [Gemm], arithmetic::gemm),
            Rule::new("integer-ranking", [ArgMax, ArgMin, TopK], ranking::ranking),
            Rule::new("integer-resize", [Resize], arithmetic::resize),
        ],
    ));
    rules
}
