//! The kinds of attention, as the two products and the Softmax that builders fuse.
//!
//! The standard's Attention would not do. It hides a padded key outright, where these only lower its
//! score, and the two differ on a row that is all padding.

mod cache;
mod group_query;
mod heads;
mod masks;
mod multi_head;

pub use group_query::group_query;
pub use multi_head::{multi_head, with_projection};
