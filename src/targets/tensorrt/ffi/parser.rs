//! The ONNX parser.

use std::ffi::c_char;
use std::path::{Path, PathBuf};

use super::{Library, Object, Pointer, call, callbacks, from_c, function, to_c};

pub struct Parser(Object);

pub struct ParserFault {
    /// By the parser's name for it. Its index would be that of the outermost node, or of a subgraph.
    pub node: Option<String>,
    pub description: String,
}

impl Library {
    pub(super) fn parser(&self, network: Object) -> Option<Parser> {
        let version = function::<extern "C" fn() -> i32>(self.parser, "getNvOnnxParserVersion")?();
        let create = function::<extern "C" fn(Pointer, Pointer, i32) -> Pointer>(
            self.parser,
            "createNvOnnxParser_INTERNAL",
        )?;
        network.wrap(create(network.pointer, callbacks::logger(self.abi), version)).map(Parser)
    }
}

impl Parser {
    pub fn parse(&self, file: &Path) -> Result<(), Vec<ParserFault>> {
        const WARNINGS: i32 = 2;
        let (parser, file) = (self.0, to_c(file.as_os_str().as_encoded_bytes()));
        if call!(parser, "IParser::parseFromFile", (file.as_ptr() => *const c_char, WARNINGS => i32) -> bool)
        {
            return Ok(());
        }
        let errors = (0..call!(parser, "IParser::getNbErrors", () -> i32))
            .filter_map(|index| parser.wrap(call!(parser, "IParser::getError", (index => i32) -> Pointer)));
        Err(errors.map(fault).collect())
    }

    /// The libraries with NVIDIA's plugins that a version-compatible engine of the model must carry.
    pub fn plugin_libraries(&self) -> Vec<PathBuf> {
        let mut count = 0;
        let paths = call!(self.0, "IParser::getUsedVCPluginLibraries", (&mut count => *mut i64) -> *const *const c_char);
        // SAFETY: the array has `count` strings, and lasts until the next parse.
        (0..count.max(0) as usize).map(|index| from_c(unsafe { *paths.add(index) }).into()).collect()
    }
}

fn fault(error: Object) -> ParserFault {
    let name = || from_c(call!(error, "IParserError::nodeName", () -> *const c_char));
    let name = error.abi.has("IParserError::nodeName").then(name).filter(|name| !name.is_empty());
    let description = from_c(call!(error, "IParserError::desc", () -> *const c_char));
    ParserFault { node: name.or_else(callbacks::unfinished_node), description }
}
