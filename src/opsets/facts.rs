//! What spelling needs to know of a model. Most models need no analysis for it, and get none.

use std::cell::OnceCell;

use crate::analysis::{Analysis, Fact};
use crate::graph::{DTypeSet, Model, Tensor, ValueId};
use crate::operators::possible_dtypes;
use crate::profile::Envelope;

pub struct Facts<'a> {
    pub model: &'a Model,
    /// Without a profile, since a file does not have one either.
    analysis: OnceCell<Analysis>,
    possible_dtypes: DTypeSet,
}

impl<'a> Facts<'a> {
    pub fn of(model: &'a Model) -> Self {
        Self { model, analysis: OnceCell::new(), possible_dtypes: possible_dtypes(model) }
    }

    pub fn fact(&self, id: ValueId) -> &Fact {
        self.analysis.get_or_init(|| Analysis::of(self.model, &Envelope::default())).fact(id)
    }

    pub fn rank(&self, id: ValueId) -> Option<usize> {
        self.fact(id).shape.as_ref().map(Vec::len)
    }

    pub fn constant(&self, id: ValueId) -> Option<&Tensor> {
        self.model.values.constant(id)
    }

    /// The value's type, if it is among these.
    pub fn dtype_among(&self, id: ValueId, dtypes: DTypeSet) -> Option<crate::graph::DType> {
        if !self.possible_dtypes.overlaps(dtypes) {
            return None;
        }
        self.fact(id).dtype.filter(|&dtype| dtypes.contains(dtype))
    }
}
