//! Types, symbolic shapes, small exact values and integer ranges, under a profile.
//!
//! One forward walk gives each value a [`Fact`]. Facts are sound: where a rule knows too little, it
//! widens a bound and records the [`Cause`]. Shapes that a model declares for its intermediate
//! values are not believed, since they go stale when people edit a model's inputs.

mod affine_grid;
mod bounds;
mod builder;
mod cause;
mod check;
mod control;
mod dim;
mod elements;
mod elementwise;
mod fact;
mod inputs;
mod polynomial;
mod range;
mod shapes;
mod site;
mod span;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::rc::Rc;

pub use builder::Builder;
pub use cause::{Cause, Causes};
pub use check::check_profiles;
pub use dim::Dim;
pub use fact::{Fact, SMALL};
pub use range::Range;

use crate::graph::{DType, Graph, Kind, Model, Node, Op, Operand, Outcome, Signature, Type, ValueId, Values};
use crate::operators::chosen_dtype;
use crate::profile::Envelope;
use cause::CauseTable;
use site::{Site, Stop};

pub struct Analysis {
    envelope: Envelope,
    facts: Vec<Option<Rc<Fact>>>,
    /// The fact of a value that the walk has not reached.
    nothing: Rc<Fact>,
    causes: RefCell<CauseTable>,
    /// The first node that is certain to fail.
    fault: Option<Fault>,
    loop_depth: usize,
}

/// A result that cannot be computed, and why.
struct Fault(ValueId, String);

impl Analysis {
    /// Analyses a whole model.
    pub fn of(model: &Model, envelope: &Envelope) -> Self {
        let mut analysis = Self::of_inputs(model, envelope);
        analysis.infer_graph(&model.graph, &model.values);
        analysis
    }

    /// Starts an analysis that a [`Builder`] continues node by node.
    pub fn of_inputs(model: &Model, envelope: &Envelope) -> Self {
        let (nothing, causes) = (Rc::new(Fact::of_type(None, None)), RefCell::default());
        let mut analysis =
            Self { envelope: envelope.clone(), facts: vec![], nothing, causes, fault: None, loop_depth: 0 };
        analysis.infer_inputs(model);
        analysis
    }

    /// The name of an input's dimension that is always of this size.
    pub fn input_dimension<'m>(&self, model: &'m Model, size: &Dim) -> Option<&'m str> {
        model.inputs().find_map(|(id, input)| {
            let mut axes = input.declared.as_ref()?.shape()?.iter().zip(self.fact(id).shape.as_ref()?);
            axes.find_map(|(extent, own)| match extent {
                crate::graph::Extent::Named(name) if own == size => Some(name.as_str()),
                _ => None,
            })
        })
    }

    pub fn fact(&self, id: ValueId) -> &Fact {
        self.shared_fact(id)
    }

    fn shared_fact(&self, id: ValueId) -> &Rc<Fact> {
        self.facts.get(id.index()).and_then(Option::as_ref).unwrap_or(&self.nothing)
    }

    /// Why the first node that is certain to fail does so.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_ref().map(|Fault(_, reason)| reason.as_str())
    }

    pub fn causes(&self, causes: Causes) -> Vec<Cause> {
        self.causes.borrow().resolve(causes)
    }

    /// Takes note of a value's constant, if it has one that is not yet known here.
    fn learn(&mut self, id: ValueId, values: &Values) {
        if let Some(tensor) = values.constant(id).filter(|_| self.slot(id).is_none()) {
            *self.slot(id) = Some(Fact::of_constant(tensor).into());
        }
    }

    /// Drops what is known of a value that has just become a constant.
    fn forget(&mut self, id: ValueId) {
        *self.slot(id) = None;
    }

    /// Gives facts to a node's results, and to every value inside its subgraphs.
    fn infer(&mut self, node: &Node, values: &Values) {
        node.operands().for_each(|id| self.learn(id, values));
        let facts = match node.op.signature() {
            Some(signature) => self.apply_rules(node, signature, values),
            None => self.control_flow(node, values).unwrap_or_else(|| {
                self.opaque_subgraphs(node, values);
                let declared = |id: &Option<ValueId>| {
                    id.map_or(Fact::of_type(None, None), |id| self.declared_fact(id, values))
                };
                node.outputs.iter().map(declared).collect()
            }),
        };
        for (id, fact) in node.outputs.iter().zip(facts) {
            if let Some(id) = *id {
                self.set(id, fact, values);
            }
        }
    }

    fn infer_graph(&mut self, graph: &Graph, values: &Values) {
        graph.nodes.iter().for_each(|node| self.infer(node, values));
        graph.outputs.iter().for_each(|output| self.learn(output.value, values));
    }

    fn apply_rules(&mut self, node: &Node, signature: &Signature, values: &Values) -> Vec<Fact> {
        let Some(result) = node.results().next() else { return vec![] };
        let operands = node.inputs.iter().map(|id| id.map(|id| self.fact(id))).collect();
        let site = Site { node, operands, result, causes: &self.causes };
        let (mut shapes, complaint) = match shapes::infer(&site) {
            Ok(shapes) => match shapes.iter().flatten().find(|dim| dim.range().hi.value < 0) {
                Some(dim) => {
                    (vec![].into_iter(), Some(format!("its result would have a dimension of {dim}")))
                }
                None => (shapes.into_iter(), None),
            },
            Err(Stop::Unknown) => (vec![].into_iter(), None),
            Err(Stop::Invalid(complaint)) => (vec![].into_iter(), Some(complaint)),
        };
        let fact = |(index, id): (usize, &Option<ValueId>)| {
            let declared = id.and_then(|id| values[id].declared.as_ref()?.dtype());
            let shape = shapes.next().map(|shape| shape.iter().map(Dim::as_size).collect());
            let mut fact = Fact::of_type(result_dtype(&site, signature, index).or(declared), shape);
            fact.is_container = gives_container(&site);
            bounds::infer(&site, index, &mut fact);
            fact
        };
        let mut facts: Vec<_> = node.outputs.iter().enumerate().map(fact).collect();
        for (index, elements) in elements::infer(&site, &facts).into_iter().flatten().enumerate() {
            facts[index].elements = Some(elements);
        }
        self.fault = self.fault.take().or(complaint.map(|complaint| Fault(result, complaint)));
        facts
    }

    /// For a value that no rule covers: its declared type and rank, but not its declared sizes.
    fn declared_fact(&self, id: ValueId, values: &Values) -> Fact {
        let declared = values[id].declared.as_ref();
        let any_size = |_| Dim::any_size(Range::any_size(self.blame(Cause::Size(id))));
        let shape = declared.and_then(Type::shape).map(|shape| shape.iter().map(any_size).collect());
        let is_container = declared.is_some_and(|declared| declared.dtype().is_none());
        let mut fact = Fact { is_container, ..Fact::of_type(declared.and_then(Type::element_dtype), shape) };
        if fact.dtype.is_none() || fact.is_integer() {
            fact.range = Range::full(fact.dtype, self.blame(Cause::Values(id)));
        }
        fact
    }

    /// Records a fact, narrowed by the user's `--range` for that value.
    fn set(&mut self, id: ValueId, mut fact: Fact, values: &Values) {
        if let Some(&(lo, hi)) = self.envelope.ranges.get(&values[id].name) {
            let promised = Range::new(lo.into(), hi.into());
            match fact.range.intersect(promised).filter(|_| fact.dtype.is_none() || fact.is_integer()) {
                Some(range) => (fact.range, fact.is_tight) = (range, false),
                None if self.loop_depth > 0 => {}
                None => {
                    let actual =
                        if fact.is_integer() { fact.range.to_string() } else { "not integers".into() };
                    self.fault.get_or_insert(Fault(
                        id,
                        format!("--range says {promised}, but its values are {actual}"),
                    ));
                }
            }
        }
        fact.reconcile();
        *self.slot(id) = Some(fact.into());
    }

    fn slot(&mut self, id: ValueId) -> &mut Option<Rc<Fact>> {
        if self.facts.len() <= id.index() {
            self.facts.resize(id.index() + 1, None);
        }
        &mut self.facts[id.index()]
    }

    fn blame(&self, cause: Cause) -> Causes {
        self.causes.borrow_mut().intern(cause)
    }
}

fn result_dtype(site: &Site, signature: &Signature, index: usize) -> Option<DType> {
    let dtype = |operand| site.fact(operand).ok()?.dtype;
    match signature.result(index) {
        Outcome::Same => {
            (0..site.operands.len()).filter(|&i| signature.operand(i) == Operand::Data).find_map(dtype)
        }
        Outcome::Always(dtype) => Some(dtype),
        Outcome::Like(operand) => dtype(operand),
        Outcome::Chosen(_) => chosen_dtype(site.node, dtype),
    }
}

fn gives_container(site: &Site) -> bool {
    site.node.op.is(Kind::GivesSequence)
        || site.node.op == Op::Identity && site.facts().any(|fact| fact.is_container)
}
