//! Topological order. ONNX demands it, but graph editors often leave it broken.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Node, Values};

/// Puts each node after those that it reads, and keeps an order that is already right.
pub fn topologically(nodes: Vec<Node>, values: &Values) -> Result<Vec<Node>> {
    if is_surely_sorted(&nodes) {
        return Ok(nodes);
    }
    let producers: FxHashMap<_, _> = nodes
        .iter()
        .enumerate()
        .flat_map(|(index, node)| node.results().map(move |id| (id, index)))
        .collect();
    let (mut readers, mut awaited) = (vec![vec![]; nodes.len()], vec![0usize; nodes.len()]);
    for (index, node) in nodes.iter().enumerate() {
        node.for_each_use(&mut |id| {
            if let Some(&producer) = producers.get(&id) {
                readers[producer].push(index);
                awaited[index] += 1;
            }
        });
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&index| awaited[index] == 0).map(Reverse).collect();
    let mut pending: Vec<_> = nodes.into_iter().map(Some).collect();
    let mut sorted = Vec::with_capacity(pending.len());
    while let Some(Reverse(index)) = ready.pop() {
        sorted.extend(pending[index].take());
        for &reader in &readers[index] {
            awaited[reader] -= 1;
            if awaited[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    match pending.iter().flatten().next() {
        Some(node) => Err(Error::refused(
            Code::MalformedModel,
            format!("{} depends on a cycle of nodes", node.describe(values)),
        )),
        None => Ok(sorted),
    }
}

/// The reader numbers results in the file's order, so nearly every graph shows this without a table of them.
fn is_surely_sorted(nodes: &[Node]) -> bool {
    let (mut least, mut greatest, mut may_read_ahead) = (usize::MAX, 0, false);
    for node in nodes.iter().rev() {
        for id in node.results() {
            (least, greatest) = (least.min(id.index()), greatest.max(id.index()));
        }
        node.for_each_use(&mut |id| may_read_ahead |= (least..=greatest).contains(&id.index()));
    }
    !may_read_ahead
}
