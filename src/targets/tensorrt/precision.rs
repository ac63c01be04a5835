//! 16-bit floats: which GPUs have them, and how a builder that chooses precisions itself is held to the model's.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::ffi::{Config, Network, Setting};
use super::machine::dotted;
use super::{BuilderOptions, Identity, Release, Request};
use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result, Warning, name_list};
use crate::graph::{DType, Names, Node, Op};
use crate::passes::Precision;
use crate::profile::Envelope;

impl Identity {
    /// Otherwise the build would die deep in a kernel compiler, or give a slower engine than FP32.
    pub fn require_precision(&self, precision: Precision, options: &BuilderOptions) -> Result<()> {
        let asked = options.compute_capabilities.iter().map(|number| (number / 10, number % 10));
        let lacks = |capability: &(u32, u32)| match precision {
            Precision::Fp32 => false,
            Precision::Fp16 => *capability < (5, 3) || *capability == (6, 1),
            Precision::Bf16 => *capability < (8, 0),
            Precision::Int8 => *capability < (6, 1),
            Precision::Fp8 => *capability < (8, 9),
        };
        match self.gpu.iter().map(|gpu| gpu.compute_capability).chain(asked).find(lacks) {
            Some(capability) => Err(Error::toolchain(
                Code::UnsupportedPrecision,
                format!("a GPU of compute capability {} has no fast {precision}", dotted(capability)),
            )
            .hint(match precision {
                Precision::Bf16 => "use --precision fp16",
                Precision::Fp8 => "FP8 needs 8.9 or later; use --precision int8",
                _ => "use --precision fp32",
            })),
            None => Ok(()),
        }
    }
}

/// What a builder may round a model's FP32 to, by its own choice.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Rounding {
    Nothing,
    Tf32,
    Fp16,
}

impl BuilderOptions {
    pub(crate) fn rounding(&self) -> Rounding {
        match () {
            () if self.plain_fp16 => Rounding::Fp16,
            () if self.no_tf32 => Rounding::Nothing,
            () => Rounding::Tf32,
        }
    }
}

impl Release {
    /// Before 11, a DLA takes no strongly typed network, and in one the builder has no precisions to
    /// choose. From 11 there is no other kind.
    pub fn is_strongly_typed(self, options: &BuilderOptions) -> bool {
        let has = |row| self.abi().is_some_and(|abi| abi.has(row));
        let needs_flags = options.dla_core.is_some() || options.plain_fp16;
        has("NetworkDefinitionCreationFlag::kSTRONGLY_TYPED") && !(needs_flags && has("BuilderFlag::kFP16"))
    }

    /// Pinned to FLOAT32, a loop's state comes out one turn short on 8.5. Without the pin, it is rounded to 16 bits.
    pub fn require_safe_loops(self, mixed_loops: &[String], options: &BuilderOptions) -> Result<()> {
        if mixed_loops.is_empty() || self.is_strongly_typed(options) {
            return Ok(());
        }
        let message = "among 16-bit floats, a loop that carries FP32 needs strong typing, \
                       which TensorRT 8 and a DLA before TensorRT 11 lack";
        Err(Error::refused(Code::UnsupportedPrecision, message)
            .details([format!("loops: {}", name_list(mixed_loops))])
            .hint("build the model's FP32 form, as it is or with --plain-fp16 and --verify"))
    }
}

/// A DLA computes in FP16 or INT8 alone, and the builder gives the GPU all else without an error.
pub fn idle_dla(Request { model, options, .. }: &Request) -> Option<Warning> {
    if options.dla_core.is_none() || options.plain_fp16 {
        return None;
    }
    let envelope = Envelope::default();
    let analysis = Analysis::of(model, &envelope);
    let is_narrow = |node: &&Node| {
        node.op == Op::DequantizeLinear || node.results().any(|id| analysis.fact(id).is(DType::F16))
    };
    let message = "a DLA computes only in FP16 or INT8, so all of this model falls back to the GPU";
    (!model.graph.all_nodes().iter().any(is_narrow))
        .then(|| Warning::new(Code::OptionIgnored, message).hint("add --fp16"))
}

/// For a network that is not strongly typed. Allows 16 bits if the model has any, and pins each layer
/// that stands for one of its FLOAT32 nodes.
pub fn follow_types(
    Request { model, options, .. }: &Request,
    config: &Config,
    network: &Network,
    release: Release,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let (envelope, names) = (Envelope::default(), Names::of(model));
    let (analysis, producers) = (Analysis::of(model, &envelope), model.graph.producers());
    let has = |dtype| producers.keys().any(|&id| analysis.fact(id).is(dtype));
    let flags: Vec<_> = [(DType::F16, "kFP16"), (DType::BF16, "kBF16")]
        .into_iter()
        .filter(|(dtype, _)| has(*dtype))
        .map(|(_, flag)| flag)
        .collect();
    if flags.is_empty() {
        return Ok(());
    }
    let constraints = match options.prefer_precision_constraints {
        true => "kPREFER_PRECISION_CONSTRAINTS",
        false => "kOBEY_PRECISION_CONSTRAINTS",
    };
    if let Some(flag) =
        flags.into_iter().chain([constraints]).find(|flag| !config.set(Setting::Flag(flag, true)))
    {
        return Err(Error::toolchain(
            Code::UnsupportedPrecision,
            format!("{release} has no builder flag {flag}, which 16-bit floats need here"),
        ));
    }
    // A Cast states its own type, and pinning a quantized layer would take it out of INT8.
    let is_quantized = |id| producers.get(&id).is_some_and(|node| node.op == Op::DequantizeLinear);
    let is_pinned = |(&id, node): (_, &&Node)| {
        let is_free = node.op == Op::Cast || is_quantized(id) || node.input(0).is_some_and(is_quantized);
        (names.get(id), analysis.fact(id).is(DType::F32) && !is_free)
    };
    pin_layers(network, &producers.iter().map(is_pinned).collect());
    if options.dla_core.is_some() {
        let untried = "holding the builder to the model's FP32 nodes has never been run on a DLA";
        warnings
            .push(Warning::new(Code::UntestedToolchain, untried).hint("add --verify to check the engine"));
    }
    Ok(())
}

/// The parser names a node's results after the model's values. The other layers that it adds for
/// the node, and its constants, are known by what they feed.
fn pin_layers(network: &Network, is_pinned: &FxHashMap<&str, bool>) {
    let mut feeding = FxHashSet::default();
    for layer in network.layers().iter().rev() {
        let needs_pin =
            |name: &String| is_pinned.get(name.as_str()).copied().unwrap_or_else(|| feeding.contains(name));
        if layer.float_outputs().is_some_and(|outputs| outputs.iter().any(needs_pin)) {
            layer.pin();
            feeding.extend(layer.inputs());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strong_typing_starts_with_tensorrt_10() {
        let is_strong =
            |release| Release::parse(release).unwrap().is_strongly_typed(&BuilderOptions::default());
        assert_eq!(
            ["8.5", "8.6", "10.0", "11.2", "rtx-1.4"].map(is_strong),
            [false, false, true, true, true]
        );
    }

    #[test]
    fn a_dla_is_strongly_typed_from_tensorrt_11() {
        let on_dla = BuilderOptions { dla_core: Some(0), ..BuilderOptions::default() };
        let is_strong = |release| Release::parse(release).unwrap().is_strongly_typed(&on_dla);
        assert_eq!(["8.6", "10.16", "11.4"].map(is_strong), [false, false, true]);
    }
}
