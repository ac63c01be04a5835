//! Names, in one message, all that is left which a target lacks or would silently get wrong.

use std::collections::BTreeMap;

use super::{loops, opset17, pools};
use crate::analysis::Builder;
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::{Graph, Kind, Node, Op};
use crate::operators::states;
use crate::passes::Abilities;

const MOST_NAMED_NODES: usize = 3;

pub fn refuse_any(graph: &Graph, b: &Builder, target: &Abilities) -> Result<()> {
    let (values, mut nodes_by_obstacle) = (b.values(), BTreeMap::<_, Vec<_>>::new());
    for node in graph.all_nodes() {
        if let Some(obstacle) = obstacle(b, node, target) {
            nodes_by_obstacle.entry(obstacle).or_default().push(node.label(&values));
        }
    }
    let line = |(obstacle, nodes): (&String, &Vec<&str>)| match nodes.split_at_checked(MOST_NAMED_NODES) {
        Some((named, rest @ [_, ..])) => format!("{obstacle}: {} and {} more", name_list(named), rest.len()),
        _ => format!("{obstacle}: {}", name_list(nodes)),
    };
    if nodes_by_obstacle.is_empty() {
        return Ok(());
    }
    Err(Error::refused(
        Code::UnsupportedOperators,
        format!("the model has operators that {} does not support", target.name),
    )
    .details(nodes_by_obstacle.iter().map(line))
    .hint(match target.is_fixed_function {
        true => "export it without them",
        false => "export it without them, use a newer TensorRT, or load plugins for them with --plugin",
    }))
}

fn obstacle(b: &Builder, node: &Node, target: &Abilities) -> Option<String> {
    if !node.op.domain().is_empty() {
        return None;
    }
    if target.lacks(node.op) {
        return (!target.has_plugins).then(|| node.op.to_string());
    }
    let reduction = node.string("reduction").filter(|&how| how != "none" && node.op.is(Kind::Scatters));
    let form = match node.op {
        _ if reduction.is_some() && !target.has_scatter_reductions => {
            format!("with reduction {}", reduction?)
        }
        Op::GRU | Op::LSTM | Op::RNN if node.flag("layout") && !target.follows_the_standard => {
            "with layout 1".into()
        }
        Op::Loop if collects_until_condition(b, node) && !target.follows_the_standard => {
            "that stacks values and stops on a condition, where the stack would keep its full length".into()
        }
        _ if pools::may_gain_a_window(b, node, target) => {
            "with ceil_mode, whose last window may start in the padding".into()
        }
        _ => opset17::obstacle(b, node).filter(|_| opset17::is_needed(b.opset, target))?,
    };
    Some(format!("{} {form}", node.op))
}

fn collects_until_condition(b: &Builder, node: &Node) -> bool {
    let may_stop = node.input(1).is_some() && !loops::has_idle_condition(b, node);
    may_stop && node.outputs.len() > states(node).len()
}
