//! The options of a TIDL build, and the provider options that they come to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::chips::{Chip, Sdk};
use crate::diagnostic::{Code, Error, Result, join, nearest};

const ADVANCED: &str = "advanced_options:";
const DETECTION: &str = "object_detection:";

/// All that TI documents, by prefix. Its compiler ignores any other name without a word.
const KNOWN: [(&str, &str); 3] = [
    ("", "accuracy_level allow_list:layer_name bias_calibration_factor debug_level deny_list deny_list:layer_name
          deny_list:layer_type max_num_subgraphs model_type ti_internal_nc_flag"),
    (ADVANCED, "activation_clipping add_data_convert_ops batch_mode bias_calibration bias_clipping
          c7x_firmware_version calibration_iterations channel_wise_quantization custom_layers_names_list
          enable_custom_layers enable_rt_multi_subgraph_support enable_tfr_optimization graph_optimization_level
          high_resolution_optimization inference_mode m_channel_split_layers_names_list
          m_spatial_split_layers_names_list max_num_subgraph_nodes mixed_precision_factor nc_temp_info_dir
          net_inelement_type network_name num_cores optimize_batchnorm_higherdims
          output_feature_16bit_names_list packetize_mode params_16bit_names_list
          pre_batchnorm_fold quantization_scale_type single_core_layers_names_list temp_buffer_dir weight_clipping"),
    (DETECTION, "confidence_threshold keep_top_k nms_threshold nms_type top_k"),
];

/// Those that must agree with the rest of the bundle, or that name a file which is in no key.
const RESERVED: [(&str, &str); 10] = [
    ("partial_init_during_compile", "it breaks the emulation by which kiln checks the artifacts"),
    ("tidl_tools_path", "use --tidl-tools"),
    ("artifacts_folder", "use -o"),
    ("tensor_bits", "use --tensor-bits"),
    ("calibration_frames", "use --calibration-frames"),
    ("prequantized_model", "kiln sets it for a model with QuantizeLinear and DequantizeLinear nodes"),
    ("quant_params_proto_path", "give the ranges as a QDQ model"),
    ("log_file_name", "kiln keeps the log itself"),
    ("meta_arch_type", "use --meta-arch"),
    ("meta_layers_names_list", "use --meta-layers"),
];

#[rustfmt::skip]
const META_ARCHITECTURES: [(&str, u8); 9] = [
    ("ssd", 3), ("yolov3", 4), ("retinanet", 5), ("efficientdet", 5), ("yolov5", 6), ("yolov7", 6), ("yolox", 6),
    ("pointpillars", 7), ("yolov8", 8),
];

/// Options for [`Target::Tidl`](crate::Target::Tidl).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TidlOptions {
    /// The chip, under any of its names.
    pub soc: Option<String>,
    /// The folder of TI's tools for that chip.
    pub tools: Option<PathBuf>,
    /// The Python that has TI's ONNX Runtime. Default: `python3`.
    pub python: Option<PathBuf>,
    /// The release of the board's SDK, as in `11.0`.
    pub sdk: Option<String>,
    /// Write a bundle to compile elsewhere.
    pub prepare_only: bool,
    /// What the board's applications should do with the outputs.
    pub task: Option<TidlTask>,
    /// 8 or 16, or 32 to debug in emulation. Default: 8.
    pub tensor_bits: Option<u8>,
    /// A file with the name of each class on a line. Default: their numbers.
    #[serde(default)]
    pub labels: Option<PathBuf>,
    /// Operators to keep on Arm.
    pub deny_operators: Vec<String>,
    /// Nodes to keep on Arm.
    pub deny_nodes: Vec<String>,
    /// A detector's kind, such as `yolov5`, and the prototxt that describes its head.
    pub meta_architecture: Option<(String, PathBuf)>,
    /// The most frames to calibrate on. Default: 50.
    pub calibration_frames: Option<u32>,
    /// Default: 12.
    pub calibration_iterations: Option<u32>,
    /// Further options of TI's compiler.
    pub provider_options: BTreeMap<String, String>,
    /// Options that kiln does not know, under their full names.
    #[serde(default)]
    pub unchecked_options: BTreeMap<String, String>,
    /// The least share of nodes on the accelerator, in percent.
    pub min_offload: Option<f64>,
    /// The most pieces that the accelerator's share may fall into.
    pub max_subgraphs: Option<usize>,
    /// The least cosine similarity of emulated outputs to the float model's. Default: 0.9.
    pub min_similarity: Option<f64>,
}

/// What a model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[non_exhaustive]
pub enum TidlTask {
    /// A class for the image.
    Classification,
    /// Boxes.
    Detection,
    /// A class for each pixel.
    Segmentation,
}

impl TidlOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let chip = self.chip()?;
        if let Some(sdk) = self.board_sdk()?.filter(|sdk| chip.gaps.contains(sdk)) {
            return Err(Error::toolchain(
                Code::ToolchainMismatch,
                format!("SDK {sdk} has no release for the {}", chip.name()),
            ));
        }
        self.for_provider(1, false).map(drop)
    }

    pub(super) fn chip(&self) -> Result<&'static Chip> {
        Chip::named(self.soc.as_deref())
    }

    pub(super) fn board_sdk(&self) -> Result<Option<Sdk>> {
        self.sdk.as_deref().map(Sdk::parse).transpose()
    }

    /// All but the paths, which the script adds. TI parses every value as text.
    pub(super) fn for_provider(&self, frames: usize, is_quantized: bool) -> Result<BTreeMap<String, String>> {
        let (chip, bits) = (self.chip()?, self.tensor_bits.unwrap_or(8));
        if !matches!((bits, is_quantized), (8, _) | (16 | 32, false)) {
            return Err(Error::usage(Code::InvalidOption, format!("--tensor-bits cannot be {bits}"))
                .hint("use 8; a float model also takes 16, and 32 to debug in emulation"));
        }
        let numbers = [
            ("", "tensor_bits", bits.into()),
            ("", "accuracy_level", 1),
            ("", "max_num_subgraphs", 16),
            (ADVANCED, "calibration_frames", frames),
            (ADVANCED, "calibration_iterations", self.calibration_iterations.unwrap_or(12) as usize),
            (ADVANCED, "add_data_convert_ops", 3),
            (ADVANCED, "quantization_scale_type", if chip.has_asymmetric_quantization { 4 } else { 1 }),
            (ADVANCED, "prequantized_model", is_quantized.into()),
        ];
        let mut options: BTreeMap<_, _> =
            numbers.map(|(prefix, name, value)| (format!("{prefix}{name}"), value.to_string())).into();
        for (kind, names) in [("layer_type", &self.deny_operators), ("layer_name", &self.deny_nodes)] {
            if let Some(name) = names.iter().find(|name| name.contains([',', ' '])) {
                return Err(Error::usage(
                    Code::InvalidOption,
                    format!("TI's deny lists cannot hold `{name}`, with its space or comma"),
                ));
            }
            options.extend(names.first().map(|_| (format!("deny_list:{kind}"), names.join(","))));
        }
        if let Some((name, _)) = &self.meta_architecture {
            options.insert("model_type".into(), "OD".into());
            options.insert(format!("{DETECTION}meta_arch_type"), meta_architecture(name)?.to_string());
        }
        for (name, value) in &self.provider_options {
            options.insert(full_name(name)?, as_text(name, value)?);
        }
        for (name, value) in &self.unchecked_options {
            require_not_reserved(name)?;
            options.insert(name.clone(), as_text(name, value)?);
        }
        require_consistent(&options, chip)?;
        Ok(options)
    }
}

fn meta_architecture(name: &str) -> Result<u8> {
    let known = META_ARCHITECTURES
        .iter()
        .find(|(known, code)| known.eq_ignore_ascii_case(name) || code.to_string() == name);
    known.map(|&(_, code)| code).ok_or_else(|| {
        Error::usage(Code::InvalidOption, format!("`{name}` is not a meta-architecture"))
            .hint(format!("use one of {}", join(META_ARCHITECTURES.map(|(name, _)| name), ", ")))
    })
}

/// Gives the name without its prefix.
fn require_not_reserved(given: &str) -> Result<&str> {
    let bare = [ADVANCED, DETECTION].iter().find_map(|prefix| given.strip_prefix(prefix)).unwrap_or(given);
    match RESERVED.iter().find(|(name, _)| *name == bare) {
        Some((_, hint)) => {
            Err(Error::usage(Code::InvalidOption, format!("--tidl-option cannot set `{given}`")).hint(*hint))
        }
        None => Ok(bare),
    }
}

/// The prefix may be left out.
fn full_name(given: &str) -> Result<String> {
    let bare = require_not_reserved(given)?;
    let all =
        || KNOWN.iter().flat_map(|(prefix, names)| names.split_whitespace().map(move |name| (prefix, name)));
    all().find(|(_, name)| *name == bare).map(|(prefix, name)| format!("{prefix}{name}")).ok_or_else(|| {
        let hint = match nearest(bare, all().map(|(_, name)| name)) {
            Some(name) => {
                format!("did you mean `{name}`? If your tools have it, use --tidl-unchecked-option")
            }
            None => "if your tools have it, use --tidl-unchecked-option".into(),
        };
        Error::usage(
            Code::InvalidOption,
            format!("TI's compiler has no option `{given}`, and would ignore it"),
        )
        .hint(hint)
    })
}

fn as_text(name: &str, value: &str) -> Result<String> {
    match value.to_ascii_lowercase().as_str() {
        "" => Err(Error::usage(Code::InvalidOption, format!("--tidl-option gives `{name}` no value"))),
        "true" => Ok("1".into()),
        "false" => Ok("0".into()),
        _ => Ok(value.into()),
    }
}

fn require_consistent(options: &BTreeMap<String, String>, chip: &Chip) -> Result<()> {
    let number =
        |name: &str| options.get(&format!("{ADVANCED}{name}")).and_then(|value| value.parse::<u32>().ok());
    let has = |prefix| options.keys().any(|name| name.starts_with(prefix));
    let lacks =
        |what: &str| Err(Error::usage(Code::ConflictingOptions, format!("the {} has {what}", chip.name())));
    match () {
        () if number("num_cores") > Some(chip.cores)
            || number("inference_mode") > Some(0) && chip.cores == 1 =>
        {
            lacks(&format!("only {} of the C7x cores that these options need", chip.cores))
        }
        () if number("quantization_scale_type") == Some(4) && !chip.has_asymmetric_quantization => {
            lacks("no asymmetric quantization, which quantization_scale_type=4 asks for")
        }
        () if has("allow_list") && has("deny_list") => {
            Err(Error::usage(Code::ConflictingOptions, "an allow list cannot go with a deny list"))
        }
        () => Ok(()),
    }
}
