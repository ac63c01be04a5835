//! The operators with subgraphs. Each gives `None` for a form that it lacks.

use super::containers::{stack, unstack};
use super::{Runner, Value};
use crate::diagnostic::Result;
use crate::graph::{DType, Extent, Graph, Node, Output, Tensor};
use crate::operators::states;

type Results = Result<Option<Vec<Value>>>;

impl Runner<'_> {
    pub(super) fn branch(&mut self, node: &Node, operands: &[Option<Value>]) -> Results {
        let name = integer(operands, 0).map(|flag| if flag == 0 { "else_branch" } else { "then_branch" });
        Ok(name.and_then(|name| node.graph(name)).map(|branch| self.run_subgraph(branch, [])))
    }

    pub(super) fn repeat(&mut self, node: &Node, operands: &[Option<Value>]) -> Results {
        let Some(body) = node.graph("body") else { return Ok(None) };
        let (limit, mut goes_on) = (integer(operands, 0), integer(operands, 1));
        let mut carried: Vec<_> = operands.iter().skip(2).flatten().cloned().collect();
        let stacked = &body.outputs[1 + carried.len()..];
        let (mut rows, mut turn) = (vec![vec![]; stacked.len()], 0);
        while goes_on != Some(0) && limit.is_none_or(|limit| turn < limit) {
            let head = [Tensor::scalar(DType::I64, turn), Tensor::scalar(DType::Bool, 1)].map(Value::Tensor);
            let results = self.turn(body, head.into_iter().chain(carried.clone()), &mut rows)?;
            goes_on = goes_on.and(results[0].integer());
            carried = results[1..].into();
            turn += 1;
        }
        let stacks = rows.iter().zip(stacked).map(|(rows, output)| stack_rows(rows, 0, output));
        Ok(carried.into_iter().map(Some).chain(stacks).collect())
    }

    pub(super) fn scan(&mut self, node: &Node, operands: &[Option<Value>]) -> Results {
        let setting =
            |name, index: usize| node.ints(name).and_then(|values| values.get(index).copied()).unwrap_or(0);
        let (initial, scanned) = operands.split_at(states(node).len());
        let slices = |(index, operand): (usize, &Option<Value>)| {
            let mut slices = unstack(operand.as_ref()?.tensor()?, setting("scan_input_axes", index))?;
            if setting("scan_input_directions", index) != 0 {
                slices.reverse();
            }
            Some(slices)
        };
        let scanned: Option<Vec<_>> = scanned.iter().enumerate().map(slices).collect();
        let Some((body, scanned)) = node.graph("body").zip(scanned) else { return Ok(None) };

        let mut carried: Vec<_> = initial.iter().flatten().cloned().collect();
        let stacked = &body.outputs[carried.len()..];
        let mut rows = vec![vec![]; stacked.len()];
        for turn in 0..scanned.iter().map(Vec::len).min().unwrap_or(0) {
            let slices = scanned.iter().map(|slices| Value::Tensor(slices[turn].clone()));
            carried = self.turn(body, carried.into_iter().chain(slices), &mut rows)?;
        }
        let stack = |(index, (mut rows, output)): (usize, (Vec<Tensor>, _))| {
            if setting("scan_output_directions", index) != 0 {
                rows.reverse();
            }
            stack_rows(&rows, setting("scan_output_axes", index), output)
        };
        Ok(carried
            .into_iter()
            .map(Some)
            .chain(rows.into_iter().zip(stacked).enumerate().map(stack))
            .collect())
    }

    pub(super) fn map_sequence(&mut self, node: &Node, operands: &[Option<Value>]) -> Results {
        let first = operands.first().and_then(|first| first.as_ref()?.sequence());
        let Some((body, first)) = node.graph("body").zip(first) else { return Ok(None) };
        let mut rows = vec![vec![]; body.outputs.len()];
        for turn in 0..first.len() {
            let item = |operand: &Value| {
                operand
                    .sequence()
                    .and_then(|items| items.get(turn))
                    .map_or(operand.clone(), |item| Value::Tensor(item.clone()))
            };
            self.turn(body, operands.iter().flatten().map(item), &mut rows)?;
        }
        Ok(Some(rows.into_iter().map(Value::Sequence).collect()))
    }

    /// Runs a body once. Its last outputs are added to `rows`, and the others returned.
    fn turn(
        &mut self,
        body: &Graph,
        inputs: impl Iterator<Item = Value>,
        rows: &mut [Vec<Tensor>],
    ) -> Result<Vec<Value>> {
        let mut results = self.run_subgraph(body, inputs);
        results.iter().try_for_each(Value::require_present)?;
        let last = results.split_off(results.len() - rows.len());
        rows.iter_mut().zip(last).for_each(|(rows, value)| rows.extend(value.tensor().cloned()));
        Ok(results)
    }
}

fn integer(operands: &[Option<Value>], index: usize) -> Option<i128> {
    operands.get(index)?.as_ref()?.integer()
}

/// After no turn at all, only the body's declaration has the type and shape.
fn stack_rows(rows: &[Tensor], axis: i64, output: &Output) -> Option<Value> {
    if !rows.is_empty() {
        return stack(rows, axis).map(Value::Tensor);
    }
    let declared = output.declared.as_ref().filter(|_| axis == 0)?;
    let sizes = declared.shape()?.iter().map(|extent: &Extent| Some(extent.fixed()? as usize));
    let shape = [Some(0)].into_iter().chain(sizes).collect::<Option<_>>()?;
    Tensor::new(declared.dtype()?, shape, Default::default()).map(Value::Tensor)
}
