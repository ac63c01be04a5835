//! Bounds on the forms of an operator that a target takes.

use std::fmt;

use serde::Serialize;

use crate::analysis::Analysis;
use crate::diagnostic::join;
use crate::graph::{DType, DTypeSet, Node, Values};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Limit {
    /// Only this many of the first operands.
    Operands(usize),
    /// Only this many of the first results.
    Results(usize),
    /// The data has one of these types.
    Types(DTypeSet),
    OperandTypes(usize, DTypeSet),
    /// The first operand has at least this rank, and at most that.
    Ranks(usize, usize),
    /// The operand is a constant.
    Constant(usize),
    /// If the operand is a constant, its elements lie from this to that.
    Within(usize, i64, i64),
    /// This attribute is left out, whatever its value would be.
    Without(&'static str),
    /// Any node that is not of this form.
    Never(Form),
}

/// A form of an operator that the other limits cannot describe.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Form {
    /// They follow the operator's name, as in "with an ellipsis". No two forms have the same.
    pub words: &'static str,
    #[serde(skip)]
    pub matches: fn(&Node, &Analysis, &Values) -> bool,
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words
    }
}

impl Limit {
    /// How a node is outside the limit, in words that follow its operator's name. What is not known of
    /// the node is no breach.
    pub(super) fn breach(self, node: &Node, analysis: &Analysis, values: &Values) -> Option<String> {
        let fact = |index| node.input(index).map(|id| analysis.fact(id));
        match self {
            Self::Operands(count) => {
                let index = (count..node.inputs.len()).find(|&index| node.input(index).is_some())?;
                Some(format!("with operand {index}"))
            }
            Self::Results(count) => {
                let index = (count..node.outputs.len()).find(|&index| node.output(index).is_some())?;
                Some(format!("with result {index}"))
            }
            Self::Types(dtypes) => {
                let dtype = analysis.fact(node.data()?).dtype?;
                (!dtypes.contains(dtype)).then(|| format!("on {dtype}"))
            }
            Self::OperandTypes(index, dtypes) => {
                let dtype = fact(index)?.dtype?;
                (!dtypes.contains(dtype)).then(|| format!("with {dtype} as operand {index}"))
            }
            Self::Ranks(min, max) => {
                let rank = fact(0)?.shape.as_ref()?.len();
                (!(min..=max).contains(&rank)).then(|| format!("on a tensor of rank {rank}"))
            }
            Self::Constant(index) => {
                let is_constant = values.constant(node.input(index)?).is_some();
                (!is_constant).then(|| format!("whose operand {index} is not constant"))
            }
            Self::Within(index, min, max) => {
                let mut elements = values.constant(node.input(index)?)?.ints()?;
                let outside = elements.find(|element| !(min.into()..=max.into()).contains(element))?;
                Some(format!("with {outside} in operand {index}"))
            }
            Self::Without(name) => node.attributes.contains_key(name).then(|| format!("with {name}")),
            Self::Never(form) => (form.matches)(node, analysis, values).then(|| form.words.into()),
        }
    }
}

/// For the manual.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |dtypes: DTypeSet| join(DType::ALL.iter().filter(|&&dtype| dtypes.contains(dtype)), ", ");
        let types = |dtypes: DTypeSet| match DTypeSet::ALL.without(dtypes) {
            others if others.len() < dtypes.len() => format!("not {}", list(others)),
            _ => format!("only {}", list(dtypes)),
        };
        match *self {
            Self::Operands(count) => write!(f, "no operand from {count} on"),
            Self::Results(count) => write!(f, "no result from {count} on"),
            Self::Types(dtypes) => f.write_str(&types(dtypes)),
            Self::OperandTypes(index, dtypes) => write!(f, "operand {index}: {}", types(dtypes)),
            Self::Ranks(min, max) if min == max => write!(f, "rank {min}"),
            Self::Ranks(min, max) => write!(f, "rank {min} to {max}"),
            Self::Constant(index) => write!(f, "operand {index} is constant"),
            Self::Within(index, min, max) if min == max => write!(f, "a constant operand {index} is {min}"),
            Self::Within(index, min, i64::MAX) => write!(f, "a constant operand {index} is at least {min}"),
            Self::Within(index, min, max) => write!(f, "a constant operand {index} is from {min} to {max}"),
            Self::Without(name) => write!(f, "no `{name}`"),
            Self::Never(form) => write!(f, "not {}", form.words),
        }
    }
}
