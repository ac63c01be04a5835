//! Gets plugins to the builder, and into a version-compatible engine.

use std::path::PathBuf;

use super::ffi::{self, Builder, Config, Parser, Severity};
use super::{Toolchain, failure};
use crate::diagnostic::{Code, Error, Result, Warning};

impl Toolchain {
    /// For the builds and runs that follow.
    pub fn load_plugins(&self, plugins: &[PathBuf]) -> Result<()> {
        // A plugin may use the GPU as it loads.
        self.occupy_gpu()?;
        let mut listing = self.listing_plugins.borrow_mut();
        for plugin in plugins {
            let path = std::path::absolute(plugin).unwrap_or_else(|_| plugin.clone());
            if !listing.contains(&path) && ffi::open_plugin(&path)? {
                listing.push(path);
            }
        }
        Ok(())
    }

    /// A failure is only a warning, since a library may have registered the same plugins itself.
    pub(super) fn register_plugins(&self, builder: &Builder, warnings: &mut Vec<Warning>) {
        for library in self.listing_plugins.borrow().iter().filter(|path| !builder.register_plugins(path)) {
            let name = library.file_name().unwrap_or_default().display();
            let mut reasons = failure::relevant(self.release, &ffi::take_log(Severity::Error));
            let reason = reasons.pop().map_or(String::new(), |line| format!(": {line}"));
            let message = format!("{} did not take the plugins that `{name}` lists{reason}", self.release);
            warnings.push(Warning::new(Code::BuilderWarning, message));
        }
    }

    /// A later release may lack the plugins that the parser has chosen, so the engine carries them.
    pub(super) fn embed_plugins(&self, parser: &Parser, builder: &Builder, config: &Config) -> Result<()> {
        let libraries = parser.plugin_libraries();
        if let Some(missing) = libraries.iter().find(|path| !path.is_absolute() && !path.is_file()) {
            let message = format!("a version-compatible engine of this model needs {}", missing.display());
            return Err(Error::toolchain(Code::ToolchainBroken, message).hint(
                "use NVIDIA's archive or Debian packages, which have it, or leave out --version-compatible",
            ));
        }
        if !libraries.is_empty() {
            // If the builder already has these plugins, it needs no more.
            libraries.iter().for_each(|library| _ = builder.register_plugins(library));
            config.embed_plugins(&libraries);
        }
        Ok(())
    }
}
