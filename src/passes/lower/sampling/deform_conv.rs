//! DeformConv as the samples of every window, gathered into channels, and a pointwise Conv of those.

use super::Math;
use super::taps::{self, Tap};
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::passes::lower::windows::{Axis, axes_of_kernel};

const MAX_AXES: usize = 3;
const MAX_WINDOW_PLACES: usize = 1 << 16;

/// The samples have the axes: image, offset group, place in the window, and those of the result.
pub fn as_gather(m: &Math, node: &Node) -> Option<ValueId> {
    let (x, weights, offsets) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let (dtype, weight_shape) = (m.float_type(x)?, m.fact(weights).static_shape()?);
    let ([filters, depth], kernel) = weight_shape.split_first_chunk()?;
    let area = Tensor::count(kernel).filter(|area| (1..=MAX_WINDOW_PLACES).contains(area))? as i64;
    let (count, groups) = (kernel.len() as i64, node.int("offset_group")?);
    let channels = (*depth as i64).checked_mul(node.int("group")?)?;
    let has_rank = |id| m.rank(id) == Some(count + 2);
    if !(1..=MAX_AXES).contains(&kernel.len()) || !has_rank(x) || !has_rank(offsets) {
        return None;
    }
    if groups < 1 || channels < 1 || channels % groups != 0 {
        return None;
    }
    let (sizes, result_sizes) = (m.extents(x)?, m.extents(offsets)?.split_off(2));
    let reshape = |id, middle: &[i64], last: &[ValueId]| {
        let middle: Vec<_> = middle.iter().map(|&size| m.int(size)).collect();
        m.reshape_to(id, &[&sizes[..1], &middle, last].concat())
    };
    let grouped = reshape(m.as_float(x), &[groups, channels / groups], &sizes[2..]);
    let image = taps::with_border(m, m.move_axis(grouped, 2, count + 2)?, 2..count + 2)?;
    let offsets = reshape(m.as_float(offsets), &[groups, area, count], &result_sizes);

    let whole = |size, further_axes| vec![Tap::whole(m.trailing(m.places(size), further_axes))];
    let mut axes = vec![whole(sizes[0], count + 2), whole(m.int(groups), count + 1)];
    let window = axes_of_kernel(node, &kernel.iter().map(|&side| side as i64).collect::<Vec<_>>());
    for index in 0..window.len() {
        let resting = resting_places(m, &window, index, result_sizes[index]);
        // The offset is split into whole and fraction by itself, which keeps its digits on a large image.
        let around = taps::around(m, m.pick(offsets, 3, index as i64), "linear")?;
        let inside = |tap: Tap| Tap {
            place: taps::inside_border(m, m.add(resting, tap.place), sizes[index + 2]),
            ..tap
        };
        axes.push(around.into_iter().map(inside).collect());
    }
    let mut samples = m.move_axis(taps::combine(m, image, &axes, Op::Add)?, count + 3, 2)?;
    if let Some(mask) = node.input(4) {
        samples = m.mul(samples, reshape(m.as_float(mask), &[groups, 1, area], &result_sizes));
    }

    let columns = reshape(m.cast(samples, dtype), &[channels.checked_mul(area)?], &result_sizes);
    let ones = vec![1; kernel.len()];
    let pointwise = m.reshape(weights, &[&[*filters as i64, *depth as i64 * area], &ones[..]].concat());
    let attributes = [("group", node.int("group")?.into()), ("kernel_shape", ones.into())];
    Some(m.op_with(Op::Conv, [columns, pointwise].into_iter().chain(node.input(3)), attributes))
}

/// Along one axis, where each place of each window lies before its offset is added.
fn resting_places(m: &Math, window: &[Axis], index: usize, result_size: ValueId) -> ValueId {
    let area_of = |axes: &[Axis]| axes.iter().map(|axis| axis.side).product::<i64>();
    let (axis, area, inner_area) = (&window[index], area_of(window), area_of(&window[index + 1..]));
    let within = (0..area).map(|place| (place / inner_area % axis.side * axis.dilation - axis.before).into());
    let within = m.constant(Tensor::from_ints(DType::I32, vec![area as usize], within));
    let starts = m.mul(m.places(result_size), axis.stride);
    m.add(m.trailing(within, window.len() as i64), m.trailing(starts, (window.len() - 1 - index) as i64))
}
