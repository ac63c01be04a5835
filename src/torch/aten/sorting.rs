//! Sorting, and searching what is sorted.

use super::reductions::comparable;
use super::{Arguments, Returned};
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome};

operators! {
    "topk" "self k dim=-1 largest=True sorted=True" => |m, a| a.this().and_then(|x| top(m, x, a.axis("dim", x)?, a.size("k")?, a.flag("largest")?)).map(Vec::from),
    "sort argsort" "self dim=-1 descending=False * stable=None" => sort,
    "median" "self" => |m, a| a.this().map(|x| m.reshape(x, &[-1])).and_then(|x| Ok(smallest(m, a, x, 0, None)?[0])),
    "median" "self dim keepdim=False" => |m, a| a.this().and_then(|x| smallest(m, a, x, a.axis("dim", x)?, None)),
    "kthvalue" "self k dim=-1 keepdim=False" => |m, a| a.this().and_then(|x| smallest(m, a, x, a.axis("dim", x)?, Some(a.size("k")?))),
    "bucketize" "self:any boundaries * out_int32=False right=False" => bucketize,
    "searchsorted" "boundaries self:any * out_int32=False right=False side=None sorter=None" => bucketize,
}

fn top(m: &Machine, x: ValueId, axis: i64, count: ValueId, is_largest: bool) -> Outcome<[ValueId; 2]> {
    if m.known(count) == Some(0) {
        let nothing = m.slice(x, axis, 0..0);
        return Ok([nothing, m.cast(nothing, DType::I64)]);
    }
    let attributes = [("axis", axis.into()), ("largest", i64::from(is_largest).into())];
    let [values, indices] =
        m.node(Op::TopK, &[Some(comparable(m, x)?), Some(m.vector(&[count]))], attributes);
    Ok([m.cast(values, m.type_of(x)?), indices])
}

fn sort(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let x = a.this()?;
    let axis = a.axis("dim", x)?;
    let [values, indices] = top(m, x, axis, m.extent(x, axis), a.flag("descending")?)?;
    Ok(if a.name == "sort" { vec![values, indices].into() } else { indices.into() })
}

/// The element of a rank from 1, and its position. The default is the lower of two middle elements.
fn smallest(
    m: &Machine,
    a: &Arguments,
    x: ValueId,
    axis: i64,
    rank: Option<ValueId>,
) -> Outcome<Vec<ValueId>> {
    let last = if a.flag("keepdim")? { m.ints(&[-1]) } else { m.int(-1) };
    let count = rank.unwrap_or_else(|| m.ceil_div(m.extent(x, axis), m.int(2)));
    Ok(top(m, x, axis, count, false)?.map(|least| m.gather(least, axis, last)).into())
}

/// By counting, so the boundaries' order, which `sorter` gives, does not matter.
fn bucketize(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, boundaries] = a.promoted(["self", "boundaries"])?;
    let boundaries = if m.rank_of(boundaries)? > 1 { m.unsqueeze(boundaries, &[-2]) } else { boundaries };
    let is_past = m.op(
        if a.flag("right")? || a.text("side") == "right" { Op::GreaterOrEqual } else { Op::Greater },
        [m.unsqueeze(x, &[-1]), boundaries],
    );
    Ok(m.reduce(
        Op::ReduceSum,
        m.cast(is_past, if a.flag("out_int32")? { DType::I32 } else { DType::I64 }),
        &[-1],
        false,
    ))
}
