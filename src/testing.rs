//! What kiln's own tests need of its insides. None of it is part of the API.

use serde_json::{Value, json};

use crate::graph::{Attribute, AttributeRow, DType, NEWEST_OPSET, OLDEST_OPSET, Omitted, Op, text};
use crate::{onnx, opsets};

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
