//! Shape profiles and value ranges: as typed, as bound to a model, and as the passes see them.

mod bind;
mod dimensions;
mod spec;
mod sum;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use bind::{bind, flag_for_axis};
pub use spec::{ProfileSpec, Shapes};

use crate::diagnostic::join;

/// One of the three sizes that a profile gives a dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// The smallest.
    Min,
    /// The one that the engine is tuned for.
    Opt,
    /// The largest.
    Max,
}

impl Point {
    pub(crate) const ALL: [Self; 3] = [Self::Min, Self::Opt, Self::Max];
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["min", "opt", "max"][*self as usize])
    }
}

/// A number at each [`Point`].
pub type Triple = [i64; 3];

/// The profiles of a conversion, checked against the model's inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profiles {
    /// Each profile has an entry for every input, in the model's order.
    pub each: Vec<Vec<InputProfile>>,
    pub ranges: BTreeMap<String, (i64, i64)>,
    /// Where the seeded values of float inputs lie. No pass relies on these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub float_ranges: BTreeMap<String, (f64, f64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputProfile {
    pub name: String,
    /// The model leaves its shape open, or uses its values as a shape.
    pub is_dynamic: bool,
    /// `None` for an unknown rank, and `None` within for an axis without bounds.
    pub axes: Option<Vec<Option<Triple>>>,
    /// The elements of an input that is used as a shape.
    pub values: Option<Vec<Triple>>,
}

/// What the passes may assume about any run, whichever profile it uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Envelope {
    pub inputs: BTreeMap<String, InputEnvelope>,
    pub ranges: BTreeMap<String, (i64, i64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InputEnvelope {
    pub axes: Option<Vec<Option<(i64, i64)>>>,
    pub values: Option<Vec<(i64, i64)>>,
}

impl Profiles {
    pub fn envelope(&self) -> Envelope {
        let mut each = (0..self.each.len()).map(|index| self.between(index, Point::Min, Point::Max));
        let mut all = each.next().unwrap_or_default();
        for envelope in each {
            all.inputs.values_mut().zip(envelope.inputs.values()).for_each(|(all, input)| all.widen(input));
        }
        all
    }

    /// The greatest first dimension of the first input, in one profile.
    pub fn max_batch(&self, index: usize) -> Option<i64> {
        Some((*self.each[index].first()?.axes.as_ref()?.first()?)?[Point::Max as usize])
    }

    /// The envelope of a single run, at one point of one profile.
    pub fn at(&self, index: usize, point: Point) -> Envelope {
        self.between(index, point, point)
    }

    fn between(&self, index: usize, lo: Point, hi: Point) -> Envelope {
        let pick = |triple: Triple| (triple[lo as usize], triple[hi as usize]);
        let input = |input: &InputProfile| {
            let axes = input.axes.as_ref().map(|axes| axes.iter().map(|axis| axis.map(pick)).collect());
            let values = input.values.as_ref().map(|values| values.iter().copied().map(pick).collect());
            (input.name.clone(), InputEnvelope { axes, values })
        };
        Envelope { inputs: self.each[index].iter().map(input).collect(), ranges: self.ranges.clone() }
    }
}

impl Envelope {
    /// Without the ranges of intermediate tensors, whose names do not outlive a pass.
    pub fn of_inputs_only(mut self) -> Self {
        self.ranges.retain(|name, _| self.inputs.contains_key(name));
        self
    }
}

impl InputEnvelope {
    fn widen(&mut self, other: &Self) {
        fn pairwise<T: Copy>(
            a: &Option<Vec<T>>,
            b: &Option<Vec<T>>,
            f: impl Fn(T, T) -> T,
        ) -> Option<Vec<T>> {
            let (a, b) = a.as_ref().zip(b.as_ref()).filter(|(a, b)| a.len() == b.len())?;
            Some(a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect())
        }
        let hull = |a: (i64, i64), b: (i64, i64)| (a.0.min(b.0), a.1.max(b.1));
        self.axes = pairwise(&self.axes, &other.axes, |a, b| Some(hull(a?, b?)));
        self.values = pairwise(&self.values, &other.values, hull);
    }
}

impl InputProfile {
    /// The input at a point, as in "1x30". `None` if the profile says nothing about it.
    pub fn describe(&self, point: Point) -> Option<String> {
        if let Some(values) = &self.values {
            return Some(format!("[{}]", join(values.iter().map(|value| value[point as usize]), ", ")));
        }
        let axes = self.axes.as_ref().filter(|axes| axes.iter().all(Option::is_some))?;
        Some(join(axes.iter().flatten().map(|axis| axis[point as usize]), "x"))
    }
}
