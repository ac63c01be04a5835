//! PyTorch's type promotion.
//!
//! Tensors with dimensions decide first, then those without, then Python's numbers. A later class
//! only counts if it is of a higher kind: a float among integers, or an integer among booleans.

use super::{Cell, Machine, Outcome, Role, Value};
use crate::graph::DType;

impl Machine<'_> {
    pub fn promoted_type<'v>(&self, operands: impl IntoIterator<Item = &'v Value>) -> Outcome<DType> {
        let mut classes: [Option<DType>; 3] = [None; 3];
        for operand in operands {
            let dtype = self.natural_type(operand)?;
            let (class, dtype) = match *operand {
                Value::Tensor(handle) if !matches!(&*self.cell(handle), Cell::Memory(m) if m.role == Role::Wrapped) => {
                    (usize::from(self.rank_of(self.peek(handle))? == 0), dtype)
                }
                _ => (2, if dtype.is_float() { DType::F32 } else { dtype }),
            };
            classes[class] = Some(classes[class].map_or(dtype, |known| wider(known, dtype)));
        }
        let decided = classes
            .into_iter()
            .flatten()
            .reduce(|first, later| if kind(later) > kind(first) { later } else { first });
        Ok(decided.unwrap_or(DType::F32))
    }
}

fn kind(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

fn wider(a: DType, b: DType) -> DType {
    match (a.min(b), a.max(b)) {
        (DType::F16, DType::BF16) => DType::F32,
        (DType::U8, DType::I8) => DType::I16,
        _ => std::cmp::max_by_key(a, b, |&dtype| (kind(dtype), dtype.bits())),
    }
}
