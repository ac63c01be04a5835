//! The forms of one of ONNX Runtime's operators that kiln knows. Its releases keep adding operands and
//! attributes, so a row lists what is allowed, and a node with anything else is not expanded.

use crate::analysis::Builder;
use crate::graph::{Attribute, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite, Rule};

/// Adds the standard nodes, and gives the results. `None` if too little is known of the operands, or they
/// do not suit the operator.
type Expand = fn(&Builder, &Node) -> Option<Vec<ValueId>>;

pub struct Row {
    pub domain: &'static str,
    pub name: &'static str,
    /// As the report counts it.
    pub rule: &'static str,
    pub expand: Expand,
    /// How many of the first operands `expand` reads.
    pub operands: usize,
    pub attributes: &'static [(&'static str, Allowed)],
}

/// The values that an attribute may have.
#[derive(Clone, Copy)]
pub enum Allowed {
    Int,
    /// 0 or 1.
    Flag,
    /// The attribute turns on something that has no expansion.
    Zero,
    Float,
    Ints,
    Floats,
    Word,
}

impl Row {
    pub fn rule(&'static self) -> Rule<'static> {
        Rule::new(self.rule, [Op::custom(self.domain, self.name)], |b, node| self.rewrite(b, node))
    }

    /// What the node has that the row does not allow, in words that follow its operator's name.
    pub fn objection(&self, node: &Node) -> Option<String> {
        if let Some(index) = (self.operands..node.inputs.len()).find(|&index| node.input(index).is_some()) {
            return Some(format!("with operand {index}"));
        }
        let (name, _) = node.attributes.iter().find(|(name, value)| !self.allows(name, value))?;
        Some(format!("with this {name}"))
    }

    fn allows(&self, name: &str, value: &Attribute) -> bool {
        self.attributes.iter().any(|&(known, allowed)| known == name && allowed.includes(value))
    }

    fn rewrite(&self, b: &Context, node: &Node) -> Option<Rewrite> {
        if self.objection(node).is_some() {
            return None;
        }
        let results = (self.expand)(b, node)?;
        let lacks_a_result = node.outputs.iter().skip(results.len()).flatten().any(|&id| b.use_count(id) > 0);
        (!lacks_a_result).then_some(Rewrite::Values(results))
    }
}

impl Allowed {
    fn includes(self, value: &Attribute) -> bool {
        matches!(
            (self, value),
            (Self::Int, Attribute::Int(_))
                | (Self::Flag, Attribute::Int(0 | 1))
                | (Self::Zero, Attribute::Int(0))
                | (Self::Float, Attribute::Float(_))
                | (Self::Ints, Attribute::Ints(_))
                | (Self::Floats, Attribute::Floats(_))
                | (Self::Word, Attribute::String(_))
        )
    }
}
