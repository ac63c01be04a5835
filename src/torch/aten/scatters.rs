//! Copies of a tensor with some of its elements replaced, or combined with others.

use super::indexing::{fit, true_positions};
use super::{Arguments, adapters, arithmetic};
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, require, unsupported};

operators! {
    "scatter" "self dim index src * reduce=None" => |m, a| scatter(m, a, a.text("reduce"), true),
    "scatter_add" "self dim index src" => |m, a| scatter(m, a, "add", true),
    "scatter_reduce" "self dim index src reduce * include_self=True" => |m, a| scatter(m, a, a.text("reduce"), a.flag("include_self")?),
    "masked_scatter" "self mask source" => masked_scatter,
    "select_scatter slice_scatter diagonal_scatter" "self src ..." => through_view,
    "embedding_bag" "self indices offsets scale_grad_by_freq=False mode=0 sparse=False per_sample_weights=None include_last_offset=False padding_idx=None"
        => embedding_bag,
}

struct Scatter {
    axis: i64,
    indices: ValueId,
    updates: ValueId,
}

impl Scatter {
    fn put(&self, m: &Machine, x: ValueId, updates: ValueId, reduction: Option<&str>) -> ValueId {
        let attributes =
            [("axis", self.axis.into())].into_iter().chain(reduction.map(|how| ("reduction", how.into())));
        m.op_with(Op::ScatterElements, [x, self.indices, updates], attributes)
    }

    fn combine(&self, m: &Machine, x: ValueId, how: &str, includes_self: bool) -> Outcome<ValueId> {
        let (dtype, everywhere) = (m.type_of(x)?, |value| fit(m, m.like(x, value), self.indices));
        let reduction = match how {
            "" => return Ok(self.put(m, x, self.updates, None)),
            "add" | "sum" | "mean" => "add",
            "multiply" | "prod" => "mul",
            "amax" | "amin" => &how[1..],
            other => return unsupported(format!("the reduction {other}")),
        };
        require(dtype != DType::Bool, "a reduction of booleans")?;
        // For an extreme, any of the updates will do as a start.
        let start = match reduction {
            _ if includes_self => x,
            "add" => self.put(m, x, everywhere(0.0)?, None),
            "mul" => self.put(m, x, everywhere(1.0)?, None),
            _ => self.put(m, x, self.updates, None),
        };
        let combined = self.put(m, start, self.updates, Some(reduction));
        if how != "mean" {
            return Ok(combined);
        }
        let counts = self.put(
            m,
            fit(m, m.like(x, f64::from(u8::from(includes_self))), x)?,
            everywhere(1.0)?,
            Some("add"),
        );
        let counts = m.with(Op::Max, counts, 1.0);
        if dtype.is_float() {
            Ok(m.div(combined, counts))
        } else {
            arithmetic::floor_divide(m, combined, counts)
        }
    }
}

fn scatter(m: &Machine, a: &Arguments, how: &str, includes_self: bool) -> Outcome<ValueId> {
    let (x, indices) = (a.this()?, a.tensor("index")?);
    if m.fact(indices).count() == Some(0) {
        return Ok(x);
    }
    let indices = if m.rank_of(indices)? == 0 { m.unsqueeze(indices, &[0]) } else { indices };
    // The source may be larger than the indices.
    let (source, sizes) = (a.like("src", x)?, m.extents(indices)?);
    let cut = |source| m.op(Op::Slice, [source, m.ints(&vec![0; sizes.len()]), m.vector(&sizes)]);
    let updates = if m.rank_of(source)? == 0 { fit(m, source, indices)? } else { cut(source) };
    Scatter { axis: a.axis("dim", x)?, indices, updates }.combine(m, x, how, includes_self)
}

fn masked_scatter(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, mask) = (a.this()?, a.tensor("mask")?);
    let whole = m.expand_as(x, mask);
    let lifted = if m.rank_of(whole)? == 0 { m.unsqueeze(whole, &[0]) } else { whole };
    let positions = m.transpose(true_positions(m, m.expand_as(mask, lifted)), &[1, 0]);
    let source = m.between(m.reshape(a.tensor("source")?, &[-1]), 0, m.int(0), m.extent(positions, 0));
    let y = m.op(Op::ScatterND, [lifted, positions, source]);
    Ok(if lifted == whole { y } else { m.reshape(y, &[]) })
}

/// Writes into a copy, through the view that the operator is named after.
fn through_view(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let copy = adapters::copy(m, a.value("self"))?;
    let view = super::call(
        m,
        a.name.trim_end_matches("_scatter"),
        [std::slice::from_ref(&copy), a.rest].concat(),
        vec![],
    )?;
    super::call(m, "copy_", vec![view, a.value("src").clone()], vec![])?;
    Ok(copy)
}

fn embedding_bag(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (table, indices, offsets) =
        (a.this()?, a.tensor("indices")?, m.cast(a.tensor("offsets")?, DType::I64));
    let indices = m.cast(m.reshape(indices, &[-1]), DType::I64);
    let how = *["sum", "mean", "amax"].get(a.int("mode")? as usize).ok_or("an unknown mode")?;
    let count = m.sub(m.extent(offsets, 0), m.int(a.flag("include_last_offset")?.into()));
    let has_begun = m.op(
        Op::GreaterOrEqual,
        [m.unsqueeze(m.iota(m.extent(indices, 0)), &[1]), m.between(offsets, 0, m.int(1), count)],
    );
    let mut bags = m.reduce(Op::ReduceSum, m.cast(has_begun, DType::I64), &[1], false);
    // Padding goes into a bag of its own, which is cut off.
    if a.has("padding_idx") && a.int("padding_idx")? != -1 {
        require(a.int("padding_idx")? >= 0, "a padding_idx from the end")?;
        bags = m.choose(m.op(Op::Equal, [indices, a.size("padding_idx")?]), count, bags);
    }
    let rows = m.gather(table, 0, indices);
    let updates =
        a.optional("per_sample_weights")?.map_or(rows, |weights| m.mul(rows, m.reshape(weights, &[-1, 1])));
    let zeros = m.filled(m.like(table, 0.0), &[m.with(Op::Add, count, 1.0), m.extent(table, 1)]);
    let all = Scatter { axis: 0, indices: fit(m, m.unsqueeze(bags, &[1]), rows)?, updates }
        .combine(m, zeros, how, false)?;
    let others = std::iter::repeat_n(Value::Unavailable("a table for gradients"), 3);
    Ok(Value::tuple(
        [m.tensor(m.between(all, 0, m.int(0), count), Layout::Unknown)].into_iter().chain(others),
    ))
}
