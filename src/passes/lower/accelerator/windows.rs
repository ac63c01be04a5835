//! Pools, reductions and Resize.

use super::{as_result, shape};
use crate::graph::{DType, Node, Op, Tensor};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// The most elements of a plane that the accelerator averages at once.
const MAX_POOLED: i64 = 1024;
/// A longer vector would make the model grow with the size of its input.
const MAX_SUMMED: i64 = 1 << 16;

/// Each 3x3 pool widens the window by 2. Those that pad come first, and the last one strides.
pub fn large_max_pool(b: &Context, node: &Node) -> Option<Rewrite> {
    let &[side @ (5..), width] = node.ints("kernel_shape")? else {
        return None;
    };
    let (steps, pads) = (side / 2, node.ints("pads").unwrap_or(&[0; 4]));
    let is_plain = node.results().count() == 1
        && !node.flag("ceil_mode")
        && node.string("auto_pad") == Some("NOTSET")
        && node.ints("dilations").is_none_or(|dilations| dilations == [1, 1]);
    if !is_plain || side != width || side % 2 == 0 || pads.iter().any(|&pad| pad > steps) {
        return None;
    }
    let pool = |x, step| {
        let pads: Vec<_> = pads.iter().map(|&pad| i64::from(step < pad)).collect();
        let strides = node.ints("strides").filter(|_| step == steps - 1).unwrap_or(&[1, 1]);
        b.op_with(
            Op::MaxPool,
            [x],
            [("kernel_shape", vec![3, 3].into()), ("pads", pads.into()), ("strides", strides.into())],
        )
    };
    Some((0..steps).fold(node.input(0)?, pool).into())
}

/// A mean over a small plane is a pool. Any other over neighbouring axes is a product with a vector.
pub fn mean_or_sum(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0).filter(|&x| b.fact(x).is(DType::F32))?;
    let given = match node.op {
        Op::GlobalAveragePool => (2..b.rank(x)?).collect(),
        _ => b.fact(node.input(1)?).ints()?,
    };
    let sizes = shape(b, x)?;
    let mut axes: Vec<_> =
        given.into_iter().map(|axis| axis_index(axis, sizes.len())).collect::<Option<_>>()?;
    axes.sort_unstable();
    let (first, end) = (*axes.first()?, axes.last()? + 1);
    let [outer, count, inner] =
        [0..first, first..end, end..sizes.len()].map(|part| sizes[part].iter().product::<i64>());
    let is_small_plane = sizes.len() == 4 && axes == [2, 3] && count <= MAX_POOLED;
    let weight = match node.op {
        _ if axes.len() != end - first || count > MAX_SUMMED => return None,
        Op::GlobalAveragePool if is_small_plane => return None,
        Op::ReduceMean if is_small_plane => return as_result(b, node, b.op(Op::GlobalAveragePool, [x])),
        Op::ReduceSum => 1.0,
        _ => 1.0 / count as f64,
    };
    let rows = match inner {
        1 => b.reshape(x, &[1, outer, count]),
        _ => b.transpose(b.reshape(x, &[outer, count, inner]), &[0, 2, 1]),
    };
    let column = Tensor::from_floats(DType::F32, vec![count as usize, 1], (0..count).map(|_| weight));
    as_result(b, node, b.op(Op::MatMul, [rows, b.constant(column)]))
}

/// Only for whole factors, where no runtime can round the size or a coordinate another way.
pub fn resize_by_scales(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_plain = node.input(3).is_some()
        && !["axes", "keep_aspect_ratio_policy"].iter().any(|name| node.attributes.contains_key(*name))
        && node.string("coordinate_transformation_mode") != Some("tf_crop_and_resize");
    let (from, to) = (shape(b, node.input(0).filter(|_| is_plain)?)?, shape(b, node.output(0)?)?);
    let factors = from.iter().zip(to).map(|(from, to)| (to % from == 0).then_some((to / from) as f64));
    let scales = Tensor::from_floats(DType::F32, vec![from.len()], factors.collect::<Option<Vec<_>>>()?);
    Some(Rewrite::Node(Node {
        inputs: vec![node.input(0), node.input(1), Some(b.constant(scales))],
        ..node.clone()
    }))
}
