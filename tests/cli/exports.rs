//! Archives of `torch.export`: profiles, refusals and the cache. `tests/python/test_exports.py` has the values.

use std::io::Read;

use crate::engines::with_rtx;
use crate::support::{DENSE, Done, Project, fixture, misses};
use crate::torchscript::zipped;

fn recorded(name: &str) -> Vec<u8> {
    std::fs::read(fixture(&format!("exports/{name}.pt2"))).unwrap()
}

/// With a piece of text replaced in the records whose names end like `record`.
fn edited(name: &str, record: &str, old: &str, new: &str) -> Vec<u8> {
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(recorded(name))).unwrap();
    let mut records = vec![];
    for index in 0..archive.len() {
        let (mut entry, mut contents) = (archive.by_index(index).unwrap(), vec![]);
        entry.read_to_end(&mut contents).unwrap();
        let path = String::from_utf8_lossy(entry.name_raw()).split_once('/').unwrap().1.to_owned();
        if path.ends_with(record) {
            let text = String::from_utf8(contents).unwrap();
            assert!(text.contains(old), "{text}");
            contents = text.replace(old, new).into();
        }
        records.push((path, contents));
    }
    zipped(&records.iter().map(|(path, contents)| (&path[..], &contents[..])).collect::<Vec<_>>())
}

fn convert(bytes: impl AsRef<[u8]>, options: &str) -> Done {
    let project = Project::of(DENSE);
    project.write("model.pt2", bytes);
    project.kiln(&format!("convert model.pt2 -o out.onnx {options}"))
}

#[test]
fn bounded_ranges_are_the_default_profile_and_part_of_the_key() {
    let project = with_rtx(DENSE);
    let build = |bytes| {
        project.write("model.pt2", bytes);
        let report =
            project.kiln("convert model.pt2 -o out.engine --target tensorrt-rtx --json").exits(0).json();
        (misses(&report), project.json("out.engine.json")["profiles"][0].to_string())
    };
    let (_, profile) = build(recorded("2.16/layers"));
    assert!(["[2,4,4]", "[3,5,4]", "[6,9,4]"].iter().all(|shape| profile.contains(shape)), "{profile}");
    assert_eq!(build(recorded("2.16/layers")).0, "");
    let (_, profile) = build(edited("2.16/layers", "model.json", r#""max_val": 9"#, r#""max_val": 8"#));
    assert!(profile.contains("[6,8,4]"), "{profile}");
}

#[test]
fn a_profile_stays_in_the_recorded_ranges() {
    for release in ["2.4", "2.16"] {
        let layers = recorded(&format!("{release}/layers"));
        convert(&layers, "--shapes x:7x5x4").exits(1).says("be 7, but it was exported for 2 to 6");
        convert(&layers, "--shapes x:2x3x4").exits(1).says("be 3, but it was exported for 4 to 9");
        convert(&layers, "--shapes x:1x4x4").exits(0).says("torch.export assumes that it never is");
    }
}

#[test]
fn a_profile_keeps_the_guards_at_every_size() {
    let within = |min: u8, max: u8| {
        let sizes = |rows: u8| format!("x:{rows},longer:{}", 2 * rows);
        convert(recorded("2.16/baked"), &format!("--min-shapes {} --max-shapes {}", sizes(min), sizes(max)))
    };
    within(5, 7).exits(0);
    within(5, 8).exits(1).says("is 8").says("% 4) != 0");
    within(5, 9).exits(1).says("is 8");
    convert(recorded("2.16/baked"), "").exits(0).says("only holds where its guards do");
    convert(recorded("2.16/assumed"), "").exits(0).says("which depends on the data");
}

#[test]
fn a_derived_size_is_one_that_its_formula_gives() {
    convert(recorded("2.16/derived"), "").exits(0);
    convert(recorded("2.16/derived"), "--shapes input1:10x1").exits(0);
    convert(recorded("2.16/derived"), "--shapes input1:7x1").exits(1).says("cannot be 7");
}

#[test]
fn a_change_that_no_run_keeps_is_a_warning() {
    for name in ["2.16/counter", "2.16/counter_decomposed"] {
        convert(recorded(name), "").exits(0).says("changes `calls` in place").says("changes `x` in place");
    }
}

#[test]
fn what_would_be_wrong_is_refused() {
    for name in ["2.8/fake", "2.16/fake", "2.16/meta"] {
        convert(recorded(name), "").exits(1).says("fake or meta tensors");
    }
    convert(recorded("2.16/training"), "").exits(1).says("call eval()");
}

#[test]
fn a_damaged_or_foreign_archive_is_refused_with_its_cause() {
    for (record, old, new, cause) in [
        ("model.json", r#""major": 8"#, r#""major": 9"#, "has schema 9"),
        ("model.json", "aten.sigmoid.default", "aten.lgamma.default", "aten::lgamma, in `forward`"),
        (
            "model.json",
            "aten.linear.default",
            "aten.linear.other",
            "the overload `other`, in `first`, `tied`",
        ),
        ("model.json", "aten.sigmoid.default", "aten.isnan.default", "of bool, where the export has float32"),
        ("model.json", r#"{"as_ints": [1]}"#, r#"{"as_ints": [2]}"#, "where the export has"),
        ("model.json", r#""as_float""#, r#""as_code""#, "unknown variant `as_code`"),
        ("weights_config.json", r#""use_pickle": false"#, r#""use_pickle": true"#, "a pickled object"),
        ("weights_config.json", "weight_0", "../../../etc/passwd", "is missing"),
        (
            "weights_config.json",
            r#""storage_offset": {"as_int": 0}"#,
            r#""storage_offset": {"as_int": 9}"#,
            "does not fit",
        ),
    ] {
        convert(edited("2.16/layers", record, old, new), "").exits(1).says(cause);
    }
}

/// `torch.export.save(program, "resnet18.pt2")` writes such a file.
#[test]
fn an_archive_opens_whose_first_entry_is_as_long_as_zip64_s_end_records() {
    const END_RECORDS: usize = 76;
    const ENTRY_WITHOUT_NAME: usize = 46;
    const END: usize = 22;
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(recorded("2.16/layers"))).unwrap();
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(vec![]));
    let name = format!("{:x<1$}", "layers/", END_RECORDS - ENTRY_WITHOUT_NAME);
    writer.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    (0..archive.len()).for_each(|index| writer.raw_copy_file(archive.by_index_raw(index).unwrap()).unwrap());
    let mut bytes = writer.finish().unwrap().into_inner();
    let end = bytes.len() - END;
    bytes.splice(end..end, [0; END_RECORDS]);
    convert(bytes, "").exits(0);
}
