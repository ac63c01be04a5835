//! How far one tensor is from another.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::cast;
use crate::diagnostic::join;

use crate::graph::Tensor;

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
        let pairs = actual.floats()?.zip(reference.floats()?);
        let is_unlike =
            |&(a, b): &(f64, f64)| !(a.is_finite() && b.is_finite() || a == b || a.is_nan() && b.is_nan());
        if let count @ 1.. = pairs.clone().filter(is_unlike).count() {
            return mismatch(format!("{count} of its values are NaN or infinite on one side only"));
        }
        if reference.len() > 0 && pairs.clone().all(|(_, b)| b.is_nan()) {
            return None;
        }
        let terms =
            pairs.filter(|(_, b)| b.is_finite()).map(|(a, b)| [(a - b) * (a - b), a * a, b * b, a * b]);
        let [difference, own, right, product] =
            terms.fold([0.0; 4], |sums, terms| [0, 1, 2, 3].map(|at| sums[at] + terms[at]));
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
