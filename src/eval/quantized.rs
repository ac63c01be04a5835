//! The levels of quantized tensors, and the operators between them and floats.

use rayon::prelude::*;

use super::Call;
use crate::graph::{DType, Node, Op, Tensor};
use crate::operators::axis_index;

/// The least and the greatest level of an integer type that Quantize or Dequantize takes.
pub fn level_limits(dtype: DType) -> Option<(i32, i32)> {
    use DType::*;
    match dtype {
        U2 | U4 | U8 | U16 => Some((0, (1 << dtype.bits()) - 1)),
        I2 | I4 | I8 | I16 | I32 => {
            let greatest = i32::MAX >> (32 - dtype.bits());
            Some((!greatest, greatest))
        }
        _ => None,
    }
}

/// The elements of a tensor of such a type. Those below 8 bits fill each byte from its low end.
pub fn unpack(tensor: &Tensor) -> Option<Vec<i32>> {
    let ((least, _), bits) = (level_limits(tensor.dtype())?, tensor.dtype().bits());
    if bits > 8 {
        return Some(tensor.ints()?.map(|level| level as i32).collect());
    }
    if tensor.dtype() == DType::I8 {
        return Some(super::mapped(tensor.data(), |level| level.cast_signed().into()));
    }
    let (data, mask) = (&tensor.data()[..], (1 << bits) - 1);
    let level = |index: usize| {
        let field = i32::from(data[index * bits / 8]) >> (index * bits % 8);
        ((field - least) & mask) + least
    };
    Some((0..tensor.len()).map(level).collect())
}

/// The reverse of [`unpack`]. `None` if the type cannot hold a level.
pub fn pack(dtype: DType, shape: &[usize], levels: &[i32]) -> Option<Tensor> {
    let ((least, greatest), bits) = (level_limits(dtype)?, dtype.bits());
    if Tensor::count(shape)? != levels.len() || levels.iter().any(|&level| level < least || level > greatest)
    {
        return None;
    }
    if bits > 8 {
        return Some(Tensor::from_ints(dtype, shape.into(), levels.iter().map(|&level| level.into())));
    }
    let (mut data, mask) = (vec![0; dtype.bytes_for(levels.len())?], (1 << bits) - 1);
    for (index, level) in levels.iter().enumerate() {
        data[index * bits / 8] |= ((level & mask) << (index * bits % 8)) as u8;
    }
    Tensor::new(dtype, shape.into(), data.into())
}

/// The constant scales and zero points of a Quantize or Dequantize, and which elements each is for.
pub struct Parameters {
    pub scales: Vec<f64>,
    pub zeros: Vec<i32>,
    /// The size of the quantized axis, and the number of elements in each of its steps.
    size: usize,
    stride: usize,
    /// 0 with one scale for each slice.
    block: usize,
}

impl Parameters {
    pub fn of(node: &Node, shape: &[usize], scale: &Tensor, zero: Option<&Tensor>) -> Option<Self> {
        let scales: Vec<_> = scale.floats()?.collect();
        let zeros = zero.map_or_else(|| Some(vec![0; scales.len()]), unpack)?;
        if zeros.len() != scales.len() {
            return None;
        }
        if scales.len() == 1 {
            return Some(Self { scales, zeros, size: 1, stride: 1, block: 0 });
        }
        let axis = axis_index(node.int("axis")?, shape.len())?;
        let (size, block) = (shape[axis], usize::try_from(node.int("block_size")?).ok()?);
        let expected = match block {
            0 => vec![size],
            _ => [&shape[..axis], &[size.div_ceil(block)], &shape[axis + 1..]].concat(),
        };
        let stride = shape[axis + 1..].iter().product();
        (scale.shape() == expected).then_some(Self { scales, zeros, size, stride, block })
    }

    /// How many neighbouring elements are sure to share theirs. `None` if all do.
    pub fn run_length(&self) -> Option<usize> {
        (self.scales.len() > 1).then_some(if self.block == 0 { self.stride } else { 1 })
    }

    /// The scale and the zero point of an element.
    pub fn at(&self, index: usize) -> (f64, i32) {
        // Divisions take most of the time, and the last axis needs only one.
        let (step, within) =
            if self.stride == 1 { (index, 0) } else { (index / self.stride, index % self.stride) };
        let place = match self.block {
            0 => step % self.size,
            block => {
                (step / self.size * self.size.div_ceil(block) + step % self.size / block) * self.stride
                    + within
            }
        };
        (self.scales[place], self.zeros[place])
    }
}

pub(super) fn evaluate(call: &Call) -> Option<Vec<Tensor>> {
    let (x, dtype) = (call.operand(0)?, call.results.first()?.dtype);
    let parameters = || Parameters::of(call.node, x.shape(), call.operand(1)?, call.operand(2));
    match call.node.op {
        Op::QuantizeLinear => Some(vec![quantize(x, &parameters()?, dtype)?]),
        Op::DequantizeLinear if dtype.is_float() => Some(vec![dequantize(x, &parameters()?, dtype)?]),
        Op::DynamicQuantizeLinear => quantize_dynamically(x),
        _ => None,
    }
}

fn quantize(x: &Tensor, parameters: &Parameters, dtype: DType) -> Option<Tensor> {
    let (least, greatest) = level_limits(dtype)?;
    let level = |(index, value): (usize, f64)| {
        let (scale, zero) = parameters.at(index);
        ((value as f32 / scale as f32).round_ties_even() as i32).saturating_add(zero).clamp(least, greatest)
    };
    pack(dtype, x.shape(), &super::cast(x, DType::F32).floats()?.enumerate().map(level).collect::<Vec<_>>())
}

pub fn dequantize(x: &Tensor, parameters: &Parameters, dtype: DType) -> Option<Tensor> {
    let value = |(index, level): (usize, i32)| {
        let (scale, zero) = parameters.at(index);
        level.wrapping_sub(zero) as f32 * scale as f32
    };
    Some(
        super::from_singles(x.shape(), unpack(x)?.into_par_iter().enumerate().map(value).collect())
            .converted(dtype),
    )
}

fn quantize_dynamically(x: &Tensor) -> Option<Vec<Tensor>> {
    let (lo, hi) = x.floats()?.fold((0f32, 0f32), |(lo, hi), x| (lo.min(x as f32), hi.max(x as f32)));
    let scale = if lo == hi { 1.0 } else { (hi - lo) / 255.0 };
    let zero = (-lo / scale).round_ties_even() as u8;
    let parameters =
        Parameters { scales: vec![scale.into()], zeros: vec![zero.into()], size: 1, stride: 1, block: 0 };
    Some(vec![
        quantize(x, &parameters, DType::U8)?,
        Tensor::from_floats(DType::F32, vec![], [scale.into()]),
        Tensor::scalar(DType::U8, zero.into()),
    ])
}
