//! Finds a model's nodes by the names that TensorRT knows them by.

use crate::graph::{Graph, Model, Names, Node};

/// The parser calls the layers of a node without a name after its first result.
const UNNAMED: &str = "node_of_";

/// Gives such nodes the name of their layers. The parser's errors would name no node otherwise.
pub fn name_nodes(model: &mut Model) {
    fn name_in(graph: &mut Graph, values: &Names) {
        for node in &mut graph.nodes {
            if node.name.is_empty() {
                node.name = default_name(node, values);
            }
            node.subgraphs_mut().for_each(|inner| name_in(inner, values));
        }
    }
    let values = Names::of(model);
    name_in(&mut model.graph, &values);
}

fn default_name(node: &Node, values: &Names) -> String {
    format!("{UNNAMED}{}", node.output(0).map_or("", |id| values.get(id)))
}

/// All of a model's nodes, those in subgraphs too.
pub struct Nodes<'a>(Vec<Place<'a>>);

/// A node, and where it is.
pub struct Place<'a> {
    pub node: &'a Node,
    /// As the parser has it, and the layers that it makes of the node.
    name: String,
    /// Its label, followed by the If, Loop or Scan that it is in.
    pub label: String,
}

impl<'a> Nodes<'a> {
    /// `model` must have the form in which it was written.
    pub fn of(model: &'a Model) -> Self {
        let mut walk = Walk { model, values: Names::of(model), nodes: Names::default(), places: vec![] };
        walk.graph(&model.graph, "");
        Self(walk.places)
    }

    pub fn named(&self, name: &str) -> Option<&Place<'a>> {
        self.0.iter().find(|place| place.name == name)
    }

    /// Those whose names stand in the builder's lines. A plain word may be there by chance, and does not count.
    pub fn mentioned_in(&self, lines: &[String]) -> impl Iterator<Item = &Place<'a>> {
        let is_word =
            |name: &str| name.chars().all(char::is_alphabetic) || name.chars().all(char::is_numeric);
        let is_mentioned = move |name: &str| !is_word(name) && lines.iter().any(|line| mentions(line, name));
        self.0.iter().filter(move |place| is_mentioned(&place.name))
    }
}

impl Place<'_> {
    pub fn describe(&self) -> String {
        format!("{} {}", self.node.op, self.label)
    }
}

struct Walk<'a> {
    model: &'a Model,
    values: Names,
    nodes: Names,
    places: Vec<Place<'a>>,
}

impl<'a> Walk<'a> {
    /// In the writer's order, which decides how it tells apart nodes of one name.
    fn graph(&mut self, graph: &'a Graph, within: &str) {
        for node in &graph.nodes {
            let name = match node.name.as_str() {
                "" => default_name(node, &self.values),
                name => self.nodes.claim(name),
            };
            let own = node.label(&self.model.values);
            let own = format!("`{}`", own.strip_prefix(UNNAMED).unwrap_or(own));
            self.places.push(Place { node, name, label: format!("{own}{within}") });
            for inner in node.subgraphs() {
                self.graph(inner, &format!(" in {} {own}", node.op));
            }
        }
    }
}

fn mentions(line: &str, name: &str) -> bool {
    let is_inner = |c: char| c.is_alphanumeric() || "_/".contains(c);
    line.match_indices(name)
        .any(|(at, _)| !line[..at].ends_with(is_inner) && !line[at + name.len()..].starts_with(is_inner))
}
