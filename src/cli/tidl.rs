//! The options for TI's chips.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use modelkiln::{Partition, TidlOptions, TidlTask};

use super::{terminal, values};

/// Those that decide the partition, which `inspect` takes too.
#[derive(Args)]
#[command(next_help_heading = "TIDL")]
pub struct Chip {
    /// The chip, as in am68a, tda4vm or J721E
    #[arg(long, value_name = "NAME")]
    soc: Option<String>,
    /// The release of the board's SDK, as in 11.0; tools that it cannot load are refused
    #[arg(long, value_name = "VERSION")]
    ti_sdk: Option<String>,
    /// The width of quantized tensors; 32 is for debugging, and runs on no board [default: 8]
    #[arg(long, value_name = "8|16|32")]
    tensor_bits: Option<u8>,
    /// Keep these operators on Arm
    #[arg(long, value_name = "OP,...", value_delimiter = ',')]
    deny_op: Vec<String>,
    /// Keep these nodes on Arm
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    deny_node: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "TIDL")]
pub struct Tidl {
    #[command(flatten)]
    chip: Chip,
    /// TI's tidl_tools folder for the chip
    #[arg(long, value_name = "DIR", env = "TIDL_TOOLS_PATH", value_hint = ValueHint::DirPath)]
    tidl_tools: Option<OsString>,
    /// The Python that has TI's ONNX Runtime [default: python3]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::CommandName)]
    tidl_python: Option<PathBuf>,
    /// Write a bundle that compiles with one command in TI's container
    #[arg(long)]
    prepare_only: bool,
    /// The task for param.yaml
    #[arg(long, ignore_case = true)]
    task: Option<TidlTask>,
    /// The name of each class on a line, for TI's applications [default: their numbers]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The most frames of --data to calibrate on [default: 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    calibration_frames: Option<u32>,
    /// The rounds of bias calibration [default: 12]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    calibration_iterations: Option<u32>,
    /// Run a detector's head on the accelerator: ssd, retinanet, yolov5, yolov8 and so on
    #[arg(long, value_name = "NAME", requires = "meta_layers")]
    meta_arch: Option<String>,
    /// The prototxt that describes that head
    #[arg(long, value_name = "FILE", requires = "meta_arch")]
    meta_layers: Option<PathBuf>,
    /// Another option of TI's compiler
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::assignment)]
    tidl_option: Vec<(String, String)>,
    /// One that kiln does not know, under its full name
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::assignment)]
    tidl_unchecked_option: Vec<(String, String)>,
    /// Fail unless this share of the nodes runs on the accelerator
    #[arg(long, value_name = "PERCENT", value_parser = values::percent)]
    min_offload: Option<f64>,
    /// Fail if the accelerator's share falls into more pieces
    #[arg(long, value_name = "N")]
    max_subgraphs: Option<usize>,
    /// Fail if an emulated output's cosine similarity to the float model's is lower [default: 0.9]
    #[arg(long, value_name = "COSINE", value_parser = values::number::<f64>)]
    min_similarity: Option<f64>,
}

impl Chip {
    pub fn options(&self) -> TidlOptions {
        let trimmed = |names: &[String]| names.iter().map(|name| name.trim().into()).collect();
        let mut options = TidlOptions::default();
        (options.soc, options.sdk, options.tensor_bits) =
            (self.soc.clone(), self.ti_sdk.clone(), self.tensor_bits);
        (options.deny_operators, options.deny_nodes) = (trimmed(&self.deny_op), trimmed(&self.deny_node));
        options
    }
}

impl Tidl {
    pub fn options(&self) -> TidlOptions {
        let mut options = self.chip.options();
        options.tools = self.tidl_tools.clone().filter(|folder| !folder.is_empty()).map(PathBuf::from);
        options.python.clone_from(&self.tidl_python);
        (options.prepare_only, options.task) = (self.prepare_only, self.task);
        options.calibration_frames = self.calibration_frames;
        options.calibration_iterations = self.calibration_iterations;
        options.meta_architecture = self.meta_arch.clone().zip(self.meta_layers.clone());
        options.provider_options.extend(self.tidl_option.iter().cloned());
        options.unchecked_options.extend(self.tidl_unchecked_option.iter().cloned());
        options.labels.clone_from(&self.labels);
        (options.min_offload, options.max_subgraphs) = (self.min_offload, self.max_subgraphs);
        options.min_similarity = self.min_similarity;
        options
    }
}

pub fn describe(partition: &Partition) -> String {
    let Partition { soc, tools, counts, multiply_accumulates, offloaded_multiply_accumulates, .. } =
        partition;
    let share = 100.0 * *offloaded_multiply_accumulates as f64 / (*multiply_accumulates).max(1) as f64;
    let reasons = terminal::table(partition.reasons().into_iter().map(|line| [format!("on Arm: {line}")]));
    format!(
        "prediction for the {soc} with tools {tools}: {counts}, with {share:.1}% of the multiply-accumulates{reasons}"
    )
}
