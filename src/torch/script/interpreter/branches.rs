//! A branch on a condition that is only known when the graph runs.
//!
//! Both sides are tried, and whatever they leave different becomes a result of an If.

use super::trial::Trial;
use super::{Interpreter, Locals};
use crate::graph::{Attribute, DType, Node, Op, ValueId};
use crate::torch::machine::{
    Cell, Halt, Handle, Heap, Layout, Machine, Memory, Object, Outcome, Value, unsupported,
};
use crate::torch::script::syntax::Statement;

const UNDECIDED: &str =
    "a value whose kind, type or length depends on a branch that varies with the inputs or their sizes";

impl Interpreter<'_, '_> {
    pub(super) fn branch(
        &mut self,
        condition: ValueId,
        yes: &[Statement],
        no: &[Statement],
        locals: &mut Locals,
    ) -> Outcome<()> {
        let (module, before) = (self.module.clone(), self.m.heap.borrow().clone());
        let mut attempt = |block| {
            self.module = module.clone();
            match self.try_out(locals, |this, locals| this.block(block, locals)) {
                Err(halt @ Halt::Unsupported(_)) => Err(halt),
                outcome => Ok(outcome.map(|(trial, ())| trial)),
            }
        };

        match (attempt(yes)?, attempt(no)?) {
            (Ok(yes), Ok(no)) => join(self.m, condition, &before, [yes, no], locals)?,
            // A guard, which every valid input passes.
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => only.adopt(self.m, locals),
            (Err(raised), Err(_)) => return Err(raised),
        }
        self.module = module;
        Ok(())
    }
}

/// Pairs up what two sides have left.
struct Joiner<'a, 'm> {
    m: &'a Machine<'m>,
    before: &'a Heap,
    heaps: [&'a Heap; 2],
    /// The results of the If, with their value on each side.
    results: Vec<(ValueId, [Value; 2])>,
    joined: Vec<([Value; 2], Value)>,
    /// New tensors, each with memory that it may be.
    aliases: Vec<(Handle, Handle)>,
}

fn join(
    m: &Machine,
    condition: ValueId,
    before: &Heap,
    sides: [Trial; 2],
    locals: &mut Locals,
) -> Outcome<()> {
    let [yes, no] = &sides;
    let mut joiner =
        Joiner { m, before, heaps: [&yes.heap, &no.heap], results: vec![], joined: vec![], aliases: vec![] };
    for (name, value) in yes.locals.iter() {
        if let Some(other) = no.locals.get(name) {
            locals.set(name, joiner.value(value, other));
        }
    }
    let mut changed: Vec<_> = before.changed_in(&yes.heap).collect();
    changed
        .extend(before.changed_in(&no.heap).filter(|handle| !changed.contains(handle)).collect::<Vec<_>>());
    for handle in changed {
        m.set(handle, joiner.cell(handle)?);
    }
    let Joiner { results, aliases, .. } = joiner;
    aliases.into_iter().for_each(|(copy, original)| m.suspect(copy, original));
    if results.is_empty() {
        return Ok(());
    }

    let is_arithmetic = results.iter().flat_map(|(_, values)| values).all(Value::is_number)
        && sides.iter().flat_map(|side| &side.nodes).all(|node| cannot_fail(m, node));
    if is_arithmetic {
        // TensorRT takes no size from an If.
        sides.into_iter().for_each(|side| m.extend(side.nodes));
        for (result, [yes, no]) in &results {
            m.push(Node::new(
                Op::Identity,
                [m.choose(condition, m.in_graph(yes)?, m.in_graph(no)?)],
                *result,
            ));
        }
        return Ok(());
    }
    let mut node = Node {
        inputs: vec![Some(condition)],
        outputs: results.iter().map(|(id, _)| Some(*id)).collect(),
        ..Node::bare(Op::If)
    };
    for (index, (side, name)) in sides.into_iter().zip(["then_branch", "else_branch"]).enumerate() {
        let outputs = || results.iter().map(|(_, values)| m.in_graph(&values[index])).collect();
        node = node.with(name, Attribute::Graph(side.into_graph(m, vec![], outputs)?));
    }
    m.push(node);
    Ok(())
}

fn cannot_fail(m: &Machine, node: &Node) -> bool {
    let is_constant = |index| node.input(index).is_some_and(|id| m.known(id).is_some());
    let is_small =
        node.results().all(|id| m.fact(id).count().is_some_and(|count| count <= crate::analysis::SMALL));
    is_small
        && node.subgraphs().next().is_none()
        && (!matches!(node.op, Op::Div | Op::Gather | Op::Mod) || is_constant(1))
}

impl Joiner<'_, '_> {
    fn value(&mut self, yes: &Value, no: &Value) -> Value {
        let pair = [yes.clone(), no.clone()];
        if yes == no {
            return yes.clone();
        }
        if let Some((_, value)) = self.joined.iter().find(|(known, _)| *known == pair) {
            return value.clone();
        }
        // Entered first, so that a list which holds itself ends the recursion.
        let slot = self.joined.len();
        self.joined.push((pair.clone(), Value::Unavailable(UNDECIDED)));
        self.joined[slot].1 = self.different_values(pair).unwrap_or(Value::Unavailable(UNDECIDED));
        self.joined[slot].1.clone()
    }

    fn different_values(&mut self, pair: [Value; 2]) -> Option<Value> {
        let (m, heaps) = (self.m, self.heaps);
        Some(match &pair {
            [Value::Failed, _] | [_, Value::Failed] => Value::Failed,
            [Value::Uninitialized, other] => {
                self.stand_in(other).map_or(other.clone(), |filler| self.value(&filler, other))
            }
            [other, Value::Uninitialized] => {
                self.stand_in(other).map_or(other.clone(), |filler| self.value(other, &filler))
            }
            [Value::Tuple(yes, names), Value::Tuple(no, _)] => {
                Value::Tuple(self.items(yes, no)?.into(), names.clone())
            }
            &[Value::Tensor(yes), Value::Tensor(no)] => {
                let [a, b] = [yes, no].map(|handle| m.peek(handle));
                (m.dtype(a) == m.dtype(b) && m.rank(a) == m.rank(b)).then_some(())?;
                let copy = m.allocate(Cell::Memory(Memory::new(self.result(pair.clone()), Layout::Unknown)));
                self.aliases.extend([(copy, yes), (copy, no)]);
                Value::Tensor(copy)
            }
            &[Value::List(yes), Value::List(no)] => {
                let (Cell::List(a), Cell::List(b)) = (heaps[0].get(yes), heaps[1].get(no)) else {
                    return None;
                };
                let items = self.items(a, b)?;
                // A write to the list might have to reach an older one, and a tuple refuses writes.
                if self.before.has(yes) || self.before.has(no) { Value::tuple(items) } else { m.list(items) }
            }
            &[Value::Dict(yes), Value::Dict(no)] | &[Value::Object(yes), Value::Object(no)]
                if !self.before.has(yes) && !self.before.has(no) =>
            {
                let handle = m.allocate(self.containers(heaps[0].get(yes), heaps[1].get(no))?);
                if matches!(pair[0], Value::Dict(_)) { Value::Dict(handle) } else { Value::Object(handle) }
            }
            [yes, no]
                if yes.is_number()
                    && no.is_number()
                    && m.natural_type(yes).ok() == m.natural_type(no).ok() =>
            {
                Value::Number(self.result(pair.clone()))
            }
            _ => return None,
        })
    }

    /// Something that can pair with a value of one side which the other does not define.
    fn stand_in(&self, value: &Value) -> Option<Value> {
        Some(match value {
            Value::Number(id) => match self.m.dtype(*id)? {
                DType::Bool => Value::Bool(false),
                DType::F64 => Value::Float(0.0),
                _ => Value::Int(0),
            },
            Value::Tuple(items, _) => Value::tuple(vec![Value::Uninitialized; items.len()]),
            Value::Tensor(handle) if self.before.has(*handle) => return None,
            Value::Tensor(handle) => {
                let like = self.m.peek(*handle);
                let sizes = (0..self.m.rank(like)?)
                    .map(|axis| self.m.int(self.m.known_size(like, axis).unwrap_or(1)));
                let zeros = self
                    .m
                    .op(Op::Expand, [self.m.like(like, 0.0), self.m.vector(&sizes.collect::<Vec<_>>())]);
                self.m.tensor(zeros, Layout::Contiguous)
            }
            Value::List(_) | Value::Dict(_) | Value::Object(_) | Value::Complex(_) => {
                Value::Unavailable(UNDECIDED)
            }
            _ => return None,
        })
    }

    fn items(&mut self, yes: &[Value], no: &[Value]) -> Option<Vec<Value>> {
        (yes.len() == no.len()).then(|| yes.iter().zip(no).map(|(yes, no)| self.value(yes, no)).collect())
    }

    fn keyed<K: Clone + PartialEq>(
        &mut self,
        yes: &[(K, Value)],
        no: &[(K, Value)],
    ) -> Option<Vec<(K, Value)>> {
        let have_same_keys = yes.iter().map(|(key, _)| key).eq(no.iter().map(|(key, _)| key));
        have_same_keys.then(|| {
            yes.iter().zip(no).map(|((key, yes), (_, no))| (key.clone(), self.value(yes, no))).collect()
        })
    }

    fn containers(&mut self, yes: &Cell, no: &Cell) -> Option<Cell> {
        Some(match (yes, no) {
            (Cell::List(yes), Cell::List(no)) => Cell::List(self.items(yes, no)?),
            (Cell::Growing(yes), Cell::Growing(no)) => Cell::Growing(self.items(yes, no)?),
            (Cell::Dict(yes), Cell::Dict(no)) => Cell::Dict(self.keyed(yes, no)?),
            (Cell::Object(yes), Cell::Object(no)) if yes.class == no.class => Cell::Object(Object {
                attributes: self.keyed(&yes.attributes, &no.attributes)?,
                ..yes.clone()
            }),
            _ => return None,
        })
    }

    /// What an older cell holds after either side.
    fn cell(&mut self, handle: Handle) -> Outcome<Cell> {
        Ok(match (self.before.get(handle), self.heaps[0].get(handle), self.heaps[1].get(handle)) {
            // It follows its parent.
            (old @ Cell::View(view), Cell::View(yes), Cell::View(no))
                if view.parent == yes.parent && view.parent == no.parent =>
            {
                old.clone()
            }
            (Cell::Memory(old), Cell::Memory(yes), Cell::Memory(no)) if yes.is_in_doubt || no.is_in_doubt => {
                Cell::Memory(Memory { is_in_doubt: true, ..old.clone() })
            }
            (_, Cell::Memory(yes), Cell::Memory(_)) => Cell::Memory(Memory::new(
                self.result([Value::Tensor(handle), Value::Tensor(handle)]),
                yes.layout,
            )),
            (_, yes, no) => return self.containers(yes, no).map_or_else(|| unsupported(UNDECIDED), Ok),
        })
    }

    fn result(&mut self, values: [Value; 2]) -> ValueId {
        let id = self.m.value("If");
        self.results.push((id, values));
        id
    }
}
