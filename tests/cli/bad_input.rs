//! Files that are no models, models past the limits, and options as people type them.

use serde_json::json;

use crate::support::{DENSE, Done, HASH, Project, fixture};
use crate::torchscript::{module, zipped};

/// Converts under a cap of 2 GB, and expects a refusal that leaves nothing behind.
#[track_caller]
fn refuses(bytes: impl AsRef<[u8]>, options: &str) -> Done {
    let project = Project::of(DENSE);
    project.write("model.onnx", bytes);
    // The allocator reserves addresses a gigabyte at a time, and those count here.
    let command = format!("ulimit -v 3000000; $KILN convert model.onnx -o out.onnx --no-cache {options}");
    let done = project.shell("sh", &command).exits(1);
    assert_eq!(project.files_in(""), ["model.onnx"]);
    done
}

/// A protobuf field that holds text or a message.
fn field(number: u32, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = vec![];
    prost::encoding::bytes::encode(number, &contents.as_ref().to_vec(), &mut encoded);
    encoded
}

fn onnx(text: &str) -> Vec<u8> {
    modelkiln::text_to_onnx(text).unwrap()
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let placeholder = field(1, [field(1, "x"), field(2, "Placeholder")].concat());
    for (bytes, what) in [
        (&b""[..], "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"\r\n<!DOCTYPE html><title>403</title>", "a web page"),
        (b"\x10\0\0\0\0\0\0\0{\"w\":{}}", "a safetensors file"),
        (b"ftrt\0\0\0\0", "a TensorRT engine"),
        (b"\x1c\0\0\0TFL3", "a TensorFlow Lite model"),
        (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (b"\x1f\x8b\x08\0", "a gzip or tar archive"),
        (&placeholder, "a TensorFlow model"),
        (&[&b"\x08\x01"[..], &field(2, field(2, &placeholder))].concat(), "a TensorFlow model"),
        (&zipped(&[("model.weights.h5", b"")]), "a Keras model"),
    ] {
        refuses(bytes, "").says(what).says("hint: ");
    }
    let project = Project::of(DENSE);
    project.write("saved_model.pb", placeholder);
    project.kiln("convert . -o out.onnx").exits(1).says("a TensorFlow SavedModel");
}

#[test]
fn a_real_engine_is_no_model() {
    let project = crate::engines::with_rtx(DENSE);
    project.convert(crate::engines::RTX);
    refuses(project.read("model.engine"), "").says("it is a TensorRT engine");
}

#[test]
fn a_model_that_is_cut_short_anywhere_is_refused() {
    let whole = onnx(HASH);
    (0..whole.len()).for_each(|length| drop(refuses(&whole[..length], "")));
    let whole = module("    return x");
    (0..whole.len()).step_by(7).for_each(|length| drop(refuses(&whole[..length], "--shapes x:1")));
}

/// ONNX has no checksum, so a flip may well give another valid model.
#[test]
fn a_flipped_bit_is_never_a_crash() {
    let project = Project::of(DENSE);
    for name in ["cases/if_squeeze_rank/model.onnx", "torchscript/traced.pt"] {
        let (whole, mut random, mut refused) =
            (std::fs::read(fixture(name)).unwrap(), fastrand::Rng::with_seed(1), 0);
        for _ in 0..100 {
            let mut flipped = whole.clone();
            flipped[random.usize(..whole.len())] ^= 1 << random.u8(..8);
            project.write("model.onnx", flipped);
            let done = project.kiln("convert model.onnx -o out.onnx --no-cache");
            let is_written = std::fs::remove_file(project.path("out.onnx")).is_ok();
            refused += usize::from(!is_written);
            done.exits(i32::from(!is_written));
        }
        assert!(refused > 0, "{name}");
    }
}

#[test]
fn external_data_that_is_missing_or_short_is_named() {
    let project = Project::of(DENSE);
    project.write("model.onnx", std::fs::read(fixture("cases/external_data/model.onnx")).unwrap());
    project.kiln("convert model.onnx -o out.onnx").exits(1).says("`weights.bin`, which cannot be read");
    project.write("weights.bin", "short");
    project.kiln("convert model.onnx -o out.onnx").exits(1).says("`weights.bin`, which has 5 bytes");
}

#[test]
fn onnx_past_the_limits_is_refused() {
    let nested = |depth| {
        let branch = |inner, level| {
            format!("v{level} = If(c) else_branch={{ output x }} then_branch={{ {inner} }}; output v{level}")
        };
        onnx(&format!("input c: bool[]; input x: float32[1]; {}", (0..depth).fold("output x".into(), branch)))
    };
    for depth in [31, 60] {
        refuses(nested(depth), "").says("nest more than 30 deep");
    }
    let project = Project::of(DENSE);
    project.write("model.onnx", nested(30));
    project.convert("-o out.onnx");

    let with_functions = |calls: fn(usize) -> [usize; 2]| {
        let call = |callee| field(7, [field(4, format!("F{callee}")), field(7, "local")].concat());
        let function = |n| {
            field(25, [field(1, format!("F{n}")), field(10, "local"), calls(n).map(call).concat()].concat())
        };
        [onnx("input x: float32[1]; y = local::F0(x); output y"), (0..50).flat_map(function).collect()]
            .concat()
    };
    refuses(with_functions(|n| [n; 2]), "").says("functions recurse");
    refuses(with_functions(|n| [n + 1; 2]), "").says("functions expand past the limit of 256 MiB");

    // No values of FLOAT32, no indices of INT64, and 2^27 elements.
    let sparse = |name| {
        let values = [&b"\x08\0\x10\x01"[..], &field(8, name)].concat();
        field(15, [field(1, values), field(2, b"\x08\0\x10\x07"), b"\x18\x80\x80\x80\x40".into()].concat())
    };
    refuses([onnx(DENSE), field(7, ["a", "b", "c"].map(sparse).concat())].concat(), "")
        .says("sparse tensors expand past the limit of 1024 MiB");
}

#[test]
fn archives_past_the_limits_are_refused() {
    let with_pickle = |pickle: &[u8]| {
        zipped(&[("version", b"10"), ("constants.pkl", b")."), ("data.pkl", pickle), ("data/0", &[0; 4])])
    };
    let mut bomb = with_pickle(&[b'N'; 12345]);
    let sizes: Vec<_> =
        (0..bomb.len()).filter(|&at| bomb[at..].starts_with(&12345u32.to_le_bytes())).collect();
    sizes.into_iter().for_each(|at| bomb[at + 3] = 0xf0);
    let broadcast = b"ctorch._utils\n_rebuild_tensor_v2\n((X\0\0\0\0ctorch\nFloatStorage\nX\x01\0\0\x000tQK\0J\0\0\0\x40\x85K\0\x85tR.";
    let in_a_loop = |line| module(&format!("    for i in range(1000000):\n      {line}\n    return x"));
    for (bytes, limit) in [
        (bomb, "compressed records expand past the limit of 512 MiB"),
        (with_pickle(&vec![b'N'; 17 << 20]), "past the limit of 16 MiB"),
        (with_pickle(&vec![b'N'; 3 << 20]), "past the limit of 2000000 items"),
        (with_pickle(broadcast), "strided tensors expand past the limit of 256 MiB"),
        (module(&format!("    return {}", "[".repeat(1000))), "more than 100 levels of nesting"),
        (module(&format!("{}    return x", "    x = (x, x)\n".repeat(30))), "more than 65536 tensors"),
        (in_a_loop("x = torch.relu(x)"), "unrolls to more than 500000 tensors"),
    ] {
        refuses(bytes, "--shapes x:1").says(limit);
    }
}

#[test]
fn what_doubles_without_end_meets_a_limit() {
    for (start, cause) in [("\"ab\"", "more than a million bytes"), ("[1]", "more than a million items")] {
        let doubling =
            format!("    s = {start}\n    for i in range(50):\n      s = torch.add(s, s)\n    return x");
        refuses(module(&doubling), "--shapes x:1").says(cause);
    }
}

#[test]
fn a_lack_of_memory_is_no_crash() {
    let hoarding = "    all = []\n    for i in range(100000):\n      _0 = torch.append(all, torch.mul([1], 1000000))\n    return x";
    refuses(module(hoarding), "--shapes x:1").says("`import` ran out of memory");
}

#[test]
fn options_work_as_people_type_them() {
    let project =
        Project::of("input x: float32[n, 3, h, w]; input k: float32[n]; y = Relu(x); output y; output k");
    std::fs::rename(project.path("model.onnx"), project.path("MON MODÈLE.ONNX")).unwrap();
    let line = "$KILN convert 'MON MODÈLE.ONNX' -o 'là bas/OUT.ONNX' --shapes 'x:1X3X8X8, k:1' --precision FP16 \
                --skip 'Legalize, fold' --for TensorRT-10.3 --int64 KEEP --timeout '1h 30min' --json";
    let report = project.shell("sh", line).exits(0).json();
    assert_eq!(report["outputs"][0]["shape"], json!([1, 3, 8, 8]));
    project.shell("sh", "$KILN inspect 'là bas/OUT.ONNX' --graph").exits(0).says("float16");
}

#[test]
fn names_cannot_drive_the_terminal() {
    let project =
        Project::of(&HASH.replace("token", "tok__n").replace("[n]", "[n__n]").replace("mixed", "mix__d"));
    let model = project.read("model.onnx");
    let escaped = |at: usize| if model[at..].starts_with(b"__") { 0x1b } else { model[at] };
    project.write("model.onnx", (0..model.len()).map(escaped).collect::<Vec<_>>());
    for command in [
        "inspect model.onnx --graph",
        "inspect model.onnx",
        "convert model.onnx -o out.engine",
        "convert model.onnx -o out.onnx --for tensorrt-8.5 --verify --explain",
    ] {
        let done = project.kiln(command).says("\\u{1b}");
        assert!(!done.stdout.contains('\x1b') && !done.stderr.contains('\x1b'), "{done:?}");
    }
}
