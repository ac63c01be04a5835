//! Which rules have fired, and how many more may.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct RewriteLog {
    /// How often each rule has fired.
    pub counts: BTreeMap<&'static str, usize>,
    /// The rule and the node of the rewrite that reached the limit.
    pub stopped_after: Option<String>,
    remaining: Option<usize>,
}

impl RewriteLog {
    /// With a limit, no rule fires after that many have. Halving it finds a wrong rewrite.
    pub fn with_limit(limit: Option<usize>) -> Self {
        Self { remaining: limit, ..Self::default() }
    }

    pub fn is_stopped(&self) -> bool {
        self.remaining == Some(0)
    }

    pub(super) fn record(&mut self, rule: &'static str, describe_node: impl FnOnce() -> String) {
        *self.counts.entry(rule).or_default() += 1;
        self.remaining = self.remaining.map(|remaining| remaining - 1);
        if self.is_stopped() {
            self.stopped_after = Some(format!("{rule} on {}", describe_node()));
        }
    }
}
