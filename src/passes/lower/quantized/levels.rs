//! Finds the elements of a quantized tensor as FLOAT32, without computing in a type that a target lacks.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::{add_if_allowed, float, moves, quantize, weights};
use crate::eval::quantized::unpack;
use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::Contract;
use crate::rewrite::Context;

/// FLOAT32 has every integer up to this one.
pub const MAX_EXACT: i128 = 1 << 24;

/// What the rules share during one walk.
pub struct Lowering<'a> {
    pub target: &'a Contract,
    /// By the floats that hold the levels of a rewritten node, and by the integers that are made of them.
    /// A user that is rewritten later takes the floats, so that the integers lose their uses.
    stand_ins: RefCell<FxHashMap<ValueId, StandIn>>,
}

#[derive(Clone, Copy)]
pub struct StandIn {
    /// Whole numbers in FLOAT32.
    pub levels: ValueId,
    /// The levels less a zero point as INT8, and that zero point, if the target can quantize so.
    pub signed: Option<(ValueId, i32)>,
}

/// Each level is an element of `floats` plus `offset`. The sum is put off, since a zero point may cancel
/// it, and since a Gather may come first.
#[derive(Clone, Copy)]
pub struct Levels {
    pub floats: ValueId,
    pub offset: f64,
}

impl Levels {
    pub fn plain(floats: ValueId) -> Self {
        Self { floats, offset: 0.0 }
    }

    pub fn less(self, b: &Context, zero: f64) -> ValueId {
        if zero == self.offset {
            self.floats
        } else {
            b.op(Op::Sub, [self.floats, float(b, zero - self.offset)])
        }
    }
}

impl<'a> Lowering<'a> {
    pub fn new(target: &'a Contract) -> Self {
        Self { target, stand_ins: RefCell::default() }
    }

    /// A target without UINT8 has no runtime for integers in general. It only makes INT8 kernels of
    /// Quantize and Dequantize.
    pub fn only_has_pairs(&self) -> bool {
        !self.target.takes(Op::DequantizeLinear, DType::U8)
    }

    pub fn stand_in(&self, id: ValueId) -> Option<StandIn> {
        self.stand_ins.borrow().get(&id).copied()
    }

    /// The integers for whoever cannot take the stand-in.
    pub fn integers(&self, b: &Context, stand_in: StandIn, dtype: DType) -> ValueId {
        // A Cast to INT8 would need a dynamic range in a network that is not strongly typed.
        let by_quantize = || {
            let inputs = [stand_in.levels, float(b, 1), b.number(DType::I8, 0.0)].map(Some).into();
            add_if_allowed(b, Node { inputs, ..Node::bare(Op::QuantizeLinear) }, self.target)
        };
        let integers = (dtype == DType::I8).then(by_quantize).flatten();
        let integers = integers.unwrap_or_else(|| b.cast(stand_in.levels, dtype));
        self.stand_ins.borrow_mut().extend([(stand_in.levels, stand_in), (integers, stand_in)]);
        integers
    }

    pub fn levels(&self, b: &Context, id: ValueId) -> Levels {
        moves::repeat_on_floats(b, self, id, &mut |source| self.levels_of_source(b, source))
    }

    /// The levels less their zero point, in the layout's shape.
    pub fn centred(&self, b: &Context, levels: Levels, zero: Option<ValueId>, layout: &Layout) -> ValueId {
        let levels = Levels { floats: layout.data(b, levels.floats), ..levels };
        match (uniform_zero(b, zero), zero) {
            (None, Some(zero)) => {
                let zeros = self.levels(b, zero).less(b, levels.offset);
                b.op(Op::Sub, [levels.floats, layout.parameter(b, zeros)])
            }
            (zero, _) => levels.less(b, zero.unwrap_or(0).into()),
        }
    }

    pub fn levels_of_source(&self, b: &Context, id: ValueId) -> Levels {
        if let Some(stand_in) = self.stand_in(id) {
            return Levels::plain(stand_in.levels);
        }
        if let Some(levels) = weights::levels(b, id, self.target) {
            return levels;
        }
        let rounded = || quantize::rounded(b, b.made_by(id, Op::QuantizeLinear)?, self);
        let dequantized = || {
            let is_stored = b.fact(id).is(DType::I8) && !moves::is_cast_or_moved(b, id);
            is_stored.then(|| weights::unscaled(b, id, self.target))?
        };
        Levels::plain(rounded().or_else(dequantized).unwrap_or_else(|| b.cast(id, DType::F32)))
    }
}

/// The zero point, if it is known and the same for all elements. One that is left out is 0.
pub fn uniform_zero(b: &Context, zero: Option<ValueId>) -> Option<i32> {
    let Some(zero) = zero else { return Some(0) };
    let Some(tensor) = b.tensor(zero) else {
        let fact = b.fact(zero);
        return fact.range.exact().filter(|_| fact.is_integer())?.try_into().ok();
    };
    let zeros = unpack(&tensor)?;
    zeros.first().copied().filter(|first| zeros.iter().all(|zero| zero == first))
}

/// The zero point, if the levels less it are just those of INT8.
pub fn signed_zero(b: &Context, dtype: DType, zero: Option<ValueId>) -> Option<i32> {
    uniform_zero(b, zero).filter(|&zero| matches!((dtype, zero), (DType::I8, 0) | (DType::U8, 128)))
}
