//! Sets of element types.

use std::ops::BitOr;

use serde::Serialize;

use super::DType::{self, *};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DTypeSet(u32);

/// Those that ONNX has had from the start. BF16 came later.
pub const FLOATS: DTypeSet = DTypeSet::of(&[F16, F32, F64]);
pub const SIGNED: DTypeSet = DTypeSet::of(&[I8, I16, I32, I64]);
pub const UNSIGNED: DTypeSet = DTypeSet::of(&[U8, U16, U32, U64]);
pub const SHORT_INTEGERS: DTypeSet = DTypeSet::of(&[I8, I16, U8, U16]);
pub const WIDE_INTEGERS: DTypeSet = DTypeSet::of(&[I32, I64, U32, U64]);
pub const INTEGERS: DTypeSet = SIGNED.union(UNSIGNED);
pub const NUMBERS: DTypeSet = FLOATS.union(INTEGERS);
pub const STRING: DTypeSet = DTypeSet::of(&[String]);
pub const COMPLEX: DTypeSet = DTypeSet::of(&[Complex64, Complex128]);
/// Every type from before BF16.
pub const CLASSIC: DTypeSet = NUMBERS.union(COMPLEX).union(DTypeSet::of(&[Bool, String]));
pub const INT8: DTypeSet = DTypeSet::of(&[I8, U8]);
pub const INT4: DTypeSet = DTypeSet::of(&[I4, U4]);
pub const INT2: DTypeSet = DTypeSet::of(&[I2, U2]);
pub const F8: DTypeSet = DTypeSet::of(&[F8E4M3Fn, F8E4M3FnUz, F8E5M2, F8E5M2FnUz]);
pub const F6: DTypeSet = DTypeSet::of(&[F6E2M3, F6E3M2]);
pub const F4: DTypeSet = DTypeSet::of(&[F4E2M1]);
pub const E8M0: DTypeSet = DTypeSet::of(&[F8E8M0]);

impl DTypeSet {
    pub const EMPTY: Self = Self(0);
    pub const ALL: Self = Self::of(DType::ALL);

    pub const fn of(dtypes: &[DType]) -> Self {
        match dtypes {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self(1 << *first as u32).union(Self::of(rest)),
        }
    }

    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub fn contains(self, dtype: DType) -> bool {
        self.overlaps(dtype.into())
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl From<DType> for DTypeSet {
    fn from(dtype: DType) -> Self {
        Self::of(&[dtype])
    }
}

impl FromIterator<DType> for DTypeSet {
    fn from_iter<I: IntoIterator<Item = DType>>(dtypes: I) -> Self {
        dtypes.into_iter().fold(Self::EMPTY, BitOr::bitor)
    }
}

impl<T: Into<Self>> BitOr<T> for DTypeSet {
    type Output = Self;

    fn bitor(self, other: T) -> Self {
        self.union(other.into())
    }
}

impl<T: Into<DTypeSet>> BitOr<T> for DType {
    type Output = DTypeSet;

    fn bitor(self, other: T) -> DTypeSet {
        DTypeSet::from(self) | other
    }
}
