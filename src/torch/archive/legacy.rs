//! The layout of PyTorch 1.2 and earlier, where `model.json` describes the modules and tensors.
//! It is read into the items that a later archive's pickles would give.

use serde_json::Value;

use super::tensors::{View, dtype};
use super::{Archive, Item, Pickle, Program};

pub fn read(archive: &Archive) -> Result<Program, String> {
    let model: Value = serde_json::from_slice(&archive.text("model.json")?)
        .map_err(|cause| format!("model.json: {cause}"))?;
    let mut pickle = Pickle::default();
    for tensor in list(&model["tensors"]) {
        let view = view(tensor).ok_or("model.json has a tensor that kiln cannot read")?;
        pickle.add(Item::Tensor(view.load(&archive.record(&view.key)?, &archive.strided)?));
    }
    let tensors: Vec<_> = (0..pickle.items.len()).collect();
    let attributes = archive.text("attributes.pkl").ok().map(|bytes| pickle.read(&bytes)).transpose()?;
    let attributes = match attributes.map(|root| &pickle.items[root]) {
        Some(Item::List(items) | Item::Tuple(items)) => {
            items.iter().map(|&id| tensor_or_item(&pickle, id, &tensors)).collect()
        }
        _ => vec![],
    };
    let root = module(&model["mainModule"], &tensors, &attributes, &mut pickle)
        .ok_or("model.json has a malformed module")?;
    let constants = pickle.add(Item::Tuple(tensors));
    Ok(Program { pickle, root, constants })
}

fn tensor_or_item(pickle: &Pickle, id: usize, tensors: &[usize]) -> usize {
    let index = match &pickle.items[id] {
        Item::Call { callee, arguments, .. } if callee.ends_with(".build_tensor_from_id") => {
            arguments.first()
        }
        Item::Call { callee, state, .. } if callee.ends_with(".TensorID") => state.as_ref(),
        _ => None,
    };
    index.and_then(|&index| tensors.get(pickle.size(index)?).copied()).unwrap_or(id)
}

/// Its class is the file with its methods, if it has any.
fn module(json: &Value, tensors: &[usize], attributes: &[usize], pickle: &mut Pickle) -> Option<usize> {
    let mut entries = vec![];
    for kind in ["parameters", "attributes", "submodules"] {
        for member in list(&json[kind]) {
            let value = match kind {
                "parameters" => *tensors.get(number(&member["tensorId"])?)?,
                "attributes" => *attributes.get(number(&member["id"])?)?,
                _ => module(member, tensors, attributes, pickle)?,
            };
            entries.push((pickle.add(Item::Str(member["name"].as_str()?.into())), value));
        }
    }
    let (callee, state) =
        (json["torchscriptArena"]["key"].as_str().unwrap_or(".py").into(), pickle.add(Item::Dict(entries)));
    Some(pickle.add(Item::Call { callee, arguments: vec![], state: Some(state) }))
}

fn view(tensor: &Value) -> Option<View> {
    let numbers = |key: &str| list(&tensor[key]).map(number).collect::<Option<_>>();
    Some(View {
        dtype: dtype(tensor["dataType"].as_str()?).filter(|_| tensor["isQuantized"] != true)?,
        key: tensor["data"]["key"].as_str()?.into(),
        offset: number(&tensor["offset"])?,
        shape: numbers("dims")?,
        strides: numbers("strides")?,
    })
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Protobuf's JSON has 64-bit integers as strings.
fn number(value: &Value) -> Option<usize> {
    value.as_str()?.parse().ok()
}
