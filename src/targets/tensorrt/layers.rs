//! The time of each layer of an engine, with what the engine says of it.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// As TensorRT's descriptions of formats spell them.
const PRECISIONS: [(&str, &str); 10] = [
    ("fp32", "FP32"),
    ("float", "FP32"),
    ("bf16", "BF16"),
    ("bfloat16", "BF16"),
    ("fp16", "FP16"),
    ("half", "FP16"),
    ("fp8", "FP8"),
    ("int8", "INT8"),
    ("int32", "INT32"),
    ("int64", "INT64"),
];

/// One layer of an engine, which may be many of the model's nodes fused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LayerTime {
    /// As TensorRT calls it.
    pub name: String,
    /// Its mean time in one run.
    pub ms: f64,
    /// That of its first input. `None` unless the engine was built with detailed profiling verbosity.
    pub precision: Option<String>,
    /// The nodes of the prepared model that it computes.
    pub nodes: Vec<String>,
}

/// `times` has what the profiler has heard in `runs` runs, and `description` is the inspector's JSON.
pub fn slowest_first(times: Vec<(String, f32)>, runs: u32, description: &str) -> Vec<LayerTime> {
    let mut totals = FxHashMap::<_, f64>::default();
    times.into_iter().for_each(|(name, ms)| *totals.entry(name).or_default() += f64::from(ms));
    // 8.6 separates the nodes with a control character, which JSON does not allow.
    let description: Value =
        serde_json::from_str(&description.replace(char::is_control, " ")).unwrap_or_default();
    let described = description["Layers"].as_array().into_iter().flatten();
    let described: FxHashMap<_, _> =
        described.filter_map(|layer| Some((layer["Name"].as_str()?, layer))).collect();
    let layer = |(name, total): (String, f64)| {
        let details = described.get(name.as_str()).copied().unwrap_or(&Value::Null);
        LayerTime {
            ms: total / f64::from(runs),
            precision: precision(details),
            nodes: nodes(&name, details),
            name,
        }
    };
    let mut layers: Vec<_> = totals.into_iter().map(layer).collect();
    layers.sort_by(|a, b| b.ms.total_cmp(&a.ms).then_with(|| a.name.cmp(&b.name)));
    layers
}

fn precision(details: &Value) -> Option<String> {
    let tensor = details["Inputs"].get(0).or(details["Outputs"].get(0))?;
    let format = tensor["Format/Datatype"].as_str().or(tensor["Datatype"].as_str())?.to_lowercase();
    let (_, name) =
        PRECISIONS.into_iter().find(|(word, _)| format.split_whitespace().any(|own| own == *word))?;
    Some(name.into())
}

/// Without metadata, the name of a fused layer lists its parts.
fn nodes(name: &str, details: &Value) -> Vec<String> {
    let listed = details["Metadata"].as_str().unwrap_or_default().split("[ONNX Layer: ").skip(1);
    let listed: Vec<_> = listed.filter_map(|rest| Some(rest.rsplit_once(']')?.0.into())).collect();
    if listed.is_empty() { name.split(" + ").map(String::from).collect() } else { listed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_are_described_with_and_without_details() {
        let times =
            [("a + b", 1.0), ("c", 4.0), ("a + b", 2.0), ("c", 4.0)].map(|(name, ms)| (name.into(), ms));
        let description = "{\"Layers\": [\"a + b\", {\"Name\": \"c\", \"Metadata\": \"[ONNX Layer: x[0]]\x1f[ONNX Layer: y]\",
            \"Inputs\": [{\"Format/Datatype\": \"Channel major FP16 format where channel % 8 == 0\"}]}]}";
        let layers = slowest_first(times.into(), 2, description);
        let rows: Vec<_> = layers
            .iter()
            .map(|layer| (layer.ms, layer.precision.as_deref(), layer.nodes.join(" ")))
            .collect();
        assert_eq!(rows, [(4.0, Some("FP16"), "x[0] y".into()), (1.5, None, "a b".into())]);
    }
}
