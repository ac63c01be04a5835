//! Ways to restructure a loop, which fold needs for sequences and lower for tensors that grow.

mod stacks;
mod unroll;

pub use stacks::{join_rows, move_rows, sole_update, stack_instead};
pub use unroll::Inliner;
