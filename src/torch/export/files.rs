//! The records of a `.pt2` archive, in its three layouts: up to PyTorch 2.7, in 2.8, and since.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::program::{Payload, Payloads, Program, Recorded};
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::Tensor;
use crate::torch::archive::{Archive, Item, Pickle, Saved, View};

const SCHEMAS: std::ops::RangeInclusive<u32> = 5..=8;
const FLAT_PROGRAM: &str = "serialized_exported_program.json";
/// A node takes about 2 KB, mostly of text that is skipped.
const MAX_PROGRAM_BYTES: usize = 512 << 20;

pub struct Files<'a> {
    archive: &'a Archive,
    /// The model's name. `None` in the flat layout.
    model: Option<&'a str>,
}

/// Each with its values, or with what it is instead. One that the graph does not use may be anything.
pub type Weights = FxHashMap<String, Result<Saved, String>>;

const NO_VALUES: &str = "has no values: the model was exported with fake or meta tensors";

impl<'a> Files<'a> {
    pub fn of(archive: &'a Archive) -> Result<Self> {
        if archive.has(FLAT_PROGRAM) {
            return Ok(Self { archive, model: None });
        }
        let mut models: Vec<_> =
            archive.names().filter_map(|name| name.strip_prefix("models/")?.strip_suffix(".json")).collect();
        models.sort_unstable();
        match models[..] {
            [model] => Ok(Self { archive, model: Some(model) }),
            [] => Err(Error::refused(
                Code::UnknownFormat,
                "the .pt2 archive has no graph, as is usual for AOTInductor's",
            )
            .hint("save the exported program itself, with torch.export.save")),
            _ => Err(Error::refused(
                Code::UnsupportedInterface,
                format!("the .pt2 archive has several models: {}", name_list(models)),
            )
            .hint("save each with torch.export.save")),
        }
    }

    pub fn program(&self) -> Result<Program> {
        self.archive.require_little_endian()?;
        let name = self.model.map_or(FLAT_PROGRAM.into(), |model| format!("models/{model}.json"));
        let bytes = self.archive.record_up_to(&name, MAX_PROGRAM_BYTES).map_err(malformed)?;
        let json = quote_bare_words(&bytes);
        // Another schema may not even parse, and its number says more than that would.
        let major = schema_of(&json).map_err(|cause| malformed(format!("`{name}`: {cause}")))?;
        if !SCHEMAS.contains(&major) {
            let (oldest, newest) = SCHEMAS.into_inner();
            let message = format!("the .pt2 archive has schema {major}; kiln reads {oldest} to {newest}");
            return Err(Error::refused(Code::UnsupportedVersion, message)
                .hint("export the model with PyTorch 2.3 to 2.16"));
        }
        serde_json::from_slice(&json).map_err(|cause| malformed(format!("`{name}`: {cause}")))
    }

    pub fn weights(&self) -> Result<Weights> {
        let mut all = Weights::default();
        for (folder, flat) in
            [("weights", "serialized_state_dict.pt"), ("constants", "serialized_constants.pt")]
        {
            let found = match self.model {
                None => self.pickled(flat),
                Some(model) if self.archive.has(&format!("data/{folder}/{model}.pt")) => {
                    self.pickled(&format!("data/{folder}/{model}.pt"))
                }
                Some(model) => self.raw(folder, model),
            };
            all.extend(found.map_err(malformed)?);
        }
        Ok(all)
    }

    /// The tensors among the example's arguments, in the order of the graph's inputs.
    pub fn example(&self) -> Option<Vec<Tensor>> {
        let name = self
            .model
            .map_or("serialized_example_inputs.pt".into(), |model| format!("data/sample_inputs/{model}.pt"));
        let (pickle, root) = self.archive.saved_object(&name).ok()?;
        let (mut tensors, mut pending) = (vec![], vec![root]);
        // What a pickle shares may be met without end.
        for _ in 0..=2 * pickle.items.len() {
            let Some(id) = pending.pop() else { return Some(tensors) };
            match &pickle.items[id] {
                Item::Tensor(saved) => tensors.push(saved.tensor.clone()),
                Item::Tuple(items) | Item::List(items) => pending.extend(items.iter().rev()),
                Item::Dict(entries) => pending.extend(entries.iter().rev().map(|(_, value)| value)),
                _ => {}
            }
        }
        None
    }

    fn pickled(&self, name: &str) -> Result<Weights, String> {
        if self.archive.record(name)?.is_empty() {
            return Ok(Weights::default());
        }
        let (pickle, root) = self.archive.saved_object(name)?;
        let Item::Dict(entries) = &pickle.items[root] else { return Err(format!("`{name}` is no dict")) };
        let entry =
            |&(key, value): &(usize, usize)| Some((pickle.text(key)?.into(), tensor_in(&pickle, value)));
        Ok(entries.iter().filter_map(entry).collect())
    }

    fn raw(&self, folder: &str, model: &str) -> Result<Weights, String> {
        let name = format!("data/{folder}/{model}_{folder}_config.json");
        let payloads: Payloads =
            serde_json::from_slice(&self.archive.record_up_to(&name, MAX_PROGRAM_BYTES)?)
                .map_err(|cause| format!("`{name}`: {cause}"))?;
        Ok(payloads.config.into_iter().map(|(name, payload)| (name, self.load(folder, &payload))).collect())
    }

    fn load(&self, folder: &str, payload: &Payload) -> Result<Saved, String> {
        let meta = payload.tensor_meta.as_ref().filter(|_| !payload.use_pickle);
        let meta = meta.ok_or("is a pickled object, such as a subclass of Tensor")?;
        let number = |size: &Recorded| size.example().and_then(|size| size.try_into().ok());
        let numbers = |sizes: &[Recorded]| sizes.iter().map(number).collect::<Option<Vec<usize>>>();
        let ((shape, strides), offset) = (numbers(&meta.sizes).zip(numbers(&meta.strides)))
            .zip(number(&meta.storage_offset))
            .ok_or("has a size that is no count")?;
        let dtype = meta.dtype.real().or(meta.dtype.parts()).ok_or("is of a type that kiln does not read")?;
        let view =
            View { dtype, key: format!("data/{folder}/{}", payload.path_name), offset, shape, strides };
        let view = if meta.dtype.parts().is_some() { view.of_pairs() } else { view };
        let storage = self.archive.record(&view.key).map_err(|cause| format!("is missing: {cause}"))?;
        if storage.is_empty() && !view.shape.contains(&0) {
            return Err(NO_VALUES.into());
        }
        self.archive.load(&view, &storage).map_err(|cause| format!("cannot be read: {cause}"))
    }
}

fn tensor_in(pickle: &Pickle, id: usize) -> Result<Saved, String> {
    let inner = match &pickle.items[id] {
        Item::Call { callee, arguments, .. } if callee.starts_with("torch._utils._rebuild_parameter") => {
            arguments.first().copied().unwrap_or(id)
        }
        _ => id,
    };
    match &pickle.items[inner] {
        Item::Tensor(saved) => Ok(saved.clone()),
        Item::Call { callee, .. } if callee.contains("fake_tensor") || callee.contains("meta_tensor") => {
            Err(NO_VALUES.into())
        }
        _ => Err("is no plain tensor".into()),
    }
}

fn schema_of(json: &[u8]) -> serde_json::Result<u32> {
    #[derive(Deserialize)]
    struct Head {
        schema_version: Version,
    }
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Version {
        Parts { major: u32 },
        Whole(u32),
    }
    let (Version::Parts { major } | Version::Whole(major)) =
        serde_json::from_slice::<Head>(json)?.schema_version;
    Ok(major)
}

/// Before 2.9, PyTorch wrote `Infinity` and `NaN` as Python does, which is not JSON.
fn quote_bare_words(text: &[u8]) -> Vec<u8> {
    let (mut json, mut copied, mut at, mut is_in_string) = (vec![], 0, 0, false);
    while let Some(&byte) = text.get(at) {
        let words = [&b"Infinity"[..], b"-Infinity", b"NaN"];
        if !is_in_string && let Some(word) = words.into_iter().find(|word| text[at..].starts_with(word)) {
            json.extend([&text[copied..at], b"\"", word, b"\""].concat());
            at += word.len();
            copied = at;
            continue;
        }
        is_in_string ^= byte == b'"';
        at += if byte == b'\\' { 2 } else { 1 };
    }
    json.extend_from_slice(&text[copied..]);
    json
}

pub fn malformed(cause: String) -> Error {
    Error::refused(Code::MalformedModel, format!("the .pt2 archive is malformed: {cause}"))
}

#[test]
fn only_words_outside_strings_are_quoted() {
    let json = quote_bare_words(br#"["a \"NaN\\", -Infinity, NaN, "Infinity"]"#);
    assert_eq!(json, br#"["a \"NaN\\", "-Infinity", "NaN", "Infinity"]"#);
}
