//! `emit` for ONNX.

use std::panic::resume_unwind;

use serde::Serialize;

use super::deliver::{self, DATA, MAIN, Staged};
use super::graphs::Prepared;
use super::job::Stage;
use super::keys::Key;
use super::run::Run;
use crate::diagnostic::{Code, Result, Warning};
use crate::onnx;
use crate::store::Digest;
use crate::targets::tensorrt::BuilderOptions;
use crate::worker::{Activity, Channel};

#[derive(Serialize)]
pub struct EmitOnnx {
    pub graph: Digest,
    pub metadata: Digest,
}

impl EmitOnnx {
    pub fn key(&self) -> Key {
        Key::new("onnx", self)
    }
}

/// The file is put together from its weights on every run, so the store holds no second copy of
/// them. The entry spares hashing it.
pub fn emit(run: &Run, prepared: &Prepared, notices: Vec<Warning>) -> Result<Staged> {
    Channel::enter(Stage::Emit.name(), Activity::Computing);
    let (metadata, data_name) = (run.source.metadata(), deliver::file_name(&run.job.output, DATA));
    let (file, data) = onnx::encode_files(&run.load(prepared.graph)?, &metadata, &data_name)?;
    let (output, scratch) = (&run.job.output, run.scratch);
    let write = || {
        if let Some(data) = &data {
            deliver::write_for(&output.with_added_extension(DATA), &scratch.join(DATA), data)?;
        }
        deliver::write_for(output, &scratch.join(MAIN), &file)
    };
    let skips_hash = run.job.skip_sha256;
    let hash = || (!skips_hash).then(|| Digest::of_pieces(file.stream()));
    let key = EmitOnnx { graph: prepared.graph, metadata: Digest::of(&metadata) }.key();
    let mut step = run.cached(
        Stage::Emit,
        &key,
        |_| true,
        |_| {
            // Not on rayon's threads: writing waits for derived weights, which may need the only one.
            std::thread::scope(|scope| {
                // With external data, the file holds the output's name, which is in no key.
                let digest = scope.spawn(|| data.is_none().then(hash).flatten());
                write()?;
                Ok((digest.join().unwrap_or_else(|panic| resume_unwind(panic)), vec![]))
            })
        },
    )?;
    if step.cached {
        write()?;
    }
    // `--refit` changes what a release is known to read.
    let heeded = BuilderOptions {
        refit: run.job.builder.refit && run.job.prepare_for.is_some(),
        ..BuilderOptions::default()
    };
    let has_builder_options = run.job.builder != heeded || !run.job.plugins.is_empty();
    step.warnings.extend(
        has_builder_options.then(|| {
            Warning::new(Code::OptionIgnored, "the builder's options have no effect on --target onnx")
        }),
    );
    step.warnings.extend(notices);
    run.finish(Stage::Emit, &step, &prepared.interface);
    let sha256 = step.output.filter(|_| !skips_hash).or_else(hash);
    Ok(Staged { companion: data.map(|_| DATA.into()), ..Staged::of(sha256) })
}
