//! Tells the other files that PyTorch writes from those with a graph. Their extensions say nothing.

/// What a file is, and how to get one that converts.
type Kind = (&'static str, &'static str);

const EXPORT: &str =
    "build the model in PyTorch, load the file, and save it with torch.export.export and torch.export.save";
const STATE_DICT: Kind =
    ("a state dict or checkpoint from torch.save, which has weights but no graph", EXPORT);
const PICKLED_MODULE: Kind = ("a pickled Python module from torch.save, which has no graph", EXPORT);

pub fn by_magic(bytes: &[u8]) -> Option<Kind> {
    const OLD_TORCH_SAVE: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46";
    if bytes.get(4..8) == Some(b"PTMF") {
        return Some(("a mobile flatbuffer", "save the scripted or traced module with its own save method"));
    }
    // The pickle comes before the weights.
    bytes.starts_with(OLD_TORCH_SAVE).then(|| saved(&bytes[..bytes.len().min(1 << 16)]))
}

pub fn is_export(has: impl Fn(&'static str) -> bool) -> bool {
    has("archive_format") || has("serialized_exported_program.json")
}

/// `None` for an export and for TorchScript, which a `.ptl` file for the lite interpreter also is.
pub fn by_records<'a>(record: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Kind> {
    let has = |name| record(name).is_some();
    match record("data.pkl") {
        _ if is_export(has) || has("model.json") || has("constants.pkl") => None,
        Some(pickle) => Some(saved(pickle)),
        None if has("model.weights.h5") => Some(("a Keras model", "convert it with tf2onnx")),
        None => Some((
            "a zip archive with no model of PyTorch's in it",
            "unpack it, and convert the model inside",
        )),
    }
}

fn saved(pickle: &[u8]) -> Kind {
    let is_module = pickle.windows(b"_parameters".len()).any(|window| window == b"_parameters");
    if is_module { PICKLED_MODULE } else { STATE_DICT }
}
