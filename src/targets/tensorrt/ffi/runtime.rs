//! Loading an engine and running it.

use std::ffi::c_char;
use std::path::PathBuf;
use std::sync::Mutex;

use super::builder::dtype;
use super::cuda::{Cuda, DeviceMemory, Stream};
use super::{Dims, Library, Object, Pointer, call, callbacks, from_c, plugins, to_c};
use crate::graph::DType;

pub struct Runtime(Object);

pub struct Context {
    engine: Object,
    context: Object,
}

/// An input or output of an engine.
pub struct Slot {
    pub name: String,
    pub dtype: Option<DType>,
    pub is_input: bool,
    /// TensorRT reads shape tensors on the CPU.
    pub is_on_host: bool,
}

impl Library {
    /// `plugins` are libraries that list theirs. Host code is code for the CPU, inside the engine.
    pub fn runtime(&self, plugins: &[PathBuf], allows_host_code: bool) -> Option<Runtime> {
        let runtime = self.create("createInferRuntime_INTERNAL")?;
        if allows_host_code && runtime.abi.has("VRuntime::setEngineHostCodeAllowed") {
            call!(runtime, "VRuntime::setEngineHostCodeAllowed", (true => bool));
        }
        for library in plugins {
            // This fails for one that has also registered itself. If a plugin is missing, so does loading.
            plugins::register(runtime, "VRuntime::getPluginRegistry", library);
        }
        Some(Runtime(runtime))
    }
}

impl Runtime {
    pub(super) fn engine(&self, bytes: &[u8]) -> Option<Object> {
        let Self(runtime) = self;
        // This call and the next end in an argument that only some releases take. The others never look at it.
        runtime.wrap(call!(
            runtime,
            "VRuntime::deserializeCudaEngine",
            (bytes.as_ptr() => *const u8, bytes.len() => usize, std::ptr::null_mut() => Pointer) -> Pointer
        ))
    }

    pub fn load(&self, bytes: &[u8]) -> Option<Context> {
        const STATIC_ALLOCATION: i32 = 0;
        let engine = self.engine(bytes)?;
        let context =
            call!(engine, "VCudaEngine::createExecutionContext", (STATIC_ALLOCATION => i32) -> Pointer);
        Some(Context { engine, context: engine.wrap(context)? })
    }
}

impl Context {
    pub fn slots(&self) -> Vec<Slot> {
        const INPUT: u32 = 1;
        const HOST: u32 = 1;
        let slot = |index| {
            let name = call!(self.engine, "VCudaEngine::getIOTensorName", (index => i32) -> *const c_char);
            let ask = |method| call!(self.engine, method, (name => *const c_char) -> u32);
            Slot {
                name: from_c(name),
                dtype: dtype(self.engine.abi, ask("VCudaEngine::getTensorDataType")),
                is_input: ask("VCudaEngine::getTensorIOMode") == INPUT,
                is_on_host: ask("VCudaEngine::getTensorLocation") == HOST,
            }
        };
        (0..call!(self.engine, "VCudaEngine::getNbIOTensors", () -> i32)).map(slot).collect()
    }

    pub fn select_profile(&self, index: u32, stream: Stream) -> bool {
        call!(self.context, "VExecutionContext::setOptimizationProfileAsync", (index => u32, stream.0 => Pointer) -> bool)
    }

    pub fn set_shape(&self, input: &str, shape: &[i64]) -> bool {
        let name = to_c(input);
        let set = |dims: *const ()| call!(self.context, "VExecutionContext::setInputShape", (name.as_ptr() => *const c_char, dims => *const ()) -> bool);
        match self.context.has_wide_dims() {
            true => Dims::<i64>::new(shape).is_some_and(|dims| set((&raw const dims).cast())),
            false => Dims::<i32>::new(shape).is_some_and(|dims| set((&raw const dims).cast())),
        }
    }

    /// The memory must stay in place for as long as the engine runs.
    pub fn set_address(&self, tensor: &str, address: u64) -> bool {
        let name = to_c(tensor);
        call!(self.context, "VExecutionContext::setTensorAddress", (name.as_ptr() => *const c_char, address => u64) -> bool)
    }

    /// A size is -1 where it depends on the data.
    pub fn shape(&self, tensor: &str) -> Vec<i64> {
        let (name, method) = (to_c(tensor), "VExecutionContext::getTensorShape");
        match self.context.has_wide_dims() {
            true => call!(self.context, method, (name.as_ptr() => *const c_char) -> Dims<i64>).to_vec(),
            false => call!(self.context, method, (name.as_ptr() => *const c_char) -> Dims<i32>).to_vec(),
        }
    }

    /// Has TensorRT ask for an output's memory once it knows the size.
    pub fn allocate_late(&self, output: &str, cuda: Cuda) -> Option<&'static LateOutput> {
        let abi = self.context.abi;
        let mut methods = vec![interface_version as *const (); 8];
        // The allocator became a versioned interface in the release that widened `Dims`.
        if self.context.has_wide_dims() {
            methods.splice(..4, callbacks::versioned_methods(interface_info));
        }
        for (name, method) in [
            ("IOutputAllocator::reallocateOutput", reallocate as *const ()),
            ("IOutputAllocator::reallocateOutputAsync", reallocate as _),
            ("IOutputAllocator::notifyShape", notify_shape as _),
        ] {
            abi.get(name).into_iter().for_each(|slot| methods[slot as usize] = method);
        }
        let (vtable, has_wide_dims) = (callbacks::vtable(&methods), self.context.has_wide_dims());
        let late = &*Box::leak(Box::new(LateOutput { vtable, has_wide_dims, cuda, state: Mutex::default() }));
        let name = to_c(output);
        call!(self.context, "VExecutionContext::setOutputAllocator", (name.as_ptr() => *const c_char, late => &LateOutput) -> bool)
            .then_some(late)
    }

    /// From now on, each run reports the time of each layer.
    pub fn start_profiling(&self) {
        call!(self.context, "VExecutionContext::setProfiler", (callbacks::profiler(self.context.abi) => Pointer));
    }

    /// As JSON. It has only their names, unless the engine was built to keep more.
    pub fn describe_layers(&self) -> String {
        const JSON: i32 = 1;
        let inspector =
            self.engine.wrap(call!(self.engine, "VCudaEngine::createEngineInspector", () -> Pointer));
        let describe = |inspector: Object| call!(inspector, "VEngineInspector::getEngineInformation", (JSON => i32) -> *const c_char);
        inspector.map(describe).map(from_c).unwrap_or_default()
    }

    pub fn enqueue(&self, stream: Stream) -> bool {
        call!(self.context, "VExecutionContext::enqueueV3", (stream.0 => Pointer) -> bool)
    }
}

/// An `IOutputAllocator`.
#[repr(C)]
pub struct LateOutput {
    vtable: *const *const (),
    has_wide_dims: bool,
    cuda: Cuda,
    state: Mutex<(Option<DeviceMemory>, Option<Vec<i64>>)>,
}

impl LateOutput {
    /// The memory and the shape of the last run, as far as TensorRT has told of them.
    pub fn result(&self) -> (Option<DeviceMemory>, Option<Vec<i64>>) {
        self.state.lock().expect("no callback panics").clone()
    }
}

extern "C" fn interface_version(_: Pointer) -> i32 {
    1
}

extern "C" fn interface_info(_: Pointer) -> callbacks::InterfaceInfo {
    callbacks::InterfaceInfo(c"IOutputAllocator".as_ptr(), 1, 0)
}

/// The driver aligns memory more strictly than TensorRT asks for.
extern "C" fn reallocate(late: &LateOutput, _name: *const c_char, _current: Pointer, size: usize) -> u64 {
    let memory = &mut late.state.lock().expect("no callback panics").0;
    if memory.is_none_or(|memory| memory.size < size) {
        memory.inspect(|&too_small| late.cuda.free(too_small));
        *memory = late.cuda.allocate(size).ok();
    }
    memory.map_or(0, |memory| memory.address)
}

extern "C" fn notify_shape(late: &LateOutput, _name: *const c_char, dims: Pointer) {
    // SAFETY: TensorRT passes a reference to its own kind of `Dims`.
    let shape = unsafe {
        if late.has_wide_dims {
            (*dims.cast::<Dims<i64>>()).to_vec()
        } else {
            (*dims.cast::<Dims<i32>>()).to_vec()
        }
    };
    late.state.lock().expect("no callback panics").1 = Some(shape);
}
