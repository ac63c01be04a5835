//! Operators that move elements without looking at them.
//!
//! They are generic, so the same code moves the bytes of a weight and the symbols of a shape.

use std::borrow::Cow;

use ndarray::{ArrayD, ArrayView2, ArrayViewD, Axis, Dimension, IxDyn, Slice, Zip};

use crate::graph::{Kind, Node, Op};

pub trait Operands<T> {
    /// The operand whose elements are moved.
    fn data(&self, index: usize) -> Option<ArrayViewD<'_, T>>;
    /// The values of an operand that says where they go.
    fn ints(&self, index: usize) -> Option<ArrayD<i64>>;
}

/// Resolves an axis or index that may count from the end.
pub fn axis_index(index: i64, length: usize) -> Option<usize> {
    let resolved = if index < 0 { index.checked_add(length.try_into().ok()?)? } else { index };
    usize::try_from(resolved).ok().filter(|&resolved| resolved < length)
}

/// Resolves a list of axes. No list stands for all of them.
pub fn axes_or_all(axes: Option<&[i64]>, rank: usize) -> Option<Vec<usize>> {
    match axes {
        Some(axes) => axes.iter().map(|&axis| axis_index(axis, rank)).collect(),
        None => Some((0..rank).collect()),
    }
}

/// The elements of each result in row-major order, given the results' shapes.
///
/// `None` for another kind of operator, an unknown operand, or an index out of range.
pub fn rearrange<T: Clone>(
    node: &Node,
    operands: &impl Operands<T>,
    shapes: &[Vec<usize>],
) -> Option<Vec<Vec<T>>> {
    let shape = shapes.first()?.as_slice();
    if node.op == Op::Where {
        let (condition, yes, no) = (operands.ints(0)?, operands.data(1)?, operands.data(2)?);
        let all = Zip::from(condition.broadcast(shape)?).and(yes.broadcast(shape)?).and(no.broadcast(shape)?);
        return Some(vec![flat(all.map_collect(|&c, yes, no| if c != 0 { yes } else { no }.clone()).view())]);
    }
    let data = operands.data(0)?;
    let axis = || axis_index(node.int("axis")?, data.ndim()).map(Axis);
    let elements = match node.op {
        _ if node.op.is(Kind::Reshapes) => flat(data),
        Op::Expand => flat(data.broadcast(shape)?),
        Op::Transpose => flat(permuted(node, data)?),
        Op::Concat => {
            let parts: Option<Vec<_>> = (0..node.inputs.len()).map(|index| operands.data(index)).collect();
            concatenated(&parts?, axis()?.0)?
        }
        Op::Split => {
            let (axis, mut end) = (axis()?, 0);
            let part = |shape: &Vec<usize>| {
                let start = end;
                end += shape[axis.0];
                (end <= data.len_of(axis)).then(|| flat(data.slice_axis(axis, (start..end).into())))
            };
            return shapes.iter().map(part).collect();
        }
        Op::Slice => flat(slice(node, operands, data)?),
        Op::Tile => pick(&data, shape, |at| {
            at.iter_mut().zip(data.shape()).for_each(|(at, size)| *at %= size);
            Some(())
        })?,
        Op::Gather => {
            let (axis, indices) = (axis()?, operands.ints(1)?);
            let indices: Option<Vec<_>> = indices.iter().map(|&i| axis_index(i, data.len_of(axis))).collect();
            gathered(data, axis.0, &indices?)
        }
        Op::GatherElements => {
            let (axis, indices) =
                (axis()?, operands.ints(1).filter(|indices| indices.ndim() == data.ndim())?);
            pick(&data, shape, |at| {
                at[axis.0] = axis_index(*indices.get(&*at)?, data.len_of(axis))?;
                Some(())
            })?
        }
        Op::GatherND if !node.flag("batch_dims") => {
            let (starts, length) = blocks(&operands.ints(1)?, data.shape())?;
            let data = flat(data);
            starts.into_iter().flat_map(|start| &data[start..][..length]).cloned().collect()
        }
        Op::ScatterND if node.string("reduction") == Some("none") => {
            let ((starts, length), updates) =
                (blocks(&operands.ints(1)?, data.shape())?, flat(operands.data(2)?));
            let mut data = flat(data);
            for (index, start) in starts.into_iter().enumerate() {
                data[start..][..length].clone_from_slice(updates.get(index * length..)?.get(..length)?);
            }
            data
        }
        _ => return None,
    };
    (elements.len() == shape.iter().product::<usize>()).then(|| vec![elements])
}

/// What a Transpose gives.
pub fn permuted<'a, T>(node: &Node, data: ArrayViewD<'a, T>) -> Option<ArrayViewD<'a, T>> {
    let Some(perm) = node.ints("perm") else { return Some(data.reversed_axes()) };
    let perm: Option<Vec<_>> = perm.iter().map(|&axis| axis_index(axis, perm.len())).collect();
    Some(data.permuted_axes(perm?))
}

/// The elements in row-major order.
pub fn flat<T: Clone>(view: ArrayViewD<T>) -> Vec<T> {
    let mut elements = Vec::with_capacity(view.len());
    append(view, &mut elements);
    elements
}

/// Matrix by matrix, since stepping an index of dynamic rank for each element is slow.
fn append<T: Clone>(view: ArrayViewD<T>, elements: &mut Vec<T>) {
    if let Some(all) = view.as_slice() {
        return elements.extend_from_slice(all);
    }
    match view.ndim() {
        1 => append(view.insert_axis(Axis(0)), elements),
        2 => append_matrix(view.into_dimensionality().expect("it has two axes"), elements),
        _ => view.outer_iter().for_each(|part| append(part, elements)),
    }
}

fn append_matrix<T: Clone>(matrix: ArrayView2<T>, elements: &mut Vec<T>) {
    /// The rows of a transposed matrix that share their cache lines.
    const BAND: usize = 16;
    if matrix.stride_of(Axis(0)) != 1 || matrix.nrows() < BAND {
        for row in matrix.outer_iter() {
            match row.to_slice() {
                Some(row) => elements.extend_from_slice(row),
                None => row.iter().for_each(|element| elements.push(element.clone())),
            }
        }
        return;
    }
    for band in matrix.axis_chunks_iter(Axis(0), BAND) {
        let mut columns = Vec::with_capacity(band.len());
        band.columns()
            .into_iter()
            .for_each(|column| columns.extend_from_slice(column.to_slice().expect("its stride is 1")));
        for row in 0..band.nrows() {
            elements.extend(columns.chunks_exact(band.nrows()).map(|column| column[row].clone()));
        }
    }
}

/// Run by run, where ndarray would go through the elements one by one.
fn concatenated<T: Clone>(parts: &[ArrayViewD<T>], axis: usize) -> Option<Vec<T>> {
    let first = parts.first()?.shape();
    let fits = |part: &ArrayViewD<T>| {
        part.ndim() == first.len() && (0..first.len()).all(|at| at == axis || part.shape()[at] == first[at])
    };
    if !parts.iter().all(fits) {
        return None;
    }
    let parts: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(row_major).collect();
    let mut elements = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    let runs = if parts.is_empty() { 0 } else { first[..axis].iter().product() };
    for run in 0..runs {
        for part in &parts {
            let length = part.len() / runs;
            elements.extend_from_slice(&part[run * length..][..length]);
        }
    }
    Some(elements)
}

/// Likewise.
fn gathered<T: Clone>(data: ArrayViewD<T>, axis: usize, indices: &[usize]) -> Vec<T> {
    if data.is_empty() {
        return vec![];
    }
    let (size, length) = (data.shape()[axis], data.shape()[axis + 1..].iter().product::<usize>());
    let mut elements = Vec::with_capacity(data.len() / size * indices.len());
    for block in row_major(&data).chunks(size * length) {
        indices.iter().for_each(|index| elements.extend_from_slice(&block[index * length..][..length]));
    }
    elements
}

fn row_major<'a, T: Clone>(view: &'a ArrayViewD<T>) -> Cow<'a, [T]> {
    view.as_slice().map_or_else(|| flat(view.view()).into(), Cow::Borrowed)
}

/// Builds a result by mapping each of its positions to one in `data`.
fn pick<T: Clone>(
    data: &ArrayViewD<T>,
    shape: &[usize],
    source: impl Fn(&mut [usize]) -> Option<()>,
) -> Option<Vec<T>> {
    let element = |mut at: IxDyn| {
        source(at.slice_mut())?;
        data.get(at).cloned()
    };
    ndarray::indices(shape).into_iter().map(element).collect()
}

/// Where each row of GatherND's or ScatterND's indices points in flat data, and how many elements.
fn blocks(indices: &ArrayD<i64>, shape: &[usize]) -> Option<(Vec<usize>, usize)> {
    let length: usize = shape.get(*indices.shape().last()?..)?.iter().product();
    let start = |row: ndarray::ArrayView1<i64>| {
        let block =
            row.iter().zip(shape).try_fold(0, |flat, (&at, &size)| Some(flat * size + axis_index(at, size)?));
        Some(block? * length)
    };
    Some((indices.rows().into_iter().map(start).collect::<Option<_>>()?, length))
}

fn slice<'a, T>(
    node: &Node,
    operands: &impl Operands<T>,
    mut data: ArrayViewD<'a, T>,
) -> Option<ArrayViewD<'a, T>> {
    let list = |index| match node.input(index) {
        Some(_) => operands.ints(index).map(|values| Some(values.into_iter().collect::<Vec<_>>())),
        None => Some(None),
    };
    let (starts, ends, axes, steps) = (list(1)??, list(2)??, list(3)?, list(4)?);
    for (index, (&start, &end)) in starts.iter().zip(&ends).enumerate() {
        let axis = Axis(axis_index(
            axes.as_ref().map_or(Some(index as i64), |a| a.get(index).copied())?,
            data.ndim(),
        )?);
        let step = steps.as_ref().map_or(Some(1), |steps| steps.get(index).copied())?;
        data.slice_axis_inplace(axis, slice_indices(start, end, step, data.len_of(axis))?);
    }
    Some(data)
}

/// ONNX's slice of an axis in ndarray's terms, where a negative step walks `start..end` backwards.
fn slice_indices(start: i64, end: i64, step: i64, length: usize) -> Option<Slice> {
    let length = i64::try_from(length).ok()?;
    let [start, end] = [start, end].map(|index| if index < 0 { index + length } else { index });
    let (low, high) = match step {
        0 => return None,
        _ if length == 0 => (0, 0),
        1.. => (start.clamp(0, length), end.clamp(0, length)),
        _ => (end.clamp(-1, length - 1) + 1, start.clamp(0, length - 1) + 1),
    };
    Some(Slice::new(
        low.min(high) as isize,
        Some(high as isize),
        step.clamp(-length - 1, length + 1) as isize,
    ))
}
