//! Image files as input tensors.

use std::io::Cursor;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Rgb, RgbImage};
use serde::{Deserialize, Serialize};

use super::Slot;
use crate::diagnostic::{Code, Error, Result, join};
use crate::graph::Tensor;
use crate::mapped::MappedFile;
use crate::profile::Point;

/// How an image becomes an input: resize, crop the centre, order the channels, subtract, multiply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preprocessing {
    /// The shorter side, or height and width. Default: the size of the crop.
    pub resize: Vec<u32>,
    /// The side, or height and width. Default: the input's size.
    pub crop: Vec<u32>,
    /// Subtracted from values of 0 to 255. One for all channels, or one for each in the input's order.
    pub mean: Vec<f32>,
    /// Multiplies what is left. Likewise one, or one for each channel.
    pub scale: Vec<f32>,
    /// Default: whichever puts the channels on an axis of size 1 or 3.
    pub layout: Option<Layout>,
    /// The order in which the model takes colours.
    pub channel_order: ChannelOrder,
    /// Fit the whole image into the crop, with grey bars beside it, as YOLO does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub letterbox: bool,
}

/// The axes of a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Layout {
    /// Channels before height and width.
    Nchw,
    /// Channels last.
    Nhwc,
}

/// The order of an image's colours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum ChannelOrder {
    /// Red first.
    #[default]
    Rgb,
    /// Blue first, as OpenCV has it.
    Bgr,
}

/// [`Preprocessing`] for one input, with nothing left to a default.
pub struct ImageInput {
    pub batch: usize,
    pub resize: Vec<u32>,
    /// Height and width.
    pub crop: [u32; 2],
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    pub layout: Layout,
    pub is_bgr: bool,
    letterbox: bool,
}

impl Preprocessing {
    pub(crate) fn normalizes(&self) -> bool {
        self.mean.iter().any(|&mean| mean != 0.0) || self.scale.iter().any(|&scale| scale != 1.0)
    }

    /// What is left to do for a model that takes pixels, and does the rest itself.
    pub(crate) fn of_pixels(&self) -> Self {
        let Self { resize, crop, letterbox, .. } = self.clone();
        Self { resize, crop, letterbox, layout: Some(Layout::Nhwc), ..Self::default() }
    }

    pub(crate) fn resolve(&self, slot: &Slot) -> Result<ImageInput> {
        let refuse = |why: &str| {
            Error::refused(Code::DataMismatch, format!("`{}` is {}, {why}", slot.name, slot.describe()))
        };
        let (layout, batch, channels, size) = match (self.layout, &slot.shapes[Point::Opt as usize][..]) {
            (None | Some(Layout::Nchw), &[n, c @ (1 | 3), h, w]) => (Layout::Nchw, n, c, [h, w]),
            (None | Some(Layout::Nhwc), &[n, h, w, c @ (1 | 3)]) => (Layout::Nhwc, n, c, [h, w]),
            _ => {
                return Err(
                    refuse("which is no batch of images with 1 or 3 channels").hint("give it .npy files")
                );
            }
        };
        let crop = match self.crop[..] {
            [side] => [side; 2],
            [height, width] => [height, width],
            _ => size.map(|side| side as u32),
        };
        let per_channel = |option: &str, given: &[f32], default| match given {
            [] => Ok(vec![default; channels]),
            [all] => Ok(vec![*all; channels]),
            each if each.len() == channels => Ok(each.to_vec()),
            each => Err(refuse(&format!("so {option} cannot have {} values", each.len()))),
        };
        let input = ImageInput {
            batch: batch.max(1),
            resize: if self.resize.is_empty() { crop.into() } else { self.resize.clone() },
            crop,
            mean: per_channel("--mean", &self.mean, 0.0)?,
            scale: per_channel("--scale", &self.scale, 1.0)?,
            layout,
            is_bgr: self.channel_order == ChannelOrder::Bgr,
            letterbox: self.letterbox,
        };
        if !slot.takes(&input.shape()) {
            return Err(refuse(&format!("so --crop cannot be {}", join(crop, "x"))));
        }
        Ok(input)
    }
}

impl ImageInput {
    /// A batch of the images. Too few are repeated to fill it.
    pub fn read(&self, files: &[&MappedFile], slot: &Slot) -> Result<Tensor> {
        let images = files.iter().cycle().take(self.batch).map(|file| self.values(file));
        let values = images.collect::<Result<Vec<_>>>()?.concat();
        if slot.dtype.is_float() {
            return Ok(Tensor::from_floats(slot.dtype, self.shape(), values.into_iter().map(f64::from)));
        }
        match values.iter().find(|value| value.fract() != 0.0 || !slot.dtype.holds(**value as i128)) {
            Some(value) => Err(Error::refused(
                Code::DataMismatch,
                format!("`{}` is {}, which cannot hold {value}", slot.name, slot.dtype),
            )
            .hint("leave out --mean and --scale if the model normalizes its input itself")),
            None => Ok(Tensor::from_ints(slot.dtype, self.shape(), values.into_iter().map(|v| v as i128))),
        }
    }

    fn shape(&self) -> Vec<usize> {
        let ([height, width], channels) = (self.crop.map(|side| side as usize), self.mean.len());
        match self.layout {
            Layout::Nchw => vec![self.batch, channels, height, width],
            Layout::Nhwc => vec![self.batch, height, width, channels],
        }
    }

    fn values(&self, file: &MappedFile) -> Result<Vec<f32>> {
        let path = file.path.display();
        let image = if is_cut_short(&file.bytes) {
            Err("it is cut short".into())
        } else {
            decode(&file.bytes).map_err(|cause| cause.to_string())
        };
        let image = image.map_err(|cause| {
            Error::refused(Code::UnreadableFile, format!("cannot read `{path}` as an image: {cause}"))
        })?;
        let image = if self.letterbox { self.letterboxed(&image) } else { self.cropped(&image, file)? };
        let channels = self.mean.len();
        let bytes = if channels == 1 { image.into_luma8().into_raw() } else { image.into_rgb8().into_raw() };
        let pixels = bytes.len() / channels;
        let value = |index: usize| {
            let (pixel, channel) = match self.layout {
                Layout::Nchw => (index % pixels, index / pixels),
                Layout::Nhwc => (index / channels, index % channels),
            };
            let stored = if self.is_bgr { channels - 1 - channel } else { channel };
            (f32::from(bytes[pixel * channels + stored]) - self.mean[channel]) * self.scale[channel]
        };
        Ok((0..bytes.len()).map(value).collect())
    }

    fn cropped(&self, image: &DynamicImage, file: &MappedFile) -> Result<DynamicImage> {
        let [height, width] = match self.resize[..] {
            [height, width] => [height, width],
            _ => {
                let factor = f64::from(self.resize[0]) / f64::from(image.height().min(image.width()));
                [image.height(), image.width()].map(|side| (f64::from(side) * factor).round() as u32)
            }
        };
        let Some((top, left)) = height.checked_sub(self.crop[0]).zip(width.checked_sub(self.crop[1])) else {
            let crop = join(self.crop, "x");
            return Err(Error::refused(
                Code::DataMismatch,
                format!(
                    "`{}` is resized to {height}x{width}, too small for a crop of {crop}",
                    file.path.display()
                ),
            )
            .hint("give a larger --resize"));
        };
        let image = image.resize_exact(width, height, FilterType::Triangle);
        Ok(image.crop_imm(left / 2, top / 2, self.crop[1], self.crop[0]))
    }

    fn letterboxed(&self, image: &DynamicImage) -> DynamicImage {
        const GREY: u8 = 114;
        let [height, width] = self.crop;
        let fitted = image.resize(width, height, FilterType::Triangle).into_rgb8();
        let (left, top) = ((width - fitted.width()) / 2, (height - fitted.height()) / 2);
        let mut boxed = RgbImage::from_pixel(width, height, Rgb([GREY; 3]));
        image::imageops::replace(&mut boxed, &fitted, left.into(), top.into());
        boxed.into()
    }
}

/// The decoder fills what a JPEG lacks with grey. A whole one has an end marker after its scans.
fn is_cut_short(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let Some(mut rest) = bytes.strip_prefix(&[0xff, 0xd8]) else { return false };
    // The segments before the scans may hold a thumbnail, with an end of its own.
    while let &[0xff, marker @ 0..=0xfe, high, low, ..] = rest
        && marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|pair| pair == [0xff, 0xd9])
}

/// Goes by the content, since a `.jpg` is often a PNG. A camera's photo is turned upright.
fn decode(bytes: &[u8]) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}
