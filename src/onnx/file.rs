//! An ONNX file on disk, with its external data.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use prost::Message;

use super::{WEIGHT_BYTES, proto, read, tensors, write};
use crate::diagnostic::{Code, Error, Result};
use crate::graph::Model;
use crate::mapped::MappedFile;

/// A model that is mapped and split into messages, but not yet checked or turned into the IR.
pub struct OnnxFile {
    proto: proto::Model,
    /// The model, then its external data.
    files: Vec<MappedFile>,
    embedded_weights: Vec<Bytes>,
    external_tensors: Vec<Bytes>,
}

impl OnnxFile {
    pub fn open(file: MappedFile) -> Result<Self> {
        let mut proto = match proto::Model::decode(file.bytes.clone()) {
            Ok(proto) if proto.graph.is_some() => proto,
            Ok(_) => return Err(not_onnx(&file, "it holds no graph")),
            Err(cause) if cause.to_string().ends_with("recursion limit reached") => {
                return Err(write::too_deep());
            }
            Err(cause) => return Err(not_onnx(&file, &cause.to_string())),
        };
        let (mut files, mut embedded_weights, mut external_tensors) = (vec![file], vec![], vec![]);
        tensors::for_each(&mut proto, &mut |tensor| {
            if tensor.is_external {
                let data = external_data(tensor, &mut files)?;
                external_tensors.push(data.clone());
                tensors::load(tensor, data);
            } else {
                embedded_weights.extend(tensor.raw_data.clone().filter(|data| data.len() >= WEIGHT_BYTES));
            }
            Ok(())
        })?;

        Ok(Self { proto, files, embedded_weights, external_tensors })
    }

    pub fn files(&self) -> &[MappedFile] {
        &self.files
    }

    /// Every byte that the model consists of, cut so that each weight is a piece of its own.
    /// Hashing the pieces thus identifies both the model and its weights in one pass.
    pub fn pieces(&self) -> Vec<Bytes> {
        let mut pieces = self.files[0].cut_around(self.embedded_weights.clone());
        pieces.extend(self.external_tensors.iter().cloned());
        pieces
    }

    /// The producer, doc string and metadata properties, encoded for [`super::encode_files`].
    pub fn metadata(&self) -> Bytes {
        proto::Metadata::decode(self.files[0].bytes.clone()).unwrap_or_default().encode_to_vec().into()
    }

    /// Its `metadata_props`, such as the names of classes. One that is not text is left out.
    pub fn properties(&self) -> BTreeMap<String, String> {
        let metadata = proto::Metadata::decode(self.files[0].bytes.clone()).unwrap_or_default();
        let entries =
            metadata.metadata_props.into_iter().filter_map(|bytes| proto::Entry::decode(bytes).ok());
        entries.map(|entry| (entry.key, entry.value)).collect()
    }

    pub fn to_model(&self) -> Result<Model> {
        read::model(&self.proto)
    }

    /// With each node in the form of the file's opset, which is only fit to be shown.
    pub fn to_model_as_written(&self) -> Result<Model> {
        read::model_as_written(&self.proto)
    }
}

fn external_data(tensor: &proto::Tensor, files: &mut Vec<MappedFile>) -> Result<Bytes> {
    let location = tensors::external_field(tensor, "location").unwrap_or_default();
    let fault = |complaint: &str| {
        Error::refused(
            Code::UnreadableFile,
            format!("the data of `{}` is in `{location}`, which {complaint}", tensor.name),
        )
    };
    let path = beside(&files[0].path, location).ok_or_else(|| {
        fault("is outside the model's folder").hint("save the model again with its data beside it")
    })?;
    let index = files.iter().position(|file| file.path == path).unwrap_or(files.len());
    if index == files.len() {
        files.push(MappedFile::open(&path).map_err(|cause| {
            fault(&format!("cannot be read: {cause}")).hint(format!("it belongs at `{}`", path.display()))
        })?);
    }
    let number = |key| {
        let parsed = tensors::external_field(tensor, key).map(|text| text.trim().parse::<usize>());
        parsed.transpose().map_err(|_| fault(&format!("is given a malformed {key}")))
    };
    let start = number("offset")?.unwrap_or(0);
    let length = number("length")?.filter(|&length| length > 0).unwrap_or(tensors::byte_length(tensor)?);
    let bytes = &files[index].bytes;
    match start.checked_add(length).filter(|&end| end <= bytes.len()) {
        Some(end) => Ok(bytes.slice(start..end)),
        None => Err(fault(&format!("has {} bytes, too few for {length} at offset {start}", bytes.len()))
            .hint("the file may be cut short, or belong to another export")),
    }
}

/// Resolves a location in the model's folder. The file may be a symbolic link, as in a Hugging
/// Face cache, but only to that folder or to the one that the model's own link leads to.
fn beside(model: &Path, location: &str) -> Option<PathBuf> {
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if location.is_empty() || !Path::new(location).components().all(descends) {
        return None;
    }
    let (folder, real_model) =
        (std::path::absolute(model).ok()?.parent()?.to_owned(), model.canonicalize().ok()?);
    let real_folder = real_model.parent()?;
    let candidates = [folder.join(location), real_folder.join(location)];
    let path = candidates.iter().find(|path| path.exists()).unwrap_or(&candidates[0]);
    let Ok(target) = path.canonicalize() else { return Some(path.clone()) };
    (target.starts_with(folder.canonicalize().ok()?) || target.starts_with(real_folder)).then(|| path.clone())
}

/// Says what a file is instead, where its first bytes tell.
fn not_onnx(file: &MappedFile, cause: &str) -> Error {
    let bytes = file.bytes.trim_ascii_start();
    let has = |offset, magic: &[u8]| file.bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let (what, hint) = match () {
        () if file.bytes.is_empty() => ("it is empty", "export or download it again"),
        () if has(0, b"version https://git-lfs") => ("it is a Git LFS pointer", "run `git lfs pull`"),
        () if bytes.starts_with(b"<") => ("it is a web page", "download the raw file instead"),
        () if has(0, b"vtrt") || has(0, b"ptrt") || has(0, b"ftrt") => {
            ("it is a TensorRT engine", "convert the model that it was built from")
        }
        () if has(8, b"{\"") => ("it is a safetensors file, which has no graph", "export the model to ONNX"),
        () if has(4, b"TFL3") => ("it is a TensorFlow Lite model", "convert it with tf2onnx"),
        () if has(0, b"\x89HDF") => ("it is an HDF5 file, as Keras saves", "convert it with tf2onnx"),
        () if is_tensorflow(&file.bytes) => ("it is a TensorFlow model", "convert it with tf2onnx"),
        () if has(0, b"GGUF") => ("it is a GGUF file, which has no graph", "export the model to ONNX"),
        () if has(0, b"\x1f\x8b") || has(257, b"ustar") => ("it is a gzip or tar archive", "unpack it"),
        () => (cause, "it may be cut short or damaged, or in another format"),
    };
    Error::refused(
        Code::UnknownFormat,
        format!("`{}` is not an ONNX or PyTorch model: {what}", file.path.display()),
    )
    .hint(hint)
}

/// A GraphDef starts with a node and a SavedModel with its schema's version. Their inputs are Placeholders.
fn is_tensorflow(bytes: &[u8]) -> bool {
    const OPERATOR: &[u8] = b"\x12\x0bPlaceholder";
    (bytes.starts_with(b"\n") || bytes.starts_with(b"\x08\x01\x12"))
        && bytes.windows(OPERATOR.len()).any(|window| window == OPERATOR)
}
