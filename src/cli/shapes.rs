//! The options that say which sizes and values a model's inputs take.

use std::collections::BTreeMap;

use clap::{ArgMatches, Args};
use modelkiln::{Code, Error, ErrorKind, Point, ProfileSpec, Shapes};

#[derive(Args)]
#[command(next_help_heading = "Shapes and ranges")]
pub struct ShapeOptions {
    /// Bound a named dimension in every input that has it, or derive it as in total=past+sequence
    #[arg(long, value_name = "NAME=MIN:OPT:MAX|NAME=N")]
    dim: Vec<String>,
    /// The smallest shapes, as in ids:1x8,mask:1x8
    #[arg(long, alias = "minShapes", value_name = "SPEC")]
    min_shapes: Vec<String>,
    /// The shapes to tune for
    #[arg(long, alias = "optShapes", value_name = "SPEC")]
    opt_shapes: Vec<String>,
    /// The largest shapes
    #[arg(long, alias = "maxShapes", value_name = "SPEC")]
    max_shapes: Vec<String>,
    /// Fix all three, for an input with no other bounds
    #[arg(long, value_name = "SPEC")]
    shapes: Vec<String>,
    /// Start another profile: the shape options after it belong to profile N
    #[arg(long, value_name = "N")]
    profile: Vec<usize>,
    /// The inclusive values of an integer tensor, or those to try for a float input
    #[arg(long, value_name = "TENSOR=LO..HI")]
    range: Vec<String>,
    /// The element type of a TorchScript input [default: the traced type, else float32]
    #[arg(long, value_name = "INPUT=TYPE", value_parser = super::values::assignment)]
    dtype: Vec<(String, String)>,
}

impl ShapeOptions {
    /// `matches` has the order of the options, which decides the profile that each belongs to.
    pub fn resolve(&self, matches: &ArgMatches) -> Result<Shapes, Error> {
        let positions = |id| matches.indices_of(id).into_iter().flatten();
        let starts: Vec<_> = positions("profile").zip(self.profile.iter().copied()).collect();
        let profile_at =
            |position| starts.iter().rfind(|(start, _)| *start < position).map_or(0, |&(_, number)| number);
        let mut profiles: BTreeMap<_, _> =
            self.profile.iter().map(|&number| (number, ProfileSpec::default())).collect();
        let is_repeated = profiles.len() != self.profile.len();

        for (position, text) in positions("dim").zip(&self.dim) {
            profiles.entry(profile_at(position)).or_default().add_dim(text)?;
        }
        let options = [
            ("min_shapes", &self.min_shapes, Some(Point::Min)),
            ("opt_shapes", &self.opt_shapes, Some(Point::Opt)),
            ("max_shapes", &self.max_shapes, Some(Point::Max)),
            ("shapes", &self.shapes, None),
        ];
        for (id, texts, point) in options {
            for (position, text) in positions(id).zip(texts) {
                profiles.entry(profile_at(position)).or_default().add_shapes(point, text)?;
            }
        }
        if is_repeated || !profiles.keys().copied().eq(0..profiles.len()) {
            return Err(Error::new(
                ErrorKind::Usage,
                "--profile must number the profiles from 0, each once and with no gaps",
            )
            .with_code(Code::InvalidOption));
        }
        let mut shapes = Shapes::default();
        shapes.profiles = profiles.into_values().collect();
        shapes.dtypes.extend(self.dtype.iter().cloned());
        self.range.iter().try_for_each(|text| shapes.add_range(text))?;
        Ok(shapes)
    }
}
