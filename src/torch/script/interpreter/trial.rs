//! Runs code that the graph may or may not run, and then takes its effects back.

use super::{Interpreter, Locals};
use crate::graph::{Graph, Node, ValueId};
use crate::torch::machine::{Heap, Machine, Outcome};

/// The state after such code, and the nodes that it has added.
pub struct Trial {
    pub locals: Locals,
    pub heap: Heap,
    pub nodes: Vec<Node>,
}

impl Interpreter<'_, '_> {
    pub(super) fn try_out<T>(
        &mut self,
        locals: &Locals,
        run: impl FnOnce(&mut Self, &mut Locals) -> Outcome<T>,
    ) -> Outcome<(Trial, T)> {
        let m = self.m;
        let (outer_nodes, before, mut locals) = (m.take_nodes(), m.heap.borrow().clone(), locals.clone());
        let outcome = run(self, &mut locals);
        let trial = Trial { locals, heap: m.heap.borrow().clone(), nodes: m.replace_nodes(outer_nodes) };
        m.heap.borrow_mut().roll_back_to(&before);
        Ok((trial, outcome?))
    }
}

impl Trial {
    /// Lets the code have run after all.
    pub fn adopt(self, m: &Machine, locals: &mut Locals) {
        m.heap.borrow_mut().roll_back_to(&self.heap);
        m.extend(self.nodes);
        *locals = self.locals;
    }

    /// The code as a subgraph. `outputs` runs in its state, since reading a view may add nodes.
    pub fn into_graph(
        self,
        m: &Machine,
        inputs: Vec<ValueId>,
        outputs: impl FnOnce() -> Outcome<Vec<ValueId>>,
    ) -> Outcome<Graph> {
        let outer_heap = m.heap.borrow().clone();
        m.heap.borrow_mut().roll_back_to(&self.heap);
        let graph = m.subgraph(inputs, || {
            m.extend(self.nodes);
            outputs()
        });
        m.heap.replace(outer_heap);
        graph
    }
}
