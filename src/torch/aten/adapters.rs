//! What holds for many operators alike, and so surrounds their rows.

use super::{Arguments, Operator, Returned};
use crate::graph::{DType, Node, Operand, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, unsupported};

/// These take a tensor without dimensions as a vector of one element.
const ALONG_AN_AXIS: &str = "softmax log_softmax _softmax _log_softmax _safe_softmax cumsum cumprod logcumsumexp sort \
    argsort topk median kthvalue argmax argmin max min index_select index_add index_copy index_fill scatter \
    scatter_add scatter_reduce flip roll";
/// Beside arithmetic, these are formulas whose steps could overflow or cancel in 16 bits.
const FORMULAS: &str = "var std var_mean std_mean norm linalg_norm linalg_vector_norm logsumexp logcumsumexp \
    cosine_similarity cdist pairwise_distance softplus";

pub fn run(m: &Machine, row: &Operator, a: &Arguments) -> Outcome<Returned> {
    let is_scalar = a.value("self").handle().is_some_and(|x| m.rank(m.peek(x)) == Some(0));
    let (returned, nodes) = m.aside(|| match is_scalar && is_among(a.name, ALONG_AN_AXIS) {
        true => as_vector(m, row, a),
        false => (row.run)(m, a),
    });
    if let Ok(Returned::New(y)) = returned
        && let Some(half @ (DType::F16 | DType::BF16)) = m.dtype(y)
        && !is_exact_in_half(m, a, half, &nodes)
    {
        // Views that were read above are among these nodes.
        m.extend(nodes);
        return in_float32(m, row, a, half);
    }
    let checked = nodes.iter().try_for_each(|node| require_valid_types(m, node));
    m.extend(nodes);
    returned.and_then(|returned| checked.map(|()| returned))
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|other| other == name)
}

fn as_vector(m: &Machine, row: &Operator, a: &Arguments) -> Outcome<Returned> {
    let lifted = a.with_tensors(|x| if m.rank(x) == Some(0) { m.unsqueeze(x, &[0]) } else { x })?;
    Ok((row.run)(m, &lifted)?.map(|y| m.reshape(y, &[])))
}

/// PyTorch computes in FLOAT32 and rounds once. A single step in 16 bits is the same, unless that ruins a number.
fn is_exact_in_half(m: &Machine, a: &Arguments, half: DType, nodes: &[Node]) -> bool {
    let is_in = |family: &[Operator]| family.iter().any(|row| is_among(a.name, row.names));
    let is_formula = is_in(super::arithmetic::OPERATORS)
        || is_in(super::functions::OPERATORS)
        || is_among(a.name, FORMULAS);
    let survives = |value: &Value| match (value.handle().map(|x| m.peek(x)), m.known_float(value)) {
        (Some(x), _) if m.dtype(x) == Some(half) || m.rank(x) != Some(0) => true,
        (_, Ok(number)) => !number.is_finite() || (half.round(number) - number).abs() <= number.abs() / 256.0,
        (tensor, _) => tensor.is_none() && !value.is_number(),
    };
    let steps = nodes.iter().filter(|node| node.op != crate::graph::Op::Cast).count();
    !is_formula || steps <= 1 && a.all().all(survives)
}

fn in_float32(m: &Machine, row: &Operator, a: &Arguments, half: DType) -> Outcome<Returned> {
    let wide = a.with_tensors(|x| if m.dtype(x) == Some(half) { m.cast(x, DType::F32) } else { x })?;
    Ok((row.run)(m, &wide)?.map(|y| m.cast(y, half)))
}

/// PyTorch takes more types than ONNX does.
fn require_valid_types(m: &Machine, node: &Node) -> Outcome<()> {
    let Some(signature) = node.op.signature() else { return Ok(()) };
    let is_data = |&index: &usize| signature.operand(index) == Operand::Data;
    let data: Vec<ValueId> =
        (0..node.inputs.len()).filter(is_data).filter_map(|index| node.input(index)).collect();
    let Some(dtype) = data.first().copied().or(node.input(0)).and_then(|x| m.dtype(x)) else { return Ok(()) };
    if let Some(other) = data.iter().filter_map(|&x| m.dtype(x)).find(|&other| other != dtype) {
        return unsupported(format!("both {dtype} and {other}"));
    }
    match node.op.row().first_opset_with(dtype) {
        Some(_) => Ok(()),
        None => unsupported(format!("{dtype}, which ONNX's {} does not take", node.op)),
    }
}

impl Returned {
    fn map(self, change: impl Fn(ValueId) -> ValueId) -> Self {
        match self {
            Self::New(id) => Self::New(change(id)),
            Self::Several(ids) => Self::Several(ids.into_iter().map(change).collect()),
            Self::Value(value) => Self::Value(value),
        }
    }
}

/// A tensor with the elements that `value` has now.
pub fn copy(m: &Machine, value: &Value) -> Outcome<Value> {
    match value {
        Value::Tensor(handle) => Ok(m.tensor(m.read(*handle)?, Layout::Unknown)),
        Value::List(_) => {
            Ok(m.list(m.items(value)?.iter().map(|item| copy(m, item)).collect::<Outcome<_>>()?))
        }
        _ => Ok(value.clone()),
    }
}
