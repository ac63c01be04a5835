//! What TI's applications expect of a model's outputs, for each task.

use super::{TidlOptions, TidlTask};
use crate::diagnostic::{Code, Warning};
use crate::graph::{DType, Extent, Model, Node, Op, Output, Type};

#[derive(Clone, Copy)]
pub struct Task {
    pub kind: Option<TidlTask>,
    /// How many there are, if the outputs tell.
    pub classes: Option<usize>,
    /// Each detection is a box, its score and then its label. The applications take the label to come first.
    pub has_score_before_label: bool,
}

impl Task {
    /// Also makes a segmenter give what the applications paint.
    pub fn fit(model: &mut Model, options: &TidlOptions, warnings: &mut Vec<Warning>) -> Self {
        let shapes: Vec<_> = model.graph.outputs.iter().map(shape).collect();
        let by_head = options.meta_architecture.as_ref().map(|_| TidlTask::Detection);
        let by_shape = matches!(&shapes[..], [only] if only.len() == 2).then_some(TidlTask::Classification);
        let mut task = Self {
            kind: options.task.or(by_head).or(by_shape),
            classes: None,
            has_score_before_label: false,
        };
        match task.kind {
            Some(TidlTask::Classification) => {
                task.classes = shapes.first().and_then(|shape| shape.iter().skip(1).copied().product())
            }
            Some(TidlTask::Segmentation) => task.classes = take_best_class(model, warnings),
            Some(TidlTask::Detection) => {
                let columns = shapes.first().and_then(|shape| *shape.last()?);
                task.has_score_before_label =
                    by_head.is_some() || matches!((shapes.len(), columns), (1, Some(6)) | (2, Some(5)));
                warnings.extend((!task.has_score_before_label).then(|| {
                    Warning::new(Code::TaskMismatch, "TI's applications cannot read these outputs as boxes with a score and a label")
                        .hint("decode them in your own program, or describe the head with --meta-arch and --meta-layers")
                }));
            }
            None => warnings.push(
                Warning::new(Code::TaskMissing, "param.yaml has no task_type, which TI's applications need")
                    .hint("name it with --task"),
            ),
        }
        task
    }
}

fn shape(output: &Output) -> Vec<Option<usize>> {
    let extents = output.declared.as_ref().and_then(Type::shape).unwrap_or_default();
    extents.iter().map(|extent| Some(extent.fixed()? as usize)).collect()
}

/// Turns a first output of scores into the number of each pixel's best class. Gives how many classes it has.
fn take_best_class(model: &mut Model, warnings: &mut Vec<Warning>) -> Option<usize> {
    let output = model
        .graph
        .outputs
        .first_mut()
        .filter(|output| output.declared.as_ref().and_then(Type::dtype).is_some_and(DType::is_float))?;
    let [Some(batch), Some(classes @ 2..), Some(height), Some(width)] = shape(output)[..] else {
        return None;
    };
    let map_of =
        |dtype| Some(Type::tensor(dtype, [batch, 1, height, width].map(|size| Extent::Fixed(size as u64))));
    let dtype = if DType::U8.holds(classes as i128 - 1) { DType::U8 } else { DType::I32 };
    let [best, numbers] = ["best", "classes"].map(|role| model.values.derive(output.value, role));
    model.values[best].declared = map_of(DType::I64);
    model.graph.nodes.extend([
        Node::new(Op::ArgMax, [output.value], best).with("axis", 1.into()),
        Node::new(Op::Cast, [best], numbers).with("to", dtype.code().into()),
    ]);
    (output.value, output.declared) = (numbers, map_of(dtype));
    let message = format!(
        "`{}` now holds the number of each pixel's best class, as TI's applications expect",
        output.name
    );
    warnings.push(Warning::new(Code::TaskMismatch, message).hint("leave out --task to keep the scores"));
    Some(classes)
}
