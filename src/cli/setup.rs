//! `kiln setup`.

use std::path::PathBuf;

use clap::Args;
use modelkiln::Error;

use super::{progress, terminal};

#[derive(Args)]
pub struct Setup {
    /// What to install
    #[arg(value_parser = ["tensorrt-rtx"])]
    toolchain: String,
    /// The release, 1.7 or 1.4 [default: the newest]
    #[arg(long)]
    release: Option<String>,
    /// Install here, and not in the user's data folder; then pass it to convert with --tensorrt
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Install from this wheel, and download nothing
    #[arg(long, value_name = "FILE")]
    wheel: Option<PathBuf>,
}

impl Setup {
    pub fn run(self) -> Result<(), Error> {
        let mut setup = modelkiln::Setup::default();
        (setup.release, setup.folder, setup.wheel) = (self.release, self.dir, self.wheel);
        let mut display = progress::Display::new("setup", false);
        let installed = super::kiln()?.setup(&setup, |progress| display.show(progress))?;
        drop(display);
        let state = if installed.is_new { "now" } else { "already" };
        terminal::note(format_args!(
            "TensorRT-RTX {} is {state} installed in {}",
            installed.version,
            installed.folder.display()
        ));
        terminal::note(format_args!(
            "It is NVIDIA's software, and using it means accepting the NVIDIA Software License Agreement: {}",
            installed.licence.display()
        ));
        Ok(())
    }
}
