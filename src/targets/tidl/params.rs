//! `param.yaml`, which tells the board's applications how to run the model.

use std::fmt::Write;

use super::bundle::OptimizationLevel;
use super::{Task, labels};
use crate::data::{ImageInput, Layout};
use crate::diagnostic::join;
use crate::graph::{DType, Model, Type};

/// `image` is `None` for a model whose first input is no batch of images.
pub fn write(
    model: &Model,
    task: Task,
    soc: &str,
    level: OptimizationLevel,
    image: Option<&ImageInput>,
) -> String {
    let mut yaml = format!("input_dataset:\n  name: {}\n", labels::NAME);
    if let Some(kind) = task.kind {
        _ = writeln!(yaml, "task_type: {}", format!("{kind:?}").to_lowercase());
    }
    let inputs = model.inputs().map(|(_, input)| (&input.name, &input.declared));
    let outputs = model.graph.outputs.iter().map(|output| (&output.name, &output.declared));
    let _ = write!(
        yaml,
        "session:\n  session_name: onnxrt\n  target_device: {soc}\n  model_path: {}\n  artifacts_folder: artifacts\n  \
         runtime_options:\n    onnxruntime:graph_optimization_level: {}\n  input_details:{}\n  output_details:{}\n",
        super::bundle::MODEL,
        level as u8,
        details(inputs),
        details(outputs),
    );
    match image {
        Some(image) => yaml += &preprocessing(image),
        None => yaml += "  input_optimization: true\npreprocess: {}\n",
    }
    yaml + match task.has_score_before_label {
        true => "postprocess:\n  formatter:\n    src_indices: [5, 4]\n    dst_indices: [4, 5]\n",
        false => "postprocess: {}\n",
    }
}

fn preprocessing(image: &ImageInput) -> String {
    let layout = if image.layout == Layout::Nchw { "NCHW" } else { "NHWC" };
    let resize = if let [side] = image.resize[..] { side.to_string() } else { list(&image.resize) };
    let is_raw = image.mean.iter().all(|&mean| mean == 0.0) && image.scale.iter().all(|&scale| scale == 1.0);
    // Rust never prints a float with an exponent, which YAML 1.1 could take for text.
    let (mean, scale, crop, is_bgr) =
        (list(&image.mean), list(&image.scale), list(&image.crop), image.is_bgr);
    format!(
        "  input_data_layout: {layout}\n  input_optimization: {is_raw}\n  input_mean: {mean}\n  input_scale: {scale}\n\
         preprocess:\n  resize: {resize}\n  crop: {crop}\n  data_layout: {layout}\n  reverse_channels: {is_bgr}\n"
    )
}

fn details<'a>(ports: impl Iterator<Item = (&'a String, &'a Option<Type>)>) -> String {
    let entry = |(name, declared): (&String, &Option<Type>)| {
        let extents = declared.as_ref().and_then(Type::shape).unwrap_or_default();
        let shape: Vec<_> =
            extents.iter().map(|extent| extent.fixed().map_or(-1, |size| size as i64)).collect();
        let element = match declared.as_ref().and_then(Type::dtype) {
            Some(DType::F32) | None => "float",
            Some(dtype) => dtype.name(),
        };
        format!("\n  - name: {}\n    shape: {}\n    type: tensor({element})", quoted(name), list(&shape))
    };
    Some(ports.map(entry).collect::<String>()).filter(|text| !text.is_empty()).unwrap_or_else(|| " []".into())
}

fn list(numbers: &[impl std::fmt::Display]) -> String {
    format!("[{}]", join(numbers, ", "))
}

/// In ASCII, so that it reads the same under any locale.
pub fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
