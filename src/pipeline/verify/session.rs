//! The comparisons of one verification, input by input.

use std::cell::OnceCell;

use rayon::prelude::*;

use super::judge::{Finding, Limits, Trial};
use super::lineage::{Lineage, lineages};
use super::{blame, noise};
use crate::data::{Case, Sample};
use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::eval::{Distance, Reference};
use crate::graph::{DType, Model, Tensor};
use crate::operators::possible_dtypes;
use crate::passes::{Precision, reference_for};
use crate::pipeline::job::{Stage, Tolerances};
use crate::pipeline::report::{Comparison, Verification};
use crate::targets::tensorrt::Rounding;
use crate::worker::Channel;

pub struct Session<'a> {
    /// From `import` on, or for the unasked check only the prepared graph.
    models: &'a [(Stage, Model)],
    /// What the others are held against.
    first: Runnable,
    /// `None` if that is the first too.
    prepared: Option<Runnable>,
    standard: Standard<'a>,
    pub found: Verification,
}

/// How close results have to be.
#[derive(Clone, Copy)]
pub struct Standard<'a> {
    /// `None` for the unasked check, which only fails on clear evidence.
    pub tolerances: Option<&'a Tolerances>,
    pub precision: Precision,
    pub rounding: Rounding,
}

struct Runnable {
    form: Form,
    reference: Reference,
    lineages: Vec<Lineage>,
}

/// Each output of the first and of the prepared graph, or why it is missing.
pub struct OnCpu(Vec<Result<Tensor>>, Option<Vec<Result<Tensor>>>);

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Expected,
    Imported,
    Prepared,
    Engine,
}

/// The outputs of disturbed runs on one case, which the comparisons of one subject share.
type Noise = OnceCell<Vec<Vec<Option<Tensor>>>>;

impl<'a> Session<'a> {
    pub fn new(models: &'a [(Stage, Model)], standard: Standard<'a>) -> Result<Self> {
        let runnable = |form, (_, model): &(Stage, Model)| {
            let reference = reference_for(model)?;
            Ok(Runnable { form, lineages: lineages(reference.model()), reference })
        };
        let form = if standard.tolerances.is_some() { Form::Imported } else { Form::Prepared };
        let prepared = models[1..].last().map(|model| runnable(Form::Prepared, model)).transpose()?;
        Ok(Self {
            models,
            first: runnable(form, &models[0])?,
            prepared,
            standard,
            found: Verification::default(),
        })
    }

    /// Runs the cases side by side.
    pub fn on_cpu<'c>(&self, cases: impl IntoIterator<Item = &'c Case>) -> Vec<OnCpu> {
        let (first, prepared) = (&self.first, self.prepared.as_ref());
        let both = |case: &Case| {
            let run = |runnable: &Runnable| runnable.reference.each_output(&case.inputs, &mut |_, _| {});
            OnCpu(run(first), prepared.map(run))
        };
        Vec::from_iter(cases).into_par_iter().map(both).collect()
    }

    /// Stops at the first difference. `engine` has the engine's outputs, if it has run.
    pub fn check(&mut self, case: &Case, on_cpu: OnCpu, engine: Option<&Sample>) -> Result<()> {
        if let Some(fault) = on_cpu.fault().filter(|_| self.standard.tolerances.is_some()) {
            return Err(Error::refused(
                Code::ModelCannotRun,
                format!("the model cannot run on {}", case.label),
            )
            .details([&fault.message])
            .hint("give shapes, a --range or --data that the model takes"));
        }
        let form = self.first.form;
        let (first, noise) = (self.computed(form, on_cpu.0, case), &Noise::new());
        for (name, expected) in &case.expected {
            if let Some(actual) = find(&first, name) {
                self.compare(
                    [form, Form::Expected],
                    name,
                    [actual, &shaped_like(expected, actual)],
                    case,
                    noise,
                )?;
            }
        }
        let prepared = on_cpu.1.map(|outputs| self.computed(Form::Prepared, outputs, case));
        for (subject, outputs) in [(Form::Prepared, prepared.as_ref()), (Form::Engine, engine)] {
            let Some(outputs) = outputs else { continue };
            let noise = &Noise::new();
            for name in self.models[0].1.graph.outputs.iter().map(|output| &output.name) {
                match (find(outputs, name), find(&first, name), find(&case.expected, name)) {
                    (Some(actual), Some(right), _) => {
                        self.compare([subject, form], name, [actual, right], case, noise)?
                    }
                    (Some(actual), None, Some(expected)) => {
                        self.compare(
                            [subject, Form::Expected],
                            name,
                            [actual, &shaped_like(expected, actual)],
                            case,
                            noise,
                        )?;
                    }
                    (None, ..) if subject == Form::Engine => {
                        return Err(mismatch(format!("the engine has no output `{name}`")));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub fn skip(&mut self, why: String) {
        if !self.found.not_run.contains(&why) {
            self.found.not_run.push(why);
        }
    }

    /// The outputs that are there. The others are noted.
    fn computed(&mut self, form: Form, outputs: Vec<Result<Tensor>>, case: &Case) -> Sample {
        let mut computed = vec![];
        for (output, result) in self.models[0].1.graph.outputs.iter().zip(outputs) {
            match result {
                Ok(tensor) => computed.push((output.name.clone(), tensor)),
                Err(error) if error.code == Code::ModelCannotRun => {
                    self.skip(format!("the model cannot run on {}: {}", case.label, error.message));
                }
                Err(error) => {
                    self.skip(format!("the {} gave no `{}`: {}", form.name(), output.name, error.message))
                }
            }
        }
        computed
    }

    fn compare(
        &mut self,
        forms: [Form; 2],
        name: &str,
        [actual, reference]: [&Tensor; 2],
        case: &Case,
        noise: &Noise,
    ) -> Result<()> {
        let index =
            self.models[0].1.graph.outputs.iter().position(|output| output.name == name).unwrap_or_default();
        let (limits, given) = (self.limits(forms[0]), self.standard.tolerances);
        let general = match actual.dtype().is_float() {
            true => given.and_then(|given| given.floats).unwrap_or(limits.floats),
            false => limits.integers,
        };
        let tolerance = given.and_then(|given| given.outputs.get(name).copied()).unwrap_or(general);
        let trial = Trial {
            actual,
            reference,
            tolerance,
            limits,
            lineage: self.first.lineages[index],
            is_strict: given.is_some(),
        };
        let disturbed = || {
            let runs = noise.get_or_init(|| {
                // If the time runs out here, this is all that the user hears of the difference.
                Distance::between(actual, reference).inspect(|distance| {
                    Channel::phase(&format!(
                        "weighing whether rounding explains why `{name}` is off ({distance})"
                    ));
                });
                noise::disturbed_outputs(&self.first.reference, &case.inputs, limits.amplitude)
            });

            runs.iter().map(|outputs| outputs[index].clone()).collect()
        };
        let finding = match forms[1] {
            // The noise is that of this graph, so the saved outputs are measured from it.
            Form::Expected if forms[0] == self.first.form => {
                Trial { actual: reference, reference: actual, ..trial }.judge(disturbed)
            }
            _ => trial.judge(disturbed),
        };
        match finding {
            None => {
                self.skip(format!("`{name}` is all NaN on {}, in the {} too", case.label, forms[1].name()))
            }
            Some((distance, Finding::Inconclusive(why))) => {
                self.skip(format!(
                    "`{name}` of the {} is off on {} ({distance}), but {why}",
                    forms[0].name(),
                    case.label
                ));
            }
            Some((distance, finding)) => {
                self.record(forms, name, case, &distance, tolerance);
                if matches!(finding, Finding::Differs) {
                    return Err(self.difference(forms, name, case, &distance, tolerance));
                }
            }
        }
        Ok(())
    }

    fn limits(&self, subject: Form) -> Limits {
        let (Standard { precision, rounding, .. }, own) = (self.standard, possible_dtypes(&self.models[0].1));
        let asked_for = if subject == Form::Imported { Precision::Fp32 } else { precision };
        let rounding = if subject == Form::Engine { rounding } else { Rounding::Nothing };
        match () {
            () if asked_for.is_quantized() && self.first.form == Form::Prepared => Limits::REQUANTIZED,
            () if asked_for.is_quantized() => Limits::QUANTIZED,
            () if asked_for == Precision::Bf16 || own.contains(DType::BF16) => Limits::BF16,
            () if asked_for == Precision::Fp16 || own.contains(DType::F16) || rounding == Rounding::Fp16 => {
                Limits::FP16
            }
            () if rounding == Rounding::Tf32 => Limits::TF32,
            () => Limits::FP32,
        }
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
        let is_halved = self.standard.precision != Precision::Fp32;
        let (stage, places) = match subject {
            Form::Prepared => blame::find(self.models, &case.inputs, name, tolerance, is_halved),
            Form::Engine => (Stage::Emit, vec![]),
            _ => (Stage::Import, vec![]),
        };
        let hint = match stage {
            Stage::Import => "check that the data's outputs come from this model, in eval mode",
            Stage::Emit if self.standard.tolerances.is_none() => {
                "`kiln reduce` with the same options finds the part that is wrong; \
                 another TensorRT or precision may avoid it, and --skip verify delivers the engine as it is"
            }
            Stage::Quantize => {
                "keep those layers with --keep-float, or give a --tolerance, which quantizing then aims for"
            }
            Stage::Lower if is_halved => "keep those nodes with --keep-fp32, or allow more with --tolerance",
            Stage::Emit if is_halved => {
                "`kiln reduce` finds the nodes to keep with --keep-fp32; or allow more with --tolerance"
            }
            Stage::Emit => "try --no-tf32 or another TensorRT; `kiln reduce` finds the part that is wrong",
            Stage::Legalize => "check the --range of each integer input; if those hold, please report it",
            _ => "this may be a fault in kiln; `kiln reduce` makes a small model to report it with",
        };
        let (subject, reference) = (subject.name(), reference.name());
        mismatch(format!("`{}` changes the output `{name}`", stage.name()))
            .details([format!(
                "the {subject} against the {reference}, on {}: {distance}, with a tolerance of {tolerance}",
                case.label
            )])
            .details(places)
            .hint(hint)
    }
}

impl OnCpu {
    /// Why the model itself cannot run on these inputs.
    pub fn fault(&self) -> Option<&Error> {
        self.errors().find(|error| error.code == Code::ModelCannotRun)
    }

    /// Whether the CPU has shown that the model runs on these inputs.
    pub fn has_run(&self) -> bool {
        self.errors().all(|error| error.code == Code::NotVerified)
    }

    fn errors(&self) -> impl Iterator<Item = &Error> {
        self.0.iter().filter_map(|output| output.as_ref().err())
    }
}

impl Form {
    pub fn name(self) -> &'static str {
        ["expected outputs", "imported graph", "prepared graph", "engine"][self as usize]
    }
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Mismatch, message).with_code(Code::ResultDiffers)
}

fn find<'s>(sample: &'s Sample, name: &str) -> Option<&'s Tensor> {
    sample.iter().find(|(own, _)| own == name).map(|(_, tensor)| tensor)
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
