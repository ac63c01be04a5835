//! Which nodes the accelerator takes, after TI's tables for the 11.0 and 11.2 tools, and its compiler's
//! list of convolutions.

use super::chips::Chip;
use crate::analysis::Analysis;
use crate::graph::{DType, Model, Node, Op, ValueId};
use crate::operators::axis_index;

const MAX_RANK: usize = 6;
#[rustfmt::skip]
const LOOKED_UP: &[Op] = &[
    Op::Acos, Op::Asin, Op::Asinh, Op::Atan, Op::Cos, Op::Cosh, Op::Elu, Op::Exp, Op::HardSigmoid,
    Op::HardSwish, Op::Log, Op::Mish, Op::Sigmoid, Op::Sin, Op::Sinh, Op::Sqrt, Op::Tan, Op::Tanh,
];
#[rustfmt::skip]
const TAKE_INTEGERS: &[Op] = &[
    Op::ArgMax, Op::ArgMin, Op::Cast, Op::Concat, Op::Flatten, Op::Gather, Op::Reshape, Op::ScatterElements,
    Op::ScatterND, Op::Slice, Op::Split, Op::Squeeze, Op::TopK, Op::Transpose, Op::Unsqueeze,
];

/// The reason why a node is left to Arm.
pub type Verdict = Result<(), &'static str>;

pub struct Site<'a> {
    pub node: &'a Node,
    pub model: &'a Model,
    pub analysis: &'a Analysis,
    pub chip: &'a Chip,
    /// The tools are 11.2 or later.
    pub is_recent: bool,
    pub is_16_bit: bool,
    /// Whether a value is known before any input is.
    pub is_fixed: &'a dyn Fn(ValueId) -> bool,
}

fn need(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Site<'_> {
    pub fn verdict(&self) -> Verdict {
        let tensors =
            || self.node.operands().chain(self.node.results()).map(|id| (id, self.analysis.fact(id)));
        for (id, fact) in tensors() {
            let rank = fact.static_shape().ok_or("a shape is not static")?.len();
            need(rank <= MAX_RANK, "a tensor has more than six dimensions")?;
            need(
                !matches!(fact.dtype, Some(DType::F16 | DType::BF16 | DType::F64)),
                "its floats are not FLOAT32",
            )?;
            let is_wide = fact.dtype.is_some_and(|dtype| dtype.is_integer() && dtype.bits() >= 32);
            need(
                !is_wide || (self.is_fixed)(id) || TAKE_INTEGERS.contains(&self.node.op),
                "it computes with integers",
            )?;
        }
        self.of_operator()
    }

    fn of_operator(&self) -> Verdict {
        let (node, x) = (self.node, self.shape(0));
        match node.op {
            Op::Abs
            | Op::BatchNormalization
            | Op::DequantizeLinear
            | Op::Flatten
            | Op::Floor
            | Op::InstanceNormalization
            | Op::LeakyRelu
            | Op::Neg
            | Op::QuantizeLinear
            | Op::Relu
            | Op::Squeeze
            | Op::Unsqueeze => Ok(()),
            op if LOOKED_UP.contains(&op) => {
                need(self.chip.has_lookup_tables, "this chip has no lookup tables")
            }
            Op::Conv => self.is_4d().and(self.convolution()),
            Op::ConvTranspose => self.is_4d().and(self.transposed_convolution()),
            Op::AveragePool | Op::MaxPool => self.is_4d().and(self.pool()),
            Op::GlobalAveragePool => {
                need(x.iter().skip(2).product::<usize>() <= 1024, "its plane has over 1024 elements")
            }
            Op::Gemm => self.gemm(),
            Op::MatMul => self.is_4d().and(need(self.shape(1).len() >= 2, "its second operand is a vector")),
            Op::Add | Op::Div | Op::Max | Op::Mul | Op::Sub | Op::Sum => self.elementwise(),
            Op::Min if self.is_recent => self.elementwise(),
            Op::PRelu => need(self.is_constant(1), "its slope is not constant"),
            Op::Pow => need(self.scalar(1).is_some(), "its exponent is not a constant scalar"),
            Op::Clip => need(
                self.scalar(1).zip(self.scalar(2)).is_some_and(|(lo, hi)| lo <= 0.0 && hi > 0.0),
                "it needs min <= 0 < max",
            ),
            Op::Softmax => need(self.axis_from_end() <= 2, "its axis is not H or W"),
            Op::LayerNormalization => need(self.axis_from_end() == 1, "it is over more than the last axis"),
            Op::Concat => need(self.axis_from_end() <= 3, "its axis is not C, H or W"),
            Op::Slice | Op::Split => self.slice(),
            Op::Reshape => {
                need(self.is_constant(1) && !node.flag("allowzero"), "its shape is not a plain constant")
            }
            Op::Transpose => {
                let moves_width =
                    |perm: &[i64]| perm.len() > 4 && perm[..2].contains(&(perm.len() as i64 - 1));
                need(
                    !self.is_recent || !node.ints("perm").is_some_and(moves_width),
                    "it moves W to the front",
                )
            }
            Op::Resize => self.resize(),
            Op::Pad => self.pad(),
            op @ (Op::ArgMax | Op::ArgMin) if op == Op::ArgMax || self.is_recent => {
                let is_plain = node.int("keepdims") != Some(0) && !node.flag("select_last_index");
                self.is_4d()
                    .and(need(is_plain && self.axis_from_end() == 3, "it must be over C, and keep that axis"))
            }
            Op::ReduceMax | Op::ReduceMin => {
                let is_height =
                    |axes: &[i64]| matches!(axes, &[axis] if axis == -2 || axis + 2 == x.len() as i64);
                need(
                    self.ints(1).is_some_and(|axes| is_height(&axes)) && node.int("keepdims") != Some(0),
                    "it must be over H, and keep that axis",
                )
            }
            Op::ReduceMean | Op::ReduceSum if self.is_recent => Ok(()),
            Op::Gather => {
                let leading = &x[..x.len().saturating_sub(self.axis_from_end())];
                need(!self.is_constant(0) && x.len() > 1, "its data is constant, or a vector")?;
                need(
                    self.shape(1).len() == 1 && leading.iter().all(|&size| size == 1),
                    "it needs a list of indices, on the first axis in use",
                )
            }
            Op::ScatterElements | Op::ScatterND => {
                let is_zeros = self.constant(0).is_some_and(|data| data.data().iter().all(|&byte| byte == 0));
                self.is_4d().and(need(is_zeros, "it only scatters into constant zeros"))
            }
            Op::TopK => {
                let axis = self.axis_from_end();
                need(
                    self.is_constant(1)
                        && node.int("sorted") != Some(0)
                        && (axis == 2 || axis == 1 && self.is_recent),
                    "it must sort, along H",
                )
            }
            Op::DepthToSpace | Op::SpaceToDepth => need(x.len() == 4, "its input is no batch of images"),
            Op::GridSample => {
                let is_plain = node.string("padding_mode").is_none_or(|mode| mode == "zeros")
                    && node.string("mode") != Some("cubic");
                need(x.len() == 4 && is_plain, "it must be nearest or bilinear, with zeros around")
            }
            Op::Expand if self.is_recent => need(self.is_constant(1), "its shape is not constant"),
            Op::Cast => {
                let graph = &self.model.graph;
                let is_last = graph.outputs.iter().any(|output| Some(output.value) == node.output(0));
                need(
                    is_last || node.operands().any(|id| graph.inputs.contains(&id)),
                    "it is not at an input or output",
                )
            }
            _ => Err("the accelerator has no such layer"),
        }
    }

    fn convolution(&self) -> Verdict {
        need(self.is_constant(1), "its weights are not constant")?;
        let (&[_, per_group, height, width], &[stride, across]) = (&self.shape(1)[..], self.pair("strides"))
        else {
            return Err("it is not two-dimensional");
        };
        need(stride == across, "its strides differ")?;
        let is_depthwise = per_group == 1 && self.node.int("group") > Some(1);
        let is_square = height == width && matches!(height, 3 | 5 | 7) && stride <= 2;
        need(
            !is_depthwise || is_square || matches!((height, width, stride), (1, 1 | 3, 1)),
            "a depthwise kernel must be 1, 3, 5 or 7 square",
        )?;
        let is_all =
            |name, value| self.node.ints(name).is_none_or(|values| values.iter().all(|&each| each == value));
        let is_listed = match (height, width, stride) {
            (1, 1, 1 | 2) | (2, 2, 1 | 2) | (1, 3 | 5 | 7, 1) | (3 | 5 | 7, 1, 1) => true,
            (3, 3, 3) => !self.chip.is_small,
            (11, 11, 4) => true,
            _ => is_square,
        };
        let tiles = height == width
            && height as i64 == stride
            && stride > 3
            && is_all("pads", 0)
            && self.node.int("group") <= Some(1)
            && self.shape(0).iter().skip(2).all(|size| size.is_multiple_of(height));
        need(is_listed || tiles, "the compiler does not list its kernel with its stride")?;
        need(stride == 1 || is_all("dilations", 1), "it is both strided and dilated")?;
        let padding = self.node.ints("pads").and_then(|pads| pads.get(1)).copied().unwrap_or(0);
        let is_exempt = self.is_recent && !self.chip.is_small;
        need(
            is_exempt || self.shape(0).last() >= Some(&(padding as usize)),
            "its padding is wider than its input",
        )
    }

    fn transposed_convolution(&self) -> Verdict {
        let has_kernel = matches!(self.shape(1)[..], [_, _, h, w] if h == w && (h == 2 || h == 4 || h == 3 && self.is_recent));
        need(has_kernel && self.pair("strides") == [2, 2], "it must be 2x2 or 4x4 with stride 2")?;
        need(
            self.pair("dilations") == [1, 1] && (self.is_recent || self.node.int("group") <= Some(1)),
            "it is dilated or grouped",
        )?;
        need(!(self.is_16_bit && self.chip.is_small), "this chip lacks it at 16 bits")
    }

    fn pool(&self) -> Verdict {
        let (kernel, strides) = (self.pair("kernel_shape"), self.pair("strides"));
        need(
            self.node.results().count() == 1 && self.pair("dilations") == [1, 1],
            "it is dilated, or gives indices",
        )?;
        let is_excluded = self.is_recent && kernel == [2, 2] && strides == [1, 1];
        let is_small = kernel.len() == 2
            && kernel.iter().all(|&size| size <= 3)
            && strides.iter().all(|&step| step <= 2);
        need(is_small && !is_excluded, "TI has only validated kernels up to 3 and strides up to 2")
    }

    fn gemm(&self) -> Verdict {
        let is_unscaled =
            ["alpha", "beta"].iter().all(|name| self.node.float(name).is_none_or(|factor| factor == 1.0));
        need(is_unscaled && !self.node.flag("transA"), "it scales, or transposes its input")?;
        let has_plain_bias =
            self.node.input(2).is_none() || self.is_constant(2) && matches!(self.shape(2)[..], [_] | [1, _]);
        need(self.is_constant(1) && has_plain_bias, "its weights and bias must be a constant matrix and row")
    }

    fn elementwise(&self) -> Verdict {
        need(self.node.inputs.len() == 2, "it has more than two operands")?;
        let is_vector = |index| {
            self.is_constant(index) && self.shape(index).iter().filter(|&&size| size > 1).count() <= 1
        };
        let batch = |index| {
            Some(self.shape(index))
                .filter(|shape| shape.len() == 4 && !self.is_constant(index))
                .map(|shape| shape[0])
        };
        need(
            self.is_recent || batch(0).zip(batch(1)).is_none_or(|(a, b)| a == b),
            "it broadcasts over the batch",
        )?;
        need(
            self.is_recent || self.node.op != Op::Sub || is_vector(0) || is_vector(1),
            "Sub needs a constant scalar or vector",
        )
    }

    fn slice(&self) -> Verdict {
        let x = self.shape(0);
        need(x.len() < 4 || x.len() == 4 && x[0] == 1, "it needs at most four dimensions, and a batch of 1")?;
        need(
            (1..self.node.inputs.len())
                .all(|index| self.node.input(index).is_none() || self.is_constant(index)),
            "its bounds are not constant",
        )?;
        need(
            self.constant(4)
                .and_then(|steps| steps.ints())
                .is_none_or(|mut steps| steps.all(|step| step == 1)),
            "its step is not 1",
        )
    }

    fn resize(&self) -> Verdict {
        let node = self.node;
        let (&[n, c, h @ (1..), w], Some(to)) =
            (&self.shape(0)[..], node.output(0).and_then(|id| self.analysis.fact(id).static_shape()))
        else {
            return Err("its input is no batch of images");
        };
        let factor = to[2] / h;
        need(
            factor.is_power_of_two() && to == [n, c, h * factor, w * factor],
            "it must enlarge H and W by one power of two",
        )?;
        let is_known = matches!(
            (
                node.string("coordinate_transformation_mode").unwrap_or_default(),
                node.string("mode").unwrap_or_default(),
                node.string("nearest_mode")
            ),
            ("half_pixel" | "pytorch_half_pixel", "linear", _)
                | ("half_pixel" | "pytorch_half_pixel", "nearest", Some("round_prefer_ceil"))
                | ("asymmetric", "nearest", Some("floor"))
        );
        need(is_known && !node.flag("exclude_outside"), "its mode does not go with its coordinates")
    }

    fn pad(&self) -> Verdict {
        let pads = self.ints(1);
        let is_planar = |pads: Vec<i64>| {
            pads.chunks((pads.len() / 2).max(1)).all(|side| side.iter().rev().skip(2).all(|&pad| pad == 0))
        };
        let is_constant = self.node.string("mode").is_none_or(|mode| mode == "constant");
        need(is_constant && pads.is_some_and(is_planar), "it must pad H and W with a constant")?;
        need(
            !self.is_recent || self.scalar(2).is_none_or(|value| value == 0.0),
            "it pads with other than zero",
        )
    }

    fn is_4d(&self) -> Verdict {
        need(
            self.shape(0).iter().filter(|&&size| size > 1).count() <= 4,
            "more than four of its dimensions are above 1",
        )
    }

    fn shape(&self, index: usize) -> Vec<usize> {
        self.node.input(index).and_then(|id| self.analysis.fact(id).static_shape()).unwrap_or_default()
    }

    fn pair(&self, attribute: &str) -> &[i64] {
        self.node.ints(attribute).unwrap_or(&[1, 1])
    }

    /// 1 for W, 2 for H and 3 for C.
    fn axis_from_end(&self) -> usize {
        let rank = self.shape(0).len();
        rank - axis_index(self.node.int("axis").unwrap_or_default(), rank).unwrap_or(0)
    }

    fn is_constant(&self, index: usize) -> bool {
        self.node.input(index).is_some_and(self.is_fixed)
    }

    fn constant(&self, index: usize) -> Option<&crate::graph::Tensor> {
        self.model.values.constant(self.node.input(index)?)
    }

    fn ints(&self, index: usize) -> Option<Vec<i64>> {
        self.analysis.fact(self.node.input(index)?).ints()
    }

    fn scalar(&self, index: usize) -> Option<f64> {
        let tensor = self.constant(index).filter(|tensor| tensor.len() == 1)?;
        tensor.floats().and_then(|mut floats| floats.next()).or_else(|| Some(tensor.ints()?.next()? as f64))
    }
}
