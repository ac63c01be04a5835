//! Loops. One whose turns are known is unrolled, and any other becomes a Loop.
//!
//! What a Loop carries is found by trial: the body runs on placeholders for all that it has been
//! seen to change, until it changes nothing else.

use super::trial::Trial;
use super::{Interpreter, Locals};
use crate::analysis::{Causes, Dim, Range};
use crate::graph::{Attribute, DType, Node, Op, ValueId};
use crate::torch::machine::{
    Cell, Handle, Heap, Layout, Machine, Memory, Outcome, Value, require, unsupported,
};
use crate::torch::script::syntax::{Expression, Name, Statement};

const UNSTEADY: &str = "a loop of varying length whose variables change their kind, type or rank";
const ALIASED: &str = "a loop of varying length that both rebinds a tensor and writes to it in place";

#[derive(Clone, Copy)]
enum Head<'a> {
    For(&'a Name, ValueId),
    While(&'a Expression, ValueId),
}

/// What the body has been seen to change.
#[derive(Clone, Default, PartialEq)]
struct Changes {
    variables: Vec<Name>,
    memories: Vec<Handle>,
    lists: Vec<Handle>,
    /// Positions in the carried values, with an axis whose size does not stay the same.
    varying_axes: Vec<(usize, usize)>,
}

/// One run of the body.
struct Turn {
    /// The iteration number, the condition and the carried values.
    inputs: Vec<ValueId>,
    start: (Locals, Heap),
    goes_on: Value,
}

impl Interpreter<'_, '_> {
    pub(super) fn repeat(
        &mut self,
        counter: &Name,
        count: &Expression,
        body: &[Statement],
        locals: &mut Locals,
    ) -> Outcome<()> {
        let count = self.evaluate(count, locals)?;
        let mut turn = |this: &mut Self, number| {
            locals.scoped(|locals| {
                locals.set(counter, number);
                this.block(body, locals)
            })
        };
        match self.operator("int", vec![count], vec![])? {
            Value::Int(count) => (0..count).try_for_each(|number| turn(self, Value::Int(number))),
            Value::Number(count) => {
                self.emit_loop(Head::For(counter, self.m.with(Op::Max, count, 0.0)), body, locals)
            }
            failed => turn(self, failed),
        }
    }

    pub(super) fn repeat_while(
        &mut self,
        condition: &Expression,
        body: &[Statement],
        locals: &mut Locals,
    ) -> Outcome<()> {
        loop {
            match self.condition(condition, locals)? {
                Value::Bool(true) => locals.scoped(|locals| self.block(body, locals))?,
                Value::Bool(false) => return Ok(()),
                Value::Number(first) => return self.emit_loop(Head::While(condition, first), body, locals),
                _ => return self.explore(&[body], locals),
            }
        }
    }

    fn emit_loop(&mut self, head: Head, body: &[Statement], locals: &mut Locals) -> Outcome<()> {
        self.open_loops += 1;
        let outcome = self.settle_loop(head, body, locals);
        self.open_loops -= 1;
        if self.open_loops == 0 {
            self.carried_before.clear();
        }
        outcome
    }

    fn settle_loop(&mut self, head: Head, body: &[Statement], locals: &mut Locals) -> Outcome<()> {
        let (m, before) = (self.m, self.m.heap.borrow().clone());
        // Each trial of an outer loop comes here again, which from scratch would double the time with each level.
        let variables = self.carried_before.get(&body.as_ptr()).cloned().unwrap_or_default();
        let mut changes = Changes { variables, ..Changes::default() };
        let (trial, turn) = loop {
            let (trial, turn) =
                self.try_out(locals, |this, locals| this.turn(head, body, &changes, locals))?;
            if !self.refusals.is_empty() {
                trial.adopt(m, locals);
                return Ok(());
            }
            let known = changes.clone();
            changes.take_in(m, &before, &turn, &trial)?;
            if changes == known {
                break (trial, turn);
            }
        };
        self.carried_before.insert(body.as_ptr(), changes.variables.clone());
        let (initial, last) = (changes.carried(&before, locals), changes.carried(&trial.heap, &trial.locals));
        let appended = changes.appended(&trial.heap)?;
        let tensors = initial.iter().chain(&last).chain(&appended).filter_map(Value::handle);
        let is_in_written_memory = |handle: &Handle| changes.memories.contains(&trial.heap.root(*handle));
        require(tensors.filter(is_in_written_memory).count() == 2 * changes.memories.len(), ALIASED)?;

        // What a turn appends may be a view of a tensor from outside, which a later write would reach.
        let origins: Vec<_> = appended
            .iter()
            .map(|item| match item {
                Value::Tensor(handle) => {
                    trial.heap.origins(*handle).into_iter().filter(|origin| before.has(*origin)).collect()
                }
                _ => vec![],
            })
            .collect();
        let (count, first) = match head {
            Head::For(_, count) => (Some(count), None),
            Head::While(_, first) => (None, Some(first)),
        };
        let operands = initial.iter().map(|value| m.in_graph(value).map(Some));
        let inputs = [Ok(count), Ok(first)].into_iter().chain(operands).collect::<Outcome<_>>()?;
        let outputs = || {
            [&turn.goes_on].into_iter().chain(&last).chain(&appended).map(|value| m.in_graph(value)).collect()
        };
        let body = trial.into_graph(m, turn.inputs.clone(), outputs)?;
        let results: Vec<_> = (1..body.outputs.len()).map(|_| m.value("Loop")).collect();
        if !results.is_empty() {
            let node =
                Node { inputs, outputs: results.iter().copied().map(Some).collect(), ..Node::bare(Op::Loop) };
            m.push(node.with("body", Attribute::Graph(body)));
        }
        changes.install(m, locals, &results, &[&initial, &last]);
        changes
            .lists
            .iter()
            .zip(results[initial.len()..].iter().zip(origins))
            .try_for_each(|(&list, (&rows, origins))| extend_by_rows(m, list, rows, origins))
    }

    fn turn(
        &mut self,
        head: Head,
        body: &[Statement],
        changes: &Changes,
        locals: &mut Locals,
    ) -> Outcome<Turn> {
        let m = self.m;
        let mut inputs = vec![m.placeholder(DType::I64, vec![]), m.placeholder(DType::Bool, vec![])];
        let initial = changes.carried(&m.heap.borrow(), locals);
        for (index, value) in initial.iter().enumerate() {
            let mut shape = shape_of(m, &m.heap.borrow(), value)?;
            for &(_, axis) in changes.varying_axes.iter().filter(|(of, _)| *of == index) {
                shape[axis] = Dim::any_size(Range::any_size(Causes::OTHERS));
            }
            inputs.push(m.placeholder(m.natural_type(value)?, shape));
        }
        changes.install(m, locals, &inputs[2..], &[]);
        changes.lists.iter().for_each(|&list| m.set(list, Cell::Growing(vec![])));
        let start = (locals.clone(), m.heap.borrow().clone());
        let goes_on = locals.scoped(|locals| match head {
            Head::For(counter, _) => {
                locals.set(counter, Value::Number(inputs[0]));
                self.block(body, locals).map(|()| Value::Number(inputs[1]))
            }
            Head::While(condition, _) => {
                self.block(body, locals).and_then(|()| self.condition(condition, locals))
            }
        })?;
        Ok(Turn { inputs, start, goes_on })
    }
}

impl Changes {
    /// The tensors and numbers that a Loop carries: those in the variables, then the memories.
    fn carried(&self, heap: &Heap, locals: &Locals) -> Vec<Value> {
        let mut found = vec![];
        for value in self.variables.iter().filter_map(|name| locals.get(name)) {
            map_leaves(heap, value, &mut |leaf| {
                found.push(leaf.clone());
                Value::None
            });
        }
        found.into_iter().chain(self.memories.iter().copied().map(Value::Tensor)).collect()
    }

    fn appended(&self, heap: &Heap) -> Outcome<Vec<Value>> {
        let only_item = |&list: &Handle| match heap.get(list) {
            Cell::Growing(items) if let [item @ Value::Tensor(_)] = &items[..] => Ok(item.clone()),
            _ => unsupported("a loop of varying length that does anything to a list but append one tensor"),
        };
        self.lists.iter().map(only_item).collect()
    }

    /// Puts graph values in place of the carried ones. Each may really be its fellow in `origins`.
    fn install(&self, m: &Machine, locals: &mut Locals, ids: &[ValueId], origins: &[&[Value]]) {
        let (heap, mut ids) = (m.heap.borrow().clone(), ids.iter().copied().enumerate());
        for name in &self.variables {
            let replace = &mut |leaf: &Value| match (leaf, ids.next()) {
                (Value::Tensor(_), Some((index, id))) => {
                    let copy = m.allocate(Cell::Memory(Memory::new(id, Layout::Unknown)));
                    for origin in origins {
                        if let Value::Tensor(original) = origin[index] {
                            m.suspect(copy, original);
                        }
                    }
                    Value::Tensor(copy)
                }
                (_, id) => id.map_or(Value::Failed, |(_, id)| Value::Number(id)),
            };
            locals.set(name, map_leaves(&heap, locals.get(name).unwrap_or(&Value::None), replace));
        }
        for (&memory, (_, id)) in self.memories.iter().zip(ids) {
            m.set(memory, Cell::Memory(Memory::new(id, m.layout(memory))));
        }
    }

    fn take_in(&mut self, m: &Machine, before: &Heap, turn: &Turn, trial: &Trial) -> Outcome<()> {
        let (locals, heap) = &turn.start;
        let (given, next) = (self.carried(heap, locals), self.carried(&trial.heap, &trial.locals));
        require(given.len() == next.len(), UNSTEADY)?;
        for (index, (given, next)) in given.iter().zip(&next).enumerate() {
            let (old, new) = (shape_of(m, heap, given)?, shape_of(m, &trial.heap, next)?);
            require(old.len() == new.len() && m.natural_type(given)? == m.natural_type(next)?, UNSTEADY)?;
            (0..old.len())
                .filter(|&axis| old[axis] != new[axis])
                .for_each(|axis| add(&mut self.varying_axes, (index, axis)));
        }
        let places = self.variables.len() + self.memories.len();
        for (name, value) in locals.iter().filter(|(name, value)| trial.locals.get(name) != Some(value)) {
            let frame = |heap, value| map_leaves(heap, value, &mut |leaf| Value::Bool(leaf.is_number()));
            require(
                trial.locals.get(name).map(|next| frame(&trial.heap, next)) == Some(frame(heap, value)),
                UNSTEADY,
            )?;
            add(&mut self.variables, name.clone());
        }
        for handle in heap.changed_in(&trial.heap) {
            match (heap.get(handle), trial.heap.get(handle)) {
                (Cell::View(old), Cell::View(new)) if old.parent == new.parent => {}
                (Cell::Memory(old), Cell::Memory(new))
                    if before.has(handle) && !new.is_in_doubt && old.suspects.is_empty() =>
                {
                    add(&mut self.memories, handle)
                }
                (Cell::List(_) | Cell::Growing(_), _) => add(&mut self.lists, handle),
                (Cell::Memory(_) | Cell::View(_), _) => return unsupported(ALIASED),
                _ => return unsupported("a loop of varying length that changes a dict or an object"),
            }
        }
        if self.variables.len() + self.memories.len() != places {
            self.varying_axes.clear();
        }
        Ok(())
    }
}

fn add<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}

fn shape_of(m: &Machine, heap: &Heap, value: &Value) -> Outcome<Vec<Dim>> {
    let Value::Tensor(handle) = value else { return Ok(vec![]) };
    Ok(m.fact(heap.peek(*handle)).shape.clone().ok_or(UNSTEADY)?)
}

/// Replaces the tensors and numbers in a value. A list becomes a tuple, which refuses writes.
fn map_leaves(heap: &Heap, value: &Value, replace: &mut dyn FnMut(&Value) -> Value) -> Value {
    match value {
        Value::Tuple(items, names) => {
            Value::Tuple(items.iter().map(|item| map_leaves(heap, item, replace)).collect(), names.clone())
        }
        Value::List(handle)
            if let Cell::List(items) = heap.get(*handle)
                && !items.iter().any(|item| matches!(item, Value::List(_) | Value::Tuple(..))) =>
        {
            map_leaves(heap, &Value::tuple(items.clone()), replace)
        }
        Value::Tensor(_) => replace(value),
        _ if value.is_number() => replace(value),
        _ => value.clone(),
    }
}

fn extend_by_rows(m: &Machine, list: Handle, rows: ValueId, origins: Vec<Handle>) -> Outcome<()> {
    let earlier = m.items(&Value::List(list))?;
    let parts = earlier.iter().map(|item| Ok(m.unsqueeze(m.in_graph(item)?, &[0])));
    let all = m.concat(parts.chain([Ok(rows)]).collect::<Outcome<Vec<_>>>()?, 0);
    let all = m.allocate(Cell::Memory(Memory::new(all, Layout::Unknown)));
    let earlier = earlier.iter().filter_map(Value::handle);
    earlier.chain(origins).for_each(|origin| m.suspect(all, origin));
    m.set(list, Cell::Rows(all));
    Ok(())
}
