//! The unasked check itself. It has a worker of its own, so the engine is loaded afresh, and a check that
//! hangs or runs out of memory can be given up without the build.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::emitted::blame_the_builder;
use super::session::{Session, Standard};
use crate::data::{Case, Dataset};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::mapped::MappedFile;
use crate::pipeline::job::{Job, Stage};
use crate::pipeline::samples;
use crate::pipeline::source::Source;
use crate::profile::{Profiles, Shapes};
use crate::targets::tensorrt::{Flavor, Toolchain};
use crate::worker::{Activity, Channel};

const STAGE: &str = Stage::Verify.name();

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub job: Box<Job>,
    pub flavor: Flavor,
    pub engine: PathBuf,
    /// The prepared graph.
    pub graph: PathBuf,
    pub profiles: Profiles,
    /// Whether the model's own file has inputs to try.
    pub has_example: bool,
}

impl Check {
    /// Tells its parent what it has found so far after each input, as an event.
    pub fn run(&self) -> Result<()> {
        let job = &self.job;
        let models = [(Stage::Lower, Source::open(&self.graph)?.to_model(&Shapes::default(), &mut vec![])?)];
        let inputs = samples::Inputs::of(&models[0].1, &self.profiles)?;
        let example = self
            .has_example
            .then(|| Source::open(&job.model))
            .transpose()?
            .and_then(|source| source.example());
        let dataset = Dataset { example, ..Dataset::open(&job.data)? };
        let given = inputs.given(&dataset).take(samples::MAX_CHECKED);
        // Saved outputs would judge the import, which only `--verify` asks for.
        let given = given.map(|case| Ok(Case { expected: vec![], ..case? }));
        let cases: Vec<_> = given.chain(inputs.seeded()).collect::<Result<_>>()?;

        // The engine comes first, so that one that does not run is found however slow the CPU is.
        Channel::enter(STAGE, Activity::Vendor);
        let toolchain = Toolchain::find(self.flavor, job.tensorrt.as_deref(), job.device)?
            .allowing_host_code(job.builder.version_compatible);
        toolchain.load_plugins(&job.plugins)?;
        let file = MappedFile::open(&self.engine).map_err(Error::output)?;
        let engine = toolchain.load(&file.bytes).map_err(blame_the_builder)?;
        let mut results = vec![];
        for case in &cases {
            results.push(engine.run(&case.inputs, case.profile as u32, 0).map_err(blame_the_builder));
            // A failed kernel spoils all later runs of this process.
            if results.last().is_some_and(Result::is_err) {
                break;
            }
        }

        Channel::enter(STAGE, Activity::Computing);
        let standard =
            Standard { tolerances: None, precision: job.precision, rounding: job.builder.rounding() };
        let mut session = Session::new(&models, standard)?;
        let mut runs: Vec<_> = cases.iter().zip(results).collect();
        runs.sort_by_key(|(_, result)| result.is_ok());
        for (case, result) in runs {
            Channel::phase(&format!("running the graph on the CPU, on {}", case.label));
            let on_cpu = session.on_cpu(std::slice::from_ref(case)).remove(0);
            let outcome = match result {
                Ok(inferred) => session.check(case, on_cpu, Some(&inferred.outputs)),
                Err(error) if error.kind != ErrorKind::Builder || on_cpu.has_run() => {
                    Err(error.details([format!("on {}", case.label)]))
                }
                Err(_) => {
                    session.skip(format!(
                        "the engine did not run on {}, which the model may not take",
                        case.label
                    ));
                    session.check(case, on_cpu, None)
                }
            };
            Channel::event(&session.found);
            outcome?;
        }
        Ok(())
    }
}
