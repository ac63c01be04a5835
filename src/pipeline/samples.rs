//! The inputs that a conversion runs its model on: the user's data, or else seeded ones.

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use crate::data::{self, Case, Dataset, Sample};
use crate::diagnostic::{Result, join};
use crate::graph::Model;
use crate::profile::{Point, Profiles};
use crate::store::Digest;

/// More would take long, and the limits that they are held to leave room.
const MAX_MEASURED: usize = 16;
/// How many runs of the data the unasked check takes, beside its seeded ones.
pub const MAX_CHECKED: usize = 3;

/// What stands for the data in a key: its digest, or null if there is none.
pub fn serialize_digest<S: Serializer>(dataset: &Dataset, serializer: S) -> Result<S::Ok, S::Error> {
    if dataset.files.is_empty() {
        let digests = |example: &Sample| {
            example.iter().map(|(_, tensor)| Digest::of(tensor.data())).collect::<Vec<_>>()
        };
        return dataset
            .example
            .as_ref()
            .map(|example| Digest::of_value(&digests(example)))
            .serialize(serializer);
    }
    let files: Vec<_> = dataset
        .files
        .par_iter()
        .map(|file| (file.path.file_name().map(|name| name.to_string_lossy()), Digest::of(&file.bytes)))
        .collect();
    Digest::of_value(&(files, &dataset.images)).serialize(serializer)
}

/// What a model takes under each profile.
pub struct Inputs<'a> {
    slots: Vec<Vec<data::Slot>>,
    outputs: Vec<&'a str>,
}

impl<'a> Inputs<'a> {
    pub fn of(model: &'a Model, profiles: &Profiles) -> Result<Self> {
        let slots = (0..profiles.each.len())
            .map(|index| data::slots(model, profiles, index))
            .collect::<Result<_>>()?;
        Ok(Self { slots, outputs: model.graph.outputs.iter().map(|output| output.name.as_str()).collect() })
    }

    pub fn given(&'a self, dataset: &'a Dataset) -> impl Iterator<Item = Result<Case>> {
        let example = dataset.is_empty().then(|| dataset.example_case(&self.slots)).flatten();
        example.into_iter().map(Ok).chain(dataset.cases(&self.slots, &self.outputs))
    }

    /// An input at opt, min and max of each profile.
    pub fn seeded(&self) -> impl Iterator<Item = Result<Case>> {
        let case = move |profile: usize, point| {
            let inputs = data::seeded(&self.slots[profile], point)?;
            let shapes =
                join(inputs.iter().map(|(_, tensor)| format!("[{}]", join(tensor.shape(), ", "))), " ");
            let which = if self.slots.len() > 1 { format!(" of profile {profile}") } else { String::new() };
            Ok(Case { label: format!("seeded {point}{which} {shapes}"), inputs, expected: vec![], profile })
        };
        (0..self.slots.len()).flat_map(move |profile| {
            [Point::Opt, Point::Min, Point::Max].into_iter().map(move |point| case(profile, point))
        })
    }

    pub fn given_or_seeded(&'a self, dataset: &'a Dataset) -> impl Iterator<Item = Result<Case>> {
        self.given(dataset).chain(dataset.is_empty().then(|| self.seeded()).into_iter().flatten())
    }
}

/// The first of the data, or else the model's example and one input at opt. Empty if none can be made up.
pub fn to_measure(dataset: &Dataset, model: &Model, profiles: &Profiles) -> Result<Vec<Sample>> {
    let inputs = Inputs::of(model, profiles);
    if dataset.is_empty() {
        return Ok(inputs
            .iter()
            .flat_map(|inputs| inputs.given(dataset).chain(inputs.seeded().take(1)).flatten())
            .map(|case| case.inputs)
            .collect());
    }
    inputs?.given(dataset).take(MAX_MEASURED).map(|case| Ok(case?.inputs)).collect()
}
