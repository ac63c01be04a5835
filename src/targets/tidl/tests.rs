use super::chips::{Chip, Sdk, ToolsVersion};
use super::*;
use crate::profile::testing::model_from;

fn on(soc: &str) -> TidlOptions {
    TidlOptions { soc: Some(soc.into()), ..TidlOptions::default() }
}

fn predict(options: &TidlOptions, nodes: &str) -> Partition {
    let head = "input x: float32[1, 4, 8, 8]; const w = float32[4, 4, 1, 1] {1, 2}";
    Partition::of(&model_from(&format!("{head}; {nodes}; output y")), options, None).unwrap()
}

#[test]
fn a_node_on_arm_splits_the_model_even_beside_a_skip_connection() {
    let partition = predict(&on("am68a"), "a = Conv(x, w); b = Softplus(a); c = Conv(b, w); y = Add(a, c)");
    assert_eq!(partition.counts.to_string(), "3 of 4 nodes (75.0%) on the C7x, in 2 subgraphs");
    assert_eq!(partition.reasons(), ["Softplus: the accelerator has no such layer (`b`)"]);
    assert_eq!((partition.multiply_accumulates, partition.offloaded_multiply_accumulates), (2048, 2048));
}

#[test]
fn limits_depend_on_the_chip_and_the_tools() {
    let offloaded = |options: &TidlOptions, nodes| predict(options, nodes).counts.offloaded_nodes;
    assert_eq!(["am68a", "am62a"].map(|soc| offloaded(&on(soc), "y = Sigmoid(x)")), [1, 0]);
    assert_eq!(offloaded(&on("am68a"), "const d = float32[4, 1, 1, 1] {1}; y = Conv(x, d) group=4"), 1);
    let recent = TidlOptions { sdk: Some("11.2".into()), ..on("am68a") };
    assert_eq!([&on("am68a"), &recent].map(|options| offloaded(options, "y = Min(x, x)")), [0, 1]);
}

#[test]
fn each_refusal_gives_its_reason() {
    let cases = [
        ("y = Conv(x, w) strides=[1, 2]", "its strides differ"),
        ("y = Conv(x, w) strides=[4, 4]", "the compiler does not list its kernel with its stride"),
        (
            "const k = float32[4, 4, 6, 6] {1}; y = Conv(x, k) strides=[2, 2]",
            "the compiler does not list its kernel with its stride",
        ),
        (
            "const k = float32[4, 4, 3, 3] {1}; y = Conv(x, k) strides=[2, 2] dilations=[2, 2]",
            "it is both strided and dilated",
        ),
        (
            "const d = float32[4, 1, 2, 2] {1}; y = Conv(x, d) group=4",
            "a depthwise kernel must be 1, 3, 5 or 7 square",
        ),
        ("y = MaxPool(x) kernel_shape=[4, 4]", "TI has only validated kernels up to 3 and strides up to 2"),
        ("y = Softmax(x) axis=1", "its axis is not H or W"),
        ("y = Concat(x, x) axis=0", "its axis is not C, H or W"),
        (
            "const s = float32[4] {1, 1, 3, 3}; y = Resize(x, _, s)",
            "it must enlarge H and W by one power of two",
        ),
        ("const p = int64[8] {0, 1, 0, 0, 0, 0, 0, 0}; y = Pad(x, p)", "it must pad H and W with a constant"),
        ("input i: int32[3]; y = Add(i, i)", "it computes with integers"),
        ("y = NonZero(x)", "a shape is not static"),
        ("y = Flatten(x)", "its group has no node that computes"),
    ];
    for (nodes, reason) in cases {
        assert_eq!(predict(&on("am68a"), nodes).fallbacks[0].reason, reason, "{nodes}");
    }
}

#[test]
fn only_the_sixteen_costliest_groups_are_kept() {
    let step = |index| format!("a{index} = Conv(b{index}, w); b{} = Softplus(a{index}); ", index + 1);
    let chain: String = (0..16).map(step).collect();
    let partition =
        predict(&on("am68a"), &format!("r = Relu(x); b0 = Softplus(r); {chain} y = Softplus(b16)"));
    assert_eq!((partition.counts.subgraphs, partition.fallbacks[0].node.as_str()), (16, "r"));
}

#[test]
fn a_quantized_weight_goes_with_its_layer() {
    let weight = "const q = int8[4, 4, 1, 1] {1}; const s = float32[] {0.5}; d = DequantizeLinear(q, s)";
    let partition = predict(&on("am68a"), &format!("{weight}; a = Relu(x); b = Softplus(a); y = Conv(b, d)"));
    assert_eq!(partition.counts.to_string(), "3 of 4 nodes (75.0%) on the C7x, in 2 subgraphs");
}

#[test]
fn a_chip_has_the_same_defaults_under_each_name() {
    let scale_type =
        |soc| on(soc).for_provider(1, false).unwrap()["advanced_options:quantization_scale_type"].clone();
    assert_eq!(["tda4vm", "am68pa", "J721E", "AM68A", "tda4vh"].map(scale_type), ["1", "1", "1", "4", "4"]);
    assert!(Chip::named(Some("am62")).unwrap_err().message.contains("no accelerator"));
}

#[test]
fn provider_options_are_checked_and_sent_as_text() {
    let with = |name: &str, value: &str| {
        TidlOptions { provider_options: [(name.into(), value.into())].into(), ..on("tda4vm") }
            .for_provider(1, false)
    };
    assert_eq!(with("batch_mode", "True").unwrap()["advanced_options:batch_mode"], "1");
    assert!(
        with("acuracy_level", "0").unwrap_err().hint.unwrap().starts_with("did you mean `accuracy_level`?")
    );
    let refused = [
        ("calibration_frames", "3"),
        ("num_cores", "2"),
        ("quantization_scale_type", "4"),
        ("network_name", ""),
        ("partial_init_during_compile", "1"),
    ];
    assert!(refused.iter().all(|(name, value)| with(name, value).is_err()));
}

#[test]
fn tools_suit_one_sdk() {
    let suits =
        |tools, sdk| ToolsVersion::find(tools).unwrap().require_suits(Sdk::parse(sdk).unwrap()).is_ok();
    assert!(suits("/opt/11_00_06_00/tools", "11.00.00.08") && suits("v=11_00_07_00", "10.1"));
    assert!(suits("09_02_07_00", "9.2") && !suits("09_02_07_00", "9.1") && suits("10_00_07_00", "9.2"));
    assert!(["11.0", "11.1"].iter().all(|sdk| suits("11_02_05_00", sdk)) && !suits("11_02_05_00", "11.2"));
    assert!(!suits("11_00_06_00", "10.1") && !suits("11_00_07_00", "11.0"));
}
