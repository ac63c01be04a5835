//! Compares results whose rows may come in any order, as those of TopK and NonMaxSuppression do where
//! scores are tied.

use super::{Distance, singles};
use crate::graph::Tensor;

/// Matching takes time that grows with the square of the rows.
const MAX_WORK: usize = 1 << 30;

/// The least distance that a reordering along any one axis gives.
pub fn distance_as_sets(actual: &Tensor, reference: &Tensor) -> Option<Distance> {
    let axes = (0..actual.shape().len()).filter(|_| actual.shape() == reference.shape());
    let reordered = axes.filter_map(|axis| reordered(actual, reference, axis)).chain([actual.clone()]);
    reordered
        .filter_map(|actual| Distance::between(&actual, reference))
        .min_by(|a, b| a.size().total_cmp(&b.size()))
}

/// A row is all that follows the axis. Rows only move among those that agree in the axes before it.
fn reordered(actual: &Tensor, reference: &Tensor, axis: usize) -> Option<Tensor> {
    let (count, width): (_, usize) = (actual.shape()[axis], actual.shape()[axis + 1..].iter().product());
    if actual.len() == 0 || actual.len() * count > MAX_WORK {
        return None;
    }
    let (values, wanted, row_bytes) =
        (singles(actual), singles(reference), width * actual.dtype().bits() / 8);
    let mut data = vec![];
    for (group, (values, wanted)) in
        values.chunks(count * width).zip(wanted.chunks(count * width)).enumerate()
    {
        let rows =
            matched(&values.chunks(width).collect::<Vec<_>>(), &wanted.chunks(width).collect::<Vec<_>>());
        data.extend(
            rows.into_iter().flat_map(|row| &actual.data()[(group * count + row) * row_bytes..][..row_bytes]),
        );
    }
    Tensor::new(actual.dtype(), actual.shape().into(), data.into())
}

/// For each wanted row, the nearest that is left. Those with the best match choose first, so that a row
/// without a partner takes nobody's.
fn matched(rows: &[&[f32]], wanted: &[&[f32]]) -> Vec<usize> {
    let gap = |row: usize, place: usize| {
        rows[row].iter().zip(wanted[place]).map(|(a, b)| (a - b).abs()).sum::<f32>()
    };
    let mut places: Vec<_> = (0..wanted.len())
        .map(|place| ((0..rows.len()).map(|row| gap(row, place)).fold(f32::INFINITY, f32::min), place))
        .collect();
    places.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut left, mut chosen): (Vec<_>, _) = ((0..rows.len()).collect(), vec![0; rows.len()]);
    for (_, place) in places {
        let nearest = (0..left.len()).min_by(|&a, &b| gap(left[a], place).total_cmp(&gap(left[b], place)));
        chosen[place] = left.swap_remove(nearest.expect("there are as many rows as places"));
    }
    chosen
}
