//! The `kiln` command, as its users run it.

mod bad_input;
mod cache;
mod check;
mod convert;
mod deadlines;
mod effort;
mod engines;
mod exports;
mod faults;
mod graphs;
mod library;
mod machine;
mod make;
mod messages;
mod pipelines;
mod reduce;
mod refit;
mod releases;
mod remote;
mod stand_in;
mod support;
mod torchscript;
mod triton;
mod trtexec;
mod verify;
