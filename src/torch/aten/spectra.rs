//! Fourier transforms.

use std::f64::consts::TAU;

use super::{Arguments, Returned, complex};
use crate::graph::{Op, Tensor, ValueId};
use crate::torch::machine::{Machine, Outcome, Value, require};

/// The kernel takes the square of this in memory.
const MAX_POINTS: i64 = 4096;

operators! {
    "stft" "self n_fft hop_length=None win_length=None window=None normalized=False onesided=None return_complex=None align_to_window=None" => short_time,
    "fft_fft fft_ifft fft_rfft fft_irfft" "self:any n=None dim=-1 norm=None" => named_transform,
    "fft_fft2 fft_ifft2 fft_rfft2 fft_irfft2" "self:any n=None dim=[-2,-1] norm=None" => named_transform,
    "fft_fftn fft_ifftn fft_rfftn fft_irfftn" "self:any n=None dim=None norm=None" => named_transform,
    "_fft_c2c" "self:any dim normalization forward" => inner_transform,
    "_fft_r2c" "self dim normalization onesided" => inner_transform,
    "_fft_c2r" "self:any dim normalization last_dim_size" => inner_transform,
    "fft_fftshift fft_ifftshift" "self dim=None" => shift,
}

/// As a convolution, which every target has.
fn short_time(m: &Machine, a: &Arguments) -> Outcome<Returned> {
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

/// A transform along some axes. The last of them is the one that a real signal halves.
struct Transform {
    /// Each with the number of points.
    axes: Vec<(i64, ValueId)>,
    is_inverse: bool,
    is_real: bool,
    /// The result is divided by the number of points to this power.
    damping: f64,
}

fn named_transform(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let (x, sizes) = (complex::pairs_of(m, a.value("self"))?, a.sizes("n")?);
    let (is_inverse, is_real, rank) =
        (a.name.starts_with("fft_i"), a.name.contains("rfft"), m.rank_of(x)? - 1);
    let axes = match a.has("dim") {
        true => a.axes("dim", complex::part(m, x, 0))?,
        false => (if a.has("n") { rank - sizes.len() as i64 } else { 0 }..rank).collect(),
    };
    let points = |(index, &axis): (usize, &i64)| match sizes.get(index) {
        Some(&size) if m.known(size) != Some(-1) => (axis, size),
        None if is_inverse && is_real && index + 1 == axes.len() => {
            (axis, m.with(Op::Mul, m.with(Op::Sub, m.extent(x, axis), 1.0), 2.0))
        }
        _ => (axis, m.extent(x, axis)),
    };
    let damping = match a.text("norm") {
        "ortho" => 0.5,
        norm => f64::from(u8::from((norm == "forward") != is_inverse)),
    };
    Transform { axes: axes.iter().enumerate().map(points).collect(), is_inverse, is_real, damping }
        .apply(m, x)
}

fn inner_transform(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let x = complex::pairs_of(m, a.value("self"))?;
    let mut axes: Vec<_> =
        a.axes("dim", complex::part(m, x, 0))?.into_iter().map(|axis| (axis, m.extent(x, axis))).collect();
    let gives_real = a.has("last_dim_size");
    if let Some((_, points)) = axes.last_mut().filter(|_| gives_real) {
        *points = a.size("last_dim_size")?;
    }
    let is_inverse = gives_real || a.has("forward") && !a.flag("forward")?;
    Transform {
        axes,
        is_inverse,
        is_real: gives_real || a.flag("onesided")?,
        damping: a.float("normalization")? / 2.0,
    }
    .apply(m, x)
}

impl Transform {
    fn apply(&self, m: &Machine, x: ValueId) -> Outcome<Returned> {
        let (&(last, points), others) = self.axes.split_last().ok_or("no axis")?;
        let along =
            |x, &(axis, points): &(i64, ValueId)| self.along(m, fitted(m, x, axis, points), axis, false);
        let y = match (self.is_real, self.is_inverse) {
            (true, false) => others
                .iter()
                .fold(self.along(m, fitted(m, m.slice(x, -1, 0..1), last, points), last, true), along),
            (true, true) => {
                self.along(m, mirrored(m, others.iter().fold(x, along), last, points), last, false)
            }
            (false, _) => self.axes.iter().fold(x, along),
        };
        // ONNX's inverse has already divided by the number of points.
        let power = f64::from(u8::from(self.is_inverse)) - self.damping;
        let count = m
            .cast(m.product(&self.axes.iter().map(|(_, points)| *points).collect::<Vec<_>>()), m.type_of(y)?);
        let y = if power == 0.0 { y } else { m.mul(y, m.with(Op::Pow, count, power)) };
        Ok(if self.is_real && self.is_inverse {
            complex::part(m, y, 0).into()
        } else {
            Value::Complex(y).into()
        })
    }

    fn along(&self, m: &Machine, x: ValueId, axis: i64, is_halved: bool) -> ValueId {
        let attributes =
            [("inverse", i64::from(self.is_inverse).into()), ("onesided", i64::from(is_halved).into())];
        m.node::<1>(Op::DFT, &[Some(x), None, Some(m.int(axis))], attributes)[0]
    }
}

/// Cut, or padded with zeros.
fn fitted(m: &Machine, x: ValueId, axis: i64, points: ValueId) -> ValueId {
    let missing = m.sub(points, m.extent(x, axis));
    if m.known(missing) == Some(0) {
        return x;
    }
    let pads = m.vector(&[m.int(0), m.with(Op::Max, missing, 0.0)]);
    m.between(m.op(Op::Pad, [x, pads, m.like(x, 0.0), m.ints(&[axis])]), axis, m.int(0), points)
}

/// The whole spectrum of a real signal: its first half, and then the conjugates backwards.
fn mirrored(m: &Machine, x: ValueId, axis: i64, points: ValueId) -> ValueId {
    let bins = m.with(Op::Add, m.with(Op::Div, points, 2.0), 1.0);
    let half = fitted(m, x, axis, bins);
    let sources = m.op(Op::Range, [m.sub(points, bins), m.int(0), m.int(-1)]);
    m.concat([half, complex::conjugate(m, m.gather(half, axis, sources))], axis)
}

fn shift(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let x = a.this()?;
    let axes = if a.has("dim") { a.axes("dim", x)? } else { (0..m.rank_of(x)?).collect() };
    let rounding = if a.name == "fft_fftshift" { 0.0 } else { 1.0 };
    let by = |&axis: &i64| m.number_in(m.with(Op::Div, m.with(Op::Add, m.extent(x, axis), rounding), 2.0));
    let shifts = m.list(axes.iter().map(by).collect::<Outcome<_>>()?);
    super::call(
        m,
        "roll",
        vec![a.value("self").clone(), shifts, Value::tuple(axes.into_iter().map(Value::Int))],
        vec![],
    )
}
