//! Moves the preprocessing of images into the graph, so that it takes pixels as a camera or a decoder gives them.

use crate::analysis::{Analysis, Builder};
use crate::data::{self, ImageInput, Layout, Preprocessing};
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::{DType, Extent, Model, Op, Tensor, Type, ValueId};
use crate::profile::{Envelope, Profiles};

pub fn take_pixels(model: &mut Model, profiles: &mut Profiles, images: &Preprocessing) -> Result<()> {
    let (position, dtype, image) = image_input(model, profiles, images)?;
    let floats = model.graph.inputs[position];
    let name = model.values[floats].name.clone();
    let axes_of_pixels = if image.layout == Layout::Nchw { [0, 2, 3, 1] } else { [0, 1, 2, 3] };

    let extents = model.values[floats].declared.as_ref().and_then(Type::shape).map(Vec::from);
    let extent = |axis: usize| extents.as_ref().map_or(Extent::Unknown, |extents| extents[axis].clone());
    let pixels = model.values.add(&name);
    model.values[pixels].declared = Some(Type::tensor(DType::U8, axes_of_pixels.map(extent)));
    model.graph.inputs[position] = pixels;

    let analysis = Analysis::of_inputs(model, &Envelope::default());
    let b = Builder::new(&mut model.values, analysis);
    b.enter("preprocess");
    let normalized = b.cast(normalize(&b, pixels, &image), dtype);
    let nodes = b.take_nodes();
    model.graph.replace_uses(&|id| if id == floats { normalized } else { id });
    model.graph.nodes.splice(..0, nodes);

    for input in profiles.each.iter_mut().map(|profile| &mut profile[position]) {
        input.axes = input.axes.as_ref().map(|axes| axes_of_pixels.map(|axis| axes[axis]).into());
    }
    profiles.float_ranges.remove(&name);
    profiles.ranges.insert(name, (0, u8::MAX.into()));
    Ok(())
}

/// The position and the type of the one input that is a batch of images in floats, and what is done to them.
fn image_input(
    model: &Model,
    profiles: &Profiles,
    images: &Preprocessing,
) -> Result<(usize, DType, ImageInput)> {
    let slots = data::slots(model, profiles, 0)?;
    let shapes_only = Preprocessing { layout: images.layout, ..Preprocessing::default() };
    let is_image =
        |&position: &usize| slots[position].dtype.is_float() && shapes_only.resolve(&slots[position]).is_ok();
    let found: Vec<_> = (0..slots.len()).filter(is_image).collect();
    let [position] = found[..] else {
        let message = match found.is_empty() {
            true => "--preprocess finds no input that takes images as floats, with 1 or 3 channels".into(),
            false => format!(
                "--preprocess is for one input, but {} take images",
                name_list(found.iter().map(|&at| &slots[at].name))
            ),
        };
        let inputs =
            slots.iter().map(|slot| format!("`{}` is {} {}", slot.name, slot.dtype, slot.describe()));
        return Err(Error::refused(Code::UnsupportedInterface, message).details(inputs));
    };
    Ok((position, slots[position].dtype, images.resolve(&slots[position])?))
}

/// In the order in which it is done to sample images, and so with the same rounding.
fn normalize(b: &Builder, pixels: ValueId, image: &ImageInput) -> ValueId {
    let channels = image.mean.len();
    // TensorRT takes UINT8 nowhere but in a Cast.
    let mut x = b.cast(pixels, DType::F32);
    let (channel_axis, shape) = match image.layout {
        Layout::Nchw => {
            x = b.transpose(x, &[0, 3, 1, 2]);
            (1, vec![1, channels, 1, 1])
        }
        Layout::Nhwc => (3, vec![1, 1, 1, channels]),
    };
    if image.is_bgr && channels == 3 {
        x = b.concat([2, 1, 0].map(|channel| b.slice(x, channel_axis, channel..channel + 1)), channel_axis);
    }
    for (op, values, neutral) in [(Op::Sub, &image.mean, 0.0), (Op::Mul, &image.scale, 1.0)] {
        if values.iter().any(|&value| value != neutral) {
            let values =
                Tensor::from_floats(DType::F32, shape.clone(), values.iter().copied().map(f64::from));
            x = b.op(op, [x, b.constant(values)]);
        }
    }
    x
}
