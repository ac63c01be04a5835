//! The Python that TorchScript prints. It has no infix operators, and no `break` or early `return`.

mod lexer;
mod parser;

use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use parser::parse;

pub use crate::torch::machine::Name;

/// A file or a class.
#[derive(Default)]
pub struct Scope {
    /// `Module`, `NamedTuple`, `Enum`, or empty.
    pub base: Name,
    /// The annotated names, in order.
    pub fields: Vec<Name>,
    /// Final attributes, and an enum's members.
    pub constants: FxHashMap<Name, Expression>,
    pub functions: FxHashMap<Name, Rc<Function>>,
    pub classes: FxHashMap<Name, Rc<Scope>>,
}

pub struct Function {
    pub parameters: Vec<Parameter>,
    pub body: Vec<Statement>,
    pub result: Expression,
}

pub struct Parameter {
    pub name: Name,
    pub annotation: Option<Expression>,
    pub default: Option<Expression>,
}

pub enum Statement {
    /// A target is a name, an attribute, or a tuple of them.
    Assign(Expression, Expression),
    Evaluate(Expression),
    If(Expression, Vec<Statement>, Vec<Statement>),
    /// Over a `range` of this length.
    For(Name, Expression, Vec<Statement>),
    While(Expression, Vec<Statement>),
    With(Expression, Option<Name>, Vec<Statement>),
}

/// Types are expressions too.
#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Int(i64),
    Float(f64),
    Str(Name),
    Name(Name),
    Attribute(Box<Expression>, Name),
    Subscript(Box<Expression>, Vec<Expression>),
    Call(Box<Expression>, Vec<Expression>, Vec<(Name, Expression)>),
    Tuple(Vec<Expression>),
    List(Vec<Expression>),
    Dict(Vec<(Expression, Expression)>),
}

impl Expression {
    /// As a type: its last name, and its parameters. `List[int]` gives `List` and `int`.
    pub fn as_type(&self) -> (&str, &[Self]) {
        match self {
            Self::Name(name) | Self::Attribute(_, name) => (name, &[]),
            Self::Subscript(generic, parameters) => (generic.as_type().0, parameters),
            _ => ("", &[]),
        }
    }
}
