//! The steps by which a build gives up engine speed for build time. `docs/benchmarks.md` has
//! what each one gains and costs.

use super::{BuilderOptions, Release};

const DEFAULT_LEVEL: u8 = 3;
const CHEAPER_LEVELS: [u8; 2] = [2, 0];
const WITHOUT_CUDNN: &str = "-CUDNN";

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
        // Every other setting of 8.5 was measured to slow some builds down, or to make them fail.
        let mut options = self.clone();
        options.tactic_sources.push(WITHOUT_CUDNN.into());
        let is_cheaper = self.uses_cudnn();
        is_cheaper
            .then(|| Effort { options, flags: format!("--tactic-sources {WITHOUT_CUDNN}") })
            .into_iter()
            .collect()
    }

    fn uses_cudnn(&self) -> bool {
        let is_default = self.tactic_sources.iter().all(|source| source.starts_with(['+', '-']));
        self.tactic_sources
            .iter()
            .rfind(|source| source.ends_with("CUDNN"))
            .map_or(is_default, |source| source != WITHOUT_CUDNN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(release: &str, opt_level: Option<u8>, sources: &[&str]) -> Vec<String> {
        let tactic_sources = sources.iter().map(ToString::to_string).collect();
        let options = BuilderOptions { opt_level, tactic_sources, ..BuilderOptions::default() };
        options.cheaper(Release::parse(release).unwrap()).into_iter().map(|effort| effort.flags).collect()
    }

    #[test]
    fn each_step_is_cheaper_than_what_the_user_asked_for() {
        assert_eq!(steps("8.6", None, &[]), ["--opt-level 2", "--opt-level 0"]);
        assert_eq!(steps("10.3", Some(2), &[]), ["--opt-level 0"]);
        assert_eq!(steps("8.5", None, &["-CUBLAS"]), ["--tactic-sources -CUDNN"]);
        assert!(steps("8.5", None, &["-CUDNN"]).is_empty() && steps("8.5", None, &["CUBLAS"]).is_empty());
    }
}
