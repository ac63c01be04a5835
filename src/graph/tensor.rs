//! Constant tensors.

use std::ops::Range;

use bytemuck::Pod;
use bytes::Bytes;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};
use rayon::prelude::*;

use super::buffers::{GRAIN, into_bytes, zeros};
use super::{DType, Data, Transform};

/// A longer chain of derivations would take more time than reading its result.
const MAX_STEPS: usize = 4;

/// An immutable tensor. Its data is usually a view of a mapped file, and cloning never copies it.
///
/// Elements are row-major, little-endian and unaligned, as in ONNX's `raw_data`. Each string is
/// preceded by its length as a `u64`.
#[derive(Clone, Debug)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Data,
}

/// Where the data comes from makes no difference.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && self.data() == other.data()
    }
}

impl Eq for Tensor {}

impl Tensor {
    /// `None` if the data is not as long as the type and shape demand.
    pub fn new(dtype: DType, shape: Vec<usize>, data: Bytes) -> Option<Self> {
        let agrees = dtype == DType::String || dtype.bytes_for(Self::count(&shape)?)? == data.len();
        agrees.then_some(Self { dtype, shape, data: data.into() })
    }

    /// The number of elements in a shape, unless that overflows, or the shape is empty and still too large to walk.
    pub fn count(shape: &[usize]) -> Option<usize> {
        let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)))?;
        if shape.contains(&0) { (count <= u32::MAX as usize).then_some(0) } else { Some(count) }
    }

    /// Keeps the low bits of each value, as a Cast does.
    pub fn from_ints(dtype: DType, shape: Vec<usize>, values: impl IntoIterator<Item = i128>) -> Self {
        let values = values.into_iter();
        let data = match dtype.bits() {
            8 => pack(values.map(|value| [value as u8])),
            16 => pack(values.map(|value| (value as u16).to_le_bytes())),
            32 => pack(values.map(|value| (value as u32).to_le_bytes())),
            _ => pack(values.map(|value| (value as u64).to_le_bytes())),
        };
        Self::new(dtype, shape, data).expect("one integer for each element")
    }

    /// Rounds each value to the nearest that the type has.
    pub fn from_floats(dtype: DType, shape: Vec<usize>, values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter();
        let data = match dtype {
            DType::F16 => pack(values.map(|value| f16::from_f64(value).to_le_bytes())),
            DType::BF16 => pack(values.map(|value| bf16::from_f64(value).to_le_bytes())),
            DType::F32 => pack(values.map(|value| (value as f32).to_le_bytes())),
            _ => pack(values.map(f64::to_le_bytes)),
        };
        Self::new(dtype, shape, data).expect("one float for each element")
    }

    pub fn from_strings(shape: Vec<usize>, strings: &[Bytes]) -> Option<Self> {
        let framed = strings.iter().flat_map(|s| (s.len() as u64).to_le_bytes().into_iter().chain(s.clone()));
        (Self::count(&shape)? == strings.len()).then(|| Self {
            dtype: DType::String,
            shape,
            data: framed.collect::<Bytes>().into(),
        })
    }

    pub fn scalar(dtype: DType, value: i128) -> Self {
        Self::from_ints(dtype, vec![], [value])
    }

    /// An INT64 vector, as ONNX wants for shapes and axes.
    pub fn vector(values: &[i64]) -> Self {
        Self::from_ints(DType::I64, vec![values.len()], values.iter().map(|&value| value.into()))
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn data(&self) -> &Bytes {
        self.data.whole()
    }

    /// The data, without computing it.
    pub fn contents(&self) -> &Data {
        &self.data
    }

    pub fn byte_length(&self) -> usize {
        self.data.len()
    }

    /// Leaves the work until the data is read. `None` if the transform does not fit this type or shape.
    pub fn derive(&self, transform: Transform) -> Option<Self> {
        let (dtype, shape) = transform.result_for(self)?;
        if matches!(transform, Transform::Transpose) {
            // Each part of the result reads all over its source, and they would race to compute that.
            self.data.whole();
        }
        let steps = std::iter::successors(self.data.derivation(), |step| step.source.data.derivation());
        let source = match steps.count() {
            MAX_STEPS => Self { data: self.data().clone().into(), ..self.clone() },
            _ => self.clone(),
        };
        Some(Self { dtype, shape, data: Data::derived(source, transform, dtype.bytes_for(self.len())?) })
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The same data under another shape with as many elements.
    pub fn reshaped(&self, shape: Vec<usize>) -> Option<Self> {
        (Self::count(&shape)? == self.len()).then(|| Self { shape, ..self.clone() })
    }

    /// The same values in another type of their kind, integer or float.
    pub fn converted(&self, dtype: DType) -> Self {
        // FLOAT16 goes in bulk, since a run of a halved model converts every tensor twice.
        let data = match (self.dtype, dtype) {
            (from, to) if from == to => self.data().clone(),
            (DType::F16, DType::F32) => self.in_blocks(|bits: &[u16], singles| {
                bits.reinterpret_cast::<f16>().convert_to_f32_slice(singles);
            }),
            (DType::F32, DType::F16) => self.in_blocks(|singles, bits: &mut [u16]| {
                bits.reinterpret_cast_mut::<f16>().convert_from_f32_slice(singles);
            }),
            _ => match self.ints() {
                Some(ints) => Self::from_ints(dtype, self.shape.clone(), ints).data().clone(),
                None => Self::from_floats(dtype, self.shape.clone(), self.floats().into_iter().flatten())
                    .data()
                    .clone(),
            },
        };
        Self { dtype, shape: self.shape.clone(), data: data.into() }
    }

    /// Converts on all cores.
    fn in_blocks<A: Pod, B: Pod + Default + Send>(&self, convert: impl Fn(&[A], &mut [B]) + Sync) -> Bytes {
        let mut results = zeros(self.len());
        let blocks = self.data().par_chunks(GRAIN * size_of::<A>()).zip(results.par_chunks_mut(GRAIN));
        blocks.for_each(|(block, results)| match bytemuck::try_cast_slice(block) {
            Ok(aligned) => convert(aligned, results),
            Err(_) => convert(&bytemuck::pod_collect_to_vec(block), results),
        });
        into_bytes(results)
    }

    /// Some of its elements as a vector. They must be whole bytes.
    pub fn elements(&self, places: Range<usize>) -> Self {
        let width = self.dtype.bits() / 8;
        let data = self.data.part(places.start * width, places.len() * width).into();
        Self { dtype: self.dtype, shape: vec![places.len()], data }
    }

    /// All of them in vectors of this length, for all cores to work on.
    pub fn blocks(&self, length: usize) -> impl IndexedParallelIterator<Item = Self> {
        let count = self.len();
        (0..count)
            .into_par_iter()
            .step_by(length)
            .map(move |start| self.elements(start..count.min(start + length)))
    }

    /// The elements of an integer or boolean tensor.
    pub fn ints(&self) -> Option<impl ExactSizeIterator<Item = i128> + Clone + '_> {
        let decode: fn(&[u8]) -> i128 = match self.dtype {
            DType::Bool => |bytes| (bytes[0] != 0).into(),
            DType::U8 => |bytes| bytes[0].into(),
            DType::I8 => |bytes| (bytes[0] as i8).into(),
            DType::U16 => |bytes| u16::from_le_bytes(array(bytes)).into(),
            DType::I16 => |bytes| i16::from_le_bytes(array(bytes)).into(),
            DType::U32 => |bytes| u32::from_le_bytes(array(bytes)).into(),
            DType::I32 => |bytes| i32::from_le_bytes(array(bytes)).into(),
            DType::U64 => |bytes| u64::from_le_bytes(array(bytes)).into(),
            DType::I64 => |bytes| i64::from_le_bytes(array(bytes)).into(),
            _ => return None,
        };
        Some(self.data().chunks_exact(self.dtype.bits() / 8).map(decode))
    }

    /// The elements of a float tensor.
    pub fn floats(&self) -> Option<impl ExactSizeIterator<Item = f64> + Clone + '_> {
        // A branch for each element is much cheaper than a call through a pointer.
        let decode = |bytes: &[u8]| match self.dtype {
            DType::F32 => f32::from_le_bytes(array(bytes)).into(),
            DType::F16 => f16::from_le_bytes(array(bytes)).to_f64(),
            DType::BF16 => bf16::from_le_bytes(array(bytes)).to_f64(),
            _ => f64::from_le_bytes(array(bytes)),
        };
        let is_readable = matches!(self.dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
        is_readable.then(|| self.data().chunks_exact(self.dtype.bits() / 8).map(decode))
    }

    /// The elements of a string tensor.
    pub fn strings(&self) -> Vec<Bytes> {
        let mut rest = self.data().clone();
        let next = || {
            let length = u64::from_le_bytes(array(rest.get(..8)?)) as usize;
            Some(rest.split_to(8 + length).slice(8..))
        };
        std::iter::from_fn(next).collect()
    }
}

fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("a chunk as wide as its type")
}

fn pack<const N: usize>(elements: impl Iterator<Item = [u8; N]>) -> Bytes {
    elements.collect::<Vec<_>>().into_flattened().into()
}
