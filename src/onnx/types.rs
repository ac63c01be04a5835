//! Declared types to and from their ONNX encoding.

use bytes::Bytes;
use prost::Message;

use super::proto;
use crate::graph::{DType, Extent, Type};

/// What exporters write for "any size". Two dimensions so marked need not be equal.
const PLACEHOLDERS: [&str; 7] = ["", "?", "*", "-1", "None", "none", "unk"];

pub fn read(encoded: &Bytes) -> Option<Type> {
    let proto = proto::Type::decode(encoded.clone()).ok()?;
    let is_foreign = !encoded.is_empty() && proto.tensor.is_none();
    convert(&proto).or_else(|| is_foreign.then(|| Type::Foreign(encoded.clone())))
}

fn convert(proto: &proto::Type) -> Option<Type> {
    if let Some(sequence) = &proto.sequence {
        return Some(Type::Sequence(convert(&sequence.item)?.into()));
    }
    if let Some(optional) = &proto.optional {
        return Some(Type::Optional(convert(&optional.item)?.into()));
    }
    let tensor = proto.tensor.as_ref()?;
    let shape = tensor.shape.as_ref().map(|shape| shape.dim.iter().map(read_extent).collect());
    Some(Type::Tensor { dtype: DType::from_code(tensor.elem_type.into())?, shape })
}

fn read_extent(dimension: &proto::Dimension) -> Extent {
    match (dimension.value.map(u64::try_from), &dimension.param) {
        (Some(Ok(size)), _) => Extent::Fixed(size),
        (_, Some(name)) if !PLACEHOLDERS.contains(&name.as_str()) => Extent::Named(name.clone()),
        _ => Extent::Unknown,
    }
}

pub fn write(declared: &Type) -> Bytes {
    match declared {
        Type::Foreign(encoded) => encoded.clone(),
        _ => to_proto(declared).encode_to_vec().into(),
    }
}

fn to_proto(declared: &Type) -> proto::Type {
    let container = |item| Some(Box::new(proto::Container { item: to_proto(item) }));
    let mut proto = proto::Type::default();
    match declared {
        Type::Tensor { dtype, shape } => {
            let shape =
                shape.as_ref().map(|shape| proto::Shape { dim: shape.iter().map(write_extent).collect() });
            proto.tensor = Some(proto::TensorType { elem_type: *dtype as i32, shape });
        }
        Type::Sequence(item) => proto.sequence = container(item),
        Type::Optional(item) => proto.optional = container(item),
        Type::Foreign(_) => unreachable!("a container of a foreign type is read as foreign itself"),
    }
    proto
}

fn write_extent(extent: &Extent) -> proto::Dimension {
    match extent {
        Extent::Fixed(size) => proto::Dimension { value: Some(*size as i64), param: None },
        Extent::Named(name) => proto::Dimension { value: None, param: Some(name.clone()) },
        Extent::Unknown => proto::Dimension::default(),
    }
}
