//! Which rules have fired, and how many more may.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Code, Warning};
use crate::graph::{Op, ValueId};

const UNFIT: &str = "the result is only for debugging: it may have forms that the target misreads";

#[derive(Debug, Default)]
pub struct RewriteLog {
    /// How often each rule has fired.
    pub counts: BTreeMap<&'static str, usize>,
    /// For each result of a node that a rule has written, the operator that it is a part of.
    pub origins: FxHashMap<ValueId, Op>,
    /// The rule and the node of the rewrite that reached the limit.
    stopped_after: Option<String>,
    remaining: Option<usize>,
}

impl RewriteLog {
    /// With a limit, no rule fires after that many have. Bisecting it finds a wrong rewrite.
    pub fn with_limit(limit: Option<usize>) -> Self {
        Self { remaining: limit, ..Self::default() }
    }

    pub fn is_stopped(&self) -> bool {
        self.remaining == Some(0)
    }

    /// For the stage in which the limit was reached.
    pub fn warning(&self) -> Option<Warning> {
        let message = format!("--max-rewrites stopped the rewriting after {}", self.stopped_after.as_ref()?);
        Some(Warning::new(Code::RewritesStopped, message).hint(UNFIT))
    }

    pub(super) fn record(&mut self, rule: &'static str, describe_node: impl FnOnce() -> String) {
        *self.counts.entry(rule).or_default() += 1;
        self.remaining = self.remaining.map(|remaining| remaining - 1);
        if self.is_stopped() {
            self.stopped_after = Some(format!("{rule} on {}", describe_node()));
        }
    }
}
