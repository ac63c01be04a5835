//! Graphs in the store: a small ONNX file, whose external data are [recipes](super::recipes).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::deliver;
use super::recipes::{Derived, Recipe};
use super::report::Interface;
use crate::diagnostic::Result;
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
pub fn save(store: &Store, model: &Model) -> Result<(Digest, Vec<Digest>)> {
    let without_recipe = weights(model).filter(|weight| Recipe::of(store, weight).is_none());
    store.put_all(&without_recipe.map(Tensor::data).collect::<Vec<_>>())?;
    let mut blobs = vec![];
    let encoded = onnx::encode(model, &mut |weight| {
        let recipe = Recipe::of(store, weight)?;
        blobs.push(recipe.blob);
        Some(External { location: recipe.location(), offset: 0 })
    })?;
    let graph = store.put(&encoded.concat())?;
    blobs.push(graph);
    Ok((graph, blobs))
}

/// `None` if any part of the graph is missing or damaged.
pub fn load(store: &Store, derived: &Derived, graph: Digest) -> Option<Model> {
    onnx::decode(store.get(graph)?, &|location, dtype, shape| derived.find(store, location, dtype, shape))
        .ok()
}

/// The digest of a graph that names each weight by its content, however that was computed. Nothing is stored.
pub fn content_digest(store: &Store, model: &Model) -> Result<Digest> {
    store.digests(&weights(model).map(Tensor::data).collect::<Vec<_>>());
    let encoded = onnx::encode(model, &mut |weight| {
        Some(External { location: store.digest(weight.data()).to_string(), offset: 0 })
    })?;
    Ok(Digest::of_pieces(encoded.stream()))
}

/// The same for the model that was saved as `graph`. Loading it need not give that model back to the byte.
pub fn content_digest_of_saved(store: &Store, derived: &Derived, graph: Digest) -> Option<Digest> {
    store.digests(&weights(&load(store, derived, graph)?).map(Tensor::data).collect::<Vec<_>>());
    let by_content = |location: &str, dtype, shape| {
        Some(store.digest(derived.find(store, location, dtype, shape)?.data()).to_string())
    };
    Some(Digest::of_pieces(onnx::relocate(store.get(graph)?, &by_content)?.stream()))
}

fn weights(model: &Model) -> impl Iterator<Item = &Tensor> {
    let constants = model.constants().into_iter().map(|(_, tensor)| tensor);
    constants.filter(|tensor| tensor.byte_length() >= WEIGHT_BYTES)
}

/// Writes the prepared graph into the scratch folder, for a builder or another worker to read.
pub fn write_file(model: &Model, scratch: &Path) -> Result<PathBuf> {
    const DATA: &str = "prepared.data";
    let (file, data) = onnx::encode_files(model, &Bytes::new(), DATA)?;
    data.iter().try_for_each(|data| deliver::write(scratch, DATA, data.stream()))?;
    deliver::write(scratch, FILE, file.stream()).map(|()| scratch.join(FILE))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::from_singles;
    use crate::graph::{DType, Transform, text};

    fn weight() -> Tensor {
        from_singles(&[64, 48], (0..64 * 48u16).map(f32::from).collect())
    }

    fn model_with(weight: Tensor) -> Model {
        let graph = "input x: float16[96]; const w = float16[1] {1}; y = MatMul(x, w); output y";
        let mut model = text::parse(graph).unwrap();
        let id = model.constants()[0].0;
        model.values[id].constant = Some(weight);
        model
    }

    fn derived(root: &Tensor) -> Tensor {
        let factors = (0..64).map(|row| (0.1 + f64::from(row) / 7.0).to_bits()).collect();
        let scaled = root.derive(Transform::Scale(factors)).unwrap().reshaped(vec![32, 96]).unwrap();
        scaled.derive(Transform::Transpose).unwrap().derive(Transform::Convert(DType::F16)).unwrap()
    }

    #[test]
    fn a_derived_weight_is_not_stored_and_comes_back_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let lending = |root: &Tensor| {
            let store = Store::new(Some(folder.path()));
            store.borrow(std::slice::from_ref(root.data()));
            store
        };
        let root = weight();
        let model = model_with(derived(&root));
        let (graph, blobs) = save(&lending(&root), &model).unwrap();
        assert_eq!(blobs, [Digest::of(root.data()), graph]);

        let store = lending(&weight());
        let loaded = load(&store, &Derived::default(), graph).unwrap();
        assert!(loaded.constants()[0].1 == model.constants()[0].1);
        assert_eq!(save(&store, &loaded).unwrap().1[0], blobs[0]);
        assert!(load(&Store::new(Some(folder.path())), &Derived::default(), graph).is_none());
    }

    /// Engines in released caches are found by that digest.
    #[test]
    fn the_content_digest_is_that_of_the_graph_with_its_weights_stored() {
        let (store, root) = (Store::new(None), weight());
        store.borrow(std::slice::from_ref(root.data()));
        let with_recipe = save(&store, &model_with(derived(&root))).unwrap().0;
        // Nothing lends this store the root.
        let stored = save(&Store::new(None), &model_with(derived(&root))).unwrap().0;
        assert_ne!(with_recipe, stored);
        assert_eq!(content_digest_of_saved(&store, &Derived::default(), with_recipe), Some(stored));
    }
}
