use image::{Rgb, RgbImage};
use tempfile::TempDir;

use super::*;
use crate::graph::text::parse;
use crate::profile::Point;
use crate::profile::testing::profiles;

fn slots_of(inputs: &str, options: &str) -> Vec<Slot> {
    let model = parse(&format!("{inputs}; output x")).unwrap();
    slots(&model, &profiles(&model, options), 0).unwrap()
}

fn cases(folder: &TempDir, images: Preprocessing, slots: Vec<Slot>) -> Result<Vec<Case>> {
    Dataset::open(&SampleData { paths: vec![folder.path().into()], images })?
        .cases(&[slots], &["y"])
        .collect()
}

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.floats().unwrap().collect()
}

fn with_arrays(arrays: &[(&str, &[usize])]) -> TempDir {
    let count = |shape: &[usize]| (0..shape.iter().product::<usize>()).map(|value| value as f64);
    let array = |&(name, shape): &(&str, &[usize])| {
        (name.into(), Tensor::from_floats(DType::F64, shape.into(), count(shape)))
    };
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("a.NPZ"), write_npz(&arrays.iter().map(array).collect()).unwrap())
        .unwrap();
    folder
}

#[test]
fn integers_are_narrowed_only_if_they_fit() {
    let narrowed =
        |value| convert("ids", &Tensor::vector(&[value]), DType::I32).map_err(|error| error.message);
    assert_eq!(narrowed(-7), Ok(Tensor::from_ints(DType::I32, vec![1], [-7])));
    assert_eq!(
        narrowed(1 << 31).unwrap_err(),
        "the data for `ids` holds 2147483648, which does not fit int32"
    );
    assert!(convert("ids", &Tensor::vector(&[1]), DType::F32).is_err());
}

#[test]
fn an_array_may_be_one_input_or_several() {
    let runs = |shape| {
        let cases = cases(
            &with_arrays(&[("x", shape)]),
            Preprocessing::default(),
            slots_of("input x: float32[1, 2]", ""),
        );
        cases.map(|cases| cases.iter().map(|case| values(&case.inputs[0].1)).collect::<Vec<_>>())
    };
    assert_eq!([runs(&[1, 2]).unwrap(), runs(&[2]).unwrap()], [[[0.0, 1.0]]; 2]);
    assert_eq!([runs(&[2, 2]).unwrap(), runs(&[2, 1, 2]).unwrap()], [[[0.0, 1.0], [2.0, 3.0]]; 2]);
    assert!(
        runs(&[2, 3])
            .unwrap_err()
            .message
            .starts_with("the array for `x` is [2, 3], but the input takes [1, 2]")
    );
}

#[test]
fn expected_outputs_are_split_with_their_inputs_and_strays_are_refused() {
    let read = |name| {
        cases(
            &with_arrays(&[("x", &[2, 2]), (name, &[2, 1])]),
            Preprocessing::default(),
            slots_of("input x: float32[1, 2]", ""),
        )
    };
    assert_eq!(values(&read("y").unwrap()[1].expected[0].1), [1.0]);
    assert!(read("z").err().unwrap().message.contains("`z` is no input or output"));
}

#[test]
fn images_are_cropped_ordered_and_normalized_in_the_order_of_their_names() {
    let folder = TempDir::new().unwrap();
    for (name, base) in [("b.png", 100), ("a.bmp", 0)] {
        let image = RgbImage::from_fn(4, 1, |x, _| Rgb([0, 10, 20].map(|channel| base + channel + x as u8)));
        image.save(folder.path().join(name)).unwrap();
    }
    std::fs::write(folder.path().join("._a.png"), "what macOS leaves").unwrap();
    let images = Preprocessing {
        resize: vec![1],
        mean: vec![1.0, 2.0, 3.0],
        scale: vec![0.5],
        ..Preprocessing::default()
    };
    let planar = cases(&folder, images.clone(), slots_of("input x: float32[1, 3, 1, 2]", "")).unwrap();
    assert_eq!(values(&planar[0].inputs[0].1), [0.0, 0.5, 4.5, 5.0, 9.0, 9.5]);
    assert_eq!(planar[1].label, "b.png");
    let bgr = Preprocessing { channel_order: ChannelOrder::Bgr, layout: Some(Layout::Nhwc), ..images };
    let packed = cases(&folder, bgr, slots_of("input x: float32[1, 1, 2, 3]", "")).unwrap();
    assert_eq!(values(&packed[0].inputs[0].1), [10.0, 4.5, -1.0, 10.5, 5.0, -0.5]);
}

#[test]
fn a_jpeg_fills_a_batch_of_grey_bytes() {
    let folder = TempDir::new().unwrap();
    RgbImage::from_pixel(16, 16, Rgb([128; 3])).save(folder.path().join("grey.jpg")).unwrap();
    let read = cases(&folder, Preprocessing::default(), slots_of("input x: uint8[2, 1, 1, 2]", "")).unwrap();
    assert_eq!(read[0].inputs[0].1, Tensor::from_ints(DType::U8, vec![2, 1, 1, 2], [128; 4]));
}

#[test]
fn seeded_inputs_keep_to_the_profile_and_the_ranges() {
    let slots = slots_of("input x: int64[n, 50]", "--dim n=1:2:3 --range x=-3..7");
    let (_, tensor) = &seeded(&slots, Point::Max).unwrap()[0];
    let ints = tensor.ints().unwrap();
    assert_eq!((tensor.shape(), ints.clone().min(), ints.max()), (&[3, 50][..], Some(-3), Some(7)));
}
