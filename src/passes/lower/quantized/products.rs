//! Convolutions and matrix products of integers, as those of whole numbers in FLOAT32.
//!
//! A level less its zero point has 9 bits, so even TF32 holds it, and sums are exact up to 2^24.

use super::float;
use super::layout::Layout;
use super::levels::{Lowering, MAX_EXACT, StandIn};
use crate::analysis::Dim;
use crate::eval::quantized::unpack;
use crate::graph::{DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

/// The greatest magnitude of a level less its zero point.
const MAX_CENTRED: i128 = 255;

pub struct Product<'a> {
    node: &'a Node,
    /// The data and the weights, each with its zero point.
    operands: [(ValueId, Option<ValueId>); 2],
}

pub fn in_floats(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let product = Product::of(node)?;
    let max_factor = MAX_EXACT / product.weight_sum(b)?.max(1);
    let [x, weights] = product.centred(b, lowering)?;
    // Some algorithms for convolutions round even whole numbers, and a Cast would then cut off a level.
    let sums = |x| b.op(Op::Round, [product.layer(b, [x, weights])]);
    if max_factor >= MAX_CENTRED {
        return Some(lowering.integers(b, StandIn { levels: sums(x), signed: None }, DType::I32).into());
    }
    let base = 1 << max_factor.checked_ilog2().filter(|&bits| bits > 0)?;
    let parts = digits(b, x, base).into_iter().rev().map(|digit| b.cast(sums(digit), DType::I32));
    let append = |high, low| b.op(Op::Add, [b.op(Op::Mul, [high, b.number(DType::I32, base.into())]), low]);
    parts.reduce(append).map(Rewrite::from)
}

/// From the least significant up. The last has the sign, and none has a magnitude above the base.
fn digits(b: &Context, mut x: ValueId, base: i32) -> Vec<ValueId> {
    let (mut digits, mut magnitude) = (vec![], MAX_CENTRED as i32 + 1);
    while magnitude > base {
        let rest = b.op(Op::Floor, [b.op(Op::Mul, [x, float(b, 1.0 / f64::from(base))])]);
        digits.push(b.op(Op::Sub, [x, b.op(Op::Mul, [rest, float(b, base)])]));
        (x, magnitude) = (rest, magnitude / base);
    }
    digits.push(x);
    digits
}

impl<'a> Product<'a> {
    pub fn of(node: &'a Node) -> Option<Self> {
        let places = match node.op {
            Op::QLinearConv | Op::QLinearMatMul => [(0, 2), (3, 5)],
            _ => [(0, 2), (1, 3)],
        };
        let [x, weights] = places.map(|(stored, zero)| Some((node.input(stored)?, node.input(zero))));
        Some(Self { node, operands: [x?, weights?] })
    }

    pub fn is_convolution(&self) -> bool {
        matches!(self.node.op, Op::ConvInteger | Op::QLinearConv)
    }

    /// The same operator on floats.
    pub fn layer(&self, b: &Context, operands: impl IntoIterator<Item = ValueId>) -> ValueId {
        let op = if self.is_convolution() { Op::Conv } else { Op::MatMul };
        b.op_with(op, operands, self.node.attributes.iter().map(|(name, value)| (&name[..], value.clone())))
    }

    /// The operands less their zero points, so that a convolution's padding of 0 is the right one.
    pub fn centred(&self, b: &Context, lowering: &Lowering) -> Option<[ValueId; 2]> {
        let [x, weights] = [0, 1].map(|side| {
            let (stored, zero) = self.operands[side];
            b.dtype(stored).filter(|dtype| matches!(dtype, DType::I8 | DType::U8))?;
            let layout = zero.map_or(Some(Layout::AsGiven), |zero| self.layout(b, side, zero))?;
            Some(lowering.centred(b, lowering.levels(b, stored), zero, &layout))
        });
        Some([x?, weights?])
    }

    /// How a scale or a zero point of the data, at 0, or of the weights, at 1, broadcasts with it.
    pub fn layout(&self, b: &Context, side: usize, parameter: ValueId) -> Option<Layout> {
        if b.fact(parameter).count() == Some(1) {
            return Some(Layout::Broadcast(vec![]));
        }
        match (self.is_convolution(), side, b.rank(parameter)?) {
            (true, 1, 1) => Some(Layout::along(0, self.weight_rank(b)?)),
            (true, ..) => None,
            (false, 0, 1) => Some(Layout::along(0, 2)),
            (false, ..) => Some(Layout::AsGiven),
        }
    }

    pub fn weight_rank(&self, b: &Context) -> Option<usize> {
        let least = if self.is_convolution() { 3 } else { 1 };
        Some(b.rank(self.operands[1].0).filter(|&rank| rank >= least)? as usize)
    }

    /// A bound on the sum of the magnitudes of the centred weights that go into one result.
    fn weight_sum(&self, b: &Context) -> Option<i128> {
        let (fact, rank) = (b.fact(self.operands[1].0), self.weight_rank(b)?);
        let shape = fact.shape.as_ref()?;
        let summed = if self.is_convolution() { &shape[1..] } else { &shape[rank.saturating_sub(2)..][..1] };
        let terms = Dim::product(summed).range().hi.value;
        let at_worst = terms.saturating_mul(MAX_CENTRED);
        if at_worst <= MAX_EXACT / MAX_CENTRED {
            return Some(at_worst);
        }
        self.constant_weight_sum(b, terms).or(Some(at_worst))
    }

    fn constant_weight_sum(&self, b: &Context, terms: i128) -> Option<i128> {
        let (stored, zero) = self.operands[1];
        let (weights, terms) = (b.tensor(stored)?, usize::try_from(terms).ok()?);
        let zeros = zero.map_or(Some(vec![0]), |zero| unpack(&b.tensor(zero)?))?;
        let is_matrix = !self.is_convolution() && weights.shape().len() > 1;
        let columns = if is_matrix { *weights.shape().last()? } else { 1 };
        let mut sums = vec![0; weights.len() / terms];
        if zeros.len() != 1 && zeros.len() != sums.len() {
            return None;
        }
        for (index, level) in unpack(&weights)?.into_iter().enumerate() {
            let result = index / (terms * columns) * columns + index % columns;
            sums[result] += i128::from(level.abs_diff(zeros[result % zeros.len()]));
        }
        sums.into_iter().max()
    }
}
