//! Convolutions, and the unfolding of patches.

use super::Arguments;
use crate::graph::{Op, ValueId};
use crate::torch::machine::{Machine, Outcome, require};

operators! {
    "conv1d conv2d conv3d _convolution_mode" "self weight bias=None stride=1 padding=0 dilation=1 groups=1" => |m, a| convolve(m, a, false),
    "conv_transpose1d conv_transpose2d conv_transpose3d" "self weight bias=None stride=1 padding=0 output_padding=0 groups=1 dilation=1" =>
        |m, a| convolve(m, a, true),
    "convolution _convolution" "self weight bias stride padding dilation transposed output_padding groups ..." =>
        |m, a| convolve(m, a, a.flag("transposed")?),
    "im2col" "self kernel_size dilation padding stride" => unfold,
    "col2im" "self output_size kernel_size dilation padding stride" => fold,
}

/// Gives `x` the batch axis that PyTorch lets it lack, and takes it off the result again.
pub fn batched(
    m: &Machine,
    x: ValueId,
    rank: i64,
    run: impl FnOnce(ValueId) -> Outcome<ValueId>,
) -> Outcome<ValueId> {
    if m.rank_of(x)? == rank - 1 { Ok(m.squeeze(run(m.unsqueeze(x, &[0]))?, &[0])) } else { run(x) }
}

fn convolve(m: &Machine, a: &Arguments, is_transposed: bool) -> Outcome<ValueId> {
    let weight = a.tensor("weight")?;
    let kernel: Vec<_> =
        (2..m.rank_of(weight)?).map(|axis| m.fixed_extent(weight, axis)).collect::<Outcome<_>>()?;
    let (count, bias) = (kernel.len(), a.optional("bias")?);
    let dilations = a.per_axis("dilation", count)?;
    let overhangs = || kernel.iter().zip(&dilations).map(|(size, dilation)| (size - 1) * dilation);
    let mut pads = match a.text("padding") {
        "same" => {
            overhangs().map(|total| total / 2).chain(overhangs().map(|total| total - total / 2)).collect()
        }
        "valid" => vec![0; 2 * count],
        _ => a.per_axis("padding", count)?.repeat(2),
    };
    let (strides, mut extra) = (a.per_axis("stride", count)?, vec![0; count]);
    if is_transposed {
        extra = a.per_axis("output_padding", count)?;
    }
    // Runtimes only extend the result by less than a stride, and cropping less comes to the same.
    for axis in 0..count {
        let excess = (extra[axis] - strides[axis] + 1).max(0);
        require(excess <= pads[count + axis], "an output_padding beyond both the stride and the padding")?;
        (extra[axis], pads[count + axis]) = (extra[axis] - excess, pads[count + axis] - excess);
    }
    let mut attributes = vec![
        ("kernel_shape", kernel.clone().into()),
        ("strides", strides.into()),
        ("pads", pads.into()),
        ("dilations", dilations.into()),
        ("group", a.int("groups")?.into()),
    ];
    if is_transposed {
        attributes.push(("output_padding", extra.into()));
    }
    let op = if is_transposed { Op::ConvTranspose } else { Op::Conv };
    batched(m, a.this()?, count as i64 + 2, |x| {
        Ok(m.op_with(op, [x, weight].into_iter().chain(bias), attributes))
    })
}

fn unfold(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [kernel, dilation, padding, stride] =
        ["kernel_size", "dilation", "padding", "stride"].map(|name| a.per_axis(name, 2));
    let (kernel, dilation, padding, stride) = (kernel?, dilation?, padding?, stride?);
    batched(m, a.this()?, 4, |x| {
        let padded = m.op(Op::Pad, [x, m.ints(&[0, 0, padding[0], padding[1]].repeat(2))]);
        // The positions that each tap of the kernel visits along one axis.
        let taps = |axis: usize| {
            let end = m.sub(m.extent(padded, axis as i64 + 2), m.int((kernel[axis] - 1) * dilation[axis]));
            let offsets = m.mul(m.iota(m.int(kernel[axis])), m.int(dilation[axis]));
            m.add(m.unsqueeze(offsets, &[1]), m.op(Op::Range, [m.int(0), end, m.int(stride[axis])]))
        };
        let patches = m.transpose(m.gather(m.gather(padded, 3, taps(1)), 2, taps(0)), &[0, 1, 2, 4, 3, 5]);
        let sizes = m.extents(patches)?;
        Ok(m.reshape_to(patches, &[sizes[0], m.product(&sizes[1..4]), m.product(&sizes[4..])]))
    })
}

/// As a transposed convolution whose kernel puts each channel at its own tap. TensorRT has no Col2Im.
fn fold(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [kernel, dilation, padding, stride] =
        ["kernel_size", "dilation", "padding", "stride"].map(|name| a.per_axis(name, 2));
    let (kernel, dilation, padding, stride, sizes) =
        (kernel?, dilation?, padding?, stride?, a.sizes("output_size")?);
    require(sizes.len() == 2, "other than two output sizes")?;
    batched(m, a.this()?, 3, |x| {
        let (taps, depth) = (m.int(kernel[0] * kernel[1]), m.extent(x, 1));
        let blocks = |axis: usize| {
            let slack =
                m.add(sizes[axis], m.int(2 * padding[axis] - dilation[axis] * (kernel[axis] - 1) - 1));
            m.with(Op::Add, m.div(slack, m.int(stride[axis])), 1.0)
        };
        let channels = m.div(depth, taps);
        let grid = m.reshape_to(x, &[m.mul(m.extent(x, 0), channels), taps, blocks(0), blocks(1)]);
        let is_own_tap = m.with(Op::Equal, super::comparisons::diagonals(m, taps, taps), 0.0);
        let weight = m.reshape(m.cast(is_own_tap, m.type_of(x)?), &[-1, 1, kernel[0], kernel[1]]);
        let attributes = [
            ("kernel_shape", kernel.clone().into()),
            ("strides", stride.clone().into()),
            ("dilations", dilation.clone().into()),
        ];
        let spread = m.op(
            Op::Pad,
            [
                m.op_with(Op::ConvTranspose, [grid, weight], attributes),
                m.ints(&[0, 0, 0, 0, 0, 0, stride[0], stride[1]]),
            ],
        );
        let crop = |y, axis: usize| {
            m.between(y, axis as i64 + 2, m.int(padding[axis]), m.add(sizes[axis], m.int(padding[axis])))
        };
        Ok(m.reshape_to(crop(crop(spread, 0), 1), &[m.extent(x, 0), channels, sizes[0], sizes[1]]))
    })
}
