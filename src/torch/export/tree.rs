//! How a program's results nest in tuples, dicts and classes, which is where their names come from.

use serde::Deserialize;

use super::program::Module;
use crate::torch::machine::{Name, Value};

#[derive(Deserialize)]
struct Tree {
    /// `None` for a leaf.
    #[serde(rename = "type")]
    class: Option<String>,
    context: serde_json::Value,
    children_spec: Vec<Tree>,
}

/// A plain tuple if the archive does not say.
pub fn nest(module: &Module, leaves: Vec<Value>) -> Value {
    let signature = module.module_call_graph.first().and_then(|call| call.signature.as_ref());
    let tree = signature.and_then(|signature| serde_json::from_str::<(u32, Tree)>(&signature.out_spec).ok());
    let mut rest = leaves.iter().cloned();
    let nested = tree.and_then(|(_, tree)| tree.fill(module, &mut rest));
    nested.filter(|_| rest.len() == 0).unwrap_or_else(|| Value::tuple(leaves.clone()))
}

impl Tree {
    fn fill(&self, module: &Module, leaves: &mut dyn Iterator<Item = Value>) -> Option<Value> {
        if self.class.is_none() {
            return leaves.next();
        }
        let children = self.children_spec.iter().map(|child| child.fill(module, leaves));
        let keys = self.keys(module).filter(|keys| keys.len() == self.children_spec.len());
        Some(Value::Tuple(children.collect::<Option<_>>()?, keys.unwrap_or_default().into()))
    }

    fn keys(&self, module: &Module) -> Option<Vec<Name>> {
        let context = self.context.as_str()?;
        if let Some(tuple) = module.treespec_namedtuple_fields.get(context) {
            return Some(tuple.field_names.iter().map(|name| name.as_str().into()).collect());
        }
        let keys: Vec<serde_json::Value> = serde_json::from_str(context).ok()?;
        // A dataclass lists the fields that it has, and then those that are None.
        let keys = keys.first().and_then(|first| first.as_array()).unwrap_or(&keys);
        Some(keys.iter().map(|key| key.as_str().map_or_else(|| key.to_string().into(), Name::from)).collect())
    }
}
