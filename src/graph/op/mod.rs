//! Operators, and all that is known of each without looking at a node.

mod row;
mod table;

use std::fmt;
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};

pub use row::{AttributeRow, Change, Encoding, Kind, Omitted, Operand, Outcome, Signature};
pub use row::{NEWEST_OPSET, OLDEST_OPSET};
pub use table::Op;

/// An operator that the table lacks. It may be a plugin, and its `Add` need not add.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CustomOp {
    /// Empty for ONNX's own domain.
    pub domain: String,
    pub name: String,
}

impl Op {
    /// All but the custom ones.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied()
    }

    pub fn of_kind(kind: Kind) -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(move |op| op.is(kind))
    }

    /// The operator that a file means by a domain and a name.
    pub fn named(domain: &str, name: &str) -> Self {
        Self::standard(name).filter(|_| domain.is_empty()).unwrap_or_else(|| Self::custom(domain, name))
    }

    pub fn standard(name: &str) -> Option<Self> {
        static BY_NAME: LazyLock<FxHashMap<&str, Op>> =
            LazyLock::new(|| Op::all().map(|op| (op.name(), op)).collect());
        BY_NAME.get(name).copied()
    }

    /// Each distinct name is kept until the process ends, which lets an `Op` be `Copy`.
    pub fn custom(domain: &str, name: &str) -> Self {
        static KNOWN: LazyLock<Mutex<FxHashSet<&CustomOp>>> = LazyLock::new(Mutex::default);
        let op = CustomOp { domain: domain.into(), name: name.into() };
        let mut known = KNOWN.lock().expect("nothing panics under this lock");
        let op = known.get(&op).copied().unwrap_or_else(|| Box::leak(op.into()));
        known.insert(op);
        Self::Custom(op)
    }

    pub fn domain(self) -> &'static str {
        match self {
            Self::Custom(op) => &op.domain,
            _ => "",
        }
    }

    pub fn is(self, kind: Kind) -> bool {
        self.row().kinds.contains(&kind)
    }

    /// `None` for an operator that passes through kiln untouched, and for those with subgraphs.
    pub fn signature(self) -> Option<&'static Signature> {
        self.row().signature.as_ref()
    }

    /// Whether it is known to give the same results for the same operands.
    pub fn is_pure(self) -> bool {
        self.signature().is_some() && !self.is(Kind::Random)
    }
}

/// The name, after the domain if that is not ONNX's own.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.domain() {
            "" => f.write_str(self.name()),
            domain => write!(f, "{domain}::{}", self.name()),
        }
    }
}

impl serde::Serialize for Op {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
