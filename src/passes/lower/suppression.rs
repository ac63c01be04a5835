//! NonMaxSuppression, with the rows that the standard gives and in their order.

use crate::analysis::{Analysis, Dim};
use crate::diagnostic::{Code, Warning, name_list};
use crate::graph::{DType, Model, Node, Op, ValueId};
use crate::passes::{Contract, Fault};
use crate::rewrite::{Context, Rewrite};

const SCORE_THRESHOLD: usize = 4;
const MAX_CANDIDATES: i128 = 5000;

/// Without a threshold, every box is a candidate, and not only those with a score above 0.
pub fn state_threshold(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.input(SCORE_THRESHOLD).is_some() || node.input(2).is_none() {
        return None;
    }
    let overlap = node.input(3).unwrap_or_else(|| b.number(DType::F32, 0.0));
    let lowest = b.number(DType::F32, f32::MIN.into());
    Some(node.clone().with_input(3, overlap).with_input(SCORE_THRESHOLD, lowest).into())
}

/// torchvision skips the suppression of no boxes with an If, whose other branch gives an empty list.
/// So does the suppression itself, which makes the If idle.
pub fn out_of_branch(b: &Context, node: &Node) -> Option<Rewrite> {
    let (skipping, working) = (node.graph("then_branch")?, node.graph("else_branch")?);
    let ([none], [kept]) = (&skipping.outputs[..], &working.outputs[..]) else { return None };
    let suppression = working.nodes.iter().find(|node| node.op == Op::NonMaxSuppression)?;
    let shape = |id| b.fact(id).shape.clone();
    let (boxes, rows) = (shape(suppression.input(0)?)?, shape(suppression.output(0)?)?);

    let asks_for_no_boxes = size_compared_with_zero(b, node.input(0)?)? == Dim::product(&boxes);
    let gives_one_for_each_row = shape(kept.value)? == rows.get(..1)?;
    if !asks_for_no_boxes || !gives_one_for_each_row || shape(none.value)? != [Dim::ZERO] {
        return None;
    }
    b.extend(working.nodes.clone());
    Some(kept.value.into())
}

fn size_compared_with_zero(b: &Context, condition: ValueId) -> Option<Dim> {
    let equal = b.made_by(condition, Op::Equal)?;
    let side = |index| b.fact(equal.input(index)?).dims()?.pop();
    side(0).filter(|_| side(1) == Some(Dim::ZERO))
}

/// The standard lists an image's boxes class by class. A target that mixes the classes still keeps the
/// images apart, so each class becomes an image of its own.
pub fn one_class_an_image(b: &Context, node: &Node) -> Option<Rewrite> {
    let (boxes, scores) = (node.input(0)?, node.input(1)?);
    if b.known_size(scores, 1) == Some(1) {
        return None;
    }
    let [images, classes, count] = [0, 1, 2].map(|axis| b.unsqueeze(b.size(scores, axis), &[0]));
    let lists = b.op(Op::Mul, [images, classes]);
    let reshape =
        |id, sizes: [_; 3]| b.op_with(Op::Reshape, [id, b.concat(sizes, 0)], [("allowzero", 1.into())]);
    let repeated = b.op(Op::Expand, [b.unsqueeze(boxes, &[1]), b.concat([classes, b.ints(&[1, 1])], 0)]);
    let apart = node
        .clone()
        .with_input(0, reshape(repeated, [lists, count, b.ints(&[4])]))
        .with_input(1, reshape(scores, [lists, b.ints(&[1]), count]));
    // Without this guard, a shape that analysis cannot follow would be split again and again.
    if b.known_size(apart.input(1)?, 1) != Some(1) {
        return None;
    }
    let rows = b.cast(b.all_results(apart)[0], DType::I32);
    let column = |index| b.op_with(Op::Gather, [rows, b.ints(&[index])], [("axis", 1.into())]);
    let (list, classes) = (column(0), b.cast(b.unsqueeze(classes, &[0]), DType::I32));
    let image = b.op(Op::Div, [list, classes]);
    let class = b.op(Op::Sub, [list, b.op(Op::Mul, [image, classes])]);
    Some(b.cast(b.concat([image, class, column(2)], 1), DType::I64).into())
}

/// It is no refusal, since a threshold leaves most detectors a few hundred candidates.
pub fn too_many_boxes(model: &Model, analysis: &Analysis, target: &Contract) -> Option<Warning> {
    let most_boxes =
        |node: &Node| Some(analysis.fact(node.input(0)?).shape.as_ref()?.get(1)?.range().hi.value);
    let mut nodes = model.graph.all_nodes();
    nodes.retain(|node| node.op == Op::NonMaxSuppression && most_boxes(node) > Some(MAX_CANDIDATES));
    if nodes.is_empty() || !target.has_fault(Fault::FewCandidates) {
        return None;
    }
    let names = name_list(nodes.iter().map(|node| node.label(&model.values)));
    let message = format!(
        "NonMaxSuppression {names} may get more than {MAX_CANDIDATES} boxes, and TensorRT ignores all but that many"
    );
    let hint = format!(
        "the result is right as long as at most {MAX_CANDIDATES} of a class pass the score threshold"
    );
    Some(Warning::new(Code::TooManyBoxes, message).hint(hint))
}
