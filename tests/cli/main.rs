//! The `kiln` command, as its users run it.

mod cache;
mod convert;
mod deadlines;
mod effort;
mod engines;
mod machine;
mod stand_in;
mod support;
mod torchscript;
