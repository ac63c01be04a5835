//! What a target is known to read. Passes go by this description, and never by a vendor's name.
//!
//! It lists what is allowed, so an operator or an attribute that a parser has never heard of is
//! rewritten or refused. What the standard does not define is left to the target: it may be a plugin's.

mod fault;
mod limit;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use fault::Fault;
pub use limit::{Form, Limit};

use super::Precision;
use crate::analysis::Analysis;
use crate::graph::{DType, DTypeSet, NEWEST_OPSET, Node, Op, Values};

#[derive(Clone, Debug, Serialize)]
pub struct Contract {
    /// For refusals only. Nothing that is cached mentions it, so like targets share their stages.
    #[serde(skip)]
    pub name: String,
    /// Only ever a reason to refuse, like the name.
    #[serde(skip)]
    pub precisions: &'static [Precision],
    /// Every release of the same vendor, the oldest first, so that a refusal can say which would do.
    #[serde(skip)]
    pub releases: fn() -> Vec<Contract>,
    pub newest_opset: i64,
    /// Without INT64 or FLOAT64 among them, the target narrows those unchecked.
    pub dtypes: DTypeSet,
    pub max_rank: Option<usize>,
    pub operators: BTreeMap<Op, Support>,
    pub faults: BTreeSet<Fault>,
    pub runtime: Runtime,
}

/// What becomes of a node that the target has no layer for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Runtime {
    /// That is for whoever loads the file to say.
    Any,
    /// It needs a plugin. Those that the user has loaded may stand in for any operator.
    Plugins { are_loaded: bool },
    /// An accelerator with static shapes hands it back to the CPU.
    CpuFallback,
}

/// The forms of one operator that a target reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Support {
    /// Any other attribute must have its default value.
    pub attributes: BTreeSet<&'static str>,
    /// For the attributes of which only some values are read, those values.
    pub values: BTreeMap<&'static str, BTreeSet<&'static str>>,
    pub limits: Vec<Limit>,
}

impl Contract {
    /// Everything that the ONNX standard has.
    pub fn onnx() -> Self {
        let support = |op: Op| Support {
            attributes: op.row().attributes.iter().map(|attribute| attribute.name).collect(),
            ..Support::default()
        };
        Self {
            name: "ONNX".into(),
            precisions: &[Precision::Fp32, Precision::Fp16, Precision::Bf16, Precision::Int8, Precision::Fp8],
            releases: Vec::new,
            newest_opset: NEWEST_OPSET,
            dtypes: DTypeSet::ALL,
            max_rank: None,
            operators: Op::all().map(|op| (op, support(op))).collect(),
            faults: BTreeSet::new(),
            runtime: Runtime::Any,
        }
    }

    /// What only goes wrong in refittable engines is no reason to change the graph of others.
    pub fn with_refitting(mut self, is_refittable: bool) -> Self {
        self.faults.retain(|&fault| is_refittable || fault != Fault::RefittedTranspose);
        self
    }

    pub fn with_loaded_plugins(mut self, has_any: bool) -> Self {
        if let Runtime::Plugins { are_loaded } = &mut self.runtime {
            *are_loaded = has_any;
        }
        self
    }

    pub fn has_int64(&self) -> bool {
        self.dtypes.contains(DType::I64)
    }

    pub fn has_fault(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn has_operator(&self, op: Op) -> bool {
        self.support(op).is_some()
    }

    pub fn reads_attribute(&self, op: Op, name: &str) -> bool {
        let is_too_new =
            op.row().attribute(name).is_some_and(|attribute| attribute.since > self.newest_opset);
        !is_too_new && self.support(op).is_some_and(|support| support.attributes.contains(name))
    }

    pub fn reads_operand(&self, op: Op, index: usize) -> bool {
        let is_too_new = op.row().first_opset_with_operand(index) > self.newest_opset;
        !is_too_new
            && !self.limits(op).iter().any(|limit| matches!(limit, Limit::Operands(count) if index >= *count))
    }

    /// Whether no limit rules out this type for the operator's data.
    pub fn takes(&self, op: Op, dtype: DType) -> bool {
        self.limits(op).iter().all(|limit| !matches!(limit, Limit::Types(dtypes) if !dtypes.contains(dtype)))
    }

    /// What is not allowed about a node, in words that follow its operator's name. They are empty if it
    /// is the operator itself. This asks neither the opset nor the faults.
    pub fn objection(&self, node: &Node, analysis: &Analysis, values: &Values) -> Option<String> {
        if matches!(node.op, Op::Custom(_)) {
            // The standard's other domains, such as ai.onnx.ml, are not for plugins.
            let is_standard = node.op.domain().starts_with("ai.onnx.");
            return (is_standard && matches!(self.runtime, Runtime::Plugins { .. })).then(String::new);
        }
        let Some(support) = self.support(node.op) else {
            return Some(String::new());
        };
        self.objection_to_tensors(node, analysis)
            .or_else(|| self.objection_to_attributes(node, support))
            .or_else(|| support.limits.iter().find_map(|limit| limit.breach(node, analysis, values)))
    }

    fn objection_to_tensors(&self, node: &Node, analysis: &Analysis) -> Option<String> {
        // Those two are for legalize to judge.
        let dtypes = self.dtypes | DType::I64 | DType::F64;
        for fact in node.operands().chain(node.results()).map(|id| analysis.fact(id)) {
            if let Some(dtype) = fact.dtype.filter(|&dtype| !dtypes.contains(dtype)) {
                return Some(format!("on {dtype}"));
            }
            let rank = fact.shape.as_ref().map_or(0, Vec::len);
            if let Some(max) = self.max_rank.filter(|&max| rank > max) {
                return Some(format!("on more than {max} dimensions"));
            }
        }
        None
    }

    fn objection_to_attributes(&self, node: &Node, support: &Support) -> Option<String> {
        for attribute in &node.op.row().attributes {
            let name = attribute.name;
            let Some(value) = node.attributes.get(name) else { continue };
            if !support.attributes.contains(name) && !attribute.is_default(value) {
                return Some(format!(
                    "with {name}{}",
                    node.string(name).map_or(String::new(), |word| format!(" {word}"))
                ));
            }
            if let (Some(words), Some(word)) = (support.values.get(name), node.string(name))
                && !words.contains(word)
            {
                return Some(format!("with {name} {word}"));
            }
        }
        None
    }

    fn support(&self, op: Op) -> Option<&Support> {
        self.operators.get(&op).filter(|_| op.row().since <= self.newest_opset)
    }

    fn limits(&self, op: Op) -> &[Limit] {
        self.support(op).map_or(&[], |support| &support.limits)
    }
}
