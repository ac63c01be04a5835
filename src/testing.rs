//! What kiln's own tests need of its insides. None of it is part of the API.

use std::path::Path;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::graph::{
    Attribute, AttributeRow, DType, Model, NEWEST_OPSET, OLDEST_OPSET, Omitted, Op, Output, text,
};
use crate::mapped::MappedFile;
use crate::passes::reference_for;
use crate::{data, eval, onnx, opsets};

/// Encodes the IR's text form as ONNX, with each node just as it is written.
pub fn text_to_onnx(text: &str) -> Result<Vec<u8>, String> {
    Ok(onnx::encode_as_is(&text::parse(text)?, &mut |_| None).concat().into())
}

/// The same model as ONNX in each opset that can say it.
pub fn text_at_every_opset(text: &str) -> Result<Vec<(i64, Vec<u8>)>, String> {
    let mut model = text::parse(text)?;
    opsets::upgrade(&mut model).map_err(|error| error.message)?;
    let speller = opsets::Speller::of(&model);
    let mut files = vec![];
    for opset in OLDEST_OPSET..=NEWEST_OPSET {
        if model.graph.all_nodes().iter().any(|node| speller.spell(node, opset).is_err()) {
            continue;
        }
        let mut copy = model.clone();
        opsets::set_opset(&mut copy, opset);
        files.push((
            opset,
            onnx::encode(&copy, &mut |_| None).map_err(|error| error.message)?.concat().into(),
        ));
    }
    Ok(files)
}

/// What the table says of each operator that ONNX's schemas say too.
pub fn operator_table() -> Value {
    let attribute = |attribute: &AttributeRow| {
        let default = match &attribute.omitted {
            Some(Omitted::Value(Attribute::Int(int))) => json!(int),
            Some(Omitted::Value(Attribute::Float(float))) => json!(float),
            Some(Omitted::Value(Attribute::String(word))) => json!(String::from_utf8_lossy(word)),
            _ => Value::Null,
        };
        (attribute.name.into(), json!({"since": attribute.since, "default": default}))
    };
    let row = |op: Op| {
        let row = op.row();
        let dtype = |dtype: &DType| Some((dtype.code().to_string(), json!(row.first_opset_with(*dtype)?)));
        let types = Value::Object(DType::ALL.iter().filter_map(dtype).collect());
        let attributes = Value::Object(row.attributes.iter().map(attribute).collect());
        (op.name().into(), json!({"since": row.since, "types": types, "attributes": attributes}))
    };
    Value::Object(Op::all().map(row).collect())
}

/// Runs a model without inputs on the CPU reference. The result is a model whose outputs are constants, named
/// `N` for output N, and `N.K` for item K of a sequence.
pub fn reference_outputs(path: &Path) -> Result<Vec<u8>, String> {
    let mut results = Model { ir_version: 8, ..Model::default() };
    for (index, value) in reference_of(path)?.values(&[], &mut |_, _| {}).into_iter().enumerate() {
        let tensors = match value {
            eval::Value::Tensor(tensor) => vec![(index.to_string(), tensor)],
            eval::Value::Sequence(items) => (0..).map(|item| format!("{index}.{item}")).zip(items).collect(),
            eval::Value::EmptyOptional => vec![],
            eval::Value::Missing(error) => return Err(format!("{}: {}", error.code, error.message)),
        };
        for (name, tensor) in tensors {
            let value = results.values.add_constant(&name, tensor);
            results.graph.outputs.push(Output { name, value, declared: None });
        }
    }
    Ok(onnx::encode_as_is(&results, &mut |_| None).concat().into())
}

/// Runs a model on each sample, on all cores, and gives the outputs of the last as `.npz`.
pub fn run_reference(path: &Path, samples: &[impl AsRef<Path> + Sync]) -> Result<Vec<u8>, String> {
    let reference = reference_of(path)?;
    let run = |sample: &Path| reference.run(&data::read_npz(sample)?, &mut |_, _| {});
    let last = samples
        .par_iter()
        .map(|sample| run(sample.as_ref()))
        .try_reduce(Vec::new, |a, b| Ok(if b.is_empty() { a } else { b }));
    let names = reference.model().graph.outputs.iter().map(|output| output.name.clone());
    last.and_then(|outputs| data::write_npz(&names.zip(outputs).collect()))
        .map(Vec::from)
        .map_err(|error| error.message)
}

fn reference_of(path: &Path) -> Result<eval::Reference, String> {
    let file = MappedFile::open(path).map_err(|cause| cause.to_string())?;
    onnx::OnnxFile::open(file)
        .and_then(|file| reference_for(&file.to_model()?))
        .map_err(|error| error.message)
}
