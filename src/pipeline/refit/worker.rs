//! The worker that refits an engine and checks it. Whatever becomes of it, the conversion can still build in full.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Model, Names, Tensor};
use crate::pipeline::deliver;
use crate::pipeline::job::Stage;
use crate::pipeline::verify::Check;
use crate::store::{Digest, Store};
use crate::worker::{Activity, Channel};

/// The name of the file with the [`Order`].
pub const ORDER: &str = "order.json";
const STAGE: &str = Stage::Emit.name();

#[derive(Serialize, Deserialize)]
pub struct RefitTask {
    /// Neither its graph nor its engine is there yet.
    pub check: Check,
    pub donor: Digest,
    /// Appears once the graph is written.
    pub order: PathBuf,
}

/// The names of the graph's constants that are to be set.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub weights: BTreeSet<String>,
    /// Those that differ from the donor's.
    pub changed: Vec<String>,
}

impl RefitTask {
    /// The graph runs on the CPU meanwhile, since that does not depend on the engine.
    pub fn run(&self) -> Result<()> {
        let (sender, results) = mpsc::channel();
        let (check, order) = (self.check.clone(), self.order.clone());
        let judge = std::thread::spawn(move || {
            wait_until(|| order.exists());
            check.cpu_first(results)
        });

        Channel::enter(STAGE, Activity::Computing);
        let donor = self.fetch_donor()?;
        Channel::enter(STAGE, Activity::Vendor);
        let toolchain = self.check.toolchain()?;
        let donor = toolchain.open_for_refit(&donor).map_err(doubt)?;
        Channel::aside(STAGE, || wait_until(|| self.order.exists()));

        let order = fs_err::read(&self.order).map_err(Error::output)?;
        let order: Order = serde_json::from_slice(&order).map_err(Error::output)?;
        let (model, cases) = self.check.load()?;
        let engine = donor.refit(&order.weights_in(&model)?, &order.changed).map_err(doubt)?;
        deliver::place(&self.check.engine, &engine, true)?;
        // If nobody listens, the judge has failed, and says why.
        _ = sender.send(self.check.run_engine(&toolchain, &cases)?);
        judge.join().unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn fetch_donor(&self) -> Result<Bytes> {
        let job = &self.check.job;
        let mut store = Store::new(job.cache.as_deref());
        // The conversion has connected too, and has given the warnings.
        job.remote.iter().try_for_each(|remote| store.connect(remote, &mut vec![]))?;
        store
            .get(self.donor)
            .ok_or_else(|| doubt("the earlier engine is missing from the cache, or damaged".into()))
    }
}

impl Order {
    fn weights_in(&self, model: &Model) -> Result<BTreeMap<String, Tensor>> {
        let names = Names::of(model);
        let constants: BTreeMap<_, _> =
            model.constants().into_iter().map(|(id, tensor)| (names.get(id), tensor)).collect();
        let weight = |name: &String| match constants.get(name.as_str()) {
            Some(&tensor) => Ok((name.clone(), tensor.clone())),
            None => Err(doubt(format!("the prepared graph has no weight `{name}`"))),
        };
        self.weights.iter().map(weight).collect()
    }
}

/// For a file from the other process. Its supervisor keeps the time.
pub fn wait_until(is_ready: impl Fn() -> bool) {
    while !is_ready() {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn doubt(reason: String) -> Error {
    Error::refused(Code::NotVerified, reason)
}
