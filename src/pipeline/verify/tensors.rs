//! The error of each tensor under a lower precision, which the page of `--report` plots.

use serde::Serialize;

use super::blame;
use crate::data::Dataset;
use crate::diagnostic::Result;
use crate::passes::Precision;
use crate::pipeline::graphs::Prepared;
use crate::pipeline::job::Stage;
use crate::pipeline::keys::Key;
use crate::pipeline::report::Event;
use crate::pipeline::run::Run;
use crate::pipeline::samples;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::worker::Channel;

#[derive(Serialize)]
struct Measure<'a> {
    graphs: [Digest; 2],
    profiles: &'a Profiles,
    #[serde(rename = "the data", serialize_with = "samples::serialize_digest")]
    dataset: &'a Dataset,
}

pub fn measure_for_the_page(run: &Run, graphs: &[(Stage, Prepared)], profiles: &Profiles) -> Result<()> {
    if run.job.report.is_none() || run.job.precision == Precision::Fp32 {
        return Ok(());
    }
    let [first, last] = [0, graphs.len() - 1].map(|index| graphs[index].1.graph);
    let key = Key::new("tensor errors", &Measure { graphs: [first, last], profiles, dataset: &run.dataset });
    let measure = |_: &mut _| {
        let (original, prepared) = (run.load(first)?, run.load(last)?);
        let samples = samples::to_measure(&run.dataset, &original, profiles)?;
        let errors = samples.first().and_then(|inputs| blame::of_each_tensor(&original, &prepared, inputs));
        Ok((errors.unwrap_or_default(), vec![]))
    };
    Channel::event(&Event::TensorErrors(run.cached(Stage::Lower, &key, |_| true, measure)?.output));
    Ok(())
}
