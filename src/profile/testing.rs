//! Profiles for tests, written as on the command line.

use super::{Envelope, Point, ProfileSpec, Profiles, Shapes, bind};
use crate::diagnostic::Result;
use crate::graph::{Model, text};

/// Reads options such as `--dim n=1:2:4 --range ids=0..9`. Each `--profile N` starts another.
pub fn shapes(options: &str) -> Result<Shapes> {
    let mut shapes = Shapes { profiles: vec![ProfileSpec::default()], ..Shapes::default() };
    for option in options.split_whitespace().collect::<Vec<_>>().chunks(2) {
        let (spec, value) = (shapes.profiles.last_mut().unwrap(), option[1]);
        match option[0] {
            "--dim" => spec.add_dim(value)?,
            "--min-shapes" => spec.add_shapes(Some(Point::Min), value)?,
            "--opt-shapes" => spec.add_shapes(Some(Point::Opt), value)?,
            "--max-shapes" => spec.add_shapes(Some(Point::Max), value)?,
            "--shapes" => spec.add_shapes(None, value)?,
            "--range" => shapes.add_range(value)?,
            "--profile" => shapes.profiles.push(ProfileSpec::default()),
            other => panic!("no option {other}"),
        }
    }
    Ok(shapes)
}

pub fn profiles(model: &Model, options: &str) -> Profiles {
    bind(model, &shapes(options).unwrap(), false, &mut vec![]).unwrap()
}

/// A model from its text, which may use the forms of its opset.
pub fn model_from(text: &str) -> Model {
    let mut model = text::parse(text).unwrap();
    crate::opsets::upgrade(&mut model).unwrap();
    model
}

/// A model from its text, with the envelope that the options give it.
pub fn model_under(text: &str, options: &str) -> (Model, Envelope) {
    let model = model_from(text);
    let envelope = profiles(&model, options).envelope();
    (model, envelope)
}
