//! Matrix products and distances.

use super::Arguments;
use super::reductions::vector_norm;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome, require};

operators! {
    "linear" "self weight bias=None" => |m, a| linear(m, a.this()?, a.tensor("weight")?, a.optional("bias")?),
    "matmul mm bmm mv dot" "self other" => |m, a| Ok(m.op(Op::MatMul, a.promoted(["self", "other"])?)),
    "addmm baddbmm addmv" "self first second * beta=1 alpha=1" => add_product,
    "outer ger" "self other" => |m, a| a.promoted(["self", "other"]).map(|[x, y]| m.mul(m.unsqueeze(x, &[1]), y)),
    "bilinear" "self other weight bias=None" => bilinear,
    "einsum" "equation tensors * path=None" => einsum,
    "tensordot" "self other dims_self dims_other" => tensor_dot,
    "linalg_cross" "self other * dim=-1" => cross,
    "cross" "self other dim=None" => cross,
    "cdist" "self other p=2 compute_mode=None" => distances,
    "pairwise_distance" "self other p=2 eps=1e-6 keepdim=False" => pairwise_distance,
    "pdist" "self p=2" => distances_within,
}

pub fn linear(m: &Machine, x: ValueId, weight: ValueId, bias: Option<ValueId>) -> Outcome<ValueId> {
    if m.rank_of(x)? == 2 && m.rank_of(weight)? == 2 && m.type_of(x)?.is_float() {
        return Ok(m.op_with(Op::Gemm, [x, weight].into_iter().chain(bias), [("transB", 1.into())]));
    }
    let product = m.op(Op::MatMul, [x, m.swap_axes(weight, 0, -1)?]);
    Ok(bias.map_or(product, |bias| m.add(product, bias)))
}

fn add_product(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, first, second] = a.promoted(["self", "first", "second"])?;
    let product = m.mul(m.op(Op::MatMul, [first, second]), a.like("alpha", x)?);
    // With a beta of zero, even a NaN is ignored.
    Ok(if a.float("beta").is_ok_and(|beta| beta == 0.0) {
        product
    } else {
        m.add(product, m.mul(x, a.like("beta", x)?))
    })
}

fn bilinear(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let rows = m.unsqueeze(a.this()?, &[-3, -2]);
    let halfway = m.squeeze(m.op(Op::MatMul, [rows, a.tensor("weight")?]), &[-2]);
    let y = m.reduce(Op::ReduceSum, m.mul(halfway, m.unsqueeze(a.tensor("other")?, &[-2])), &[-1], false);
    Ok(a.optional("bias")?.map_or(y, |bias| m.add(y, bias)))
}

fn einsum(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let operands = a.tensors("tensors")?;
    let dtype = m.type_of(*operands.first().ok_or("no tensors")?)?;
    let equation = a.text("equation").replace(' ', "");
    let terms: Vec<_> = equation.split("->").next().unwrap_or_default().split(',').collect();
    // ONNX wants every ellipsis to stand for equally many axes.
    let hidden =
        |(term, x): (&&str, &ValueId)| Some((term.find("...")? as i64, m.rank(*x)? + 3 - term.len() as i64));
    let most = terms.iter().zip(&operands).filter_map(hidden).map(|(_, count)| count).max().unwrap_or(0);
    let prepared = |(term, x)| {
        let lacking: Vec<_> =
            hidden((term, x)).into_iter().flat_map(|(start, count)| start..start + most - count).collect();
        let x = if lacking.is_empty() { *x } else { m.unsqueeze(*x, &lacking) };
        if dtype == DType::Bool { m.cast(x, DType::I32) } else { x }
    };
    require(terms.len() == operands.len(), "an equation for other operands")?;
    let prepared: Vec<_> = terms.iter().zip(&operands).map(prepared).collect();
    // PyTorch sums over an ellipsis that the result leaves out. ONNX wants it there.
    let is_summed =
        equation.split_once("->").is_some_and(|(left, right)| left.contains("...") && !right.contains("..."));
    let equation = if is_summed { equation.replace("->", "->...") } else { equation.clone() };
    let mut result = m.op_with(Op::Einsum, prepared, [("equation", equation.as_str().into())]);
    if is_summed && most > 0 {
        result = m.reduce(Op::ReduceSum, result, &Vec::from_iter(0..most), false);
    }
    Ok(m.cast(result, dtype))
}

fn tensor_dot(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted(["self", "other"])?;
    // A matrix of the free axes by the summed ones, and the free sizes.
    let matrix = |x, summed: Vec<i64>| {
        let free: Vec<_> = (0..m.rank_of(x)?).filter(|axis| !summed.contains(axis)).collect();
        let sizes: Vec<_> = free.iter().map(|&axis| m.extent(x, axis)).collect();
        let flat = m.op_with(
            Op::Flatten,
            [m.transpose(x, &[&free[..], &summed].concat())],
            [("axis", (free.len() as i64).into())],
        );
        Outcome::Ok((flat, sizes))
    };
    let ((left, rows), (right, columns)) =
        (matrix(x, a.axes("dims_self", x)?)?, matrix(y, a.axes("dims_other", y)?)?);
    Ok(m.reshape_to(m.op(Op::MatMul, [left, m.transpose(right, &[1, 0])]), &[rows, columns].concat()))
}

fn cross(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted(["self", "other"])?;
    // The default is the first axis of size 3.
    let may_be_three = |&axis: &i64| m.fact(m.extent(x, axis)).range.contains(3);
    let axis = if a.has("dim") {
        a.axis("dim", x)?
    } else {
        (0..m.rank_of(x)?).find(may_be_three).ok_or("no axis of size 3")?
    };
    require(
        a.has("dim") || m.known_size(x, axis).is_some(),
        "no dim, where the first axis of size 3 depends on the inputs",
    )?;
    let turned = |x, by: i64| m.gather(x, axis, m.ints(&[by, (by + 1) % 3, (by + 2) % 3]));
    Ok(m.sub(m.mul(turned(x, 1), turned(y, 2)), m.mul(turned(x, 2), turned(y, 1))))
}

fn distances(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let differences = m.sub(m.unsqueeze(a.this()?, &[-2]), m.unsqueeze(a.tensor("other")?, &[-3]));
    Ok(vector_norm(m, differences, a.float("p")?, &[-1], false))
}

fn pairwise_distance(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted_to_float(["self", "other"])?;
    Ok(vector_norm(
        m,
        m.with(Op::Add, m.sub(x, y), a.float("eps")?),
        a.float("p")?,
        &[-1],
        a.flag("keepdim")?,
    ))
}

/// Those above the diagonal, row by row.
fn distances_within(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    const MAX_ROWS: i64 = 2048;
    let (x, rows) = (a.this()?, m.fixed_extent(a.this()?, 0)?);
    require(rows <= MAX_ROWS, "more than 2048 rows")?;
    let (first, second): (Vec<_>, Vec<_>) =
        (0..rows).flat_map(|row| (row + 1..rows).map(move |later| (row, later))).unzip();
    Ok(vector_norm(
        m,
        m.sub(m.gather(x, 0, m.ints(&first)), m.gather(x, 0, m.ints(&second))),
        a.float("p")?,
        &[-1],
        false,
    ))
}
