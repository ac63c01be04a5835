//! From the IR to ONNX.
//!
//! Every constant becomes an initializer of the main graph, where subgraphs see it too.

use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use rustc_hash::FxHashSet;

use super::proto::{self, kind};
use super::tensors::Locate;
use super::{MAX_SUBGRAPH_DEPTH, WEIGHT_BYTES, tensors, types};
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Attribute, DType, Data, Graph, Model, Names, Node, Op, Tensor, Type, ValueId};
use crate::opsets::spell;

/// Protobuf cannot read a longer message.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
/// Lets a reader map each external weight.
const PAGE: usize = 4096;

/// The contents of a file as a list of pieces, most of them views of weights.
#[derive(Default)]
pub struct Encoded(pub Vec<Data>);

/// Where a weight is kept when it is not inside the model.
pub struct External {
    pub location: String,
    pub offset: usize,
}

/// Inlined functions and TorchScript's branches can nest deeper than an ONNX file can.
pub fn require_writable(model: &Model) -> Result<()> {
    fn depth(graph: &Graph) -> usize {
        graph.nodes.iter().flat_map(Node::subgraphs).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
    }
    if depth(&model.graph) > MAX_SUBGRAPH_DEPTH {
        return Err(too_deep());
    }
    Ok(())
}

pub(super) fn too_deep() -> Error {
    Error::refused(
        Code::ModelTooLarge,
        format!("the model's branches and loops nest more than {MAX_SUBGRAPH_DEPTH} deep"),
    )
}

/// The model's file and, if it is too large for one, the contents of the file `data_name`.
pub fn encode_files(model: &Model, metadata: &Bytes, data_name: &str) -> Result<(Encoded, Option<Encoded>)> {
    let model = &*spell(model)?;
    let (mut file, mut data) = (encode_as_is(model, &mut |_| None), None);
    if file.len() + metadata.len() > MAX_MESSAGE_BYTES {
        let (pieces, mut end) = (&mut data.insert(Encoded::default()).0, 0usize);
        file = encode_as_is(model, &mut |tensor| {
            let weight = tensor.contents();
            let offset = end.next_multiple_of(PAGE);
            pieces.extend([Bytes::from_static(&[0; PAGE][..]).slice(..offset - end).into(), weight.clone()]);
            end = offset + weight.len();
            Some(External { location: data_name.into(), offset })
        });
    }
    file.0.insert(1, metadata.clone().into());
    Ok((file, data))
}

/// Encodes a model. `place` may move each weight out of it.
pub fn encode(model: &Model, place: &mut dyn FnMut(&Tensor) -> Option<External>) -> Result<Encoded> {
    Ok(encode_as_is(&*spell(model)?, place))
}

/// For a model whose nodes have the form of its opset already.
pub fn encode_as_is(model: &Model, place: &mut dyn FnMut(&Tensor) -> Option<External>) -> Encoded {
    let mut writer = Writer { model, names: Names::of(model), node_names: Names::default() };
    let graph = writer.graph(&model.graph);
    let initializers =
        model.constants().into_iter().map(|(id, tensor)| initializer(writer.names.get(id), tensor, place));
    let opsets =
        model.opsets.iter().map(|(domain, &version)| proto::Opset { domain: domain.clone(), version });
    assemble(Some(model.ir_version), &graph, initializers, opsets.collect())
}

/// What [`encode`] would have written with other locations, to the byte. `locate` gives the new one for each.
pub fn relocate(encoded: Bytes, locate: &Locate<String>) -> Option<Encoded> {
    let model = proto::Model::decode(encoded).ok()?;
    let mut graph = model.graph?;
    let mut initializers = std::mem::take(&mut graph.initializer);
    for tensor in initializers.iter_mut().filter(|tensor| tensor.is_external) {
        let location = tensors::locate(tensor, locate)?;
        tensor.external_data.iter_mut().find(|entry| entry.key == "location")?.value = location;
    }
    Some(assemble(model.ir_version, &graph, initializers.iter().map(Encoded::from), model.opset_import))
}

fn assemble(
    ir_version: Option<i64>,
    graph: &proto::Graph,
    initializers: impl Iterator<Item = Encoded>,
    opset_import: Vec<proto::Opset>,
) -> Encoded {
    let mut graph = Encoded::from(graph);
    initializers.for_each(|initializer| graph.push_field(5, initializer));
    let mut file = Encoded::from(&proto::Model { ir_version, ..Default::default() });
    file.push_field(7, graph);
    file.0.extend(Encoded::from(&proto::Model { opset_import, ..Default::default() }).0);
    file
}

fn initializer(name: &str, tensor: &Tensor, place: &mut dyn FnMut(&Tensor) -> Option<External>) -> Encoded {
    let data = tensor.contents();
    if data.len() < WEIGHT_BYTES || tensor.dtype() == DType::String {
        return Encoded::from(&tensors::write(name, tensor));
    }
    let header = tensors::header(name, tensor);
    let Some(External { location, offset }) = place(tensor) else {
        let mut encoded = Encoded::from(&header);
        encoded.push_field(9, Encoded(vec![data.clone()]));
        return encoded;
    };
    let fields = [("location", location), ("offset", offset.to_string()), ("length", data.len().to_string())];
    let external_data = fields.map(|(key, value)| proto::Entry { key: key.into(), value }).into();
    Encoded::from(&proto::Tensor { external_data, is_external: true, ..header })
}

impl Encoded {
    fn from(message: &impl Message) -> Self {
        Self(vec![Bytes::from(message.encode_to_vec()).into()])
    }

    /// Appends a field to a message, which protobuf allows in any order.
    fn push_field(&mut self, tag: u32, field: Self) {
        let mut head = vec![];
        encode_key(tag, WireType::LengthDelimited, &mut head);
        encode_varint(field.len() as u64, &mut head);
        self.0.push(Bytes::from(head).into());
        self.0.extend(field.0);
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Data::len).sum()
    }

    pub fn concat(&self) -> Bytes {
        let mut all = Vec::with_capacity(self.len());
        self.stream().for_each(|piece| all.extend_from_slice(&piece));
        all.into()
    }

    /// Computes derived weights as it comes to them.
    pub fn stream(&self) -> impl Iterator<Item = Bytes> {
        self.0.iter().flat_map(Data::stream)
    }
}

struct Writer<'a> {
    model: &'a Model,
    names: Names,
    node_names: Names,
}

impl Writer<'_> {
    fn graph(&mut self, graph: &Graph) -> proto::Graph {
        let mut proto = proto::Graph {
            name: if graph.name.is_empty() { "graph".into() } else { graph.name.clone() },
            input: graph.inputs.iter().map(|&id| self.declaration(id)).collect(),
            node: graph.nodes.iter().map(|node| self.node(node)).collect(),
            ..Default::default()
        };
        self.outputs(graph, &mut proto);
        let outputs: FxHashSet<_> = proto.output.iter().map(|output| &output.name).collect();
        let has_type = |id: &ValueId| self.model.values[*id].declared.is_some();
        let declared =
            graph.nodes.iter().flat_map(Node::results).filter(has_type).map(|id| self.declaration(id));
        proto.value_info =
            declared.filter(|d| !d.encoded_type.is_empty() && !outputs.contains(&d.name)).collect();
        proto
    }

    /// An output is a name that one of the graph's own nodes gives, so some need an Identity.
    fn outputs(&mut self, graph: &Graph, proto: &mut proto::Graph) {
        let is_main = std::ptr::eq(graph, &self.model.graph);
        let inner_nodes = if is_main { &[] } else { &graph.nodes[..] };
        let mut unclaimed: FxHashSet<_> = inner_nodes.iter().flat_map(Node::results).collect();
        for output in &graph.outputs {
            let source = self.names.get(output.value).to_owned();
            let name = match () {
                () if is_main => output.name.clone(),
                () if unclaimed.remove(&output.value) => source.clone(),
                () => self.names.claim(&output.name),
            };
            if name != source && !proto.output.iter().any(|earlier| earlier.name == name) {
                let (input, output) = (vec![source], vec![name.clone()]);
                proto.node.push(proto::Node {
                    op_type: Op::Identity.name().into(),
                    input,
                    output,
                    ..Default::default()
                });
            }
            proto.output.push(value_info(name, &output.declared));
        }
    }

    fn declaration(&self, id: ValueId) -> proto::ValueInfo {
        value_info(self.names.get(id).into(), &self.model.values[id].declared)
    }

    fn node(&mut self, node: &Node) -> proto::Node {
        let names = |ids: &[Option<ValueId>]| {
            ids.iter().map(|id| id.map_or("", |id| self.names.get(id)).into()).collect()
        };
        proto::Node {
            input: names(&node.inputs),
            output: names(&node.outputs),
            name: if node.name.is_empty() { String::new() } else { self.node_names.claim(&node.name) },
            op_type: node.op.name().into(),
            domain: node.op.domain().into(),
            attribute: node
                .attributes
                .iter()
                .map(|(name, attribute)| self.attribute(name, attribute))
                .collect(),
            overload: String::new(),
        }
    }

    fn attribute(&mut self, name: &str, attribute: &Attribute) -> proto::Attribute {
        let mut proto = proto::Attribute { name: name.into(), ..Default::default() };
        let tensor = |tensor| tensors::write("", tensor);
        match attribute {
            Attribute::Int(value) => (proto.kind, proto.i) = (kind::INT, Some(*value)),
            Attribute::Float(value) => (proto.kind, proto.f) = (kind::FLOAT, Some(*value)),
            Attribute::String(value) => (proto.kind, proto.s) = (kind::STRING, Some(value.clone())),
            Attribute::Tensor(value) => (proto.kind, proto.t) = (kind::TENSOR, Some(tensor(value).into())),
            Attribute::Graph(graph) => (proto.kind, proto.g) = (kind::GRAPH, Some(self.graph(graph).into())),
            Attribute::Ints(values) => (proto.kind, proto.ints) = (kind::INTS, values.clone()),
            Attribute::Floats(values) => (proto.kind, proto.floats) = (kind::FLOATS, values.clone()),
            Attribute::Strings(values) => (proto.kind, proto.strings) = (kind::STRINGS, values.clone()),
            Attribute::Tensors(values) => {
                (proto.kind, proto.tensors) = (kind::TENSORS, values.iter().map(tensor).collect());
            }
            Attribute::Graphs(graphs) => {
                (proto.kind, proto.graphs) =
                    (kind::GRAPHS, graphs.iter().map(|graph| self.graph(graph)).collect());
            }
            Attribute::Foreign(encoded) => proto.merge(encoded.clone()).expect("the reader encoded it"),
        }
        proto
    }
}

fn value_info(name: String, declared: &Option<Type>) -> proto::ValueInfo {
    proto::ValueInfo { name, encoded_type: declared.as_ref().map(types::write).unwrap_or_default() }
}
