//! Retypes a graph.
//!
//! Every 64-bit tensor that may be narrowed gets a 32-bit twin, and one of the two is a Cast of the
//! other. Each node then reads whichever it can, and the Casts that nothing reads are dead code.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Narrowing, io_types};
use crate::analysis::{Analysis, SMALL};
use crate::diagnostic::Warning;
use crate::graph::{DType, Graph, Kind, Model, Node, Op, Operand, Outcome, Signature, ValueId, Values};
use crate::operators::choose_dtype;

/// `fits` tells which INT64 tensors may be narrowed.
pub fn narrow(
    model: &mut Model,
    analysis: &Analysis,
    fits: &dyn Fn(ValueId) -> bool,
    options: &Narrowing,
    warnings: &mut Vec<Warning>,
) {
    let mut border = |role, name: &String, id| {
        let fact = analysis.fact(id);
        let is_lacking = fact.is(DType::I64) && !options.may_keep_int64()
            || fact.is(DType::F64) && !options.target.has_float64;
        let change = fact
            .dtype
            .zip(fact.dtype.and_then(narrower))
            .filter(|_| is_lacking && !options.io_types.contains_key(name));
        warnings.extend(change.map(|(from, to)| io_types::retyped(role, name, from, to)));
        change.is_some()
    };
    let inputs = model.inputs().map(|(id, input)| border("input", &input.name, id)).collect();
    let outputs =
        model.graph.outputs.iter().map(|output| border("output", &output.name, output.value)).collect();
    let (twins, born_narrow, sizes) = Default::default();
    let mut narrower = Narrower { values: &mut model.values, analysis, fits, twins, born_narrow, sizes };
    narrower.graph(&mut model.graph, &Border { inputs, outputs });
}

fn narrower(dtype: DType) -> Option<DType> {
    match dtype {
        DType::I64 => Some(DType::I32),
        DType::F64 => Some(DType::F32),
        _ => None,
    }
}

/// Which inputs and outputs of a graph or node change type. Any past the end do not.
#[derive(Default)]
struct Border {
    inputs: Vec<bool>,
    outputs: Vec<bool>,
}

struct Narrower<'a> {
    values: &'a mut Values,
    analysis: &'a Analysis,
    fits: &'a dyn Fn(ValueId) -> bool,
    twins: FxHashMap<ValueId, ValueId>,
    /// Values that are now a Cast of their twin.
    born_narrow: FxHashSet<ValueId>,
    /// Small tensors that are computed from sizes alone.
    sizes: FxHashSet<ValueId>,
}

impl Narrower<'_> {
    fn graph(&mut self, graph: &mut Graph, border: &Border) {
        let mut nodes = vec![];
        for (index, id) in graph.inputs.iter_mut().enumerate() {
            nodes.extend(self.define(id, border.inputs.get(index) == Some(&true)));
        }
        for mut node in std::mem::take(&mut graph.nodes) {
            let border = match node.op.signature() {
                Some(signature) => self.operator(&mut node, signature),
                None => self.control_flow(&mut node),
            };
            for (id, _) in node.inputs.iter_mut().zip(border.inputs).filter(|(_, narrows)| *narrows) {
                *id = id.map(|id| self.twin(id));
            }
            let define = |(index, id): (usize, &mut Option<_>)| {
                self.define(id.as_mut()?, border.outputs.get(index) == Some(&true))
            };
            let casts: Vec<_> = node.outputs.iter_mut().enumerate().filter_map(define).collect();
            nodes.push(node);
            nodes.extend(casts);
        }
        for (output, _) in graph.outputs.iter_mut().zip(&border.outputs).filter(|(_, narrows)| **narrows) {
            output
                .declared
                .iter_mut()
                .zip(self.narrow_type(output.value))
                .for_each(|(declared, to)| declared.set_dtype(to));
            output.value = self.twin(output.value);
        }
        graph.nodes = nodes;
    }

    fn operator(&mut self, node: &mut Node, signature: &Signature) -> Border {
        let is_shape_arithmetic = self.note_sizes(node);
        let is_free = |id: ValueId| !(is_shape_arithmetic && self.analysis.fact(id).is(DType::I64));
        let narrows = |id: ValueId| self.narrow_type(id).is_some() && is_free(id);
        let data =
            node.inputs.iter().enumerate().filter(|(index, _)| signature.operand(*index) == Operand::Data);
        let same =
            node.outputs.iter().enumerate().filter(|(index, _)| signature.result(*index) == Outcome::Same);
        let is_already_narrow =
            |id| self.analysis.fact(id).dtype.is_some_and(|dtype| narrower(dtype).is_none());
        let together =
            data.chain(same).filter_map(|(_, id)| *id).all(|id| narrows(id) || is_already_narrow(id));

        let input = |(index, id): (usize, &Option<ValueId>)| {
            id.is_some_and(|id| match signature.operand(index) {
                Operand::Data => together,
                Operand::Index => narrows(id),
                Operand::Any => {
                    self.born_narrow.contains(&id)
                        || self.values.constant(id).is_some()
                        || !self.analysis.fact(id).is_integer()
                }
                Operand::Fixed | Operand::Size => false,
            })
        };
        let output = |(index, id): (usize, &Option<ValueId>)| match signature.result(index) {
            Outcome::Same => together,
            Outcome::Chosen(_) => id.is_some_and(narrows),
            Outcome::Always(_) | Outcome::Like(_) => false,
        };
        let inputs = node.inputs.iter().enumerate().map(input).collect();
        let outputs: Vec<_> = node.outputs.iter().enumerate().map(output).collect();
        // Stated even when it stays, since it may otherwise follow an operand that does not.
        if let Some(wide) = node.output(0).and_then(|id| self.analysis.fact(id).dtype)
            && let Some(narrow) = narrower(wide)
        {
            choose_dtype(node, if outputs[0] { narrow } else { wide });
        }
        Border { inputs, outputs }
    }

    /// Arithmetic on shapes starts and ends at operators that demand INT64. It stays INT64, with
    /// values that fit, because Casts there would only hide the shapes from other tools.
    fn note_sizes(&mut self, node: &Node) -> bool {
        let is_small = |id| self.analysis.fact(id).count().is_some_and(|count| count <= SMALL);
        let from_sizes =
            node.operands().all(|id| self.sizes.contains(&id) || self.values.constant(id).is_some());
        let is_shape_arithmetic =
            node.op.is(Kind::ReadsShapeOnly) || from_sizes && node.results().all(is_small);
        self.sizes.extend(node.results().filter(|_| is_shape_arithmetic));
        is_shape_arithmetic
    }

    /// A value crosses into or out of a subgraph narrow only if it may be narrow on both sides.
    fn control_flow(&mut self, node: &mut Node) -> Border {
        // Where the passed values start: in the node's inputs, the body's inputs, the body's outputs.
        let (skipped_inputs, skipped_outputs, carried) = match node.op {
            Op::If => (1, 0, 0),
            Op::Loop => (2, 1, node.inputs.len().saturating_sub(2)),
            Op::Scan => (0, 0, node.inputs.len() - node.int("num_scan_inputs").unwrap_or(0) as usize),
            _ => {
                node.subgraphs_mut().for_each(|graph| self.graph(graph, &Border::default()));
                return Border::default();
            }
        };
        let narrows = |id: ValueId| self.narrow_type(id).is_some();
        let enters = |index: usize| {
            node.input(index).is_some_and(narrows) && node.subgraphs().all(|g| narrows(g.inputs[index]))
        };
        let leaves = |index: usize| {
            node.output(index).is_none_or(narrows)
                && node.subgraphs().all(|g| narrows(g.outputs[skipped_outputs + index].value))
        };
        let mut inputs: Vec<_> =
            (0..node.inputs.len()).map(|index| index >= skipped_inputs && enters(index)).collect();
        let mut outputs: Vec<_> = (0..node.outputs.len()).map(leaves).collect();
        for (input, output) in inputs.iter_mut().skip(skipped_inputs).zip(&mut outputs).take(carried) {
            (*input, *output) = (*input && *output, *input && *output);
        }
        let inner = Border {
            inputs: inputs.clone(),
            outputs: [vec![false; skipped_outputs], outputs.clone()].concat(),
        };
        node.subgraphs_mut().for_each(|graph| self.graph(graph, &inner));
        Border { inputs, outputs }
    }

    /// Gives a value its twin where it is defined, and returns the Cast between the two.
    /// If the definition itself `is_narrowed`, the twin takes its place and its name.
    fn define(&mut self, slot: &mut ValueId, is_narrowed: bool) -> Option<Node> {
        let (id, narrow) = (*slot, self.narrow_type(*slot)?);
        let wide = self.analysis.fact(id).dtype?;
        let twin = self.values.derive(id, if is_narrowed { wide } else { narrow }.name());
        self.twins.insert(id, twin);
        if !is_narrowed {
            return Some(Node::cast(id, narrow, twin));
        }
        let renamed = self.values[twin].clone();
        self.values[twin] = std::mem::replace(&mut self.values[id], renamed);
        self.values[twin].declared.iter_mut().for_each(|declared| declared.set_dtype(narrow));
        self.born_narrow.insert(id);
        *slot = twin;
        Some(Node::cast(twin, wide, id))
    }

    /// The narrow form of a value, or the value itself if it has none.
    fn twin(&mut self, id: ValueId) -> ValueId {
        if let (None, Some(tensor), Some(narrow)) =
            (self.twins.get(&id), self.values.constant(id), self.narrow_type(id))
        {
            let (name, tensor) = (self.values[id].name.clone(), tensor.converted(narrow));
            self.twins.insert(id, self.values.add_constant(name, tensor));
        }
        self.twins.get(&id).copied().unwrap_or(id)
    }

    /// The type that a value may be narrowed to.
    fn narrow_type(&self, id: ValueId) -> Option<DType> {
        let fact = self.analysis.fact(id);
        narrower(fact.dtype?).filter(|_| fact.is(DType::F64) || fact.is(DType::I64) && (self.fits)(id))
    }
}
