//! Changes to a model's inputs and outputs that the user asks for. They come before all other passes.

mod cut;
mod pixels;
mod rename;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::verify_after;
use crate::analysis::check_profiles;
use crate::data::Preprocessing;
use crate::diagnostic::{Result, Warning};
use crate::graph::Model;
use crate::profile::{self, Profiles, Shapes};

/// What the `edit` stage does to a model. Tensors go by their names in the model as given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edits {
    /// The tensors that become inputs. The model's own inputs stay if an output still depends on them.
    pub inputs: Vec<String>,
    /// The tensors that become the outputs. Default: the model's own.
    pub outputs: Vec<String>,
    /// The new names of inputs and outputs, by their old ones.
    pub renames: BTreeMap<String, String>,
    /// The image input takes RGB pixels as `uint8` `[N, H, W, C]`, and the graph does the job's [`Preprocessing`].
    pub preprocess: bool,
}

impl Edits {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn new_name(&self, name: &str) -> String {
        self.renames.get(name).map_or(name, String::as_str).into()
    }

    pub(crate) fn old_name(&self, name: &str) -> String {
        self.renames.iter().find(|(_, new)| *new == name).map_or(name, |(old, _)| old).into()
    }
}

/// Gives the profiles of the edited model. `shapes` uses the old names.
pub fn edit(
    model: &mut Model,
    edits: &Edits,
    images: &Preprocessing,
    shapes: &Shapes,
    must_be_complete: bool,
    warnings: &mut Vec<Warning>,
) -> Result<Profiles> {
    let shapes = cut::cut(model, edits, shapes)?;
    let mut profiles = profile::bind(model, &shapes, must_be_complete, warnings)?;
    if edits.preprocess {
        pixels::take_pixels(model, &mut profiles, images)?;
    }
    rename::rename(model, &mut profiles, edits)?;
    verify_after("editing", model);
    check_profiles(model, &profiles).map(|()| profiles)
}
