//! An archive of PyTorch's: a zip file of pickles, tensors' storages, and printed code or a graph.

mod kinds;
mod legacy;
mod pickle;
mod tensors;

use std::cell::{OnceCell, RefCell};
use std::io::{Cursor, Read};
use std::rc::Rc;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use zip::read::{ArchiveOffset, Config};
use zip::{CompressionMethod, ZipArchive};

pub use pickle::{Item, Pickle};
pub use tensors::{Saved, View, dtype};

use crate::allowance::Allowance;
use crate::diagnostic::{self, Error, Result};
use crate::graph::DType;
use crate::mapped::MappedFile;

const NEWEST_VERSION: u32 = 10;
/// PyTorch only compresses code, but a zip tool compresses weights too, which hardly shrink.
const MAX_INFLATED_BYTES: usize = 512 << 20;
const MAX_INFLATION: usize = 8;
/// For a pickle or a file of code, which take many times their size once they are parsed.
const MAX_PARSED_BYTES: usize = 16 << 20;
/// Strides of zero let a few bytes ask for any amount of memory.
const MAX_STRIDED_BYTES: usize = 256 << 20;
const MAX_EXAMPLES: usize = 1 << 16;

pub struct Archive {
    file: MappedFile,
    zip: RefCell<ZipArchive<Cursor<Bytes>>>,
    /// By their paths below the top folder, which is named after the file as it was first saved.
    records: FxHashMap<String, Record>,
    /// These hold for the archives inside this one too.
    inflated: Rc<Allowance>,
    strided: Rc<Allowance>,
}

enum Record {
    Stored(Bytes),
    /// Its position, and its contents once they have been needed.
    Compressed(usize, OnceCell<Bytes>),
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
        let not_a_model = |(what, hint): (&str, &str)| {
            Error::refused(
                diagnostic::Code::UnknownFormat,
                format!("`{}` is no model that kiln reads: it is {what}", file.path.display()),
            )
            .hint(hint)
        };
        if let Some(kind) = kinds::by_magic(&file.bytes) {
            return Err(not_a_model(kind));
        }
        let (zip, records) = list(&file.bytes).map_err(|cause| {
            not_a_model((
                &format!("a damaged zip archive ({cause})"),
                "it may be cut short; copy or save it again",
            ))
        })?;
        let stored = |name: &str| match records.get(name) {
            Some(Record::Stored(bytes)) => Some(&bytes[..]),
            record => record.map(|_| &[][..]),
        };
        if let Some(kind) = kinds::by_records(stored) {
            return Err(not_a_model(kind));
        }
        let room = MAX_INFLATION * file.bytes.len();
        let inflated = Allowance::new("its compressed records", MAX_INFLATED_BYTES + room);
        let strided = Allowance::new("its strided tensors", MAX_STRIDED_BYTES + room);
        Ok(Self { file, zip: zip.into(), records, inflated: inflated.into(), strided: strided.into() })
    }

    /// Whether it is from `torch.export`.
    pub fn is_export(&self) -> bool {
        kinds::is_export(|name| self.has(name))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.records.contains_key(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.records.keys().map(String::as_str)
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
            Ok(version) => Err(Error::refused(
                diagnostic::Code::UnsupportedVersion,
                format!("the archive has version {version}; kiln reads up to {NEWEST_VERSION}"),
            )),
            Err(_) => Err(malformed("its version is not a number".into())),
        }
    }

    pub(super) fn require_little_endian(&self) -> Result<()> {
        if self.record("byteorder").is_ok_and(|order| order.starts_with(b"big")) {
            return Err(Error::refused(diagnostic::Code::UnsupportedVersion, "the archive is big-endian")
                .hint("load and save it on a little-endian machine"));
        }
        Ok(())
    }

    pub(super) fn program(&self) -> Result<Program> {
        self.require_little_endian()?;
        if self.records.contains_key("model.json") {
            return legacy::read(self).map_err(malformed);
        }
        let mut pickle = Pickle::default();
        let mut read = |name| self.read_pickle(name, &mut pickle);
        let (root, constants) = (read("data").map_err(malformed)?, read("constants").map_err(malformed)?);
        Ok(Program { pickle, root, constants })
    }

    /// What `torch.save` has written into a record, and its root.
    pub(super) fn saved_object(&self, name: &str) -> Result<(Pickle, usize), String> {
        let bytes = self.record(name)?;
        let (zip, records) = list(&bytes).map_err(|cause| format!("`{name}`: {cause}"))?;
        let (inflated, strided) = (self.inflated.clone(), self.strided.clone());
        let inner = Self { file: MappedFile::in_memory(bytes), zip: zip.into(), records, inflated, strided };
        let mut pickle = Pickle::default();
        let root = inner.read_pickle("data", &mut pickle).map_err(|cause| format!("`{name}`: {cause}"))?;
        Ok((pickle, root))
    }

    /// With its tensors, whose storages are in a folder of its name.
    fn read_pickle(&self, name: &str, pickle: &mut Pickle) -> Result<usize, String> {
        let start = pickle.items.len();
        let root = pickle.read(&self.text(&format!("{name}.pkl"))?)?;
        tensors::resolve(pickle, start, &|view| {
            self.load(view, &self.record(&format!("{name}/{}", view.key))?)
        })?;
        Ok(root)
    }

    pub(super) fn load(&self, view: &View, storage: &Bytes) -> Result<Saved, String> {
        view.load(storage, &self.strided)
    }

    /// `forward`'s arguments when it was traced. Empty if the archive does not have them.
    pub(super) fn examples(&self) -> Vec<Example> {
        let mut pickle = Pickle::default();
        let root = self.text("traced_inputs.pkl").and_then(|bytes| pickle.read(&bytes));
        let Ok(Example::Entries(methods)) = root.map(|root| example(&pickle, root, 0, &mut 0)) else {
            return vec![];
        };
        match methods.into_iter().find(|(name, _)| name == "forward") {
            Some((_, Example::Items(arguments))) => arguments,
            _ => vec![],
        }
    }

    /// A record that is going to be parsed.
    pub(super) fn text(&self, name: &str) -> Result<Bytes, String> {
        self.record_up_to(name, MAX_PARSED_BYTES)
    }

    pub(super) fn record_up_to(&self, name: &str, limit: usize) -> Result<Bytes, String> {
        Some(self.record(name)?)
            .filter(|bytes| bytes.len() <= limit)
            .ok_or_else(|| format!("`{name}` is past the limit of {} MiB", limit >> 20))
    }

    pub(super) fn record(&self, name: &str) -> Result<Bytes, String> {
        match self.records.get(name).ok_or_else(|| format!("it has no `{name}`"))? {
            Record::Stored(bytes) => Ok(bytes.clone()),
            Record::Compressed(_, contents) if let Some(bytes) = contents.get() => Ok(bytes.clone()),
            Record::Compressed(index, contents) => {
                let bytes = self.inflate(*index).map_err(|cause| format!("{cause}, at `{name}`"))?;
                Ok(contents.get_or_init(|| bytes).clone())
            }
        }
    }

    fn inflate(&self, index: usize) -> Result<Bytes, String> {
        let mut zip = self.zip.borrow_mut();
        let record = zip.by_index(index).map_err(|cause| cause.to_string())?;
        let size = record.size();
        self.inflated.spend(size as usize)?;
        let mut bytes = Vec::with_capacity(size as usize);
        // Reading to the end is what checks the checksum.
        record.take(size + 1).read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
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
    Error::refused(diagnostic::Code::MalformedModel, format!("the TorchScript archive is malformed: {cause}"))
}

type Listing = (ZipArchive<Cursor<Bytes>>, FxHashMap<String, Record>);

fn list(bytes: &Bytes) -> zip::result::ZipResult<Listing> {
    // PyTorch always writes ZIP64's end records. For some lengths of names, they mislead the search for an offset.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let (mut zip, mut records) =
        (ZipArchive::with_config(config, Cursor::new(bytes.clone()))?, FxHashMap::default());
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index)?;
        let path = String::from_utf8_lossy(entry.name_raw());
        let start = entry.data_start().filter(|_| entry.compression() == CompressionMethod::Stored);
        let data = start.and_then(|start| bytes.get(start as usize..)?.get(..entry.size() as usize));
        let record = data
            .map_or(Record::Compressed(index, OnceCell::new()), |data| Record::Stored(bytes.slice_ref(data)));
        records.insert(path.split_once('/').map_or(&*path, |(_, name)| name).to_owned(), record);
    }
    Ok((zip, records))
}

fn example(pickle: &Pickle, id: usize, depth: usize, count: &mut usize) -> Example {
    const MAX_DEPTH: usize = 6;
    *count += 1;
    let is_too_much = depth > MAX_DEPTH || *count > MAX_EXAMPLES;
    let mut inner = |&id: &usize| example(pickle, id, depth + 1, count);
    match pickle.untagged(id) {
        _ if is_too_much => Example::Other,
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
