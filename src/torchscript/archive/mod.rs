//! A TorchScript archive: a zip file of pickles, tensors' storages and printed code.

mod code;
mod kinds;
mod legacy;
mod pickle;
mod tensors;

use std::cell::RefCell;
use std::io::{Cursor, Read};

use bytes::Bytes;
use rustc_hash::FxHashMap;
use zip::{CompressionMethod, ZipArchive};

pub use code::Code;
pub use pickle::{Item, Pickle};
pub use tensors::{Saved, dtype};

use crate::diagnostic::{Error, Result};
use crate::graph::DType;
use crate::mapped::MappedFile;

const NEWEST_VERSION: u32 = 10;
/// For a compressed record. PyTorch only compresses code, but a zip tool compresses weights too.
const MOST_INFLATED_BYTES: u64 = 1 << 30;

pub struct Archive {
    file: MappedFile,
    zip: RefCell<ZipArchive<Cursor<Bytes>>>,
    /// By their paths below the top folder, which is named after the file as it was first saved.
    records: FxHashMap<String, Record>,
}

enum Record {
    Stored(Bytes),
    Compressed(usize),
}

/// The root module, and the tuple that code knows as `CONSTANTS`.
pub struct Program {
    pub pickle: Pickle,
    pub root: usize,
    pub constants: usize,
}

/// An argument that a module was traced with.
pub enum Example {
    Tensor(DType, Vec<usize>),
    Items(Vec<Example>),
    Entries(Vec<(String, Example)>),
    Other,
}

impl Archive {
    /// Whether a file is from PyTorch, even if it is none that kiln can convert.
    pub fn claims(bytes: &[u8]) -> bool {
        bytes.starts_with(b"PK\x03\x04") || kinds::by_magic(bytes).is_some()
    }

    pub fn open(file: MappedFile) -> Result<Self> {
        let not_torchscript = |(what, hint): (&str, &str)| {
            Error::refused(format!("`{}` is not TorchScript: it is {what}", file.path.display())).hint(hint)
        };
        if let Some(kind) = kinds::by_magic(&file.bytes) {
            return Err(not_torchscript(kind));
        }
        let (zip, records) = list(&file.bytes).map_err(|cause| {
            not_torchscript((
                &format!("a damaged zip archive ({cause})"),
                "it may be cut short; copy or save it again",
            ))
        })?;
        let stored = |name: &str| match records.get(name) {
            Some(Record::Stored(bytes)) => Some(&bytes[..]),
            record => record.map(|_| &[][..]),
        };
        if let Some(kind) = kinds::by_records(stored) {
            return Err(not_torchscript(kind));
        }
        Ok(Self { file, zip: zip.into(), records })
    }

    pub fn files(&self) -> &[MappedFile] {
        std::slice::from_ref(&self.file)
    }

    /// The whole file, cut so that each record of at least `least` bytes is a piece of its own.
    pub fn pieces(&self, least: usize) -> Vec<Bytes> {
        let large = self.records.values().filter_map(|record| match record {
            Record::Stored(bytes) if bytes.len() >= least => Some(bytes.clone()),
            _ => None,
        });
        self.file.cut_around(large.collect())
    }

    /// Decides what some operators mean.
    pub(super) fn version(&self) -> Result<u32> {
        let text = self.record(".data/version").or_else(|_| self.record("version")).map_err(malformed)?;
        match String::from_utf8_lossy(&text).trim().parse() {
            Ok(version @ ..=NEWEST_VERSION) => Ok(version),
            Ok(version) => Err(Error::refused(format!(
                "the archive has version {version}; kiln reads up to {NEWEST_VERSION}"
            ))),
            Err(_) => Err(malformed("its version is not a number".into())),
        }
    }

    pub(super) fn program(&self) -> Result<Program> {
        if self.record("byteorder").is_ok_and(|order| order.starts_with(b"big")) {
            return Err(Error::refused("the archive is big-endian")
                .hint("load and save it on a little-endian machine"));
        }
        if self.records.contains_key("model.json") {
            return legacy::read(self).map_err(malformed);
        }
        let mut pickle = Pickle::default();
        let mut read = |name: &str| {
            let start = pickle.items.len();
            let root = pickle.read(&self.record(&format!("{name}.pkl"))?)?;
            tensors::resolve(&mut pickle, start, &|key| self.record(&format!("{name}/{key}")))?;
            Ok(root)
        };
        let (root, constants) = (read("data").map_err(malformed)?, read("constants").map_err(malformed)?);
        Ok(Program { pickle, root, constants })
    }

    /// `forward`'s arguments when it was traced. Empty if the archive does not have them.
    pub(super) fn examples(&self) -> Vec<Example> {
        let mut pickle = Pickle::default();
        let root = self.record("traced_inputs.pkl").and_then(|bytes| pickle.read(&bytes));
        let Ok(Example::Entries(methods)) = root.map(|root| example(&pickle, root, 0)) else { return vec![] };
        match methods.into_iter().find(|(name, _)| name == "forward") {
            Some((_, Example::Items(arguments))) => arguments,
            _ => vec![],
        }
    }

    fn record(&self, name: &str) -> Result<Bytes, String> {
        let index = match self.records.get(name).ok_or_else(|| format!("it has no `{name}`"))? {
            Record::Stored(bytes) => return Ok(bytes.clone()),
            Record::Compressed(index) => *index,
        };
        let (mut zip, mut bytes) = (self.zip.borrow_mut(), vec![]);
        let record = zip.by_index(index).map_err(|cause| format!("`{name}`: {cause}"))?;
        if record.size() > MOST_INFLATED_BYTES {
            return Err(format!(
                "`{name}` is compressed, and would take more than {MOST_INFLATED_BYTES} bytes"
            ));
        }
        let size = record.size();
        record.take(size + 1).read_to_end(&mut bytes).map_err(|cause| format!("`{name}`: {cause}"))?;
        Ok(bytes.into())
    }
}

impl Program {
    pub fn root_class(&self) -> Result<String> {
        match &self.pickle.items[self.root] {
            Item::Call { callee, .. } => Ok(callee.clone()),
            _ => Err(malformed("its data is not a module".into())),
        }
    }
}

pub(super) fn malformed(cause: String) -> Error {
    Error::refused(format!("the TorchScript archive is malformed: {cause}"))
}

type Listing = (ZipArchive<Cursor<Bytes>>, FxHashMap<String, Record>);

fn list(bytes: &Bytes) -> zip::result::ZipResult<Listing> {
    let (mut zip, mut records) = (ZipArchive::new(Cursor::new(bytes.clone()))?, FxHashMap::default());
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index)?;
        let path = String::from_utf8_lossy(entry.name_raw());
        let start = entry.data_start().filter(|_| entry.compression() == CompressionMethod::Stored);
        let data = start.and_then(|start| bytes.get(start as usize..)?.get(..entry.size() as usize));
        let record = data.map_or(Record::Compressed(index), |data| Record::Stored(bytes.slice_ref(data)));
        records.insert(path.split_once('/').map_or(&*path, |(_, name)| name).to_owned(), record);
    }
    Ok((zip, records))
}

fn example(pickle: &Pickle, id: usize, depth: usize) -> Example {
    const MOST_DEPTH: usize = 6;
    let inner = |&id: &usize| example(pickle, id, depth + 1);
    match pickle.untagged(id) {
        _ if depth > MOST_DEPTH => Example::Other,
        Item::List(items) | Item::Tuple(items) => Example::Items(items.iter().map(inner).collect()),
        Item::Dict(entries) => Example::Entries(
            entries
                .iter()
                .filter_map(|(key, value)| Some((pickle.text(*key)?.into(), inner(value))))
                .collect(),
        ),
        _ => tensors::describe(pickle, id)
            .map_or(Example::Other, |view| Example::Tensor(view.dtype, view.shape)),
    }
}
