//! Another type for an input or output, with a Cast inside: by `--io-type`, or since the target lacks its own.

use std::collections::{BTreeMap, BTreeSet};

use super::verdict::Verdict;
use super::{Int64, Narrowing};
use crate::analysis::{Analysis, Range};
use crate::diagnostic::{Code, Error, Result, Warning, join, name_list, shell_word};
use crate::graph::{DType, Model, Node, Type};
use crate::operators::possible_dtypes;
use crate::profile::Envelope;

pub fn apply(
    model: &mut Model,
    envelope: &Envelope,
    options: &Narrowing,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    if options.io_types.is_empty() && !possible_dtypes(model).overlaps(options.target.lacking_integers) {
        return Ok(());
    }
    let analysis = Analysis::of(model, envelope);
    let mut io_types = for_lacking_integers(model, &analysis, options)?;
    io_types.extend(options.io_types.clone());
    for (name, &to) in &io_types {
        let input = model.inputs().position(|(_, input)| input.name == *name);
        let output = model.graph.outputs.iter().position(|output| output.name == *name);
        let value = input
            .map(|index| model.graph.inputs[index])
            .or(output.map(|index| model.graph.outputs[index].value));
        let fact = analysis.fact(value.ok_or_else(|| unknown_name(model, name))?);
        let is_number = |dtype: &DType| dtype.is_integer() || dtype.is_float();
        let Some(from) = fact.dtype.filter(|from| is_number(from) && is_number(&to) && !fact.is_container)
        else {
            return Err(Error::refused(Code::TypeMismatch, format!("`{name}` cannot be cast to {to}"))
                .hint("--io-type is for tensors of numbers"));
        };
        if to == DType::I64 && !options.target.has_int64 || to == DType::F64 && !options.target.has_float64 {
            return Err(Error::refused(
                Code::TypeMismatch,
                format!("`{name}` cannot be {to}, which {} lacks", options.target.name),
            ));
        }
        if from == to {
            continue;
        }
        if from.is_integer() && to.is_integer() && to != DType::Bool {
            match Verdict::of_range(&analysis, fact.range, to) {
                Verdict::CanOverflow(_) => return Err(does_not_fit(name, fact.range, to)),
                // An input of the new type holds no more than that type does.
                Verdict::Unknown(_) if input.is_none() => warnings.push(unproved(name, to, options)?),
                _ => {}
            }
        }
        warnings.push(retyped(if input.is_some() { "input" } else { "output" }, name, from, to));
        match (input, output) {
            (Some(index), _) => retype_input(model, index, from, to),
            (None, Some(index)) => retype_output(model, index, to),
            (None, None) => unreachable!("the name was found"),
        }
    }
    Ok(())
}

/// UINT32 and UINT64 ports go the way of INT64. One of 16 bits only changes if the user says so.
fn for_lacking_integers(
    model: &Model,
    analysis: &Analysis,
    options: &Narrowing,
) -> Result<BTreeMap<String, DType>> {
    let inputs = model.inputs().map(|(id, input)| (&input.name, id));
    let outputs = model.graph.outputs.iter().map(|output| (&output.name, output.value));
    let (mut wide, mut short) = (BTreeMap::new(), BTreeSet::new());
    for (name, id) in inputs.chain(outputs).filter(|(name, _)| !options.io_types.contains_key(*name)) {
        let fact = analysis.fact(id);
        match fact.dtype.filter(|&dtype| fact.is(dtype) && options.target.lacking_integers.contains(dtype)) {
            Some(dtype) if dtype.bits() < 32 => _ = short.insert(name),
            Some(_) => {
                _ = wide.insert(name.clone(), if options.may_keep_int64() { DType::I64 } else { DType::I32 })
            }
            None => {}
        }
    }
    if short.is_empty() {
        return Ok(wide);
    }
    let flags = short.iter().map(|name| format!("--io-type {}", shell_word(&format!("{name}=int32"))));
    let message =
        format!("{} has no inputs or outputs of 16-bit integers: {}", options.target.name, name_list(&short));
    Err(Error::refused(Code::TypeMismatch, message).hint(format!("add {}", join(flags, " "))))
}

pub fn retyped(role: &str, name: &str, from: DType, to: DType) -> Warning {
    Warning::new(Code::IoTypeChanged, format!("the {role} `{name}` changes from {from} to {to}"))
}

fn retype_input(model: &mut Model, index: usize, from: DType, to: DType) {
    let (values, old) = (&mut model.values, model.graph.inputs[index]);
    let new = values.add(values[old].name.clone());
    values[new].declared = values[old].declared.take();
    values[new].declared.iter_mut().for_each(|declared| declared.set_dtype(to));
    values[old].name = format!("{}_{from}", values[old].name);
    model.graph.inputs[index] = new;
    model.graph.nodes.insert(0, Node::cast(new, from, old));
    // An input that is also an output has one name, and so one type.
    for output in model.graph.outputs.iter_mut().filter(|output| output.name == values[new].name) {
        (output.value, output.declared) = (new, values[new].declared.clone());
    }
}

fn retype_output(model: &mut Model, index: usize, to: DType) {
    let output = &mut model.graph.outputs[index];
    let cast = model.values.derive(output.value, to.name());
    model.graph.nodes.push(Node::cast(std::mem::replace(&mut output.value, cast), to, cast));
    output.declared.get_or_insert(Type::Tensor { dtype: to, shape: None }).set_dtype(to);
}

fn unknown_name(model: &Model, name: &str) -> Error {
    let names = model
        .inputs()
        .map(|(_, input)| &input.name)
        .chain(model.graph.outputs.iter().map(|output| &output.name));
    Error::refused(Code::UnknownName, format!("--io-type names `{name}`, which is no input or output"))
        .hint(format!("those are {}", name_list(names)))
}

fn does_not_fit(name: &str, range: Range, to: DType) -> Error {
    Error::refused(Code::IoTypeOverflow, format!("`{name}` spans {range}, which does not fit {to}"))
        .hint(if to == DType::I64 { "no signed type is wider" } else { "give it a wider --io-type" })
}

fn unproved(name: &str, to: DType, options: &Narrowing) -> Result<Warning> {
    let message = format!("the output `{name}` is not proved to fit {to}");
    let hint = format!(
        "add --range {}, or ranges for what it is computed from",
        shell_word(&format!("{name}=LO..HI"))
    );
    match options.int64 {
        Int64::Strict => Err(Error::refused(Code::Int64Unproved, message).hint(hint)),
        _ => Ok(Warning::new(Code::Int64Unproved, message).hint(hint)),
    }
}
