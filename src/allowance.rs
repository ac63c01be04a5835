//! Limits on what a small file may expand to.

use std::cell::Cell;

/// A number of bytes that many parts of one model draw on, so that none gets past it in pieces.
pub struct Allowance {
    what: &'static str,
    limit: usize,
    spent: Cell<usize>,
}

impl Allowance {
    pub fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, spent: Cell::new(0) }
    }

    /// Call it before allocating.
    pub fn spend(&self, bytes: usize) -> Result<(), String> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() > self.limit {
            return Err(format!("{} expand past the limit of {} MiB", self.what, self.limit >> 20));
        }
        Ok(())
    }
}
