//! What a model's inputs take under a profile, and seeded values for them.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::Sample;
use crate::diagnostic::{Code, Error, Result, join};
use crate::graph::{DType, Extent, Model, Tensor, Type};
use crate::profile::{Point, Profiles, Triple};

/// The size to try for a dimension without bounds, unless it is the first of several.
const GUESSED_SIZE: usize = 64;

pub struct Slot {
    pub name: String,
    pub dtype: DType,
    /// The sizes that each axis may have.
    pub sizes: Vec<RangeInclusive<usize>>,
    /// The shape at each [`Point`].
    pub shapes: [Vec<usize>; 3],
    pub range: Option<(i64, i64)>,
    pub float_range: Option<(f64, f64)>,
    /// The elements of an input that is used as a shape.
    pub values: Option<Vec<Triple>>,
}

/// The inputs under one of the profiles.
pub fn slots(model: &Model, profiles: &Profiles, index: usize) -> Result<Vec<Slot>> {
    let mut guesses = FxHashMap::default();
    let slot = |((_, input), bound): ((_, &crate::graph::Value), &crate::profile::InputProfile)| {
        let (name, declared) = (input.name.clone(), input.declared.as_ref());
        let dtype = declared.and_then(Type::dtype).filter(|dtype| dtype.is_float() || dtype.is_integer());
        let Some((dtype, axes)) = dtype.zip(bound.axes.as_ref()) else {
            return Err(Error::refused(
                Code::UnsupportedInterface,
                format!("`{name}` is not a tensor of numbers with a known rank"),
            ));
        };
        let mut triple = |(axis, bounds): (usize, &Option<Triple>)| {
            let guess = if axis == 0 && axes.len() > 1 { 1 } else { GUESSED_SIZE };
            match (bounds, declared.and_then(Type::shape).map(|extents| &extents[axis])) {
                (Some(triple), _) => triple.map(|size| size as usize),
                (None, Some(Extent::Named(name))) => [*guesses.entry(name.clone()).or_insert(guess); 3],
                (None, _) => [guess; 3],
            }
        };
        let triples: Vec<_> = axes.iter().enumerate().map(&mut triple).collect();
        let sizes =
            |axis: &Option<Triple>| axis.map_or(0..=usize::MAX, |[lo, _, hi]| lo as usize..=hi as usize);
        Ok(Slot {
            dtype,
            sizes: axes.iter().map(sizes).collect(),
            shapes: [0, 1, 2].map(|point| triples.iter().map(|triple| triple[point]).collect()),
            range: profiles.ranges.get(&name).copied(),
            float_range: profiles.float_ranges.get(&name).copied(),
            values: bound.values.clone(),
            name,
        })
    };
    model.inputs().zip(&profiles.each[index]).map(slot).collect()
}

/// The same on every machine. Values are uniform in their range, or else in 0..1.
pub fn seeded(slots: &[Slot], point: Point) -> Result<Sample> {
    const MAX_ELEMENTS: usize = 1 << 28;
    let mut random = fastrand::Rng::with_seed(point as u64);
    let tensor = |slot: &Slot| {
        let (dtype, shape) = (slot.dtype, slot.shapes[point as usize].clone());
        let count = Tensor::count(&shape).filter(|&count| count <= MAX_ELEMENTS).ok_or_else(|| {
            Error::refused(
                Code::ModelTooLarge,
                format!("`{}` is too large to make up as {}", slot.name, join(&shape, "x")),
            )
        })?;
        let (row, (lo, hi)) = (shape.last().copied().unwrap_or(1), slot.range.unwrap_or((0, 1)));
        // Starting each row with the greatest value tries that bound, and leaves no mask empty.
        let integer = |index| if index % row == 0 { hi } else { random.i64(lo..=hi) }.into();
        let tensor = match &slot.values {
            Some(values) => {
                Tensor::from_ints(dtype, shape, values.iter().map(|at| at[point as usize].into()))
            }
            None if dtype.is_integer() => Tensor::from_ints(dtype, shape, (0..count).map(integer)),
            None => {
                let (lo, hi) = slot.float_range.unwrap_or((0.0, 1.0));
                Tensor::from_floats(
                    dtype,
                    shape,
                    (0..count).map(|_| lo + (hi - lo) * f64::from(random.f32())),
                )
            }
        };
        Ok((slot.name.clone(), tensor))
    };
    slots.iter().map(tensor).collect()
}

impl Slot {
    pub fn takes(&self, shape: &[usize]) -> bool {
        shape.len() == self.sizes.len()
            && self.sizes.iter().zip(shape).all(|(sizes, size)| sizes.contains(size))
    }

    /// As in `[1..4, 3, 224, 224]`.
    pub fn describe(&self) -> String {
        let axis = |sizes: &RangeInclusive<usize>| match (*sizes.start(), *sizes.end()) {
            (_, usize::MAX) => "?".into(),
            (lo, hi) if lo == hi => lo.to_string(),
            (lo, hi) => format!("{lo}..{hi}"),
        };
        format!("[{}]", join(self.sizes.iter().map(axis), ", "))
    }
}
