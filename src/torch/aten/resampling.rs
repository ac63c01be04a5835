//! Interpolation, and the shuffles that trade channels for resolution.

use super::Arguments;
use crate::analysis::Dim;
use crate::graph::{Attribute, DType, Op, Tensor, ValueId};
use crate::torch::machine::{Machine, Outcome, Value, require, unsupported};

operators! {
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d"
        "self output_size ..." => upsample,
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa"
        "self output_size align_corners ..." => upsample,
    "grid_sampler" "self grid interpolation_mode padding_mode align_corners=True" => grid_sample,
    "affine_grid_generator" "self size align_corners=True" => affine_grid,
    "pixel_shuffle" "self factor" => pixel_shuffle,
    "pixel_unshuffle" "self factor" => pixel_unshuffle,
    "channel_shuffle" "self groups" => channel_shuffle,
}

/// What becomes of one spatial axis.
struct Stretch {
    axis: i64,
    size: ValueId,
    /// Given in place of the size. It then also decides where the samples are.
    scale: Option<f64>,
}

fn upsample(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, sizes, mode) = (a.this()?, a.sizes("output_size")?, a.name);
    let scales = a.rest.iter().flat_map(|given| m.items(given).unwrap_or_else(|_| vec![given.clone()]));
    let scales: Vec<_> = scales
        .map(|scale| (scale != Value::None).then(|| m.known_float(&scale)).transpose())
        .collect::<Outcome<_>>()?;
    let stretch = |axis: i64| {
        let scale = scales.get(axis as usize - 2).copied().flatten();
        let size =
            sizes.get(axis as usize - 2).copied().or_else(|| Some(scaled_size(m, m.extent(x, axis), scale?)));
        let size = size.ok_or("neither a size nor a scale")?;
        let may_copy = (mode.contains("linear") || mode.ends_with("_aa")) && !a.flag("align_corners")?;
        let effective =
            |scale| if may_copy { effective_scale(m, m.extent(x, axis), scale) } else { Ok(scale) };
        Ok(Stretch { axis, size, scale: scale.map(effective).transpose()? })
    };
    let stretches: Vec<_> = (2..m.rank_of(x)?).map(stretch).collect::<Outcome<_>>()?;
    if mode.contains("nearest") {
        Ok(nearest(m, x, &stretches, mode.contains("exact")))
    } else {
        interpolate(m, a, x, &stretches, mode)
    }
}

fn scaled_size(m: &Machine, size: ValueId, scale: f64) -> ValueId {
    const DENOMINATOR: f64 = 64.0;
    match (
        m.known(size),
        (0..=DENOMINATOR.log2() as i32).map(|bits| 2f64.powi(bits)).find(|by| (scale * by).fract() == 0.0),
    ) {
        (Some(size), _) => m.int((size as f64 * scale) as i64),
        (_, Some(by)) => m.with(Op::Div, m.with(Op::Mul, size, scale * by), by),
        _ => m.cast(m.with(Op::Mul, m.cast(size, DType::F64), scale), DType::I64),
    }
}

/// The whole number that an axis is stretched by, on every run.
fn whole_factor(m: &Machine, x: ValueId, stretch: &Stretch) -> Option<f64> {
    let dim = |size| m.fact(size).dims()?.pop();
    let (from, to): (Dim, Dim) = (dim(m.extent(x, stretch.axis))?, dim(stretch.size)?);
    let factor = to.floor_div(&from).known().filter(|&factor| from.times(factor) == to)? as f64;
    Some(factor).filter(|&factor| stretch.scale.is_none_or(|scale| scale == factor))
}

fn resize_by(m: &Machine, x: ValueId, scales: Vec<f64>, attributes: Vec<(&str, Attribute)>) -> ValueId {
    let scales = m.constant(Tensor::from_floats(
        DType::F32,
        vec![scales.len() + 2],
        [1.0, 1.0].into_iter().chain(scales),
    ));
    m.node::<1>(Op::Resize, &[Some(x), None, Some(scales)], attributes)[0]
}

/// Resize rounds other than PyTorch where a sample falls on a border, so uneven factors are gathered.
fn nearest(m: &Machine, x: ValueId, stretches: &[Stretch], is_centred: bool) -> ValueId {
    if let Some(factors) = stretches.iter().map(|stretch| whole_factor(m, x, stretch)).collect() {
        let attributes = [
            ("mode", "nearest"),
            ("coordinate_transformation_mode", "asymmetric"),
            ("nearest_mode", "floor"),
        ];
        return resize_by(m, x, factors, attributes.map(|(name, word)| (name, word.into())).into());
    }
    stretches.iter().fold(x, |y, &Stretch { axis, size, scale }| {
        let (length, float) = (m.extent(x, axis), |x| m.cast(x, DType::F32));
        let ratio = m.div(float(length), float(size));
        let step = scale.map_or(ratio, |scale| {
            let step = m.number(DType::F32, scale.recip());
            if is_centred || stretches.len() == 1 {
                step
            } else {
                m.choose(ignores_scale(m, stretches, length, size), ratio, step)
            }
        });
        let centres = m.with(Op::Add, float(m.iota(size)), if is_centred { 0.5 } else { 0.0 });
        let sources = m.op(Op::Min, [m.cast(m.mul(centres, step), DType::I64), m.with(Op::Sub, length, 1.0)]);
        m.gather(y, axis, m.with(Op::Max, sources, 0.0))
    })
}

/// PyTorch's kernel for small images goes by the sizes alone where one is the other, or twice it.
fn ignores_scale(m: &Machine, all: &[Stretch], length: ValueId, size: ValueId) -> ValueId {
    const SMALL: f64 = 128.0;
    let sum = all.iter().fold(m.int(0), |sum, stretch| m.add(sum, stretch.size));
    let is_multiple =
        m.op(Op::Or, [length, m.add(length, length)].map(|multiple| m.op(Op::Equal, [size, multiple])));
    m.op(Op::And, [is_multiple, m.with(Op::LessOrEqual, sum, SMALL)])
}

/// PyTorch copies an axis whose size a scale leaves as it is. That happens up to some size.
fn effective_scale(m: &Machine, length: ValueId, scale: f64) -> Outcome<f64> {
    let (range, stays) = (m.fact(length).range, |size: i128| (size as f64 * scale).floor() == size as f64);
    match (stays(range.lo.value.max(1)), stays(range.hi.value)) {
        (true, true) => Ok(1.0),
        (false, _) => Ok(scale),
        (true, false) => unsupported(
            "a scale that leaves only the profile's smaller sizes as they are; give the size instead",
        ),
    }
}

fn interpolate(
    m: &Machine,
    a: &Arguments,
    x: ValueId,
    stretches: &[Stretch],
    mode: &str,
) -> Outcome<ValueId> {
    let (is_aligned, is_cubic) = (a.flag("align_corners")?, mode.contains("cubic"));
    let mut attributes = vec![
        ("mode", if is_cubic { "cubic" } else { "linear" }.into()),
        ("coordinate_transformation_mode", if is_aligned { "align_corners" } else { "half_pixel" }.into()),
    ];
    if mode.ends_with("_aa") {
        require(!is_aligned, "both antialias and align_corners")?;
        attributes.extend([
            ("antialias", 1.into()),
            ("exclude_outside", 1.into()),
            ("cubic_coeff_a", (-0.5).into()),
        ]);
    }
    let is_ratio_of_sizes = |stretch: &Stretch| {
        let exact =
            |scale| Some(m.known_size(x, stretch.axis)? as f64 * scale == m.known(stretch.size)? as f64);
        is_aligned || stretch.scale.is_none_or(|scale| exact(scale) == Some(true))
    };
    if stretches.iter().all(is_ratio_of_sizes) {
        let sizes: Vec<_> = [m.extent(x, 0), m.extent(x, 1)]
            .into_iter()
            .chain(stretches.iter().map(|stretch| stretch.size))
            .collect();
        return Ok(m.node::<1>(Op::Resize, &[Some(x), None, None, Some(m.vector(&sizes))], attributes)[0]);
    }
    match stretches
        .iter()
        .map(|stretch| stretch.scale.filter(|&scale| survives_float32(m, m.extent(x, stretch.axis), scale)))
        .collect()
    {
        Some(scales) => Ok(resize_by(m, x, scales, attributes)),
        None => unsupported("a scale that gives another size in FLOAT32; give the size instead"),
    }
}

/// Whether each size that the profile allows comes out the same from Resize.
fn survives_float32(m: &Machine, size: ValueId, scale: f64) -> bool {
    const MAX_SIZES: usize = 1 << 16;
    let (range, narrow) = (m.fact(size).range, scale as f32);
    let agrees = |size: i128| {
        [f64::from(narrow) * size as f64, (narrow * size as f32).into()]
            .iter()
            .all(|other| other.floor() == (scale * size as f64).floor())
    };
    (range.lo.value..=range.hi.value).take(MAX_SIZES).all(agrees)
}

fn grid_sample(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let word = |name, words: [&'static str; 3]| {
        Outcome::Ok(*words.get(a.int(name)? as usize).ok_or("an unknown mode")?)
    };
    let attributes = [
        ("mode", word("interpolation_mode", ["linear", "nearest", "cubic"])?.into()),
        ("padding_mode", word("padding_mode", ["zeros", "border", "reflection"])?.into()),
        ("align_corners", a.int("align_corners")?.into()),
    ];
    require(a.int("interpolation_mode")? != 2 || m.rank(a.this()?) == Some(4), "a cubic mode on volumes")?;
    Ok(m.op_with(Op::GridSample, [a.this()?, a.tensor("grid")?], attributes))
}

fn affine_grid(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (theta, sizes, is_aligned) = (a.this()?, a.sizes("size")?, a.flag("align_corners")?);
    let grid = sizes.get(2..).and_then(|sizes| m.affine_grid(theta, sizes, is_aligned));
    Ok(grid.ok_or("matrices that do not suit the size")?)
}

fn pixel_shuffle(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let attributes = [("blocksize", a.int("factor")?.into()), ("mode", "CRD".into())];
    super::convolutions::batched(m, a.this()?, 4, |x| {
        require(m.rank_of(x)? == 4, "more than one batch axis")
            .map(|()| m.op_with(Op::DepthToSpace, [x], attributes))
    })
}

fn pixel_unshuffle(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let factor = a.size("factor")?;
    super::convolutions::batched(m, a.this()?, 4, |x| {
        let [batch, channels, height, width] = m.extents(x)?[..] else {
            return unsupported("more than one batch axis");
        };
        let (height, width) = (m.div(height, factor), m.div(width, factor));
        let blocks = m.transpose(
            m.reshape_to(x, &[batch, channels, height, factor, width, factor]),
            &[0, 1, 3, 5, 2, 4],
        );
        Ok(m.reshape_to(blocks, &[batch, m.product(&[channels, factor, factor]), height, width]))
    })
}

fn channel_shuffle(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let order = m.transpose(m.reshape_to(m.iota(m.extent(x, 1)), &[a.size("groups")?, m.int(-1)]), &[1, 0]);
    Ok(m.gather(x, 1, m.reshape(order, &[-1])))
}
