//! If, Loop and Scan.

use super::Analysis;
use super::cause::{Cause, Causes};
use super::dim::Dim;
use super::fact::Fact;
use super::range::{Bound, Range};
use super::span::Span;
use crate::graph::{DType, Graph, Node, Op, ValueId, Values};
use crate::operators::axis_index;

/// A loop of known length is followed turn by turn if that visits no more nodes than this.
const MAX_UNROLLED_NODES: i128 = 20_000;

impl Analysis {
    /// The branch that an If takes on every run.
    pub fn taken_branch(&self, node: &Node) -> Option<&'static str> {
        let condition = self.fact(node.input(0)?).ints()?.pop()?;
        Some(if condition != 0 { "then_branch" } else { "else_branch" })
    }

    /// Whether a Loop has a condition, and that is always true.
    pub fn has_idle_condition(&self, node: &Node) -> bool {
        let (Some(body), Some(first)) = (node.graph("body"), node.input(1)) else { return false };
        let next = body.original(body.outputs[0].value);
        let is_true = |id| self.fact(id).range.exact() == Some(1);
        is_true(first) && (next == body.inputs[1] || is_true(next))
    }

    /// How often a Loop's body runs, if its count alone decides that.
    pub fn turns(&self, node: &Node) -> Option<Dim> {
        if node.input(1).is_some() && !self.has_idle_condition(node) {
            return None;
        }
        Some(self.fact(node.input(0)?).dims()?.pop()?.larger(&Dim::ZERO))
    }

    /// The results of a node with subgraphs. Afterwards, facts inside them hold on every turn.
    pub(super) fn control_flow(&mut self, node: &Node, values: &Values) -> Option<Vec<Fact>> {
        match node.op {
            Op::If => {
                let taken = self.taken_branch(node);
                let [yes, no] = ["then_branch", "else_branch"].map(|name| {
                    let outputs = self.subgraph(node.graph(name)?, vec![], values, taken == Some(name));
                    Some(outputs).filter(|_| taken.is_none_or(|taken| taken == name))
                });
                let joined =
                    yes.as_ref().zip(no.as_ref()).map(|(yes, no)| yes.iter().zip(no).map(|(a, b)| a.join(b)));
                joined.map(Iterator::collect).or(yes).or(no)
            }
            Op::Loop => self.infer_loop(node, values),
            Op::Scan => self.infer_scan(node, values),
            _ => None,
        }
    }

    fn infer_loop(&mut self, node: &Node, values: &Values) -> Option<Vec<Fact>> {
        let body = node.graph("body")?;
        let endless = Range::any_size(self.blame(Cause::LoopCount(body.inputs[0])));
        let limit = node.input(0).map(|id| self.fact(id).range.max(Range::point(0)));
        // Beside a condition, a huge limit only means that there is none.
        let turns = limit
            .filter(|limit| node.input(1).is_none() || limit.fits(DType::I32) || limit.exact().is_none());
        let turns = turns.unwrap_or(endless).hull(Range::point(0));
        let scalar = |dtype, range| Fact { range, ..Fact::of_type(Some(dtype), Some(vec![])) };
        let counter = scalar(DType::I64, turns.add(Range::point(-1)).max(Range::point(0)));
        let initial: Vec<_> =
            node.inputs.iter().skip(2).map(|id| Some(self.fact((*id)?).clone())).collect::<Option<_>>()?;
        let count = initial.len();
        let leading =
            [counter, scalar(DType::Bool, Range::new(0, 1))].map(|fact| Fact { shape: None, ..fact });
        let leading = leading.into_iter().zip(&body.inputs).map(|(fact, &id)| match &values[id].declared {
            // Exporters declare these as scalars or as vectors of one element, and runtimes follow.
            Some(declared) => {
                Fact { shape: declared.shape().map(|shape| vec![Dim::ONE; shape.len()]), ..fact }
            }
            None => fact,
        });
        let (carried, outputs) =
            self.fixed_point(body, (leading.collect(), initial, vec![]), 1, turns, values);
        let length = self.turns(node).map_or_else(|| Dim::any_size(turns), |count| count.as_size());
        Some(
            carried
                .into_iter()
                .chain(outputs[1 + count..].iter().map(|item| stacked(item, &length, 0)))
                .collect(),
        )
    }

    fn infer_scan(&mut self, node: &Node, values: &Values) -> Option<Vec<Fact>> {
        let body = node.graph("body")?;
        let mut states: Vec<_> = node.operands().map(|id| self.fact(id).clone()).collect();
        let mut items = states.split_off(states.len().checked_sub(node.int("num_scan_inputs")? as usize)?);
        let axis =
            |name, index: usize| node.ints(name).and_then(|axes| axes.get(index).copied()).unwrap_or(0);
        let mut length = Dim::any_size(Range::any_size(self.blame(Cause::LoopCount(node.results().next()?))));
        for (index, item) in items.iter_mut().enumerate() {
            (item.elements, item.is_tight) = (None, false);
            if let Some(shape) = &mut item.shape {
                length = shape.remove(axis_index(axis("scan_input_axes", index), shape.len())?);
            }
        }
        let count = states.len();
        let (carried, outputs) = self.fixed_point(body, (vec![], states, items), 0, length.range(), values);
        let scanned = outputs[count..].iter().enumerate();
        let scanned = scanned.map(|(index, item)| stacked(item, &length, axis("scan_output_axes", index)));
        Some(carried.into_iter().chain(scanned).collect())
    }

    /// Runs a body until what is known of its carried values holds on every turn.
    ///
    /// Its inputs are `leading`, `carried` and `trailing`, and the new carried values are its outputs
    /// from `first_carried` on. Returns the carried values after any number of turns, and the outputs.
    fn fixed_point(
        &mut self,
        body: &Graph,
        (leading, initial, trailing): (Vec<Fact>, Vec<Fact>, Vec<Fact>),
        first_carried: usize,
        turns: Range,
        values: &Values,
    ) -> (Vec<Fact>, Vec<Fact>) {
        let cost = turns.hi.value.saturating_mul(body.all_nodes().len() as i128 + 1);
        let is_short = cost <= MAX_UNROLLED_NODES && self.loop_depth == 0;
        let mut carried: Vec<_> = initial.into_iter().map(Carried::new).collect();
        self.loop_depth += 1;
        let mut turn = 0;
        let outputs = loop {
            turn += 1;
            let inputs =
                leading.iter().cloned().chain(carried.iter().map(Carried::fact)).chain(trailing.clone());
            let outputs = self.subgraph(body, inputs.collect(), values, false);
            let mut changed = false;
            for ((carried, next), &id) in
                carried.iter_mut().zip(&outputs[first_carried..]).zip(&body.inputs[leading.len()..])
            {
                // Two turns without widening let a value settle that is clamped or only ever set.
                let widening = (!is_short && turn > 2).then(|| self.blame(Cause::LoopCount(id)));
                changed |= carried.absorb(next, self.fact(id), widening);
            }
            if !changed || is_short && turn >= turns.hi.value {
                break outputs;
            }
        };
        self.loop_depth -= 1;
        (carried.iter().map(Carried::fact).collect(), outputs)
    }

    fn subgraph(
        &mut self,
        graph: &Graph,
        inputs: Vec<Fact>,
        values: &Values,
        always_runs: bool,
    ) -> Vec<Fact> {
        graph.inputs.iter().zip(inputs).for_each(|(&id, fact)| self.set(id, fact, values));
        // A fault in a branch that may never run does not condemn the profile.
        let fault = self.fault.take();
        self.infer_graph(graph, values);
        self.fault = fault.or(self.fault.take().filter(|_| always_runs));
        graph.outputs.iter().map(|output| self.fact(output.value).clone()).collect()
    }

    /// Gives facts to the subgraphs of an operator whose way of calling them is unknown.
    pub(super) fn opaque_subgraphs(&mut self, node: &Node, values: &Values) {
        for graph in node.subgraphs() {
            let inputs = graph.inputs.iter().map(|&id: &ValueId| self.declared_fact(id, values)).collect();
            self.subgraph(graph, inputs, values, false);
        }
    }
}

/// What holds of a carried value on all turns so far.
struct Carried {
    joined: Fact,
    /// The axes whose size differs between turns. Each turn gives them variables of its own.
    varying: Vec<bool>,
}

impl Carried {
    fn new(initial: Fact) -> Self {
        let varying = vec![false; initial.shape.as_ref().map_or(0, Vec::len)];
        Self { joined: Fact { elements: None, is_tight: false, ..initial }, varying }
    }

    fn fact(&self) -> Fact {
        let mut fact = self.joined.clone();
        for (dim, _) in fact.shape.iter_mut().flatten().zip(&self.varying).filter(|(_, varies)| **varies) {
            *dim = Dim::any_size(dim.range());
        }
        fact
    }

    /// Takes in what a turn made of `given`, and tells whether that was anything new.
    fn absorb(&mut self, next: &Fact, given: &Fact, widening: Option<Causes>) -> bool {
        let (before, joined) = (self.joined.clone(), &mut self.joined);
        let mut changed = false;
        match (&mut joined.shape, &next.shape, &given.shape) {
            (Some(shape), Some(next), Some(given)) if shape.len() == next.len() => {
                for (axis, dim) in shape.iter_mut().enumerate() {
                    let is_covered = self.varying[axis] && dim.range().covers(next[axis].range());
                    if next[axis] != given[axis] && !is_covered {
                        let range = grown(dim.range(), next[axis].range(), widening.map(Range::any_size));
                        (*dim, self.varying[axis], changed) = (Dim::any_size(range), true, true);
                    }
                }
            }
            (shape, ..) => changed = shape.take().is_some(),
        }
        joined.dtype = joined.dtype.or(next.dtype);
        joined.range =
            grown(joined.range, next.range, widening.map(|causes| Range::full(joined.dtype, causes)));
        joined.span = joined.span.hull(next.span);
        if widening.is_some() && joined.span != before.span {
            joined.span = Span::ANY;
        }
        changed || joined.span != before.span || joined.is_integer() && !before.range.covers(joined.range)
    }
}

/// The hull of two ranges. With `widest`, an end that moves goes all the way there.
fn grown(range: Range, next: Range, widest: Option<Range>) -> Range {
    let hull = range.hull(next);
    let widest = widest.map_or(hull, |widest| widest.hull(hull));
    let end = |old: Bound, new: Bound, widest| if old.value == new.value { old } else { widest };
    Range { lo: end(range.lo, hull.lo, widest.lo), hi: end(range.hi, hull.hi, widest.hi) }
}

/// The items of all turns, along a new axis.
fn stacked(item: &Fact, length: &Dim, axis: i64) -> Fact {
    let shape = item.shape.as_ref().and_then(|shape| {
        let axis = axis_index(axis, shape.len() + 1)?;
        // With no turns at all, runtimes have no item to take the other sizes from.
        let sizes = shape.iter().map(|dim| {
            if length.is_at_least(1) || dim.known().is_some() { dim.clone() } else { dim.join(&Dim::ZERO) }
        });
        let mut shape: Vec<_> = sizes.collect();
        shape.insert(axis, length.clone());
        Some(shape)
    });
    Fact { shape, elements: None, is_tight: false, ..item.clone() }
}
