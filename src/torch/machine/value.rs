//! What a variable can hold, and numbers on their way into and out of the graph.

use std::rc::Rc;

use super::{Halt, Handle, Machine, Outcome, unsupported};
use crate::graph::{DType, Tensor, ValueId};
use crate::torch::machine::Name;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Name),
    /// A bool, int or float that is only known when the graph runs, as a scalar of its full width.
    Number(ValueId),
    Tensor(Handle),
    /// A complex tensor, as a real one with a last axis of size 2.
    Complex(ValueId),
    /// The data of a packed sequence, as the padded tensor with time first.
    Packed(ValueId),
    /// The batch sizes of a packed sequence, as the lengths that they come from.
    BatchSizes(ValueId),
    /// Its items, and their names if it is a named tuple.
    Tuple(Rc<[Value]>, Rc<[Name]>),
    List(Handle),
    Dict(Handle),
    Object(Handle),
    /// The dotted name of a function, a class or an operator.
    Path(Name),
    /// Devices are all alike here.
    Device,
    /// What the compiler puts into a variable that is certain not to be read.
    Uninitialized,
    /// Something that cannot be converted, which is no obstacle unless it is used.
    Unavailable(&'static str),
    /// Comes from an operator that has been refused. Evaluation only goes on to find others.
    Failed,
}

impl Value {
    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Tuple(items.into_iter().collect(), Rc::default())
    }

    pub fn handle(&self) -> Option<Handle> {
        if let Self::Tensor(handle) = self { Some(*handle) } else { None }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Number(_))
    }

    /// The error for a value that is not what it should be.
    pub fn is_not(&self, expected: &str) -> Halt {
        let actual = match self {
            Self::Unavailable(what) => return (*what).into(),
            Self::Number(_) => "a number that varies with the inputs or their sizes",
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => "a number",
            Self::Tensor(_) => "a tensor",
            Self::Complex(_) => "a complex tensor",
            Self::Packed(_) | Self::BatchSizes(_) => "a packed sequence",
            Self::Tuple(..) | Self::List(_) | Self::Dict(_) => "a container",
            Self::None => "None",
            _ => "something else",
        };
        format!("{actual} in place of {expected}").into()
    }
}

impl Machine<'_> {
    /// The number in a scalar, which is a plain one if analysis knows it.
    pub fn number_in(&self, id: ValueId) -> Outcome<Value> {
        let (fact, dtype) = (self.fact(id), self.type_of(id)?);
        Ok(match (fact.range.exact(), fact.span.exact()) {
            (Some(value), _) if dtype == DType::Bool => Value::Bool(value != 0),
            (Some(value), _) if dtype.is_integer() => Value::Int(value as i64),
            (_, Some(value)) if dtype.is_float() => Value::Float(value),
            _ => {
                let scalar = if self.rank_of(id)? == 0 { id } else { self.reshape(id, &[]) };
                Value::Number(self.cast(scalar, full_width(dtype)))
            }
        })
    }

    /// A number as it is, or the one in a tensor of one element.
    pub fn item(&self, value: &Value) -> Outcome<Value> {
        match value {
            Value::Tensor(handle) => self.number_in(self.read(*handle)?),
            Value::Number(id) => self.number_in(*id),
            _ if value.is_number() => Ok(value.clone()),
            _ => Err(value.is_not("a number")),
        }
    }

    pub fn known_int(&self, value: &Value) -> Outcome<i64> {
        match self.item(value)? {
            Value::Int(value) => Ok(value),
            Value::Bool(value) => Ok(value.into()),
            other => Err(other.is_not("a constant integer")),
        }
    }

    pub fn known_float(&self, value: &Value) -> Outcome<f64> {
        match self.item(value)? {
            Value::Float(value) => Ok(value),
            other => self.known_int(&other).map(|value| value as f64),
        }
    }

    pub fn natural_type(&self, value: &Value) -> Outcome<DType> {
        match value {
            Value::Bool(_) => Ok(DType::Bool),
            Value::Int(_) => Ok(DType::I64),
            Value::Float(_) => Ok(DType::F64),
            Value::Number(id) => self.type_of(*id),
            Value::Tensor(handle) => self.type_of(self.peek(*handle)),
            _ => Err(value.is_not("a tensor or a number")),
        }
    }

    /// A tensor or a number in the graph, in a type.
    pub fn as_type(&self, value: &Value, dtype: DType) -> Outcome<ValueId> {
        let integer = |value: i64| match dtype {
            DType::Bool => self.constant(Tensor::scalar(dtype, (value != 0).into())),
            _ if dtype.is_float() => self.number(dtype, value as f64),
            _ => self.constant(Tensor::scalar(dtype, value.into())),
        };
        Ok(match *value {
            Value::Bool(value) => integer(value.into()),
            Value::Int(value) => integer(value),
            Value::Float(value) if dtype == DType::Bool => integer((value != 0.0).into()),
            Value::Float(value) if dtype.is_float() || dtype.holds(value as i128) => {
                self.number(dtype, value)
            }
            Value::Float(value) => return unsupported(format!("{value} as {dtype}")),
            Value::Number(id) => self.cast(id, dtype),
            Value::Tensor(handle) => self.cast(self.read(handle)?, dtype),
            _ => return Err(value.is_not("a tensor or a number")),
        })
    }

    pub fn in_graph(&self, value: &Value) -> Outcome<ValueId> {
        self.as_type(value, self.natural_type(value)?)
    }
}

fn full_width(dtype: DType) -> DType {
    match dtype {
        DType::Bool => dtype,
        _ if dtype.is_float() => DType::F64,
        _ => DType::I64,
    }
}
