//! A table with an entry for each value. In a large model, a hash map would miss the cache at every step.

use std::ops::{Index, IndexMut};

use super::ValueId;

/// An entry that was never written has the default.
#[derive(Default)]
pub struct ByValue<T> {
    entries: Vec<T>,
    default: T,
}

impl<T> Index<ValueId> for ByValue<T> {
    type Output = T;

    fn index(&self, id: ValueId) -> &T {
        self.entries.get(id.index()).unwrap_or(&self.default)
    }
}

impl<T: Default> IndexMut<ValueId> for ByValue<T> {
    fn index_mut(&mut self, id: ValueId) -> &mut T {
        if self.entries.len() <= id.index() {
            self.entries.resize_with(id.index() + 1, T::default);
        }
        &mut self.entries[id.index()]
    }
}
