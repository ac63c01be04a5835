//! The inputs that a conversion runs its model on: the user's data, or else seeded ones.

use serde::{Serialize, Serializer};

use crate::data::{self, Case, Dataset, Sample};
use crate::diagnostic::{Result, join};
use crate::graph::Model;
use crate::profile::{Point, Profiles};
use crate::store::Digest;

/// More would take long, and the limits that they are held to leave room.
const MAX_MEASURED: usize = 16;

/// What stands for the data in a key: its digest, or null if there is none.
pub fn serialize_digest<S: Serializer>(dataset: &Dataset, serializer: S) -> Result<S::Ok, S::Error> {
    if dataset.files.is_empty() {
        return serializer.serialize_none();
    }
    let files: Vec<_> = dataset
        .files
        .iter()
        .map(|file| (file.path.file_name().map(|name| name.to_string_lossy()), Digest::of(&file.bytes)))
        .collect();
    Digest::of_value(&(files, &dataset.images)).serialize(serializer)
}

/// Visits all the data, or else an input at opt, min and max of each profile.
pub fn for_each(
    dataset: &Dataset,
    model: &Model,
    profiles: &Profiles,
    mut visit: impl FnMut(Case) -> Result<()>,
) -> Result<()> {
    let slots = slots(model, profiles)?;
    if !dataset.is_empty() {
        return dataset.cases(&slots, &outputs(model)).try_for_each(|case| visit(case?));
    }
    for (profile, own) in slots.iter().enumerate() {
        for point in [Point::Opt, Point::Min, Point::Max] {
            let inputs = data::seeded(own, point)?;
            let shapes =
                join(inputs.iter().map(|(_, tensor)| format!("[{}]", join(tensor.shape(), ", "))), " ");
            let which = if slots.len() > 1 { format!(" of profile {profile}") } else { String::new() };
            visit(Case {
                label: format!("seeded {point}{which} {shapes}"),
                inputs,
                expected: vec![],
                profile,
            })?;
        }
    }
    Ok(())
}

/// The first of the data, or else one input at opt. Empty if none can be made up.
pub fn to_measure(dataset: &Dataset, model: &Model, profiles: &Profiles) -> Result<Vec<Sample>> {
    if dataset.is_empty() {
        return Ok(data::slots(model, profiles, 0)
            .and_then(|slots| data::seeded(&slots, Point::Opt))
            .into_iter()
            .collect());
    }
    dataset
        .cases(&slots(model, profiles)?, &outputs(model))
        .take(MAX_MEASURED)
        .map(|case| Ok(case?.inputs))
        .collect()
}

fn slots(model: &Model, profiles: &Profiles) -> Result<Vec<Vec<data::Slot>>> {
    (0..profiles.each.len()).map(|index| data::slots(model, profiles, index)).collect()
}

fn outputs(model: &Model) -> Vec<&str> {
    model.graph.outputs.iter().map(|output| output.name.as_str()).collect()
}
