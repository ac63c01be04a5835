//! Gives names to the types that a job lists for its inputs and outputs by position.

use super::job::{Job, Stage, parse_dtype};
use super::report::{Interface, Port};
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::DType;

impl Job {
    /// The same job, with those types among its `io_types`.
    pub(super) fn with_named_types(&self, interface: &Interface) -> Result<Self> {
        let inputs = changes("input", &self.input_types, &interface.inputs)?;
        let outputs = changes("output", &self.output_types, &interface.outputs)?;
        let mut job = self.clone();
        for (name, dtype) in inputs.into_iter().chain(outputs) {
            if self.skip.contains(&Stage::Legalize) {
                let message = format!("changing the type of `{name}` needs legalize, which is skipped");
                return Err(Error::usage(Code::ConflictingOptions, message));
            }
            job.io_types.entry(name.into()).or_insert_with(|| dtype.to_string());
        }
        Ok(job)
    }
}

/// One float type for several tensors passes over those that are not floats, such as token ids.
fn changes<'a>(role: &str, types: &[String], ports: &'a [Port]) -> Result<Vec<(&'a str, DType)>> {
    let types: Vec<_> = types.iter().map(|text| parse_dtype(text)).collect::<Result<_>>()?;
    if types.len() > 1 && types.len() != ports.len() {
        let message =
            format!("--{role}-io-formats has {} entries, but the model has {}", types.len(), ports.len());
        let names = name_list(ports.iter().map(|port| &port.name));
        return Err(Error::usage(Code::InvalidOption, message)
            .hint(format!("give one for all {role}s, or one for each of {names}")));
    }
    let is_shared = types.len() < ports.len();
    let change = |(port, &to): (&'a Port, &DType)| {
        let from = port.dtype.parse::<DType>().ok();
        let is_passed_over = is_shared && to.is_float() && from.is_some_and(|from| !from.is_float());
        (from != Some(to) && !is_passed_over).then_some((port.name.as_str(), to))
    };
    Ok(ports.iter().zip(types.iter().cycle()).filter_map(change).collect())
}
