//! The comparisons of one verification, input by input.

use super::blame;
use crate::data::{Case, Sample};
use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::eval::{self, Distance};
use crate::graph::{Model, Tensor};
use crate::passes::{Precision, with_plain_operators};
use crate::pipeline::job::{Stage, Tolerances};
use crate::pipeline::report::{Comparison, Verification};
use crate::targets::tensorrt::Rounding;

/// Runs the engine under a profile. When asked to, also gives its latency in milliseconds.
pub type EngineRun<'a> = dyn Fn(&Sample, usize, bool) -> Result<(Sample, Option<f64>)> + 'a;

pub struct Session<'a> {
    /// From `import` on.
    models: &'a [(Stage, Model)],
    engine: Option<&'a EngineRun<'a>>,
    tolerances: &'a Tolerances,
    precision: Precision,
    rounding: Rounding,
    pub found: Verification,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Expected,
    Imported,
    Prepared,
    Engine,
}

impl<'a> Session<'a> {
    pub fn new(
        models: &'a [(Stage, Model)],
        engine: Option<&'a EngineRun<'a>>,
        tolerances: &'a Tolerances,
        precision: Precision,
        rounding: Rounding,
    ) -> Self {
        Self { models, engine, tolerances, precision, rounding, found: Verification::default() }
    }

    /// Stops at the first difference.
    pub fn check(&mut self, case: &Case) -> Result<()> {
        let imported = self.on_cpu(Form::Imported, 0, case);
        if let Some(imported) = &imported {
            self.compare((Form::Imported, imported), (Form::Expected, &case.expected), case)?;
        }
        let reference =
            imported.as_ref().map_or((Form::Expected, &case.expected), |outputs| (Form::Imported, outputs));
        if reference.1.is_empty() {
            return Ok(());
        }
        if self.models.len() > 1
            && let Some(prepared) = self.on_cpu(Form::Prepared, self.models.len() - 1, case)
        {
            self.compare((Form::Prepared, &prepared), reference, case)?;
        }
        if let Some(engine) = self.engine {
            let (outputs, latency) = engine(&case.inputs, case.profile, self.found.latency_ms.is_none())?;
            self.found.latency_ms = self.found.latency_ms.or(latency);
            self.compare((Form::Engine, &outputs), reference, case)?;
        }
        Ok(())
    }

    pub fn has_faulted_engine(&self) -> bool {
        self.found.comparisons.iter().any(|found| !found.passed && found.subject == Form::Engine.name())
    }

    pub fn conclude(self) -> Result<Verification> {
        if self.found.comparisons.is_empty() {
            return Err(Error::refused(Code::NothingVerified, "--verify could compare nothing")
                .details(&self.found.not_run)
                .hint("with the expected outputs in --data, and a GPU, it compares the engine with those"));
        }
        Ok(self.found)
    }

    fn on_cpu(&mut self, form: Form, index: usize, case: &Case) -> Option<Sample> {
        let model = &self.models[index].1;
        let names = model.graph.outputs.iter().map(|output| output.name.clone());
        with_plain_operators(model)
            .and_then(|plain| eval::run(&plain, &case.inputs, &mut |_, _| {}))
            .map(|outputs| names.zip(outputs).collect())
            .map_err(|error| self.skip(format!("the {} was not run: {}", form.name(), error.message)))
            .ok()
    }

    fn skip(&mut self, why: String) {
        if !self.found.not_run.contains(&why) {
            self.found.not_run.push(why);
        }
    }

    fn compare(
        &mut self,
        (subject, outputs): (Form, &Sample),
        (reference, right): (Form, &Sample),
        case: &Case,
    ) -> Result<()> {
        for (name, right) in right {
            let actual = outputs.iter().find(|(output, _)| output == name).map(|(_, tensor)| tensor);
            let actual = actual.ok_or_else(|| {
                Error::new(ErrorKind::Mismatch, format!("the {} has no output `{name}`", subject.name()))
                    .with_code(Code::ResultDiffers)
            })?;
            let right = if reference == Form::Expected { &shaped_like(right, actual) } else { right };
            let Some(distance) = Distance::between(actual, right) else {
                self.skip(format!("`{name}` is all NaN on {}, in the {} too", case.label, reference.name()));
                continue;
            };
            let tolerance = self.tolerance(subject, name, actual);
            self.record([subject, reference], name, case, &distance, tolerance);
            if distance.size() > tolerance {
                return Err(self.difference([subject, reference], name, case, &distance, tolerance));
            }
        }
        Ok(())
    }

    fn tolerance(&self, subject: Form, name: &str, tensor: &Tensor) -> f64 {
        let is_half = |model: &Model| {
            model.constants().iter().any(|(_, tensor)| tensor.dtype() == crate::graph::DType::F16)
        };
        let own = if is_half(&self.models[0].1) { Precision::Fp16 } else { Precision::Fp32 };
        let precision = match (subject, self.precision) {
            (Form::Engine, _) if self.rounding == Rounding::Fp16 => Precision::Fp16,
            (Form::Imported, _) | (_, Precision::Fp32) => own,
            (_, asked_for) => asked_for,
        };
        let (floats, integers) = match precision {
            // TF32 rounds the operands of products to the digits of FP16.
            Precision::Fp32 if subject == Form::Engine && self.rounding == Rounding::Tf32 => (1e-2, 0.0),
            Precision::Fp32 => (5e-4, 0.0),
            Precision::Fp16 => (2e-2, 0.02),
            Precision::Bf16 => (1e-1, 0.1),
        };
        let general =
            if tensor.dtype().is_float() { self.tolerances.floats.unwrap_or(floats) } else { integers };
        self.tolerances.outputs.get(name).copied().unwrap_or(general)
    }

    fn record(&mut self, forms: [Form; 2], output: &str, case: &Case, distance: &Distance, tolerance: f64) {
        let [subject, reference] = forms.map(|form| form.name().to_owned());
        let all = &mut self.found.comparisons;
        let index = all.iter().position(|known| {
            known.subject == subject && known.reference == reference && known.output == output
        });
        let index = index.unwrap_or_else(|| {
            let (output, distance) = (output.into(), distance.clone());
            all.push(Comparison {
                subject,
                reference,
                output,
                inputs: vec![],
                distance,
                tolerance,
                passed: true,
            });
            all.len() - 1
        });
        let comparison = &mut all[index];
        comparison.inputs.push(case.label.clone());
        if distance.size() >= comparison.distance.size() {
            (comparison.distance, comparison.passed) = (distance.clone(), distance.size() <= tolerance);
        }
    }

    fn difference(
        &self,
        [subject, reference]: [Form; 2],
        name: &str,
        case: &Case,
        distance: &Distance,
        tolerance: f64,
    ) -> Error {
        let (stage, tensor) = match subject {
            Form::Prepared => blame::first_difference(self.models, &case.inputs, name, tolerance),
            Form::Engine => (Stage::Emit, None),
            _ => (Stage::Import, None),
        };
        let hint = match (stage, self.precision) {
            (Stage::Import, _) => "check that the data's outputs come from this model, in eval mode",
            (Stage::Lower | Stage::Emit, Precision::Fp16 | Precision::Bf16) => {
                "keep the nodes before it with --keep-fp32, or allow more with --tolerance"
            }
            (Stage::Emit, _) => {
                "try --no-tf32 or another TensorRT; `kiln reduce` finds the part that is wrong"
            }
            (Stage::Legalize, _) => {
                "check the --range of each integer input; if those hold, please report it"
            }
            _ => "this may be a fault in kiln; `kiln reduce` makes a small model to report it with",
        };
        let (subject, reference) = (subject.name(), reference.name());
        Error::new(ErrorKind::Mismatch, format!("`{}` changes the output `{name}`", stage.name()))
            .with_code(Code::ResultDiffers)
            .details([format!(
                "the {subject} against the {reference}, on {}: {distance}, with a tolerance of {tolerance}",
                case.label
            )])
            .details(tensor)
            .hint(hint)
    }
}

impl Form {
    fn name(self) -> &'static str {
        ["expected outputs", "imported graph", "prepared graph", "engine"][self as usize]
    }
}

/// Saved outputs may have lost or gained a leading axis of 1, as their inputs may.
fn shaped_like(expected: &Tensor, actual: &Tensor) -> Tensor {
    let trimmed =
        |tensor: &Tensor| tensor.shape().iter().copied().skip_while(|&size| size == 1).collect::<Vec<_>>();
    expected
        .reshaped(actual.shape().into())
        .filter(|_| trimmed(expected) == trimmed(actual))
        .unwrap_or_else(|| expected.clone())
}
