//! The symbolic elements of small results: shapes, and what exporters compute from them.

use ndarray::{ArrayD, ArrayViewD};

use super::dim::Dim;
use super::fact::{Fact, SMALL, Scalar};
use super::site::Site;
use super::{elementwise, shapes};
use crate::graph::{DType, Op, Tensor};
use crate::operators::{Binary, Operands, rearrange};

/// The elements of each result, given their types and shapes.
pub fn infer(site: &Site, results: &[Fact]) -> Option<Vec<Vec<Scalar>>> {
    let (count, dtype) = (results.first()?.count().filter(|&count| count <= SMALL)?, results[0].dtype?);
    let shapes: Vec<_> = results.iter().map(Fact::static_shape).collect::<Option<_>>()?;
    let ints = |dims: Vec<Dim>| dims.into_iter().map(|dim| Scalar::Int(dim.stored_as(dtype))).collect();
    let elements = match site.node.op {
        Op::Shape => ints(shapes::shape_operator(site).ok()?),
        Op::Size => ints(vec![Dim::product(site.shape(0).ok()?)]),
        Op::Range => {
            let (start, delta) = (site.dim(0).ok()?, site.dim(2).ok()?);
            ints((0..count).map(|index| start.add(&delta.times(index as i64))).collect())
        }
        Op::ConstantOfShape => {
            let value = site
                .node
                .tensor("value")
                .cloned()
                .unwrap_or_else(|| Tensor::from_floats(DType::F32, vec![], [0.0]));
            vec![Fact::of_constant(&value).elements?.pop()?; count]
        }
        kind @ (Op::ReduceMax | Op::ReduceMin | Op::ReduceProd | Op::ReduceSum)
            if count == 1 && dtype.is_integer() =>
        {
            let op = match kind {
                Op::ReduceMax => Binary::Max,
                Op::ReduceMin => Binary::Min,
                Op::ReduceProd => Binary::Mul,
                _ => Binary::Add,
            };
            let (first, rest) = site.fact(0).ok()?.elements.as_ref()?.split_first()?;
            vec![rest.iter().try_fold(first.clone(), |a, b| elementwise::binary(op, &a, b, dtype))?]
        }
        _ if elementwise::applies(site) => {
            let broadcast =
                |fact| Some(view(fact)?.broadcast(&*shapes[0])?.iter().cloned().collect::<Vec<_>>());
            let operands: Vec<_> = site.facts().map(broadcast).collect::<Option<_>>()?;
            let at = |index: usize| operands.iter().map(|operand| operand[index].clone()).collect::<Vec<_>>();
            (0..count).map(|index| elementwise::apply(site, &at(index), dtype)).collect::<Option<_>>()?
        }
        _ => return rearrange(site.node, site, &shapes),
    };
    Some(vec![elements])
}

fn view(fact: &Fact) -> Option<ArrayViewD<'_, Scalar>> {
    let elements = fact.elements.as_ref()?;
    ArrayViewD::from_shape(fact.static_shape()?, elements).ok()
}

impl Operands<Scalar> for Site<'_> {
    fn data(&self, index: usize) -> Option<ArrayViewD<'_, Scalar>> {
        view(self.fact(index).ok()?)
    }

    fn ints(&self, index: usize) -> Option<ArrayD<i64>> {
        let fact = self.fact(index).ok()?;
        ArrayD::from_shape_vec(fact.static_shape()?, fact.ints()?).ok()
    }
}
