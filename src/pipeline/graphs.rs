//! Graphs in the store: a small ONNX file whose external data are blobs, named by their digests.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::deliver;
use super::report::Interface;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::Model;
use crate::onnx::{self, External, WEIGHT_BYTES};
use crate::passes::{Kept, Mixture};
use crate::store::{Digest, Store};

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
pub fn save(store: &Store, model: &Model) -> Result<(Digest, Vec<Digest>)> {
    let data = model.constants().into_iter().map(|(_, tensor)| tensor.data());
    store.put_all(&data.filter(|data| data.len() >= WEIGHT_BYTES).collect::<Vec<_>>())?;
    let mut blobs = vec![];
    let encoded = onnx::encode(model, &mut |weight| {
        blobs.push(store.digest(weight));
        Some(External { location: blobs.last()?.to_string(), offset: 0 })
    })?;
    let graph = store.put(&encoded.concat())?;
    blobs.push(graph);
    Ok((graph, blobs))
}

/// What `save` would give, with nothing stored.
pub fn digest(store: &Store, model: &Model) -> Result<Digest> {
    let encoded = onnx::encode(model, &mut |weight| {
        Some(External { location: store.digest(weight).to_string(), offset: 0 })
    })?;
    Ok(Digest::of(&encoded.concat()))
}

/// `None` if any part of the graph is missing or damaged.
pub fn load(store: &Store, graph: Digest) -> Option<Model> {
    let mut weight = |location: &str| {
        Digest::parse(location)
            .and_then(|digest| store.get(digest))
            .ok_or_else(|| Error::refused(Code::CacheDamaged, location))
    };
    onnx::decode(store.get(graph)?, &mut weight).ok()
}

/// Writes the prepared graph into the scratch folder, for a builder or another worker to read.
pub fn write_file(model: &Model, scratch: &Path) -> Result<PathBuf> {
    const FILE: &str = "prepared.onnx";
    const DATA: &str = "prepared.data";
    let (file, data) = onnx::encode_files(model, &Bytes::new(), DATA)?;
    data.iter().try_for_each(|data| deliver::write(scratch, DATA, &data.0))?;
    deliver::write(scratch, FILE, &file.0).map(|()| scratch.join(FILE))
}
