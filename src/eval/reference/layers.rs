//! Weights that a plan brings into their kernel's form once, for all samples.

use ndarray::Ix2;
use rayon::prelude::*;

use super::arrays::{Element, runs_of, singles, zeroed};
use super::bands::BandFilters;
use super::convolutions::with_bias;
use super::panels::Panels;
use super::products::with_planned_weight;
use super::rough::{RoughFilters, RoughMatrix};
use super::windows::Window;
use crate::eval::Call;
use crate::graph::{DType, Node, Op, Tensor};

/// A smaller weight would not repay the rounding of its inputs.
const LEAST_ROUGH_ELEMENTS: usize = 1 << 12;

pub enum PlannedLayer {
    Product(Panels<f32>),
    RoughProduct(RoughMatrix),
    RoughConvolution(RoughFilters),
    InBands(BandFilters),
}

impl PlannedLayer {
    /// `None` if the node's kernel reads the weight as it is.
    pub fn of(node: &Node, weight: &Tensor, may_be_rough: bool) -> Option<Self> {
        let is_rough = may_be_rough && weight.dtype() == DType::F32 && weight.len() >= LEAST_ROUGH_ELEMENTS;
        match node.op {
            Op::Conv if is_rough && node.int("group") == Some(1) => {
                let (&[filters, _], kernel) = weight.shape().split_first_chunk()?;
                let direct = || RoughFilters::of(&singles(weight), filters, kernel.iter().product());
                BandFilters::of(node, weight)
                    .map(Self::InBands)
                    .or_else(|| direct().map(Self::RoughConvolution))
            }
            Op::Gemm | Op::MatMul if matches!(weight.dtype(), DType::F32 | DType::F16 | DType::BF16) => {
                let weight = f32::array(weight)?.into_dimensionality::<Ix2>().ok()?;
                let matrix =
                    if node.op == Op::Gemm && node.flag("transB") { weight.t() } else { weight.view() };
                match is_rough {
                    true => RoughMatrix::of(matrix).map(Self::RoughProduct),
                    false => Panels::of(matrix).map(Self::Product),
                }
            }
            _ => None,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Product(panels) => panels.bytes(),
            Self::RoughProduct(matrix) => matrix.bytes(),
            Self::RoughConvolution(filters) => filters.bytes(),
            Self::InBands(filters) => filters.bytes(),
        }
    }

    /// `None` leaves these operands to the general kernel.
    pub fn compute(&self, call: &Call) -> Option<Tensor> {
        match self {
            Self::Product(panels) => with_planned_weight(call, |rows| panels.after(rows)),
            Self::RoughProduct(matrix) => with_planned_weight(call, |rows| matrix.after(rows)),
            Self::RoughConvolution(filters) => {
                image_by_image(call, |window, image, sums| filters.convolve(window, image, sums))
            }
            Self::InBands(filters) => {
                image_by_image(call, |window, image, sums| filters.convolve(window, image, sums))
            }
        }
    }
}

/// A Conv of one group. `convolve` gets an image, and zeros for its sums.
fn image_by_image(
    call: &Call,
    convolve: impl Fn(&Window, &[f32], &mut [f32]) -> Option<()> + Sync,
) -> Option<Tensor> {
    let (x, weight) = (call.operand(0).filter(|x| x.len() > 0)?, call.operand(1)?.shape());
    let (&[batch, channels], sizes) = x.shape().split_first_chunk()?;
    let window = Window::of(call.node, sizes, &weight[2..])?;
    let (x, mut result) = (singles(x), zeroed(window.result_shape(batch, weight[0])));
    let images = runs_of(result.as_slice_mut()?, weight[0] * window.stops())
        .zip(x.par_chunks(channels * window.pixels()));
    images.try_for_each(|(sums, image)| convolve(&window, image, sums))?;
    with_bias(result, call.operand(2)).map(f32::tensor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::reference::convolutions::convolution;
    use crate::eval::reference::rough::tests::{error, waves};
    use crate::eval::{Expected, from_singles};

    #[test]
    fn a_rough_convolution_is_close_in_either_form() {
        let forms = [
            ([3, 3], [1, 1], true),
            ([3, 2], [1, 2], true),
            ([3, 1], [1, 1], true),
            ([3, 3], [2, 1], false),
            ([1, 1], [1, 1], false),
        ];
        for (([height, width], strides, is_in_bands), rows) in forms.into_iter().zip([9, 1, 4, 9, 5]) {
            let node = Node::bare(Op::Conv)
                .with("strides", strides.to_vec().into())
                .with("pads", vec![1, 0, 2, 1].into());
            let [x, weight, bias] = [&[2, 65, rows, 8][..], &[67, 65, height, width], &[67]]
                .map(|shape| from_singles(shape, waves(shape.iter().product())));
            let results = vec![Expected { dtype: DType::F32, shape: None }];
            let call = Call { node: &node, operands: vec![Some(&x), Some(&weight), Some(&bias)], results };
            let layer = PlannedLayer::of(&node, &weight, true).unwrap();
            assert_eq!(matches!(layer, PlannedLayer::InBands(_)), is_in_bands);
            let error =
                error(&singles(&layer.compute(&call).unwrap()), &singles(&convolution(&call).unwrap()));
            assert!(error < 2e-3, "{error} with a kernel of {height} by {width}");
        }
    }
}
