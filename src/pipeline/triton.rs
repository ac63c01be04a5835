//! Puts an engine into a Triton model repository, with a configuration that matches its bindings.

use std::path::{Path, PathBuf};

use super::deliver::place;
use super::job::TritonModel;
use super::report::{Interface, Port};
use crate::diagnostic::{Code, Error, Result, join, name_list};
use crate::graph::Extent;
use crate::profile::Profiles;
use crate::targets::tensorrt::{Binding, Built};
use crate::text_format::{Message, quoted};

const CONFIG: &str = "config.pbtxt";

impl TritonModel {
    /// Holds an existing configuration against what the engine is going to have.
    pub(super) fn check(&self, interface: &Interface, profiles: &Profiles) -> Result<()> {
        let size = |extent: &Extent| extent.fixed().map_or(-1, |size| size as i64);
        let binding = |port: &Port| {
            let shape = port.shape.as_ref().map(|shape| shape.iter().map(size).collect());
            (port.name.clone(), port.dtype.clone(), shape)
        };
        let ports = [&interface.inputs, &interface.outputs].map(|ports| ports.iter().map(binding).collect());
        let Some(config) = self.existing()? else { return require_no_scalars(interface) };
        // Triton uses the profiles that the instance groups name, or else the first.
        let named: Vec<_> =
            config.messages("instance_group").flat_map(|group| group.numbers("profile")).collect();
        if let Some(index) = named.iter().find(|&&index| !(0..profiles.each.len() as i64).contains(&index)) {
            return Err(self.mismatch(vec![format!(
                "it names profile {index}, and the engine has {}",
                profiles.each.len()
            )]));
        }
        let used = if named.is_empty() { vec![0] } else { named };
        let max_batch = used.into_iter().filter_map(|index| profiles.max_batch(index as usize)).max();
        self.require_match(&config, &ports, max_batch)
    }

    /// Gives the files that it wrote.
    pub(super) fn publish(
        &self,
        engine: &[u8],
        built: &Built,
        interface: &Interface,
    ) -> Result<Vec<PathBuf>> {
        let existing = self.existing()?;
        let binding =
            |binding: &Binding| (binding.name.clone(), binding.dtype.clone(), Some(binding.shape.clone()));
        let ports = [&built.inputs, &built.outputs].map(|bindings| bindings.iter().map(binding).collect());
        existing.iter().try_for_each(|config| self.require_match(config, &ports, None))?;
        let file = existing
            .as_ref()
            .and_then(|config| config.word("default_model_filename"))
            .filter(|name| !name.is_empty());
        let name = Path::new(file.unwrap_or("model.plan")).file_name().unwrap_or_default();
        let mut written = vec![self.folder().join(self.version.to_string()).join(name)];
        let config = existing.is_none().then(|| self.config(built, interface)).transpose()?;
        place(&written[0], engine, true)?;
        if let Some(config) = config {
            written.push(self.folder().join(CONFIG));
            place(&written[1], config.as_bytes(), false)?;
        }
        Ok(written)
    }

    fn folder(&self) -> PathBuf {
        self.repository.join(&self.name)
    }

    fn existing(&self) -> Result<Option<Message>> {
        let path = self.folder().join(CONFIG);
        let unreadable = |cause: String| {
            Error::refused(Code::UnreadableFile, format!("cannot read `{}`: {cause}", path.display()))
        };
        match std::fs::read(&path) {
            Ok(bytes) => Message::parse(&String::from_utf8_lossy(&bytes)).map(Some).map_err(unreadable),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(unreadable(cause.to_string())),
        }
    }

    fn config(&self, built: &Built, interface: &Interface) -> Result<String> {
        let batch = batch_size(built, interface);
        let entry = |role: &str, binding: &Binding| {
            let dtype = triton_type(&binding.dtype).ok_or_else(|| {
                Error::refused(
                    Code::TritonMismatch,
                    format!("Triton has no type for `{}`, which is {}", binding.name, binding.dtype),
                )
            })?;
            let dims = match &binding.shape[usize::from(batch > 0)..] {
                [] => "[1] reshape { shape: [] }".into(),
                sizes => format!("[{}]", join(sizes, ", ")),
            };
            let kind = if binding.is_shape_tensor { " is_shape_tensor: true" } else { "" };
            Ok(format!(
                "{role} {{ name: {} data_type: {dtype} dims: {dims}{kind} }}\n",
                quoted(&binding.name)
            ))
        };
        let inputs = built.inputs.iter().map(|input| entry("input", input));
        let entries: String = inputs
            .chain(built.outputs.iter().map(|output| entry("output", output)))
            .collect::<Result<_>>()?;
        let instances = match built.profiles.len() {
            ..=1 => String::new(),
            count => format!(
                "instance_group {{ profile: [{}] }}\n",
                join((0..count).map(|index| format!("\"{index}\"")), ", ")
            ),
        };
        Ok(format!(
            "name: {}\nplatform: \"tensorrt_plan\"\nmax_batch_size: {batch}\n{entries}{instances}",
            quoted(&self.name)
        ))
    }

    fn require_match(
        &self,
        config: &Message,
        [inputs, outputs]: &[Ports; 2],
        max_batch: Option<i64>,
    ) -> Result<()> {
        let batch = config.numbers("max_batch_size").first().copied().unwrap_or(0);
        let settings = [("name", self.name.as_str()), ("platform", "tensorrt_plan"), ("backend", "tensorrt")];
        let mut faults: Vec<_> = (settings.into_iter())
            .filter_map(|(key, right)| {
                Some(format!(
                    "its {key} is `{}`, not `{right}`",
                    config.word(key).filter(|word| *word != right)?
                ))
            })
            .collect();
        faults.extend(
            max_batch
                .filter(|&most| batch > most)
                .map(|most| format!("its max_batch_size is {batch}, but the profile allows {most}")),
        );
        for (role, ports) in [("input", inputs), ("output", outputs)] {
            faults.extend(config.messages(role).filter_map(|entry| fault(role, entry, ports, batch > 0)));
        }
        if faults.is_empty() { Ok(()) } else { Err(self.mismatch(faults)) }
    }

    fn mismatch(&self, faults: Vec<String>) -> Error {
        Error::refused(
            Code::TritonMismatch,
            format!("`{}` does not match the engine", self.folder().join(CONFIG).display()),
        )
        .details(faults)
        .hint("correct it, use --io-type to change a type, or remove it to have a new one written")
    }
}

/// Triton has scalars only as the items of a batch.
fn require_no_scalars(interface: &Interface) -> Result<()> {
    match interface
        .inputs
        .iter()
        .chain(&interface.outputs)
        .find(|port| port.shape.as_ref().is_some_and(Vec::is_empty))
    {
        Some(port) => Err(Error::refused(
            Code::TritonMismatch,
            format!("Triton cannot serve `{}`, which is a scalar", port.name),
        )
        .hint("give it the shape [1] in the model")),
        None => Ok(()),
    }
}

/// Name, type and shape, with -1 for a size that is open.
type Ports = Vec<(String, String, Option<Vec<i64>>)>;

fn fault(role: &str, entry: &Message, ports: &Ports, is_batched: bool) -> Option<String> {
    let name = entry.word("name").unwrap_or_default();
    let Some((_, dtype, shape)) = ports.iter().find(|(port, ..)| port == name) else {
        return Some(format!(
            "the engine has no {role} `{name}`, only {}",
            name_list(ports.iter().map(|(name, ..)| name))
        ));
    };
    if let Some(given) = entry.word("data_type").filter(|&given| Some(given.into()) != triton_type(dtype)) {
        return Some(format!("`{name}` is {given} there, but {dtype} in the engine"));
    }
    // The requests of a ragged batch are joined end to end, whatever their shapes.
    if entry.word("allow_ragged_batch") == Some("true") {
        return None;
    }
    let dims = entry
        .messages("reshape")
        .next()
        .map(|reshape| reshape.numbers("shape"))
        .or(Some(entry.numbers("dims")).filter(|dims| !dims.is_empty()))?;
    let is_batched = is_batched && entry.word("is_shape_tensor") != Some("true");
    let (given, shape) = ([if is_batched { vec![-1] } else { vec![] }, dims].concat(), shape.as_ref()?);
    let suits = given.len() == shape.len()
        && given.iter().zip(shape).all(|(given, &size)| size == -1 || [-1, size].contains(given));
    (!suits).then(|| format!("`{name}` is {given:?} there, but {shape:?} in the engine"))
}

fn triton_type(dtype: &str) -> Option<String> {
    let name = dtype.replace("bfloat", "bf").replace("float", "fp").to_uppercase();
    ["BOOL", "UINT8", "INT8", "INT32", "INT64", "FP16", "BF16", "FP32"]
        .contains(&name.as_str())
        .then(|| format!("TYPE_{name}"))
}

/// Triton may only batch requests if one dimension, free from 1 up, comes first in every binding.
fn batch_size(built: &Built, interface: &Interface) -> i64 {
    let first = |port: &Port| port.shape.as_ref()?.first().cloned();
    let shared = interface.inputs.first().and_then(first).filter(|extent| matches!(extent, Extent::Named(_)));
    let is_shared = shared.is_some()
        && interface.inputs.iter().chain(&interface.outputs).all(|port| first(port) == shared);
    let is_open = built.inputs.iter().chain(&built.outputs).all(|binding| binding.shape.first() == Some(&-1));
    if !(is_shared && is_open) {
        return 0;
    }
    let mut ranges: Vec<_> = built
        .profiles
        .iter()
        .filter_map(|profile| profile.values().next())
        .map(|bounds| (bounds.min[0], bounds.max[0]))
        .collect();
    ranges.sort_unstable();
    // Triton may form a batch of any size up to this, so the profiles must leave no gap.
    ranges
        .into_iter()
        .fold(0, |covered, (min, max)| if min <= covered + 1 { covered.max(max) } else { covered })
}
