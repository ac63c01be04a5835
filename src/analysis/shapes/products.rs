//! Matrix products, and the layers that are built from them.

use std::collections::BTreeMap;

use super::{Shape, broadcast, unify};
use crate::analysis::Analysis;
use crate::analysis::dim::Dim;
use crate::analysis::site::{Inferred, Site, Stop, invalid, show};
use crate::graph::{Node, ValueId};

pub fn mat_mul(a: &[Dim], b: &[Dim]) -> Inferred<Shape> {
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    match (a_matrix.split_last(), b_matrix.split_first()) {
        (Some((a_inner, rows)), Some((b_inner, columns))) if unify(a_inner, b_inner).is_some() => {
            Ok([&broadcast(a_batch, b_batch)?, rows, columns].concat())
        }
        _ => invalid(format!("{} cannot be multiplied by {}", show(a), show(b))),
    }
}

pub fn gemm(site: &Site) -> Inferred<Shape> {
    let operand = |index, transposed| -> Inferred<Shape> {
        let mut shape = site.shape(index)?.to_vec();
        if site.node.flag(transposed) {
            let last_two = shape.len().saturating_sub(2);
            shape[last_two..].reverse();
        }
        Ok(shape)
    };
    let product = mat_mul(&operand(0, "transA")?, &operand(1, "transB")?)?;
    broadcast(&product, site.shape(2).unwrap_or_default())?;
    Ok(product)
}

/// An Einsum's equation, with a label for each axis.
pub struct Subscripts {
    pub operands: Vec<Vec<usize>>,
    pub result: Vec<usize>,
}

impl Subscripts {
    /// A letter's label is its code. The axes of an ellipsis have labels from this on, last axis first.
    const ELIDED: usize = 128;

    /// `None` if the equation is malformed, or does not fit the operands' ranks.
    fn parse(node: &Node, ranks: &[usize]) -> Option<Self> {
        let equation = node.string("equation")?.replace(' ', "");
        let (terms, stated) =
            equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
        if terms.split(',').count() != ranks.len() {
            return None;
        }
        let operand = |(term, &rank): (&str, &usize)| {
            let elided = rank.checked_sub(term.replace("...", "").len())?;
            Self::labels(term, elided).filter(|labels| labels.len() == rank)
        };
        let operands: Vec<_> = terms.split(',').zip(ranks).map(operand).collect::<Option<_>>()?;
        let mut counts = BTreeMap::<_, usize>::new();
        operands.iter().flatten().for_each(|&label| *counts.entry(label).or_default() += 1);
        let elided = counts.range(Self::ELIDED..).count();
        let result = match stated {
            Some(term) => Self::labels(term, elided)?,
            None => {
                let single = counts.range(..Self::ELIDED).filter(|(_, count)| **count == 1);
                Self::labels("...", elided)?.into_iter().chain(single.map(|(&label, _)| label)).collect()
            }
        };
        result.iter().all(|label| counts.remove(label).is_some()).then_some(Self { operands, result })
    }

    fn labels(term: &str, elided: usize) -> Option<Vec<usize>> {
        let letters = |part: &str| -> Option<Vec<usize>> {
            part.bytes().map(|letter| letter.is_ascii_alphabetic().then_some(letter.into())).collect()
        };
        let Some((before, after)) = term.split_once("...") else { return letters(term) };
        let between = (Self::ELIDED..Self::ELIDED + elided).rev().collect();
        Some([letters(before)?, between, letters(after)?].concat())
    }
}

impl Analysis {
    /// The equation of an Einsum whose operands' ranks are known.
    pub fn subscripts(&self, node: &Node) -> Option<Subscripts> {
        let rank = |id: &Option<ValueId>| Some(self.fact((*id)?).shape.as_ref()?.len());
        Subscripts::parse(node, &node.inputs.iter().map(rank).collect::<Option<Vec<_>>>()?)
    }
}

/// The shape of the result, and the number of products that each of its elements sums.
pub fn einsum(site: &Site) -> Inferred<(Shape, Dim)> {
    let shapes: Vec<_> = (0..site.operands.len()).map(|index| site.shape(index)).collect::<Inferred<_>>()?;
    let ranks: Vec<_> = shapes.iter().map(|shape| shape.len()).collect();
    let subscripts = Subscripts::parse(site.node, &ranks).ok_or(Stop::Unknown)?;
    let mut sizes = BTreeMap::<usize, Shape>::new();
    for (&label, dim) in subscripts.operands.iter().flatten().zip(shapes.into_iter().flatten()) {
        let known = sizes.entry(label).or_default();
        *known = broadcast(known, std::slice::from_ref(dim))?;
    }
    let shape = subscripts.result.iter().filter_map(|label| sizes.remove(label)).flatten().collect();
    Ok((shape, Dim::product(sizes.values().flatten())))
}

pub fn attention(site: &Site) -> Inferred<Shape> {
    let (mut shape, values) = (site.shape(0)?.to_vec(), site.shape(2)?);
    let heads = |name| site.node.int(name).filter(|&heads| heads > 0).ok_or(Stop::Unknown);
    match (&mut shape[..], values) {
        ([_, _, _, width], [_, _, _, head_width]) => *width = head_width.clone(),
        ([_, _, width], [_, _, all_heads]) => {
            *width =
                all_heads.floor_div(&Dim::Known(heads("kv_num_heads")?.into())).times(heads("q_num_heads")?);
        }
        _ => return Err(Stop::Unknown),
    }
    Ok(shape)
}

pub fn recurrent(site: &Site) -> Inferred<Vec<Shape>> {
    let ([first, second, features], [directions, _, hidden]) = (site.ranked(0)?, site.ranked(2)?);
    if let Ok([_, _, expected]) = site.ranked(1)
        && unify(features, expected).is_none()
    {
        return invalid(format!("the weights take {expected} features, not {features}"));
    }
    let (all, last) = match site.node.flag("layout") {
        true => ([first, second, directions, hidden], [first, directions, hidden]),
        false => ([first, directions, second, hidden], [directions, second, hidden]),
    };
    Ok([&all[..], &last, &last].map(|shape| shape.iter().copied().cloned().collect()).into())
}
