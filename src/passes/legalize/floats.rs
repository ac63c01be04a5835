//! The range check for narrowing FLOAT64.

use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result, Warning, name_list};
use crate::graph::{DType, Model, Op, ValueId};

const WAY_OUT: &str = "rescale it in the model, or keep FLOAT64 with --target onnx --int64 keep";
/// FLOAT32 has every integer up to this.
const EXACT_INTEGERS: i128 = 1 << 24;

/// Refuses values that FLOAT32 cannot hold, and warns of those that it holds less exactly.
pub fn check(model: &Model, analysis: &Analysis, warnings: &mut Vec<Warning>) -> Result<()> {
    let constants = model.constants().into_iter().map(|(id, _)| id);
    let wide: Vec<_> =
        constants.chain(model.graph.definitions()).filter(|&id| analysis.fact(id).is(DType::F64)).collect();
    if wide.is_empty() {
        return Ok(());
    }
    let names = name_list(wide.iter().map(|&id| &model.values[id].name));
    warnings.push(Warning::new(
        Code::Float64Narrowed,
        format!("narrowed FLOAT64 to FLOAT32, which keeps about 7 digits: {names}"),
    ));
    wide.iter().try_for_each(|&id| check_magnitude(model, analysis, id, warnings))?;
    for node in model.graph.all_nodes().into_iter().filter(|node| node.op == Op::Cast) {
        let (Some(from), Some(to)) =
            (node.input(0).map(|id| analysis.fact(id)), node.output(0).map(|id| analysis.fact(id)))
        else {
            continue;
        };
        let has_large_integers = from.is_integer() && from.range.abs().hi.value > EXACT_INTEGERS;
        let risk = match () {
            () if from.is(DType::F64) && to.is_integer() => "may round to another integer",
            () if to.is(DType::F64) && has_large_integers => "may round integers above 16777216",
            () => continue,
        };
        warnings.push(Warning::new(
            Code::Float64ValueLost,
            format!("in FLOAT32, {} {risk}", node.describe(&model.values)),
        ));
    }
    Ok(())
}

fn check_magnitude(
    model: &Model,
    analysis: &Analysis,
    id: ValueId,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let (name, span) = (&model.values[id].name, analysis.fact(id).span);
    let elements: Option<Vec<_>> =
        model.values.constant(id).and_then(|tensor| Some(tensor.floats()?.collect()));
    let extremes = elements.clone().unwrap_or(vec![span.lo, span.hi]);
    if let Some(value) = extremes.iter().find(|&&value| value.is_finite() && (value as f32).is_infinite()) {
        return Err(Error::refused(
            Code::Float64OutOfRange,
            format!("`{name}` does not fit FLOAT32: it can reach {value:e}"),
        )
        .hint(WAY_OUT));
    }
    let nonzero = elements.into_iter().flatten().filter(|&value| value != 0.0);
    let (vanishing, lasting): (Vec<_>, Vec<_>) = nonzero.partition(|&value| value as f32 == 0.0);
    let Some(value) = vanishing.first() else { return Ok(()) };
    // Beside larger elements, as in the tail of a kernel, a tiny one hardly counts.
    if lasting.is_empty() {
        return Err(Error::refused(
            Code::Float64OutOfRange,
            format!("`{name}` does not fit FLOAT32, where {value:e} becomes 0"),
        )
        .hint(WAY_OUT));
    }
    warnings.push(Warning::new(
        Code::Float64ValueLost,
        format!("in FLOAT32, {} elements of `{name}` become 0", vanishing.len()),
    ));
    Ok(())
}
