//! Weights with a scale for each block, and several levels in each byte.

use crate::eval::quantized::{pack, unpack};
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// MatMulNBits. Its `accuracy_level` allows a runtime to round the data, and does not ask it to.
pub fn mat_mul(b: &Context, node: &Node) -> Option<Rewrite> {
    let size = |name| usize::try_from(node.int(name)?).ok().filter(|&size| size > 0);
    let (depth, columns, block) = (size("K")?, size("N")?, size("block_size")?);
    if node.flag("weight_prepacked") {
        return None;
    }
    let grid = [columns, depth.div_ceil(block)];
    let padded = [columns, grid[1].checked_mul(block)?];
    let (levels, scales) =
        (from_bytes(b, node, node.input(1)?, &padded)?, reshaped(b, node.input(2)?, &grid)?);
    let zeros = match node.input(3) {
        Some(zeros) if b.dtype(zeros)?.is_float() => reshaped(b, zeros, &grid)?,
        // Beside `g_idx`, ONNX Runtime's kernel for the CPU ignores them, against its own schema.
        Some(_) if node.input(4).is_some() => return None,
        Some(zeros) => from_bytes(b, node, zeros, &grid)?,
        None => midpoints(b, node, scales)?,
    };
    let unpadded = |id| if padded[1] == depth { id } else { b.slice(id, 1, 0..depth as i64) };
    let rows = if node.input(4).is_none() && !b.dtype(zeros)?.is_float() {
        unpadded(dequantized(b, [levels, scales, zeros], 1, block as i64))
    } else {
        let in_order = || {
            b.op(
                Op::Div,
                [b.count_to(b.number(DType::I64, depth as f64), DType::I64), b.ints(&[block as i64])],
            )
        };
        let blocks = node.input(4).map_or_else(in_order, |blocks| b.slice(blocks, 0, 0..depth as i64));
        let spread = |id| b.op_with(Op::Gather, [floats(b, id), blocks], [("axis", 1.into())]);
        let centred = b.op(Op::Sub, [unpadded(floats(b, levels)), spread(zeros)]);
        b.cast(b.op(Op::Mul, [centred, spread(scales)]), b.dtype(scales)?)
    };
    let product = b.op(Op::MatMul, [node.input(0)?, b.transpose(rows, &[1, 0])]);
    Some(node.input(5).map_or(product, |bias| b.op(Op::Add, [product, bias])).into())
}

/// GatherBlockQuantized, of integers.
pub fn gather(b: &Context, node: &Node) -> Option<Rewrite> {
    let (data, indices, scales) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let (stored, grid) = (b.tensor(data)?, b.tensor(scales)?.shape().to_vec());
    let mut shape = stored.shape().to_vec();
    let axis = |name, default| axis_index(node.int(name).unwrap_or(default), grid.len());
    let (gathered, blocked) = (axis("gather_axis", 0)?, axis("quantize_axis", 1)?);
    let operands = match (stored.dtype(), node.input(3)) {
        (DType::U8, zeros) => {
            *shape.last_mut()? *= 8 / field_type(node)?.bits();
            let zeros = zeros.map_or_else(|| midpoints(b, node, scales), |id| from_bytes(b, node, id, &grid));
            vec![from_bytes(b, node, data, &shape)?, scales, zeros?]
        }
        (DType::I4 | DType::U4, zeros) => [data, scales].into_iter().chain(zeros).collect(),
        _ => return None,
    };
    let table = dequantized(b, operands, blocked, node.int("block_size").unwrap_or(128));
    gather_or_zeros(b, table, indices, gathered).map(Rewrite::from)
}

/// An index outside the table gives zeros.
fn gather_or_zeros(b: &Context, table: ValueId, indices: ValueId, axis: usize) -> Option<ValueId> {
    let (size, index_type) = (b.known_size(table, axis as i64)?, b.dtype(indices)?);
    let gathered = |indices| b.op_with(Op::Gather, [table, indices], [("axis", (axis as i64).into())]);
    let range = b.fact(indices).range;
    if range.lo.value >= (-size).into() && range.hi.value < size.into() {
        return Some(gathered(indices));
    }
    let [first, last] = [-size, size - 1].map(|index| b.number(index_type, index as f64));
    let nearest = b.op(Op::Min, [b.op(Op::Max, [indices, first]), last]);
    let inner: Vec<_> = (axis as i64 + 1 - b.rank(table)?..0).collect();
    let widened = |id| if inner.is_empty() { id } else { b.unsqueeze(id, &inner) };
    let is_inside = b.op(Op::Equal, [widened(nearest), widened(indices)]);
    Some(b.op(Op::Where, [is_inside, gathered(nearest), b.number(b.dtype(table)?, 0.0)]))
}

fn dequantized(b: &Context, operands: impl IntoIterator<Item = ValueId>, axis: usize, block: i64) -> ValueId {
    b.op_with(Op::DequantizeLinear, operands, [("axis", (axis as i64).into()), ("block_size", block.into())])
}

fn floats(b: &Context, id: ValueId) -> ValueId {
    match b.dtype(id).is_some_and(DType::is_float) {
        true => b.cast(id, DType::F32),
        false => b.op(Op::DequantizeLinear, [id, b.number(DType::F32, 1.0)]),
    }
}

fn reshaped(b: &Context, id: ValueId, shape: &[usize]) -> Option<ValueId> {
    Some(b.derive_constant(id, "by_block", b.tensor(id)?.reshaped(shape.into())?))
}

/// The levels in a constant of bytes, whose rows each start with a byte of their own.
fn from_bytes(b: &Context, node: &Node, id: ValueId, shape: &[usize]) -> Option<ValueId> {
    let (bytes, dtype) = (b.tensor(id).filter(|bytes| bytes.dtype() == DType::U8)?, field_type(node)?);
    let (&width, rows) = shape.split_last().filter(|(width, _)| **width > 0)?;
    let padded = width.checked_next_multiple_of(8 / dtype.bits())?;
    let mut levels = Tensor::new(dtype, [rows, &[padded]].concat(), bytes.data().clone())?;
    if padded != width || dtype != level_type(dtype) {
        let fields = unpack(&levels)?;
        let used: Vec<_> = fields.chunks(padded).flat_map(|row| &row[..width]).copied().collect();
        levels = pack(level_type(dtype), shape, &used)?;
    }
    Some(b.derive_constant(id, "levels", levels))
}

/// The zero points of a node that has none.
fn midpoints(b: &Context, node: &Node, scales: ValueId) -> Option<ValueId> {
    let (dtype, grid) = (field_type(node)?, b.tensor(scales)?);
    let zeros = pack(level_type(dtype), grid.shape(), &vec![1 << (dtype.bits() - 1); grid.len()])?;
    Some(b.derive_constant(scales, "zero_point", zeros))
}

fn field_type(node: &Node) -> Option<DType> {
    let bits = node.int("bits").unwrap_or(4);
    [DType::U2, DType::U4, DType::U8].into_iter().find(|dtype| dtype.bits() as i64 == bits)
}

/// UINT2 needs a later opset than any target documents.
fn level_type(field_type: DType) -> DType {
    if field_type == DType::U2 { DType::U4 } else { field_type }
}
