//! The unasked check itself. It has a worker of its own, so the engine is loaded afresh, and a check that
//! hangs or runs out of memory can be given up without the build.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::emitted::blame_the_builder;
use super::session::{OnCpu, Session, Standard};
use crate::data::{Case, Dataset, Sample};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::mapped::MappedFile;
use crate::pipeline::job::{Job, Stage};
use crate::pipeline::samples;
use crate::pipeline::source::Source;
use crate::profile::{Profiles, Shapes};
use crate::targets::tensorrt::{Flavor, Toolchain};
use crate::worker::{Activity, Channel};

const STAGE: &str = Stage::Verify.name();
/// One run keeps about so many busy.
const CORES_FOR_ONE_RUN: usize = 4;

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
            let inferred = engine.run(&case.inputs, case.profile as u32, 0).map_err(blame_the_builder);
            results.push(inferred.map(|inferred| inferred.outputs));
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
        // Inputs of one size take equally long, so none has to wait for a slower one that may run out of time.
        let side_by_side = rayon::current_num_threads().div_ceil(CORES_FOR_ONE_RUN);
        for runs in
            runs.chunk_by(|a, b| shapes(a.0).eq(shapes(b.0))).flat_map(|alike| alike.chunks(side_by_side))
        {
            Channel::phase(&format!("running the graph on the CPU, on {}", runs[0].0.label));
            let on_cpu = session.on_cpu(runs.iter().map(|(case, _)| *case));
            for ((case, result), on_cpu) in runs.iter().zip(on_cpu) {
                let outcome = judge(&mut session, case, on_cpu, result);
                Channel::event(&session.found);
                outcome?;
            }
        }
        Ok(())
    }
}

fn shapes(case: &Case) -> impl Iterator<Item = &[usize]> {
    case.inputs.iter().map(|(_, tensor)| tensor.shape())
}

fn judge(session: &mut Session, case: &Case, on_cpu: OnCpu, engine: &Result<Sample>) -> Result<()> {
    match engine {
        Ok(outputs) => session.check(case, on_cpu, Some(outputs)),
        Err(error) if error.kind != ErrorKind::Builder || on_cpu.has_run() => {
            Err(error.clone().details([format!("on {}", case.label)]))
        }
        Err(_) => {
            session.skip(format!("the engine did not run on {}, which the model may not take", case.label));
            session.check(case, on_cpu, None)
        }
    }
}
