//! Says what has changed since an output was last built with this cache.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::backend::Backend;
use super::run::Run;
use super::{keys, samples};
use crate::store::Digest;

/// What goes into the keys, under the names that users know. A name with `--` has a value to show.
pub struct Ingredients {
    subject: Digest,
    values: BTreeMap<String, Value>,
}

impl Ingredients {
    pub fn of(run: &Run, pieces: &[Digest], backend: &Backend) -> Self {
        let job = run.job;
        let (builder, mut tidl) = (json!(job.builder), job.tidl.clone());
        (tidl.tools, tidl.python) = (None, None);
        let general = [
            ("the model", json!(Digest::of_value(&pieces))),
            ("kiln", json!(keys::SOURCES)),
            ("the shapes", json!(job.shapes.profiles)),
            ("the data", json!(samples::digest(&run.dataset))),
            ("the TIDL options", json!(tidl)),
            ("--target", json!(job.target)),
            ("--for", json!(job.prepare_for)),
            ("--range", json!(job.shapes.ranges)),
            ("--dtype", json!(job.shapes.dtypes)),
            ("--int64", json!(job.int64)),
            ("--io-type", json!(job.io_types)),
            ("--precision", json!(job.precision)),
            ("--keep-fp32", json!(job.keep_fp32)),
            ("--skip", json!(job.skip)),
        ];
        let options = builder
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (format!("--{name}"), value.clone()));
        let named =
            general.into_iter().chain(backend.ingredients()).map(|(name, value)| (name.to_owned(), value));
        let output = std::path::absolute(&job.output).unwrap_or_default();
        Self {
            subject: Digest::of_pieces(&[b"output ", output.as_os_str().as_encoded_bytes()]),
            values: named.chain(options).collect(),
        }
    }

    /// `None` if the output has not been built before.
    pub fn changes(&self, run: &Run) -> Option<Vec<String>> {
        let last: BTreeMap<String, Value> = run.store.note(self.subject)?;
        let names: BTreeSet<_> = last.keys().chain(self.values.keys()).collect();
        let change = |name: &String| {
            let [old, new] = [&last, &self.values].map(|values| values.get(name).unwrap_or(&Value::Null));
            let shown = |value: &Value| match value {
                Value::Null => "unset".into(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            let has_value = name.starts_with("--") || ["the toolchain", "the GPU"].contains(&name.as_str());
            (old != new).then(|| {
                if has_value {
                    format!("{name} changed from {} to {}", shown(old), shown(new))
                } else {
                    format!("{name} changed")
                }
            })
        };
        Some(names.into_iter().filter_map(change).collect())
    }

    pub fn save(&self, run: &Run) {
        run.store.set_note(self.subject, &self.values);
    }
}
