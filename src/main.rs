//! The `kiln` command. It uses only the library's public API.

mod cli;

/// The system's allocator returns each large tensor to the kernel, and faults the next one in page by page.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    modelkiln::serve_as_worker();
    cli::main()
}
