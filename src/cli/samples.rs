//! The options that give sample data.

use std::path::PathBuf;

use clap::Args;
use modelkiln::{ChannelOrder, Layout, SampleData};

use super::values::{self, Numbers};

#[derive(Args)]
#[command(next_help_heading = "Sample data")]
pub struct Samples {
    /// Inputs for calibration, precision and --verify: .npz, .npy, images, or a folder of them
    #[arg(long, value_name = "PATH")]
    data: Vec<PathBuf>,
    /// Resize images: their shorter side, or to a height and width [default: the crop]
    #[arg(long, value_name = "N|HxW", value_parser = values::image_size)]
    resize: Option<Numbers<u32>>,
    /// Then crop their centre [default: the input's size]
    #[arg(long, value_name = "N|HxW", value_parser = values::image_size)]
    crop: Option<Numbers<u32>>,
    /// Fit each whole image into that size, with grey bars beside it, as YOLO does
    #[arg(long)]
    letterbox: bool,
    /// Subtract this from pixels of 0 to 255: one value, or one for each channel
    #[arg(long, value_name = "LIST", value_parser = values::floats, allow_hyphen_values = true)]
    mean: Option<Numbers<f32>>,
    /// Then multiply by this, as in 0.017 or 1/255
    #[arg(long, value_name = "LIST", value_parser = values::floats)]
    scale: Option<Numbers<f32>>,
    /// The axes of the input [default: by its shape]
    #[arg(long, ignore_case = true)]
    layout: Option<Layout>,
    /// The order in which the model takes colours
    #[arg(long, value_name = "ORDER", default_value = "rgb", ignore_case = true)]
    channel_order: ChannelOrder,
}

impl Samples {
    pub fn resolve(&self) -> SampleData {
        let mut data = SampleData::default();
        data.paths.clone_from(&self.data);
        let images = &mut data.images;
        [images.resize, images.crop] =
            [&self.resize, &self.crop].map(|sizes| sizes.clone().unwrap_or_default().0);
        [images.mean, images.scale] =
            [&self.mean, &self.scale].map(|floats| floats.clone().unwrap_or_default().0);
        (images.layout, images.channel_order, images.letterbox) =
            (self.layout, self.channel_order, self.letterbox);
        data
    }
}
