//! Model-local functions, which the reader inlines.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::proto;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::Op;
use crate::opsets::differs_between;

/// Positions in a model's list of functions, by domain, name and overload.
pub struct Functions<'a>(FxHashMap<[&'a str; 3], usize>);

impl<'a> Functions<'a> {
    pub fn of(model: &'a proto::Model) -> Self {
        Self(model.functions.iter().map(|f| [domain(&f.domain), &f.name, &f.overload]).zip(0..).collect())
    }

    pub fn called_by(&self, node: &proto::Node) -> Option<usize> {
        self.0.get(&[domain(&node.domain), &node.op_type, &node.overload]).copied()
    }
}

/// ONNX's own domain has two spellings.
pub fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

/// A function's body with the attributes of one call filled in.
pub fn instantiate(function: &proto::Function, call: &proto::Node) -> Vec<proto::Node> {
    let given = function.attribute_defaults.iter().chain(&call.attribute);
    let mut body = function.node.clone();
    substitute(&mut body, &given.map(|attribute| (attribute.name.as_str(), attribute)).collect());
    body
}

fn substitute(nodes: &mut [proto::Node], given: &FxHashMap<&str, &proto::Attribute>) {
    for node in nodes {
        node.attribute.retain_mut(|attribute| {
            if attribute.ref_attr_name.is_empty() {
                let graphs = attribute.g.as_deref_mut().into_iter().chain(&mut attribute.graphs);
                graphs.for_each(|graph| substitute(&mut graph.node, given));
                return true;
            }
            let Some(&value) = given.get(attribute.ref_attr_name.as_str()) else { return false };
            *attribute = proto::Attribute { name: attribute.name.clone(), ..value.clone() };
            true
        });
    }
}

/// Adds a function's opsets to the model's, unless its operators would mean something else there.
pub fn merge_opsets(function: &proto::Function, opsets: &mut BTreeMap<String, i64>) -> Result<()> {
    for opset in &function.opset_import {
        let model_version = *opsets.entry(domain(&opset.domain).into()).or_insert(opset.version);
        let differs = |node: &&proto::Node| {
            differs_between(Op::named(domain(&node.domain), &node.op_type), opset.version, model_version)
        };
        if let Some(node) = function.node.iter().find(differs).filter(|_| domain(&opset.domain).is_empty()) {
            return Err(Error::refused(Code::UnsupportedVersion, format!(
                "the function `{}` is written for opset {} and the model for {model_version}, which differ on {}",
                function.name, opset.version, node.op_type
            ))
            .hint("export the model and its functions at one opset"));
        }
    }
    Ok(())
}
