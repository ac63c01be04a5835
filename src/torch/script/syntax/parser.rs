//! From tokens to scopes, by recursive descent.

use super::lexer::{Token, tokenize};
use super::{Expression, Function, Name, Parameter, Scope, Statement};

type Parsed<T> = Result<T, String>;
type Arguments = (Vec<Expression>, Vec<(Name, Expression)>);

/// For blocks and expressions together. It bounds the stack of all that walks the result.
const MAX_NESTING: usize = 100;

pub fn parse(text: &str) -> Parsed<Scope> {
    Parser::run(text, Parser::scope)
}

struct Parser<'a> {
    /// The next one is last.
    tokens: Vec<(Token<'a>, usize)>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn run<T>(text: &'a str, rule: fn(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let mut parser = Self { tokens: tokenize(text)?.into_iter().rev().collect(), depth: 0 };
        rule(&mut parser).map_err(|fault| match parser.tokens.last() {
            Some((_, line)) => format!("{fault} in line {line}"),
            None => format!("{fault} at the end"),
        })
    }

    fn scope(&mut self) -> Parsed<Scope> {
        let mut scope = Scope::default();
        while !self.tokens.is_empty() && !self.skip(&Token::Dedent) {
            if self.eat("def") {
                scope.functions.insert(self.name()?, self.function()?.into());
            } else if self.eat("class") {
                let name = self.name()?;
                let base = if self.eat("(") { self.list(")", Self::name)?.pop() } else { None };
                let class = self.indented(Self::scope)?;
                scope.classes.insert(name, Scope { base: base.unwrap_or_default(), ..class }.into());
            } else if self.eat("import") {
                self.expression()?;
                self.end_line()?;
            } else {
                self.member(&mut scope)?;
            }
        }
        Ok(scope)
    }

    fn member(&mut self, scope: &mut Scope) -> Parsed<()> {
        let target = self.expression()?;
        let annotation = self.after(":", Self::expression)?;
        let value = self.after("=", Self::expression)?;
        if let Expression::Name(name) = target {
            scope.fields.extend(annotation.map(|_| name.clone()));
            scope.constants.extend(value.map(|value| (name, value)));
        }
        self.end_line()
    }

    fn function(&mut self) -> Parsed<Function> {
        self.expect("(")?;
        let parameters = self.list(")", |parser| {
            parser.after("*", |parser| parser.expect(","))?;
            let (name, annotation) = (parser.name()?, parser.after(":", Self::expression)?);
            Ok(Parameter { name, annotation, default: parser.after("=", Self::expression)? })
        })?;
        self.after("->", Self::expression)?;
        let (body, result) = self.indented(|parser| {
            let body = parser.statements()?;
            let result = parser.after("return", Self::expressions)?;
            parser.skip(&Token::Newline);
            parser.end_block((body, result.unwrap_or(Expression::Name("None".into()))))
        })?;
        Ok(Function { parameters, body, result })
    }

    fn block(&mut self) -> Parsed<Vec<Statement>> {
        self.indented(|parser| parser.statements().and_then(|statements| parser.end_block(statements)))
    }

    fn statements(&mut self) -> Parsed<Vec<Statement>> {
        let mut statements = vec![];
        while !matches!(self.peek(), None | Some(Token::Dedent | Token::Word("return"))) {
            if self.eat("pass") {
                self.end_line()?;
            } else {
                statements.push(self.statement()?);
            }
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Parsed<Statement> {
        if self.eat("if") {
            return Ok(Statement::If(
                self.expression()?,
                self.block()?,
                self.after("else", Self::block)?.unwrap_or_default(),
            ));
        }
        if self.eat("while") {
            return Ok(Statement::While(self.expression()?, self.block()?));
        }
        if self.eat("with") {
            return Ok(Statement::With(self.expression()?, self.after("as", Self::name)?, self.block()?));
        }
        if self.eat("for") {
            let counter = self.name()?;
            ["in", "range"].into_iter().try_for_each(|word| self.expect(word))?;
            return Ok(Statement::For(counter, self.expression()?, self.block()?));
        }
        let first = if self.eat("del") { self.deletion()? } else { self.expressions()? };
        self.after(":", Self::expression)?;
        let statement = match self.after("=", Self::expressions)? {
            Some(value) => Statement::Assign(first, value),
            None => Statement::Evaluate(first),
        };
        self.end_line().map(|()| statement)
    }

    /// `del a[b]`, as the operator that it stands for.
    fn deletion(&mut self) -> Parsed<Expression> {
        let Expression::Subscript(container, keys) = self.expression()? else {
            return Err("expected an item to delete".into());
        };
        let operator = Expression::Attribute(Expression::Name("torch".into()).into(), "Delete".into());
        Ok(Expression::Call(operator.into(), [vec![*container], keys].concat(), vec![]))
    }

    /// One expression, or a tuple if there is any comma.
    fn expressions(&mut self) -> Parsed<Expression> {
        let first = self.expression()?;
        if self.peek() != Some(&Token::Word(",")) {
            return Ok(first);
        }
        let mut items = vec![first];
        while self.eat(",") && !matches!(self.peek(), Some(Token::Newline | Token::Word("=" | ")"))) {
            items.push(self.expression()?);
        }
        Ok(Expression::Tuple(items))
    }

    fn expression(&mut self) -> Parsed<Expression> {
        let depth = self.depth;
        self.descend()?;
        let mut expression = self.atom()?;
        loop {
            expression = if self.eat(".") {
                Expression::Attribute(expression.into(), self.name()?)
            } else if self.eat("[") {
                Expression::Subscript(expression.into(), self.list("]", Self::expression)?)
            } else if self.eat("(") {
                let (positional, keywords) = self.arguments()?;
                Expression::Call(expression.into(), positional, keywords)
            } else {
                self.depth = depth;
                return Ok(expression);
            };
            self.descend()?;
        }
    }

    fn arguments(&mut self) -> Parsed<Arguments> {
        let (mut positional, mut keywords) = (vec![], vec![]);
        for argument in
            self.list(")", |parser| Ok((parser.expression()?, parser.after("=", Self::expression)?)))?
        {
            match argument {
                (Expression::Name(name), Some(value)) => keywords.push((name, value)),
                (value, None) => positional.push(value),
                _ => return Err("expected the name of an argument".into()),
            }
        }
        Ok((positional, keywords))
    }

    fn atom(&mut self) -> Parsed<Expression> {
        if self.eat("(") {
            return if self.eat(")") {
                Ok(Expression::Tuple(vec![]))
            } else {
                self.expressions().and_then(|inner| self.expect(")").map(|()| inner))
            };
        }
        if self.eat("[") {
            return self.list("]", Self::expression).map(Expression::List);
        }
        if self.eat("{") {
            let entry = |parser: &mut Self| {
                Ok((parser.expression()?, parser.expect(":").and_then(|()| parser.expression())?))
            };
            return self.list("}", entry).map(Expression::Dict);
        }
        let literal = match self.peek() {
            Some(Token::Int(value)) => Expression::Int(*value),
            Some(Token::Float(value)) => Expression::Float(*value),
            Some(Token::Str(text)) => Expression::Str(text.clone()),
            _ => return self.name().map(Expression::Name),
        };
        self.tokens.pop();
        Ok(literal)
    }

    fn name(&mut self) -> Parsed<Name> {
        match self.peek() {
            Some(&Token::Word(word)) if !word.starts_with(|c: char| c.is_ascii_punctuation() && c != '_') => {
                self.tokens.pop();
                Ok(word.into())
            }
            _ => Err("expected a name".into()),
        }
    }

    fn indented<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect(":")?;
        self.end_line()?;
        if !self.skip(&Token::Indent) {
            return Err("expected an indented block".into());
        }
        self.descend()?;
        rule(self).inspect(|_| self.depth -= 1)
    }

    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![];
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(end).map(|()| items);
            }
        }
        Ok(items)
    }

    fn after<T>(&mut self, word: &str, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.eat(word).then(|| rule(self)).transpose()
    }

    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            Err(format!("more than {MAX_NESTING} levels of nesting"))
        } else {
            Ok(())
        }
    }

    fn end_line(&mut self) -> Parsed<()> {
        self.skip(&Token::Newline).then_some(()).ok_or_else(|| "expected the end of the line".into())
    }

    fn end_block<T>(&mut self, block: T) -> Parsed<T> {
        self.skip(&Token::Dedent).then_some(block).ok_or_else(|| "expected the end of the block".into())
    }

    fn expect(&mut self, word: &str) -> Parsed<()> {
        self.eat(word).then_some(()).ok_or_else(|| format!("expected `{word}`"))
    }

    fn eat(&mut self, word: &str) -> bool {
        self.tokens.pop_if(|(token, _)| matches!(token, Token::Word(next) if *next == word)).is_some()
    }

    fn skip(&mut self, expected: &Token<'a>) -> bool {
        self.tokens.pop_if(|(token, _)| token == expected).is_some()
    }

    fn peek(&self) -> Option<&Token<'a>> {
        self.tokens.last().map(|(token, _)| token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_expression(text: &str) -> Parsed<Expression> {
        Parser::run(text, Parser::expression)
    }

    #[test]
    fn literals_as_pytorch_prints_them() {
        use Expression::{Float, Int, Str, Tuple};
        let parsed = parse_expression(
            r#"(1., -9223372036854775808, 1.0000000000000001e-05, -inf, "\303\251\n\"", (2,))"#,
        );
        let items = [
            Float(1.0),
            Int(i64::MIN),
            Float(1e-5),
            Float(f64::NEG_INFINITY),
            Str("é\n\"".into()),
            Tuple(vec![Int(2)]),
        ];
        assert_eq!(parsed, Ok(Tuple(items.into())));
    }

    #[test]
    fn a_fault_names_its_line() {
        let fault = parse("def f(x: Tensor,\n    y: int=2) -> Tensor:\n  z = x + y\n  return z\n").err();
        assert_eq!(fault.unwrap(), "expected the end of the line in line 3");
    }

    #[test]
    fn nesting_is_bounded() {
        for deep in ["[".repeat(100_000), format!("a{}", ".b".repeat(100_000))] {
            assert!(parse_expression(&deep).unwrap_err().contains("levels of nesting"));
        }
    }
}
