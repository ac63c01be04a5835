//! Runs an engine on the GPU.

use std::time::{Duration, Instant};

use super::ffi::{self, Context, Cuda, DeviceMemory, LateOutput, Severity, Slot, Stream};
use super::layers::{self, LayerTime};
use super::{Toolchain, failure, machine};
use crate::data::{self, Sample};
use crate::diagnostic::{Code, Error, Result, join, name_list};
use crate::graph::{DType, Tensor};
use crate::worker::Channel;

/// Lets the GPU reach its clock before any run is timed.
const WARM_UP: Duration = Duration::from_millis(200);

/// An engine on the GPU, for any number of runs.
pub struct Loaded {
    context: Context,
    cuda: Cuda,
    stream: Stream,
}

pub struct Inferred {
    pub outputs: Sample,
    /// Of the timed runs, the fastest first: from launch until the GPU is done, with the inputs already on it.
    times: Vec<Duration>,
}

/// The memory of one run, which is freed with it.
struct Buffers {
    cuda: Cuda,
    on_device: Vec<DeviceMemory>,
    /// The inputs that TensorRT reads on the CPU.
    on_host: Vec<Vec<u64>>,
    outputs: Vec<(Slot, Destination)>,
}

enum Destination {
    Fixed(DeviceMemory, Vec<i64>),
    Late(&'static LateOutput),
}

impl Toolchain {
    pub(super) fn runtime(&self) -> Result<ffi::Runtime> {
        machine::select_gpu(self.release, self.device)?;
        self.library.runtime(&self.listing_plugins.borrow(), self.allows_host_code).ok_or_else(|| {
            Error::toolchain(Code::ToolchainBroken, format!("{} cannot create a runtime", self.release))
                .details(ffi::take_log(Severity::Error))
        })
    }

    pub fn load(&self, engine: &[u8]) -> Result<Loaded> {
        Channel::phase("loading the engine");
        let (runtime, cuda) = (self.runtime()?, Cuda::get()?);
        let context = runtime
            .load(engine)
            .ok_or_else(|| failure::of_loading(self.release, &ffi::take_log(Severity::Error)))?;
        Ok(Loaded { context, cuda, stream: cuda.stream()? })
    }
}

impl Loaded {
    /// Each input with its type, and its shape with -1 where that is dynamic.
    pub fn inputs(&self) -> Result<Vec<(String, DType, Vec<i64>)>> {
        let inputs = self.context.slots().into_iter().filter(|slot| slot.is_input);
        inputs.map(|slot| Ok((slot.name.clone(), dtype_of(&slot)?, self.context.shape(&slot.name)))).collect()
    }

    /// `repeats` runs are timed, after the one that gives the outputs.
    pub fn run(&self, inputs: &Sample, profile: u32, repeats: u32) -> Result<Inferred> {
        let buffers = self.bind(inputs, profile)?;
        self.run_once()?;
        let outputs =
            buffers.outputs.iter().map(|(slot, from)| collect(&self.context, self.cuda, slot, from));
        let (outputs, start) = (outputs.collect::<Result<_>>()?, Instant::now());
        while repeats > 0 && start.elapsed() < WARM_UP {
            self.run_once()?;
        }
        let mut times: Vec<_> = (0..repeats).map(|_| self.run_once()).collect::<Result<_>>()?;
        times.sort();
        Ok(Inferred { outputs, times })
    }

    /// The slowest first. Timing each layer slows the whole, so this comes after any other timing.
    pub fn time_layers(self, inputs: &Sample, profile: u32, repeats: u32) -> Result<Vec<LayerTime>> {
        let _buffers = self.bind(inputs, profile)?;
        self.context.start_profiling();
        (0..repeats).try_for_each(|_| self.run_once().map(drop))?;
        Ok(layers::slowest_first(ffi::take_layer_times(), repeats, &self.context.describe_layers()))
    }

    fn bind(&self, inputs: &Sample, profile: u32) -> Result<Buffers> {
        let Self { context, cuda, stream } = self;
        Channel::phase("running the engine");
        require(context.select_profile(profile, *stream), || {
            Error::refused(Code::InvalidProfile, format!("the engine has no profile {profile}"))
        })?;
        let mut buffers = Buffers { cuda: *cuda, on_device: vec![], on_host: vec![], outputs: vec![] };
        let (fed, outputs): (Vec<_>, Vec<_>) = context.slots().into_iter().partition(|slot| slot.is_input);
        fed.iter().try_for_each(|slot| feed(context, &mut buffers, slot, inputs))?;
        for slot in outputs {
            let destination = prepare(context, *cuda, &slot)?;
            buffers.outputs.push((slot, destination));
        }
        Ok(buffers)
    }

    fn run_once(&self) -> Result<Duration> {
        let start = Instant::now();
        require(self.context.enqueue(self.stream), || {
            Error::builder(Code::EngineFailed, "the engine failed to run")
        })?;
        self.cuda.wait(self.stream).map(|()| start.elapsed())
    }
}

impl Inferred {
    /// The time that this share of the timed runs stayed within. `None` if none was timed.
    pub fn percentile_ms(&self, percent: usize) -> Option<f64> {
        let rank = (self.times.len() * percent).div_ceil(100).max(1);
        self.times.get(rank - 1).map(|time| time.as_secs_f64() * 1e3)
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        let outputs = self.outputs.iter().filter_map(|(_, destination)| match destination {
            Destination::Fixed(memory, _) => Some(*memory),
            Destination::Late(late) => late.result().0,
        });
        self.on_device.iter().copied().chain(outputs).for_each(|memory| self.cuda.free(memory));
    }
}

fn feed(context: &Context, buffers: &mut Buffers, slot: &Slot, sample: &Sample) -> Result<()> {
    let name = &slot.name;
    let (_, given) = sample.iter().find(|(key, _)| key == name).ok_or_else(|| {
        Error::refused(Code::DataMismatch, format!("the data has no array for the input `{name}`"))
            .hint(format!("its arrays are {}", name_list(sample.iter().map(|(key, _)| key))))
    })?;
    let tensor = data::convert(name, given, dtype_of(slot)?)?;
    let shape: Vec<_> = tensor.shape().iter().map(|&size| size as i64).collect();
    require(context.set_shape(name, &shape), || {
        Error::refused(
            Code::DataMismatch,
            format!("the engine does not take `{name}` as {}", join(&shape, "x")),
        )
    })?;

    let address = if slot.is_on_host {
        let word = |chunk: &[u8]| u64::from_le_bytes(std::array::from_fn(|at| *chunk.get(at).unwrap_or(&0)));
        buffers.on_host.push_mut(tensor.data().chunks(8).map(word).collect()).as_ptr().expose_provenance()
            as u64
    } else {
        buffers.on_device.push_mut(buffers.cuda.upload(tensor.data())?).address
    };
    require(context.set_address(name, address), || {
        Error::builder(Code::EngineFailed, format!("the engine rejects `{name}`"))
    })
}

fn prepare(context: &Context, cuda: Cuda, slot: &Slot) -> Result<Destination> {
    let rejected = || {
        Error::builder(Code::EngineFailed, format!("the engine cannot give `{}` for these inputs", slot.name))
    };
    let shape = context.shape(&slot.name);
    let Some(bytes) = byte_length(dtype_of(slot)?, &shape) else {
        return context.allocate_late(&slot.name, cuda).map(Destination::Late).ok_or_else(rejected);
    };
    let memory = if slot.is_on_host { cuda.allocate_shared(bytes) } else { cuda.allocate(bytes) }?;
    require(context.set_address(&slot.name, memory.address), rejected)?;
    Ok(Destination::Fixed(memory, shape))
}

fn collect(context: &Context, cuda: Cuda, slot: &Slot, from: &Destination) -> Result<(String, Tensor)> {
    let (memory, shape) = match from {
        Destination::Fixed(memory, shape) => (Some(*memory), Some(shape.clone())),
        Destination::Late(late) => late.result(),
    };
    let (dtype, shape) = (dtype_of(slot)?, shape.unwrap_or_else(|| context.shape(&slot.name)));
    let data = memory.zip(byte_length(dtype, &shape)).map(|(memory, bytes)| cuda.download(memory, bytes));
    let sizes = shape.iter().map(|&size| size as usize).collect();
    let tensor = Tensor::new(dtype, sizes, data.transpose()?.unwrap_or_default().into());
    Ok((
        slot.name.clone(),
        tensor.ok_or_else(|| {
            Error::builder(Code::EngineFailed, format!("the engine left `{}` unset", slot.name))
        })?,
    ))
}

fn byte_length(dtype: DType, shape: &[i64]) -> Option<usize> {
    let sizes: Vec<_> = shape.iter().map(|&size| size.try_into().ok()).collect::<Option<_>>()?;
    dtype.bytes_for(Tensor::count(&sizes)?)
}

fn dtype_of(slot: &Slot) -> Result<DType> {
    slot.dtype.ok_or_else(|| {
        Error::refused(
            Code::UnsupportedInterface,
            format!("`{}` has a type that kiln cannot exchange", slot.name),
        )
    })
}

fn require(holds: bool, error: impl FnOnce() -> Error) -> Result<()> {
    if holds { Ok(()) } else { Err(error().details(ffi::take_log(Severity::Error))) }
}
