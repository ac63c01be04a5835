//! The windows and the filter bank that go with a spectrum.

use std::f64::consts::TAU;

use super::Math;
use crate::graph::{DType, Node, Op, Tensor, ValueId};

const MAX_MEL_WEIGHTS: usize = 1 << 24;

/// Each window is a constant and one or two cosines.
pub fn window(m: &Math, node: &Node) -> Option<ValueId> {
    let (level, amplitudes) = match node.op {
        Op::BlackmanWindow => (0.42, vec![-0.5, 0.08]),
        Op::HammingWindow => (node.float("alpha")?.into(), vec![-f64::from(node.float("beta")?)]),
        _ => (0.5, vec![-0.5]),
    };
    let size = m.scalar(node.input(0)?)?;
    let period = m.as_float(m.sub(size, i64::from(!node.flag("periodic"))));
    let turns = m.div(m.as_float(m.places(size)), period);
    let wave = |(harmonic, amplitude): (u8, f64)| {
        m.mul(m.op(Op::Cos, [m.mul(turns, TAU * f64::from(harmonic))]), amplitude)
    };
    let waves = (1..).zip(amplitudes).map(wave).reduce(|sum, wave| m.add(sum, wave))?;
    Some(m.cast(m.add(waves, level), DType::from_code(node.int("output_datatype")?)?))
}

/// A triangle for each mel bin, from the centre of the previous one to that of the next.
pub fn mel_weights(m: &Math, node: &Node) -> Option<ValueId> {
    let operand = |index| m.tensor(node.input(index)?).filter(|tensor| tensor.len() == 1);
    let count = |index| usize::try_from(operand(index)?.ints()?.next()?).ok();
    let mels = |index| Some(2595.0 * (1.0 + operand(index)?.floats()?.next()? / 700.0).log10());
    let (bins, length, rate, lowest, highest) = (count(0)?, count(1)?, count(2)?, mels(3)?, mels(4)?);
    let shape = vec![length / 2 + 1, bins];
    Tensor::count(&shape).filter(|count| (1..=MAX_MEL_WEIGHTS).contains(count))?;

    let step = (highest - lowest) / (bins + 2) as f64;
    let row_of = |edge: usize| {
        let hertz = 700.0 * (10f64.powf((lowest + step * edge as f64) / 2595.0) - 1.0);
        ((length + 1) as f64 * hertz / rate as f64).floor()
    };
    let edges: Vec<_> = (0..bins + 2).map(row_of).collect();
    if !edges.is_sorted() || edges[0] < 0.0 || edges[bins + 1] > shape[0] as f64 {
        return None;
    }
    let weights = (0..shape[0])
        .flat_map(|row| edges.windows(3).map(move |at| triangle(row as f64, at[0], at[1], at[2])));
    let dtype = DType::from_code(node.int("output_datatype")?)?;
    Some(m.cast(m.constant(Tensor::from_floats(DType::F32, shape.clone(), weights)), dtype))
}

fn triangle(x: f64, start: f64, peak: f64, end: f64) -> f64 {
    match x {
        _ if x == peak => 1.0,
        _ if x <= start || x >= end => 0.0,
        _ if x < peak => (x - start) / (peak - start),
        _ => (end - x) / (end - peak),
    }
}
