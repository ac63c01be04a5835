//! Between tensors and the arrays that kernels compute with.

use std::borrow::Cow;

use ndarray::linalg::general_mat_mul;
use ndarray::{
    Array, Array2, ArrayD, ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD, Axis, CowArray, Dimension,
    IntoDimension, IxDyn, LinalgScalar, Zip,
};
use rayon::prelude::*;

use super::cast;
use super::vectors::{mapped, zipped};
use crate::eval::Call;
use crate::graph::buffers::{GRAIN, into_bytes, zeros};
use crate::graph::{DType, Tensor};
use crate::operators::axis_index;

/// A type that kernels compute in: `f32` where speed matters, `f64` elsewhere, and `i128` for integers.
pub trait Element: LinalgScalar + Default + Send + Sync {
    fn array(tensor: &Tensor) -> Option<CowArray<'_, Self, IxDyn>>;
    fn tensor(array: ArrayD<Self>) -> Tensor;

    /// Adds `a` times `b` to `sum`, on one core.
    fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, mut sum: ArrayViewMut2<Self>) {
        general_mat_mul(Self::one(), &a, &b, Self::one(), &mut sum);
    }

    fn add_product_with_unfolded(a: ArrayView2<Self>, b: Unfolded<Self>, sum: ArrayViewMut2<Self>) {
        let element = |(row, column): (usize, usize)| b.values[b.rows[row] + b.columns[column]];
        Self::add_product(a, Array2::from_shape_fn((b.rows.len(), b.columns.len()), element).view(), sum);
    }
}

/// A matrix that has each element at the sum of its row's and its column's offset, as a convolution sees its image.
#[derive(Clone, Copy)]
pub struct Unfolded<'a, T> {
    pub values: &'a [T],
    pub rows: &'a [usize],
    pub columns: &'a [usize],
}

impl Element for f32 {
    fn array(tensor: &Tensor) -> Option<CowArray<'_, Self, IxDyn>> {
        match singles(tensor) {
            Cow::Borrowed(values) => ArrayViewD::from_shape(tensor.shape(), values).ok().map(Into::into),
            Cow::Owned(values) => ArrayD::from_shape_vec(tensor.shape(), values).ok().map(Into::into),
        }
    }

    fn tensor(array: ArrayD<Self>) -> Tensor {
        let shape = array.shape().to_vec();
        from_singles(&shape, row_major(array))
    }

    fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, sum: ArrayViewMut2<Self>) {
        super::panels::add_product(a, b, sum);
    }

    fn add_product_with_unfolded(a: ArrayView2<Self>, b: Unfolded<Self>, sum: ArrayViewMut2<Self>) {
        super::panels::add_product_with_unfolded(a, b, sum);
    }
}

impl Element for f64 {
    fn array(tensor: &Tensor) -> Option<CowArray<'_, Self, IxDyn>> {
        reals(tensor).map(Into::into)
    }

    fn tensor(array: ArrayD<Self>) -> Tensor {
        Tensor::from_floats(DType::F64, array.shape().into(), row_major(array))
    }
}

impl Element for i128 {
    fn array(tensor: &Tensor) -> Option<CowArray<'_, Self, IxDyn>> {
        ArrayD::from_shape_vec(tensor.shape(), tensor.ints()?.collect()).ok().map(Into::into)
    }

    fn tensor(array: ArrayD<Self>) -> Tensor {
        Tensor::from_ints(DType::I64, array.shape().into(), row_major(array))
    }
}

/// The elements as FLOAT32, without a copy if they lie so in memory.
pub fn singles(tensor: &Tensor) -> Cow<'_, [f32]> {
    match tensor.dtype() {
        DType::F32 if is_aligned_singles(tensor) => bytemuck::cast_slice(tensor.data()).into(),
        _ => mapped(cast(tensor, DType::F32).data().as_chunks().0, f32::from_le_bytes).into(),
    }
}

/// Runs of this length, such as channels or rows, for all cores to work on.
pub fn runs_of<T: Send>(values: &mut [T], length: usize) -> impl IndexedParallelIterator<Item = &mut [T]> {
    let length = length.max(1);
    values.par_chunks_mut(length).with_min_len(GRAIN.div_ceil(length))
}

pub fn zeroed<T: Element, D: Dimension>(shape: impl IntoDimension<Dim = D>) -> Array<T, D> {
    let shape = shape.into_dimension();
    let length = shape.size_checked().expect("the shape is a tensor's");
    Array::from_shape_vec(shape, zeros(length)).expect("one for each element")
}

pub fn is_aligned_singles(tensor: &Tensor) -> bool {
    tensor.dtype() == DType::F32 && tensor.data().as_ptr().cast::<f32>().is_aligned()
}

pub fn from_singles(shape: &[usize], values: Vec<f32>) -> Tensor {
    Tensor::new(DType::F32, shape.into(), into_bytes(values)).expect("one for each element")
}

pub fn from_reals(shape: &[usize], values: impl IntoIterator<Item = f64>) -> Tensor {
    Tensor::from_floats(DType::F64, shape.into(), values)
}

/// The elements of a tensor of any numbers.
pub fn reals(tensor: &Tensor) -> Option<ArrayD<f64>> {
    let values = match tensor.dtype() {
        DType::F32 => mapped(&singles(tensor), f64::from),
        _ => cast(tensor, DType::F64).floats()?.collect(),
    };
    ArrayD::from_shape_vec(tensor.shape(), values).ok()
}

pub fn row_major<T: Clone>(array: ArrayD<T>) -> Vec<T> {
    if !array.is_standard_layout() {
        return array.iter().cloned().collect();
    }
    let length = array.len();
    let (mut values, start) = array.into_raw_vec_and_offset();
    values.drain(..start.unwrap_or(0));
    values.truncate(length);
    values
}

/// Applies a function to two arrays that broadcast to a shape.
pub fn broadcast_with<T: Element>(
    a: ArrayViewD<T>,
    b: ArrayViewD<T>,
    shape: &[usize],
    function: impl Fn(T, T) -> T + Sync,
) -> Option<ArrayD<T>> {
    let of_rows = by_rows(&a, &b, shape, &function).or_else(|| by_rows(&b, &a, shape, |b, a| function(a, b)));
    if let Some(values) = of_rows {
        return ArrayD::from_shape_vec(shape, values).ok();
    }
    let mut result = zeroed(shape);
    fill_by_halves(result.view_mut(), [a.broadcast(shape)?, b.broadcast(shape)?], &function);
    Some(result)
}

/// The commonest case, in vector instructions: `a` has the whole shape, and `b` is one number or has its last axes.
fn by_rows<T: Element>(
    a: &ArrayViewD<T>,
    b: &ArrayViewD<T>,
    shape: &[usize],
    function: impl Fn(T, T) -> T + Sync,
) -> Option<Vec<T>> {
    /// Shorter rows do not repay the start of a loop.
    const SHORTEST: usize = 64;
    let own_shape: Vec<_> = b.shape().iter().copied().skip_while(|&size| size == 1).collect();
    let values = a
        .as_slice()
        .filter(|_| a.shape() == shape && b.ndim() <= shape.len() && shape.ends_with(&own_shape))?;
    match *b.as_slice()? {
        [number] => {
            let function = &function;
            Some(mapped(values, move |value| function(value, number)))
        }
        ref row if row.len() >= SHORTEST => Some(zipped(values, row, function)),
        _ => None,
    }
}

fn fill_by_halves<T: Element>(
    result: ArrayViewMutD<T>,
    [a, b]: [ArrayViewD<T>; 2],
    function: &(impl Fn(T, T) -> T + Sync),
) {
    let outermost = result.shape().iter().position(|&size| size > 1);
    let Some(axis) = outermost.filter(|_| result.len() > GRAIN).map(Axis) else {
        return Zip::from(result).and(a).and(b).for_each(|result, &a, &b| *result = function(a, b));
    };
    let middle = result.len_of(axis) / 2;
    let (result, a, b) = (result.split_at(axis, middle), a.split_at(axis, middle), b.split_at(axis, middle));
    rayon::join(
        || fill_by_halves(result.0, [a.0, b.0], function),
        || fill_by_halves(result.1, [a.1, b.1], function),
    );
}

/// Builds a tensor of the elements at the given row-major places. `None` among them stands for `filler`'s
/// first element, or for zero.
pub fn select(
    data: &Tensor,
    shape: &[usize],
    places: impl IntoIterator<Item = Option<usize>>,
    filler: Option<&Tensor>,
) -> Option<Tensor> {
    let width = Some(data.dtype().bits() / 8).filter(|&width| width > 0)?;
    let filler = filler.filter(|filler| filler.len() > 0).map_or(&[0; 16][..], |filler| filler.data());
    let mut bytes = vec![];
    for place in places {
        let source = place.map_or(Some(filler), |place| data.data().get(place * width..))?;
        bytes.extend_from_slice(source.get(..width)?);
    }
    Tensor::new(data.dtype(), shape.into(), bytes.into())
}

/// The same for whole slices along one axis.
pub fn select_along(
    data: &Tensor,
    axis: usize,
    steps: &[Option<usize>],
    filler: Option<&Tensor>,
) -> Option<Tensor> {
    let ([outer, size, inner], mut shape) = (around(data.shape(), axis), data.shape().to_vec());
    shape[axis] = steps.len();
    let slice = |outer: usize, step: Option<usize>| {
        (0..inner).map(move |at| Some((outer * size + step?) * inner + at))
    };
    select(
        data,
        &shape,
        (0..outer).flat_map(|outer| steps.iter().flat_map(move |&step| slice(outer, step))),
        filler,
    )
}

/// The number of elements before an axis, along it, and after it.
pub fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

pub fn row_major_place(position: &[usize], shape: &[usize]) -> usize {
    position.iter().zip(shape).fold(0, |place, (at, size)| place * size + at)
}

impl Call<'_> {
    pub(super) fn reals(&self, index: usize) -> Option<ArrayD<f64>> {
        reals(self.operand(index)?)
    }

    /// The first element of an operand.
    pub(super) fn number(&self, index: usize) -> Option<f64> {
        self.reals(index)?.first().copied()
    }

    pub(super) fn list(&self, index: usize) -> Option<Vec<i64>> {
        Some(self.operand(index)?.ints()?.map(|value| value as i64).collect())
    }

    pub(super) fn sizes(&self, index: usize) -> Option<Vec<usize>> {
        self.list(index)?.into_iter().map(|size| size.try_into().ok()).collect()
    }

    pub(super) fn real_attribute(&self, name: &str) -> Option<f64> {
        self.node.float(name).map(f64::from)
    }

    pub(super) fn size_attribute(&self, name: &str) -> Option<usize> {
        self.node.int(name)?.try_into().ok()
    }

    /// The `axis` attribute, for the first operand.
    pub(super) fn axis(&self) -> Option<usize> {
        axis_index(self.node.int("axis")?, self.operand(0)?.shape().len())
    }

    /// Of the first result, if analysis knows it.
    pub(super) fn shape(&self) -> Option<&[usize]> {
        self.results.first()?.shape.as_deref()
    }
}
