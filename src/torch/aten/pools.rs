//! Pools, with windows of a fixed size or adapted to the result.

use super::convolutions::batched;
use super::{Arguments, Returned};
use crate::graph::{Attribute, DType, Op, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, require};

operators! {
    "max_pool1d max_pool2d max_pool3d" "self kernel_size stride=None padding=0 dilation=1 ceil_mode=False" =>
        |m, a| batched(m, a.this()?, spatial_axes(a) + 2, |x| Ok(m.op_with(Op::MaxPool, [x], Window::of(a)?.attributes()))),
    "max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices" "self kernel_size stride=None padding=0 dilation=1 ceil_mode=False" =>
        max_with_indices,
    "max_unpool2d" "self indices output_size" => unpool,
    "avg_pool1d avg_pool2d avg_pool3d" "self kernel_size stride=None padding=0 ceil_mode=False count_include_pad=True divisor_override=None" =>
        |m, a| batched(m, a.this()?, spatial_axes(a) + 2, |x| average(m, a, x)),
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d" "self output_size" => adaptive,
    "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d" "self output_size" => adaptive,
}

/// The digit in the operator's name.
pub fn spatial_axes(a: &Arguments) -> i64 {
    a.name.chars().find_map(|c| c.to_digit(10)).unwrap_or(2).into()
}

struct Window {
    kernel: Vec<i64>,
    strides: Vec<i64>,
    padding: Vec<i64>,
    dilations: Option<Vec<i64>>,
    rounds_up: bool,
}

impl Window {
    fn of(a: &Arguments) -> Outcome<Self> {
        let each = |name| a.per_axis(name, spatial_axes(a) as usize);
        Ok(Self {
            kernel: each("kernel_size")?,
            strides: each(if a.items("stride")?.is_empty() { "kernel_size" } else { "stride" })?,
            padding: each("padding")?,
            dilations: a.has("dilation").then(|| each("dilation")).transpose()?,
            rounds_up: a.flag("ceil_mode")?,
        })
    }

    fn attributes(self) -> Vec<(&'static str, Attribute)> {
        let always = [
            ("kernel_shape", self.kernel.into()),
            ("strides", self.strides.into()),
            ("pads", self.padding.repeat(2).into()),
            ("ceil_mode", i64::from(self.rounds_up).into()),
        ];
        always.into_iter().chain(self.dilations.map(|dilations| ("dilations", dilations.into()))).collect()
    }
}

/// ONNX counts positions through the whole tensor, and PyTorch through one channel.
fn max_with_indices(m: &Machine, a: &Arguments) -> Outcome<Vec<ValueId>> {
    let x = a.this()?;
    let lacks_batch = m.rank_of(x)? == spatial_axes(a) + 1;
    let x = if lacks_batch { m.unsqueeze(x, &[0]) } else { x };
    require(m.rank_of(x)? == spatial_axes(a) + 2, "a tensor of another rank")?;
    let [values, positions] = m.node(Op::MaxPool, &[Some(x)], Window::of(a)?.attributes());
    let results = [values, m.op(Op::Mod, [positions, m.product(&m.extents(x)?[2..])])];
    Ok(results.map(|y| if lacks_batch { m.squeeze(y, &[0]) } else { y }).into())
}

fn unpool(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, sizes) = (a.this()?, a.sizes("output_size")?);
    let outer = m.extents(x)?.split_last_chunk::<2>().ok_or("fewer than two dimensions")?.0.to_vec();
    let flat = |x| m.reshape_to(x, &[&outer[..], &[m.int(-1)]].concat());
    let zeros = m.op(Op::Expand, [m.like(x, 0.0), m.vector(&[&outer[..], &[m.product(&sizes)]].concat())]);
    let placed =
        m.op_with(Op::ScatterElements, [zeros, flat(a.tensor("indices")?), flat(x)], [("axis", (-1).into())]);
    Ok(m.reshape_to(placed, &[outer, sizes].concat()))
}

fn average(m: &Machine, a: &Arguments, x: ValueId) -> Outcome<ValueId> {
    let window = Window::of(a)?;
    let counts_padding = a.flag("count_include_pad")? && window.padding.iter().any(|&size| size > 0);
    if a.has("divisor_override") {
        require(!window.rounds_up, "both ceil_mode and divisor_override")?;
        let factor =
            window.kernel.iter().map(|&size| size as f64).product::<f64>() / a.float("divisor_override")?;
        return Ok(m.with(
            Op::Mul,
            m.op_with(
                Op::AveragePool,
                [x],
                window.attributes().into_iter().chain([("count_include_pad", 1.into())]),
            ),
            factor,
        ));
    }
    if !(counts_padding && window.rounds_up) {
        return Ok(m.op_with(
            Op::AveragePool,
            [x],
            window.attributes().into_iter().chain([("count_include_pad", i64::from(counts_padding).into())]),
        ));
    }
    // Runtimes differ on what a window divides by that reaches past the padding, but not past the data.
    let padded = m.op(Op::Pad, [x, m.ints(&[&[0, 0], &window.padding[..]].concat().repeat(2))]);
    let ends: Vec<_> = (2..)
        .zip(window.padding.iter().zip(&window.strides))
        .map(|(axis, (&before, &stride))| {
            (axis, m.ceil_div(m.add(m.extent(x, axis), m.int(before)), m.int(stride)))
        })
        .collect();
    let pooled = m.op_with(
        Op::AveragePool,
        [padded],
        Window { padding: vec![0; window.kernel.len()], ..window }.attributes(),
    );
    Ok(ends.into_iter().fold(pooled, |y, (axis, end)| m.between(y, axis, m.int(0), end)))
}

fn adaptive(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let (count, is_max, mut sizes) = (spatial_axes(a), a.name.contains("max"), a.sizes("output_size")?);
    require(!sizes.is_empty(), "no output size")?;
    sizes.resize(count as usize, sizes[0]);
    let y = batched(m, a.this()?, count + 2, |x| {
        let kernel = |(axis, &size): (i64, &ValueId)| {
            let (from, to) = (m.known_size(x, axis)?, m.known(size)?);
            from.checked_div(to).filter(|kernel| kernel * to == from)
        };
        let (kind, global) =
            if is_max { (Op::MaxPool, Op::GlobalMaxPool) } else { (Op::AveragePool, Op::GlobalAveragePool) };
        Ok(match (2..).zip(&sizes).map(kernel).collect::<Option<Vec<_>>>() {
            _ if sizes.iter().all(|&size| m.known(size) == Some(1)) => m.op(global, [x]),
            Some(kernel) => {
                m.op_with(kind, [x], [("kernel_shape", kernel.clone().into()), ("strides", kernel.into())])
            }
            None => {
                (2..).zip(&sizes).try_fold(x, |x, (axis, &size)| uneven_windows(m, x, axis, size, is_max))?
            }
        })
    })?;
    let indices = Value::Unavailable("the indices of an adaptive pool");
    Ok(if is_max { Value::tuple([m.tensor(y, Layout::Unknown), indices]).into() } else { y.into() })
}

fn uneven_windows(m: &Machine, x: ValueId, axis: i64, count: ValueId, is_max: bool) -> Outcome<ValueId> {
    let length = m.extent(x, axis);
    let (scaled, positions) = (m.mul(m.iota(count), length), m.unsqueeze(m.iota(length), &[1]));
    let (starts, ends) = (m.div(scaled, count), m.ceil_div(m.add(scaled, length), count));
    let is_inside =
        m.op(Op::And, [m.op(Op::GreaterOrEqual, [positions, starts]), m.op(Op::Less, [positions, ends])]);
    let (rows, dtype) = (m.swap_axes(x, axis, -1)?, m.type_of(x)?);
    let pooled = match is_max {
        true => m.reduce(
            Op::ReduceMax,
            m.choose(is_inside, m.unsqueeze(rows, &[-1]), m.like(x, f64::NEG_INFINITY)),
            &[-2],
            false,
        ),
        false => m.op(
            Op::MatMul,
            [
                rows,
                m.cast(m.div(m.cast(is_inside, DType::F32), m.cast(m.sub(ends, starts), DType::F32)), dtype),
            ],
        ),
    };
    m.swap_axes(pooled, axis, -1)
}
