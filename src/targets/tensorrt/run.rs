//! Runs an engine on the GPU.

use std::time::{Duration, Instant};

use super::ffi::{self, Context, Cuda, DeviceMemory, LateOutput, Severity, Slot};
use super::{Toolchain, failure, machine};
use crate::data::{self, Sample};
use crate::diagnostic::{Code, Error, Result, join, name_list};
use crate::graph::{DType, Tensor};
use crate::worker::Channel;

/// Lets the GPU reach its clock before any run is timed.
const WARM_UP: Duration = Duration::from_millis(200);

pub struct Inference<'a> {
    pub engine: &'a [u8],
    pub inputs: &'a Sample,
    pub profile: u32,
    /// How many runs to time, after the one that gives the outputs.
    pub repeats: u32,
}

pub struct Inferred {
    pub outputs: Sample,
    /// The median, from launch until the GPU is done, with the inputs already on it.
    pub latency: Option<Duration>,
}

enum Destination {
    Fixed(DeviceMemory, Vec<i64>),
    Late(&'static LateOutput),
}

impl Toolchain {
    pub fn run(&self, inference: &Inference) -> Result<Inferred> {
        machine::select_gpu(self.release, self.device)?;
        let cuda = Cuda::get()?;
        Channel::phase("loading the engine");
        let context = (self.library)
            .load_engine(inference.engine, &self.listing_plugins.borrow(), self.allows_host_code)
            .ok_or_else(|| failure::of_loading(self.release, &ffi::take_log(Severity::Error)))?;
        let stream = cuda.stream()?;
        require(context.select_profile(inference.profile, stream), || {
            Error::refused(Code::InvalidProfile, format!("the engine has no profile {}", inference.profile))
        })?;
        let (inputs, outputs): (Vec<_>, Vec<_>) = context.slots().into_iter().partition(|slot| slot.is_input);
        let on_host: Vec<_> =
            inputs.iter().map(|slot| feed(&context, cuda, slot, inference.inputs)).collect::<Result<_>>()?;
        let destinations: Vec<_> =
            outputs.iter().map(|slot| prepare(&context, cuda, slot)).collect::<Result<_>>()?;

        Channel::phase("running the engine");
        let run_once = || {
            let start = Instant::now();
            require(context.enqueue(stream), || {
                Error::builder(Code::EngineFailed, "the engine failed to run")
            })?;
            cuda.wait(stream).map(|()| start.elapsed())
        };
        run_once()?;
        let outputs =
            outputs.iter().zip(&destinations).map(|(slot, from)| collect(&context, cuda, slot, from));
        let inferred = Inferred {
            outputs: outputs.collect::<Result<_>>()?,
            latency: median(inference.repeats, run_once)?,
        };
        drop(on_host);
        Ok(inferred)
    }
}

/// Returns the memory of an input that TensorRT reads on the CPU, which must outlive the runs.
fn feed(context: &Context, cuda: Cuda, slot: &Slot, sample: &Sample) -> Result<Vec<u64>> {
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
    let mut aligned = vec![];
    let address = if slot.is_on_host {
        let word = |chunk: &[u8]| u64::from_le_bytes(std::array::from_fn(|at| *chunk.get(at).unwrap_or(&0)));
        aligned.extend(tensor.data().chunks(8).map(word));
        aligned.as_ptr().expose_provenance() as u64
    } else {
        cuda.upload(tensor.data())?.address
    };
    require(context.set_address(name, address), || {
        Error::builder(Code::EngineFailed, format!("the engine rejects `{name}`"))
    })?;
    Ok(aligned)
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

fn median(repeats: u32, run_once: impl Fn() -> Result<Duration>) -> Result<Option<Duration>> {
    let start = Instant::now();
    while repeats > 0 && start.elapsed() < WARM_UP {
        run_once()?;
    }
    let mut times: Vec<_> = (0..repeats).map(|_| run_once()).collect::<Result<_>>()?;
    times.sort();
    Ok(times.get(times.len() / 2).copied())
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
