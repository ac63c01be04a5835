//! What the Python tests and the benchmarks need of kiln's insides.
//!
//! - `test_tool table` prints the table of operators as JSON.
//! - `test_tool reference MODEL...` runs models without inputs on the CPU, and writes `MODEL.out` or `MODEL.error`.
//! - `test_tool run MODEL SAMPLE...` runs a model on `.npz` files, and prints the last outputs as one.
//! - `test_tool FOLDER` reads a graph's text, and writes it there as `written.onnx`, and as `N.onnx` for each
//!   opset N that can say it.

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use modelkiln::testing::{
    operator_table, reference_outputs, run_reference, text_at_every_opset, text_to_onnx,
};

fn main() -> Result<(), Box<dyn Error>> {
    let command = env::args().nth(1).ok_or("give a command or a folder")?;
    let paths: Vec<_> = env::args().skip(2).map(PathBuf::from).collect();
    match command.as_str() {
        "table" => println!("{}", operator_table()),
        "reference" => paths.iter().try_for_each(|model| match reference_outputs(model) {
            Ok(outputs) => fs::write(model.with_added_extension("out"), outputs),
            Err(message) => fs::write(model.with_added_extension("error"), message),
        })?,
        "run" => io::stdout().write_all(&run_reference(&paths[0], &paths[1..])?)?,
        folder => write_at_every_opset(Path::new(folder), &io::read_to_string(io::stdin())?)?,
    }
    Ok(())
}

fn write_at_every_opset(folder: &Path, text: &str) -> Result<(), Box<dyn Error>> {
    fs::write(folder.join("written.onnx"), text_to_onnx(text)?)?;
    for (opset, file) in text_at_every_opset(text)? {
        fs::write(folder.join(format!("{opset}.onnx")), file)?;
    }
    Ok(())
}
