//! Seeded inputs for an engine, whose model is not at hand. Its manifest has the shapes and ranges.

use serde_json::Value;

use crate::data::{self, Sample, Slot};
use crate::diagnostic::{Code, Error, Result};
use crate::graph::DType;
use crate::profile::Point;

/// `bindings` has each input with its type and shape. `manifest` is null if there is none.
pub fn inputs(bindings: &[(String, DType, Vec<i64>)], manifest: &Value, profile: usize) -> Result<Sample> {
    let slot = |(name, dtype, shape): &(String, DType, Vec<i64>)| {
        let opt: Option<Vec<i64>> =
            serde_json::from_value(manifest["profiles"][profile][name]["opt"].clone()).ok();
        let mut listed = manifest["inputs"].as_array().into_iter().flatten();
        let has_values = listed.any(|input| input["name"] == *name && input["is_shape_tensor"] == true);
        let sizes =
            opt.as_ref().filter(|_| !has_values).unwrap_or(shape).iter().map(|&size| size.try_into().ok());
        let shape: Vec<usize> = sizes.collect::<Option<_>>().ok_or_else(|| {
            Error::refused(
                Code::MissingBounds,
                format!("`{name}` is dynamic, and no manifest has its shape in profile {profile}"),
            )
            .hint("keep the engine's .json beside it, or give --data")
        })?;
        let range = |key: &str| manifest[key][name].clone();
        Ok(Slot {
            name: name.clone(),
            dtype: *dtype,
            sizes: shape.iter().map(|&size| size..=size).collect(),
            shapes: [shape.clone(), shape.clone(), shape],
            range: serde_json::from_value(range("ranges")).ok(),
            float_range: serde_json::from_value(range("float_ranges"))
                .or_else(|_| serde_json::from_value(range("ranges")))
                .ok(),
            values: opt
                .filter(|_| has_values)
                .map(|values| values.into_iter().map(|value| [value; 3]).collect()),
        })
    };
    data::seeded(&bindings.iter().map(slot).collect::<Result<Vec<_>>>()?, Point::Opt)
}
