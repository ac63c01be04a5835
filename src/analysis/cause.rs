//! The reasons for which a bound may be unknown.

use std::ops::BitOr;

use crate::graph::ValueId;

/// Something that kiln was not told and cannot work out.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// An integer input has no `--range`.
    Input(ValueId),
    /// A dimension of an input has no bounds.
    Dimension { input: ValueId, axis: usize },
    /// This integer tensor is cast from floats.
    FloatData(ValueId),
    /// This tensor counts the turns of a loop, or changes with each.
    LoopCount(ValueId),
    /// No rule bounds the values of the operator that gives this tensor.
    Values(ValueId),
    /// No rule bounds the size of this tensor.
    Size(ValueId),
    /// Stands for all causes past those that a [`Causes`] can tell apart.
    Others,
}

/// A set of entries of a [`CauseTable`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Causes(u128);

impl Causes {
    pub const NONE: Self = Self(0);
    pub const OTHERS: Self = Self(1 << CauseTable::CAPACITY);

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }
}

impl BitOr for Causes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Default)]
pub struct CauseTable(Vec<Cause>);

impl CauseTable {
    const CAPACITY: usize = 127;

    pub fn intern(&mut self, cause: Cause) -> Causes {
        let index = self.0.iter().position(|known| *known == cause).unwrap_or(self.0.len());
        if index == self.0.len() && index < Self::CAPACITY {
            self.0.push(cause);
        }
        Causes(1 << index)
    }

    pub fn resolve(&self, causes: Causes) -> Vec<Cause> {
        let members = (0..=Self::CAPACITY).filter(|index| causes.0 >> index & 1 == 1);
        members.map(|index| self.0.get(index).cloned().unwrap_or(Cause::Others)).collect()
    }
}
