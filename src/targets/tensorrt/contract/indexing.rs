//! Operators that select or scatter elements, and Einsum.

use std::collections::BTreeSet;

use super::vocabulary::*;
use crate::analysis::{Analysis, Dim};
use crate::graph::Node;
use crate::operators::axis_index;

const MAX_K: i64 = 3840;

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (&[Einsum], Reads("equation"))),
    Row(ALL, Measured, (&[EyeLike], Reads("dtype k"))),
    Row(ALL, Measured, (&[GatherND], Reads("batch_dims"))),
    Row(AFTER_8, Measured, (&[Hardmax], Reads("axis"))),
    Row(TENSORRT, Measured, (&[NonZero], Reads(""))),
    Row(ALL, Measured, (&[ScatterElements], Reads("axis"))),
    Row(from(10, 0), Read, (&[ScatterElements], Reads("reduction"))),
    Row(from(10, 0), Read, (&[ScatterElements], Values("reduction", "add max min mul none"))),
    Row(ALL, Measured, (&[ScatterND], Reads(""))),
    Row(from(10, 15).and_rtx(), Measured, (&[TensorScatter], Reads("axis"))),
    Row(ALL, Measured, (&[TopK], Reads("axis largest sorted"))),

    Row(until(8, 5), Read, (&[ReverseSequence, TopK], Only(Limit::Constant(1)))),
    Row(until(11, 1).and_rtx(), Measured, (&[TopK], Only(Within(1, 0, MAX_K)))),
    Row(until(11, 1).and_rtx(), Read, (&[TopK], Only(Never(GROWING_K)))),

    Row(ALL, Measured, (&[Einsum], Only(Types(NO_INTEGERS)))),
    Row(ALL, Measured, (&[Einsum], Only(Never(CAPITALS)))),
    Row(TENSORRT_8, Read, (&[Einsum], Only(Never(ELLIPSIS)))),
    Row(TENSORRT_8, Read, (&[Einsum], Only(Never(SCALAR)))),
    Row(AFTER_8, Measured, (&[Einsum], Only(Never(UNEQUAL_ELLIPSES)))),
    Row(until(10, 11), Read, (&[Einsum], Only(Never(DIAGONAL)))),
    Row(until(10, 11), Read, (&[Einsum], Only(Never(BROADCASTING)))),
    Row(TENSORRT_8, Read, (&[Einsum], Only(Operands(2)))),
    Row(from(10, 0), Read, (&[Einsum], Only(Never(MANY_OPERANDS)))),

    Row(ALL, Measured, (&[ScatterElements], Only(Never(MORE_UPDATES)))),
    // A plugin does the reductions. It checks nothing, and writes to other places for the last two forms.
    Row(from(10, 0), Read, (&[ScatterElements], Only(Never(NARROW_INDICES)))),
    Row(from(10, 0), Read, (&[ScatterElements], Only(Never(COMBINED_BOOLEANS)))),
    Row(from(10, 0), Read, (&[ScatterElements], Only(Never(NEGATIVE_INDICES)))),
    Row(from(10, 0), Read, (&[ScatterElements], Only(Never(NARROW_UPDATES)))),
    Row(ALL, Measured, (&[TensorScatter], Only(Types(DTypeSet::of(&[BF16, F16, DType::F32, DType::F8E4M3Fn]))))),
    Row(ALL, Measured, (&[TensorScatter], Only(Never(CONSTANT_UPDATE)))),
    Row(ALL, Measured, (&[TensorScatter], Only(Never(OTHER_CACHE_AXIS)))),
    Row(ALL, Measured, (&[Hardmax, TensorScatter], Only(Never(VARYING_AXIS)))),

    Row(ALL, Measured, (&[EyeLike], Only(Never(VARYING_SIZES)))),
    Row(ALL, Measured, (&[OneHot], Only(Limit::Constant(1)))),
    Row(ALL, Measured, (&[OneHot], Only(Never(OF_SIZES)))),
];

/// A `k` that comes from the data may well stay small, and a run fails loudly if it does not.
const GROWING_K: Form = Form {
    words: "whose k follows a size that may exceed 3840",
    matches: |node, analysis, _| {
        let k = node.output(0).and_then(|id| size_on_axis(node, analysis.fact(id).shape.as_deref()?));
        k.is_some_and(|k| k.is_size() && k.range().hi.causes.is_empty() && k.range().hi.value > MAX_K.into())
    },
};

const CAPITALS: Form =
    Form { words: "with capital letters", matches: |node, _, _| equation(node).contains(char::is_uppercase) };
const ELLIPSIS: Form = Form { words: "with an ellipsis", matches: |node, _, _| equation(node).contains('.') };
const SCALAR: Form = Form {
    words: "with a scalar operand",
    matches: |node, analysis, _| {
        (0..node.inputs.len()).any(|index| shape(node, analysis, index) == Some(&[]))
    },
};
const UNEQUAL_ELLIPSES: Form = Form {
    words: "with ellipses of different lengths",
    matches: |node, analysis, _| {
        let terms = equation(node).split("->").next().unwrap_or_default().split(',').enumerate();
        let elided = |(index, term): (usize, &str)| {
            shape(node, analysis, index)?.len().checked_sub(term.matches(char::is_alphabetic).count())
        };
        let lengths: Vec<_> = terms.filter(|(_, term)| term.contains('.')).filter_map(elided).collect();
        lengths.windows(2).any(|pair| pair[0] != pair[1])
    },
};
/// The parser takes them in pairs, but sums over no axis before its last step.
const MANY_OPERANDS: Form = Form {
    words: "with more than two operands",
    matches: |node, analysis, _| node.inputs.len() > 2 && has_ranks(node, analysis),
};
const DIAGONAL: Form = Form {
    words: "with a diagonal",
    matches: |node, analysis, _| {
        let repeats =
            |labels: &Vec<usize>| (1..labels.len()).any(|axis| labels[..axis].contains(&labels[axis]));
        analysis.subscripts(node).is_some_and(|subscripts| subscripts.operands.iter().any(repeats))
    },
};
const BROADCASTING: Form = Form {
    words: "that broadcasts an operand",
    matches: |node, analysis, _| {
        let labels =
            analysis.subscripts(node).into_iter().flat_map(|subscripts| subscripts.operands).flatten();
        let dims = (0..node.inputs.len()).filter_map(|index| shape(node, analysis, index)).flatten();
        let axes: BTreeSet<_> = labels.zip(dims).map(|(label, dim)| (label, *dim == Dim::ONE)).collect();
        axes.iter().any(|&(label, is_one)| is_one && axes.contains(&(label, false)))
    },
};

const MORE_UPDATES: Form = Form {
    words: "with more updates along its axis than the data has",
    matches: |node, analysis, _| {
        let length = |index| size_on_axis(node, shape(node, analysis, index)?)?.known();
        !combines(node) && length(0).zip(length(1)).is_some_and(|(data, updates)| updates > data)
    },
};
const NARROW_INDICES: Form = Form {
    words: "with a reduction and int32 indices",
    matches: |node, analysis, _| combines(node) && node.input(1).is_some_and(|id| analysis.fact(id).is(I32)),
};
const COMBINED_BOOLEANS: Form = Form {
    words: "with a reduction of booleans",
    matches: |node, analysis, _| combines(node) && node.input(0).is_some_and(|id| analysis.fact(id).is(Bool)),
};
const NEGATIVE_INDICES: Form = Form {
    words: "with a reduction and indices that may be negative",
    matches: |node, analysis, _| {
        let may_be_negative = node.input(1).is_some_and(|id| analysis.fact(id).range.lo.value < 0);
        combines(node) && may_be_negative && has_ranks(node, analysis)
    },
};
const NARROW_UPDATES: Form = Form {
    words: "with a reduction and updates that may be narrower than the data",
    matches: |node, analysis, _| {
        let Some((data, updates)) = shape(node, analysis, 0).zip(shape(node, analysis, 2)) else {
            return false;
        };
        let axis = node.int("axis").and_then(|axis| axis_index(axis, data.len()));
        combines(node) && data.iter().zip(updates).enumerate().any(|(at, (a, b))| Some(at) != axis && a != b)
    },
};
const CONSTANT_UPDATE: Form = Form {
    words: "with a constant update",
    matches: |node, _, values| node.input(1).is_some_and(|id| values.constant(id).is_some()),
};
const OTHER_CACHE_AXIS: Form = Form {
    words: "along another axis than the last but one",
    matches: |node, _, _| !matches!(node.int("axis"), Some(-2 | 2)),
};
const VARYING_AXIS: Form = Form {
    words: "along an axis whose size varies",
    matches: |node, analysis, _| {
        shape(node, analysis, 0)
            .and_then(|shape| size_on_axis(node, shape))
            .is_some_and(|dim| dim.known().is_none())
    },
};
const VARYING_SIZES: Form = Form {
    words: "on sizes that vary",
    matches: |node, analysis, _| {
        shape(node, analysis, 0).is_some_and(|shape| shape.iter().any(|dim| dim.known().is_none()))
    },
};
/// Its result is then most likely a shape, and the layer cannot compute one.
const OF_SIZES: Form = Form {
    words: "of sizes",
    matches: |node, analysis, values| {
        let is_sizes = |id| analysis.fact(id).dims().is_some_and(|dims| dims.iter().all(Dim::is_size));
        node.operands().all(|id| is_sizes(id) || values.constant(id).is_some())
    },
};

fn equation(node: &Node) -> &str {
    node.string("equation").unwrap_or_default()
}

fn combines(node: &Node) -> bool {
    node.string("reduction") != Some("none")
}

fn has_ranks(node: &Node, analysis: &Analysis) -> bool {
    node.operands().all(|id| analysis.fact(id).shape.is_some())
}

fn shape<'a>(node: &Node, analysis: &'a Analysis, operand: usize) -> Option<&'a [Dim]> {
    analysis.fact(node.input(operand)?).shape.as_deref()
}

fn size_on_axis<'a>(node: &Node, shape: &'a [Dim]) -> Option<&'a Dim> {
    shape.get(axis_index(node.int("axis")?, shape.len())?)
}
