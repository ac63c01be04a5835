//! The state of a running PyTorch program: its mutable objects, and the graph written so far.

mod emit;
mod heap;
mod memory;
mod promotion;
mod value;

use std::cell::RefCell;
use std::ops::Deref;

pub use heap::{Cell, Handle, Heap, Object};
pub use memory::{Layout, Lens, Memory, Role};
pub use value::Value;

use crate::analysis::Builder;
use crate::diagnostic::Warning;

pub type Name = std::rc::Rc<str>;

/// Why evaluation stops.
pub enum Halt {
    /// The model raises an exception, as it would in PyTorch.
    Raised(String),
    /// What kiln cannot convert.
    Unsupported(String),
}

pub type Outcome<T> = Result<T, Halt>;

pub fn unsupported<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Halt::Unsupported(what.into()))
}

pub fn require(holds: bool, otherwise: &str) -> Outcome<()> {
    if holds { Ok(()) } else { unsupported(otherwise) }
}

pub struct Machine<'a> {
    builder: Builder<'a>,
    pub heap: RefCell<Heap>,
    /// That of the archive, which decides what some operators mean.
    pub version: u32,
    warnings: RefCell<Vec<Warning>>,
    /// Until the first write, it does not matter which tensors share memory.
    has_written: std::cell::Cell<bool>,
}

impl<'a> Machine<'a> {
    pub fn new(builder: Builder<'a>, version: u32) -> Self {
        Self {
            builder,
            heap: RefCell::default(),
            version,
            warnings: RefCell::default(),
            has_written: false.into(),
        }
    }

    /// Names the nodes that follow.
    pub fn enter_operator(&self, module: &str, operator: &str) {
        self.enter(&if module.is_empty() { operator.into() } else { format!("{module}/{operator}") });
    }

    pub fn warn(&self, warning: Warning) {
        if !self.warnings.borrow().contains(&warning) {
            self.warnings.borrow_mut().push(warning);
        }
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        self.warnings.into_inner()
    }
}

impl<'a> Deref for Machine<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl From<String> for Halt {
    fn from(what: String) -> Self {
        Self::Unsupported(what)
    }
}

impl From<&str> for Halt {
    fn from(what: &str) -> Self {
        Self::Unsupported(what.into())
    }
}
