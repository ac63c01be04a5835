use std::os::unix::fs::symlink;
use std::path::Path;

use bytes::Bytes;
use prost::Message;

use super::*;
use crate::graph::text::{parse, print};
use crate::graph::{DType, Model, Tensor};
use crate::mapped::MappedFile;

fn message(text: &str) -> proto::Model {
    proto::Model::decode(encode_as_is(&parse(text).unwrap(), &mut |_| None).concat()).unwrap()
}

fn graph(model: &mut proto::Model) -> &mut proto::Graph {
    model.graph.as_mut().unwrap()
}

fn refusal(model: &proto::Model) -> String {
    read::model(model).unwrap_err().message
}

const CHAIN: &str = "input x: float32[2]; a = Relu(x); y = Neg(a); output y: float32[2]";

#[test]
fn control_flow_and_custom_operators_survive_a_round_trip() {
    let text = "opset 13; opset acme 2
        input \"x:0\": float32[batch, ?]; input flag: bool[]
        const bias = float32[] {0.5}
        a: float32[3], _ = acme::Warp(\"x:0\", _, bias) mode=\"fast\" rates=[0.5] sizes=[1, 2] value=int32[1] {7}
        y: float32[3] = If(flag) else_branch={ b = Neg(a); output b } then_branch={ c = Add(a, bias); output c }
        output y: float32[3]";
    assert_eq!(print(&read::model(&message(text)).unwrap()), print(&parse(text).unwrap()));
}

#[test]
fn every_element_type_survives_a_round_trip() {
    for &dtype in DType::ALL {
        let data = (1..=dtype.bytes_for(5).unwrap() as u8).collect();
        let tensor = match dtype {
            DType::String => Tensor::from_strings(vec![2], &[Bytes::from("é"), Bytes::new()]),
            _ => Tensor::new(dtype, vec![5], data),
        };
        assert_eq!(tensors::read(&tensors::write("t", tensor.as_ref().unwrap())).ok(), tensor, "{dtype}");
    }
}

#[test]
fn typed_fields_and_sparse_tensors_are_read() {
    let header =
        |dtype, count| proto::Tensor { data_type: dtype as i32, dims: vec![count], ..Default::default() };
    let halves = proto::Tensor { int32_data: vec![0x3c00, 0xc000], ..header(DType::F16, 2) };
    assert_eq!(tensors::read(&halves).unwrap(), Tensor::from_floats(DType::F16, vec![2], [1.0, -2.0]));
    let sparse = proto::SparseTensor {
        values: proto::Tensor { int32_data: vec![-7, 9], ..header(DType::I8, 2) },
        indices: proto::Tensor { int64_data: vec![1, 2], ..header(DType::I64, 2) },
        dims: vec![2, 2],
    };
    assert_eq!(
        tensors::read_sparse(&sparse, &crate::allowance::Allowance::new("", 4)).unwrap(),
        Tensor::from_ints(DType::I8, vec![2, 2], [0, -7, 9, 0])
    );
}

#[test]
fn an_initializer_that_is_listed_as_an_input_is_a_constant() {
    let mut model = message("input x: float32[1]; input w: float32[1]; y = Add(x, w); output y");
    model.ir_version = Some(3);
    graph(&mut model).initializer.push(tensors::write("w", &Tensor::from_floats(DType::F32, vec![1], [2.0])));
    let model = read::model(&model).unwrap();
    assert_eq!((model.ir_version, model.graph.inputs.len(), model.constants().len()), (4, 1, 1));
}

#[test]
fn nodes_are_sorted_and_cycles_refused() {
    let mut model = message(CHAIN);
    graph(&mut model).node.reverse();
    assert_eq!(print(&read::model(&model).unwrap()), print(&read::model(&message(CHAIN)).unwrap()));
    graph(&mut model).node[1].input[0] = "y".into();
    assert!(refusal(&model).contains("cycle"));
}

#[test]
fn malformed_models_are_refused_with_the_cause() {
    let spoilt = |spoil: fn(&mut proto::Model)| {
        let mut model = message("input x: float32[2]; const w = float32[2] {1}; y = Add(x, w); output y");
        spoil(&mut model);
        refusal(&model)
    };
    assert!(
        spoilt(|model| graph(model).node[0].input[1] = "v".into()).contains("`v`, which nothing defines")
    );
    assert!(spoilt(|model| graph(model).initializer[0].dims[0] = 3).contains("has 8 bytes of data"));
    assert!(spoilt(|model| graph(model).node[0].output[0] = "x".into()).contains("`x` is defined twice"));
    assert!(spoilt(|model| model.opset_import[0].version = 6).contains("has opset 6"));
}

#[test]
fn functions_are_inlined_with_the_attributes_of_each_call() {
    let mut model =
        message("input x: float32[2]; a = local::Leak(x) slope=0.5; y = local::Leak(a); output y");
    let mut body = message("input p: float32[2]; q = LeakyRelu(p) alpha=0.0; output q").graph.unwrap().node;
    body[0].attribute[0].ref_attr_name = "slope".into();
    let (domain, name, input, output) = ("local".into(), "Leak".into(), vec!["p".into()], vec!["q".into()]);
    model.functions.push(proto::Function { domain, name, input, output, node: body, ..Default::default() });
    let inlined = read::model(&model).unwrap();
    let leaks = inlined.graph.nodes.iter().filter(|node| node.op == crate::graph::Op::LeakyRelu);
    assert_eq!(leaks.map(|node| node.float("alpha")).collect::<Vec<_>>(), [Some(0.5), Some(0.01)]);

    let call = &mut model.functions[0].node[0];
    (call.domain, call.op_type) = ("local".into(), "Leak".into());
    assert!(refusal(&model).contains("recurse"));
}

/// Writes `model.onnx`, whose one weight is at `location`.
fn write_model(folder: &Path, location: &str) -> std::path::PathBuf {
    let model = parse("const w = uint8[4096] {7}; output y = w").unwrap();
    let file = encode_as_is(&model, &mut |_| Some(External { location: location.into(), offset: 4 }));
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join("model.onnx"), file.concat()).unwrap();
    folder.join("model.onnx")
}

fn open(path: &Path) -> Result<Model, String> {
    OnnxFile::open(MappedFile::open(path).unwrap())
        .and_then(|file| file.to_model())
        .map_err(|error| error.message)
}

#[test]
fn external_data_stays_inside_the_model_s_folder() {
    let root = tempfile::tempdir().unwrap();
    let (outside, folder) = (root.path().join("outside.bin"), root.path().join("export"));
    std::fs::write(&outside, [7; 4100]).unwrap();
    for location in ["../outside.bin", outside.to_str().unwrap()] {
        assert!(open(&write_model(&folder, location)).unwrap_err().contains("outside the model's folder"));
    }
    let model = write_model(&folder, "weights.bin");
    assert!(open(&model).unwrap_err().contains("`weights.bin`, which cannot be read"));
    symlink(&outside, folder.join("weights.bin")).unwrap();
    assert!(open(&model).unwrap_err().contains("outside the model's folder"));
    std::fs::rename(&outside, folder.join("weights.bin")).unwrap();
    assert_eq!(**open(&model).unwrap().constants()[0].1.data(), [7; 4096]);
    std::fs::write(folder.join("weights.bin"), [7; 4099]).unwrap();
    assert!(open(&model).unwrap_err().contains("has 4099 bytes, too few"));
}

#[test]
fn a_hugging_face_snapshot_of_links_opens() {
    let root = tempfile::tempdir().unwrap();
    let snapshot = root.path().join("snapshots/main");
    write_model(&root.path().join("blobs"), "model.onnx_data");
    std::fs::write(root.path().join("blobs/5f1e"), [7; 4100]).unwrap();
    std::fs::create_dir_all(&snapshot).unwrap();
    symlink("../../blobs/model.onnx", snapshot.join("model.onnx")).unwrap();
    symlink("../../blobs/5f1e", snapshot.join("model.onnx_data")).unwrap();
    assert_eq!(**open(&snapshot.join("model.onnx")).unwrap().constants()[0].1.data(), [7; 4096]);
}

#[test]
fn weights_are_never_copied() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, message("const w = float32[2048] {1}; output y = w").encode_to_vec()).unwrap();
    let file = OnnxFile::open(MappedFile::open(&path).unwrap()).unwrap();
    let written = encode_as_is(&file.to_model().unwrap(), &mut |_| None);
    let weight = written.0.iter().find(|piece| piece.len() == 8192).unwrap();
    assert!(file.files()[0].bytes.as_ptr_range().contains(&weight.whole().as_ptr()));
}

#[test]
fn weights_past_two_gigabytes_go_into_a_file_of_their_own() {
    // Zeroed memory that nothing reads is never really allocated.
    let weight = Tensor::new(DType::U8, vec![(1 << 30) + 1], vec![0; (1 << 30) + 1].into());
    let mut model = parse("const a = uint8[] {0}; const b = uint8[] {0}; y = Add(a, b); output y").unwrap();
    for id in model.graph.nodes[0].operands().collect::<Vec<_>>() {
        model.values[id].constant.clone_from(&weight);
    }
    let (file, data) = encode_files(&model, &Bytes::new(), "out.onnx.data").unwrap();
    let second = &proto::Model::decode(file.concat()).unwrap().graph.unwrap().initializer[1];
    let fields = ["location", "offset", "length"].map(|key| tensors::external_field(second, key).unwrap());
    assert_eq!(fields, ["out.onnx.data", "1073745920", "1073741825"]);
    assert_eq!(data.unwrap().stream().map(|piece| piece.len()).sum::<usize>(), 1_073_745_920 + 1_073_741_825);
}
