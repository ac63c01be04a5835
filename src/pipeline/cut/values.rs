//! The values that reach a part inside its model. A wrong result may not show on any others.

use std::path::Path;

use fs_err as fs;
use rustc_hash::FxHashMap;

use crate::data::{self, Dataset, SampleData};
use crate::diagnostic::{Error, Result};
use crate::graph::{Model, Tensor, ValueId};
use crate::passes::reference_for;
use crate::pipeline::samples::{Inputs, MAX_CHECKED};
use crate::profile::Profiles;

/// The tensors of `wanted` in each run of the model that gets that far.
pub fn reaching(
    wanted: &[ValueId],
    model: &Model,
    profiles: &Profiles,
    data: &SampleData,
) -> Result<Vec<Vec<Tensor>>> {
    let (inputs, dataset, reference) =
        (Inputs::of(model, profiles)?, Dataset::open(data)?, reference_for(model)?);
    let mut runs = vec![];
    for case in inputs.given_or_seeded(&dataset).take(MAX_CHECKED) {
        let mut seen = FxHashMap::default();
        reference.values(&case?.inputs, &mut |id, tensor| {
            seen.extend(wanted.contains(&id).then(|| (id, tensor.clone())))
        });
        runs.extend(wanted.iter().map(|id| seen.remove(id)).collect::<Option<Vec<_>>>());
    }
    Ok(runs)
}

/// One file for each run, in the place of those of the part before.
pub fn save(runs: &[Vec<Tensor>], names: &[String], folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).map_err(Error::output)?;
    }
    for (index, tensors) in runs.iter().enumerate() {
        let file = data::write_npz(&names.iter().cloned().zip(tensors.iter().cloned()).collect())?;
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(folder.join(format!("{index}.npz")), file))
            .map_err(Error::output)?;
    }
    Ok(())
}
