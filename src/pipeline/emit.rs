//! The last stage: from a prepared graph to files in the scratch folder.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Stage;
use super::deliver::{self, DATA, MAIN, MANIFEST, Staged};
use super::keys::Key;
use super::manifest;
use super::run::Run;
use super::stages::Prepared;
use crate::diagnostic::{Error, Result, Warning};
use crate::mapped::MappedFile;
use crate::onnx;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::{BuilderOptions, Built, Request, Toolchain};
use crate::worker::{Activity, Channel};

#[derive(Serialize, Deserialize)]
pub struct Engine {
    pub blob: Digest,
    pub built: Built,
}

/// The file is put together from its weights on every run, so the store holds no second copy of
/// them. The entry spares hashing it.
pub fn onnx(run: &Run, prepared: &Prepared, notice: Option<Warning>) -> Result<Staged> {
    Channel::enter(Stage::Emit.name(), Activity::Computing);
    let (metadata, data_name) = (run.source.metadata(), deliver::file_name(&run.job.output, DATA));
    let (file, data) = onnx::encode_files(&run.load(prepared.graph)?, &metadata, &data_name);
    let write = || {
        data.iter().try_for_each(|data| deliver::write(run.scratch, DATA, &data.0))?;
        deliver::write(run.scratch, MAIN, &file.0)
    };
    let key = Key::Onnx { graph: prepared.graph, metadata: Digest::of(&metadata) };
    let mut step = run.cached(
        Stage::Emit,
        &key,
        |_| true,
        |_| {
            // With external data, the file holds the output's name, which is in no key.
            let (written, digest) = rayon::join(write, || data.is_none().then(|| Digest::of_pieces(&file.0)));
            written.map(|()| (digest, vec![]))
        },
    )?;
    if step.cached {
        write()?;
    }
    let has_builder_options = run.job.builder != BuilderOptions::default() || !run.job.plugins.is_empty();
    step.warnings.extend(
        has_builder_options.then(|| Warning::new("the builder's options have no effect on --target onnx")),
    );
    step.warnings.extend(notice);
    run.finish(Stage::Emit, &step, &prepared.interface);
    let sha256 = step.output.unwrap_or_else(|| Digest::of_pieces(&file.0));
    Ok(Staged { sha256, companion: data.map(|_| DATA.into()) })
}

pub fn engine(
    run: &Run,
    prepared: &Prepared,
    profiles: &Profiles,
    toolchain: &Toolchain,
    notice: Option<Warning>,
) -> Result<Staged> {
    Channel::enter(Stage::Emit.name(), Activity::Computing);
    let (job, options) = (run.job, &run.job.builder);
    let plugin = |path: &std::path::PathBuf| {
        let file = MappedFile::open(path).map_err(|cause| {
            Error::toolchain(format!("cannot read the plugin `{}`: {cause}", path.display()))
        })?;
        Ok(Digest::of(&file.bytes))
    };
    let plugins = &job.plugins.iter().map(plugin).collect::<Result<Vec<_>>>()?;
    let key =
        Key::Engine { graph: prepared.graph, toolchain: &toolchain.identity, profiles, options, plugins };
    let is_usable = |engine: &Engine| run.store.get(engine.blob).is_some();
    let mut step = run.cached(Stage::Emit, &key, is_usable, |warnings| {
        let model = &run.load(prepared.graph)?;
        let (file, data) = onnx::encode_files(model, &Bytes::new(), "prepared.data");
        deliver::write(run.scratch, "prepared.onnx", &file.0)?;
        data.iter().try_for_each(|data| deliver::write(run.scratch, "prepared.data", &data.0))?;

        Channel::enter(Stage::Emit.name(), Activity::Vendor);
        let request = Request {
            file: &run.scratch.join("prepared.onnx"),
            model,
            profiles,
            options,
            plugins: &job.plugins,
        };
        let (bytes, built) = toolchain.build(&request, warnings)?;
        Channel::enter(Stage::Emit.name(), Activity::Computing);
        let blob = run.store.put(&bytes)?;
        Ok((Engine { blob, built }, vec![blob]))
    })?;

    let bytes = run.store.get(step.output.blob).expect("the engine was just read or stored");
    deliver::write(run.scratch, MANIFEST, &[manifest::write(job, &toolchain.identity, &step, bytes.len())])?;
    deliver::write(run.scratch, MAIN, &[bytes])?;
    step.warnings.extend(toolchain.caveat().into_iter().chain(notice));
    run.finish(Stage::Emit, &step, &prepared.interface);
    Ok(Staged { sha256: step.output.blob, companion: Some(MANIFEST.into()) })
}
