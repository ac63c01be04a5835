//! The options that choose a TensorRT and a GPU.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Machine {
    /// The folder with TensorRT's libraries, or an SDK root; nothing else is searched then
    #[arg(long, value_name = "DIR", env = "KILN_TENSORRT", value_hint = clap::ValueHint::DirPath)]
    tensorrt: Option<OsString>,
    /// The GPU to use
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub device: u32,
}

impl Machine {
    pub fn tensorrt(&self) -> Option<PathBuf> {
        self.tensorrt.clone().filter(|folder| !folder.is_empty()).map(PathBuf::from)
    }
}
