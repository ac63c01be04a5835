//! Takes a model of a later opset down to 17.
//!
//! Most operators have only gained types since. The others are respelled here, or are refused.

use super::Lowered;
use crate::analysis::Builder;
use crate::graph::{Attribute, DType, Kind, Model, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::Abilities;

const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;

/// When an attribute that opset 17 lacks can be left out.
enum Idle {
    /// It only concerns types that opset 17 lacks too.
    Always,
    Int(i64),
    Float(f32),
    Word(&'static str),
}

const LATER_ATTRIBUTES: &[(&[Op], &str, Idle)] = &[
    (&[Op::AveragePool, Op::LpPool], "dilations", Idle::Int(1)),
    (&[Op::Cast, Op::QuantizeLinear], "saturate", Idle::Always),
    (&[Op::Cast], "round_mode", Idle::Always),
    (&[Op::DequantizeLinear, Op::QuantizeLinear], "block_size", Idle::Int(0)),
    (&[Op::DequantizeLinear, Op::QuantizeLinear], "output_dtype", Idle::Int(0)),
    (&[Op::LpPool], "ceil_mode", Idle::Int(0)),
    (&[Op::MeanVarianceNormalization], "epsilon", Idle::Float(1e-9)),
    (&[Op::QuantizeLinear], "precision", Idle::Int(0)),
    (&[Op::Range], "stash_type", Idle::Always),
    (&[Op::Resize], "antialias", Idle::Int(0)),
    (&[Op::Resize], "keep_aspect_ratio_policy", Idle::Word("stretch")),
    (&[Op::SpaceToDepth], "mode", Idle::Word("DCR")),
];

const LATER_VALUES: &[(Op, &str, &str)] =
    &[(Op::Pad, "mode", "wrap"), (Op::Resize, "coordinate_transformation_mode", "half_pixel_symmetric")];

pub fn is_needed(opset: i64, target: &Abilities) -> bool {
    opset > OPSET && !target.has_opsets_above_17
}

pub fn declare(model: &mut Model) {
    model.opsets.insert(String::new(), OPSET);
    model.ir_version = model.ir_version.min(IR_VERSION);
}

pub fn respell(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    if !is_needed(b.opset, target) {
        return None;
    }
    if let Some((name, _)) = later_attributes(node).find(|(_, is_idle)| *is_idle) {
        return Some(Lowered::Node(node.clone().without(name)));
    }
    let respelled = match node.op {
        Op::GatherND => gather_nd(b, node),
        Op::GridSample => grid_sample(node),
        Op::Pad => pad(b, node),
        Op::QuantizeLinear => quantize(b, node),
        Op::Resize => resize(b, node),
        Op::Split => split(b, node),
        _ if has_later_reduction_form(node) => reduction(b, node),
        _ => None,
    };
    respelled.map(Lowered::Node)
}

/// What a node still has that opset 17 lacks.
pub fn obstacle(b: &Builder, node: &Node) -> Option<String> {
    let operands = || node.operands().chain(node.results()).filter_map(|id| b.dtype(id));
    let is_later_type = |dtype: &DType| match node.op {
        Op::DequantizeLinear | Op::QuantizeLinear => {
            ![DType::F32, DType::I8, DType::U8, DType::I32].contains(dtype)
        }
        Op::Celu | Op::Range => dtype.bits() == 16 && dtype.is_float(),
        _ => *dtype >= DType::BF16,
    };
    let has_rank = |rank| node.input(0).is_none_or(|id| b.rank(id).is_none_or(|actual| actual == rank));
    if let Some(dtype) = operands().find(is_later_type) {
        return Some(format!("on {dtype}"));
    }
    if let Some((name, _)) = later_attributes(node).next() {
        return Some(format!("with {name}"));
    }
    let has_value =
        |(op, name, value): &&(Op, &str, &str)| node.op == *op && node.string(name) == Some(*value);
    if let Some((_, name, value)) = LATER_VALUES.iter().find(has_value) {
        return Some(format!("with {name} {value}"));
    }
    let obstacle = match node.op {
        Op::Gemm if !has_rank(2) => "on more or fewer than two dimensions",
        Op::GridSample if !has_rank(4) => "on anything but images",
        Op::Mod if !node.flag("fmod") && operands().any(DType::is_float) => "on floats without fmod",
        Op::Pad if node.input(3).is_some() => "with axes that are not known",
        Op::Resize if node.ints("axes").is_some() => "with axes",
        _ if has_later_reduction_form(node) => "with axes that are not constant",
        _ => return None,
    };
    Some(obstacle.into())
}

/// The names of those that the node has, and whether each is idle.
fn later_attributes(node: &Node) -> impl Iterator<Item = (&'static str, bool)> {
    LATER_ATTRIBUTES.iter().filter(|(ops, ..)| ops.contains(&node.op)).filter_map(|(_, name, idle)| {
        let is_idle = match (idle, node.attributes.get(*name)?) {
            (Idle::Int(idle), Attribute::Int(value)) => value == idle,
            (Idle::Int(idle), Attribute::Ints(values)) => values.iter().all(|value| value == idle),
            (Idle::Float(idle), Attribute::Float(value)) => value == idle,
            (Idle::Word(idle), Attribute::String(value)) => value == idle,
            (idle, _) => matches!(idle, Idle::Always),
        };
        Some((*name, is_idle))
    })
}

fn has_later_reduction_form(node: &Node) -> bool {
    let is_later = node.inputs.len() > 1 || node.attributes.contains_key("noop_with_empty_axes");
    is_later && node.op.is(Kind::Reduces) && node.op != Op::ReduceSum
}

fn reduction(b: &Builder, node: &Node) -> Option<Node> {
    let plain = Node { inputs: vec![node.input(0)], ..node.clone() }.without("noop_with_empty_axes");
    let Some(axes) = node.input(1) else { return Some(plain) };
    Some(plain.with("axes", Attribute::Ints(b.fact(axes).ints()?)))
}

/// The last part takes what is left, which opset 17 needs to be told.
fn split(b: &Builder, node: &Node) -> Option<Node> {
    let (x, parts) = (node.input(0)?, node.int("num_outputs").map(|_| node.outputs.len() as i64)?);
    let size = b.unsqueeze(b.size(x, node.int("axis").unwrap_or(0)), &[0]);
    let each = b.op(Op::Div, [b.op(Op::Add, [size, b.ints(&[parts - 1])]), b.ints(&[parts])]);
    let last = b.op(Op::Sub, [size, b.op(Op::Mul, [each, b.ints(&[parts - 1])])]);
    let sizes = b.concat((1..parts).map(|_| each).chain([last]), 0);
    Some(Node { inputs: vec![Some(x), Some(sizes)], ..node.clone() }.without("num_outputs"))
}

fn pad(b: &Builder, node: &Node) -> Option<Node> {
    let (axes, pads, rank) = (b.fact(node.input(3)?).ints()?, node.input(1)?, b.rank(node.input(0)?)?);
    let (count, none) = (axes.len() as i64, b.ints(&vec![0; rank as usize]));
    let [before, after] =
        [0..count, count..2 * count].map(|side| spread(b, b.slice(pads, 0, side), &axes, none));
    let mut pad = node.clone();
    pad.inputs[1] = Some(b.concat([before?, after?], 0));
    pad.inputs.truncate(if node.input(2).is_some() { 3 } else { 2 });
    Some(pad)
}

fn resize(b: &Builder, node: &Node) -> Option<Node> {
    let crops = node.string("coordinate_transformation_mode") == Some("tf_crop_and_resize");
    let (x, axes) = (node.input(0)?, node.ints("axes").filter(|_| !crops)?);
    let inputs = match node.input(3) {
        Some(sizes) => vec![Some(x), None, None, Some(spread(b, sizes, axes, b.op(Op::Shape, [x]))?)],
        None => {
            let ones = b.cast(b.ints(&vec![1; b.rank(x)? as usize]), DType::F32);
            vec![Some(x), None, Some(spread(b, node.input(2)?, axes, ones)?)]
        }
    };
    Some(Node { inputs, ..node.clone() }.without("axes"))
}

/// A vector with an element for every axis: from `given` for those in `axes`, and else from `others`.
fn spread(b: &Builder, given: ValueId, axes: &[i64], others: ValueId) -> Option<ValueId> {
    let rank = b.fact(others).count()?;
    let mut sources: Vec<_> = (0..rank as i64).collect();
    for (index, &axis) in axes.iter().enumerate() {
        sources[axis_index(axis, rank)?] = (rank + index) as i64;
    }
    Some(b.op(Op::Gather, [b.concat([others, given], 0), b.ints(&sources)]))
}

fn grid_sample(node: &Node) -> Option<Node> {
    let mode = node.string("mode").filter(|mode| matches!(*mode, "linear" | "cubic"))?;
    Some(node.clone().with("mode", format!("bi{mode}").as_str().into()))
}

fn gather_nd(b: &Builder, node: &Node) -> Option<Node> {
    let indices = node.input(1).filter(|&id| b.dtype(id) == Some(DType::I32))?;
    Some(Node { inputs: vec![node.input(0), Some(b.cast(indices, DType::I64))], ..node.clone() })
}

/// Opset 17 takes the result's type from the zero point.
fn quantize(b: &Builder, node: &Node) -> Option<Node> {
    let dtype = DType::from_code(node.int("output_dtype")?).filter(|dtype| dtype.is_integer())?;
    let zeros = || {
        b.op(
            Op::Expand,
            [b.number(dtype, 0.0)].into_iter().chain(node.input(1).map(|s| b.op(Op::Shape, [s]))),
        )
    };
    let inputs = vec![node.input(0), node.input(1), node.input(2).or_else(|| Some(zeros()))];
    Some(Node { inputs, ..node.clone() }.without("output_dtype"))
}
