//! Types as a model declares them. What kiln works out for itself is in `analysis`.

use std::fmt;

use bytes::Bytes;

use super::DType;
use crate::diagnostic::join;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// A shape of `None` leaves even the rank open.
    Tensor {
        dtype: DType,
        shape: Option<Vec<Extent>>,
    },
    Sequence(Box<Type>),
    Optional(Box<Type>),
    /// A map, a sparse tensor or an opaque type, carried through in its ONNX encoding.
    Foreign(Bytes),
}

/// A declared dimension. In JSON it is a number, a name or null.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum Extent {
    /// Always of this size.
    Fixed(u64),
    /// Dynamic, and equal to every other dimension of this name.
    Named(String),
    /// Dynamic and unnamed.
    Unknown,
}

impl Type {
    pub fn tensor(dtype: DType, shape: impl IntoIterator<Item = Extent>) -> Self {
        Self::Tensor { dtype, shape: Some(shape.into_iter().collect()) }
    }

    /// The element type of a tensor, and `None` for a container.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Tensor { dtype, .. } => Some(*dtype),
            _ => None,
        }
    }

    /// The element type of a tensor, or of the tensors in a container.
    pub fn element_dtype(&self) -> Option<DType> {
        match self {
            Self::Sequence(item) | Self::Optional(item) => item.element_dtype(),
            _ => self.dtype(),
        }
    }

    pub fn shape(&self) -> Option<&[Extent]> {
        match self {
            Self::Tensor { shape, .. } => shape.as_deref(),
            _ => None,
        }
    }

    pub fn set_dtype(&mut self, new: DType) {
        if let Self::Tensor { dtype, .. } = self {
            *dtype = new;
        }
    }
}

impl Extent {
    pub(crate) fn fixed(&self) -> Option<u64> {
        match self {
            Self::Fixed(size) => Some(*size),
            _ => None,
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Named(name) => f.write_str(name),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tensor { dtype, shape: Some(shape) } => write!(f, "{dtype}[{}]", join(shape, ", ")),
            Self::Tensor { dtype, shape: None } => write!(f, "{dtype}"),
            Self::Sequence(item) => write!(f, "sequence({item})"),
            Self::Optional(item) => write!(f, "optional({item})"),
            Self::Foreign(_) => f.write_str("foreign"),
        }
    }
}
