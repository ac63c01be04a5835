//! The things that kiln converts for: what each can do, and how to build for it.

pub mod tensorrt;
pub mod tidl;

use crate::diagnostic::{Code, Error, Result};
use crate::passes::Contract;
use tensorrt::{Flavor, Release};

/// The contract behind a name that `--for` takes. No toolchain is needed for them.
pub fn contract_for(name: &str) -> Result<Contract> {
    let lower = name.trim().to_ascii_lowercase();
    let release = match lower.strip_prefix("tensorrt") {
        _ if lower == "onnx" => return Ok(Contract::onnx()),
        _ if lower == "tidl" => return Ok(tidl::contract()),
        Some("-rtx") => Some(Release::newest(Flavor::Rtx)),
        Some(version) => {
            version.strip_prefix('-').and_then(Release::parse).filter(|release| release.abi().is_some())
        }
        None => None,
    };
    release.map(Release::contract).ok_or_else(|| {
        Error::usage(Code::InvalidOption, format!("kiln cannot prepare a model for `{name}`")).hint(format!(
            "--for takes tensorrt-rtx, tidl, or a version such as tensorrt-10.3; kiln knows {}",
            Release::all_known()
        ))
    })
}
