//! All that a program can change in place. A copy of the heap is cheap, so a branch can be tried and undone.

use std::rc::Rc;

use super::memory::{Memory, View};
use super::{Machine, Outcome, Value, unsupported};
use crate::torch::machine::Name;

/// The cells in a page. Each branch copies the heap several times, so that must not take a step for each cell.
const PAGE: usize = 256;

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

/// Copies share their pages, and the cells in them, until one is written to.
#[derive(Clone, Default)]
pub struct Heap {
    /// All but the last are full.
    pages: Vec<Rc<Vec<Rc<Cell>>>>,
    len: usize,
}

impl Heap {
    pub fn get(&self, handle: Handle) -> &Cell {
        self.slot(handle)
    }

    pub fn get_mut(&mut self, handle: Handle) -> &mut Cell {
        Rc::make_mut(self.slot_mut(handle))
    }

    pub fn has(&self, handle: Handle) -> bool {
        handle.0 < self.len
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> + use<> {
        (0..self.len).map(Handle)
    }

    /// The cells of this heap that a later one has written to.
    pub fn changed_in<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = Handle> + 'a {
        (0..self.pages.len())
            .filter(|&page| !Rc::ptr_eq(&self.pages[page], &later.pages[page]))
            .flat_map(|page| (page * PAGE..self.len).take(PAGE).map(Handle))
            .filter(|&handle| !Rc::ptr_eq(self.slot(handle), later.slot(handle)))
    }

    /// Gives an earlier heap's cells their contents back. Newer cells stay, so no handle is used twice.
    pub fn roll_back_to(&mut self, earlier: &Self) {
        for handle in earlier.changed_in(self).collect::<Vec<_>>() {
            *self.slot_mut(handle) = earlier.slot(handle).clone();
        }
    }

    fn push(&mut self, cell: Cell) -> Handle {
        let handle = Handle(self.len);
        self.pages.resize_with(handle.0 / PAGE + 1, Rc::default);
        Rc::make_mut(&mut self.pages[handle.0 / PAGE]).push(cell.into());
        self.len += 1;
        handle
    }

    fn slot(&self, handle: Handle) -> &Rc<Cell> {
        &self.pages[handle.0 / PAGE][handle.0 % PAGE]
    }

    fn slot_mut(&mut self, handle: Handle) -> &mut Rc<Cell> {
        &mut Rc::make_mut(&mut self.pages[handle.0 / PAGE])[handle.0 % PAGE]
    }
}

impl Machine<'_> {
    pub fn allocate(&self, cell: Cell) -> Handle {
        self.heap.borrow_mut().push(cell)
    }

    pub fn cell(&self, handle: Handle) -> Rc<Cell> {
        self.heap.borrow().slot(handle).clone()
    }

    pub fn set(&self, handle: Handle, cell: Cell) {
        *self.heap.borrow_mut().slot_mut(handle) = cell.into();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rolling_back_undoes_the_writes_to_every_page_and_keeps_newer_cells() {
        let (mut heap, count) = (Heap::default(), 2 * PAGE + 3);
        (0..count).for_each(|_| _ = heap.push(Cell::List(vec![])));
        let before = heap.clone();
        let written = [0, PAGE - 1, PAGE, count - 1].map(Handle);
        written.iter().for_each(|&handle| *heap.get_mut(handle) = Cell::Dict(vec![]));
        let newer: Vec<_> = (0..PAGE).map(|_| heap.push(Cell::Dict(vec![]))).collect();
        assert_eq!(before.changed_in(&heap).collect::<Vec<_>>(), written);

        heap.roll_back_to(&before);
        assert_eq!(before.changed_in(&heap).count(), 0);
        assert!(before.handles().all(|handle| matches!(heap.get(handle), Cell::List(_))));
        assert!(newer.iter().all(|&handle| !before.has(handle) && matches!(heap.get(handle), Cell::Dict(_))));
    }
}
