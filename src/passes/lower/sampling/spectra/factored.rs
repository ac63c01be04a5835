//! A DFT that is too long for one matrix, as two short ones: one step of Cooley and Tukey's method.

use std::f64::consts::TAU;

use super::Math;
use crate::graph::{Node, Op, ValueId};

/// FLOAT32 has every place up to this.
const MAX_PERIOD: i64 = 1 << 24;

/// Lays the signal out as a matrix, and transforms its columns and then its rows. `axis` is not negative.
pub fn in_two_steps(m: &Math, node: &Node, axis: i64) -> Option<ValueId> {
    let (x, is_inverse, is_onesided) = (node.input(0)?, node.flag("inverse"), node.flag("onesided"));
    let (size, last) = (m.extent(x, axis), m.rank(x)? - 2);
    let period = m.known(node.input(1).map_or(Some(size), |length| m.scalar(length))?)?;
    if !(1..=MAX_PERIOD).contains(&period) || is_inverse && is_onesided {
        return None;
    }
    let rows = (2..=period.isqrt()).rev().find(|rows| period % rows == 0)?;
    let columns = period / rows;

    let signal = m.move_axis(m.as_float(x), axis, last)?;
    let read = m.min(size, period);
    let signal = m.between(signal, last, m.int(0), read);
    let signal = m.pad(signal, last, &[[m.int(0), m.sub(m.int(period), read)]], None)?;
    let outer = &m.extents(signal)?[..last as usize];
    let matrix = m.reshape_to(signal, &[outer, &[m.int(rows), m.int(columns), m.extent(x, -1)]].concat());

    let swapped = |matrix| m.move_axis(matrix, last, last + 1);
    let transformed = |matrix| m.op_with(Op::DFT, [matrix], [("inverse", i64::from(is_inverse).into())]);
    let phases = m.as_float(m.mul(m.trailing(m.places(m.int(columns)), 1), m.places(m.int(rows))));
    let angles = m.mul(m.div(phases, period), if is_inverse { TAU } else { -TAU });
    let halfway = rotated(m, transformed(swapped(matrix)?), angles);
    let matrix = swapped(transformed(swapped(halfway)?))?;

    let spectrum = m.reshape_to(matrix, &[outer, &[m.int(period), m.int(2)]].concat());
    let spectrum = if is_onesided { m.slice(spectrum, last, 0..period / 2 + 1) } else { spectrum };
    Some(m.cast(m.move_axis(spectrum, last, axis)?, m.float_type(x)?))
}

/// Turns each complex number by its angle.
fn rotated(m: &Math, x: ValueId, angles: ValueId) -> ValueId {
    let [cosines, sines] = [Op::Cos, Op::Sin].map(|wave| m.op(wave, [angles]));
    let [real, imaginary] = [0, 1].map(|part| m.pick(x, -1, part));
    let parts = [
        m.sub(m.mul(real, cosines), m.mul(imaginary, sines)),
        m.add(m.mul(real, sines), m.mul(imaginary, cosines)),
    ];
    m.concat(parts.map(|part| m.trailing(part, 1)), -1)
}
