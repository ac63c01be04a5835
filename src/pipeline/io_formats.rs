//! Gives names to the types that a job lists for its inputs and outputs by position or by pattern.

use std::collections::BTreeMap;

use super::job::{Job, Stage, parse_dtype};
use super::report::{Interface, Port};
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::{DType, matches_pattern};

impl Job {
    /// The same job, with those types among its `io_types`.
    pub(super) fn with_named_types(&self, interface: &Interface) -> Result<Self> {
        let inputs = changes("input", &self.input_types, &interface.inputs)?;
        let outputs = changes("output", &self.output_types, &interface.outputs)?;
        let mut job = Self { io_types: self.without_patterns(interface)?, ..self.clone() };
        for (name, dtype) in inputs.into_iter().chain(outputs) {
            if self.skip.contains(&Stage::Legalize) {
                let message = format!("changing the type of `{name}` needs legalize, which is skipped");
                return Err(Error::usage(Code::ConflictingOptions, message));
            }
            job.io_types.entry(name.into()).or_insert_with(|| dtype.to_string());
        }
        Ok(job)
    }

    /// A name wins over a pattern, and a longer pattern over a shorter one. A pattern passes over the tensors of
    /// another kind, so that `*=fp16` leaves token ids alone.
    fn without_patterns(&self, interface: &Interface) -> Result<BTreeMap<String, String>> {
        let ports = || interface.inputs.iter().chain(&interface.outputs);
        let is_pattern = |name: &String| name.contains('*') && !ports().any(|port| port.name == *name);
        let (mut patterns, named): (Vec<_>, Vec<_>) =
            self.io_types.clone().into_iter().partition(|(name, _)| is_pattern(name));
        patterns.sort_by_key(|(pattern, _)| pattern.len());
        let mut types = BTreeMap::new();
        for (pattern, dtype) in patterns {
            let to = parse_dtype(&dtype)?;
            let is_like = |from: DType| from.is_float() == to.is_float() && from != DType::Bool;
            let found: Vec<_> = ports()
                .filter(|port| matches_pattern(&pattern, &port.name) && port.dtype.parse().is_ok_and(is_like))
                .collect();
            if found.is_empty() {
                return Err(Error::refused(
                    Code::UnknownName,
                    format!("--io-type `{pattern}` matches no input or output that could be {to}"),
                )
                .hint(format!("those are {}", name_list(ports().map(|port| &port.name)))));
            }
            types.extend(found.into_iter().map(|port| (port.name.clone(), dtype.clone())));
        }
        types.extend(named);
        Ok(types)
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
