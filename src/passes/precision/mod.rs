//! Retypes a FLOAT32 model to 16 bits, except where that would overflow or lose accuracy.
//!
//! Inputs, outputs and the borders of subgraphs keep their types, but for the state that a loop carries.

mod choose;
mod marks;
mod masks;
mod mixture;
mod neighbours;
mod patterns;
mod quantized;
mod retype;
mod scales;
mod sensitivity;
#[cfg(test)]
mod tests;

use std::fmt;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

pub use mixture::Mixture;
pub use patterns::named;

use super::{Contract, Quantization, reference_for, remove_dead, verify_after};
use crate::analysis::Analysis;
use crate::data::Sample;
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::eval::{Reference, vectorized};
use crate::graph::{DType, Kind, Model, Node, Op, Tensor, ValueId};
use crate::opsets::set_opset;
use crate::profile::Envelope;
use marks::Marks;
use quantized::Reach;

const TOO_SENSITIVE: &str = "rounding there moves the outputs too far";

/// The type that a model computes in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// The model's floats stay as they are.
    #[default]
    Fp32,
    /// FLOAT16, where its range and accuracy suffice.
    Fp16,
    /// BFLOAT16, which has the range of FLOAT32 and fewer digits than FLOAT16.
    Bf16,
    /// Layers in INT8 where that is faster and accurate enough, and FLOAT16 elsewhere.
    Int8,
    /// The same with FP8, as E4M3.
    Fp8,
}

/// A node that stays in FLOAT32.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeptNode {
    /// Its name, or that of its first result.
    pub node: String,
    /// Its operator.
    pub operator: String,
    /// Why.
    pub reason: String,
}

/// What a stage has left in a wider type.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Kept {
    pub nodes: Vec<KeptNode>,
    /// The tensors outside the range of FLOAT16, in a model that has any FLOAT16.
    pub wide_tensors: Vec<String>,
    /// How many of the nodes stay because of what the samples showed.
    pub by_measurement: usize,
    /// From the `quantize` stage.
    pub quantization: Option<Quantization>,
    /// From the `legalize` stage.
    pub int64: Vec<super::Int64Tensor>,
}

/// The options that the pass reads.
#[derive(Clone, Debug, Default)]
pub struct PrecisionOptions {
    pub precision: Precision,
    /// Patterns for the names and operators of nodes to leave alone.
    pub keep: Vec<String>,
    /// For the results of the nodes that lowering has written, the operator that each is a part of.
    pub origins: FxHashMap<ValueId, Op>,
}

/// The least and greatest finite element.
#[derive(Clone, Copy, Default)]
struct Extremes {
    lo: f64,
    hi: f64,
}

type Measured = FxHashMap<ValueId, Extremes>;

/// `samples` gives inputs on which to measure every tensor's magnitude, and the error of the outputs.
pub fn halve(
    model: &mut Model,
    envelope: &Envelope,
    target: &Contract,
    options: &PrecisionOptions,
    samples: impl FnOnce(&Model) -> Result<Vec<Sample>>,
    warnings: &mut Vec<Warning>,
) -> Result<Kept> {
    let half = match options.precision {
        Precision::Fp32 => return Ok(Kept::default()),
        Precision::Int8 | Precision::Fp8 if !target.precisions.contains(&Precision::Fp16) => {
            return Ok(Kept::default());
        }
        Precision::Fp16 | Precision::Int8 | Precision::Fp8 => DType::F16,
        Precision::Bf16 => {
            set_opset(model, model.opset().max(choose::BFLOAT16_OPSET));
            DType::BF16
        }
    };
    let has_half_scales = options.precision.is_quantized() && target.newest_opset >= scales::OPSET;
    if has_half_scales {
        set_opset(model, model.opset().max(scales::OPSET));
    }
    let samples = samples(model)?;
    let analysis = Analysis::of(model, envelope);
    let marks = Marks::of(model, &analysis, Reach::of(model, options.precision, target));
    let asked_for = patterns::named(model, "--keep-fp32", &options.keep, warnings);
    // Measuring only ever keeps more nodes, and a quantized model may have no arithmetic left to halve.
    if options.precision.is_quantized() {
        let (unmeasured, given) = ((&marks, &Measured::default()), [(&asked_for, "--keep-fp32")]);
        let plan = choose::plan(model, &analysis, target, half, unmeasured, &given, has_half_scales);
        let is_halved = |node: &&Node| node.results().any(|id| plan.halved.contains(&id));
        if model.graph.all_nodes().into_iter().filter(is_halved).all(|node| node.op.is(Kind::MovesData)) {
            return Ok(Kept { nodes: plan.kept, ..Kept::default() });
        }
    }
    let tried = if half == DType::F16 { Precision::Fp16 } else { Precision::Bf16 };
    let (mut measured, first_outputs) = measure(&reference_for(model)?, &samples, tried, warnings);
    let constants = model.constants().into_iter().filter(|(_, tensor)| tensor.dtype() == DType::F32);
    measured.extend(constants.map(|(id, tensor)| (id, Extremes::of(tensor))));
    // A sort only works if all its comparisons see the same values.
    let needs_float32 = |op: Op| op.is(Kind::NeedsFloat32) || op == Op::TopK;
    let inherited = options.origins.iter().filter_map(|(&id, &op)| needs_float32(op).then_some(id)).collect();
    let planned = |[sensitive, feeding, lone]: [&FxHashSet<ValueId>; 3]| {
        let given = [
            (&asked_for, "--keep-fp32"),
            (&inherited, "it is part of an operator that needs FP32"),
            (sensitive, TOO_SENSITIVE),
            (feeding, "it feeds a recurrent layer in FP32"),
            (lone, "it would stand alone between Casts"),
        ];
        choose::plan(model, &analysis, target, half, (&marks, &measured), &given, has_half_scales)
    };
    let halved = |plan: &choose::Plan| {
        let mut halved = model.clone();
        retype::apply(&mut halved, &analysis, half, plan);
        if has_half_scales {
            scales::absorb_casts(&mut halved, envelope);
        }
        remove_dead(&mut halved);
        verify_after("halving", &halved);
        halved
    };
    let (none, mut sensitive) = Default::default();
    // Before a Quantize, the least rounding changes levels, and that would be all that the search sees.
    let is_measurable = sensitivity::is_measurable(model) && !options.precision.is_quantized();
    if let Some(right) = &first_outputs.filter(|_| is_measurable) {
        let plan = planned([&none; 3]);
        let candidates: Vec<_> =
            model.graph.definitions().into_iter().filter(|id| plan.halved.contains(id)).collect();
        let without = |kept: &_| halved(&planned([kept, &none, &none]));
        sensitive = sensitivity::too_sensitive(&candidates, without, (&samples[0], right), half);
    }
    let feeding = neighbours::feeding_recurrence(model, &planned([&sensitive, &none, &none]));
    // This comes last, since the search above halves single nodes on purpose.
    let lone = neighbours::lone(model, &analysis, &planned([&sensitive, &feeding, &none]));
    let plan = planned([&sensitive, &feeding, &lone]);
    *model = halved(&plan);
    let is_measured =
        |node: &&KeptNode| node.reason.starts_with(choose::BY_MAGNITUDE) || node.reason == TOO_SENSITIVE;
    let by_measurement = plan.kept.iter().filter(is_measured).count();
    Ok(Kept { nodes: plan.kept, wide_tensors: plan.wide, by_measurement, ..Kept::default() })
}

/// Also gives the outputs for the first sample, as far as they could be computed.
fn measure(
    reference: &Reference,
    samples: &[Sample],
    precision: Precision,
    warnings: &mut Vec<Warning>,
) -> (Measured, Option<Vec<Option<Tensor>>>) {
    let run = |(index, sample): (usize, &Sample)| {
        let mut seen = vec![];
        let outputs = reference.each_output(sample, &mut |id, tensor| {
            seen.extend((tensor.dtype() == DType::F32).then(|| (id, Extremes::of(tensor))));
        });
        let failure = outputs.iter().find_map(|output| output.as_ref().err().cloned());
        (seen, failure, (index == 0).then(|| outputs.into_iter().map(Result::ok).collect()))
    };
    let (mut measured, mut first_outputs, mut first_failure) = (Measured::default(), None, None);
    for (seen, failure, outputs) in samples.par_iter().enumerate().map(run).collect::<Vec<_>>() {
        for (id, seen) in seen {
            let known = measured.entry(id).or_default();
            *known = known.with(seen);
        }
        (first_outputs, first_failure) = (first_outputs.or(outputs), first_failure.or(failure));
    }
    let cause = first_failure
        .map(|error| error.message)
        .or(samples.is_empty().then(|| "no inputs can be made up".into()));
    warnings.extend(cause.map(|cause| {
        Warning::new(
            Code::PrecisionUntried,
            format!("not all of the model was tried in {precision}, since {cause}"),
        )
        .hint("compare the results yourself, and use --keep-fp32 where they overflow")
    }));
    (measured, first_outputs)
}

impl Extremes {
    fn of(tensor: &Tensor) -> Self {
        const BLOCK: usize = 1 << 16;
        // The bits of positive floats are in the same order as they are, and compare in vector instructions.
        let greatest = |block: &[[u8; 4]], sign: i32| {
            let bits = block.iter().map(|&bytes| i32::from_le_bytes(bytes) ^ sign);
            let finite = bits.map(|bits| if bits < f32::INFINITY.to_bits().cast_signed() { bits } else { 0 });
            f64::from(f32::from_bits(finite.fold(0, i32::max).cast_unsigned()))
        };
        let of_block = |block| {
            vectorized(
                #[inline(always)]
                || Self { lo: -greatest(block, i32::MIN), hi: greatest(block, 0) },
            )
        };
        tensor.data().as_chunks().0.par_chunks(BLOCK).map(of_block).reduce(Self::default, Self::with)
    }

    fn with(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    fn magnitude(self) -> f64 {
        self.hi.max(-self.lo)
    }
}

impl Precision {
    pub(crate) fn is_quantized(self) -> bool {
        matches!(self, Self::Int8 | Self::Fp8)
    }

    pub(crate) fn require_in(self, target: &Contract) -> Result<()> {
        if target.precisions.contains(&self) {
            return Ok(());
        }
        let hint = format!(
            "--precision takes {} there",
            crate::diagnostic::join(target.precisions, " or ").to_lowercase()
        );
        Err(Error::toolchain(Code::UnsupportedPrecision, format!("{} has no {self}", target.name)).hint(hint))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["FP32", "FP16", "BF16", "INT8", "FP8"][*self as usize])
    }
}
