//! The options that change a model's inputs and outputs.

use clap::Args;
use modelkiln::Edits;

use super::values;

#[derive(Args)]
#[command(next_help_heading = "Editing")]
pub struct EditOptions {
    /// Make these tensors the outputs, and drop all that is behind them
    #[arg(long, value_name = "TENSOR,...", value_delimiter = ',')]
    outputs: Vec<String>,
    /// Make these tensors inputs, and drop all that only leads to them
    #[arg(long, value_name = "TENSOR,...", value_delimiter = ',')]
    inputs: Vec<String>,
    /// Rename an input or output; other options take either name
    #[arg(long, value_name = "OLD=NEW", value_parser = values::assignment)]
    rename: Vec<(String, String)>,
    /// Take RGB pixels as uint8 [N, H, W, C], and do --channel-order, --mean, --scale and --layout in the graph
    #[arg(long)]
    preprocess: bool,
}

impl EditOptions {
    pub fn resolve(&self) -> Edits {
        let trimmed = |names: &[String]| names.iter().map(|name| name.trim().into()).collect();
        let mut edits = Edits::default();
        (edits.inputs, edits.outputs) = (trimmed(&self.inputs), trimmed(&self.outputs));
        edits.renames.extend(self.rename.iter().cloned());
        edits.preprocess = self.preprocess;
        edits
    }
}
