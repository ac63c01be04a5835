//! The user's sample files, cut into runs of a model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Preprocessing, Sample, Slot, convert, numpy};
use crate::diagnostic::{Code, Error, Result, Warning, join, name_list};
use crate::graph::{DType, Tensor};
use crate::mapped::MappedFile;

/// Sample inputs, for calibration, for choosing precisions and for verification.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampleData {
    /// Files, or folders of them: `.npz` keyed by the names of inputs and outputs, `.npy`, and images.
    pub paths: Vec<PathBuf>,
    /// What is done to the images.
    pub images: Preprocessing,
}

/// The files of a [`SampleData`], in the order of their names.
pub struct Dataset {
    pub files: Vec<MappedFile>,
    /// A file that is added to one of these changes the data too.
    pub folders: Vec<PathBuf>,
    pub images: Preprocessing,
    /// Inputs from the model's own file, which go with the seeded ones.
    pub example: Option<Sample>,
    /// About the files of a folder that are no samples.
    pub skipped: Vec<Warning>,
    /// The new names of inputs and outputs, whose arrays may have the old ones.
    pub renames: BTreeMap<String, String>,
}

/// One run of a model.
pub struct Case {
    /// Where it comes from, for messages. It holds no folder, since it may be cached.
    pub label: String,
    pub inputs: Sample,
    /// The outputs that came with the data.
    pub expected: Sample,
    /// The first profile that takes the inputs.
    pub profile: usize,
}

#[derive(PartialEq)]
enum Kind {
    Arrays,
    Image,
}

impl Dataset {
    pub fn open(data: &SampleData) -> Result<Self> {
        let mut dataset = Self {
            files: vec![],
            folders: vec![],
            images: data.images.clone(),
            example: None,
            skipped: vec![],
            renames: BTreeMap::new(),
        };
        for path in &data.paths {
            let unreadable = |cause: &dyn std::fmt::Display| {
                Error::refused(
                    Code::UnreadableFile,
                    format!("cannot read the data in `{}`: {cause}", path.display()),
                )
            };
            let is_shown = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            };
            let before = dataset.files.len();
            for entry in
                WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
            {
                let below =
                    entry.as_ref().err().filter(|cause| cause.depth() > 0).and_then(walkdir::Error::path);
                if let Some(link) = below.filter(|link| link.is_symlink() && !link.exists()) {
                    dataset.skip(link, "it is a link to nothing");
                    continue;
                }
                let entry = entry.map_err(|cause| unreadable(&cause))?;
                if entry.file_type().is_dir() {
                    dataset.folders.push(entry.into_path());
                } else if entry.depth() > 0 && holds_labels(entry.path()) {
                    dataset.skip(entry.path(), "its name says that it holds labels");
                } else if kind(entry.path()).is_some() {
                    dataset.files.push(MappedFile::open(entry.path()).map_err(|cause| unreadable(&cause))?);
                }
            }
            if dataset.files.len() == before {
                return Err(unreadable(&"there is no .npz, .npy, JPEG, PNG, BMP or WebP file"));
            }
        }
        Ok(dataset)
    }

    fn skip(&mut self, path: &Path, why: &str) {
        self.skipped
            .push(Warning::new(Code::DoubtfulData, format!("`{}` is skipped, since {why}", path.display())));
    }

    /// Most models want their pixels scaled, and are wrong without any error if they are not.
    pub fn doubt_of_scale(&self, sample: &Sample) -> Option<Warning> {
        let (name, _) = sample.iter().find(|(_, tensor)| tensor.dtype().is_float())?;
        let warning = Warning::new(
            Code::DoubtfulData,
            format!("`{name}` gets pixels from 0 to 255, with no --scale or --mean"),
        );
        let hint = "give what the model was trained with, such as --scale 1/255; --scale 1 says that it takes them so";
        let is_raw = self.images.mean.is_empty() && self.images.scale.is_empty();
        (self.has_images() && is_raw).then(|| warning.hint(hint))
    }

    pub fn has_images(&self) -> bool {
        self.files.iter().any(|file| kind(&file.path) == Some(Kind::Image))
    }

    fn renamed(&self, arrays: Sample) -> Sample {
        let renamed = |(name, array)| (self.renames.get(&name).cloned().unwrap_or(name), array);
        arrays.into_iter().map(renamed).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The example, if a profile takes it.
    pub fn example_case(&self, profiles: &[Vec<Slot>]) -> Option<Case> {
        let example = &self.renamed(self.example.clone()?);
        profiles.iter().enumerate().find_map(|(profile, slots)| {
            let inputs = runs(example, slots).ok()?.into_iter().next()?;
            Some(Case { label: "the export's example".into(), inputs, expected: vec![], profile })
        })
    }

    /// Reads each file only when its turn comes. `profiles` has the inputs under each profile.
    pub fn cases<'a>(
        &'a self,
        profiles: &'a [Vec<Slot>],
        outputs: &'a [&str],
    ) -> impl Iterator<Item = Result<Case>> + 'a {
        let (images, arrays): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|file| kind(&file.path) == Some(Kind::Image));
        let cases = move |file| array_cases(file, self.renamed(numpy::read(file)?), profiles, outputs);
        let from_arrays = arrays.into_iter().flat_map(move |file| match cases(file) {
            Ok(cases) => cases.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error.details([format!("in `{}`", file.path.display())]))],
        });
        let mut rest = images.into_iter().peekable();
        let from_images = std::iter::from_fn(move || {
            let first = rest.next()?;
            let case = only_input(&profiles[0]).and_then(|slot| {
                let input = self.images.resolve(slot)?;
                let batch: Vec<_> = [first].into_iter().chain(rest.by_ref().take(input.batch - 1)).collect();
                let inputs = vec![(slot.name.clone(), input.read(&batch, slot)?)];
                Ok(Case { label: label(first), inputs, expected: vec![], profile: 0 })
            });
            Some(case)
        });
        from_arrays.chain(from_images)
    }
}

impl Case {
    /// An error if an input has a NaN or an infinity, other than the negative one of a mask.
    pub fn finite(self) -> Result<Self> {
        let odd = |(name, tensor): &(String, Tensor)| {
            let is_odd = |value: &f64| value.is_nan() || *value == f64::INFINITY;
            let value = match tensor.dtype() {
                // Calibration passes all its data through here.
                DType::F32 => tensor
                    .data()
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&bytes| f32::from_le_bytes(bytes).into())
                    .find(is_odd),
                _ => tensor.floats()?.find(is_odd),
            };
            Some((name.clone(), value?))
        };
        match self.inputs.iter().find_map(odd) {
            Some((name, value)) => {
                Err(Error::refused(Code::DataMismatch, format!("`{name}` holds {value} in `{}`", self.label)))
            }
            None => Ok(self),
        }
    }
}

fn holds_labels(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".npy") && ["label", "target"].iter().any(|word| name.contains(word))
}

fn kind(path: &Path) -> Option<Kind> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "npz" | "npy" => Some(Kind::Arrays),
        "jpg" | "jpeg" | "png" | "bmp" | "webp" => Some(Kind::Image),
        _ => None,
    }
}

fn label(file: &MappedFile) -> String {
    file.path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn only_input(slots: &[Slot]) -> Result<&Slot> {
    match slots {
        [slot] => Ok(slot),
        _ => Err(Error::refused(
            Code::DataMismatch,
            format!("an image or a .npy file fills one input, but the model has {}", slots.len()),
        )
        .hint(format!(
            "give .npz files with arrays named {}",
            name_list(slots.iter().map(|slot| &slot.name))
        ))),
    }
}

fn array_cases(
    file: &MappedFile,
    mut arrays: Sample,
    profiles: &[Vec<Slot>],
    outputs: &[&str],
) -> Result<Vec<Case>> {
    // An array that was saved without a name can only be meant for the one input.
    if let [(name, _)] = &mut arrays[..]
        && (name.is_empty() || name == "arr_0")
    {
        name.clone_from(&only_input(&profiles[0])?.name);
    }
    let inputs = || profiles[0].iter().map(|slot| slot.name.as_str());
    let is_input = |name: &str| inputs().any(|input| input == name);
    if let Some((name, _)) =
        arrays.iter().find(|(name, _)| !is_input(name) && !outputs.contains(&name.as_str()))
    {
        return Err(Error::refused(
            Code::DataMismatch,
            format!("the array `{name}` is no input or output of the model"),
        )
        .hint(format!("those are {}", name_list(inputs().chain(outputs.iter().copied())))));
    }
    let mut attempts = profiles.iter().map(|slots| runs(&arrays, slots)).enumerate();
    let first = attempts.next().expect("there is always a profile");
    let (profile, runs) =
        if first.1.is_ok() { first } else { attempts.find(|(_, runs)| runs.is_ok()).unwrap_or(first) };
    let runs = runs?;
    let count = runs.len();
    let case = |(index, inputs)| {
        let part = |(name, tensor): &(String, Tensor)| {
            let part = nth_part(tensor, index, count).ok_or_else(|| {
                Error::refused(Code::DataMismatch, format!("`{name}` does not have results for {count} runs"))
            })?;
            Ok((name.clone(), part))
        };
        let expected = arrays.iter().filter(|(name, _)| !is_input(name)).map(part).collect::<Result<_>>()?;
        let label = if count == 1 { label(file) } else { format!("{}[{index}]", label(file)) };
        Ok(Case { label, inputs, expected, profile })
    };
    runs.into_iter().enumerate().map(case).collect()
}

/// The inputs of each run that the arrays hold.
fn runs(arrays: &Sample, slots: &[Slot]) -> Result<Vec<Sample>> {
    let column = |slot: &Slot| {
        let name = &slot.name;
        let (_, array) = arrays.iter().find(|(key, _)| key == name).ok_or_else(|| {
            Error::refused(Code::DataMismatch, format!("there is no array for the input `{name}`"))
        })?;
        let array = convert(name, array, slot.dtype)?;
        if let Some((mut values, (lo, hi))) = array.ints().zip(slot.range)
            && let Some(value) = values.find(|value| !(lo.into()..=hi.into()).contains(value))
        {
            return Err(Error::refused(
                Code::DataOutOfRange,
                format!("`{name}` holds {value}, outside its --range of {lo}..{hi}"),
            ));
        }
        frames(&array, slot).ok_or_else(|| {
            let shape = join(array.shape(), ", ");
            Error::refused(
                Code::DataMismatch,
                format!("the array for `{name}` is [{shape}], but the input takes {}", slot.describe()),
            )
        })
    };
    let columns: Vec<_> = slots.iter().map(column).collect::<Result<_>>()?;
    let count = columns.first().map_or(1, Vec::len);
    if columns.iter().any(|column| column.len() != count) {
        return Err(Error::refused(Code::DataMismatch, "the arrays hold different numbers of runs"));
    }
    let run = |index: usize| {
        slots
            .iter()
            .zip(&columns)
            .map(|(slot, frames): (_, &Vec<Tensor>)| (slot.name.clone(), frames[index].clone()))
            .collect()
    };
    Ok((0..count).map(run).collect())
}

/// An array is one input, one without its batch axis, a stack of inputs, or a batch of several batches.
fn frames(array: &Tensor, slot: &Slot) -> Option<Vec<Tensor>> {
    let (shape, batched) = (array.shape(), [&[1], array.shape()].concat());
    let split = |count: usize, frame: Vec<usize>| {
        (0..count).map(|index| nth_part(array, index, count)?.reshaped(frame.clone())).collect()
    };
    if let Some(whole) = [shape, &batched].into_iter().find(|shape| slot.takes(shape)) {
        return split(1, whole.into());
    }
    let (&count, rest) = shape.split_first().filter(|(count, _)| **count > 0)?;
    if slot.takes(rest) {
        return split(count, rest.into());
    }
    let frames =
        (1..count).rev().filter(|&batch| count.is_multiple_of(batch)).map(|batch| [&[batch], rest].concat());
    frames.into_iter().find(|frame| slot.takes(frame)).and_then(|frame| split(count / frame[0], frame))
}

/// One of `count` equal parts along the first axis.
fn nth_part(tensor: &Tensor, index: usize, count: usize) -> Option<Tensor> {
    if count == 1 {
        return Some(tensor.clone());
    }
    let (&rows, rest) = tensor.shape().split_first().filter(|(rows, _)| rows.is_multiple_of(count))?;
    let bytes = tensor.data().len() / count;
    Tensor::new(
        tensor.dtype(),
        [&[rows / count], rest].concat(),
        tensor.data().slice(index * bytes..(index + 1) * bytes),
    )
}
