//! Reading and writing elements by tensors of indices or by masks.

use super::{Arguments, contiguous};
use crate::graph::{DType, Op, ValueId};
use crate::torchscript::machine::{Machine, Outcome, Value, require, unsupported};

operators! {
    "index" "self indices" => index,
    "index_put _index_put_impl" "self indices values accumulate=False unsafe=False" => index_put,
    "index_select" "self dim index" => |m, a| a.this().and_then(|x| Ok(m.gather(x, a.axis("dim", x)?, m.reshape(a.tensor("index")?, &[-1])))),
    "embedding" "self indices padding_idx=-1 scale_grad_by_freq=False sparse=False" => |m, a| Ok(contiguous(m, m.gather(a.this()?, 0, a.tensor("indices")?))),
    "take" "self index" => |m, a| Ok(m.gather(m.reshape(a.this()?, &[-1]), 0, a.tensor("index")?)),
    "gather" "self dim index * sparse_grad=False" => |m, a| gather_elements(m, a, a.this()?, a.tensor("index")?),
    "take_along_dim" "self indices dim" => take_along,
    "scatter" "self dim index src * reduce=None" => |m, a| scatter(m, a, a.tensor("index")?, a.text("reduce")),
    "scatter_add" "self dim index src" => |m, a| scatter(m, a, a.tensor("index")?, "add"),
    "scatter_reduce" "self dim index src reduce * include_self=True" =>
        |m, a| require(a.flag("include_self")?, "include_self off").and_then(|()| scatter(m, a, a.tensor("index")?, a.text("reduce"))),
    "index_copy index_fill" "self dim index src" => |m, a| put_along(m, a, false),
    "index_add" "self dim index src * alpha=1" => |m, a| put_along(m, a, true),
    "masked_select" "self mask" => masked_select,
    "masked_scatter" "self mask source" => masked_scatter,
    "nonzero" "self" => |m, a| Ok(m.transpose(true_positions(m, a.this()?), &[1, 0])),
    "nonzero_numpy where" "self" => |m, a| coordinates(m, a.this()?),
    "one_hot" "self num_classes=-1" => one_hot,
    "bucketize" "self boundaries * out_int32=False right=False" => bucketize,
    "flip" "self dims" => flip,
    "roll" "self shifts dims=None" => roll,
    "searchsorted" "boundaries self * out_int32=False right=False" => bucketize,
}

/// One row for each axis.
fn true_positions(m: &Machine, x: ValueId) -> ValueId {
    m.op(Op::NonZero, [m.cast(x, DType::Bool)])
}

fn coordinates(m: &Machine, mask: ValueId) -> Outcome<Vec<ValueId>> {
    let positions = true_positions(m, mask);
    Ok((0..m.rank_of(mask)?).map(|axis| m.gather(positions, 0, m.int(axis))).collect())
}

fn is_mask(m: &Machine, x: ValueId) -> bool {
    matches!(m.dtype(x), Some(DType::Bool | DType::U8))
}

/// NumPy's advanced indexing, as GatherND and ScatterND take it.
struct Selection {
    /// The indexed axes, and then the others.
    order: Vec<i64>,
    /// One row for each selected position.
    positions: ValueId,
    /// From the result with the selected axes first, to the result as PyTorch gives it.
    result_order: Vec<i64>,
}

impl Selection {
    fn new(m: &Machine, x: ValueId, indexed: &[(i64, ValueId)]) -> Outcome<Self> {
        let rank = m.rank_of(x)?;
        let (Some(&(first, lead)), Some(&(last, _))) = (indexed.first(), indexed.last()) else {
            return unsupported("no index");
        };
        require(last < rank, "more indices than axes")?;
        let widest = indexed[1..].iter().fold(lead, |widest, &(_, indices)| m.expand_as(widest, indices));
        let columns: Vec<_> = indexed
            .iter()
            .map(|&(_, indices)| m.unsqueeze(m.cast(m.expand_as(indices, widest), DType::I64), &[-1]))
            .collect();
        let axes: Vec<_> = indexed.iter().map(|(axis, _)| *axis).collect();
        let (selected, others) = (m.rank_of(widest)?, rank - axes.len() as i64);
        // The selected axes stay in place if the indexed ones are neighbours, and otherwise come first.
        let before = if last - first + 1 == axes.len() as i64 { first } else { 0 };
        Ok(Self {
            order: axes.iter().copied().chain((0..rank).filter(|axis| !axes.contains(axis))).collect(),
            positions: m.concat(columns, -1),
            result_order: (selected..selected + before)
                .chain(0..selected)
                .chain(selected + before..selected + others)
                .collect(),
        })
    }

    fn read(&self, m: &Machine, x: ValueId) -> ValueId {
        m.transpose(m.op(Op::GatherND, [m.transpose(x, &self.order), self.positions]), &self.result_order)
    }

    fn write(&self, m: &Machine, x: ValueId, values: ValueId, accumulates: bool) -> Outcome<ValueId> {
        let updates = m.untranspose(fit(m, values, self.read(m, x))?, &self.result_order);
        let reduction = accumulates.then(|| ("reduction", "add".into()));
        Ok(m.untranspose(
            m.op_with(Op::ScatterND, [m.transpose(x, &self.order), self.positions, updates], reduction),
            &self.order,
        ))
    }
}

/// Broadcasts `values` to the shape of `target`. They may have further leading axes of size 1.
pub fn fit(m: &Machine, values: ValueId, target: ValueId) -> Outcome<ValueId> {
    let surplus: Vec<_> = (0..m.rank_of(values)? - m.rank_of(target)?).collect();
    Ok(m.op(Op::Expand, [m.squeeze(values, &surplus), m.vector(&m.extents(target)?)]))
}

/// Each axis that is indexed, with its indices. A mask indexes as many axes as it has.
fn indexed_axes(m: &Machine, a: &Arguments) -> Outcome<Vec<(i64, ValueId)>> {
    let mut all = vec![];
    for item in a.items("indices")? {
        match (item != Value::None).then(|| m.in_graph(&item)).transpose()? {
            Some(mask) if is_mask(m, mask) => all.extend(coordinates(m, mask)?.into_iter().map(Some)),
            indices => all.push(indices),
        }
    }
    Ok((0..).zip(all).filter_map(|(axis, indices)| Some((axis, indices?))).collect())
}

fn index(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    match &indexed_axes(m, a)?[..] {
        &[(axis, indices)] => Ok(m.gather(x, axis, indices)),
        indexed => Ok(Selection::new(m, x, indexed)?.read(m, x)),
    }
}

fn index_put(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, items, accumulates) = (a.this()?, a.items("indices")?, a.flag("accumulate")?);
    let values = a.like("values", x)?;
    let given: Vec<_> = (0..).zip(&items).filter(|(_, item)| **item != Value::None).collect();
    // One value under one mask needs no tensor whose size depends on the data.
    if let [(axis, item)] = given[..]
        && let mask = m.in_graph(item)?
        && is_mask(m, mask)
        && m.fact(values).count() == Some(1)
    {
        let (mask, value) = (
            m.with_trailing_axes(m.cast(mask, DType::Bool), m.rank_of(x)? - axis - m.rank_of(mask)?),
            m.reshape(values, &[]),
        );
        return Ok(m.choose(mask, if accumulates { m.add(x, value) } else { value }, x));
    }
    Selection::new(m, x, &indexed_axes(m, a)?)?.write(m, x, values, accumulates)
}

fn put_along(m: &Machine, a: &Arguments, accumulates: bool) -> Outcome<ValueId> {
    let x = a.this()?;
    let values = if accumulates { m.mul(a.like("src", x)?, a.like("alpha", x)?) } else { a.like("src", x)? };
    Selection::new(m, x, &[(a.axis("dim", x)?, m.reshape(a.tensor("index")?, &[-1]))])?.write(
        m,
        x,
        values,
        accumulates,
    )
}

fn gather_elements(m: &Machine, a: &Arguments, x: ValueId, indices: ValueId) -> Outcome<ValueId> {
    Ok(m.op_with(Op::GatherElements, [x, indices], [("axis", a.axis("dim", x)?.into())]))
}

fn take_along(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, indices) = (a.this()?, a.tensor("indices")?);
    let axis = a.axis("dim", x)?;
    let broadcast = |x, other| {
        let mut sizes = m.extents(other)?;
        sizes[axis as usize] = m.int(1);
        Outcome::Ok(m.op(Op::Expand, [x, m.vector(&sizes)]))
    };
    gather_elements(m, a, broadcast(x, indices)?, broadcast(indices, x)?)
}

fn scatter(m: &Machine, a: &Arguments, indices: ValueId, how: &str) -> Outcome<ValueId> {
    let reduction = match how {
        "" => None,
        "add" | "sum" => Some("add"),
        "multiply" | "prod" => Some("mul"),
        "amax" | "amin" => Some(&how[1..]),
        other => return unsupported(format!("the reduction {other}")),
    };
    let x = a.this()?;
    // The source may be larger than the indices.
    let (source, sizes) = (a.like("src", x)?, m.extents(indices)?);
    let cut = |source| m.op(Op::Slice, [source, m.ints(&vec![0; sizes.len()]), m.vector(&sizes)]);
    let updates = if m.rank_of(source)? == 0 { fit(m, source, indices)? } else { cut(source) };
    let attributes = [("axis", a.axis("dim", x)?.into())]
        .into_iter()
        .chain(reduction.map(|how| ("reduction", how.into())));
    Ok(m.op_with(Op::ScatterElements, [x, indices, updates], attributes))
}

fn masked_select(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, mask) = (a.this()?, a.tensor("mask")?);
    Ok(m.op(
        Op::GatherND,
        [m.expand_as(x, mask), m.transpose(true_positions(m, m.expand_as(mask, x)), &[1, 0])],
    ))
}

fn masked_scatter(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let positions = m.transpose(true_positions(m, m.expand_as(a.tensor("mask")?, x)), &[1, 0]);
    Ok(m.op(
        Op::ScatterND,
        [x, positions, m.between(m.reshape(a.tensor("source")?, &[-1]), 0, m.int(0), m.extent(positions, 0))],
    ))
}

fn one_hot(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, given) = (a.this()?, a.size("num_classes")?);
    let count = if m.known(given) == Some(-1) {
        m.with(Op::Add, m.reduce(Op::ReduceMax, m.reshape(x, &[-1]), &[0], false), 1.0)
    } else {
        given
    };
    Ok(m.cast(m.op(Op::Equal, [m.unsqueeze(x, &[-1]), m.iota(count)]), DType::I64))
}

fn bucketize(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, boundaries] = a.promoted(["self", "boundaries"])?;
    let boundaries = if m.rank_of(boundaries)? > 1 { m.unsqueeze(boundaries, &[-2]) } else { boundaries };
    let is_past = m.op(
        if a.flag("right")? { Op::GreaterOrEqual } else { Op::Greater },
        [m.unsqueeze(x, &[-1]), boundaries],
    );
    Ok(m.reduce(
        Op::ReduceSum,
        m.cast(is_past, if a.flag("out_int32")? { DType::I32 } else { DType::I64 }),
        &[-1],
        false,
    ))
}

fn flip(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let axes = a.axes("dims", x)?;
    let each = |value| m.ints(&vec![value; axes.len()]);
    Ok(if axes.is_empty() {
        x
    } else {
        m.op(Op::Slice, [x, each(-1), each(i64::MIN), m.ints(&axes), each(-1)])
    })
}

fn roll(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, shifts) = (a.this()?, a.sizes("shifts")?);
    let along = |x, (axis, &shift): (i64, &ValueId)| {
        let length = m.extent(x, axis);
        let cut = m.op(Op::Mod, [m.op(Op::Neg, [shift]), length]);
        if m.known(cut) == Some(0) {
            x
        } else {
            m.concat([m.between(x, axis, cut, length), m.between(x, axis, m.int(0), cut)], axis)
        }
    };
    match a.axes("dims", x)? {
        axes if axes.is_empty() => Ok(m.reshape_to(
            shifts.iter().fold(m.reshape(x, &[-1]), |x, shift| along(x, (0, shift))),
            &m.extents(x)?,
        )),
        axes => Ok(axes.into_iter().zip(&shifts).fold(x, along)),
    }
}
