//! Collects the operators that cannot be converted, to name them all in one error.

use std::collections::BTreeMap;

use crate::diagnostic::{Code, Error, Result, name_list};
use crate::torch::machine::Name;
use crate::torch::machine::{Halt, Outcome, Value};

const MAX_NAMED_MODULES: usize = 3;
const WAY_OUT: &str = "replace them in the model, or export it with torch.onnx.export and convert that";

/// The modules in which each was met.
#[derive(Default)]
pub struct Refusals(BTreeMap<String, Vec<Name>>);

impl Refusals {
    /// `what` is empty for an operator that kiln does not have at all.
    pub fn add(&mut self, operator: &str, what: &str, module: &Name) {
        let operator = match operator.strip_prefix("ops.") {
            Some(qualified) => qualified.replacen('.', "::", 1),
            None => operator.replacen("torch.", "aten::", 1),
        };
        let modules = self
            .0
            .entry(if what.is_empty() { operator } else { format!("{operator} with {what}") })
            .or_default();
        if !modules.contains(module) {
            modules.push(module.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A halt after a refused operator most likely follows from it, and is not shown.
    pub fn conclude(self, outcome: Outcome<Value>, module: &Name) -> Result<Value> {
        if !self.0.is_empty() {
            let lines =
                self.0.iter().map(|(operator, modules)| format!("{operator}, in {}", places(modules)));
            return Err(Error::refused(
                Code::UnsupportedOperators,
                "the model has operators that kiln cannot convert",
            )
            .details(lines)
            .hint(WAY_OUT));
        }
        let place = places(std::slice::from_ref(module));
        outcome.map_err(|halt| match halt {
            Halt::Raised(message) => Error::refused(
                Code::ModelRaises,
                format!("the model raises an exception in {place}: {message}"),
            )
            .hint(
                "check the inputs' shapes and types, and that the model was in eval mode when it was saved",
            ),
            Halt::Unsupported(what) => {
                Error::refused(Code::UnsupportedCode, format!("kiln cannot convert {what}, in {place}"))
            }
        })
    }
}

fn places(modules: &[Name]) -> String {
    let named = name_list(
        modules
            .iter()
            .take(MAX_NAMED_MODULES)
            .map(|module| if module.is_empty() { "forward" } else { module }),
    );
    match modules.len().saturating_sub(MAX_NAMED_MODULES) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}
