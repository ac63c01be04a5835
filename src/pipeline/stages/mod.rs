//! The stages between `import` and `emit`, as the one list that `convert` and `inspect` both follow.

mod fold;
mod legalize;
mod lower;
mod pass;
mod quantize;

use serde::Serialize;

use pass::Pass;
pub use pass::{Context, Measurements};
pub use quantize::read_table;

use super::job::Stage;
use super::keys::Key;
use crate::diagnostic::Result;

/// A stage with its options filled in.
pub struct GraphStage<'a> {
    pub name: Stage,
    /// Of the options alone. The graph is not known until the stage before has run.
    pub key: Key,
    pub pass: Box<dyn Pass + 'a>,
}

/// The stages that a job runs, in order. The entry of one that was not asked for is `None`.
pub fn planned(context: Context<'_>) -> Result<Vec<GraphStage<'_>>> {
    let stages = [
        Some(GraphStage::new(Stage::Legalize, legalize::Legalize::of(context)?)),
        Some(GraphStage::new(Stage::Fold, fold::Fold::of(context))),
        quantize::Quantize::of(context)?.map(|options| GraphStage::new(Stage::Quantize, options)),
        Some(GraphStage::new(Stage::Lower, lower::Lower::of(context))),
    ];
    Ok(stages.into_iter().flatten().filter(|stage| !context.job.skip.contains(&stage.name)).collect())
}

impl<'a> GraphStage<'a> {
    fn new(name: Stage, options: impl Pass + Serialize + 'a) -> Self {
        Self { name, key: Key::new(name.name(), &options), pass: Box::new(options) }
    }
}
