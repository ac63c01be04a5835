//! Profiles against the sizes that an export holds for: its ranges, its derived sizes and its guards.

use std::collections::BTreeMap;

use super::formula::Formula;
use super::inputs::{Input, Inputs, Symbol};
use crate::diagnostic::{Code, Error, Result, Warning, join, name_list};
use crate::graph::Model;
use crate::profile::{self, Envelope, InputProfile, Point, Profiles, Shapes, Triple};

/// How many sizes of a symbol each guard is tried on. Guards repeat long before that.
const MAX_TRIED: usize = 4096;
const GREATEST_SIZE: i64 = i32::MAX as i64;
/// PyTorch exports as if no dynamic size were below this, and still runs the result there.
const LEAST_EXPORTED: i64 = 2;

/// The values of symbols.
pub type Bindings = BTreeMap<String, i64>;

impl Inputs<'_> {
    /// Adds what the user has left open: a symbol's range if it is bounded, and each size that follows from others.
    pub fn complete(&self, shapes: &Shapes) -> Result<Shapes> {
        let (mut shapes, bound) = (shapes.clone(), self.bind(shapes)?);
        let example = self.solve(&|input, axis| self.all[input].example[axis]);
        for (index, profile) in bound.each.iter().enumerate() {
            let mut points = Point::ALL.map(|point| self.at_point(profile, point));
            for (name, symbol) in &self.symbols {
                if let (Some(greatest), Some(&opt)) = (symbol.greatest, example.get(name)) {
                    for (point, size) in points.iter_mut().zip([symbol.least.max(1).min(opt), opt, greatest])
                    {
                        point.entry(name.clone()).or_insert(size);
                    }
                }
            }
            for (input, axis, _) in self.axes(profile).filter(|(.., bounds)| bounds.is_none()) {
                if let [Some(min), Some(opt), Some(max)] =
                    points.each_ref().map(|point| value(&input.sizes[axis], point))
                {
                    shapes.profiles.resize_with(bound.each.len(), Default::default);
                    shapes.profiles[index].bound_dimension(self.dimension(input, axis), [min, opt, max]);
                }
            }
        }
        Ok(shapes)
    }

    pub fn bind(&self, shapes: &Shapes) -> Result<Profiles> {
        let (mut model, mut shapes) = (Model::default(), shapes.clone());
        self.declare(&mut model);
        shapes.ranges.retain(|name, _| self.all.iter().any(|input| input.name == name));
        profile::bind(&model, &shapes, false, &mut vec![])
    }

    /// Refuses a profile that the export does not hold for.
    pub fn check(&self, profiles: &Profiles, warnings: &mut Vec<Warning>) -> Result<()> {
        let mut doubts = vec![];
        for profile in &profiles.each {
            let points = Point::ALL.map(|point| self.at_point(profile, point));
            for (point, bindings) in Point::ALL.into_iter().zip(&points) {
                self.check_derived(profile, point, bindings)?;
                self.check_ranges(bindings, warnings)?;
            }
            for (text, guard) in &self.guards {
                match guard {
                    Some(guard) => doubts.extend(self.check_guard(text, guard, &points)?),
                    None => doubts.push(format!("`{text}`, which kiln cannot read")),
                }
            }
        }
        doubts.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        doubts.dedup();
        if let Some(first) = doubts.first() {
            let more =
                if doubts.len() > 1 { format!(", and {} more", doubts.len() - 1) } else { String::new() };
            let message = format!("the export only holds where its guards do: {first}{more}");
            warnings
                .push(Warning::new(Code::GuardUnchecked, message).hint("run the model only at such sizes"));
        }
        Ok(())
    }

    /// What the import may assume: the profiles, and the recorded ranges where those say nothing.
    pub fn envelope(&self, profiles: &Profiles) -> Envelope {
        let mut envelope = profiles.envelope();
        for input in &self.all {
            let axes = envelope.inputs.get_mut(input.name).and_then(|bounds| bounds.axes.as_mut());
            for (bounds, size) in axes.into_iter().flatten().zip(&input.sizes) {
                if let (None, Formula::Symbol(name)) = (&bounds, size) {
                    let least = self.symbols[name].least.min(GREATEST_SIZE);
                    *bounds = Some((if least > LEAST_EXPORTED { least } else { 1 }, GREATEST_SIZE));
                }
            }
        }
        envelope
    }

    /// The points of the profiles at which recorded sizes hold.
    pub fn exported_points(&self, profiles: &Profiles) -> Vec<Bindings> {
        let points =
            profiles.each.iter().flat_map(|profile| Point::ALL.map(|point| self.at_point(profile, point)));
        points.filter(|point| point.values().all(|&size| size >= LEAST_EXPORTED)).collect()
    }

    fn at_point(&self, profile: &[InputProfile], point: Point) -> Bindings {
        self.solve(&|input, axis| Some(profile[input].axes.as_ref()?[axis]?[point as usize]))
    }

    /// The symbols' values, from the sizes of axes by the numbers of input and axis.
    fn solve(&self, size_of: &dyn Fn(usize, usize) -> Option<i64>) -> Bindings {
        let axes = self.all.iter().enumerate().flat_map(|(index, input)| {
            input.sizes.iter().enumerate().filter_map(move |(axis, size)| Some((size, size_of(index, axis)?)))
        });
        let (plain, derived): (Vec<_>, Vec<_>) =
            axes.partition(|(size, _)| matches!(size, Formula::Symbol(_)));
        let mut bindings = Bindings::new();
        for (formula, size) in plain.into_iter().chain(derived) {
            let open: Vec<_> =
                formula.symbols().into_iter().filter(|name| !bindings.contains_key(*name)).collect();
            let [name] = open[..] else { continue };
            // A derived size grows with its symbol.
            let (mut low, mut high) = (0, size.max(GREATEST_SIZE));
            while low < high {
                let middle = low.midpoint(high);
                let tried = formula
                    .value(&|other| if other == name { Some(middle) } else { bindings.get(other).copied() });
                if tried.is_some_and(|tried| tried < size as f64) { low = middle + 1 } else { high = middle }
            }
            bindings.insert(name.into(), low);
        }
        bindings
    }

    fn axes<'s>(
        &'s self,
        profile: &'s [InputProfile],
    ) -> impl Iterator<Item = (&'s Input<'s>, usize, Option<Triple>)> {
        self.all.iter().zip(profile).flat_map(|(input, bound)| {
            bound.axes.iter().flatten().enumerate().map(move |(axis, bounds)| (input, axis, *bounds))
        })
    }

    fn check_derived(&self, profile: &[InputProfile], point: Point, bindings: &Bindings) -> Result<()> {
        for (input, axis, bounds) in self.axes(profile) {
            if let Some((given, due)) =
                bounds.map(|bounds| bounds[point as usize]).zip(value(&input.sizes[axis], bindings))
                && given != due
            {
                let message = format!("axis {axis} of `{}` cannot be {given} at {point}", input.name);
                return Err(Error::refused(Code::InvalidProfile, message).details([format!(
                    "the export derives it from another size, which would make it {due}"
                )]));
            }
        }
        Ok(())
    }

    fn check_ranges(&self, bindings: &Bindings, warnings: &mut Vec<Warning>) -> Result<()> {
        for (name, &size) in bindings {
            let (Symbol { least, greatest }, place) = (self.symbols[name], self.place_of(name));
            let is_assumed_away = size < LEAST_EXPORTED && least <= LEAST_EXPORTED;
            if size < least && !is_assumed_away || greatest.is_some_and(|greatest| size > greatest) {
                let range =
                    greatest.map_or(format!("{least} or more"), |greatest| format!("{least} to {greatest}"));
                let message = format!("the profile lets {place} be {size}, but it was exported for {range}");
                return Err(Error::refused(Code::InvalidProfile, message)
                    .hint("keep the profile in that range, or export again with a wider Dim"));
            }
            let message =
                format!("the profile lets {place} be {size}, which torch.export assumes that it never is");
            let warning = Warning::new(Code::TracedShapeDiffers, message)
                .hint("if the model branches on that size, compare the results with PyTorch's there");
            if is_assumed_away && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(())
    }

    /// Returns the guard as a doubt if it fails at sizes that no profile could leave out.
    fn check_guard(&self, text: &str, guard: &Formula, points: &[Bindings; 3]) -> Result<Option<String>> {
        let symbols: Vec<_> = guard.symbols().into_iter().collect();
        // An engine cannot hold its data to a guard. An equation still matters, since the export has put
        // one side in place of the other.
        if !symbols.iter().all(|name| self.symbols.contains_key(*name)) {
            return Ok(guard.sides().map(|_| format!("`{text}`, which depends on the data")));
        }
        if guard.value(&|_| Some(LEAST_EXPORTED)).is_none() {
            return Ok(Some(format!("`{text}`, which kiln cannot read")));
        }
        if let Some(point) = points.iter().find(|point| value(guard, point) == Some(0)) {
            return Err(self.broken(text, symbols.iter().map(|name| (*name, point[*name]))));
        }
        let [name] = symbols[..] else {
            let corners = symbols
                .iter()
                .flat_map(|name| [(name, &points[0], &points[2]), (name, &points[2], &points[0])]);
            let mut values = corners.map(|(name, own, others)| {
                guard.value(&|other| if other == *name { own } else { others }.get(other).copied())
            });
            return Ok(values.any(|value| value == Some(0.0)).then(|| format!("`{text}`")));
        };
        let bounds = points[0].get(name).zip(points[2].get(name));
        let sizes = bounds
            .map_or(self.symbols[name].least.max(LEAST_EXPORTED)..=GREATEST_SIZE, |(&min, &max)| min..=max);
        match sizes.take(MAX_TRIED).find(|&size| guard.value(&|_| Some(size)) == Some(0.0)) {
            // An equation that holds at both ends and not between asks for multiples.
            Some(_) if bounds.is_none() || guard.sides().is_some() => Ok(Some(format!("`{text}`"))),
            Some(size) => Err(self.broken(text, [(name, size)].into_iter())),
            None => Ok(None),
        }
    }

    fn broken<'n>(&self, guard: &str, sizes: impl Iterator<Item = (&'n str, i64)>) -> Error {
        let sizes = join(sizes.map(|(name, size)| format!("{} is {size}", self.place_of(name))), " and ");
        Error::refused(Code::InvalidProfile, format!("the export does not hold where {sizes}"))
            .details([format!("it requires {guard}")])
            .hint("leave that out of the profile, with --profile for the sizes on each side, or export at such a size")
    }

    fn place_of(&self, symbol: &str) -> String {
        let first_use = |input: &Input| {
            let axis = input
                .sizes
                .iter()
                .position(|size| matches!(size, Formula::Symbol(name) if name == symbol))?;
            Some(format!("axis {axis} of `{}` (`{symbol}`)", input.name))
        };
        self.all.iter().find_map(first_use).unwrap_or_else(|| name_list([symbol]))
    }
}

pub fn value(formula: &Formula, bindings: &Bindings) -> Option<i64> {
    formula.value(&|name| bindings.get(name).copied()).map(|value| value as i64)
}
