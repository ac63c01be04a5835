//! Tensors to and from their ONNX messages.

use bytes::Bytes;

use super::proto;
use crate::allowance::Allowance;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{DType, Tensor};

/// Finds something by an external tensor's location, type and shape.
pub type Locate<'a, T> = dyn Fn(&str, DType, Vec<usize>) -> Option<T> + 'a;

/// External data must have been loaded into `raw_data`.
pub fn read(proto: &proto::Tensor) -> Result<Tensor> {
    let (dtype, shape) = (dtype(proto)?, shape(&proto.name, &proto.dims)?);
    if dtype == DType::String {
        return Tensor::from_strings(shape, &proto.string_data)
            .ok_or_else(|| fault(&proto.name, "has more or fewer strings than its shape holds"));
    }
    let data = match &proto.raw_data {
        Some(data) if !data.is_empty() => data.clone(),
        _ => typed_data(proto, dtype).into(),
    };
    let length = data.len();
    Tensor::new(dtype, shape, data).ok_or_else(|| {
        fault(&proto.name, &format!("is {dtype}{:?}, but has {length} bytes of data", proto.dims))
    })
}

/// The length that a tensor's data must have.
pub fn byte_length(proto: &proto::Tensor) -> Result<usize> {
    let (dtype, shape) = (dtype(proto)?, shape(&proto.name, &proto.dims)?);
    let length = Tensor::count(&shape).and_then(|count| dtype.bytes_for(count));
    length.ok_or_else(|| fault(&proto.name, "has more elements than memory has addresses"))
}

fn typed_data(proto: &proto::Tensor, dtype: DType) -> Vec<u8> {
    let int32s = proto.int32_data.iter();
    match dtype {
        DType::F32 | DType::Complex64 => proto.float_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
        DType::F64 | DType::Complex128 => proto.double_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
        DType::I64 => proto.int64_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
        DType::U64 => proto.uint64_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
        DType::U32 => proto.uint64_data.iter().flat_map(|&v| (v as u32).to_le_bytes()).collect(),
        DType::I32 => int32s.flat_map(|v| v.to_le_bytes()).collect(),
        _ if dtype.bits() == 16 => int32s.flat_map(|&v| (v as u16).to_le_bytes()).collect(),
        _ if dtype.bits() == 6 => proto.int32_data.chunks(4).flat_map(pack_six_bits).collect(),
        // Types of two and four bits arrive already packed into bytes.
        _ => int32s.map(|&v| v as u8).collect(),
    }
}

fn pack_six_bits(group: &[i32]) -> impl Iterator<Item = u8> + use<> {
    let bits = group.iter().rev().fold(0, |bits, value| bits << 6 | value & 0x3f);
    bits.to_le_bytes().into_iter().take((6 * group.len()).div_ceil(8))
}

pub fn read_sparse(proto: &proto::SparseTensor, allowance: &Allowance) -> Result<Tensor> {
    let (name, values, indices) = (&proto.values.name, read(&proto.values)?, read(&proto.indices)?);
    let shape = shape(name, &proto.dims)?;
    let bytes = Tensor::count(&shape).and_then(|count| values.dtype().bytes_for(count));
    allowance
        .spend(bytes.unwrap_or(usize::MAX))
        .map_err(|cause| Error::refused(Code::MalformedModel, cause))?;
    densify(shape, &values, &indices).ok_or_else(|| fault(name, "is sparse, and malformed"))
}

fn densify(shape: Vec<usize>, values: &Tensor, indices: &Tensor) -> Option<Tensor> {
    let width = Some(values.dtype().bits() / 8).filter(|&width| width > 0)?;
    let mut data = vec![0; Tensor::count(&shape)? * width];
    let coordinates: Vec<usize> =
        indices.ints()?.map(|index| index.try_into().ok()).collect::<Option<_>>()?;
    // Indices are either flat, or one row of coordinates for each value.
    let extents = if indices.shape().len() == 2 { shape.clone() } else { vec![data.len() / width] };
    if extents.is_empty() || coordinates.len() != extents.len() * values.len() {
        return None;
    }
    for (row, value) in coordinates.chunks(extents.len()).zip(values.data().chunks(width)) {
        let flat = row
            .iter()
            .zip(&extents)
            .try_fold(0, |flat, (&at, &size)| (at < size).then(|| flat * size + at))?;
        data[flat * width..][..width].copy_from_slice(value);
    }
    Tensor::new(values.dtype(), shape, data.into())
}

fn dtype(proto: &proto::Tensor) -> Result<DType> {
    DType::from_code(proto.data_type.into())
        .ok_or_else(|| fault(&proto.name, &format!("has the unknown element type {}", proto.data_type)))
}

fn shape(name: &str, dims: &[i64]) -> Result<Vec<usize>> {
    dims.iter().map(|&size| size.try_into().map_err(|_| fault(name, "has a negative dimension"))).collect()
}

fn fault(name: &str, complaint: &str) -> Error {
    Error::refused(Code::MalformedModel, format!("the tensor `{name}` {complaint}"))
}

/// A tensor's message without its data.
pub fn header(name: &str, tensor: &Tensor) -> proto::Tensor {
    let dims = tensor.shape().iter().map(|&size| size as i64).collect();
    proto::Tensor { name: name.into(), dims, data_type: tensor.dtype() as i32, ..Default::default() }
}

pub fn write(name: &str, tensor: &Tensor) -> proto::Tensor {
    match tensor.dtype() {
        DType::String => proto::Tensor { string_data: tensor.strings(), ..header(name, tensor) },
        _ => proto::Tensor { raw_data: Some(Bytes::clone(tensor.data())), ..header(name, tensor) },
    }
}

/// Visits every tensor in a model, however deep in attributes and functions.
pub fn for_each(
    model: &mut proto::Model,
    visit: &mut dyn FnMut(&mut proto::Tensor) -> Result<()>,
) -> Result<()> {
    model.graph.iter_mut().try_for_each(|graph| in_graph(graph, visit))?;
    for function in &mut model.functions {
        let attributes = function.node.iter_mut().flat_map(|node| &mut node.attribute);
        attributes.chain(&mut function.attribute_defaults).try_for_each(|a| in_attribute(a, visit))?;
    }
    Ok(())
}

fn in_graph(graph: &mut proto::Graph, visit: &mut dyn FnMut(&mut proto::Tensor) -> Result<()>) -> Result<()> {
    let sparse = graph.sparse_initializer.iter_mut().flat_map(|s| [&mut s.values, &mut s.indices]);
    graph.initializer.iter_mut().chain(sparse).try_for_each(&mut *visit)?;
    graph.node.iter_mut().flat_map(|node| &mut node.attribute).try_for_each(|a| in_attribute(a, visit))
}

fn in_attribute(
    a: &mut proto::Attribute,
    visit: &mut dyn FnMut(&mut proto::Tensor) -> Result<()>,
) -> Result<()> {
    let sparse = a.sparse_tensor.as_deref_mut().into_iter().chain(&mut a.sparse_tensors);
    let sparse = sparse.flat_map(|s| [&mut s.values, &mut s.indices]);
    a.t.as_deref_mut().into_iter().chain(&mut a.tensors).chain(sparse).try_for_each(&mut *visit)?;
    a.g.as_deref_mut().into_iter().chain(&mut a.graphs).try_for_each(|graph| in_graph(graph, visit))
}

/// A field of a tensor's external data.
pub fn external_field<'a>(proto: &'a proto::Tensor, key: &str) -> Option<&'a str> {
    proto.external_data.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

pub fn locate<T>(proto: &proto::Tensor, find: &Locate<T>) -> Option<T> {
    find(external_field(proto, "location")?, dtype(proto).ok()?, shape(&proto.name, &proto.dims).ok()?)
}

/// Makes an external tensor an ordinary one.
pub fn load(proto: &mut proto::Tensor, data: Bytes) {
    (proto.raw_data, proto.is_external, proto.external_data) = (Some(data), false, vec![]);
}
