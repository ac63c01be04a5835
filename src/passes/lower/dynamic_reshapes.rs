//! TensorRT 8 hands some regions of a graph to a compiler that lays each dynamic axis out at its
//! greatest size. A reshape that merges two such axes there, or splits one in two, takes the padding
//! for data, and gives wrong values with no error. A gather that spells out each position is right.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Analysis, Builder, Dim};
use crate::graph::{DType, Graph, Kind, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite, Rule};

const MAX_RANK: usize = 8;

pub fn rule(graph: &Graph, analysis: &Analysis) -> Rule<'static> {
    let at_risk = &compiled_regions(graph, analysis) - &around_linear_layers(graph, analysis);
    Rule::new("reshape-as-gather", [Op::Flatten, Op::Reshape], as_gather)
        .only_where(move |_, node| node.results().any(|id| at_risk.contains(&id)))
}

/// The tensors that are connected to an operator which draws that compiler in.
fn compiled_regions(graph: &Graph, analysis: &Analysis) -> FxHashSet<ValueId> {
    let (mut neighbours, mut pending) = (FxHashMap::<_, Vec<_>>::default(), vec![]);
    for node in graph.all_nodes().into_iter().filter(|node| !ends_a_region(node)) {
        let is_data = |id: &ValueId| analysis.fact(*id).count().is_none();
        let tensors: Vec<_> = node.operands().chain(node.results()).filter(is_data).collect();
        for pair in tensors.windows(2) {
            neighbours.entry(pair[0]).or_default().push(pair[1]);
            neighbours.entry(pair[1]).or_default().push(pair[0]);
        }
        let has_booleans = tensors.iter().any(|&id| analysis.fact(id).is(DType::Bool));
        if has_booleans || node.op == Op::MatMul || node.op.is(Kind::Scatters) {
            pending.extend(tensors);
        }
        for subgraph in node.subgraphs() {
            pending.extend(subgraph.definitions());
            node.for_each_use(&mut |id| pending.push(id));
            pending.extend(node.results());
        }
    }
    let mut regions = FxHashSet::default();
    while let Some(id) = pending.pop() {
        regions.insert(id);
        pending.extend(neighbours.remove(&id).unwrap_or_default());
    }
    regions
}

fn ends_a_region(node: &Node) -> bool {
    node.op == Op::Resize
        || [Kind::Convolves, Kind::Pools, Kind::ReadsShapeOnly].iter().any(|&kind| node.op.is(kind))
}

/// Exporters merge batch and sequence for a product with weights, and split them again at once.
/// The padding then goes back to where it was, and a gather would only cost time.
fn around_linear_layers(graph: &Graph, analysis: &Analysis) -> FxHashSet<ValueId> {
    let (producers, uses) = (graph.producers(), graph.use_counts());
    let source = |node: &Node| producers.get(&node.input(0).filter(|id| uses[id] == 1)?).copied();
    let shape = |id| analysis.fact(id?).shape.as_ref();
    let pair = |split: &Node| {
        let is_linear = |node: &&Node| {
            matches!(node.op, Op::Gemm | Op::MatMul)
                && !node.flag("transA")
                && node.operands().skip(1).all(|id| analysis.fact(id).count().is_some())
        };
        let merge = source(source(split).filter(is_linear)?).filter(|merge| merge.op.is(Kind::Reshapes))?;
        shape(merge.input(0))?
            .starts_with(shape(split.output(0))?.split_last()?.1)
            .then_some([merge.output(0)?, split.output(0)?])
    };
    graph.all_nodes().into_iter().filter(|node| node.op == Op::Reshape).filter_map(pair).flatten().collect()
}

fn as_gather(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let (from, to) = (b.fact(x).shape.clone()?, b.fact(node.output(0)?).shape.clone()?);
    if !mixes_dynamic_axes(&from, &to) {
        return None;
    }
    let outer = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let inner = from[outer..].iter().rev().zip(to[outer..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (old, new) = (outer..from.len() - inner, outer..to.len() - inner);
    let int32 = |size| b.cast(size, DType::I32);

    // Each new position's place in row-major order, and from that its old coordinates, last first.
    let sizes = result_sizes(b, node, &from, &to)?;
    let step = |place, &size: &ValueId| {
        let start = b.op(Op::Mul, [b.unsqueeze(place, &[-1]), int32(size)]);
        b.op(Op::Add, [start, b.count_to(size, DType::I32)])
    };
    let (first, further) = sizes[new.clone()].split_first()?;
    let grid = further.iter().fold(b.count_to(*first, DType::I32), step);
    // Coordinates take one more axis. Where there is no room for it, go by way of a single row.
    let is_full = new.len() >= MAX_RANK;
    let listed = match is_full {
        true => b.count_to(further.iter().fold(*first, |all, &size| b.op(Op::Mul, [all, size])), DType::I32),
        false => grid,
    };
    let mut place = b.unsqueeze(listed, &[-1]);
    let mut coordinates = vec![];
    for size in old.clone().skip(1).rev().map(|axis| int32(as_divisor(b, b.size(x, axis as i64)))) {
        let quotient = b.op(Op::Div, [place, size]);
        coordinates.push(b.op(Op::Sub, [place, b.op(Op::Mul, [quotient, size])]));
        place = quotient;
    }
    let positions =
        b.cast(b.concat([place].into_iter().chain(coordinates.into_iter().rev()), -1), DType::I64);

    let swap = |id, first: usize, second: usize| {
        let order = (first..first + second).chain(0..first).chain(first + second..first + second + inner);
        b.transpose(id, &order.map(|axis| axis as i64).collect::<Vec<_>>())
    };
    let gathered = b.op(Op::GatherND, [swap(x, outer, old.len()), positions]);
    Some(swap(if is_full { b.op(Op::Gather, [gathered, grid]) } else { gathered }, new.len(), outer).into())
}

/// A size of 0 leaves no element to place, but a runtime may refuse to divide by it all the same.
fn as_divisor(b: &Builder, size: ValueId) -> ValueId {
    if b.fact(size).range.lo.value >= 1 { size } else { b.op(Op::Max, [size, b.number(DType::I64, 1.0)]) }
}

/// Axes are mixed in runs, each of which ends where both shapes have covered as many elements.
fn mixes_dynamic_axes(from: &[Dim], to: &[Dim]) -> bool {
    let ends = |shape: &[Dim]| (0..=shape.len()).map(|end| Dim::product(&shape[..end])).collect::<Vec<_>>();
    let has_two_in_a_run = |shape: &[Dim], other: &[Dim]| {
        let (other_ends, mut dynamic) = (ends(other), 0);
        shape.iter().zip(ends(shape)).any(|(dim, start)| {
            dynamic =
                usize::from(dim.known().is_none()) + if other_ends.contains(&start) { 0 } else { dynamic };
            dynamic > 1
        })
    };
    has_two_in_a_run(from, to) || has_two_in_a_run(to, from)
}

/// The result's sizes as scalars, computed without the result.
pub(super) fn result_sizes(b: &Builder, node: &Node, from: &[Dim], to: &[Dim]) -> Option<Vec<ValueId>> {
    let x = node.input(0)?;
    let product = |sizes: Vec<ValueId>| {
        sizes.into_iter().fold(b.number(DType::I64, 1.0), |a, size| b.op(Op::Mul, [a, size]))
    };
    let of_input = |axes: std::ops::Range<usize>| product(axes.map(|axis| b.size(x, axis as i64)).collect());
    let asked = node.input(1).and_then(|shape| b.fact(shape).dims()).unwrap_or_default();
    let stated = |(axis, dim): (usize, &Dim)| {
        let mut runs = (0..from.len()).flat_map(|start| (start + 1..=from.len()).map(move |end| start..end));
        match (dim.known(), runs.find(|run| Dim::product(&from[run.clone()]) == *dim)) {
            (Some(size), _) => Some(b.number(DType::I64, size as f64)),
            (None, Some(run)) => Some(of_input(run)),
            (None, None) if asked.get(axis)?.is_at_least(0) => {
                let size = b.op(Op::Gather, [node.input(1)?, b.number(DType::I64, axis as f64)]);
                if asked[axis] == *dim || axis >= from.len() {
                    return Some(size);
                }
                // A 0 stands for the input's size.
                let is_zero = b.op(
                    Op::Sub,
                    [b.number(DType::I64, 1.0), b.op(Op::Min, [size, b.number(DType::I64, 1.0)])],
                );
                Some(b.op(Op::Add, [size, b.op(Op::Mul, [is_zero, of_input(axis..axis + 1)])]))
            }
            (None, None) => None,
        }
    };
    let sizes: Vec<_> = to.iter().enumerate().map(stated).collect();
    let others: Vec<_> = sizes.iter().flatten().copied().collect();
    let rest = (others.len() + 1 == sizes.len())
        .then(|| b.op(Op::Div, [of_input(0..from.len()), as_divisor(b, product(others))]));
    sizes.into_iter().map(|size| size.or(rest)).collect()
}
