//! The dimensions that inputs share by name, and those that `--dim` derives from others.

use std::collections::BTreeMap;

use super::sum::Sum;
use super::{InputProfile, ProfileSpec, Triple};
use crate::diagnostic::{Code, Error, Result, Warning, join, name_list, shell_word};
use crate::graph::{Extent, Type};

const RENAME_AXES: &str =
    "give each axis a name of its own in the model, as in dynamic_axes of torch.onnx.export";

pub struct Input<'a> {
    pub name: &'a str,
    pub declared: &'a Type,
    /// The number of its elements, if the model uses them as a shape.
    pub shape_values: Option<usize>,
}

/// Dimensions of one name are one dimension, so the bounds of any go for all.
pub fn share_named_dimensions(
    inputs: &[Input],
    spec: &ProfileSpec,
    profile: &mut [InputProfile],
) -> Result<()> {
    let mut uses = BTreeMap::<&str, Vec<(&str, &mut Option<Triple>)>>::new();
    for (input, bound) in inputs.iter().zip(profile) {
        for (extent, axis) in
            input.declared.shape().into_iter().flatten().zip(bound.axes.iter_mut().flatten())
        {
            if let Extent::Named(name) = extent {
                uses.entry(name).or_default().push((input.name, axis));
            }
        }
    }
    for (name, &triple) in &spec.dims {
        if !uses.contains_key(name.as_str()) {
            let inputs = inputs.iter().map(|input| format!("`{}` is {}", input.name, input.declared));
            return Err(Error::refused(Code::UnknownName, format!("no input has a dimension `{name}`"))
                .details(inputs.take(16))
                .hint(other_dimensions(
                    name,
                    triple,
                    uses.keys().copied().filter(|name| !spec.dims.contains_key(*name)),
                )));
        }
        check_order(&format!("the dimension `{name}`"), triple)?;
        if triple[0] < 0 {
            return Err(Error::refused(
                Code::InvalidProfile,
                format!("the dimension `{name}` cannot be {}", triple[0]),
            ));
        }
    }
    for (name, uses) in uses {
        let by_input = uses.iter().filter_map(|(input, axis)| Some((format!("`{input}`"), (**axis)?)));
        let claims: Vec<_> =
            by_input.chain(spec.dims.get(name).map(|&triple| ("--dim".into(), triple))).collect();
        if claims.iter().any(|(_, triple)| *triple != claims[0].1) {
            let is_repeated = uses.windows(2).any(|pair| pair[0].0 == pair[1].0);
            let remedy = match is_repeated {
                true => format!("if they can differ, {RENAME_AXES}"),
                false => format!("bound it once, with --dim {}=MIN:OPT:MAX", shell_word(name)),
            };
            let message = format!("the dimension `{name}` is given different sizes");
            return Err(Error::refused(Code::InvalidProfile, message)
                .details(claims.iter().map(|(source, triple)| format!("{} by {source}", join(triple, ":"))))
                .hint(format!("dimensions of one name are equal; {remedy}")));
        }
        uses.into_iter().for_each(|(_, axis)| *axis = claims.first().map(|(_, triple)| *triple));
    }
    Ok(())
}

/// Bounds each dimension that `--dim` relates to others, once those have their own bounds.
pub fn follow_relations(inputs: &[Input], spec: &ProfileSpec, profile: &mut [InputProfile]) -> Result<()> {
    let (mut spec, mut open) = (spec.clone(), Vec::from_iter(&spec.relations));
    while let Some(&(first, sum)) = open.first() {
        let axes = inputs.iter().zip(&*profile).flat_map(|(input, bound)| {
            input.declared.shape().into_iter().flatten().zip(bound.axes.iter().flatten())
        });
        let known: BTreeMap<_, _> = axes
            .filter_map(|(extent, &bounds)| match extent {
                Extent::Named(name) => Some((name.as_str(), bounds?)),
                _ => None,
            })
            .collect();
        let solved = |(index, (_, sum)): (usize, &(_, &Sum))| {
            Some((index, sum.bounds(|name| known.get(name).copied())?))
        };
        let Some((index, bounds)) = open.iter().enumerate().find_map(solved) else {
            let missing = name_list(sum.names().filter(|name| !known.contains_key(name)));
            return Err(Error::usage(
                Code::InvalidOption,
                format!("--dim derives `{first}` from {missing}, which is no dimension with bounds"),
            )
            .hint(format!(
                "write it like {}; the dimensions with bounds are {}",
                shell_word(&format!("{first}=1:4:8")),
                name_list(known.keys())
            )));
        };
        spec.dims.insert(open.remove(index).0.clone(), bounds);
        share_named_dimensions(inputs, &spec, profile)?;
    }
    Ok(())
}

/// Exporters name dimensions like `s77` or `2*h`, where the user has thought of `batch` or `h`.
fn other_dimensions<'a>(given: &str, bounds: Triple, open: impl Iterator<Item = &'a str>) -> String {
    const MAX_SHOWN: usize = 8;
    let flag = |name: &str| {
        let derived = Sum::parse(name).and_then(|sum| sum.bounds(|term| (term == given).then_some(bounds)));
        let sizes = match derived.unwrap_or(bounds) {
            [min, _, max] if min == max => min.to_string(),
            sizes => join(sizes, ":"),
        };
        format!("--dim {}", shell_word(&format!("{name}={sizes}")))
    };
    match join(open.take(MAX_SHOWN).map(flag), " or ") {
        flags if flags.is_empty() => {
            "no other named dimension is open; --shapes bounds an input as a whole".into()
        }
        flags => format!("use the model's own name for it: {flags}"),
    }
}

/// Some exporters give every open axis one name, such as `dynamic`, without meaning that they are equal.
pub fn warn_of_repeated_dimensions(
    inputs: &[Input],
    profiles: &[Vec<InputProfile>],
    warnings: &mut Vec<Warning>,
) {
    for (index, input) in inputs.iter().enumerate() {
        let mut axes_by_name = BTreeMap::<_, Vec<_>>::new();
        for (axis, extent) in input.declared.shape().unwrap_or_default().iter().enumerate() {
            if let Extent::Named(name) = extent {
                axes_by_name.entry(name).or_default().push(axis);
            }
        }
        for (name, axes) in axes_by_name {
            // Where the profile allows a single size, the axes are equal whatever they are called.
            let has_one_size = |profile: &Vec<InputProfile>| {
                let bounds = profile[index].axes.as_ref().and_then(|bounds| bounds[axes[0]]);
                bounds.is_some_and(|[min, _, max]| min == max)
            };
            if axes.len() == 1 || profiles.iter().all(has_one_size) {
                continue;
            }
            let message = format!(
                "axes {} of `{}` share the name `{name}`, so the result is only right where they are equal",
                join(&axes, " and "),
                input.name,
            );
            let hint = format!("if they can differ, {RENAME_AXES}");
            warnings.push(Warning::new(Code::RepeatedDimension, message).hint(hint));
        }
    }
}

pub fn check_order(subject: &str, triple @ [min, opt, max]: Triple) -> Result<()> {
    if triple.is_sorted() {
        return Ok(());
    }
    Err(Error::refused(Code::InvalidProfile, format!("{subject} has min {min}, opt {opt} and max {max}"))
        .hint("give min <= opt <= max"))
}
