//! Ways to restructure a loop, which fold needs for sequences and lower for tensors that grow.

mod counts;
mod stacks;
mod unroll;

pub use counts::{count_turns, gather_windows};
pub use stacks::{join_rows, move_rows, sole_update, stack_instead, updates};
pub use unroll::Inliner;
