//! Matches what the user typed with a model's inputs.

use rustc_hash::FxHashSet;

use super::dimensions::{
    Input, check_order, follow_relations, share_named_dimensions, warn_of_repeated_dimensions,
};
use super::spec::Entry;
use super::{InputProfile, Point, ProfileSpec, Profiles, Shapes, Triple};
use crate::diagnostic::{Code, Error, Result, Warning, join, name_list, shell_word};
use crate::graph::{DType, Extent, Model, Type, Value};
use crate::operators::shape_inputs;

/// TensorRT's limit on the elements of a shape tensor.
const MAX_SHAPE_VALUES: u64 = 64;

/// With `must_be_complete`, as for an engine, every dynamic dimension needs bounds.
pub fn bind(
    model: &Model,
    shapes: &Shapes,
    must_be_complete: bool,
    warnings: &mut Vec<Warning>,
) -> Result<Profiles> {
    let shapes = &with_ranges_by_type(model, shapes)?;
    check_ranges(model, shapes)?;
    check_dtypes(model, shapes)?;
    let inputs = inputs(model);
    let unspecified = [ProfileSpec::default()];
    let specs = if shapes.profiles.is_empty() { &unspecified[..] } else { &shapes.profiles };
    let bind = |(index, spec)| {
        let profile = bind_one(&inputs, spec, shapes, warnings).and_then(|profile| {
            if must_be_complete { require_bounds(&inputs, profile) } else { Ok(profile) }
        });
        profile.map_err(|error| error.details((specs.len() > 1).then(|| format!("in profile {index}"))))
    };
    let each: Vec<_> = specs.iter().enumerate().map(bind).collect::<Result<_>>()?;
    warn_of_repeated_dimensions(&inputs, &each, warnings);
    Ok(Profiles { each, ranges: shapes.ranges.clone(), float_ranges: shapes.float_ranges.clone() })
}

/// The option that bounds one axis of an input, for a hint.
pub fn flag_for_axis(input: &str, declared: &Type, axis: usize) -> String {
    let extents = declared.shape().unwrap_or_default();
    if let Some(Extent::Named(name)) = extents.get(axis) {
        return format!("--dim {}", shell_word(&format!("{name}=MIN:OPT:MAX")));
    }
    let flag = |point: Point| {
        let size = |extent: &Extent| {
            extent.fixed().map_or(point.to_string().to_uppercase(), |size| size.to_string())
        };
        let sizes = if extents.is_empty() { "SHAPE".into() } else { join(extents.iter().map(size), "x") };
        format!("--{point}-shapes {}", shell_word(&format!("{input}:{sizes}")))
    };
    join(Point::ALL.map(flag), " ")
}

fn inputs(model: &Model) -> Vec<Input<'_>> {
    let used_as_shapes = shape_inputs(model);
    let inputs = model.inputs().filter_map(|(id, input)| {
        let declared = input.declared.as_ref()?;
        let count = match declared.shape() {
            Some([]) => Some(1),
            Some([Extent::Fixed(count @ 1..=MAX_SHAPE_VALUES)]) => Some(*count as usize),
            _ => None,
        };
        let is_shape =
            used_as_shapes.contains(&id) && matches!(declared.dtype(), Some(DType::I32 | DType::I64));
        Some(Input { name: &input.name, declared, shape_values: count.filter(|_| is_shape) })
    });
    inputs.collect()
}

fn check_dtypes(model: &Model, shapes: &Shapes) -> Result<()> {
    for (name, given) in &shapes.dtypes {
        let (_, input) = model.inputs().find(|(_, input)| input.name == *name).ok_or_else(|| {
            Error::refused(Code::UnknownName, format!("--dtype names `{name}`, which is no input"))
                .hint(format!("the inputs are {}", name_list(model.inputs().map(|(_, input)| &input.name))))
        })?;
        if input.declared.as_ref().and_then(Type::dtype)
            != Some(given.parse().map_err(|cause| Error::usage(Code::InvalidOption, cause))?)
        {
            return Err(Error::refused(
                Code::TypeMismatch,
                format!("the model says that `{name}` is not {given}"),
            )
            .hint("--dtype is for TorchScript; --io-type changes the type of an input"));
        }
    }
    Ok(())
}

/// A float input's range is among the floats, even if its bounds were typed whole.
fn with_ranges_by_type(model: &Model, shapes: &Shapes) -> Result<Shapes> {
    let is_float =
        |input: &&Value| input.declared.as_ref().and_then(Type::dtype).is_some_and(DType::is_float);
    let floats: Vec<_> =
        model.inputs().map(|(_, input)| input).filter(is_float).map(|input| &input.name).collect();
    if let Some(name) = shapes.float_ranges.keys().find(|name| !floats.contains(name)) {
        let message = format!("the --range of `{name}` is not in whole numbers, and it is no float input");
        return Err(Error::refused(Code::InvalidProfile, message)
            .hint(format!("the model's float inputs are {}", name_list(floats))));
    }
    let mut shapes = shapes.clone();
    for name in floats {
        let range = shapes.ranges.remove(name).map(|(lo, hi)| (name.clone(), (lo as f64, hi as f64)));
        shapes.float_ranges.extend(range);
    }
    Ok(shapes)
}

fn check_ranges(model: &Model, shapes: &Shapes) -> Result<()> {
    if shapes.ranges.is_empty() {
        return Ok(());
    }
    let tensors: FxHashSet<_> =
        model.graph.definitions().into_iter().map(|id| &model.values[id].name).collect();
    let dtypes =
        || model.inputs().filter_map(|(_, input)| Some((&input.name, input.declared.as_ref()?.dtype()?)));
    for (name, &(lo, hi)) in &shapes.ranges {
        let (code, complaint) = match dtypes().find(|(input, _)| *input == name) {
            Some((_, dtype)) if !dtype.is_integer() => {
                (Code::InvalidProfile, format!("--range is for numbers, but `{name}` is {dtype}"))
            }
            Some((_, dtype)) if !dtype.holds(lo.into()) || !dtype.holds(hi.into()) => (
                Code::InvalidProfile,
                format!("`{name}` is {dtype}, which cannot hold its --range of {lo}..{hi}"),
            ),
            None if !tensors.contains(name) => {
                (Code::UnknownName, format!("--range names `{name}`, which is no input or computed tensor"))
            }
            _ => continue,
        };
        let integers = name_list(dtypes().filter(|(_, dtype)| dtype.is_integer()).map(|(name, _)| name));
        return Err(
            Error::refused(code, complaint).hint(format!("the model's integer inputs are {integers}"))
        );
    }
    Ok(())
}

fn bind_one(
    inputs: &[Input],
    spec: &ProfileSpec,
    shapes: &Shapes,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<InputProfile>> {
    let mut entries = spec.bounds.iter().flatten().chain(&spec.fixed);
    if let Some(entry) = entries.find(|entry| !inputs.iter().any(|input| entry.matches(input.name))) {
        return Err(Error::refused(Code::UnknownName, format!("the model has no input `{}`", entry.pattern))
            .hint(format!("its inputs are {}", name_list(inputs.iter().map(|input| input.name)))));
    }
    let mut profile = vec![];
    for input in inputs {
        profile.push(input.bind(given(spec, input.name, warnings), shapes.ranges.get(input.name).copied())?);
    }
    share_named_dimensions(inputs, spec, &mut profile)?;
    follow_relations(inputs, spec, &mut profile)?;
    Ok(profile)
}

/// The numbers given for an input at each point. As in trtexec, a missing point copies another.
fn given<'a>(spec: &'a ProfileSpec, name: &str, warnings: &mut Vec<Warning>) -> Option<[&'a [i64]; 3]> {
    let find = |entries: &'a Vec<Entry>| {
        let entry = entries.iter().rfind(|entry| entry.pattern == name);
        entry.or_else(|| entries.iter().rfind(|entry| entry.matches(name))).map(|entry| &entry.numbers[..])
    };
    let found @ [min, opt, max] = spec.bounds.each_ref().map(find);
    let Some(nearest) = opt.or(max).or(min) else { return find(&spec.fixed).map(|numbers| [numbers; 3]) };
    for point in Point::ALL.into_iter().filter(|&point| found[point as usize].is_none()) {
        let sizes = join(nearest, "x");
        let flag = format!("--{point}-shapes {}", shell_word(&format!("{name}:{sizes}")));
        let warning = Warning::new(
            Code::ShapeAssumed,
            format!("`{name}` has no {point} shape, so that is taken to be {sizes}"),
        );
        warnings.push(warning.hint(format!("add {flag}, with the sizes that you need")));
    }
    Some(found.map(|numbers| numbers.unwrap_or(nearest)))
}

impl Input<'_> {
    fn bind(&self, given: Option<[&[i64]; 3]>, range: Option<(i64, i64)>) -> Result<InputProfile> {
        let extents = self.declared.shape();
        let fixed = |extent: &Extent| extent.fixed().map(|size| [size as i64; 3]);
        let axes: Option<Vec<_>> = extents.map(|extents| extents.iter().map(fixed).collect());
        let is_dynamic = self.shape_values.is_some() || axes.as_ref().is_none_or(|axes| axes.contains(&None));
        let values =
            self.shape_values.zip(range).map(|(count, (lo, hi))| vec![[lo, lo.midpoint(hi), hi]; count]);
        let mut profile = InputProfile { name: self.name.into(), is_dynamic, axes, values };
        let Some(given) = given else { return Ok(profile) };

        let count = given[0].len();
        let are_values = self.shape_values == Some(count);
        let suits = |numbers: &[i64]| {
            let fits =
                |(extent, &size): (&Extent, &i64)| extent.fixed().is_none_or(|fixed| fixed as i64 == size);
            let suits_extents =
                |extents: &[Extent]| extents.len() == count && extents.iter().zip(numbers).all(fits);
            numbers.len() == count
                && (are_values || extents.is_none_or(suits_extents) && numbers.iter().all(|&n| n >= 0))
        };
        if let Some(point) = Point::ALL.into_iter().find(|&point| !suits(given[point as usize])) {
            let (name, declared, sizes) = (self.name, self.declared, join(given[point as usize], "x"));
            return Err(Error::refused(
                Code::InvalidProfile,
                format!("`{name}` is {declared}, so its {point} shape cannot be {sizes}"),
            )
            .hint("only the dimensions that the model leaves open can vary"));
        }
        let triples: Vec<Triple> = (0..count).map(|index| given.map(|numbers| numbers[index])).collect();
        for (index, triple) in triples.iter().enumerate() {
            check_order(
                &format!("{} {index} of `{}`", if are_values { "value" } else { "axis" }, self.name),
                *triple,
            )?;
            if let Some((lo, hi)) = range.filter(|&(lo, hi)| are_values && (triple[0] < lo || triple[2] > hi))
            {
                return Err(Error::refused(
                    Code::InvalidProfile,
                    format!("the profile of `{}` leaves its --range of {lo}..{hi}", self.name),
                ));
            }
        }
        match are_values {
            true => profile.values = Some(triples),
            false => profile.axes = Some(triples.into_iter().map(Some).collect()),
        }
        Ok(profile)
    }
}

fn require_bounds(inputs: &[Input], profile: Vec<InputProfile>) -> Result<Vec<InputProfile>> {
    let (mut gaps, mut flags) = (vec![], vec![]);
    for (input, bound) in inputs.iter().zip(&profile) {
        let Input { name, declared, .. } = *input;
        if declared.dtype().is_none() {
            return Err(Error::refused(
                Code::UnsupportedInterface,
                format!("the input `{name}` is a {declared}, but an engine only takes tensors"),
            ));
        }
        let open = bound
            .axes
            .as_ref()
            .map_or(vec![0], |axes| (0..axes.len()).filter(|&i| axes[i].is_none()).collect());
        gaps.extend(open.first().map(|_| format!("`{name}` is {declared}")));
        flags.extend(open.into_iter().map(|axis| flag_for_axis(name, declared, axis)));
        if input.shape_values.is_some() && bound.values.is_none() {
            gaps.push(format!("the values of `{name}` decide a shape"));
            flags.push(format!("--range {}", shell_word(&format!("{name}=LO..HI"))));
        }
    }
    let mut seen = FxHashSet::default();
    flags.retain(|flag| seen.insert(flag.clone()));
    match gaps.is_empty() {
        true => Ok(profile),
        false => {
            Err(Error::refused(Code::MissingBounds, "an engine needs bounds for every dynamic dimension")
                .details(gaps)
                .hint(format!("add {}", flags.join(" "))))
        }
    }
}
