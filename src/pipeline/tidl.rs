//! `emit` for TIDL: a bundle to compile elsewhere, or the folder that TI's compiler makes of it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::deliver::{self, MAIN, Staged};
use super::graphs::Prepared;
use super::job::Stage;
use super::keys::Key;
use super::manifest::{self, Origin};
use super::report::{Event, Interface, Offload};
use super::run::{Run, Step};
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tidl::{
    Bundle, Compilation, DATASET, Files, OffloadCounts, Partition, Task, Tools, name_nodes,
};
use crate::worker::{Activity, Channel};

type Digests = BTreeMap<String, Digest>;

#[derive(Serialize, Deserialize)]
struct Compiled {
    compilation: Compilation,
    artifacts: Digests,
}

/// All that the artifacts depend on. The fields are those of a [stable key](Key::stable).
#[derive(Serialize)]
pub struct EmitTidl<'a> {
    /// The digest of each file that the compiler is given.
    pub bundle: &'a Digests,
    /// `None` for the bundle itself.
    pub tools: Option<Digest>,
}

impl EmitTidl<'_> {
    pub fn key(&self) -> Key {
        let (mut frames, mut settings) = (vec![], vec![]);
        for (name, digest) in self.bundle {
            if name.starts_with("calibration/") {
                frames.push(digest);
            } else if !name.ends_with(".onnx") {
                settings.push(digest);
            }
        }
        Key::stable("Tidl", self).explained_by([
            ("the calibration data", json!(Digest::of_value(&frames))),
            ("the TIDL settings", json!(Digest::of_value(&settings))),
            ("TI's tools", json!(self.tools)),
        ])
    }
}

/// TI's tools, and the digest of all that they consist of.
pub struct Compiler {
    tools: Tools,
    digest: Digest,
}

impl Compiler {
    pub fn find(run: &Run, notices: &mut Vec<Warning>) -> Result<Self> {
        let tools = Tools::find(&run.job.tidl, notices)?;
        Channel::enter(Stage::Emit.name(), Activity::Computing);
        let files = tools.files().map(|file| file.map(|(name, file)| (name, Digest::of(&file.bytes))));
        let digest = Digest::of_value(&(files.collect::<Result<Digests>>()?, &tools.runtime));
        Ok(Self { tools, digest })
    }
}

/// Without a compiler, writes the bundle.
pub fn emit(
    run: &Run,
    prepared: &Prepared,
    profiles: &Profiles,
    compiler: Option<&Compiler>,
    mut notices: Vec<Warning>,
) -> Result<Staged> {
    Channel::enter(Stage::Emit.name(), Activity::Computing);
    let (mut model, options) = (run.load(prepared.graph)?, &run.job.tidl);
    let task = Task::fit(&mut model, options, &mut notices);
    name_nodes(&mut model);
    let interface = Interface::of(&model);
    let predicted = Partition::of(&model, options, compiler.map(|compiler| &compiler.tools))?;
    let mut offload = Offload { predicted, compiled: None };
    Channel::event(&Event::Offload(offload.clone()));
    let bundle = Bundle::of(&model, profiles, options, task, &run.dataset, &mut notices)?;
    let mut compiled_files = digests(&bundle.files);
    // The compiler does not read the names of the classes.
    compiled_files.remove(DATASET);
    let key = EmitTidl { bundle: &compiled_files, tools: compiler.map(|compiler| compiler.digest) }.key();
    let (mut step, mut files) = match compiler {
        None => {
            require_enough(run, "kiln predicts", &offload.predicted.counts, &offload.predicted)?;
            (run.cached(Stage::Emit, &key, |()| true, |_| Ok(((), vec![])))?, bundle.files)
        }
        Some(Compiler { tools, .. }) => {
            let Step { output, warnings, key, cached, .. } = find_or_compile(run, &key, tools, &bundle)?;
            offload.compiled = Some(output.compilation.clone());
            Channel::event(&Event::Offload(offload.clone()));
            tools.require_sdk(&output.compilation, options)?;
            require_enough(run, "TI's compiler put", &output.compilation.counts, &offload.predicted)?;
            let mut files = bundle.deployed();
            let stored = |digest| run.store.get(digest).expect("the artifacts were just read or stored");
            files.extend(output.artifacts.into_iter().map(|(name, digest)| (name, stored(digest))));
            (Step::new((), warnings, key, cached), files)
        }
    };
    let origin = Origin { job: run.job, source: &run.source, profiles };
    let manifest = manifest::of_folder(origin, step.key, &digests(&files), &interface, &offload);
    let sha256 = Digest::of(&manifest);
    files.insert(manifest::IN_FOLDER.into(), manifest);
    write_folder(&run.scratch.join(MAIN), &files)?;
    step.warnings.extend(notices);
    run.finish(Stage::Emit, &step, &interface);
    Ok(Staged::of(Some(sha256)))
}

fn find_or_compile(run: &Run, key: &Key, tools: &Tools, bundle: &Bundle) -> Result<Step<Compiled>> {
    let is_whole =
        |compiled: &Compiled| compiled.artifacts.values().all(|&digest| run.store.get(digest).is_some());
    run.cached(Stage::Emit, key, is_whole, |warnings| {
        let folder = run.scratch.join("bundle");
        write_folder(&folder, &bundle.files)?;
        Channel::enter(Stage::Emit.name(), Activity::Vendor);
        let (compilation, files) =
            tools.compile(&folder, run.plain_folder.expect("the parent makes one for TIDL"))?;
        Channel::enter(Stage::Emit.name(), Activity::Computing);
        if compilation.similarity.is_none() {
            warnings.push(Warning::new(
                Code::NotVerified,
                "the emulation ran, but no output could be compared with the float model's",
            ));
        }
        let blobs = files.values().map(|bytes| run.store.put(bytes)).collect::<Result<_>>()?;
        Ok((Compiled { compilation, artifacts: digests(&files) }, blobs))
    })
}

fn require_enough(run: &Run, source: &str, counts: &OffloadCounts, predicted: &Partition) -> Result<()> {
    match counts.shortfall(&run.job.tidl) {
        Some(shortfall) => Err(Error::refused(Code::TooLittleOffload, format!("{source} {shortfall}"))
            .details(predicted.reasons().into_iter().take(12))
            .hint("those nodes are predicted to stay on Arm; replace them, or cut the model before them with --outputs")),
        None => Ok(()),
    }
}

fn digests(files: &Files) -> Digests {
    files.iter().map(|(name, bytes)| (name.clone(), Digest::of(bytes))).collect()
}

fn write_folder(folder: &Path, files: &Files) -> Result<()> {
    files.iter().try_for_each(|(name, bytes)| {
        fs_err::create_dir_all(folder.join(name).parent().unwrap_or(folder)).map_err(Error::output)?;
        deliver::write(folder, name, [bytes.clone()])
    })
}
