//! The steps by which a build gives up engine speed for build time. `docs/measurements.md` has
//! what each one gains and costs.

use super::{BuilderOptions, Release};

const DEFAULT_LEVEL: u8 = 3;
const CHEAPER_LEVELS: [u8; 2] = [2, 0];

/// Options, and how they differ from the user's.
pub struct Effort {
    pub options: BuilderOptions,
    pub flags: String,
}

impl BuilderOptions {
    /// Ever cheaper variants of these options.
    pub(crate) fn cheaper(&self, release: Release) -> Vec<Effort> {
        if release.abi().is_some_and(|abi| abi.has("VBuilderConfig::setBuilderOptimizationLevel")) {
            let at = |level| Effort {
                options: Self { opt_level: Some(level), ..self.clone() },
                flags: format!("--opt-level {level}"),
            };
            let is_cheaper = |level: &u8| *level < self.opt_level.unwrap_or(DEFAULT_LEVEL);
            return CHEAPER_LEVELS.into_iter().filter(is_cheaper).map(at).collect();
        }
        vec![]
    }
}
