//! Runs code that the graph may or may not run, and then takes its effects back.

use super::{Interpreter, Locals};
use crate::graph::{Extent, Graph, Node, Output, Type, ValueId};
use crate::torchscript::machine::{Heap, Machine, Outcome};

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
        let (outer_nodes, outer_heap) = (m.replace_nodes(self.nodes), m.heap.borrow().clone());
        m.heap.borrow_mut().roll_back_to(&self.heap);
        let outputs = outputs();
        let nodes = m.replace_nodes(outer_nodes);
        m.heap.replace(outer_heap);
        let declared = |id| Some(Type::tensor(m.dtype(id)?, vec![Extent::Unknown; m.rank(id)? as usize]));
        inputs
            .iter()
            .filter_map(|&id| Some((id, declared(id)?)))
            .for_each(|(id, declared)| m.declare(id, declared));
        let output =
            |value| Output { name: m.values()[value].name.clone(), value, declared: declared(value) };
        Ok(Graph { name: "body".into(), inputs, nodes, outputs: outputs?.into_iter().map(output).collect() })
    }
}
