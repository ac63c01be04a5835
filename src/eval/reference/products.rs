//! Matrix products.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD, ArrayViewMut2, Axis, Dimension, Ix2, Zip};
use rayon::prelude::*;

use super::arrays::{Element, broadcast_with, from_reals, reals, row_major, runs_of, zeroed};
use super::panels::MAX_WORK_OF_ONE_CORE;
use crate::eval::Call;
use crate::graph::{DType, Op, Tensor};

/// Adds `a` times `b` to `sum`. It never splits a sum, so the number of cores does not change a bit.
pub fn add_product<T: Element>(a: ArrayView2<T>, b: ArrayView2<T>, sum: ArrayViewMut2<T>) {
    let (rows, columns) = sum.dim();
    if rows * columns * a.ncols() <= MAX_WORK_OF_ONE_CORE || rows.max(columns) < 2 {
        return T::add_product(a, b, sum);
    }
    if rows > columns {
        let ((top, bottom), sums) = (a.split_at(Axis(0), rows / 2), sum.split_at(Axis(0), rows / 2));
        rayon::join(|| add_product(top, b, sums.0), || add_product(bottom, b, sums.1));
    } else {
        let ((left, right), sums) = (b.split_at(Axis(1), columns / 2), sum.split_at(Axis(1), columns / 2));
        rayon::join(|| add_product(a, left, sums.0), || add_product(a, right, sums.1));
    }
}

/// A MatMul or a Gemm whose second operand is ready, so that `multiply` only takes the rows of the first.
pub fn with_planned_weight(
    call: &Call,
    multiply: impl Fn(ArrayView2<f32>) -> Option<Array2<f32>>,
) -> Option<Tensor> {
    let (mut left, is_gemm) = (f32::array(call.operand(0)?)?, call.node.op == Op::Gemm);
    if is_gemm && call.node.flag("transA") && left.ndim() >= 2 {
        left.swap_axes(left.ndim() - 2, left.ndim() - 1);
    }
    let (&depth, stack) = left.shape().split_last()?;
    let product = multiply(left.to_shape((stack.iter().product(), depth)).ok()?.view())?;
    let shape = [stack, &[product.ncols()]].concat();
    let product = product.into_shape_with_order(shape).ok()?;
    match is_gemm {
        true => finish_gemm(call, product, call.node.float("alpha")?, call.node.float("beta")?),
        false => Some(f32::tensor(product)),
    }
}

pub fn mat_mul(call: &Call) -> Option<Tensor> {
    fn of<T: Element>(a: &Tensor, b: &Tensor) -> Option<Tensor> {
        stacked_product(T::array(a)?.view(), T::array(b)?.view()).map(T::tensor)
    }
    let (a, b) = (call.operand(0)?, call.operand(1)?);
    match a.dtype() {
        DType::F32 => of::<f32>(a, b),
        DType::F64 => of::<f64>(a, b),
        _ => of::<i128>(a, b),
    }
}

/// As NumPy's `matmul`.
pub fn stacked_product<T: Element>(a: ArrayViewD<T>, b: ArrayViewD<T>) -> Option<ArrayD<T>> {
    if b.ndim() == 1 {
        let product = stacked_product(a, b.insert_axis(Axis(1)))?;
        let last = Axis(product.ndim() - 1);
        return Some(product.remove_axis(last));
    }
    if b.ndim() == 2 {
        let (&depth, stack) = a.shape().split_last()?;
        let mut product = zeroed((stack.iter().product(), b.shape()[1]));
        let (rows, shape) =
            (a.to_shape((product.nrows(), depth)).ok()?, [stack, &[product.ncols()]].concat());
        add_product(rows.view(), b.into_dimensionality().ok()?, product.view_mut());
        return product.into_shape_with_order(shape).ok();
    }
    if a.ndim() == 1 {
        let product = stacked_product(a.insert_axis(Axis(0)), b)?;
        let rows = Axis(product.ndim() - 2);
        return Some(product.remove_axis(rows));
    }
    let size = |shape: &[usize], from_end| shape.iter().nth_back(from_end).copied().unwrap_or(1);
    let common = |from_end| {
        Some(size(a.shape(), from_end)).filter(|&size| size != 1).unwrap_or(size(b.shape(), from_end))
    };
    let stack: Vec<_> = (2..a.ndim().max(b.ndim())).rev().map(common).collect();
    let (rows, depth, columns) = (size(a.shape(), 1), size(a.shape(), 0), size(b.shape(), 0));
    let a = a.broadcast([&stack[..], &[rows, depth]].concat())?;
    let b = b.broadcast([&stack[..], &[depth, columns]].concat())?;
    let mut product = zeroed([&stack[..], &[rows, columns]].concat());
    let positions: Vec<_> = ndarray::indices(&stack[..]).into_iter().collect();
    runs_of(product.as_slice_mut()?, rows * columns).zip(positions).try_for_each(|(sum, at)| {
        let sum = ArrayViewMut2::from_shape((rows, columns), sum).ok()?;
        add_product(matrix_at(a.view(), at.slice())?, matrix_at(b.view(), at.slice())?, sum);
        Some(())
    })?;
    Some(product)
}

fn matrix_at<'a, T>(stack: ArrayViewD<'a, T>, position: &[usize]) -> Option<ArrayView2<'a, T>> {
    position
        .iter()
        .fold(stack, |stack, &at| stack.index_axis_move(Axis(0), at))
        .into_dimensionality::<Ix2>()
        .ok()
}

pub fn gemm(call: &Call) -> Option<Tensor> {
    fn of<T: Element>(call: &Call, alpha: T, beta: T) -> Option<Tensor> {
        let factor = |index, flag| {
            let mut factor = T::array(call.operand(index)?)?;
            let rank = factor.ndim();
            if call.node.flag(flag) && rank >= 2 {
                factor.swap_axes(rank - 2, rank - 1);
            }
            Some(factor)
        };
        let product = stacked_product(factor(0, "transA")?.view(), factor(1, "transB")?.view())?;
        finish_gemm(call, product, alpha, beta)
    }
    let (alpha, beta) = (call.node.float("alpha")?, call.node.float("beta")?);
    match call.operand(0)?.dtype() {
        DType::F32 => of(call, alpha, beta),
        _ => of::<f64>(call, alpha.into(), beta.into()),
    }
}

fn finish_gemm<T: Element>(call: &Call, product: ArrayD<T>, alpha: T, beta: T) -> Option<Tensor> {
    let Some(bias) = call.operand(2).filter(|_| !beta.is_zero()) else {
        return Some(T::tensor(product.mapv_into(|x| alpha * x)));
    };
    broadcast_with(product.view(), T::array(bias)?.view(), product.shape(), |x, c| alpha * x + beta * c)
        .map(T::tensor)
}

/// Each row times the matrices that are chosen for it.
pub fn grouped(call: &Call) -> Option<Tensor> {
    let (rows, mut weights) = (call.reals(0)?.into_dimensionality::<Ix2>().ok()?, call.reals(1)?);
    if call.node.flag("transB") {
        weights.swap_axes(1, 2);
    }
    let (&[_, choices], biases) = (call.operand(2)?.shape().try_into().ok()?, call.reals(3));
    let mut result = vec![];
    for (index, group) in call.sizes(2)?.into_iter().enumerate() {
        let product = rows.row(index / choices).dot(&matrix_at(weights.view(), &[group])?);
        let bias = |column| biases.as_ref().map_or(0.0, |biases| biases[[group, column]]);
        result.extend(product.into_iter().enumerate().map(|(column, value)| value + bias(column)));
    }
    Some(from_reals(&[rows.nrows(), choices, weights.shape()[2]], result))
}

/// A letter, or below 0 an axis of the ellipsis, counted from its end.
type Label = i32;

/// An operand of an Einsum, in which no label stands twice.
struct Factor {
    labels: Vec<Label>,
    values: ArrayD<f64>,
}

pub fn einsum(call: &Call) -> Option<Tensor> {
    let equation = call.node.string("equation")?.replace(' ', "");
    let (terms, result) = equation.split_once("->").map_or((&equation[..], None), |(a, b)| (a, Some(b)));
    let (mut factors, mut counts) = (vec![], BTreeMap::new());
    for (term, tensor) in terms.split(',').zip(call.operands.iter().flatten()) {
        let letters = term.replace("...", "").len();
        let labels = labels(term, tensor.shape().len().checked_sub(letters)?);
        labels.iter().for_each(|&label| *counts.entry(label).or_insert(0) += 1);
        factors.push(Factor::new(labels, reals(tensor)?));
    }
    let wanted = match result {
        Some(term) => labels(term, counts.range(..0).count()),
        None => counts
            .iter()
            .filter(|&(&label, &count)| label < 0 || count == 1)
            .map(|(&label, _)| label)
            .collect(),
    };
    let mut product = factors.pop()?;
    while let Some(factor) = factors.pop() {
        let needed: Vec<_> =
            factors.iter().flat_map(|factor| &factor.labels).chain(&wanted).copied().collect();
        product = factor.times(product, &needed)?;
    }
    Some(f64::tensor(product.summed_to(&wanted).arranged(&wanted)?))
}

fn labels(term: &str, ellipsis_rank: usize) -> Vec<Label> {
    let of = |letter: u8| match letter {
        b'.' => -(ellipsis_rank as Label)..0,
        _ => letter.into()..Label::from(letter) + 1,
    };
    term.replace("...", ".").bytes().flat_map(of).collect()
}

impl Factor {
    /// Takes the diagonal where a label repeats.
    fn new(labels: Vec<Label>, values: ArrayD<f64>) -> Self {
        let first = |label: &Label| labels.iter().position(|other| other == label).unwrap_or_default();
        let axes: Vec<_> = (0..labels.len()).filter(|&axis| first(&labels[axis]) == axis).collect();
        if axes.len() == labels.len() {
            return Self { labels, values };
        }
        let shape: Vec<_> = axes.iter().map(|&axis| values.shape()[axis]).collect();
        let diagonal = ArrayD::from_shape_fn(shape, |at| {
            let place = |label| at[axes.binary_search(&first(label)).unwrap_or_default()];
            values[&labels.iter().map(place).collect::<Vec<_>>()[..]]
        });
        Self { labels: axes.iter().map(|&axis| labels[axis]).collect(), values: diagonal }
    }

    fn size(&self, label: &Label) -> Option<usize> {
        Some(self.values.shape()[self.labels.iter().position(|own| own == label)?])
    }

    fn summed_to(mut self, kept: &[Label]) -> Self {
        while let Some(axis) = self.labels.iter().position(|label| !kept.contains(label)) {
            self.labels.remove(axis);
            self.values = self.values.sum_axis(Axis(axis));
        }
        self
    }

    fn arranged(self, order: &[Label]) -> Option<ArrayD<f64>> {
        let axes: Option<Vec<_>> =
            order.iter().map(|label| self.labels.iter().position(|own| own == label)).collect();
        Some(self.values.permuted_axes(axes?))
    }

    /// One stacked matrix product. The labels that are not `needed` afterwards are summed over.
    fn times(self, other: Self, needed: &[Label]) -> Option<Self> {
        let a = self.summed_to(&[needed, &other.labels].concat());
        let b = other.summed_to(&[needed, &a.labels].concat());
        let (shared, rows): (Vec<_>, Vec<_>) = a.labels.iter().partition(|label| b.labels.contains(label));
        let (stack, summed): (Vec<_>, Vec<_>) = shared.iter().partition(|label| needed.contains(label));
        let columns: Vec<_> = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let size = |label: &Label| a.size(label).filter(|&size| size != 1).or(b.size(label)).unwrap_or(1);
        let sizes: BTreeMap<_, _> =
            a.labels.iter().chain(&b.labels).map(|label| (*label, size(label))).collect();
        let shape = |labels: &[Label]| labels.iter().map(|label| sizes[label]).collect::<Vec<_>>();
        let matrices = |factor: Self, groups: [&[Label]; 3]| {
            let values = factor.arranged(&groups.concat())?;
            let values = values.broadcast(shape(&groups.concat()))?.iter().copied().collect();
            ArrayD::from_shape_vec(&groups.map(|group| shape(group).iter().product())[..], values).ok()
        };
        let (a, b) = (matrices(a, [&stack, &rows, &summed])?, matrices(b, [&stack, &summed, &columns])?);
        let labels = [stack, rows, columns].concat();
        let values = stacked_product(a.view(), b.view())?.into_shape_with_order(shape(&labels)).ok()?;
        Some(Self { labels, values })
    }
}

pub fn determinant(call: &Call) -> Option<Tensor> {
    let (stack, &[_, size]) = call.operand(0)?.shape().split_last_chunk()?;
    let of = |values: &[f64]| Array2::from_shape_vec((size, size), values.into()).ok().map(by_elimination);
    let values: Option<Vec<_>> = row_major(call.reals(0)?).chunks((size * size).max(1)).map(of).collect();
    Some(from_reals(stack, values?))
}

fn by_elimination(mut matrix: Array2<f64>) -> f64 {
    let (size, mut product) = (matrix.nrows(), 1.0);
    for step in 0..size {
        let magnitude = |row: &usize| matrix[[*row, step]].abs();
        let pivot = (step..size).max_by(|a, b| magnitude(a).total_cmp(&magnitude(b))).unwrap_or(step);
        (0..size).for_each(|column| matrix.swap([step, column], [pivot, column]));
        let top = matrix.row(step).to_owned();
        product *= if pivot == step { top[step] } else { -top[step] };
        if top[step] == 0.0 {
            return 0.0;
        }
        for mut row in matrix.rows_mut().into_iter().skip(step + 1) {
            let factor = row[step] / top[step];
            Zip::from(&mut row).and(&top).for_each(|value, above| *value -= factor * above);
        }
    }
    product
}
