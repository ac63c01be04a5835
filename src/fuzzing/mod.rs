//! What the targets in `.fuzz` call. An error is a right answer, and only a panic is a finding.

use std::io::{Cursor, Write};

use bytes::Bytes;

use crate::analysis::check_profiles;
use crate::diagnostic::Result;
use crate::graph::{Model, text, verify};
use crate::mapped::MappedFile;
use crate::passes::{self, Int64, Narrowing, Precision, Widths};
use crate::pipeline::Source;
use crate::profile::{self, Point, ProfileSpec, Shapes};
use crate::rewrite::RewriteLog;
use crate::{onnx, targets};

const PICKLE: &[u8] = b"c__torch__\nM\n)\x81}b.";
const CODE: &[u8] = b"class M(Module):\n  def forward(self, x: Tensor):\n    return (x, self.weight)\n";
const NO_WEIGHTS: &[u8] = br#"{"config": {}}"#;
/// The inputs of the recordings in `tests/torchscript`, whose code is the seed.
const INPUTS: [(&str, &str, &str); 7] = [
    ("x", "2x4x4x4", "3x4x6x6"),
    ("s", "2x4x4", "3x6x4"),
    ("a", "2x4", "3x6"),
    ("b", "2x4", "3x6"),
    ("i", "2x4", "3x6"),
    ("k", "3", "3"),
    ("f", "1x2x5x6", "1x2x5x6"),
];

/// An ONNX file, through every graph stage.
pub fn onnx(bytes: &[u8]) -> Result<()> {
    convert(Bytes::copy_from_slice(bytes), &Shapes::default())
}

/// An archive's `data.pkl`, which also stands for its traced inputs.
pub fn pickle(bytes: &[u8]) -> Result<()> {
    let records = [("data.pkl", bytes), ("traced_inputs.pkl", bytes), ("code/__torch__.py", CODE)];
    import(&records, &INPUTS[..1])
}

/// An archive's code, with the class `M` in it.
pub fn code(bytes: &[u8]) -> Result<()> {
    import(&[("data.pkl", PICKLE), ("code/__torch__.py", bytes)], &INPUTS)
}

/// The JSON of a `.pt2` archive, and after a line break that of its weights.
pub fn export(bytes: &[u8]) -> Result<()> {
    let mut lines = bytes.splitn(2, |&byte| byte == b'\n');
    let (program, weights) = (lines.next().unwrap_or_default(), lines.next().unwrap_or(NO_WEIGHTS));
    let records = [
        ("archive_format", &b"pt2"[..]),
        ("models/model.json", program),
        ("data/weights/model_weights_config.json", weights),
        ("data/weights/weight_0", &[1; 256]),
        ("data/constants/model_constants_config.json", NO_WEIGHTS),
    ];
    import(&records, &[])
}

/// Options for shapes, one on each line behind the first letters of its flag.
pub fn shapes(options: &str) -> Result<()> {
    let (mut shapes, mut profile) = (Shapes::default(), ProfileSpec::default());
    for (flag, value) in options.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))) {
        match flag {
            "range" => shapes.add_range(value)?,
            "dim" => profile.add_dim(value)?,
            "profile" => shapes.profiles.push(std::mem::take(&mut profile)),
            _ => profile.add_shapes(Point::ALL.into_iter().find(|point| point.to_string() == flag), value)?,
        }
    }
    shapes.profiles.push(profile);
    let model = "input x: float32[n, 4, ?]; input \"ids:0\": int64[n]; input size: int64[2]
        y = Reshape(x, size); z = Mul(\"ids:0\", \"ids:0\"); w = Size(x); output y; output z; output w";
    prepare(text::parse(model).expect("it is well-formed"), &shapes)
}

fn import(records: &[(&str, &[u8])], inputs: &[(&str, &str, &str)]) -> Result<()> {
    let mut zip = zip::ZipWriter::new(Cursor::new(vec![]));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let common: [(&str, &[u8]); 3] = [("version", b"10"), ("constants.pkl", b")."), ("data/0", &[1; 64])];
    for (name, contents) in common.iter().chain(records) {
        zip.start_file(format!("model/{name}"), stored).expect("the names differ");
        zip.write_all(contents).expect("it is in memory");
    }
    let (mut shapes, mut profile) = (Shapes::default(), ProfileSpec::default());
    for &(name, min, max) in inputs {
        profile.add_shapes(Some(Point::Min), &format!("{name}:{min}"))?;
        profile.add_shapes(Some(Point::Max), &format!("{name}:{max}"))?;
        shapes.dtypes.extend(matches!(name, "i" | "k").then(|| (name.into(), "int64".into())));
    }
    shapes.profiles.push(profile);
    convert(zip.finish().expect("it is in memory").into_inner().into(), &shapes)
}

fn convert(file: Bytes, shapes: &Shapes) -> Result<()> {
    let source = Source::of(MappedFile::in_memory(file))?;
    let shapes = &source.complete(shapes)?;
    prepare(source.to_model(shapes, &mut vec![])?, shapes)
}

fn prepare(mut model: Model, shapes: &Shapes) -> Result<()> {
    assert_eq!(verify(&model), [""; 0]);
    let profiles = profile::bind(&model, shapes, false, &mut vec![])?;
    check_profiles(&model, &profiles)?;
    let target = targets::contract_for("tensorrt-8.5")?;
    let narrowing =
        Narrowing { int64: Int64::Auto, target: Widths::of(&target), io_types: Default::default() };
    let (log, warnings) = (&mut RewriteLog::default(), &mut vec![]);
    passes::legalize(&mut model, &profiles.envelope(), &narrowing, log, warnings)?;
    let envelope = profiles.envelope().of_inputs_only();
    passes::fold(&mut model, &envelope, log)?;
    passes::lower(&mut model, &envelope, &target, Precision::Fp32, log, warnings)?;
    passes::finish_lowering(&mut model, &profiles.envelope(), &target, log)?;
    let written = onnx::encode(&model, &mut |_| None)?.concat();
    onnx::decode(written, &|_, _, _| None).expect("kiln reads what it writes");
    Ok(())
}

#[cfg(test)]
mod tests;
