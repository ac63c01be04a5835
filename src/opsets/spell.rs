//! From the newest form of each node to that of a file's opset.

use std::borrow::Cow;

use super::facts::Facts;
use super::{redefined, set_opset};
use crate::analysis::Dim;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::dtype_set::CLASSIC;
use crate::graph::{Attribute, Change, DTypeSet, Encoding, Graph, Model, Node, Omitted, Op, Tensor};
use crate::operators::axis_index;

/// Something about a node that an opset cannot say.
pub struct Lack {
    /// To follow the operator's name. Empty if it is the operator itself.
    pub what: String,
    /// The first opset that can say it. `None` if only older ones can.
    pub since: Option<i64>,
}

pub struct Speller<'a>(Facts<'a>);

/// The model as a file has it: in its own opset, or else in the first later one that has all its nodes.
/// Analysis and the passes would misread the result.
pub fn spell(model: &Model) -> Result<Cow<'_, Model>> {
    let (speller, nodes, mut opset) = (Speller::of(model), model.graph.all_nodes(), model.opset());
    let spelled = loop {
        let spell = |node: &&'_ Node| match speller.spell(node, opset) {
            Ok(Cow::Borrowed(_)) => Ok(None),
            Ok(Cow::Owned(spelled)) => Ok(Some(Box::new(spelled))),
            Err(lack) => Err((node.describe(&model.values), lack)),
        };
        match nodes.iter().map(spell).collect::<Result<Vec<_>, _>>() {
            Ok(spelled) => break spelled,
            Err((_, Lack { since: Some(later), .. })) => opset = later,
            Err((node, Lack { what, .. })) => {
                return Err(Error::refused(
                    Code::UnsupportedVersion,
                    format!("the model needs opset {opset}, which lacks {node} {what}"),
                )
                .hint("export the model at a later opset"));
            }
        }
    };
    if opset == model.opset() && spelled.iter().all(Option::is_none) {
        return Ok(Cow::Borrowed(model));
    }
    let mut model = model.clone();
    replace_nodes(&mut model.graph, &mut spelled.into_iter());
    set_opset(&mut model, opset);
    Ok(Cow::Owned(model))
}

/// `replacements` is in the order of [`Graph::all_nodes`].
fn replace_nodes(graph: &mut Graph, replacements: &mut impl Iterator<Item = Option<Box<Node>>>) {
    for node in &mut graph.nodes {
        if let Some(replacement) = replacements.next().flatten() {
            *node = *replacement;
        }
        node.subgraphs_mut().for_each(|subgraph| replace_nodes(subgraph, replacements));
    }
}

impl<'a> Speller<'a> {
    pub fn of(model: &'a Model) -> Self {
        Self(Facts::of(model))
    }

    /// One of the model's nodes in an opset, without the nodes of its subgraphs.
    pub fn spell<'n>(&self, node: &'n Node, opset: i64) -> Result<Cow<'n, Node>, Lack> {
        let row = node.op.row();
        if row.since > opset {
            return Err(Lack::until(row.since, ""));
        }
        self.check_types(node, opset)?;
        let mut spelled = Cow::Borrowed(node);
        redefined::spell(&mut spelled, opset, &self.0)?;
        // Newest first, so that each change is undone on the form that it made.
        for (since, change) in row.history.iter().rev().filter(|(since, _)| *since > opset) {
            self.undo(&mut spelled, node, change, opset).map_err(|what| Lack::until(*since, what))?;
        }
        for attribute in row.attributes.iter().filter(|attribute| attribute.since > opset) {
            let Some(value) = spelled.attributes.get(attribute.name) else { continue };
            if !attribute.is_default(value) && !matches!(attribute.omitted, Some(Omitted::Advisory)) {
                return Err(Lack::until(attribute.since, format!("with {}", attribute.name)));
            }
            spelled.to_mut().attributes.remove(attribute.name);
        }
        if node.op == Op::Resize && opset < 11 && spelled.inputs.len() > 1 {
            spelled.to_mut().inputs.remove(1);
        }
        Ok(spelled)
    }

    /// A type that no opset gives the operator is left to the runtime, which may well take it.
    fn check_types(&self, node: &Node, opset: i64) -> Result<(), Lack> {
        for &(since, dtypes) in node.op.row().types.iter().filter(|(since, _)| *since > opset) {
            let of_data = node.data().and_then(|id| self.0.dtype_among(id, dtypes));
            let anywhere = dtypes.without(CLASSIC);
            let of_any =
                || node.operands().chain(node.results()).find_map(|id| self.0.dtype_among(id, anywhere));
            if let Some(dtype) = of_data.or_else(of_any) {
                return Err(Lack::until(since, format!("on {dtype}")));
            }
        }
        Ok(())
    }

    /// Fails with what the node has that was not possible before the change.
    fn undo(&self, spelled: &mut Cow<Node>, node: &Node, change: &Change, opset: i64) -> Result<(), String> {
        let dtype_among = |id: Option<_>, dtypes: DTypeSet| self.0.dtype_among(id?, dtypes);
        match *change {
            Change::FormerName(name) => spelled.to_mut().op = Op::custom("", name),
            Change::BecameOperand(name, index, encoding) => {
                if let Some(id) = node.input(index) {
                    let attribute = self.0.constant(id).and_then(|tensor| as_attribute(tensor, encoding));
                    let attribute = attribute.ok_or_else(|| format!("with {name} not constant"))?;
                    spelled.to_mut().attributes.insert(name.into(), attribute);
                }
                while spelled.inputs.len() > index || spelled.inputs.last() == Some(&None) {
                    spelled.to_mut().inputs.pop();
                }
            }
            Change::BecameOptional(index) => {
                // Resize had no region of interest at all before opset 11.
                let is_needed = node.op != Op::Resize || index != 1 || opset >= 11;
                if is_needed && node.input(index).is_none() {
                    return Err(format!("without operand {index}"));
                }
            }
            Change::FormerDefault(name, ref former) => {
                let Some(value) = spelled.attribute(name).cloned() else { return Ok(()) };
                let exists = node.op.row().attribute(name).is_none_or(|attribute| attribute.since <= opset);
                match (exists, value == *former) {
                    (true, _) => spelled.to_mut().attributes.insert(name.into(), value),
                    (false, true) => spelled.to_mut().attributes.remove(name),
                    (false, false) => return Err(format!("with this {name}")),
                };
            }
            Change::FormerValue(name, old, new) if node.attributes.get(name) == Some(&new.into()) => {
                spelled.to_mut().attributes.insert(name.into(), old.into());
            }
            Change::NewValue(name, value) if node.string(name) == Some(value) => {
                return Err(format!("with {name} {value}"));
            }
            Change::NewOperand(index) if node.input(index).is_some() => {
                return Err(format!("with operand {index}"));
            }
            Change::NewOperand(index) if spelled.inputs.len() > index => {
                spelled.to_mut().inputs.truncate(index)
            }
            Change::NewResult(index) if node.output(index).is_some() => {
                return Err(format!("with result {index}"));
            }
            Change::NewResult(index) if node.outputs.len() > index => {
                spelled.to_mut().outputs.truncate(index)
            }
            Change::NewOperandTypes(index, dtypes) => {
                if let Some(dtype) = dtype_among(node.input(index), dtypes) {
                    return Err(format!("with {dtype} as operand {index}"));
                }
            }
            Change::NewResultTypes(dtypes) => {
                if let Some(dtype) = dtype_among(node.output(0), dtypes) {
                    return Err(format!("that gives {dtype}"));
                }
            }
            // No rule writes such a node, so only a model on its way down is worth the analysis.
            Change::NewRanks(rank) if opset < self.0.model.opset() => {
                if let Some(actual) =
                    node.input(0).and_then(|id| self.0.rank(id)).filter(|&actual| actual != rank)
                {
                    return Err(format!("on {actual} dimensions"));
                }
            }
            Change::NewBroadcasting if self.certainly_broadcasts(node) => {
                return Err("that broadcasts".into());
            }
            Change::NegativeAxes => self.count_axes_from_start(spelled, node),
            _ => {}
        }
        Ok(())
    }

    fn certainly_broadcasts(&self, node: &Node) -> bool {
        let shapes: Vec<_> = node.operands().filter_map(|id| self.0.fact(id).shape.as_ref()).collect();
        let differ = |(a, b): (&Dim, &Dim)| a != b && (*a == Dim::ONE || *b == Dim::ONE);
        shapes
            .windows(2)
            .any(|pair| pair[0].len() != pair[1].len() || pair[0].iter().zip(pair[1]).any(differ))
    }

    /// Where the rank is not known they stay, since runtimes took them before the standard did.
    fn count_axes_from_start(&self, spelled: &mut Cow<Node>, node: &Node) {
        let is_negative = |axis: &i64| *axis < 0;
        if !spelled.int("axis").iter().chain(spelled.ints("axes").unwrap_or_default()).any(is_negative) {
            return;
        }
        let indexed = if node.op == Op::Unsqueeze { node.output(0) } else { node.input(0) };
        let Some(rank) = indexed.and_then(|id| self.0.rank(id)) else { return };
        let resolve = |axis: &mut i64| *axis = axis_index(*axis, rank).map_or(*axis, |axis| axis as i64);
        for (name, attribute) in &mut spelled.to_mut().attributes {
            match (name.as_str(), attribute) {
                ("axis", Attribute::Int(axis)) => resolve(axis),
                ("axes", Attribute::Ints(axes)) => axes.iter_mut().for_each(resolve),
                _ => {}
            }
        }
    }
}

fn as_attribute(tensor: &Tensor, encoding: Encoding) -> Option<Attribute> {
    let ints = || tensor.ints()?.map(|int| int.try_into().ok()).collect::<Option<Vec<i64>>>();
    let floats = || {
        let exact = |float: f64| (f64::from(float as f32) == float || float.is_nan()).then_some(float as f32);
        tensor.floats()?.map(exact).collect::<Option<Vec<f32>>>()
    };
    match encoding {
        Encoding::Ints => ints().map(Attribute::Ints),
        Encoding::Floats => floats().map(Attribute::Floats),
        _ if tensor.len() != 1 => None,
        Encoding::Int | Encoding::Count => ints()?.pop().map(Attribute::Int),
        Encoding::Float | Encoding::Element => floats()?.pop().map(Attribute::Float),
    }
}

impl Lack {
    pub(super) fn until(opset: i64, what: impl Into<String>) -> Self {
        Self { what: what.into(), since: Some(opset) }
    }

    pub(super) fn retired(what: &str) -> Self {
        Self { what: what.into(), since: None }
    }
}
