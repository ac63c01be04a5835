//! Matrix products, and the layers that are built from them.

use std::collections::BTreeMap;

use super::{Shape, broadcast, unify};
use crate::analysis::dim::Dim;
use crate::analysis::site::{Inferred, Site, Stop, invalid, show};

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

/// The shape of the result, and the number of products that each of its elements sums.
pub fn einsum(site: &Site) -> Inferred<(Shape, Dim)> {
    let equation = site.node.string("equation").ok_or(Stop::Unknown)?.replace(' ', "").replace("...", ".");
    let (terms, result) =
        equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    // Each letter stands for one dimension, and the ellipsis for several.
    let mut letters = BTreeMap::<char, Shape>::new();
    for (index, term) in terms.split(',').enumerate() {
        let mut rest = site.shape(index)?;
        let elided = (rest.len() + 1).saturating_sub(term.len());
        for letter in term.chars() {
            let dims = rest.split_off(..if letter == '.' { elided } else { 1 }).ok_or(Stop::Unknown)?;
            let known = letters.entry(letter).or_default();
            *known = broadcast(known, dims)?;
        }
    }
    let occurs_once = |letter: &&char| **letter == '.' || terms.matches(**letter).count() == 1;
    let result = result.map_or_else(|| letters.keys().filter(occurs_once).collect(), str::to_owned);
    let shape: Option<Vec<Shape>> = result.chars().map(|letter| letters.remove(&letter)).collect();
    Ok((shape.ok_or(Stop::Unknown)?.concat(), Dim::product(letters.values().flatten())))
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
