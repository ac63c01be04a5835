//! A calibration cache of TensorRT's: a header, and then each tensor's scale in hexadecimal.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::diagnostic::{Code, Error, Result};
use crate::graph::Model;

/// A cache of this model lacks some of its tensors, but has next to none that the model lacks.
const LEAST_MATCHING: f64 = 0.8;
/// How the names start that the builder and its parser make up.
const MADE_UP: [&str; 2] = ["(Unnamed Layer*", "ONNXTRT_"];

/// Each tensor's threshold, by its name in the original model.
#[derive(Serialize)]
pub struct Table(pub BTreeMap<String, f32>);

impl Table {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut lines = (1..)
            .zip(text.trim_start_matches('\u{feff}').lines())
            .filter(|(_, line)| !line.trim().is_empty());
        if !lines.next().is_some_and(|(_, header)| header.starts_with("TRT-")) {
            return Err("it does not start with a line such as TRT-8601-EntropyCalibration2".into());
        }
        let entry = |(number, line): (usize, &str)| {
            let (name, digits) = line.rsplit_once(':').unwrap_or(("", ""));
            match u32::from_str_radix(digits.trim(), 16).map(|bits| 127.0 * f32::from_bits(bits)) {
                Ok(threshold) if threshold.is_finite() && threshold > 0.0 => Ok((name.into(), threshold)),
                Ok(_) => Err(format!("line {number} gives `{name}` a scale that is not finite and positive")),
                Err(_) => Err(format!("line {number} is not a name, a colon and a hexadecimal scale")),
            }
        };
        let own = lines.filter(|(_, line)| !MADE_UP.iter().any(|start| line.starts_with(start)));
        own.map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// `model` is as it was imported, with all of its names.
    pub fn require_of(&self, model: &Model) -> Result<()> {
        let outputs = model.graph.outputs.iter().map(|output| &output.name);
        let names: FxHashSet<_> = model.values.iter().map(|value| &value.name).chain(outputs).collect();
        let (matching, all) = (self.0.keys().filter(|name| names.contains(name)).count(), self.0.len());
        if matching > 0 && matching as f64 >= LEAST_MATCHING * all as f64 {
            return Ok(());
        }
        let share = 100 * matching / all.max(1);
        let message = format!(
            "the calibration cache is of another model: {matching} of its {all} names match ({share}%)"
        );
        Err(Error::refused(Code::DataMismatch, message)
            .hint("give the ONNX file that it was made from, or calibrate with --data"))
    }
}

#[test]
fn a_cache_is_read_as_editors_save_it() {
    let table = Table::parse(
        "\u{feff}TRT-8600-EntropyCalibration2\r\nin put:0: 3f800000\r\n(Unnamed Layer* 3): 0\r\n\r\n",
    );
    assert_eq!(table.unwrap().0, [("in put:0".into(), 127.0)].into());
    for (text, fault) in
        [("x 0.5", "TRT-8601"), ("TRT-1\nx: 7fc00000", "line 2 gives `x`"), ("TRT-1\n\nx 1", "line 3")]
    {
        assert!(Table::parse(text).err().unwrap().contains(fault), "{text}");
    }
}
