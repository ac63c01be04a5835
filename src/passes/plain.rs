//! Spells out the operators that only have a formula here, so that a model can run on the CPU.

use std::borrow::Cow;

use super::contrib::without_contrib_operators;
use super::formulas;
use crate::diagnostic::Result;
use crate::eval::Reference;
use crate::graph::{Kind, Model, Node, Op};
use crate::profile::Envelope;
use crate::rewrite::{RewriteLog, Rule, rewrite};

/// The values of the model keep their ids.
pub fn reference_for(model: &Model) -> Result<Reference> {
    Ok(Reference::new(&*plain(model)?))
}

/// The same for [`Reference::rough`].
pub fn rough_reference_for(model: &Model, may_be_rough: &dyn Fn(&Node) -> bool) -> Result<Reference> {
    Ok(Reference::rough(&*plain(model)?, may_be_rough))
}

fn plain(model: &Model) -> Result<Cow<'_, Model>> {
    let mut plain = without_contrib_operators(model)?;
    if plain.graph.all_nodes().iter().any(|node| node.op.is(Kind::Composite)) {
        let rule = Rule::new("formula", Op::of_kind(Kind::Composite), formulas::rewrite);
        rewrite(plain.to_mut(), &Envelope::default(), vec![rule], &mut RewriteLog::default())?;
    }
    Ok(plain)
}
