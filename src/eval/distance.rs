//! How far one tensor is from another.

use std::fmt;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cast;
use crate::diagnostic::join;
use crate::graph::Tensor;
use crate::graph::buffers::GRAIN;

/// How far an output is from its reference. Only the fields for its kind are set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Distance {
    /// For floats, the norm of the difference over the norm of the reference.
    pub relative_error: Option<f64>,
    /// For floats, the cosine similarity.
    pub cosine: Option<f64>,
    /// For integers, the share that is equal.
    pub agreement: Option<f64>,
    /// Another shape, values that are finite on one side only, or a channel that is far off.
    pub mismatch: Option<String>,
}

/// Over pairs of an actual and a right float.
#[derive(Default)]
struct Sums {
    /// How many are NaN or infinite on one side only.
    unlike: usize,
    /// How many of the right ones are not NaN.
    numbers: usize,
    /// These three are sums of squares.
    difference: f64,
    own: f64,
    right: f64,
    product: f64,
}

impl Sums {
    fn of((actual, reference): (Tensor, Tensor)) -> Self {
        let mut sums = Self::default();
        for (a, b) in actual.floats().zip(reference.floats()).into_iter().flat_map(|(a, b)| a.zip(b)) {
            sums.numbers += usize::from(!b.is_nan());
            if a.is_finite() && b.is_finite() {
                sums.difference += (a - b) * (a - b);
                sums.own += a * a;
                sums.right += b * b;
                sums.product += a * b;
            } else if a != b && !(a.is_nan() && b.is_nan()) {
                sums.unlike += 1;
            }
        }
        sums
    }

    fn plus(self, other: Self) -> Self {
        Self {
            unlike: self.unlike + other.unlike,
            numbers: self.numbers + other.numbers,
            difference: self.difference + other.difference,
            own: self.own + other.own,
            right: self.right + other.right,
            product: self.product + other.product,
        }
    }
}

impl Distance {
    /// `None` if the reference is nothing but NaN, so that agreeing with it shows nothing.
    pub(crate) fn between(actual: &Tensor, reference: &Tensor) -> Option<Self> {
        let mismatch = |what: String| Some(Self { mismatch: Some(what), ..Self::default() });
        if actual.shape() != reference.shape() {
            return mismatch(format!(
                "its shape is [{}], not [{}]",
                join(actual.shape(), ", "),
                join(reference.shape(), ", ")
            ));
        }
        let is_same_kind = actual.dtype().is_float() == reference.dtype().is_float();
        let reference = if is_same_kind { reference.clone() } else { cast(reference, actual.dtype()) };
        if let Some((actual, reference)) = actual.ints().zip(reference.ints()) {
            let (count, differing) = (actual.len(), actual.zip(reference).filter(|(a, b)| a != b).count());
            return Some(Self {
                agreement: Some(1.0 - differing as f64 / count.max(1) as f64),
                ..Self::default()
            });
        }
        actual.floats().and(reference.floats()).map(drop)?;
        // Added up in order, so that the number of cores changes no bit.
        let blocks: Vec<_> = actual.blocks(GRAIN).zip(reference.blocks(GRAIN)).map(Sums::of).collect();
        let Sums { unlike, numbers, difference, own, right, product } =
            blocks.into_iter().fold(Sums::default(), Sums::plus);
        if unlike > 0 {
            return mismatch(format!("{unlike} of its values are NaN or infinite on one side only"));
        }
        if reference.len() > 0 && numbers == 0 {
            return None;
        }
        // Beside a reference of zeros, the error can only be absolute.
        let error = (difference / if right > 0.0 { right } else { 1.0 }).sqrt();
        let cosine = if own * right > 0.0 { product / (own * right).sqrt() } else { f64::from(own == right) };
        Some(Self {
            relative_error: Some(error.min(f64::MAX)),
            cosine: Some(cosine).filter(|c| c.is_finite()),
            ..Self::default()
        })
    }

    /// What a tolerance limits.
    pub(crate) fn size(&self) -> f64 {
        let size = self.relative_error.or(self.agreement.map(|share| 1.0 - share));
        size.filter(|_| self.mismatch.is_none()).unwrap_or(f64::INFINITY)
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.relative_error, self.agreement) {
            _ if let Some(mismatch) = &self.mismatch => f.write_str(mismatch),
            (Some(error), _) => {
                write!(f, "relative error {error:.1e}, cosine {:.6}", self.cosine.unwrap_or(f64::NAN))
            }
            (_, Some(share)) => write!(f, "{}% agree", (share * 1e5).floor() / 1e3),
            _ => Ok(()),
        }
    }
}
