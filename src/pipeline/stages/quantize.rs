//! The stage that calibrates, and puts layers in INT8 or FP8.

use serde::Serialize;

use super::pass::{Context, Measurements, Pass};
use crate::data::{Case, Dataset, Sample};
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::{Model, Op, Tensor};
use crate::passes::{
    self, Calibration, Format, FusedAttention, Kept, Placement, Precision, QuantizeOptions, Ranges, Runtime,
    Statistics, Table,
};
use crate::pipeline::job::{Job, Stage, Tolerances};
use crate::pipeline::keys::Key;
use crate::pipeline::samples::{self, Inputs};
use crate::profile::Profiles;
use crate::rewrite::RewriteLog;
use crate::worker::Channel;

/// One run in so many is held aside, and among the first `FEW_SAMPLES` twice as many. That makes 32 at most.
const HELD_EVERY: usize = 8;
const HELD_AMONG: usize = 224;
/// Fewer samples than this seldom show an activation's range.
const FEW_SAMPLES: usize = 32;

#[derive(Serialize)]
pub struct Quantize<'a> {
    #[serde(rename = "--precision")]
    format: Format,
    #[serde(rename = "the target's placement")]
    placement: Placement,
    #[serde(rename = "the target's attention")]
    attention: FusedAttention,
    #[serde(rename = "--calibration")]
    calibration: Option<Calibration>,
    #[serde(rename = "--calib")]
    table: Option<Table>,
    #[serde(rename = "--keep-float")]
    keep_float: &'a [String],
    #[serde(rename = "--tolerance")]
    tolerances: &'a Tolerances,
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip)]
    measurements: Measurements<'a>,
}

/// All that calibration depends on, apart from the model.
#[derive(Serialize)]
struct Data<'a> {
    #[serde(rename = "the data", serialize_with = "samples::serialize_digest")]
    dataset: &'a Dataset,
    profiles: &'a Profiles,
}

impl<'a> Quantize<'a> {
    /// `None` unless the precision asks for it.
    pub fn of(Context { job, target, profiles, dataset, measurements }: Context<'a>) -> Result<Option<Self>> {
        let format = match job.precision {
            Precision::Int8 => Format::Int8,
            Precision::Fp8 => Format::Fp8,
            _ => return Ok(None),
        };
        Ok(Some(Self {
            format,
            placement: if target.runtime == Runtime::CpuFallback {
                Placement::Tidl
            } else {
                Placement::TensorRt
            },
            attention: FusedAttention::of(target),
            calibration: job.quantization.calibration,
            table: read_table(job)?,
            keep_float: &job.quantization.keep_float,
            tolerances: &job.quantization.tolerances,
            data: Data { dataset, profiles },
            measurements,
        }))
    }

    fn calibrate(&self, model: &Model) -> Result<Statistics> {
        self.measurements.cached(Stage::Quantize, Key::new("histograms", &self.data), model, || {
            let inputs = Inputs::of(model, self.data.profiles)?;
            let cases = self
                .data
                .cases(&inputs)
                .enumerate()
                .filter(|(index, case)| !is_held(*index) || case.is_err());
            passes::calibrate(model, cases.map(|(_, case)| case), &|done| {
                Channel::phase(&format!("calibrating, {done} runs done"))
            })
        })
    }

    /// With too few samples to spare any, these are ones that calibration sees too.
    fn held_aside(&self, model: &Model, warnings: &mut Vec<Warning>) -> Result<Vec<Sample>> {
        let inputs = Inputs::of(model, self.data.profiles)?;
        let (mut held, mut first, mut count) = (vec![], vec![], 0);
        for (index, case) in self.data.cases(&inputs).take(HELD_AMONG).enumerate() {
            let sample = case?.inputs;
            count += sample.first().and_then(|(_, tensor)| tensor.shape().first()).unwrap_or(&1);
            match index {
                _ if is_held(index) => held.push(copied(&sample)),
                _ if held.is_empty() => first.push(copied(&sample)),
                _ => {}
            }
        }
        if count < FEW_SAMPLES && self.table.is_none() {
            let warning = Warning::new(Code::DoubtfulData, format!("calibrating on only {count} samples"));
            warnings.push(warning.hint("give a few hundred that are like the real inputs"));
        }
        warnings.extend(first.first().and_then(|sample| self.data.dataset.doubt_of_scale(sample)));
        Ok(if held.is_empty() { first } else { held })
    }
}

impl Pass for Quantize<'_> {
    fn run(&self, model: &mut Model, _: &mut RewriteLog, warnings: &mut Vec<Warning>) -> Result<Kept> {
        // Its author has chosen the layers and their scales. Lower halves the rest.
        if model.graph.all_nodes().iter().any(|node| node.op == Op::QuantizeLinear) {
            return Ok(Kept::default());
        }
        if self.data.dataset.is_empty() && self.table.is_none() {
            return Err(Error::usage(Code::MissingData, "quantizing needs samples to calibrate on")
                .hint("give a few hundred real inputs with --data, or a calibration cache of TensorRT's with --calib"));
        }
        if let Some(name) = self
            .tolerances
            .outputs
            .keys()
            .find(|name| model.graph.outputs.iter().all(|output| output.name != **name))
        {
            return Err(Error::usage(
                Code::UnknownName,
                format!("--tolerance names `{name}`, which is no output"),
            ));
        }
        let calibrate = |model: &Model| self.calibrate(model);
        let options = QuantizeOptions {
            format: self.format,
            placement: self.placement,
            attention: self.attention,
            envelope: &self.data.profiles.envelope().of_inputs_only(),
            keep_float: self.keep_float,
            ranges: self.table.as_ref().map_or(Ranges::Measured(self.calibration, &calibrate), Ranges::Table),
            held_aside: &self.held_aside(model, warnings)?,
            tolerance: &|output| self.tolerances.outputs.get(output).copied().or(self.tolerances.floats),
            progress: &|phase| Channel::phase(&phase),
        };
        Ok(Kept { quantization: Some(passes::quantize(model, &options, warnings)?), ..Kept::default() })
    }
}

impl<'a> Data<'a> {
    fn cases<'i>(&self, inputs: &'i Inputs<'i>) -> impl Iterator<Item = Result<Case>> + 'i
    where
        'a: 'i,
    {
        inputs.given(self.dataset).map(|case| case.and_then(Case::finite))
    }
}

/// A view would keep its whole file's arrays in memory.
fn copied(sample: &Sample) -> Sample {
    let copy =
        |tensor: &Tensor| Tensor::new(tensor.dtype(), tensor.shape().into(), tensor.data().to_vec().into());
    sample.iter().map(|(name, tensor)| (name.clone(), copy(tensor).expect("it has the same size"))).collect()
}

fn is_held(index: usize) -> bool {
    let every = if index < FEW_SAMPLES { HELD_EVERY / 2 } else { HELD_EVERY };
    (index + 1).is_multiple_of(every) && index < HELD_AMONG
}

pub fn read_table(job: &Job) -> Result<Option<Table>> {
    let Some(path) = &job.quantization.cache_file else { return Ok(None) };
    let table =
        std::fs::read_to_string(path).map_err(|cause| cause.to_string()).and_then(|text| Table::parse(&text));
    table.map(Some).map_err(|cause| {
        Error::refused(
            Code::UnreadableFile,
            format!("cannot read `{}` as a calibration cache of TensorRT's: {cause}", path.display()),
        )
    })
}
