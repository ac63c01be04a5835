//! Gives inputs and outputs other names.

use super::Edits;
use crate::diagnostic::{Code, Error, Result, name_list, nearest_few};
use crate::graph::Model;
use crate::profile::Profiles;

pub fn rename(model: &mut Model, profiles: &mut Profiles, edits: &Edits) -> Result<()> {
    let inputs = model.inputs().map(|(_, input)| &input.name);
    let ports: Vec<_> =
        inputs.chain(model.graph.outputs.iter().map(|output| &output.name)).map(String::as_str).collect();
    for (old, new) in &edits.renames {
        if !ports.contains(&old.as_str()) {
            return Err(Error::refused(
                Code::UnknownName,
                format!("--rename names `{old}`, which is no input or output"),
            )
            .hint(format!("the nearest names are {}", name_list(nearest_few(old, ports)))));
        }
        // An old name stays taken, since other options may still use it.
        if old != new && (ports.contains(&new.as_str()) || edits.old_name(new) != *old) {
            let message =
                format!("--rename cannot call `{old}` `{new}`, which names another input or output");
            return Err(Error::usage(Code::ConflictingOptions, message));
        }
    }
    for &id in &model.graph.inputs {
        model.values[id].name = edits.new_name(&model.values[id].name);
    }
    for output in &mut model.graph.outputs {
        output.name = edits.new_name(&output.name);
    }
    for input in profiles.each.iter_mut().flatten() {
        input.name = edits.new_name(&input.name);
    }
    profiles.ranges = profiles.ranges.iter().map(|(name, &range)| (edits.new_name(name), range)).collect();
    profiles.float_ranges =
        profiles.float_ranges.iter().map(|(name, &range)| (edits.new_name(name), range)).collect();
    Ok(())
}
