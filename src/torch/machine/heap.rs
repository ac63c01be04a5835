//! All that a program can change in place. A copy of the heap is cheap, so a branch can be tried and undone.

use std::rc::Rc;

use super::memory::{Memory, View};
use super::{Machine, Outcome, Value, unsupported};
use crate::torch::machine::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(usize);

#[derive(Clone)]
pub enum Cell {
    /// A tensor that owns its elements.
    Memory(Memory),
    View(View),
    List(Vec<Value>),
    /// A list whose length is only known when the graph runs: the rows of this tensor.
    Rows(Handle),
    /// The parts from `chunk` or `split`, of which some sizes leave the last ones out.
    Chunks(Vec<Value>),
    /// A list inside a loop that the graph runs. Only what this turn appends is known.
    Growing(Vec<Value>),
    Dict(Vec<(Value, Value)>),
    Object(Object),
}

#[derive(Clone)]
pub struct Object {
    pub class: Name,
    /// Where it is in the root module, as in `encoder.layers.0`. `None` if the code has made it.
    pub path: Option<Name>,
    pub attributes: Vec<(Name, Value)>,
}

#[derive(Clone, Default)]
pub struct Heap(Vec<Rc<Cell>>);

impl Heap {
    pub fn get(&self, handle: Handle) -> &Cell {
        &self.0[handle.0]
    }

    pub fn get_mut(&mut self, handle: Handle) -> &mut Cell {
        Rc::make_mut(&mut self.0[handle.0])
    }

    pub fn has(&self, handle: Handle) -> bool {
        handle.0 < self.0.len()
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> + use<> {
        (0..self.0.len()).map(Handle)
    }

    /// The cells of this heap that a later one has written to.
    pub fn changed_in<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = Handle> + 'a {
        self.handles().filter(|handle| !Rc::ptr_eq(&self.0[handle.0], &later.0[handle.0]))
    }

    /// Gives an earlier heap's cells their contents back. Newer cells stay, so no handle is used twice.
    pub fn roll_back_to(&mut self, earlier: &Self) {
        self.0[..earlier.0.len()].clone_from_slice(&earlier.0);
    }
}

impl Machine<'_> {
    pub fn allocate(&self, cell: Cell) -> Handle {
        let mut heap = self.heap.borrow_mut();
        heap.0.push(cell.into());
        Handle(heap.0.len() - 1)
    }

    pub fn cell(&self, handle: Handle) -> Rc<Cell> {
        self.heap.borrow().0[handle.0].clone()
    }

    pub fn set(&self, handle: Handle, cell: Cell) {
        self.heap.borrow_mut().0[handle.0] = cell.into();
    }

    pub fn list(&self, items: Vec<Value>) -> Value {
        Value::List(self.allocate(Cell::List(items)))
    }

    /// The items of a list or a tuple.
    pub fn items(&self, value: &Value) -> Outcome<Vec<Value>> {
        match value {
            Value::Tuple(items, _) => Ok(items.to_vec()),
            Value::List(handle) => match &*self.cell(*handle) {
                Cell::List(items) => Ok(items.clone()),
                _ => unsupported("a list whose length varies with the inputs or their sizes"),
            },
            _ => Err(value.is_not("a list")),
        }
    }

    /// The items of a list that the program takes to have `count` of them, and fails on otherwise.
    pub fn unpack(&self, value: &Value, count: usize) -> Outcome<Vec<Value>> {
        match value {
            Value::List(handle) if let Cell::Chunks(parts) = &*self.cell(*handle) => {
                Ok(parts.iter().take(count).cloned().collect())
            }
            _ => self.items(value),
        }
    }

    /// For a list whose length is not known, the tensor that it is the rows of.
    pub fn rows(&self, value: &Value) -> Option<Handle> {
        let Value::List(handle) = value else { return None };
        if let Cell::Rows(tensor) = *self.cell(*handle) { Some(tensor) } else { None }
    }

    pub fn entries(&self, value: &Value) -> Outcome<Vec<(Value, Value)>> {
        match value {
            Value::Dict(handle) if let Cell::Dict(entries) = &*self.cell(*handle) => Ok(entries.clone()),
            _ => Err(value.is_not("a dict")),
        }
    }
}
