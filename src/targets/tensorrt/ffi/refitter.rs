//! Giving an engine other weights.

use std::ffi::c_char;

use bytes::Bytes;

use super::builder::dtype;
use super::{Library, Object, Pointer, Runtime, call, callbacks, from_c, function, to_c};
use crate::graph::Tensor;
use crate::graph::buffers::into_bytes;

pub struct Refitter {
    engine: Object,
    refitter: Object,
    /// TensorRT only reads the weights when it refits, and wants them aligned.
    held: Vec<Bytes>,
}

#[repr(C)]
struct Weights {
    dtype: u32,
    values: *const u8,
    count: i64,
}

impl Library {
    /// `None` if the engine does not load, or is not refittable.
    pub fn refitter(&self, runtime: &Runtime, bytes: &[u8]) -> Option<Refitter> {
        let engine = runtime.engine(bytes)?;
        let create = function::<extern "C" fn(Pointer, Pointer, i32) -> Pointer>(
            self.core,
            "createInferRefitter_INTERNAL",
        )?;
        let refitter = engine.wrap(create(engine.pointer, callbacks::logger(self.abi), self.code))?;
        Some(Refitter { engine, refitter, held: vec![] })
    }
}

impl Refitter {
    /// The weights that can be set.
    pub fn listed(&self) -> Vec<String> {
        self.names("VRefitter::getAllWeights")
    }

    /// Those that must be set too, since the builder has fused them with ones that were.
    pub fn missing(&self) -> Vec<String> {
        self.names("VRefitter::getMissingWeights")
    }

    fn names(&self, method: &str) -> Vec<String> {
        let ask = |size: i32, names: *mut *const c_char| call!(self.refitter, method, (size => i32, names => *mut *const c_char) -> i32);
        let mut names = vec![std::ptr::null(); ask(0, std::ptr::null_mut()).max(0) as usize];
        ask(names.len() as i32, names.as_mut_ptr());
        names.into_iter().map(from_c).collect()
    }

    pub fn set(&mut self, name: &str, tensor: &Tensor) -> bool {
        const MAX_TYPES: u32 = 16;
        let Some(dtype) = (0..MAX_TYPES).find(|&code| dtype(self.engine.abi, code) == Some(tensor.dtype()))
        else {
            return false;
        };
        let data = self.held.push_mut(aligned(tensor.data()));
        let (name, weights) =
            (to_c(name), Weights { dtype, values: data.as_ptr(), count: tensor.len() as i64 });
        call!(self.refitter, "VRefitter::setNamedWeights", (name.as_ptr() => *const c_char, weights => Weights) -> bool)
    }

    pub fn finish(self) -> Option<Bytes> {
        call!(self.refitter, "VRefitter::refitCudaEngine", () -> bool).then_some(())?;
        Some(self.engine.wrap(call!(self.engine, "VCudaEngine::serialize", () -> Pointer))?.host_memory())
    }
}

/// A view of a model's file may start anywhere.
fn aligned(data: &Bytes) -> Bytes {
    if data.as_ptr().cast::<u64>().is_aligned() {
        return data.clone();
    }
    into_bytes(bytemuck::pod_collect_to_vec::<u8, u64>(data))
}
