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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::{derive, from_singles};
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
        let scaled = derive(root, Transform::Scale(factors)).unwrap().reshaped(vec![32, 96]).unwrap();
        derive(&derive(&scaled, Transform::Transpose(vec![1, 0])).unwrap(), Transform::Convert(DType::F16))
            .unwrap()
    }

    #[test]
    fn a_derived_weight_is_not_stored_and_comes_back_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let run_with = |root: &Tensor| {
            let store = Store::new(Some(folder.path()));
            store.borrow(std::slice::from_ref(root.data()));
            (store, Recipes::default())
        };
        let root = weight();
        let ((store, recipes), model) = (run_with(&root), model_with(derived(&root)));
        let (graph, blobs) = save(&store, &recipes, &model).unwrap();
        assert_eq!(blobs, [Digest::of(root.data()), graph]);

        let (store, recipes) = run_with(&weight());
        let loaded = load(&store, &recipes, graph).unwrap();
        assert!(loaded.constants()[0].1 == model.constants()[0].1);
        assert_eq!(save(&store, &recipes, &loaded).unwrap().1[0], blobs[0]);
        assert!(load(&Store::new(Some(folder.path())), &Recipes::default(), graph).is_none());
    }

    /// Engines in released caches are found by that digest.
    #[test]
    fn the_content_digest_is_that_of_the_graph_with_its_weights_stored() {
        let (store, recipes, root) = (Store::new(None), Recipes::default(), weight());
        store.borrow(std::slice::from_ref(root.data()));
        let with_recipe = save(&store, &recipes, &model_with(derived(&root))).unwrap().0;
        // Nothing lends this store the root.
        let stored = save(&Store::new(None), &Recipes::default(), &model_with(derived(&root))).unwrap().0;
        assert_ne!(with_recipe, stored);
        assert_eq!(content_digest_of_saved(&store, &recipes, with_recipe), Some(stored));
    }
}
