//! What fuzzing has found, each in its smallest form.

use super::*;

fn graph(text: &str) -> Result<()> {
    onnx(&crate::text_to_onnx(text).unwrap())
}

fn forward(result: &str) -> Result<()> {
    code(
        format!("class M(Module):\n  def forward(self, x, s, a, b, i, k, f):\n    return {result}\n")
            .as_bytes(),
    )
}

#[track_caller]
fn assert_refused(outcome: Result<()>, cause: &str) {
    let message = outcome.unwrap_err().message;
    assert!(message.contains(cause), "{message}");
}

/// Otherwise a target would only ever try its first error.
#[test]
fn each_target_can_succeed() {
    graph("input x: float32[2]; y = Relu(x); output y").unwrap();
    pickle(b"c__torch__\nM\n)\x81}X\x06\0\0\0weightK\x07sb.").unwrap();
    forward("torch.relu(x)").unwrap();
    let archive =
        std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/exports/2.16/branch.pt2")).unwrap();
    let mut archive = zip::ZipArchive::new(archive).unwrap();
    export(
        std::io::read_to_string(archive.by_name("archive/models/model.json").unwrap()).unwrap().as_bytes(),
    )
    .unwrap();
    shapes("min x:1x4x2\nmax x:3x4x2\ndim n=1:3:3\nrange ids:0=0..9").unwrap();
}

#[test]
fn more_outputs_than_the_operator_has() {
    assert_refused(
        graph("input x: float32[2]; y, z = Cast(x) to=1; output z"),
        "has 2 outputs, but the operator gives 1",
    );
}

#[test]
fn windows_of_impossible_sizes() {
    let pool =
        "input x: float32[1, 1, 2]; y = MaxPool(x) ceil_mode=1 kernel_shape=[-9223372036854775808]; output y";
    assert_refused(graph(pool), "cannot have -9223372036854775808 in its `kernel_shape`");
    assert_refused(
        forward("torch.im2col(x, [3, 3], [4611686018427387904, 1], [0, 0], [1, 1])"),
        "`dilation` cannot be",
    );
}

#[test]
fn formulas_on_what_is_no_float() {
    for dtype in ["int4", "string"] {
        assert_refused(graph(&format!("opset 24; input x: {dtype}[2]; y = Swish(x); output y")), "Swish");
    }
}

#[test]
fn attention_with_countless_heads() {
    let inputs = "input q: float32[1, 4611686018427387904, 2, 8]; input k: float32[1, 2, 2, 8]";
    assert_refused(graph(&format!("opset 24; {inputs}; y = Attention(q, k, k); output y")), "Attention");
}

#[test]
fn a_constant_resized_to_nothing_by_way_of_a_huge_axis() {
    let constants = "const x = float32[1, 1, 4, 4] {1}; const scales = float32[4] {1, 1, 2147483648, 0}";
    graph(&format!("opset 13; {constants}; y = Resize(x, _, scales); output y")).unwrap();
}

#[test]
fn an_empty_tensor_with_a_huge_axis() {
    assert_refused(
        forward("torch.zero_(torch.new_empty(a, [4611686018427387904, 0]))"),
        "does not fit INT32",
    );
}

#[test]
fn indices_of_another_rank_than_their_data() {
    let constants = "const x = float32[2, 2] {1}; const i = int64[] {1}";
    graph(&format!("{constants}; y = GatherElements(x, i) axis=1; output y")).unwrap();
}

#[test]
fn a_slice_with_countless_starts() {
    graph("input x: float32[2, 2]; input starts: int32[4294967296]; y = Slice(x, starts, starts); output y")
        .unwrap();
}
