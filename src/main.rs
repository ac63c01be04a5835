//! The `kiln` command. It uses only the library's public API.

mod cli;

fn main() -> std::process::ExitCode {
    modelkiln::serve_as_worker();
    cli::main()
}
