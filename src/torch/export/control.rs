//! The operators that take graphs: branches, loops, and wrappers that set a mode.

use super::nodes::{Runner, Scope};
use super::program::{self, Argument};
use crate::graph::{Attribute, DType, Graph, Node, Op, ValueId};
use crate::torch::machine::{Layout, Outcome, Value, require, unsupported};

impl<'a> Runner<'a, '_> {
    pub fn higher_order(
        &mut self,
        name: &str,
        node: &'a program::Node,
        scope: &Scope,
    ) -> Outcome<Vec<Value>> {
        let (mut graphs, mut operands) = (vec![], vec![]);
        for input in &node.inputs {
            match &input.arg {
                Argument::Graph { graph } => graphs.push(&**graph),
                other => operands.push(self.value(other, scope)?),
            }
        }
        let m = self.m;
        match (name, &graphs[..], &operands[..]) {
            ("wrap_with_set_grad_enabled", [body], [_, rest @ ..]) => self.run(body, rest.into()),
            ("wrap_with_autocast", [body], [_, _, is_enabled, _, rest @ ..]) => {
                let outer = std::mem::replace(&mut self.is_autocast, *is_enabled == Value::Bool(true));
                let results = self.run(body, rest.into());
                self.is_autocast = outer;
                results
            }
            ("cond", &[yes, no], [condition, operands]) => {
                self.branch(condition, [yes, no], &m.items(operands)?)
            }
            ("while_loop", &[test, body], [carried, extra]) => {
                self.repeat_while(test, body, &m.items(carried)?, &m.items(extra)?)
            }
            ("scan", [body], [carried, sequences, extra]) => {
                self.scan(body, &m.items(carried)?, &m.items(sequences)?, &m.items(extra)?)
            }
            ("map_impl", [body], [sequences, extra]) => {
                self.scan(body, &[], &m.items(sequences)?, &m.items(extra)?)
            }
            _ => unsupported(""),
        }
    }

    fn branch(
        &mut self,
        condition: &Value,
        sides: [&'a program::Graph; 2],
        operands: &[Value],
    ) -> Outcome<Vec<Value>> {
        let m = self.m;
        let condition = m.as_type(&m.item(condition)?, DType::Bool)?;
        if let Some(holds) = m.known(condition) {
            return self.run(sides[usize::from(holds == 0)], operands.into());
        }
        let (operands, mut node) = (self.detached(operands)?, Node::bare(Op::If));
        let mut kinds = vec![];
        for (name, side) in ["then_branch", "else_branch"].into_iter().zip(sides) {
            let graph = m.subgraph(vec![], || {
                kinds = self.run(side, operands.clone())?;
                self.in_graph(&kinds)
            })?;
            node.outputs = vec![None; graph.outputs.len()];
            node = node.with(name, Attribute::Graph(graph));
        }
        node.inputs = vec![Some(condition)];
        Ok(self.like(&kinds, &m.all_results(node)))
    }

    fn repeat_while(
        &mut self,
        test: &'a program::Graph,
        body: &'a program::Graph,
        carried: &[Value],
        extra: &[Value],
    ) -> Outcome<Vec<Value>> {
        let (m, extra) = (self.m, self.detached(extra)?);
        let goes_on = |this: &mut Self, carried: &[Value]| {
            let results = this.run(test, [carried, &extra].concat())?;
            Outcome::Ok(m.reshape(m.as_type(results.first().unwrap_or(&Value::None), DType::Bool)?, &[]))
        };
        let first = goes_on(self, carried)?;
        let results = self.emit_loop([None, Some(first)], carried, |this, _, _, carried| {
            let next = this.run(body, [carried, &extra].concat())?;
            Ok([vec![goes_on(this, &next)?], this.in_graph(&next)?].concat())
        })?;
        Ok(self.like(carried, &results))
    }

    /// The body takes a row of each sequence, and its results beyond the carried ones are stacked.
    fn scan(
        &mut self,
        body: &'a program::Graph,
        carried: &[Value],
        sequences: &[Value],
        extra: &[Value],
    ) -> Outcome<Vec<Value>> {
        let (m, sequences, extra) = (self.m, self.in_graph(sequences)?, self.detached(extra)?);
        let count = m.extent(*sequences.first().ok_or("no sequence")?, 0);
        let results = self.emit_loop([Some(count), None], carried, |this, turn, goes_on, carried| {
            let rows: Vec<_> =
                sequences.iter().map(|&x| m.tensor(m.gather(x, 0, turn), Layout::Unknown)).collect();
            let results = this.run(body, [carried, &rows, &extra].concat())?;
            Ok([vec![goes_on], this.in_graph(&results)?].concat())
        })?;
        Ok(self.like(carried, &results))
    }

    /// `turn` gets the turn's number, the condition and the carried values, and gives the outputs of a Loop's body.
    fn emit_loop(
        &mut self,
        head: [Option<ValueId>; 2],
        carried: &[Value],
        turn: impl FnOnce(&mut Self, ValueId, ValueId, &[Value]) -> Outcome<Vec<ValueId>>,
    ) -> Outcome<Vec<ValueId>> {
        let (m, initial) = (self.m, self.in_graph(carried)?);
        let mut inputs = vec![m.placeholder(DType::I64, vec![]), m.placeholder(DType::Bool, vec![])];
        // PyTorch demands that what is carried keeps its shape.
        for &x in &initial {
            inputs.push(
                m.placeholder(m.type_of(x)?, m.fact(x).shape.clone().ok_or("a tensor of unknown rank")?),
            );
        }
        let inside = self.like(carried, &inputs[2..]);
        let body: Graph = m.subgraph(inputs.clone(), || turn(self, inputs[0], inputs[1], &inside))?;
        require(body.outputs.len() > initial.len(), "a body that gives less than it carries")?;
        let inputs = head.into_iter().chain(initial.into_iter().map(Some)).collect();
        let node = Node { inputs, outputs: vec![None; body.outputs.len() - 1], ..Node::bare(Op::Loop) };
        Ok(m.all_results(node.with("body", Attribute::Graph(body))))
    }

    /// Views are read here, since what a subgraph computes is not known outside it. Nor would a write be.
    fn detached(&self, values: &[Value]) -> Outcome<Vec<Value>> {
        let detach = |value: &Value| match *value {
            Value::Tensor(handle) => Ok(Value::Tensor(self.m.frozen(self.m.read(handle)?))),
            _ => Ok(value.clone()),
        };
        values.iter().map(detach).collect()
    }

    fn in_graph(&self, values: &[Value]) -> Outcome<Vec<ValueId>> {
        values.iter().map(|value| self.m.in_graph(value)).collect()
    }

    /// Each id as a number if its fellow in `kinds` is one, and otherwise as a tensor.
    fn like(&self, kinds: &[Value], ids: &[ValueId]) -> Vec<Value> {
        let wrap = |(index, &id): (usize, &ValueId)| match kinds.get(index) {
            Some(kind) if kind.is_number() => Value::Number(id),
            _ => self.m.tensor(id, Layout::Unknown),
        };
        ids.iter().enumerate().map(wrap).collect()
    }
}
