//! What a row of the table says, and the macro that turns the rows into [`Op`](super::Op).

use crate::graph::{Attribute, DType, DTypeSet};

pub const OLDEST_OPSET: i64 = 7;
/// The newest opset that the table has been checked against.
pub const NEWEST_OPSET: i64 = 29;

#[derive(Default)]
pub struct Row {
    /// The first opset that has the operator.
    pub since: i64,
    pub signature: Option<Signature>,
    /// The types of its data, each set with the opset that brought it. The data is the first
    /// [`Operand::Data`], or else the first operand. From BF16 on, a type counts in any place.
    pub types: Vec<(i64, DTypeSet)>,
    pub kinds: Vec<Kind>,
    pub attributes: Vec<AttributeRow>,
    /// How older opsets spell it, beyond lacking types and attributes. These are undone from the last.
    pub history: Vec<(i64, Change)>,
}

/// How an operator's types relate. The last entry of each list also stands for all further ones.
pub struct Signature {
    pub operands: Vec<Operand>,
    pub results: Vec<Outcome>,
}

/// What an operator allows at one of its inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    /// Shares one type with the other `Data` operands and results, and that type may be narrowed.
    Data,
    /// Indices, which may be INT32 or INT64 whatever the other operands are.
    Index,
    /// Takes any type, independently of the others.
    Any,
    /// Must keep the type that it has.
    Fixed,
    /// Like `Fixed`, and its values decide the shape of the result.
    Size,
}

/// Where a result's type comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// The type of the `Data` operands.
    Same,
    Always(DType),
    /// The type of one operand, which cannot be narrowed.
    Like(usize),
    /// The type that this attribute names, or that of its tensor.
    Chosen(&'static str),
}

/// The families that passes treat alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The result has the shape of the first operand.
    KeepsShape,
    /// The result has the shape to which all operands broadcast.
    Broadcasts,
    /// Changes nothing but the shape of its first operand.
    Reshapes,
    /// Rearranges elements without computing with them.
    MovesData,
    /// Each element of the first result is one of the first operand's.
    CopiesFirstOperand,
    /// Gives many copies of few elements.
    Repeats,
    Scatters,
    /// One of the Reduce operators.
    Reduces,
    Pools,
    Convolves,
    Recurrent,
    /// Sums products, usually with weights.
    Layer,
    /// The CPU only runs it as its formula.
    Composite,
    /// Tells a builder where to compute in INT8 or FP8.
    Quantizes,
    /// Reads none of its operand's elements.
    ReadsShapeOnly,
    /// Gives positions that depend on its operand's elements.
    FindsIndices,
    /// Ranks or filters elements, so the least rounding may reorder its result.
    Selects,
    GivesSequence,
    /// Has any number of results.
    ManyResults,
    /// May give other results on each run.
    Random,
    /// Some builder or runtime lacks it in 16 bits, or it computes coordinates.
    NeedsFloat32,
    /// Builders spell it out with squares or exponentials, which may leave the range of FP16.
    OverflowsInside,
}

pub struct AttributeRow {
    pub name: &'static str,
    pub since: i64,
    /// `None` if it is required, or if its default depends on the operands.
    pub omitted: Option<Omitted>,
}

/// What it means to leave an attribute out.
pub enum Omitted {
    Value(Attribute),
    /// A list with this for each axis.
    Each(i64),
    /// An opset without the attribute needs nothing in its place. It concerns training, random
    /// numbers, the precision inside, or types that such an opset lacks too.
    Advisory,
}

/// What an opset changed.
pub enum Change {
    /// The operator had another name before.
    FormerName(&'static str),
    /// This attribute became the operand at this index.
    BecameOperand(&'static str, usize, Encoding),
    /// This operand was required before.
    BecameOptional(usize),
    /// An omitted attribute meant this before. If the attribute is new, that was the only behaviour.
    FormerDefault(&'static str, Attribute),
    /// An attribute's first value became its second.
    FormerValue(&'static str, &'static str, &'static str),
    NewValue(&'static str, &'static str),
    NewOperand(usize),
    NewResult(usize),
    NewOperandTypes(usize, DTypeSet),
    NewResultTypes(DTypeSet),
    /// The first operand had to have this rank before.
    NewRanks(usize),
    /// All operands had one shape before.
    NewBroadcasting,
    /// Axes could not count from the end before.
    NegativeAxes,
    /// The meaning changed in a way that takes code of its own, in `opsets/redefined.rs`.
    Redefined,
}

/// How an attribute's value is held once it is an operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// An INT64 scalar.
    Int,
    /// An INT64 vector of one element.
    Count,
    Ints,
    /// A FLOAT32 scalar.
    Float,
    Floats,
    /// A scalar of the data's type.
    Element,
}

impl Row {
    pub fn attribute(&self, name: &str) -> Option<&AttributeRow> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// The opset from which the operator takes data of this type, if any does.
    pub fn first_opset_with(&self, dtype: DType) -> Option<i64> {
        self.types.iter().find(|(_, dtypes)| dtypes.contains(dtype)).map(|(since, _)| *since)
    }

    pub fn first_opset_with_operand(&self, index: usize) -> i64 {
        self.first_opset_after(|change| matches!(*change, Change::NewOperand(new) if new == index))
    }

    pub fn first_opset_with_operand_type(&self, index: usize, dtype: DType) -> i64 {
        self.first_opset_after(|change| match *change {
            Change::NewOperandTypes(at, dtypes) => at == index && dtypes.contains(dtype),
            _ => false,
        })
    }

    fn first_opset_after(&self, is_needed: impl Fn(&Change) -> bool) -> i64 {
        self.history.iter().find(|(_, change)| is_needed(change)).map_or(self.since, |(since, _)| *since)
    }

    /// The changes that lie ahead of an opset.
    pub fn changes_after(&self, opset: i64) -> impl Iterator<Item = &(i64, Change)> {
        self.history.iter().filter(move |(since, _)| *since > opset)
    }
}

impl Signature {
    pub fn operand(&self, index: usize) -> Operand {
        self.operands[index.min(self.operands.len() - 1)]
    }

    pub fn result(&self, index: usize) -> Outcome {
        self.results[index.min(self.results.len() - 1)]
    }
}

impl AttributeRow {
    /// Whether a node that leaves the attribute out means this value.
    pub fn is_default(&self, value: &Attribute) -> bool {
        match (&self.omitted, value) {
            (Some(Omitted::Value(default)), _) => default == value,
            (Some(Omitted::Each(default)), Attribute::Ints(values)) => values.iter().all(|v| v == default),
            _ => false,
        }
    }
}

impl<T: Into<Attribute>> From<T> for Omitted {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

macro_rules! operators {
    (@since) => { OLDEST_OPSET };
    (@since $opset:literal) => { $opset };
    (@optional) => { None };
    (@optional $value:expr) => { Some($value) };
    ($(
        $op:ident $(@ $since:literal)?
        $(($($operand:expr),*) -> ($($result:expr),*))?
        $(types[$($($dtypes:ident)|+ $(@ $dtypes_since:literal)?),* $(,)?])?
        $(kinds[$($kind:ident),* $(,)?])?
        $(attributes[$($name:ident $(@ $name_since:literal)? $(= $omitted:expr)?),* $(,)?])?
        $(history[$($opset:literal: $change:expr),* $(,)?])?;
    )*) => {
        #[allow(clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Op {
            $($op,)*
            Custom(&'static CustomOp),
        }

        impl Op {
            pub(super) const ALL: &[Self] = &[$(Self::$op),*];

            /// Without a custom operator's domain.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$op => stringify!($op),)*
                    Self::Custom(op) => &op.name,
                }
            }

            /// A custom operator's row is empty.
            pub fn row(self) -> &'static Row {
                match self {
                    $(Self::$op => {
                        static ROW: LazyLock<Row> = LazyLock::new(|| Row {
                            since: operators!(@since $($since)?),
                            signature: operators!(@optional $(
                                Signature { operands: vec![$($operand),*], results: vec![$($result),*] }
                            )?),
                            types: vec![$($(
                                (operators!(@since $($dtypes_since)?), DTypeSet::EMPTY $(| $dtypes)+)
                            ),*)?],
                            kinds: vec![$($($kind),*)?],
                            attributes: vec![$($(AttributeRow {
                                name: stringify!($name),
                                since: operators!(@since $($name_since)?),
                                omitted: operators!(@optional $(Into::into($omitted))?),
                            }),*)?],
                            history: vec![$($(($opset, $change)),*)?],
                        });
                        &ROW
                    })*
                    Self::Custom(_) => {
                        static ROW: LazyLock<Row> = LazyLock::new(Row::default);
                        &ROW
                    }
                }
            }
        }
    };
}

pub(super) use operators;
