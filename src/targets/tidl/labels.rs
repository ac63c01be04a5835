//! `dataset.yaml`, which gives the board's applications the names of the classes.

use std::path::Path;

use super::params::quoted;
use crate::diagnostic::{Code, Error, Result};

/// The applications find the file by this name in `param.yaml`.
pub const NAME: &str = "model";
/// For a model whose outputs do not say how many classes it has.
const NUMBERED_CLASSES: usize = 256;

pub fn write(labels: Option<&Path>, classes: Option<usize>) -> Result<String> {
    let names = match labels {
        Some(path) => read(path, classes)?,
        None => vec![String::new(); classes.unwrap_or(NUMBERED_CLASSES)],
    };
    let category = |(id, name): (usize, &String)| {
        let name = if name.is_empty() { id.to_string() } else { name.clone() };
        format!("- {{id: {id}, name: {}}}\n", quoted(&name))
    };
    // Steps that have no factor in common with 256 give neighbours colours far apart.
    let colour = |id: usize| format!("- [{}, {}, {}]\n", id * 97 % 256, id * 59 % 256, id * 173 % 256);
    let categories: String = names.iter().enumerate().map(category).collect();
    let colours: String = (0..names.len()).map(colour).collect();
    Ok(format!("info:\n  description: {NAME}\ncategories:\n{categories}color_map:\n{colours}"))
}

fn read(path: &Path, classes: Option<usize>) -> Result<Vec<String>> {
    let fault = |code, cause: &str| {
        Error::refused(code, format!("cannot use `{}` as --labels: {cause}", path.display()))
    };
    let bytes = std::fs::read(path).map_err(|cause| fault(Code::UnreadableFile, &cause.to_string()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(fault(Code::UnreadableFile, "it is not text in UTF-8").hint("save it as UTF-8"));
    }
    let names: Vec<String> = text.trim_end().lines().map(|line| line.trim().into()).collect();
    match classes {
        _ if names.is_empty() => Err(fault(Code::DataMismatch, "it is empty")),
        Some(count) if count != names.len() => Err(fault(
            Code::DataMismatch,
            &format!("it has {} lines, and the model has {count} classes", names.len()),
        )),
        _ => Ok(names),
    }
}
