//! The model's file, in any format. Its content tells which, and not its name.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;

use crate::data::Sample;
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::Model;
use crate::mapped::MappedFile;
use crate::onnx::{self, OnnxFile, WEIGHT_BYTES};
use crate::operators::require_well_formed;
use crate::passes::remove_dead;
use crate::profile::Shapes;
use crate::torch::{Archive, Export};

pub enum Source {
    Onnx(Box<OnnxFile>),
    TorchScript(Box<Archive>),
    Export(Box<Export>),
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
        if !Archive::claims(&file.bytes) {
            return Ok(Self::Onnx(OnnxFile::open(file)?.into()));
        }
        match Archive::open(file)? {
            archive if archive.is_export() => Ok(Self::Export(Export::open(archive)?.into())),
            archive => Ok(Self::TorchScript(archive.into())),
        }
    }

    pub fn files(&self) -> &[MappedFile] {
        match self {
            Self::Onnx(file) => file.files(),
            Self::TorchScript(archive) => archive.files(),
            Self::Export(export) => export.archive.files(),
        }
    }

    /// Every byte of the model, with each weight as a piece of its own.
    pub fn pieces(&self) -> Vec<Bytes> {
        match self {
            Self::Onnx(file) => file.pieces(),
            Self::TorchScript(archive) => archive.pieces(WEIGHT_BYTES),
            Self::Export(export) => export.archive.pieces(WEIGHT_BYTES),
        }
    }

    /// What an ONNX output carries over without its affecting any result.
    pub fn metadata(&self) -> Bytes {
        match self {
            Self::Onnx(file) => file.metadata(),
            Self::TorchScript(_) | Self::Export(_) => Bytes::new(),
        }
    }

    /// What the model's author has noted in it, by key.
    pub fn properties(&self) -> BTreeMap<String, String> {
        if let Self::Onnx(file) = self { file.properties() } else { BTreeMap::new() }
    }

    /// Whether the graph depends on the shapes.
    pub fn reads_shapes(&self) -> bool {
        !matches!(self, Self::Onnx(_))
    }

    /// With the bounds that the file itself has for what `shapes` leaves open.
    pub fn complete(&self, shapes: &Shapes) -> Result<Shapes> {
        if let Self::Export(export) = self { export.complete(shapes) } else { Ok(shapes.clone()) }
    }

    /// Real inputs that were saved with the model.
    pub fn example(&self) -> Option<Sample> {
        if let Self::Export(export) = self { export.example() } else { None }
    }

    /// An ONNX file with each node in the form of its opset, which is only fit to be shown.
    pub fn to_model_as_written(&self) -> Result<Option<Model>> {
        match self {
            Self::Onnx(file) => file.to_model_as_written().map(Some),
            Self::TorchScript(_) | Self::Export(_) => Ok(None),
        }
    }

    pub fn to_model(&self, shapes: &Shapes, warnings: &mut Vec<Warning>) -> Result<Model> {
        let model = match self {
            Self::Onnx(file) => file.to_model()?,
            Self::TorchScript(archive) => tidied(archive.to_model(shapes, warnings)?)?,
            Self::Export(export) => tidied(export.to_model(shapes, warnings)?)?,
        };
        onnx::require_writable(&model).map(|()| model)
    }
}

fn tidied(mut model: Model) -> Result<Model> {
    remove_dead(&mut model);
    require_well_formed(&model).map(|()| model)
}
