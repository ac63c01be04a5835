//! Matrix products and distances.

use super::reductions::vector_norm;
use super::{Arguments, contiguous};
use crate::graph::{Op, ValueId};
use crate::torchscript::machine::{Machine, Outcome, Value, require};

operators! {
    "linear" "self weight bias=None" => |m, a| linear(m, a.this()?, a.tensor("weight")?, a.optional("bias")?).map(|y| contiguous(m, y)),
    "matmul mm bmm mv dot" "self other" => |m, a| Ok(m.op(Op::MatMul, a.promoted(["self", "other"])?)),
    "addmm baddbmm addmv" "self first second * beta=1 alpha=1" => add_product,
    "outer ger" "self other" => |m, a| a.promoted(["self", "other"]).map(|[x, y]| m.mul(m.unsqueeze(x, &[1]), y)),
    "bilinear" "self other weight bias=None" => bilinear,
    "einsum" "equation tensors * path=None" => |m, a| Ok(m.op_with(Op::Einsum, a.tensors("tensors")?, [("equation", a.text("equation").replace(' ', "").as_str().into())])),
    "tensordot" "self other dims_self dims_other" => tensor_dot,
    "linalg_cross" "self other * dim=-1" => cross,
    "cross" "self other dim" => cross,
    "cdist" "self other p=2 compute_mode=None" => distances,
    "pairwise_distance" "self other p=2 eps=1e-6 keepdim=False" => pairwise_distance,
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

fn tensor_dot(m: &Machine, a: &Arguments) -> Outcome<Value> {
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
    Ok(contiguous(
        m,
        m.reshape_to(m.op(Op::MatMul, [left, m.transpose(right, &[1, 0])]), &[rows, columns].concat()),
    ))
}

fn cross(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted(["self", "other"])?;
    require(a.has("dim"), "no dim")?;
    let axis = a.axis("dim", x)?;
    let turned = |x, by: i64| m.gather(x, axis, m.ints(&[by, (by + 1) % 3, (by + 2) % 3]));
    Ok(m.sub(m.mul(turned(x, 1), turned(y, 2)), m.mul(turned(x, 2), turned(y, 1))))
}

fn distances(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let differences = m.sub(m.unsqueeze(a.this()?, &[-2]), m.unsqueeze(a.tensor("other")?, &[-3]));
    Ok(vector_norm(m, differences, a.float("p")?, &[-1], false))
}

fn pairwise_distance(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted(["self", "other"])?;
    Ok(vector_norm(
        m,
        m.with(Op::Add, m.sub(x, y), a.float("eps")?),
        a.float("p")?,
        &[-1],
        a.flag("keepdim")?,
    ))
}
