//! The codes of errors and warnings. Scripts match on their names, so none is ever renamed or reused.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($group:ident { $(#[doc = $meaning:literal] $variant:ident = $name:literal,)* })*) => {
        /// The cause of an error or a warning. Unlike the message, it stays the same in later releases.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[doc = $meaning] #[serde(rename = $name)] $variant,)*)*
            /// Recorded by a kiln that had no codes, or that has one which this release lacks.
            #[default]
            #[serde(other, rename = "unspecified")]
            Unspecified,
        }

        /// Writes the name that reports have, such as `int64-overflow`.
        impl fmt::Display for Code {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(match self {
                    $($(Self::$variant => $name,)*)*
                    Self::Unspecified => "unspecified",
                })
            }
        }

        /// Each group, with its codes and their meanings.
        #[cfg(test)]
        const GROUPS: &[(&str, &[(Code, &str)])] =
            &[$((stringify!($group), &[$((Code::$variant, $meaning)),*])),*];
    };
}

codes! {
    Errors {
        /// The model, the data or another file that was named cannot be read.
        UnreadableFile = "unreadable-file",
        /// A file changed or was cut short during the conversion.
        FileChanged = "file-changed",
        /// The file is not ONNX, a PyTorch model or an engine, whichever was expected.
        UnknownFormat = "unknown-format",
        /// The opset or the file's format is one that kiln does not read.
        UnsupportedVersion = "unsupported-version",
        /// The model breaks the rules of its format.
        MalformedModel = "malformed-model",
        /// The model is larger or more deeply nested than kiln or the target allows.
        ModelTooLarge = "model-too-large",
        /// The model has operators that kiln or the target does not support.
        UnsupportedOperators = "unsupported-operators",
        /// The PyTorch model does something that kiln cannot convert.
        UnsupportedCode = "unsupported-code",
        /// An input or output is of a kind that kiln or the target cannot take.
        UnsupportedInterface = "unsupported-interface",
        /// The PyTorch model raises an exception for these inputs.
        ModelRaises = "model-raises",
        /// A node is certain to fail, at a point of the profile or on any input.
        ModelCannotRun = "model-cannot-run",
        /// A dynamic dimension, or an input that decides a shape, has no bounds.
        MissingBounds = "missing-bounds",
        /// Shapes or ranges contradict the model or each other.
        InvalidProfile = "invalid-profile",
        /// The target needs one size for every dimension.
        NeedsStaticShapes = "needs-static-shapes",
        /// An option names an input, output, dimension or node that the model lacks.
        UnknownName = "unknown-name",
        /// A tensor has, or `--dtype` or `--io-type` gives it, a type that it or the target cannot have.
        TypeMismatch = "type-mismatch",
        /// An INT64 tensor can exceed INT32, and has to be narrowed.
        Int64Overflow = "int64-overflow",
        /// A FLOAT64 value is too large or too small for FLOAT32.
        Float64OutOfRange = "float64-out-of-range",
        /// An input or output can exceed its `--io-type`.
        IoTypeOverflow = "io-type-overflow",
        /// The target, the GPU or the model cannot have that precision.
        UnsupportedPrecision = "unsupported-precision",
        /// The target needs `--data` to calibrate on.
        MissingData = "missing-data",
        /// The data does not fit the inputs of the model or the engine.
        DataMismatch = "data-mismatch",
        /// Less of the model runs on TI's accelerator than was demanded.
        TooLittleOffload = "too-little-offload",
        /// The engine does not fit Triton, or the configuration that is there.
        TritonMismatch = "triton-mismatch",
        /// An engine is not the one that its manifest describes.
        ManifestMismatch = "manifest-mismatch",
        /// The engine holds code for the CPU, and `--allow-host-code` is not given.
        HostCodeRefused = "host-code-refused",
        /// An option is unknown, or its value is malformed.
        InvalidOption = "invalid-option",
        /// Options contradict each other.
        ConflictingOptions = "conflicting-options",
        /// The pipeline file is unreadable or malformed.
        InvalidPipelineFile = "invalid-pipeline-file",
        /// The output would overwrite the model or its data.
        OutputReplacesInput = "output-replaces-input",
        /// There is no home folder for the cache or an installation.
        NoHomeFolder = "no-home-folder",
        /// The worker cannot be started, or is another build of kiln.
        WorkerUnavailable = "worker-unavailable",
        /// TensorRT or TI's tools are not installed where kiln looks.
        ToolchainMissing = "toolchain-missing",
        /// The toolchain is there, but does not load or work.
        ToolchainBroken = "toolchain-broken",
        /// The toolchain does not suit the chip, the SDK, the options or kiln.
        ToolchainMismatch = "toolchain-mismatch",
        /// NVIDIA's driver is missing, or fails.
        DriverUnavailable = "driver-unavailable",
        /// The GPU is missing, or it or its driver does not suit the release.
        GpuUnfit = "gpu-unfit",
        /// The `--platform` file does not describe a machine that can build.
        InvalidPlatform = "invalid-platform",
        /// `kiln setup` could not get the pinned release.
        SetupFailed = "setup-failed",
        /// With `--cache-only` or `--platform`, the artifact is not in the cache.
        NotInCache = "not-in-cache",
        /// TensorRT's parser rejects the model.
        ParserRejected = "parser-rejected",
        /// The vendor's builder reports a failure.
        BuildFailed = "build-failed",
        /// The vendor's builder crashed or was killed.
        BuilderCrashed = "builder-crashed",
        /// The engine does not load or run.
        EngineFailed = "engine-failed",
        /// `verify` found a difference.
        ResultDiffers = "result-differs",
        /// `--verify` could compare nothing.
        NothingVerified = "nothing-verified",
        /// `kiln reduce` has no failure to preserve.
        NotReproduced = "not-reproduced",
        /// Models of a pipeline file failed; each one's report has its own code.
        ModelsFailed = "models-failed",
        /// The output or another file could not be written.
        WriteFailed = "write-failed",
        /// The cache is full or read-only.
        CacheUnwritable = "cache-unwritable",
        /// A local or remote cache had damaged files.
        CacheDamaged = "cache-damaged",
        /// A stage ran out of memory.
        OutOfMemory = "out-of-memory",
        /// A stage, or the budget of `kiln reduce`, ran out of time.
        TimedOut = "timed-out",
        /// The builder gave no sign of life for `--stall-timeout`.
        BuilderStalled = "builder-stalled",
        /// Another run held the same key or GPU until the timeout.
        LockTimedOut = "lock-timed-out",
        /// Stopped by SIGINT.
        Interrupted = "interrupted",
        /// Stopped by SIGTERM.
        Terminated = "terminated",
        /// A fault in kiln.
        Internal = "internal",
    }
    Warnings {
        /// A missing min, opt or max shape was copied from another.
        ShapeAssumed = "shape-assumed",
        /// An input has one name on several axes, which are taken to be equal.
        RepeatedDimension = "repeated-dimension",
        /// The profile has sizes that tracing or exporting may have assumed away.
        TracedShapeDiffers = "traced-shape-differs",
        /// An export holds only for some of the sizes that the profile allows.
        GuardUnchecked = "guard-unchecked",
        /// The model changes a buffer or an input in place, and no run sees that of the one before.
        StateNotKept = "state-not-kept",
        /// Less than half of the work of the model's layers is in 8 bits.
        LittleQuantized = "little-quantized",
        /// The quantized model is beyond its tolerance, or was not measured.
        AccuracyNotKept = "accuracy-not-kept",
        /// The samples are few, seem unscaled, or have a file among them that is skipped.
        DoubtfulData = "doubtful-data",
        /// An integer tensor is not proved to fit its narrower type; an error with `--int64 strict`.
        Int64Unproved = "int64-unproved",
        /// INT64 is left to a builder that clamps it unchecked.
        Int64Clamped = "int64-clamped",
        /// FLOAT64 became FLOAT32.
        Float64Narrowed = "float64-narrowed",
        /// A value, or the result of a node, does not survive in FLOAT32.
        Float64ValueLost = "float64-value-lost",
        /// An input or output has another type than in the model.
        IoTypeChanged = "io-type-changed",
        /// An operator of an unknown domain is passed on, for a plugin to provide.
        PluginOperator = "plugin-operator",
        /// Quantization that the target lacks is done in float arithmetic.
        QuantizationInFloats = "quantization-in-floats",
        /// A NonMaxSuppression has more boxes than the target looks at.
        TooManyBoxes = "too-many-boxes",
        /// `--max-rewrites` stopped the rewriting.
        RewritesStopped = "rewrites-stopped",
        /// The model could not be run to find what must stay in FP32.
        PrecisionUntried = "precision-untried",
        /// Many nodes stay in FP32 because of seeded inputs, which may be unlike real ones.
        PrecisionBySeeds = "precision-by-seeds",
        /// The builder may compute in FP16 what does not fit it.
        Fp16OverflowRisk = "fp16-overflow-risk",
        /// A pattern of `--keep-fp32` matches nothing.
        PatternUnmatched = "pattern-unmatched",
        /// An option has no effect on this target or release.
        OptionIgnored = "option-ignored",
        /// `--retry-cheaper` built the engine with less effort.
        CheaperBuild = "cheaper-build",
        /// TensorRT itself warned of something.
        BuilderWarning = "builder-warning",
        /// The engine lacks an input or output, or gives it another type.
        BindingChanged = "binding-changed",
        /// kiln has never been run with this release, or on a DLA.
        UntestedToolchain = "untested-toolchain",
        /// Triton's usual backend cannot load this engine.
        TritonIncompatible = "triton-incompatible",
        /// The `--timing-cache` file could not be updated.
        TimingCacheUnchanged = "timing-cache-unchanged",
        /// A comparison could not be made, or allows no conclusion.
        NotVerified = "not-verified",
        /// The data leaves a `--range`; an error in a conversion.
        DataOutOfRange = "data-out-of-range",
        /// The data has fewer frames than calibration should have.
        FewCalibrationFrames = "few-calibration-frames",
        /// The TIDL folder names no task, which TI's applications need.
        TaskMissing = "task-missing",
        /// The outputs are not what TI's applications expect for the task, or were changed to be.
        TaskMismatch = "task-mismatch",
        /// The program on the board must set up ONNX Runtime as the compilation did.
        BoardMustMatch = "board-must-match",
        /// Nothing says which chip TI's tools are for.
        ChipUnchecked = "chip-unchecked",
        /// The remote cache could not be read or written.
        RemoteCacheUnavailable = "remote-cache-unavailable",
        /// The cache is over its size, and could not be pruned.
        CacheNotPruned = "cache-not-pruned",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/codes.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let (introduction, _) = manual.split_once("\n## Errors\n").unwrap();
        let mut expected = introduction.to_owned();
        for (group, codes) in GROUPS {
            expected += &format!("\n## {group}\n\n| Code | Meaning |\n|---|---|\n");
            for (code, meaning) in *codes {
                expected += &format!("| `{code}` | {} |\n", meaning.trim().trim_end_matches('.'));
            }
        }
        if std::env::var_os("KILN_BLESS").is_some() {
            return std::fs::write(path, expected).unwrap();
        }
        assert!(manual == expected, "docs/codes.md is out of date; refresh it with KILN_BLESS=1 cargo test");
    }

    #[test]
    fn every_name_is_kebab_case_and_reads_back() {
        for &(code, _) in GROUPS.iter().flat_map(|(_, codes)| *codes) {
            let name = code.to_string();
            assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')), "{name}");
            assert_eq!(serde_json::from_value::<Code>(name.into()).unwrap(), code);
        }
    }
}
