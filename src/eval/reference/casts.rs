//! Casts between all types of numbers, and quantization to any of them.

use rayon::prelude::*;

use super::arrays::{from_singles, runs_of, singles};
use super::small_floats::{self, Format, decode_power_of_two, encode_power_of_two};
use super::vectors::mapped;
use crate::eval::Call;
use crate::eval::quantized::{self, Parameters, level_limits};
use crate::graph::{DType, Node, Op, Tensor};

/// Between any two types of numbers. Anything else stays as it is.
pub fn cast(tensor: &Tensor, to: DType) -> Tensor {
    if tensor.dtype() == to {
        return tensor.clone();
    }
    cast_as(&Node::bare(Op::Cast), tensor, to).unwrap_or_else(|| tensor.clone())
}

pub fn convert(call: &Call) -> Option<Tensor> {
    cast_as(call.node, call.operand(0)?, call.results[0].dtype)
}

pub fn reinterpret(call: &Call) -> Option<Tensor> {
    let input = call.operand(0)?;
    Tensor::new(call.results[0].dtype, input.shape().into(), input.data().clone())
}

/// `node` says how the small floats round.
fn cast_as(node: &Node, tensor: &Tensor, to: DType) -> Option<Tensor> {
    let (tensor, shape) = (widened(tensor)?, tensor.shape().to_vec());
    if !to.is_float() && !to.is_integer() {
        return narrowed(node, &tensor, to);
    }
    Some(match (tensor.ints(), tensor.floats()) {
        (Some(ints), _) if to == DType::Bool => {
            Tensor::from_ints(to, shape, ints.map(|value| (value != 0).into()))
        }
        (Some(ints), _) if to.is_float() => {
            Tensor::from_floats(to, shape, ints.map(|value| to.round_integer(value)))
        }
        (_, Some(floats)) if to == DType::Bool => {
            Tensor::from_ints(to, shape, floats.map(|value| (value != 0.0).into()))
        }
        (_, Some(floats)) if to.is_integer() => {
            Tensor::from_ints(to, shape, floats.map(|value| value as i128))
        }
        _ => tensor.converted(to),
    })
}

/// The same values in a type that kiln computes with.
fn widened(tensor: &Tensor) -> Option<Tensor> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    if dtype.is_float() || dtype.is_integer() {
        return Some(tensor.clone());
    }
    if let Some(levels) = quantized::unpack(tensor) {
        return Some(Tensor::from_ints(DType::I32, shape.into(), levels.into_iter().map(i128::from)));
    }
    let values: Vec<_> = match Format::of(dtype) {
        Some(format) => (0..1 << dtype.bits()).map(|code| format.decode(code)).collect(),
        None if dtype == DType::F8E8M0 => (0..256).map(decode_power_of_two).collect(),
        None => return None,
    };
    let codes = small_floats::unpack(tensor.data(), dtype.bits(), tensor.len());
    Some(from_singles(shape, codes.map(|code| values[code as usize] as f32).collect()))
}

fn narrowed(node: &Node, tensor: &Tensor, to: DType) -> Option<Tensor> {
    let (values, saturates) = (cast(tensor, DType::F64), node.int("saturate") != Some(0));
    let (values, mode) = (values.floats()?, node.string("round_mode").unwrap_or("up"));
    let codes: Vec<_> = match Format::of(to) {
        Some(format) => values.map(|value| format.encode(value, saturates)).collect(),
        None if to == DType::F8E8M0 => {
            values.map(|value| encode_power_of_two(value, mode, saturates)).collect()
        }
        // An integer wraps around. So does a float, for which the standard defines no result outside the type.
        None if level_limits(to).is_some() => values.map(|value| value as i64 as u32).collect(),
        None => return None,
    };
    Tensor::new(to, tensor.shape().into(), small_floats::pack(&codes, to.bits()).into())
}

pub fn quantize(call: &Call) -> Option<Tensor> {
    let (x, to) = (call.operand(0)?, call.results[0].dtype);
    let Some((least, greatest)) = level_limits(to) else {
        let scaled = with_parameters(call, &singles(x), |x, scale, _| x / scale)?;
        return narrowed(call.node, &from_singles(x.shape(), scaled), to);
    };
    let (least, greatest) = (least as f32, greatest as f32);
    let level = move |x: f32, scale: f32, zero: f32| (rounded(x / scale) + zero).clamp(least, greatest);
    if to.bits() == 8 {
        let bytes =
            with_parameters(call, &singles(x), move |x, scale, zero| low_byte(level(x, scale, zero)))?;
        return Tensor::new(to, x.shape().into(), bytes.into());
    }
    let levels = with_parameters(call, &singles(x), move |x, scale, zero| level(x, scale, zero) as i32)?;
    quantized::pack(to, x.shape(), &levels)
}

/// As `level as i32 as u8` for a small whole number, but in vector instructions.
#[inline(always)]
fn low_byte(level: f32) -> u8 {
    // Adding this leaves the number in the low bits.
    const SHIFT: f32 = (3 << 22) as f32;
    if level.is_nan() { 0 } else { (level + SHIFT).to_bits() as u8 }
}

/// As `round_ties_even`, which on a plain x86-64 is a call for each element. This compiles to vector instructions.
#[inline(always)]
pub fn rounded(x: f32) -> f32 {
    // From here on, a FLOAT32 has no fraction.
    const WHOLE: f32 = (1 << 23) as f32;
    if x.abs() < WHOLE { (x.abs() + WHOLE - WHOLE).copysign(x) } else { x }
}

pub fn dequantize(call: &Call) -> Option<Tensor> {
    let (x, value) = (call.operand(0)?, |level: f32, scale: f32, zero: f32| (level - zero) * scale);
    let values = match x.dtype() {
        // Every activation of a quantized model passes here.
        DType::I8 => with_parameters(call, x.data(), |level, scale, zero| {
            value(level.cast_signed().into(), scale, zero)
        }),
        _ => with_parameters(call, &singles(x), value),
    };
    Some(from_singles(x.shape(), values?))
}

/// Applies a function to each element of the first operand, with its scale and zero point. That of a float type is always 0.
fn with_parameters<A: Copy + Sync, B: Copy + Default + Send>(
    call: &Call,
    values: &[A],
    function: impl Fn(A, f32, f32) -> B + Copy + Sync,
) -> Option<Vec<B>> {
    let zero = call.operand(2).filter(|zero| level_limits(zero.dtype()).is_some());
    let parameters = Parameters::of(call.node, call.operand(0)?.shape(), &widened(call.operand(1)?)?, zero)?;
    let at = |index| {
        let (scale, zero) = parameters.at(index);
        (scale as f32, zero as f32)
    };
    let Some(run) = parameters.run_length() else {
        let (scale, zero) = at(0);
        return Some(mapped(values, move |value| function(value, scale, zero)));
    };
    let mut results = vec![B::default(); values.len()];
    runs_of(&mut results, run).zip(values.par_chunks(run.max(1))).enumerate().for_each(
        |(index, (results, values))| {
            let (scale, zero) = at(index * run);
            results
                .iter_mut()
                .zip(values)
                .for_each(|(result, &value)| *result = function(value, scale, zero));
        },
    );
    Some(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_the_standard_library_s() {
        let ties = (-300..300).map(|whole| whole as f32 + 0.5).chain([8_388_607.5, f32::INFINITY]);
        let others = (0..u32::MAX).step_by(65_521).map(f32::from_bits);
        for x in ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).chain(others) {
            assert_eq!(
                rounded(x).to_bits(),
                if x.is_nan() { x } else { x.round_ties_even() }.to_bits(),
                "{x}"
            );
        }
    }
}
