//! The short-time Fourier transform that speech models start with, and a little complex arithmetic.

use std::f64::consts::TAU;

use super::{Arguments, Returned, arithmetic};
use crate::graph::{Op, Tensor, ValueId};
use crate::torchscript::machine::{Cell, Handle, Layout, Machine, Memory, Outcome, Value, require};

/// The kernel takes the square of this in memory.
const MAX_POINTS: i64 = 4096;

operators! {
    "stft" "self n_fft hop_length=None win_length=None window=None normalized=False onesided=None return_complex=None align_to_window=None" => transform,
    "view_as_real" "self:complex" => |m, a| frozen(m, pairs(a)),
    "real imag" "self:complex" => |m, a| frozen(m, m.gather(pairs(a), -1, m.int((a.name == "imag").into()))),
    "abs" "self:complex" => |m, a| Ok(m.reduce(Op::ReduceL2, pairs(a), &[-1], false)),
    "angle" "self:complex" => |m, a| Ok(arithmetic::angle(m, m.gather(pairs(a), -1, m.int(1)), m.gather(pairs(a), -1, m.int(0)))),
    "size" "self:complex dim" => |m, a| m.number_in(m.extent(m.gather(pairs(a), -1, m.int(0)), a.int("dim")?)),
    "reshape view" "self:complex shape:list" => |m, a| Ok(Value::Complex(m.reshape_to(pairs(a), &[a.sizes("shape")?, vec![m.int(2)]].concat()))),
    "view_as_complex" "self" => |m, a| a.handle("self").and_then(|x| m.freeze(x)).map(Value::Complex),
    "polar" "self angle" => polar,
    "mul" "self:complex other:complex" => multiply,
}

/// A write to a part of a complex tensor would not reach the whole.
fn frozen(m: &Machine, part: ValueId) -> Outcome<Handle> {
    let handle = m.allocate(Cell::Memory(Memory::new(part, Layout::Unknown)));
    m.freeze(handle).map(|_| handle)
}

fn pairs(a: &Arguments) -> ValueId {
    let Value::Complex(pairs) = a.value("self") else { unreachable!("the parameter's kind") };
    *pairs
}

/// As a convolution, which every target has.
fn transform(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let (x, points) = (a.this()?, a.int("n_fft")?);
    require(
        (1..=MAX_POINTS).contains(&points) && !a.flag("align_to_window")?,
        "this many points, or align_to_window",
    )?;
    let setting = |name, default| if a.has(name) { a.int(name) } else { Ok(default) };
    let (hop, length, bins) = (
        setting("hop_length", points / 4)?,
        setting("win_length", points)?,
        if setting("onesided", 1)? == 1 { points / 2 + 1 } else { points },
    );
    let gain = if a.flag("normalized")? { (points as f64).powf(-0.5) } else { 1.0 };
    let wave = |row: i64| {
        (0..points).map(move |point| {
            let (sine, cosine) = (-TAU * (row / 2 * point % points) as f64 / points as f64).sin_cos();
            gain * if row % 2 == 0 { cosine } else { sine }
        })
    };
    require(m.type_of(x)?.is_float(), "integers")?;
    let waves = m.constant(Tensor::from_floats(
        m.type_of(x)?,
        vec![2 * bins as usize, 1, points as usize],
        (0..2 * bins).flat_map(wave),
    ));
    let window = if a.has("window") {
        a.like("window", x)?
    } else {
        m.op(Op::Expand, [m.like(x, 1.0), m.ints(&[length])])
    };
    let before = (points - length) / 2;
    let kernel = m.mul(waves, m.op(Op::Pad, [window, m.ints(&[before, points - length - before])]));
    let spectrum = super::convolutions::batched(m, x, 2, |x| {
        let rows = m.op_with(
            Op::Conv,
            [m.unsqueeze(x, &[1]), kernel],
            [("kernel_shape", vec![points].into()), ("strides", vec![hop].into())],
        );
        Ok(m.transpose(
            m.reshape_to(rows, &[m.extent(rows, 0), m.int(bins), m.int(2), m.extent(rows, 2)]),
            &[0, 1, 3, 2],
        ))
    })?;
    Ok(if a.flag("return_complex")? { Value::Complex(spectrum).into() } else { spectrum.into() })
}

fn complex(m: &Machine, parts: [ValueId; 2]) -> Value {
    Value::Complex(m.concat(parts.map(|part| m.unsqueeze(part, &[-1])), -1))
}

fn polar(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let [radius, angle] = a.promoted(["self", "angle"])?;
    Ok(complex(m, [Op::Cos, Op::Sin].map(|op| m.mul(radius, m.op(op, [angle])))))
}

fn multiply(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let &Value::Complex(other) = a.value("other") else { unreachable!("the parameter's kind") };
    let [[p, q], [r, s]] = [pairs(a), other].map(|pairs| [0, 1].map(|part| m.gather(pairs, -1, m.int(part))));
    Ok(complex(m, [m.sub(m.mul(p, r), m.mul(q, s)), m.add(m.mul(p, s), m.mul(q, r))]))
}
