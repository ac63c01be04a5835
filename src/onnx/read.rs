//! From ONNX's messages to the IR.
//!
//! Names are resolved, functions inlined and nodes sorted. Constant nodes and initializers become
//! constants, whether or not they are also listed as inputs.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;

use super::functions::{self, Functions};
use super::proto::{self, kind};
use super::tensors::Locate;
use super::{sort, tensors, types};
use crate::allowance::Allowance;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{
    self, Attribute, DType, Graph, Model, NEWEST_OPSET, Node, OLDEST_OPSET, Op, Output, Tensor, ValueId,
    Values,
};
use crate::opsets;

const MAX_NESTING: usize = 64;
/// What inlining may add, beyond the size of the model itself: about a million nodes.
const MAX_INLINED_BYTES: usize = 256 << 20;
/// What a node is counted as, beside its message.
const NODE_BYTES: usize = 256;
const MAX_DENSE_BYTES: usize = 1 << 30;

/// Reads what [`super::encode`] wrote. `external` gives the weights that were moved out of it.
pub fn decode(encoded: Bytes, external: &Locate<Tensor>) -> Result<Model> {
    let proto = proto::Model::decode(encoded)
        .map_err(|cause| Error::refused(Code::MalformedModel, cause.to_string()))?;
    upgraded(read(&proto, external)?)
}

pub fn model(proto: &proto::Model) -> Result<Model> {
    upgraded(model_as_written(proto)?)
}

/// With each node in the form of the file's opset, which is only fit to be shown.
pub fn model_as_written(proto: &proto::Model) -> Result<Model> {
    read(proto, &|_, _, _| None)
}

fn upgraded(mut model: Model) -> Result<Model> {
    opsets::upgrade(&mut model)?;
    Ok(model)
}

fn read(proto: &proto::Model, external: &Locate<Tensor>) -> Result<Model> {
    let opsets =
        proto.opset_import.iter().map(|o| (functions::domain(&o.domain).into(), o.version)).collect();
    let own_bytes = if proto.functions.is_empty() { 0 } else { proto.encoded_len() };
    let mut reader = Reader {
        proto,
        external,
        functions: Functions::of(proto),
        opsets,
        values: Values::default(),
        depth: 0,
        inlined: Allowance::new("the model's functions", MAX_INLINED_BYTES + 2 * own_bytes),
        densified: Allowance::new("the model's sparse tensors", MAX_DENSE_BYTES),
    };
    let graph = reader.graph(proto.graph.as_ref().unwrap_or(&proto::Graph::default()), &Scope::default())?;
    let Reader { mut opsets, values, .. } = reader;
    check_opset(&mut opsets, &graph)?;
    // Before IR 4, every initializer had to be an input too.
    let model = Model { ir_version: proto.ir_version.unwrap_or(0).max(4), opsets, values, graph };
    if let Some((_, input)) = model.inputs().find(|(_, input)| input.declared.is_none()) {
        return Err(Error::refused(Code::MalformedModel, format!("the input `{}` has no type", input.name)));
    }
    if model.graph.outputs.is_empty() {
        return Err(Error::refused(Code::MalformedModel, "the model has no outputs"));
    }
    match graph::verify(&model) {
        faults if faults.is_empty() => Ok(model),
        faults => {
            Err(Error::refused(Code::MalformedModel, "the model is malformed").details(faults.iter().take(8)))
        }
    }
}

fn check_opset(opsets: &mut BTreeMap<String, i64>, graph: &Graph) -> Result<()> {
    if !opsets.contains_key("") && graph.all_nodes().iter().any(|node| node.op.domain().is_empty()) {
        return Err(Error::refused(Code::MalformedModel, "the model names no opset")
            .hint("the file may be cut short"));
    }
    // A model of custom operators alone may still need a Cast or an Identity.
    let version = *opsets.entry(String::new()).or_insert(OLDEST_OPSET);
    if (OLDEST_OPSET..=NEWEST_OPSET).contains(&version) {
        return Ok(());
    }
    Err(Error::refused(
        Code::UnsupportedVersion,
        format!("the model has opset {version}; kiln reads {OLDEST_OPSET} to {NEWEST_OPSET}"),
    )
    .hint("export it at opset 17, or convert it with onnx.version_converter"))
}

#[derive(Default)]
struct Scope<'a> {
    /// `None` is a function's optional parameter that the call left out.
    names: FxHashMap<&'a str, Option<ValueId>>,
    outer: Option<&'a Scope<'a>>,
    /// Sets the names inside one call of a function apart from those of other calls.
    prefix: &'a str,
}

impl Scope<'_> {
    fn lookup(&self, name: &str, user: impl Fn() -> String) -> Result<Option<ValueId>> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        match scopes.find_map(|scope| scope.names.get(name)) {
            Some(&value) => Ok(value),
            None if name.is_empty() => Ok(None),
            None => Err(Error::refused(
                Code::MalformedModel,
                format!("{} reads `{name}`, which nothing defines", user()),
            )),
        }
    }
}

struct Reader<'a> {
    proto: &'a proto::Model,
    external: &'a Locate<'a, Tensor>,
    functions: Functions<'a>,
    opsets: BTreeMap<String, i64>,
    values: Values,
    depth: usize,
    inlined: Allowance,
    densified: Allowance,
}

impl Reader<'_> {
    fn initializer(&self, proto: &proto::Tensor) -> Result<Tensor> {
        if !proto.is_external {
            return tensors::read(proto);
        }
        tensors::locate(proto, self.external).ok_or_else(|| {
            Error::refused(Code::UnreadableFile, format!("the data of `{}` is missing", proto.name))
        })
    }

    fn graph(&mut self, proto: &proto::Graph, outer: &Scope) -> Result<Graph> {
        let mut scope = Scope { outer: Some(outer), prefix: outer.prefix, ..Scope::default() };
        let dense = proto.initializer.iter().map(|tensor| (&tensor.name, self.initializer(tensor)));
        let sparse = proto
            .sparse_initializer
            .iter()
            .map(|s| (&s.values.name, tensors::read_sparse(s, &self.densified)));
        for (name, tensor) in dense.chain(sparse).collect::<Vec<_>>() {
            let id = self.define(name, &mut scope)?;
            self.values[id].constant = Some(tensor?);
        }
        let true_inputs = proto.input.iter().filter(|input| !scope.names.contains_key(input.name.as_str()));
        let mut inputs = vec![];
        for input in true_inputs.collect::<Vec<_>>() {
            let id = self.define(&input.name, &mut scope)?;
            self.values[id].declared = types::read(&input.encoded_type);
            inputs.push(id);
        }
        let nodes = self.nodes(&proto.node, proto.value_info.iter().chain(&proto.output), &mut scope)?;
        let outputs = proto.output.iter().map(|output| {
            let value = scope.lookup(&output.name, || "an output".into())?;
            let value =
                value.ok_or_else(|| Error::refused(Code::MalformedModel, "an output refers to no tensor"))?;
            Ok(Output { name: output.name.clone(), value, declared: types::read(&output.encoded_type) })
        });
        let (outputs, nodes) = (outputs.collect::<Result<_>>()?, sort::topologically(nodes, &self.values)?);
        Ok(Graph { name: proto.name.clone(), inputs, nodes, outputs })
    }

    fn nodes<'p>(
        &mut self,
        protos: &'p [proto::Node],
        declarations: impl Iterator<Item = &'p proto::ValueInfo>,
        scope: &mut Scope<'p>,
    ) -> Result<Vec<Node>> {
        if self.depth >= MAX_NESTING {
            return Err(Error::refused(
                Code::ModelTooLarge,
                format!("the model's functions recurse, or nest more than {MAX_NESTING} deep"),
            ));
        }
        for proto in protos.iter().filter(|_| !scope.prefix.is_empty()) {
            let names = scope.prefix.len() * (1 + proto.output.len());
            self.inlined
                .spend(NODE_BYTES + names + proto.encoded_len())
                .map_err(|cause| Error::refused(Code::MalformedModel, cause))?;
        }
        let first_result = self.values.len();
        scope.names.reserve(protos.len());
        for name in protos.iter().flat_map(|node| &node.output).filter(|name| !name.is_empty()) {
            self.define(name, scope)?;
        }
        for declaration in declarations {
            let id = scope.names.get(declaration.name.as_str()).copied().flatten();
            if let Some(id) = id.filter(|id| id.index() >= first_result) {
                self.values[id].declared = types::read(&declaration.encoded_type);
            }
        }
        let mut nodes = Vec::with_capacity(protos.len());
        self.depth += 1;
        protos.iter().try_for_each(|proto| self.node(proto, scope, &mut nodes))?;
        self.depth -= 1;
        Ok(nodes)
    }

    fn define<'p>(&mut self, name: &'p str, scope: &mut Scope<'p>) -> Result<ValueId> {
        let id = self.values.add([scope.prefix, name].concat());
        match scope.names.insert(name, Some(id)) {
            Some(_) => Err(Error::refused(Code::MalformedModel, format!("`{name}` is defined twice"))),
            None if name.is_empty() => {
                Err(Error::refused(Code::MalformedModel, "an input or initializer has no name"))
            }
            None => Ok(id),
        }
    }

    fn node(&mut self, proto: &proto::Node, scope: &Scope, nodes: &mut Vec<Node>) -> Result<()> {
        let user = || format!("{} `{}`", proto.op_type, proto.name);
        let resolve =
            |names: &[String]| names.iter().map(|name| scope.lookup(name, user)).collect::<Result<_>>();
        let mut node = Node {
            name: if proto.name.is_empty() {
                String::new()
            } else {
                format!("{}{}", scope.prefix, proto.name)
            },
            op: Op::named(functions::domain(&proto.domain), &proto.op_type),
            inputs: resolve(&proto.input)?,
            outputs: resolve(&proto.output)?,
            attributes: BTreeMap::new(),
        };
        if let Some(index) = self.functions.called_by(proto) {
            return self.inline(&self.proto.functions[index], proto, &node, nodes);
        }
        if let (Op::Constant, Some(id), [attribute]) = (node.op, node.output(0), &proto.attribute[..]) {
            self.values[id].constant = Some(self.constant(attribute, scope)?);
            return Ok(());
        }
        for attribute in &proto.attribute {
            node.attributes.insert(attribute.name.clone(), self.attribute(attribute, scope)?);
        }
        nodes.push(node);
        Ok(())
    }

    fn inline(
        &mut self,
        function: &proto::Function,
        proto: &proto::Node,
        call: &Node,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        functions::merge_opsets(function, &mut self.opsets)?;
        let body = functions::instantiate(function, proto);
        let prefix = format!("{}/", if call.name.is_empty() { call.op.name() } else { &call.name });
        let parameters =
            function.input.iter().enumerate().map(|(index, name)| (name.as_str(), call.input(index)));
        let mut scope = Scope { names: parameters.collect(), outer: None, prefix: &prefix };
        nodes.extend(self.nodes(&body, function.value_info.iter(), &mut scope)?);
        for (name, &result) in function.output.iter().zip(&call.outputs) {
            if let (Some(value), Some(result)) =
                (scope.lookup(name, || format!("`{}`", function.name))?, result)
            {
                nodes.push(Node::new(Op::Identity, [value], result));
            }
        }
        Ok(())
    }

    fn constant(&mut self, proto: &proto::Attribute, scope: &Scope) -> Result<Tensor> {
        if let Some(sparse) = &proto.sparse_tensor {
            return tensors::read_sparse(sparse, &self.densified);
        }
        let floats =
            |shape, values: &[f32]| Tensor::from_floats(DType::F32, shape, values.iter().map(|&v| v.into()));
        let tensor = match self.attribute(proto, scope)? {
            Attribute::Tensor(tensor) => Some(tensor),
            Attribute::Int(value) => Some(Tensor::scalar(DType::I64, value.into())),
            Attribute::Ints(values) => Some(Tensor::vector(&values)),
            Attribute::Float(value) => Some(floats(vec![], &[value])),
            Attribute::Floats(values) => Some(floats(vec![values.len()], &values)),
            Attribute::String(value) => Tensor::from_strings(vec![], &[value]),
            Attribute::Strings(values) => Tensor::from_strings(vec![values.len()], &values),
            _ => None,
        };
        tensor.ok_or_else(|| {
            Error::refused(
                Code::MalformedModel,
                format!("a Constant has the unusable attribute `{}`", proto.name),
            )
        })
    }

    fn attribute(&mut self, proto: &proto::Attribute, scope: &Scope) -> Result<Attribute> {
        Ok(match (proto.kind, &proto.t, &proto.g) {
            (kind::INT, ..) => Attribute::Int(proto.i.unwrap_or_default()),
            (kind::FLOAT, ..) => Attribute::Float(proto.f.unwrap_or_default()),
            (kind::STRING, ..) => Attribute::String(proto.s.clone().unwrap_or_default()),
            (kind::TENSOR, Some(tensor), _) => Attribute::Tensor(tensors::read(tensor)?),
            (kind::GRAPH, _, Some(graph)) => Attribute::Graph(self.graph(graph, scope)?),
            (kind::INTS, ..) => Attribute::Ints(proto.ints.clone()),
            (kind::FLOATS, ..) => Attribute::Floats(proto.floats.clone()),
            (kind::STRINGS, ..) => Attribute::Strings(proto.strings.clone()),
            (kind::TENSORS, ..) => {
                Attribute::Tensors(proto.tensors.iter().map(tensors::read).collect::<Result<_>>()?)
            }
            (kind::GRAPHS, ..) => Attribute::Graphs(
                proto.graphs.iter().map(|graph| self.graph(graph, scope)).collect::<Result<_>>()?,
            ),
            // Reading it as absent would quietly give the operator its default.
            (..=kind::GRAPHS, ..) => {
                return Err(Error::refused(
                    Code::MalformedModel,
                    format!("the attribute `{}` has no type or no value", proto.name),
                ));
            }
            _ => Attribute::Foreign(proto.encode_to_vec().into()),
        })
    }
}
