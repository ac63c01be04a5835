//! From text to the IR. Names are global to the text, and the result is not verified.

use std::collections::HashMap;
use std::str::FromStr;

use super::is_word_character;
use crate::graph::{Attribute, DType, Extent, Graph, Model, Node, Op, Output, Tensor, Type, ValueId};

type Parsed<T> = Result<T, String>;

/// The opset is 17 unless the text gives one. A tensor's elements repeat until it is full.
pub fn parse(text: &str) -> Parsed<Model> {
    let model = Model { ir_version: 8, opsets: [(String::new(), 17)].into(), ..Model::default() };
    let mut parser = Parser { rest: text, model, scope: HashMap::new() };
    let graph = parser.graph().map_err(|fault| format!("{fault}, at `{:.40}`", parser.rest))?;
    Ok(Model { graph, ..parser.model })
}

struct Parser<'a> {
    rest: &'a str,
    model: Model,
    scope: HashMap<&'a str, ValueId>,
}

impl<'a> Parser<'a> {
    fn graph(&mut self) -> Parsed<Graph> {
        let mut graph = Graph { name: "graph".into(), ..Graph::default() };
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
            if self.rest.is_empty() || self.eat("}") {
                return Ok(graph);
            } else if self.eat("opset ") {
                let domain = if self.rest.starts_with(char::is_numeric) { "" } else { self.word()? };
                let version = self.number()?;
                self.model.opsets.insert(domain.into(), version);
            } else if self.eat("input ") {
                graph.inputs.extend(self.definition()?);
            } else if self.eat("const ") {
                let id = self.definition()?.ok_or("a constant needs a name")?;
                self.expect("=")?;
                self.model.values[id].constant = Some(self.tensor()?);
            } else if self.eat("output ") {
                let (name, declared) = (self.word()?, self.annotation()?);
                let source = if self.eat("=") { self.word()? } else { name };
                graph.outputs.push(Output { name: name.into(), value: self.lookup(source)?, declared });
            } else {
                graph.nodes.push(self.node()?);
            }
        }
    }

    fn node(&mut self) -> Parsed<Node> {
        let (outputs, first) = (self.list("=", Self::definition)?, self.word()?);
        let op = if self.eat("::") { Op::named(first, self.word()?) } else { Op::named("", first) };
        let mut node = Node { outputs, ..Node::bare(op) };
        self.expect("(")?;
        node.inputs = self.list(")", |parser| match parser.word()? {
            "_" => Ok(None),
            name => parser.lookup(name).map(Some),
        })?;
        while self.peek().starts_with(is_word_character) {
            let name = self.word()?;
            self.expect("=")?;
            node.attributes.insert(name.into(), self.attribute()?);
        }
        Ok(node)
    }

    fn attribute(&mut self) -> Parsed<Attribute> {
        if self.eat("{") {
            return self.graph().map(Attribute::Graph);
        }
        if self.eat("[") {
            let is_quoted = self.peek().starts_with('"');
            let words = self.list("]", Self::word)?;
            if is_quoted {
                return Ok(Attribute::Strings(
                    words.into_iter().map(|word| word.to_owned().into()).collect(),
                ));
            }
            return numbers(&words).map(Attribute::Ints).or_else(|_| numbers(&words).map(Attribute::Floats));
        }
        if self.peek().starts_with('"') {
            return Ok(Attribute::String(self.word()?.to_owned().into()));
        }
        if self.peek().starts_with(char::is_alphabetic) {
            return self.tensor().map(Attribute::Tensor);
        }
        let word = self.word()?;
        number(word).map(Attribute::Int).or_else(|_| number(word).map(Attribute::Float))
    }

    fn tensor(&mut self) -> Parsed<Tensor> {
        let dtype: DType = self.word()?.parse()?;
        self.expect("[")?;
        let shape: Vec<usize> = self.list("]", Self::number)?;
        self.expect("{")?;
        let (words, count) = (self.list("}", Self::word)?, shape.iter().product());
        Ok(match dtype.is_float() {
            true => Tensor::from_floats(dtype, shape, numbers(&words)?.into_iter().cycle().take(count)),
            false => Tensor::from_ints(dtype, shape, numbers(&words)?.into_iter().cycle().take(count)),
        })
    }

    fn definition(&mut self) -> Parsed<Option<ValueId>> {
        let name = self.word()?;
        if name == "_" {
            return Ok(None);
        }
        let id = self.model.values.add(name);
        self.model.values[id].declared = self.annotation()?;
        self.scope.insert(name, id);
        Ok(Some(id))
    }

    fn annotation(&mut self) -> Parsed<Option<Type>> {
        self.eat(":").then(|| self.declared_type()).transpose()
    }

    fn declared_type(&mut self) -> Parsed<Type> {
        if self.eat("sequence(") {
            let item = self.declared_type()?;
            return self.expect(")").map(|()| Type::Sequence(item.into()));
        }
        let dtype = self.word()?.parse()?;
        let extent = |parser: &mut Self| match parser.word()? {
            "?" => Ok(Extent::Unknown),
            word => Ok(word.parse().map_or_else(|_| Extent::Named(word.into()), Extent::Fixed)),
        };
        let shape = if self.eat("[") { Some(self.list("]", extent)?) } else { None };
        Ok(Type::Tensor { dtype, shape })
    }

    fn lookup(&self, name: &str) -> Parsed<ValueId> {
        self.scope.get(name).copied().ok_or_else(|| format!("`{name}` is not defined"))
    }

    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![];
        while !self.eat(end) {
            items.push(item(self)?);
            self.eat(",");
        }
        Ok(items)
    }

    fn number<T: FromStr>(&mut self) -> Parsed<T> {
        number(self.word()?)
    }

    fn word(&mut self) -> Parsed<&'a str> {
        let (word, rest) = match self.eat("\"") {
            true => self.rest.split_once('"').ok_or("an open quote")?,
            false => self.rest.split_at(self.rest.find(|c| !is_word_character(c)).unwrap_or(self.rest.len())),
        };
        self.rest = rest;
        if word.is_empty() { Err("expected a word".into()) } else { Ok(word) }
    }

    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches(' ');
        self.rest
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(format!("expected `{token}`")) }
    }
}

fn number<T: FromStr>(word: &str) -> Parsed<T> {
    word.parse().map_err(|_| format!("`{word}` is not a number"))
}

fn numbers<T: FromStr>(words: &[&str]) -> Parsed<Vec<T>> {
    words.iter().map(|word| number(word)).collect()
}
