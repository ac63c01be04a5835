//! Reading and writing elements by tensors of indices or by masks.

use super::Arguments;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome, Value, require, unsupported};

operators! {
    "index" "self indices" => index,
    "index_put _index_put_impl" "self indices values accumulate=False unsafe=False" => index_put,
    "index_select" "self dim index" => |m, a| a.this().and_then(|x| Ok(m.gather(x, a.axis("dim", x)?, m.reshape(a.tensor("index")?, &[-1])))),
    "embedding" "self indices padding_idx=-1 scale_grad_by_freq=False sparse=False" => |m, a| Ok(m.gather(a.this()?, 0, a.tensor("indices")?)),
    "take" "self index" => |m, a| Ok(m.gather(m.reshape(a.this()?, &[-1]), 0, a.tensor("index")?)),
    "gather" "self dim index * sparse_grad=False" => |m, a| gather_elements(m, a, a.this()?, a.tensor("index")?),
    "take_along_dim" "self indices dim=None" => take_along,
    "index_copy index_fill" "self dim index src" => |m, a| put_along(m, a, false),
    "index_add" "self dim index src * alpha=1" => |m, a| put_along(m, a, true),
    "masked_select" "self mask" => masked_select,
    "nonzero" "self" => |m, a| Ok(m.transpose(true_positions(m, a.this()?), &[1, 0])),
    "nonzero_numpy where" "self" => |m, a| coordinates(m, a.this()?),
    "one_hot" "self num_classes=-1" => one_hot,
    "flip" "self dims" => flip,
    "roll" "self shifts dims=None" => roll,
}

/// One row for each axis.
pub fn true_positions(m: &Machine, x: ValueId) -> ValueId {
    let mask = m.cast(x, DType::Bool);
    if m.rank(x) == Some(0) {
        m.slice(m.op(Op::NonZero, [m.unsqueeze(mask, &[0])]), 0, 0..0)
    } else {
        m.op(Op::NonZero, [mask])
    }
}

fn coordinates(m: &Machine, mask: ValueId) -> Outcome<Vec<ValueId>> {
    let mask = if m.rank_of(mask)? == 0 { m.unsqueeze(mask, &[0]) } else { mask };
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
            Some(mask) if is_mask(m, mask) && m.rank(mask) == Some(0) => {
                return unsupported("a mask without dimensions");
            }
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
    let indices = if m.fact(indices).count() == Some(0) { m.cast(indices, DType::I64) } else { indices };
    if m.rank_of(x)? == 0 || m.rank_of(indices)? == 0 {
        return Ok(m.gather(m.reshape(x, &[-1]), 0, indices));
    }
    require(m.rank(x) == m.rank(indices), "indices of another rank")?;
    Ok(m.op_with(Op::GatherElements, [x, indices], [("axis", a.axis("dim", x)?.into())]))
}

fn take_along(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, indices) = (a.this()?, a.tensor("indices")?);
    if !a.has("dim") {
        return Ok(m.gather(m.reshape(x, &[-1]), 0, m.reshape(indices, &[-1])));
    }
    let axis = a.axis("dim", x)?;
    let broadcast = |x, other| {
        let mut sizes = m.extents(other)?;
        sizes[axis as usize] = m.int(1);
        Outcome::Ok(m.op(Op::Expand, [x, m.vector(&sizes)]))
    };
    gather_elements(m, a, broadcast(x, indices)?, broadcast(indices, x)?)
}

fn masked_select(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, mask) = (a.this()?, a.tensor("mask")?);
    let [x, mask] = [m.expand_as(x, mask), m.expand_as(mask, x)]
        .map(|x| if m.rank(x) == Some(0) { m.unsqueeze(x, &[0]) } else { x });
    Ok(m.op(Op::GatherND, [x, m.transpose(true_positions(m, mask), &[1, 0])]))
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
        let cut = m.op(
            Op::Mod,
            [
                m.op(Op::Neg, [shift]),
                if m.is_at_least(length, 1) { length } else { m.with(Op::Max, length, 1.0) },
            ],
        );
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
