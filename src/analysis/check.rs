//! Tries each profile against the graph. TensorRT builds an engine that cannot run at its own
//! largest shape, with no more than a warning.

use rustc_hash::FxHashSet;

use super::{Analysis, Fault};
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::Model;
use crate::profile::{InputProfile, Point, Profiles};

/// Refuses a model with a node that is certain to fail at the min, opt or max of a profile.
pub fn check_profiles(model: &Model, profiles: &Profiles) -> Result<()> {
    for (index, profile) in profiles.each.iter().enumerate() {
        let mut tried = vec![];
        for point in Point::ALL {
            let envelope = profiles.at(index, point);
            if tried.contains(&envelope) {
                continue;
            }
            if let Some(fault) = Analysis::of(model, &envelope).fault {
                let place = if profiles.each.len() > 1 {
                    format!("{point} of profile {index}")
                } else {
                    point.to_string()
                };
                return Err(explain(model, &fault, profile, point, &place));
            }
            tried.push(envelope);
        }
    }
    Ok(())
}

fn explain(
    model: &Model,
    Fault(result, reason): &Fault,
    profile: &[InputProfile],
    point: Point,
    place: &str,
) -> Error {
    let name = &model.values[*result].name;
    let Some(node) = model.graph.producers().get(result).map(|node| node.describe(&model.values)) else {
        return Error::refused(Code::ModelCannotRun, format!("`{name}` cannot be as given: {reason}"));
    };
    let mut ancestors = FxHashSet::from_iter([*result]);
    for node in model.graph.all_nodes().into_iter().rev() {
        if node.results().any(|id| ancestors.contains(&id)) {
            node.for_each_use(&mut |id| _ = ancestors.insert(id));
        }
    }
    let names: Vec<_> =
        model.inputs().filter(|(id, _)| ancestors.contains(id)).map(|(_, input)| &input.name).collect();
    let culprits: Vec<_> =
        profile.iter().filter(|input| input.is_dynamic && names.contains(&&input.name)).collect();
    let culprits: Vec<_> =
        culprits.into_iter().filter_map(|input| Some((&input.name, input.describe(point)?))).collect();
    let cause = format!("{node} cannot give `{name}`: {reason}");
    if culprits.is_empty() {
        return Error::refused(Code::ModelCannotRun, cause)
            .hint("the model fails at any input size; check how it was exported or edited");
    }
    let inputs = name_list(culprits.iter().map(|(name, _)| name));
    Error::refused(Code::ModelCannotRun, format!("the model cannot run with {inputs} at {place}"))
        .details(culprits.iter().map(|(name, sizes)| format!("`{name}` is {sizes}")))
        .details([cause])
        .hint(format!("give {inputs} a {point} that the model takes; an export may have fixed a size that it calls dynamic"))
}
