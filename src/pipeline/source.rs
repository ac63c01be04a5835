//! The model's file, in either format. Its content tells which, and not its name.

use std::path::Path;

use bytes::Bytes;

use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::Model;
use crate::mapped::MappedFile;
use crate::onnx::{self, OnnxFile, WEIGHT_BYTES};
use crate::operators::require_well_formed;
use crate::passes::remove_dead;
use crate::profile::Shapes;
use crate::torchscript::Archive;

pub enum Source {
    Onnx(Box<OnnxFile>),
    TorchScript(Box<Archive>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        if path.join("saved_model.pb").exists() {
            let message = format!("`{}` is a TensorFlow SavedModel", path.display());
            return Err(Error::refused(Code::UnknownFormat, message).hint("convert it with tf2onnx"));
        }
        let file = MappedFile::open(path).map_err(|cause| {
            Error::refused(Code::UnreadableFile, format!("cannot read `{}`: {cause}", path.display()))
        })?;
        Self::of(file)
    }

    pub fn of(file: MappedFile) -> Result<Self> {
        if Archive::claims(&file.bytes) {
            Ok(Self::TorchScript(Archive::open(file)?.into()))
        } else {
            Ok(Self::Onnx(OnnxFile::open(file)?.into()))
        }
    }

    pub fn files(&self) -> &[MappedFile] {
        match self {
            Self::Onnx(file) => file.files(),
            Self::TorchScript(archive) => archive.files(),
        }
    }

    /// Every byte of the model, with each weight as a piece of its own.
    pub fn pieces(&self) -> Vec<Bytes> {
        match self {
            Self::Onnx(file) => file.pieces(),
            Self::TorchScript(archive) => archive.pieces(WEIGHT_BYTES),
        }
    }

    /// What an ONNX output carries over without its affecting any result.
    pub fn metadata(&self) -> Bytes {
        match self {
            Self::Onnx(file) => file.metadata(),
            Self::TorchScript(_) => Bytes::new(),
        }
    }

    /// Whether the graph depends on the shapes.
    pub fn reads_shapes(&self) -> bool {
        matches!(self, Self::TorchScript(_))
    }

    /// An ONNX file with each node in the form of its opset, which is only fit to be shown.
    pub fn to_model_as_written(&self) -> Result<Option<Model>> {
        match self {
            Self::Onnx(file) => file.to_model_as_written().map(Some),
            Self::TorchScript(_) => Ok(None),
        }
    }

    pub fn to_model(&self, shapes: &Shapes, warnings: &mut Vec<Warning>) -> Result<Model> {
        let model = match self {
            Self::Onnx(file) => file.to_model()?,
            Self::TorchScript(archive) => {
                let mut model = archive.to_model(shapes, warnings)?;
                remove_dead(&mut model);
                require_well_formed(&model)?;
                model
            }
        };
        onnx::require_writable(&model).map(|()| model)
    }
}
