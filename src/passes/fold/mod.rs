//! Computes ahead of time what does not depend on the inputs, and removes what is not needed.

mod batch_norm;
mod dead;
mod duplicates;
mod evaluation;
mod interface;
mod rules;
mod sequences;
#[cfg(test)]
mod tests;
mod walk;

pub use dead::remove_dead;

use super::verify_after;
use crate::graph::Model;
use crate::profile::Envelope;
use evaluation::Reach;

pub fn fold(model: &mut Model, envelope: &Envelope) {
    clean_up(model, envelope);
    batch_norm::fuse_into_conv(model);
    verify_after("fusing BatchNormalization", model);
}

/// Folds constants and shape arithmetic, and drops dead and duplicate nodes.
pub fn clean_up(model: &mut Model, envelope: &Envelope) {
    simplify(model, envelope, Reach::Everything);
}

/// Like [`clean_up`], but leaves floats alone unless integers or FLOAT64 are involved.
pub fn settle_integers(model: &mut Model, envelope: &Envelope) {
    let reach = Reach::integers(model);
    simplify(model, envelope, reach);
}

fn simplify(model: &mut Model, envelope: &Envelope, reach: Reach) {
    remove_dead(model);
    walk::simplify(model, envelope, reach);
    remove_dead(model);
    verify_after("simplifying", model);
}
