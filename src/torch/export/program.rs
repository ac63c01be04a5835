//! The JSON of an exported program, as far as kiln reads it. Unknown fields are ignored, and an unknown
//! kind of argument is an error.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::graph::DType;

#[derive(Deserialize)]
pub struct Program {
    pub graph_module: Module,
    /// By symbol, and by expressions of symbols.
    #[serde(default)]
    pub range_constraints: FxHashMap<String, Limits>,
    /// Conditions on the inputs, in Python.
    #[serde(default)]
    pub guards_code: Vec<String>,
}

#[derive(Deserialize)]
pub struct Module {
    pub graph: Graph,
    pub signature: Signature,
    #[serde(default)]
    pub module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub treespec_namedtuple_fields: FxHashMap<String, NamedTuple>,
}

#[derive(Deserialize)]
pub struct Graph {
    pub inputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Argument>,
    pub tensor_values: FxHashMap<String, TensorMeta>,
    #[serde(default)]
    pub sym_bool_values: FxHashMap<String, Recorded>,
}

#[derive(Deserialize)]
pub struct Node {
    pub target: String,
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    nn_module_stack: Option<String>,
}

#[derive(Deserialize)]
pub struct NamedArgument {
    pub name: String,
    pub arg: Argument,
}

#[derive(Deserialize)]
pub enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor(Named),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_floats")]
    Floats(Vec<Float>),
    #[serde(rename = "as_complex")]
    Complex { real: Float, imag: Float },
    #[serde(rename = "as_string")]
    Text(String),
    /// A number that a node has computed.
    #[serde(rename = "as_name")]
    Name(String),
    #[serde(rename = "as_sym_int", alias = "as_sym_float", alias = "as_sym_bool")]
    Number(Box<Argument>),
    #[serde(rename = "as_optional_tensors", alias = "as_tuple")]
    #[serde(alias = "as_sym_ints", alias = "as_sym_floats", alias = "as_sym_bools")]
    List(Vec<Argument>),
    #[serde(rename = "as_scalar_type")]
    Type(ScalarType),
    #[serde(rename = "as_memory_format")]
    MemoryFormat(i64),
    #[serde(rename = "as_layout")]
    Layout(i64),
    #[serde(rename = "as_device")]
    Device(IgnoredAny),
    #[serde(rename = "as_graph")]
    Graph { graph: Box<Graph> },
    /// These only occur in operators that kiln refuses by name.
    #[serde(rename = "as_custom_obj", alias = "as_operator", alias = "as_strings", alias = "as_int_lists")]
    #[serde(alias = "as_float_lists", alias = "as_nested_tensors", alias = "as_string_to_argument")]
    Other(IgnoredAny),
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "NumberOrWord")]
pub struct Float(pub f64);

#[derive(Deserialize)]
#[serde(untagged)]
enum NumberOrWord {
    Number(f64),
    Word(String),
}

#[derive(Clone, Copy, Deserialize)]
pub struct ScalarType(i64);

#[derive(Deserialize)]
pub struct TensorMeta {
    pub dtype: ScalarType,
    pub sizes: Vec<Recorded>,
    pub strides: Vec<Recorded>,
    pub storage_offset: Recorded,
}

/// A size or a truth as the export saw it.
#[derive(Deserialize)]
pub enum Recorded {
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_bool")]
    Bool(IgnoredAny),
    /// The hint is its value for the example.
    #[serde(rename = "as_expr")]
    Expression { expr_str: String, hint: Option<Box<Recorded>> },
}

#[derive(Deserialize)]
pub struct Limits {
    pub min_val: Option<Float>,
    pub max_val: Option<Float>,
}

#[derive(Deserialize)]
pub struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputSpec {
    UserInput(IgnoredAny),
    /// A Python value that the export has baked in.
    ConstantInput(IgnoredAny),
    #[serde(rename = "parameter", alias = "buffer", alias = "tensor_constant")]
    Weight {
        #[serde(rename = "parameter_name", alias = "buffer_name", alias = "tensor_constant_name")]
        name: String,
    },
    #[serde(rename = "custom_obj", alias = "token")]
    Object(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputSpec {
    UserOutput(IgnoredAny),
    #[serde(rename = "buffer_mutation", alias = "parameter_mutation", alias = "user_input_mutation")]
    Mutation {
        #[serde(rename = "buffer_name", alias = "parameter_name", alias = "user_input_name")]
        name: String,
    },
}

#[derive(Deserialize)]
pub struct ModuleCall {
    pub signature: Option<CallSignature>,
}

#[derive(Deserialize)]
pub struct CallSignature {
    /// How the results nest, as JSON.
    pub out_spec: String,
}

#[derive(Deserialize)]
pub struct NamedTuple {
    pub field_names: Vec<String>,
}

/// Where the weights or the constants are, from PyTorch 2.9 on.
#[derive(Deserialize)]
pub struct Payloads {
    pub config: BTreeMap<String, Payload>,
}

#[derive(Deserialize)]
pub struct Payload {
    pub path_name: String,
    pub use_pickle: bool,
    pub tensor_meta: Option<TensorMeta>,
}

impl Node {
    /// The path of the module that called the operator. The stack has `key,path,class` for each level.
    pub fn module(&self) -> &str {
        let innermost = self.metadata.nn_module_stack.as_deref().and_then(|stack| stack.rsplit(';').next());
        innermost.and_then(|entry| entry.split(',').nth(1)).unwrap_or_default()
    }
}

impl Argument {
    /// The name of a tensor or of a computed number.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Tensor(Named { name }) | Self::Name(name) => Some(name),
            Self::Number(inner) => inner.name(),
            _ => None,
        }
    }
}

impl ScalarType {
    pub fn real(self) -> Option<DType> {
        use DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8};
        match self.0 {
            1..=8 => Some([U8, I8, I16, I32, I64, F16, F32, F64][self.0 as usize - 1]),
            12 => Some(Bool),
            13 => Some(BF16),
            _ => None,
        }
    }

    /// For a complex type, that of its two parts.
    pub fn parts(self) -> Option<DType> {
        [(10, DType::F32), (11, DType::F64)].into_iter().find(|(code, _)| *code == self.0).map(|pair| pair.1)
    }

    /// The code that TorchScript and the operators have for it.
    pub fn in_aten(self) -> i64 {
        match self.0 {
            13 => 15,
            code @ 1..=12 => code - 1,
            _ => -1,
        }
    }
}

impl Recorded {
    /// The value for the example.
    pub fn example(&self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(*value),
            Self::Expression { hint, .. } => hint.as_ref()?.example(),
            Self::Bool(_) => None,
        }
    }
}

impl TryFrom<NumberOrWord> for Float {
    type Error = std::num::ParseFloatError;

    fn try_from(written: NumberOrWord) -> Result<Self, Self::Error> {
        match written {
            NumberOrWord::Number(value) => Ok(Self(value)),
            NumberOrWord::Word(word) => word.parse().map(Self),
        }
    }
}
