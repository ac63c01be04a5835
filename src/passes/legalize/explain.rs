//! Verdicts in the model's own terms.

use rustc_hash::FxHashSet;

use super::verdict::{Int64Survey, Unproved, Verdict, Verdicts};
use super::{Int64, Narrowing};
use crate::analysis::{Analysis, Cause};
use crate::diagnostic::{Code, Error, Result, Warning, name_list, shell_word};
use crate::graph::{Extent, Model, Node, Op, Operand, ValueId};
use crate::profile::{Envelope, flag_for_axis};

const MAX_ORIGINS: usize = 8;

/// What is missing, and the option that supplies it.
pub fn doubt(model: &Model, cause: &Cause) -> (String, String) {
    let name = |id: &ValueId| &model.values[*id].name;
    let range = |id| format!("--range {}", shell_word(&format!("{}=LO..HI", name(id))));
    let any_range = || "a --range for the first of those tensors".to_owned();
    match cause {
        Cause::Input(id) => (format!("the input `{}` has no range", name(id)), range(id)),
        Cause::FloatData(id) => (format!("`{}` is cast from floats", name(id)), range(id)),
        Cause::LoopCount(id) => (format!("`{}` depends on how often a loop turns", name(id)), range(id)),
        Cause::Values(id) => (format!("kiln has no rule for the values of `{}`", name(id)), range(id)),
        Cause::Size(id) => (format!("kiln cannot bound the size of `{}`", name(id)), any_range()),
        Cause::Others => ("further values have no bounds".into(), any_range()),
        Cause::Dimension { input, axis } => {
            let declared =
                model.values[*input].declared.as_ref().expect("an input with dimensions has a type");
            let subject = match declared.shape().and_then(|shape| shape.get(*axis)) {
                Some(Extent::Named(dimension)) => format!("the dimension `{dimension}`"),
                _ => format!("axis {axis} of `{}`", name(input)),
            };
            (format!("{subject} has no bounds"), flag_for_axis(name(input), declared, *axis))
        }
    }
}

fn affected(model: &Model, tensors: &[ValueId]) -> String {
    let first = format!("`{}`", model.values[tensors[0]].name);
    if tensors.len() == 1 { first } else { format!("{first} and {} more", tensors.len() - 1) }
}

pub fn warn_of_unproved<'a>(model: &'a Model, unproved: &'a Unproved) -> impl Iterator<Item = Warning> + 'a {
    unproved.0.iter().map(|(cause, tensors)| {
        let (missing, flag) = doubt(model, cause);
        Warning::new(
            Code::Int64Unproved,
            format!("narrowed {} to INT32 without proof, since {missing}", affected(model, tensors)),
        )
        .hint(format!("add {flag}; values outside INT32 give wrong results"))
    })
}

pub fn refuse_unproved(model: &Model, unproved: &Unproved) -> Result<()> {
    if unproved.0.is_empty() {
        return Ok(());
    }
    let (lines, flags): (Vec<_>, Vec<_>) = (unproved.0.iter())
        .map(|(cause, tensors)| (affected(model, tensors), doubt(model, cause)))
        .map(|(tensors, (missing, flag))| (format!("{tensors}: {missing}"), flag))
        .unzip();
    Err(Error::refused(
        Code::Int64Unproved,
        "not every INT64 tensor is proved to fit INT32, as --int64 strict demands",
    )
    .details(lines)
    .hint(format!("add {}", flags.join(" "))))
}

/// For `--int64 keep` on a target whose builder narrows for itself, without any check.
pub fn left_to_the_builder(survey: &Int64Survey) -> Option<Warning> {
    let at_risk: Vec<_> =
        survey.can_overflow.iter().chain(&survey.unknown).map(|tensor| &tensor.name).collect();
    let risk = if at_risk.is_empty() {
        "all of them fit".into()
    } else {
        format!("{} may not fit", name_list(&at_risk))
    };
    let warning = Warning::new(
        Code::Int64Clamped,
        format!("the target has no INT64, so its builder clamps the INT64 tensors; {risk}"),
    );
    (survey.fit + at_risk.len() > 0).then(|| warning.hint("leave out --int64 keep to have kiln narrow them"))
}

/// Traces a tensor that can overflow back to the constants and inputs that it is computed from.
pub fn overflow(
    model: &Model,
    envelope: &Envelope,
    analysis: &Analysis,
    options: &Narrowing,
    culprit: ValueId,
) -> Error {
    let (producers, name) = (model.graph.producers(), &model.values[culprit].name);
    let reach = match Verdict::of(analysis, culprit) {
        Verdict::CanOverflow(value) if value != i64::MAX.into() || !producers.contains_key(&culprit) => {
            value.to_string()
        }
        _ => "the limits of INT64".into(),
    };
    let subject = match producers.get(&culprit) {
        Some(node) => node.describe(&model.values),
        None => format!("`{name}`"),
    };

    let (mut origins, mut seen, mut pending) = (vec![], FxHashSet::default(), vec![culprit]);
    while let Some(id) = pending.pop() {
        let operands = producers.get(&id).map_or(vec![], |node| value_operands(node, analysis));
        if operands.is_empty() {
            origins.push(id);
        }
        pending.extend(operands.into_iter().rev().filter(|&operand| seen.insert(operand)));
    }
    let row = |&id: &ValueId| {
        let (value, range) = (&model.values[id], analysis.fact(id).range);
        let source = match producers.get(&id) {
            _ if value.constant.is_some() => "constant".into(),
            _ if envelope.ranges.contains_key(&value.name) => "from --range".into(),
            Some(node) => format!("from {}", node.describe(&model.values)),
            None if model.graph.inputs.contains(&id) => "input".into(),
            None => "carried by a loop".into(),
        };
        [value.name.clone(), range.to_string(), source]
    };
    let rows: Vec<_> = origins.iter().take(MAX_ORIGINS).map(row).collect();
    let [names, ranges] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));

    let (demand, way_out) = match options.int64 {
        Int64::Strict => ("as --int64 strict demands".into(), "--int64 auto on a target that has INT64"),
        _ => (
            format!("which is all that {} has", options.target.name),
            match options.target.is_accelerator {
                true => "--inputs or --outputs to cut that part off, and compute it in your own program",
                false => "TensorRT 10 or later, which has INT64",
            },
        ),
    };
    let smaller = origins.iter().find_map(|&id| smaller_range(model, envelope, id, culprit));
    Error::refused(Code::Int64Overflow, format!("`{name}` does not fit INT32, {demand}"))
        .details([format!("{subject} can reach {reach}")])
        .details(
            rows.iter().map(|[name, range, source]| format!("  {name:names$}  {range:ranges$}  {source}")),
        )
        .details((origins.len() > MAX_ORIGINS).then(|| format!("  and {} more", origins.len() - MAX_ORIGINS)))
        .hint(smaller.map_or(format!("use {way_out}"), |smaller| format!("{smaller}, or {way_out}")))
}

/// The integer operands whose values, and not whose positions or sizes, go into a node's result.
fn value_operands(node: &Node, analysis: &Analysis) -> Vec<ValueId> {
    let carries_values = |index| match node.op.signature() {
        Some(signature) => signature.operand(index) == Operand::Data || matches!(node.op, Op::Cast | Op::Pow),
        None => true,
    };
    let operands = node.inputs.iter().enumerate().filter(|(index, _)| carries_values(*index));
    operands.filter_map(|(_, id)| id.filter(|&id| analysis.fact(id).is_integer())).collect()
}

/// Searches for the greatest upper bound of one `--range` with which the culprit fits.
fn smaller_range(model: &Model, envelope: &Envelope, origin: ValueId, culprit: ValueId) -> Option<String> {
    let name = &model.values[origin].name;
    let &(lo, hi) = envelope.ranges.get(name)?;
    let fits = |hi| {
        let mut trial = envelope.clone();
        trial.ranges.insert(name.clone(), (lo, hi));
        Verdicts::of(model, &Analysis::of(model, &trial)).overflowing().all(|id| id != culprit)
    };
    let (mut good, mut bad) = (Some(lo).filter(|&lo| fits(lo))?, hi);
    while good.abs_diff(bad) > 1 {
        let middle = good.midpoint(bad);
        *if fits(middle) { &mut good } else { &mut bad } = middle;
    }
    Some(format!("a smaller --range for `{name}` (up to {good})"))
}
