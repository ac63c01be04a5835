//! TorchScript: refusals, the cache and diagnostics. `tests/python/test_torchscript.py` has the values.

use std::io::Write;

use crate::support::{DENSE, Done, Project, fixture, misses};

fn with_archive(bytes: impl AsRef<[u8]>) -> Project {
    let project = Project::of(DENSE);
    project.write("model.pt", bytes);
    project
}

fn recorded(name: &str) -> Vec<u8> {
    std::fs::read(fixture(&format!("torchscript/{name}.pt"))).unwrap()
}

fn convert(bytes: impl AsRef<[u8]>, options: &str) -> Done {
    with_archive(bytes).kiln(&format!("convert model.pt -o out.onnx {options}"))
}

pub fn zipped(records: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(vec![]));
    for (name, contents) in records {
        archive.start_file(format!("model/{name}"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A module without attributes, whose `forward(self, x)` has this body.
pub fn module(body: &str) -> Vec<u8> {
    let code = format!("class M(Module):\n  def forward(self, x: Tensor):\n{body}\n");
    zipped(&[
        ("version", b"10"),
        ("constants.pkl", b")."),
        ("data.pkl", b"c__torch__\nM\n)\x81}b."),
        ("code/__torch__.py", code.as_bytes()),
    ])
}

#[test]
fn other_files_of_pytorch_s_are_named_for_what_they_are() {
    for (bytes, what, remedy) in [
        (recorded("refused/state_dict"), "a state dict", "torch.export.save"),
        (recorded("refused/old_state_dict"), "a state dict", "torch.export.save"),
        (recorded("refused/module"), "a pickled Python module", "torch.export.save"),
        (zipped(&[("archive_format", b"pt2")]), "has no graph", "torch.export.save"),
        (b"\x20\0\0\0PTMF".into(), "a mobile flatbuffer", "its own save method"),
        (recorded("traced")[..500].into(), "a damaged zip archive", "cut short"),
    ] {
        convert(bytes, "").exits(1).says(what).says(remedy);
    }
}

#[test]
fn all_unsupported_operators_are_listed_with_their_modules() {
    convert(recorded("refused/unsupported"), "")
        .exits(1)
        .says("\n  aten::digamma, in `3`\n  aten::lgamma, in `0`, `2`\n");
}

#[test]
fn what_would_be_wrong_is_refused() {
    for (name, cause) in [
        ("training", "call eval() before saving"),
        ("ambiguous", "may share memory"),
        ("raises", "raises an exception in `0`: AssertionError: takes images"),
    ] {
        convert(recorded(&format!("refused/{name}")), "--shapes *:2x2").exits(1).says(cause);
    }
    let last_chunk = module("    return (torch.chunk(x, 4))[-1]");
    convert(&last_chunk, "--min-shapes x:8 --max-shapes x:16").exits(1).says("whose length varies");
    convert(&last_chunk, "--min-shapes x:10 --max-shapes x:16").exits(0);
    // At a size of 1 the transpose is contiguous, and the write reaches `x`.
    let write = module("    y = torch.relu_(torch.contiguous(torch.t(x)))\n    return x");
    convert(&write, "--min-shapes x:1x3 --max-shapes x:4x3").exits(1).says("may share memory");
    convert(&write, "--min-shapes x:2x3 --max-shapes x:4x3").exits(0);
    let rows = "    rows = []\n    for i in range(torch.size(x, 0)):\n      _0 = torch.append(rows, torch.select(x, 0, i))\n    _1 = torch.relu_(x)\n    return torch.stack(rows)";
    convert(module(rows), "--min-shapes x:2x3 --max-shapes x:4x3").exits(1).says("may share memory");
    convert(module("    return torch.max_pool1d(x, [2])"), "--shapes x:1x1x4 --dtype x=int64")
        .exits(1)
        .says("int64, which ONNX's MaxPool does not take");
    convert(module("    return torch.squeeze(x)"), "--min-shapes x:1 --max-shapes x:4")
        .exits(1)
        .says("1 for some inputs only");
}

#[test]
fn code_that_never_ends_is_refused() {
    convert(module("    while True:\n      pass\n    return x"), "--shapes x:1")
        .exits(1)
        .says("runs for more than");
    convert(module("    return (self).forward(x, )"), "--shapes x:1").exits(1).says("nest more than");
}

#[test]
fn a_missing_shape_or_an_unknown_input_prints_what_to_type() {
    convert(recorded("refused/raises"), "").exits(1).says("add --shapes input:SHAPE");
    convert(recorded("traced"), "--dtype id=int32").exits(1).says("the inputs are `ids`, `pair.0`, `pair.1`");
}

#[test]
fn a_size_other_than_the_traced_one_is_a_warning() {
    convert(recorded("traced"), "--dim ids_0=1:3:9").exits(0).says("`ids` was traced as 3");
}

#[test]
fn a_diagnostic_names_the_module() {
    let options = "--for tensorrt-8.5 --shapes input:1x4x17x2";
    convert(std::fs::read(fixture("torchscript/torch1.7_cuda/model.pt")).unwrap(), options)
        .exits(1)
        .says("`index_select/Gather`");
    let project = with_archive(std::fs::read(fixture("torchscript/torch1.7_cuda/model.pt")).unwrap());
    project
        .kiln("inspect model.pt --shapes input:1x4x18x2 --graph")
        .exits(0)
        .says("stem.1/batch_norm/BatchNormalization");
}

#[test]
fn the_import_is_keyed_by_types_and_shapes() {
    let project = with_archive(recorded("traced"));
    let run =
        |options| project.kiln(&format!("convert model.pt -o out.onnx --json {options}")).exits(0).json();
    assert_eq!(run("")["inputs"][0]["dtype"], "int64");
    assert_eq!(misses(&run("")), "");
    assert_eq!(run("--dtype ids=int32")["inputs"][0]["dtype"], "int32");
    assert_eq!(run("--shapes ids:5")["inputs"][0]["shape"][0], 5);
}
