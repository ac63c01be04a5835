//! Profiles and ranges as people type them, before they meet a model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sum::Sum;
use super::{Point, Triple};
use crate::diagnostic::{Code, Error, Result};

/// What is known about a model's inputs: the sizes that they take, and the values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shapes {
    /// TensorRT's optimization profiles. None at all suits a model of static shape.
    pub profiles: Vec<ProfileSpec>,
    /// The least and greatest value of integer tensors and of float inputs, by name.
    pub ranges: BTreeMap<String, (i64, i64)>,
    /// The same for the float inputs whose bounds are not whole.
    #[serde(default)]
    pub float_ranges: BTreeMap<String, (f64, f64)>,
    /// The element types of a TorchScript model's inputs, such as `int64`, by name.
    pub dtypes: BTreeMap<String, String>,
}

/// One optimization profile. Its methods take the text of the command line's options.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProfileSpec {
    /// The entries of `--min-shapes`, `--opt-shapes` and `--max-shapes`.
    pub(super) bounds: [Vec<Entry>; 3],
    pub(super) fixed: Vec<Entry>,
    pub(super) dims: BTreeMap<String, Triple>,
    /// The dimensions whose bounds follow from others.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) relations: BTreeMap<String, Sum>,
}

/// Sizes for the inputs that a pattern matches, or values if they are used as shapes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub pattern: String,
    pub numbers: Vec<i64>,
}

impl Shapes {
    /// The inputs that are given shapes by their full names, in order and each once.
    pub(crate) fn named_inputs(&self) -> impl Iterator<Item = &str> {
        let entries = self.profiles.iter().flat_map(|spec| spec.bounds.iter().flatten().chain(&spec.fixed));
        let mut seen = std::collections::BTreeSet::new();
        entries
            .map(|entry| entry.pattern.as_str())
            .filter(move |name| !name.contains('*') && seen.insert(*name))
    }

    /// With other names for the tensors.
    pub(crate) fn renamed(&self, new_name: impl Fn(&str) -> String) -> Self {
        let mut profiles = self.profiles.clone();
        for entry in
            profiles.iter_mut().flat_map(|spec| spec.bounds.iter_mut().flatten().chain(&mut spec.fixed))
        {
            entry.pattern = new_name(&entry.pattern);
        }
        Self {
            profiles,
            ranges: self.ranges.iter().map(|(name, &range)| (new_name(name), range)).collect(),
            float_ranges: self.float_ranges.iter().map(|(name, &range)| (new_name(name), range)).collect(),
            dtypes: self.dtypes.iter().map(|(name, dtype)| (new_name(name), dtype.clone())).collect(),
        }
    }

    /// Leaves out all that is said of some tensors and dimensions.
    pub(crate) fn without(&self, tensors: impl Fn(&str) -> bool, dimensions: impl Fn(&str) -> bool) -> Self {
        let mut shapes = self.clone();
        for spec in &mut shapes.profiles {
            for entries in spec.bounds.iter_mut().chain([&mut spec.fixed]) {
                entries.retain(|entry| !tensors(&entry.pattern));
            }
            spec.dims.retain(|name, _| !dimensions(name));
            spec.relations.retain(|name, _| !dimensions(name));
        }
        shapes.ranges.retain(|name, _| !tensors(name));
        shapes.float_ranges.retain(|name, _| !tensors(name));
        shapes.dtypes.retain(|name, _| !tensors(name));
        shapes
    }

    /// Adds a range such as `input_ids=0..30521` or `image=-2.1..2.6`.
    pub fn add_range(&mut self, text: &str) -> Result<()> {
        let malformed = || {
            Error::usage(Code::InvalidOption, format!("`{text}` is not a range"))
                .hint("write it like input_ids=0..30521")
        };
        let (name, bounds) = text
            .split_once("..=")
            .map_or_else(
                || assignment(text),
                |(head, hi)| assignment(head).map(|(name, lo)| (name, format!("{lo}..{hi}"))),
            )
            .ok_or_else(malformed)?;
        let (lo, hi) = bounds.split_once("..").unwrap_or((&bounds, &bounds));
        let real =
            |text: &str| text.trim().replace('_', "").parse::<f64>().ok().filter(|value| value.is_finite());
        let (reals, integers) = (real(lo).zip(real(hi)).ok_or_else(malformed)?, number(lo).zip(number(hi)));
        if reals.0 > reals.1 || integers.is_some_and(|(lo, hi)| lo > hi) {
            return Err(Error::usage(Code::InvalidOption, format!("the range `{text}` is empty"))
                .hint("give its least value first"));
        }
        self.ranges.remove(&name);
        self.float_ranges.remove(&name);
        match integers {
            Some(integers) => _ = self.ranges.insert(name, integers),
            None => _ = self.float_ranges.insert(name, reals),
        }
        Ok(())
    }
}

impl ProfileSpec {
    pub(crate) fn bound_dimension(&mut self, name: String, bounds: Triple) {
        self.dims.insert(name, bounds);
    }

    /// With its shapes at min, opt and max.
    pub(crate) fn bound_input(&mut self, name: &str, shapes: [Vec<i64>; 3]) {
        for (entries, numbers) in self.bounds.iter_mut().zip(shapes) {
            entries.push(Entry { pattern: name.into(), numbers });
        }
    }

    /// Whether it has a shape for an input of this very name, or bounds for one of some dimensions.
    pub(crate) fn mentions(&self, input: &str, dimensions: impl Fn(&str) -> bool) -> bool {
        self.bounds.iter().flatten().chain(&self.fixed).any(|entry| entry.pattern == input)
            || self.dims.keys().chain(self.relations.keys()).any(|name| dimensions(name))
    }

    /// Adds shapes such as `ids:1x8,mask:1x8` for one point, or fixes all three if `point` is `None`.
    pub fn add_shapes(&mut self, point: Option<Point>, text: &str) -> Result<()> {
        let entries =
            text.split(',').filter(|entry| !entry.trim().is_empty() || text.trim().is_empty()).map(|entry| {
                parse_entry(entry).ok_or_else(|| {
                    Error::usage(
                        Code::InvalidOption,
                        format!("`{}` is not an input with a shape", entry.trim()),
                    )
                    .hint("write it like images:1x3x224x224, or count:scalar")
                })
            });
        let list = point.map_or(&mut self.fixed, |point| &mut self.bounds[point as usize]);
        list.extend(entries.collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    /// Adds bounds such as `batch=1:4:8` or `batch=1`, or a relation such as `total=past+sequence`.
    pub fn add_dim(&mut self, text: &str) -> Result<()> {
        if let Some((name, sum)) = assignment(text).and_then(|(name, sum)| Some((name, Sum::parse(&sum)?))) {
            self.dims.remove(&name);
            self.relations.insert(name, sum);
            return Ok(());
        }
        let parsed = assignment(text).and_then(|(name, sizes)| {
            match sizes.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
                [size] => Some((name, [size; 3])),
                [min, opt, max] => Some((name, [min, opt, max])),
                _ => None,
            }
        });
        let (name, sizes) = parsed.ok_or_else(|| {
            Error::usage(Code::InvalidOption, format!("`{text}` is not a dimension with its sizes"))
                .hint("write it like batch=1:4:8 for min, opt and max, or batch=1")
        })?;
        self.relations.remove(&name);
        self.dims.insert(name, sizes);
        Ok(())
    }
}

impl Entry {
    /// The first `*` of a pattern stands for any text, as in trtexec.
    pub fn matches(&self, name: &str) -> bool {
        let wildcard =
            |(prefix, suffix)| name.strip_prefix(prefix).is_some_and(|rest: &str| rest.ends_with(suffix));
        self.pattern == name || self.pattern.split_once('*').is_some_and(wildcard)
    }
}

/// Splits at the last colon, since names from TensorFlow have colons of their own.
fn parse_entry(text: &str) -> Option<Entry> {
    let (pattern, numbers) = text.rsplit_once(':')?;
    let numbers = match numbers.trim() {
        scalar if scalar.eq_ignore_ascii_case("scalar") => vec![],
        numbers => numbers.split(['x', 'X', '×']).map(number).collect::<Option<_>>()?,
    };
    Some(Entry { pattern: name(pattern)?, numbers })
}

fn assignment(text: &str) -> Option<(String, String)> {
    let (left, right) = text.rsplit_once('=')?;
    Some((name(left)?, right.into()))
}

fn name(text: &str) -> Option<String> {
    let text = text.trim();
    let unquoted = ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(text).to_owned()).filter(|name| !name.is_empty())
}

fn number(text: &str) -> Option<i64> {
    text.trim().replace('_', "").parse().ok()
}
