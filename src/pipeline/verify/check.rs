//! The unasked check itself. It has a worker of its own, so the engine is loaded afresh, and a check that
//! hangs or runs out of memory can be given up without the build.

use std::path::PathBuf;
use std::sync::mpsc::Receiver;

use serde::{Deserialize, Serialize};

use super::emitted::blame_the_builder;
use super::session::{OnCpu, Session, Standard};
use crate::data::{Case, Dataset, Sample};
use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::graph::Model;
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

#[derive(Clone, Serialize, Deserialize)]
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
        let (model, cases) = self.load()?;
        // The engine comes first, so that one that does not run is found however slow the CPU is.
        Channel::enter(STAGE, Activity::Vendor);
        let results = self.run_engine(&self.toolchain()?, &cases)?;
        let models = [(Stage::Lower, model)];
        let mut session = Session::new(&models, self.standard())?;
        let mut runs: Vec<_> = cases.iter().zip(results).collect();
        runs.sort_by_key(|(_, result)| result.is_ok());
        for runs in batches(&runs, |(case, _)| case) {
            Channel::phase(&format!("running the graph on the CPU, on {}", runs[0].0.label));
            let on_cpu = session.on_cpu(runs.iter().map(|(case, _)| *case));
            for ((case, result), on_cpu) in runs.iter().zip(on_cpu) {
                judge(&mut session, case, on_cpu, result)?;
            }
        }
        Ok(())
    }

    /// The same for an engine that another thread has yet to make, and to give the results of.
    pub fn cpu_first(&self, results: Receiver<Vec<Result<Sample>>>) -> Result<()> {
        let (model, cases) = self.load()?;
        let models = [(Stage::Lower, model)];
        let mut session = Session::new(&models, self.standard())?;
        let on_cpu: Vec<_> = batches(&cases, |case| case).flat_map(|cases| session.on_cpu(cases)).collect();
        let results = results.recv().map_err(|_| Error::refused(Code::NotVerified, "no engine was made"))?;
        for ((case, result), on_cpu) in cases.iter().zip(results).zip(on_cpu) {
            judge(&mut session, case, on_cpu, &result)?;
        }
        Ok(())
    }

    /// The prepared graph, and the inputs to try.
    pub fn load(&self) -> Result<(Model, Vec<Case>)> {
        let model = Source::open(&self.graph)?.to_model(&Shapes::default(), &mut vec![])?;
        let inputs = samples::Inputs::of(&model, &self.profiles)?;
        let source = self.has_example.then(|| Source::open(&self.job.model)).transpose()?;
        let example = source.and_then(|source| source.example());
        let dataset = Dataset { example, ..Dataset::open(&self.job.data)? };
        let given = inputs.given(&dataset).take(samples::MAX_CHECKED);
        // Saved outputs would judge the import, which only `--verify` asks for.
        let given = given.map(|case| Ok(Case { expected: vec![], ..case? }));
        let cases = given.chain(inputs.seeded()).collect::<Result<_>>()?;
        Ok((model, cases))
    }

    pub fn toolchain(&self) -> Result<Toolchain> {
        let job = &self.job;
        let toolchain = Toolchain::find(self.flavor, job.tensorrt.as_deref(), job.device)?
            .allowing_host_code(job.builder.version_compatible);
        toolchain.load_plugins(&job.plugins).map(|()| toolchain)
    }

    fn standard(&self) -> Standard<'static> {
        Standard { tolerances: None, precision: self.job.precision, rounding: self.job.builder.rounding() }
    }

    /// Stops after the first case that fails, since a failed kernel spoils all later runs of this process.
    pub fn run_engine(&self, toolchain: &Toolchain, cases: &[Case]) -> Result<Vec<Result<Sample>>> {
        Channel::enter(STAGE, Activity::Vendor);
        let file = MappedFile::open(&self.engine).map_err(Error::output)?;
        let engine = toolchain.load(&file.bytes).map_err(blame_the_builder)?;
        let mut results = vec![];
        for case in cases {
            let inferred = engine.run(&case.inputs, case.profile as u32, 0).map_err(blame_the_builder);
            if results.push_mut(inferred.map(|inferred| inferred.outputs)).is_err() {
                break;
            }
        }
        Channel::enter(STAGE, Activity::Computing);
        Ok(results)
    }
}

/// Those that run side by side. Inputs of one size take equally long, so none has to wait for a slower one
/// that may run out of time.
fn batches<T>(runs: &[T], case: fn(&T) -> &Case) -> impl Iterator<Item = &[T]> {
    let side_by_side = rayon::current_num_threads().div_ceil(CORES_FOR_ONE_RUN);
    let alike = runs.chunk_by(move |a, b| shapes(case(a)).eq(shapes(case(b))));
    alike.flat_map(move |alike| alike.chunks(side_by_side))
}

fn shapes(case: &Case) -> impl Iterator<Item = &[usize]> {
    case.inputs.iter().map(|(_, tensor)| tensor.shape())
}

fn judge(session: &mut Session, case: &Case, on_cpu: OnCpu, engine: &Result<Sample>) -> Result<()> {
    let outcome = match engine {
        Ok(outputs) => session.check(case, on_cpu, Some(outputs)),
        Err(error) if error.kind != ErrorKind::Builder || on_cpu.has_run() => {
            Err(error.clone().details([format!("on {}", case.label)]))
        }
        Err(_) => {
            session.skip(format!("the engine did not run on {}, which the model may not take", case.label));
            session.check(case, on_cpu, None)
        }
    };
    Channel::event(&session.found);
    outcome
}
