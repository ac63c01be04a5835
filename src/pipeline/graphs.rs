//! Graphs in the store: a small ONNX file, whose external data are [recipes](super::recipes).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::deliver;
use super::recipes::Recipes;
use super::report::Interface;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Model, Tensor};
use crate::onnx::{self, External, WEIGHT_BYTES};
use crate::passes::{Kept, Mixture};
use crate::store::{Digest, Store};

/// The name of the prepared graph in the scratch folder.
pub const FILE: &str = "prepared.onnx";

/// The output of a graph stage.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prepared {
    pub graph: Digest,
    pub interface: Interface,
    pub kept: Kept,
    /// Kept here so that a cached build is judged without loading the graph.
    pub mixture: Mixture,
    /// How many nodes use each operator.
    pub operators: BTreeMap<String, usize>,
    /// How often each rule fired.
    pub rewrites: BTreeMap<String, usize>,
}

/// Returns the graph's digest, and all blobs that it consists of.
pub fn save(store: &Store, recipes: &Recipes, model: &Model) -> Result<(Digest, Vec<Digest>)> {
    let unexplained = weights(model).filter(|weight| recipes.of(store, weight).is_none());
    store.put_all(&unexplained.map(Tensor::data).collect::<Vec<_>>())?;
    let mut blobs = vec![];
    let encoded = onnx::encode(model, &mut |weight| {
        let recipe = recipes.of(store, weight)?;
        blobs.push(recipe.blob);
        Some(External { location: recipes.location(&recipe, weight), offset: 0 })
    })?;
    let graph = store.put(&encoded.concat())?;
    blobs.push(graph);
    Ok((graph, blobs))
}

/// `None` if any part of the graph is missing or damaged.
pub fn load(store: &Store, recipes: &Recipes, graph: Digest) -> Option<Model> {
    let mut weight = |location: &str| {
        recipes.follow(store, location).ok_or_else(|| Error::refused(Code::CacheDamaged, location))
    };
    onnx::decode(store.get(graph)?, &mut weight).ok()
}

/// The digest of a graph that names each weight by its content, however that was computed. Nothing is stored.
pub fn content_digest(store: &Store, model: &Model) -> Result<Digest> {
    store.digests(&weights(model).map(Tensor::data).collect::<Vec<_>>());
    let encoded = onnx::encode(model, &mut |weight| {
        Some(External { location: store.digest(weight.data()).to_string(), offset: 0 })
    })?;
    Ok(Digest::of_pieces(&encoded.0))
}

/// The same for the model that was saved as `graph`. Loading it need not give that model back to the byte.
pub fn content_digest_of_saved(store: &Store, recipes: &Recipes, graph: Digest) -> Option<Digest> {
    store.digests(&weights(&load(store, recipes, graph)?).map(Tensor::data).collect::<Vec<_>>());
    let mut by_content = |location: &str| Some(store.digest(&recipes.follow(store, location)?).to_string());
    Some(Digest::of_pieces(&onnx::relocate(store.get(graph)?, &mut by_content)?.0))
}

fn weights(model: &Model) -> impl Iterator<Item = &Tensor> {
    let constants = model.constants().into_iter().map(|(_, tensor)| tensor);
    constants.filter(|tensor| tensor.data().len() >= WEIGHT_BYTES)
}

/// Writes the prepared graph into the scratch folder, for a builder or another worker to read.
pub fn write_file(model: &Model, scratch: &Path) -> Result<PathBuf> {
    const DATA: &str = "prepared.data";
    let (file, data) = onnx::encode_files(model, &Bytes::new(), DATA)?;
    data.iter().try_for_each(|data| deliver::write(scratch, DATA, &data.0))?;
    deliver::write(scratch, FILE, &file.0).map(|()| scratch.join(FILE))
}
