//! Finds few nodes that still fail, in few tries.

use crate::diagnostic::Result;

/// `operands` lists, for each node in order, the nodes that it reads. All of them together fail.
/// `fails` gives `None` when time is up.
pub fn minimize(
    operands: &[Vec<usize>],
    fails: impl FnMut(&[usize]) -> Result<Option<bool>>,
) -> Result<Vec<usize>> {
    let mut search = Search { best: (0..operands.len()).collect(), fails, is_over: false };
    search.shorten(|nodes, length| &nodes[..length])?;
    search.shorten(|nodes, length| &nodes[nodes.len() - length..])?;
    // Both ends are needed now. Most failures need only those, or the paths between them.
    if let [first, _, .., last] = search.best[..]
        && !search.attempt(vec![first, last])?
    {
        search.attempt(between(operands, &search.best))?;
        search.drop_inner_chunks()?;
    }
    Ok(search.best)
}

struct Search<F> {
    best: Vec<usize>,
    fails: F,
    is_over: bool,
}

impl<F: FnMut(&[usize]) -> Result<Option<bool>>> Search<F> {
    fn attempt(&mut self, nodes: Vec<usize>) -> Result<bool> {
        if self.is_over || nodes.is_empty() || nodes.len() == self.best.len() {
            return Ok(false);
        }
        let outcome = (self.fails)(&nodes)?;
        self.is_over = outcome.is_none();
        if outcome == Some(true) {
            self.best = nodes;
        }
        Ok(outcome == Some(true))
    }

    /// Bisects for the least length at which `part` still fails.
    fn shorten(&mut self, part: fn(&[usize], usize) -> &[usize]) -> Result<()> {
        let mut passing = 0;
        while passing + 1 < self.best.len() {
            let length = passing.midpoint(self.best.len());
            if !self.attempt(part(&self.best, length).into())? {
                passing = length;
            }
        }
        Ok(())
    }

    fn drop_inner_chunks(&mut self) -> Result<()> {
        let mut size = self.best.len() / 2;
        while size > 0 {
            let mut start = 1;
            while start + 1 < self.best.len() {
                let end = (start + size).min(self.best.len() - 1);
                if !self.attempt([&self.best[..start], &self.best[end..]].concat())? {
                    start = end;
                }
            }
            size = if size == 1 { 0 } else { size.div_ceil(2).min(self.best.len() / 2).max(1) };
        }
        Ok(())
    }
}

/// Those of `nodes` that lie on a path from the first to the last.
fn between(operands: &[Vec<usize>], nodes: &[usize]) -> Vec<usize> {
    let (mut follows, mut leads) = (vec![false; operands.len()], vec![false; operands.len()]);
    (follows[nodes[0]], leads[nodes[nodes.len() - 1]]) = (true, true);
    for &node in nodes {
        follows[node] |= operands[node].iter().any(|&from| follows[from]);
    }
    for &node in nodes.iter().rev() {
        if leads[node] {
            operands[node].iter().for_each(|&from| leads[from] = true);
        }
    }
    nodes.iter().copied().filter(|&node| follows[node] && leads[node]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left of a chain of 1,000 nodes, and the number of tries.
    fn reduced(culprits: &[usize], most_tries: usize) -> (Vec<usize>, usize) {
        let (chain, mut tries): (Vec<_>, _) =
            ((0..1000usize).map(|node| node.checked_sub(1).into_iter().collect()).collect(), 0);
        let left = minimize(&chain, |nodes| {
            tries += 1;
            Ok((tries <= most_tries).then(|| culprits.iter().all(|culprit| nodes.contains(culprit))))
        });
        (left.unwrap(), tries)
    }

    #[test]
    fn neighbours_and_pairs_take_few_tries() {
        for culprits in [&[0][..], &[999], &[411, 412, 413], &[3, 990]] {
            let (left, tries) = reduced(culprits, usize::MAX);
            assert_eq!(left, culprits);
            assert!(tries <= 23, "{tries}");
        }
    }

    #[test]
    fn scattered_nodes_are_found_too() {
        assert_eq!(reduced(&[5, 300, 301, 777, 900], usize::MAX).0, [5, 300, 301, 777, 900]);
    }

    #[test]
    fn when_time_is_up_the_best_so_far_stands() {
        assert_eq!(reduced(&[10], 2), ((0..250).collect(), 3));
    }
}
