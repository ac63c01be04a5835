//! Tensors that share memory, in a graph whose values never change.
//!
//! A write gives the memory a new value, by way of each view above it. A view is computed again
//! when it is read after that. Where PyTorch may or may not have made a copy, depending on strides or
//! on a branch, a write to either tensor makes the other unreadable, so that nothing is guessed.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Cell, Handle, Heap, Machine, Outcome, Value, require, unsupported};
use crate::diagnostic::{Code, Warning};
use crate::graph::ValueId;
use crate::torch::archive::Saved;

/// Keeps the recursion over views within the stack.
const MAX_VIEWS_OF_VIEWS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Contiguous,
    /// Contiguous, but with an axis of size 1 out of its place. That can pass for channels last, and so decide
    /// the strides of what is computed from it.
    Reordered,
    /// Certainly not contiguous.
    Strided,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Computed,
    /// A Python number that tracing has stored as a tensor. It must not widen what it meets.
    Wrapped,
    /// Shared with a complex tensor or with an outer graph, which writes do not reach.
    Frozen,

    /// Part of the module, and perhaps in one storage with others.
    Saved {
        is_shared: bool,
    },
}

#[derive(Clone)]
pub struct Memory {
    pub value: ValueId,
    pub layout: Layout,
    pub role: Role,
    /// Memory that may be the same as this, each with the value that it had then.
    pub suspects: Vec<(Handle, ValueId)>,
    /// It may or may not have been written to.
    pub is_in_doubt: bool,
}

#[derive(Clone)]
pub struct View {
    pub parent: Handle,
    lens: Rc<Lens>,
    layout: Layout,
    depth: usize,
    /// The parent's value, and this view of it.
    last_seen: (ValueId, ValueId),
}

type Read = dyn Fn(&Machine, ValueId) -> Outcome<ValueId>;
type Write = dyn Fn(&Machine, ValueId, ValueId) -> Outcome<ValueId>;

/// How a view follows from its parent, and the parent from its old value and the view's new one.
pub struct Lens(Box<Read>, Box<Write>);

impl Lens {
    pub fn new(
        read: impl Fn(&Machine, ValueId) -> Outcome<ValueId> + 'static,
        write: impl Fn(&Machine, ValueId, ValueId) -> Outcome<ValueId> + 'static,
    ) -> Self {
        Self(Box::new(read), Box::new(write))
    }
}

impl Layout {
    pub fn is_contiguous(self) -> bool {
        matches!(self, Self::Contiguous | Self::Reordered)
    }
}

impl Memory {
    pub fn new(value: ValueId, layout: Layout) -> Self {
        Self { value, layout, role: Role::Computed, suspects: vec![], is_in_doubt: false }
    }
}

impl Heap {
    /// The memory that a tensor is, or is a view of.
    pub fn root(&self, mut handle: Handle) -> Handle {
        while let Cell::View(view) = self.get(handle) {
            handle = view.parent;
        }
        handle
    }

    /// The memory of a tensor, and all that it may also be.
    pub fn origins(&self, handle: Handle) -> Vec<Handle> {
        let root = self.root(handle);
        let Cell::Memory(memory) = self.get(root) else { return vec![] };
        self.suspects(memory).into_iter().map(|(suspect, _)| suspect).chain([root]).collect()
    }

    /// A value with the tensor's type and shape, whose elements may be out of date.
    pub fn peek(&self, handle: Handle) -> ValueId {
        match self.get(handle) {
            Cell::Memory(memory) => memory.value,
            Cell::View(view) => view.last_seen.1,
            _ => unreachable!("a tensor's cell holds a tensor"),
        }
    }

    /// A memory's suspects and theirs in turn, each with the value that it is expected to have.
    fn suspects(&self, memory: &Memory) -> Vec<(Handle, ValueId)> {
        let (mut found, mut next) = (memory.suspects.clone(), 0);
        let mut seen: HashSet<_> = found.iter().copied().collect();
        while let Some(&(handle, _)) = found.get(next) {
            if let Cell::Memory(memory) = self.get(handle) {
                found.extend(memory.suspects.iter().filter(|&&suspect| seen.insert(suspect)));
            }
            next += 1;
        }
        found
    }
}

impl Machine<'_> {
    pub fn tensor(&self, value: ValueId, layout: Layout) -> Value {
        Value::Tensor(self.allocate(Cell::Memory(Memory::new(value, layout))))
    }

    pub fn weight(&self, name: &str, saved: &Saved, is_shared: bool) -> Value {
        let memory = Memory::new(self.named_constant(name, saved.tensor.clone()), saved.layout);
        Value::Tensor(self.allocate(Cell::Memory(Memory { role: Role::Saved { is_shared }, ..memory })))
    }

    /// A tensor that refuses writes.
    pub fn frozen(&self, value: ValueId) -> Handle {
        self.allocate(Cell::Memory(Memory { role: Role::Frozen, ..Memory::new(value, Layout::Unknown) }))
    }

    pub fn view(&self, parent: Handle, layout: Layout, lens: Lens) -> Outcome<Handle> {
        let depth = if let Cell::View(view) = &*self.cell(parent) { view.depth + 1 } else { 0 };
        require(depth < MAX_VIEWS_OF_VIEWS, "a view of a thousand views")?;
        let whole = self.read(parent)?;
        let last_seen = (whole, lens.0(self, whole)?);
        Ok(self.allocate(Cell::View(View { parent, lens: lens.into(), layout, depth, last_seen })))
    }

    /// A tensor that is either a copy of `original`, or a view of it.
    pub fn possible_alias(&self, value: ValueId, layout: Layout, original: Handle) -> Value {
        let copy = self.allocate(Cell::Memory(Memory::new(value, layout)));
        self.suspect(copy, original);
        Value::Tensor(copy)
    }

    /// Notes that the memory `copy` may really be that of `original`.
    pub fn suspect(&self, copy: Handle, original: Handle) {
        let mut heap = self.heap.borrow_mut();
        let root = heap.root(original);
        let value = heap.peek(root);
        if let Cell::Memory(memory) = heap.get_mut(copy) {
            memory.suspects.push((root, value));
        }
    }

    pub fn peek(&self, handle: Handle) -> ValueId {
        self.heap.borrow().peek(handle)
    }

    pub fn layout(&self, handle: Handle) -> Layout {
        match &*self.cell(handle) {
            Cell::Memory(memory) => memory.layout,
            Cell::View(view) => view.layout,
            _ => Layout::Unknown,
        }
    }

    pub fn read(&self, handle: Handle) -> Outcome<ValueId> {
        match &*self.cell(handle) {
            Cell::View(view) => {
                let whole = self.read(view.parent)?;
                if whole != view.last_seen.0 {
                    self.set(
                        handle,
                        Cell::View(View { last_seen: (whole, view.lens.0(self, whole)?), ..view.clone() }),
                    );
                }
            }
            Cell::Memory(memory) if self.has_written.get() => {
                let heap = self.heap.borrow();
                let is_intact = |(handle, value)| matches!(heap.get(handle), Cell::Memory(m) if m.value == value && !m.is_in_doubt);
                if memory.is_in_doubt || !heap.suspects(memory).into_iter().all(is_intact) {
                    return unsupported(
                        "a tensor that may share memory with one that was since changed in place; clone one of them",
                    );
                }
            }
            _ => {}
        }
        Ok(self.peek(handle))
    }

    /// `value` has the tensor's type and shape.
    pub fn write(&self, handle: Handle, value: ValueId) -> Outcome<()> {
        self.has_written.set(true);
        match &*self.cell(handle) {
            Cell::View(view) => {
                let whole = view.lens.1(self, self.read(view.parent)?, value)?;
                self.write(view.parent, whole)?;
                self.set(handle, Cell::View(View { last_seen: (whole, value), ..view.clone() }));
            }
            Cell::Memory(memory) => {
                require(
                    memory.role != Role::Frozen,
                    "a write to memory that a complex tensor or an outer graph shares",
                )?;
                if let Role::Saved { is_shared } = memory.role {
                    require(!is_shared, "a write to a weight that shares its storage with another")?;
                    let name = &self.values()[memory.value].name;
                    self.warn(Warning::new(
                        Code::StateNotKept,
                        format!(
                            "the model changes `{name}` in place, but every run starts from its saved value"
                        ),
                    ));
                }
                let mut heap = self.heap.borrow_mut();
                for (suspect, _) in heap.suspects(memory) {
                    if let Cell::Memory(memory) = heap.get_mut(suspect) {
                        memory.is_in_doubt = true;
                    }
                }
                *heap.get_mut(handle) = Cell::Memory(Memory::new(value, memory.layout));
            }
            _ => {}
        }
        Ok(())
    }

    /// Reads a tensor, and refuses all later writes to its memory.
    pub fn freeze(&self, handle: Handle) -> Outcome<ValueId> {
        let root = self.heap.borrow().root(handle);
        if let Cell::Memory(memory) = self.heap.borrow_mut().get_mut(root) {
            memory.role = Role::Frozen;
        }
        self.read(handle)
    }

    /// Makes a tensor into a view of what it was, as `unsqueeze_` does.
    pub fn become_view(&self, handle: Handle, view: Handle) {
        let former = self.allocate((*self.cell(handle)).clone());
        let mut heap = self.heap.borrow_mut();
        for other in heap.handles() {
            let refers = match heap.get(other) {
                Cell::View(view) => view.parent == handle,
                Cell::Memory(memory) => memory.suspects.iter().any(|(suspect, _)| *suspect == handle),
                _ => false,
            };
            match refers.then(|| heap.get_mut(other)) {
                Some(Cell::View(view)) => view.parent = former,
                Some(Cell::Memory(memory)) => {
                    memory.suspects.iter_mut().filter(|s| s.0 == handle).for_each(|s| s.0 = former)
                }
                _ => {}
            }
        }
        *heap.get_mut(handle) = heap.get(view).clone();
    }
}
