//! The facts of a model's inputs: their declared types, narrowed by the profile.

use rustc_hash::FxHashMap;

use super::fact::{Fact, Scalar};
use super::{Analysis, Cause, Dim, Range};
use crate::graph::{Extent, Model, Type};

impl Analysis {
    pub(super) fn infer_inputs(&mut self, model: &Model) {
        let range = |(lo, hi): (i64, i64)| Range::new(lo.into(), hi.into());
        let mut named = FxHashMap::<String, Dim>::default();
        for (id, input) in model.inputs() {
            let (declared, bounds) =
                (input.declared.as_ref(), self.envelope.inputs.get(&input.name).cloned());
            let bounds = bounds.as_ref();
            let Some(dtype) = declared.and_then(Type::dtype) else {
                self.set(id, self.declared_fact(id, &model.values), &model.values);
                continue;
            };
            let axes = bounds.and_then(|bounds| bounds.axes.as_deref());
            let open = axes.map(|axes| vec![Extent::Unknown; axes.len()]);
            let dim = |(axis, extent): (usize, &Extent)| {
                let variable = || {
                    let unbounded = || Range::any_size(self.blame(Cause::Dimension { input: id, axis }));
                    Dim::any_size(axes.and_then(|axes| axes[axis]).map_or_else(unbounded, range))
                };
                match extent {
                    Extent::Fixed(size) => Dim::Known((*size).into()),
                    Extent::Named(name) => named.entry(name.clone()).or_insert_with(variable).clone(),
                    Extent::Unknown => variable(),
                }
            };
            let extents = declared.and_then(Type::shape).or(open.as_deref());
            let mut fact = Fact::of_type(
                Some(dtype),
                extents.map(|extents| extents.iter().enumerate().map(dim).collect()),
            );
            if dtype.is_integer() {
                fact.range = Range::full(Some(dtype), self.blame(Cause::Input(id)));
            }
            let element = |&bounds| Scalar::Int(Dim::any_value(range(bounds)));
            fact.elements =
                bounds.and_then(|bounds| Some(bounds.values.as_ref()?.iter().map(element).collect()));
            self.set(id, fact, &model.values);
        }
    }
}
