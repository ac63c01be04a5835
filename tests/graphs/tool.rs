//! `test_tool table` prints the table of operators as JSON. `test_tool FOLDER` reads a graph's text, and
//! writes it there as `written.onnx`, and as `N.onnx` for each opset N that can say it.

use std::error::Error;
use std::path::Path;
use std::{env, fs, io};

use modelkiln::testing::{operator_table, text_at_every_opset, text_to_onnx};

fn main() -> Result<(), Box<dyn Error>> {
    let argument = env::args().nth(1).ok_or("give `table` or a folder")?;
    if argument == "table" {
        println!("{}", operator_table());
        return Ok(());
    }
    let (folder, text) = (Path::new(&argument), io::read_to_string(io::stdin())?);
    fs::write(folder.join("written.onnx"), text_to_onnx(&text)?)?;
    for (opset, file) in text_at_every_opset(&text)? {
        fs::write(folder.join(format!("{opset}.onnx")), file)?;
    }
    Ok(())
}
