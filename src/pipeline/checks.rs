//! Refuses options that contradict each other, before any work is done.

use std::path::Path;

use super::job::{Job, QuantizationOptions, Stage, Target, has_extension, parse_dtype};
use crate::diagnostic::{Code, Error, Result};
use crate::passes::{Int64, Precision};
use crate::targets::contract_for;
use crate::targets::tidl::TidlOptions;

impl Job {
    /// The job with each option spelled one way.
    pub(crate) fn checked(&self) -> Result<Self> {
        if let Some((_, complaint)) = self.contradictions().into_iter().find(|(holds, _)| *holds) {
            return Err(Error::usage(Code::ConflictingOptions, complaint));
        }
        self.prepare_for.as_deref().map(contract_for).transpose()?;
        self.parsed_io_types()?;
        self.input_types.iter().chain(&self.output_types).try_for_each(|text| parse_dtype(text).map(drop))?;
        if self.target == Target::Tidl {
            self.tidl.check()?;
        }
        let cache_only = self.cache_only || self.platform.is_some();
        Ok(Self { builder: self.builder.clone().normalized()?, cache_only, ..self.clone() }
            .with_names_settled())
    }

    /// The page is also written after a failure, so it must not be able to replace anything else.
    pub(super) fn page(&self) -> Option<&Path> {
        self.report.as_deref().filter(|path| has_extension(path, &["html", "htm"]) && !self.writes(path))
    }

    /// Whether the artifact or one of its companions goes there.
    fn writes(&self, path: &Path) -> bool {
        let companions = ["json", "data"].map(|extension| self.output.with_added_extension(extension));
        let Ok(path) = std::path::absolute(path) else { return false };
        let mut written = companions.iter().chain([&self.output]).chain(&self.depfile);
        written.any(|other| std::path::absolute(other).is_ok_and(|other| path.starts_with(other)))
    }

    fn contradictions(&self) -> Vec<(bool, &'static str)> {
        let (is_onnx, is_tidl, is_engine) =
            (self.target == Target::Onnx, self.target == Target::Tidl, self.target.is_engine());
        let skips = |stage| self.skip.contains(&stage);
        let is_halved = self.precision != Precision::Fp32;
        let (is_quantized, quantization) = (self.precision.is_quantized(), &self.quantization);
        // The tools may come from the environment, and the chip goes with `--for tidl` too.
        let has_tidl_options =
            TidlOptions { tools: None, soc: None, ..self.tidl.clone() } != TidlOptions::default();
        let is_folder_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('/');
        vec![
            (
                self.prepare_for.is_some() && !is_onnx,
                "--for goes with --target onnx; any other artifact is prepared for its own builder",
            ),
            (
                is_onnx && has_extension(&self.output, &["engine", "plan", "trt"]),
                "--target onnx would write ONNX under an engine's name",
            ),
            (
                !is_onnx && has_extension(&self.output, &["onnx"]),
                "only --target onnx can be written under an ONNX name",
            ),
            (
                !self.skip.iter().all(|stage| stage.is_optional()),
                "only legalize, fold, lower and verify can be skipped",
            ),
            (
                skips(Stage::Legalize) && !self.io_types.is_empty(),
                "--io-type needs legalize, which is skipped",
            ),
            (
                skips(Stage::Legalize) && self.int64 == Int64::Strict,
                "--int64 strict needs legalize, which is skipped",
            ),
            (
                skips(Stage::Lower) && (is_halved || is_tidl),
                "--precision and --target tidl need lower, which is skipped",
            ),
            (skips(Stage::Verify) && self.verify.is_some(), "--verify asks for a stage that is skipped"),
            (
                self.data.images.letterbox && !self.data.images.resize.is_empty(),
                "--letterbox scales each image to fit, so --resize has nothing to choose",
            ),
            (!is_halved && !self.keep_fp32.is_empty(), "--keep-fp32 goes with --precision fp16 or bf16"),
            (
                is_tidl && is_halved && !is_quantized,
                "TIDL has no 16-bit floats; --tensor-bits 16 quantizes to 16 bits",
            ),
            (
                !is_quantized && *quantization != QuantizationOptions::default(),
                "--calibration, --calib and --keep-float go with --precision int8 or fp8, and --tolerance with those or --verify",
            ),
            (
                quantization.cache_file.is_some() && quantization.calibration.is_some(),
                "--calib has the ranges already, so --calibration has none to choose",
            ),
            (
                is_tidl && !quantization.keep_float.is_empty(),
                "TIDL quantizes every layer; --deny-node runs one on Arm, in float",
            ),
            (
                !is_tidl && (has_tidl_options || is_engine && self.tidl.soc.is_some()),
                "the TIDL options go with --target tidl",
            ),
            (
                self.cache.is_none() && (self.cache_only || self.platform.is_some()),
                "--cache-only and --platform need a cache",
            ),
            (self.log.as_deref().is_some_and(|log| self.writes(log)), "--log needs a file of its own"),
            (
                self.report.is_some() && self.page().is_none(),
                "--report needs a file of its own, whose name ends in .html; --json prints the report as JSON",
            ),
            (self.platform.is_some() && !is_engine, "--platform describes a machine that builds engines"),
            (self.triton.is_some() && !is_engine, "--triton-repo is for engines"),
            (
                self.triton.as_ref().is_some_and(|model| !is_folder_name(&model.name)),
                "a Triton model's name must be that of a folder",
            ),
        ]
    }
}
