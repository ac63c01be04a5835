//! Computes a node's results from constant operands, on the CPU. `reference` does so for a whole model.
//!
//! Integers, casts, data movement and IEEE arithmetic are done here exactly, and reductions and
//! elementwise functions in FLOAT64. The other float operators go to tract. Any doubt, overflow
//! included, gives `None`, and the node stays.

mod channels;
mod distance;
mod functions;
mod lanes;
mod numeric;
pub mod quantized;
mod reference;
mod sets;
mod tract;
mod transpose;

use bytes::Bytes;
use ndarray::{ArrayD, ArrayViewD};

pub use channels::channels;
pub use distance::Distance;
pub use reference::{
    Reference, Value, cast, finite_magnitude, from_singles, greatest_magnitude, mapped, rounded, singles,
    vectorized,
};
pub use sets::distance_as_sets;

use crate::graph::{DType, Graph, Kind, Model, Node, Op, Output, Tensor, Transform};
use crate::operators::{Operands, axis_index, permuted, rearrange};
use transpose::transposed;

/// The one that tract knows best. A node that needs a later one gets that.
const OPSET: i64 = 17;

/// What analysis says of a result.
#[derive(Clone)]
pub struct Expected {
    pub dtype: DType,
    /// `None` where the shape depends on the operands' values.
    pub shape: Option<Vec<usize>>,
}

#[derive(Clone)]
pub struct Call<'a> {
    pub node: &'a Node,
    pub operands: Vec<Option<&'a Tensor>>,
    pub results: Vec<Expected>,
}

impl<'a> Call<'a> {
    pub fn evaluate(&self) -> Option<Vec<Tensor>> {
        let others =
            || functions::evaluate(self).map(|result| vec![result]).or_else(|| tract::evaluate(self));
        self.by_own_rules().or_else(|| others().filter(|results| self.agrees_with(results)))
    }

    fn by_own_rules(&self) -> Option<Vec<Tensor>> {
        let single = self.derived().or_else(|| numeric::evaluate(self)).or_else(|| lanes::evaluate(self));
        let results = single.map(|result| vec![result]).or_else(|| quantized::evaluate(self));
        results.or_else(|| self.moved()).filter(|results| self.agrees_with(results))
    }

    /// The Transpose that exporters leave in front of the weights of most products.
    fn derived(&self) -> Option<Tensor> {
        let turns = self.node.op == Op::Transpose && matches!(self.node.ints("perm"), None | Some([1, 0]));
        self.operand(0).filter(|_| turns)?.derive(Transform::Transpose)
    }

    fn agrees_with(&self, results: &[Tensor]) -> bool {
        let agrees = |(result, expected): (&Tensor, &Expected)| {
            result.dtype() == expected.dtype
                && expected.shape.as_ref().is_none_or(|shape| shape == result.shape())
        };
        results.len() == self.results.len() && results.iter().zip(&self.results).all(agrees)
    }

    /// A model of nothing but the call.
    pub fn alone(&self) -> Model {
        let mut model = Model { ir_version: 8, opsets: [(String::new(), OPSET)].into(), ..Model::default() };
        let constant = |tensor: &Option<&Tensor>| {
            tensor.map(|tensor| model.values.add_constant("operand", tensor.clone()))
        };
        let inputs = self.operands.iter().map(constant).collect();
        let output = |index| Output {
            name: format!("result{index}"),
            value: model.values.add("result"),
            declared: None,
        };
        let outputs: Vec<_> = (0..self.results.len()).map(output).collect();
        let node = Node {
            inputs,
            outputs: outputs.iter().map(|output| Some(output.value)).collect(),
            ..self.node.clone()
        };
        Model { graph: Graph { nodes: vec![node], outputs, ..Graph::default() }, ..model }
    }

    fn operand(&self, index: usize) -> Option<&'a Tensor> {
        *self.operands.get(index)?
    }

    /// The elements, reordered so that those which a Reduce operator combines are neighbours.
    fn reduced_lanes<T>(&self, values: ArrayD<T>) -> Option<Vec<T>> {
        let axes: Vec<i64> = match self.operand(1) {
            Some(axes) => axes.ints()?.map(|axis| axis as i64).collect(),
            None => vec![],
        };
        let axes: Vec<_> =
            axes.into_iter().map(|axis| axis_index(axis, values.ndim())).collect::<Option<_>>()?;
        let mut order: Vec<_> = (0..values.ndim()).collect();
        order.sort_by_key(|axis| axes.contains(axis));
        Some(values.permuted_axes(order).into_iter().collect())
    }

    fn moved(&self) -> Option<Vec<Tensor>> {
        let shapes: Vec<_> = self.results.iter().map(|result| result.shape.clone()).collect::<Option<_>>()?;
        if self.node.op.is(Kind::Reshapes) {
            return Some(vec![self.operand(0)?.reshaped(shapes.into_iter().next()?)?]);
        }
        let dtype = self.results.first()?.dtype;
        let data = match dtype.bits() {
            8 => self.moved_bytes::<1>(&shapes),
            16 => self.moved_bytes::<2>(&shapes),
            32 => self.moved_bytes::<4>(&shapes),
            64 => self.moved_bytes::<8>(&shapes),
            _ => None,
        };
        shapes.into_iter().zip(data?).map(|(shape, data)| Tensor::new(dtype, shape, data)).collect()
    }

    fn moved_bytes<const N: usize>(&self, shapes: &[Vec<usize>]) -> Option<Vec<Bytes>> {
        if self.node.op == Op::Transpose {
            let elements = transposed::<N>(permuted(self.node, self.data(0)?)?);
            return Some(vec![elements.into()]);
        }
        let results = rearrange::<[u8; N]>(self.node, self, shapes)?;
        Some(results.into_iter().map(|elements| elements.into_flattened().into()).collect())
    }
}

impl<const N: usize> Operands<[u8; N]> for Call<'_> {
    fn data(&self, index: usize) -> Option<ArrayViewD<'_, [u8; N]>> {
        let tensor = self.operand(index).filter(|tensor| tensor.dtype() == self.results[0].dtype)?;
        ArrayViewD::from_shape(tensor.shape(), tensor.data().as_chunks().0).ok()
    }

    fn ints(&self, index: usize) -> Option<ArrayD<i64>> {
        let tensor = self.operand(index)?;
        ArrayD::from_shape_vec(tensor.shape(), tensor.ints()?.map(|value| value as i64).collect()).ok()
    }
}
