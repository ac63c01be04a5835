//! Expressions of sizes, as an archive writes them: in Python, or as calls of sympy's classes.
//! PyTorch evaluates that text as code. Here it is only ever data.

use std::collections::BTreeSet;

/// Bounds the stack of all that walks a formula.
const MAX_DEPTH: usize = 100;

/// Python's operators by rising precedence, each with the name that sympy has for it.
#[rustfmt::skip]
const INFIX: [&[(&str, &str)]; 5] = [
    &[("or", "Or"), ("|", "Or")],
    &[("and", "And"), ("&", "And")],
    &[("==", "Eq"), ("!=", "Ne"), ("<=", "Le"), (">=", "Ge"), ("<", "Lt"), (">", "Gt")],
    &[("+", "Add"), ("-", "Sub")],
    &[("//", "FloorDiv"), ("/", "TrueDiv"), ("*", "Mul"), ("%", "Mod")],
];
const COMPARISONS: usize = 2;

/// Truths are 0 and 1. Sizes are far below 2^53, so floats hold them exactly.
#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Number(f64),
    Symbol(String),
    /// An axis of the input at a path, as in `L['pair'][0].size()[1]`.
    Size(Vec<String>, usize),
    Call(String, Vec<Formula>),
}

impl Formula {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parser = Parser { rest: text, depth: 0 };
        parser.level(0).filter(|_| parser.rest.trim().is_empty())
    }

    /// `None` if it has a symbol without a value, or a function that is not known.
    pub fn value(&self, symbol: &dyn Fn(&str) -> Option<i64>) -> Option<f64> {
        match self {
            Self::Number(value) => Some(*value),
            Self::Symbol(name) => symbol(name).map(|value| value as f64),
            Self::Size(..) => None,
            Self::Call(name, operands) => apply(
                name,
                &operands.iter().map(|operand| operand.value(symbol)).collect::<Option<Vec<_>>>()?,
            ),
        }
    }

    pub fn symbols(&self) -> BTreeSet<&str> {
        match self {
            Self::Symbol(name) => [name.as_str()].into(),
            Self::Call(_, operands) => operands.iter().flat_map(Self::symbols).collect(),
            Self::Number(_) | Self::Size(..) => BTreeSet::new(),
        }
    }

    /// With other formulas in place of its symbols and sizes.
    pub fn replaced(&self, leaf: &dyn Fn(&Self) -> Option<Self>) -> Option<Self> {
        match self {
            Self::Number(_) => Some(self.clone()),
            Self::Symbol(_) | Self::Size(..) => leaf(self),
            Self::Call(name, operands) => {
                let operands = operands.iter().map(|operand| operand.replaced(leaf));
                Some(Self::Call(name.clone(), operands.collect::<Option<_>>()?))
            }
        }
    }

    /// The two sides, if it is an equation.
    pub fn sides(&self) -> Option<&[Self; 2]> {
        match self {
            Self::Call(name, operands) if name == "Eq" || name == "Equality" => operands.as_array(),
            _ => None,
        }
    }
}

fn apply(name: &str, operands: &[f64]) -> Option<f64> {
    let (all, truth) = (operands.iter().copied(), |holds: bool| f64::from(u8::from(holds)));
    Some(match (name.rsplit('.').next()?, operands) {
        ("Add", _) => all.sum(),
        ("Mul", _) => all.product(),
        ("Max" | "max" | "sym_max", _) => all.reduce(f64::max)?,
        ("Min" | "min" | "sym_min", _) => all.reduce(f64::min)?,
        ("And", _) => truth(!operands.contains(&0.0)),
        ("Or", _) => truth(operands.iter().any(|&x| x != 0.0)),
        ("Not", &[x]) => truth(x == 0.0),
        ("Integer" | "Float" | "ToFloat" | "float" | "sym_float" | "Identity", &[x]) => x,
        ("Abs" | "abs", &[x]) => x.abs(),
        ("floor" | "FloorToInt", &[x]) => x.floor(),
        ("ceil" | "ceiling" | "CeilToInt", &[x]) => x.ceil(),
        ("trunc" | "int" | "sym_int" | "TruncToInt" | "TruncToFloat", &[x]) => x.trunc(),
        ("round" | "RoundToInt", &[x]) => x.round_ties_even(),
        ("sqrt" | "_sym_sqrt" | "OpaqueUnaryFn_sqrt", &[x]) => x.sqrt(),
        ("Sub", &[x, y]) => x - y,
        ("TrueDiv" | "IntTrueDiv" | "FloatTrueDiv" | "Rational", &[x, y]) => x / y,
        ("FloorDiv" | "CleanDiv", &[x, y]) => (x / y).floor(),
        ("CeilDiv", &[x, y]) => (x / y).ceil(),
        ("Mod" | "PythonMod", &[x, y]) => x - y * (x / y).floor(),
        ("Pow" | "pow" | "FloatPow" | "PowByNatural", &[x, y]) => x.powf(y),
        ("Eq" | "Equality", &[x, y]) => truth(x == y),
        ("Ne" | "Unequality", &[x, y]) => truth(x != y),
        ("Le" | "LessThan", &[x, y]) => truth(x <= y),
        ("Ge" | "GreaterThan", &[x, y]) => truth(x >= y),
        ("Lt" | "StrictLessThan", &[x, y]) => truth(x < y),
        ("Gt" | "StrictGreaterThan", &[x, y]) => truth(x > y),
        _ => return None,
    })
}

fn call<const N: usize>(name: &str, operands: [Formula; N]) -> Formula {
    Formula::Call(name.into(), operands.into())
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn level(&mut self, level: usize) -> Option<Formula> {
        let Some(operators) = INFIX.get(level) else { return self.nested(Self::factor) };
        if level == COMPARISONS && self.eat("not ") {
            return Some(call("Not", [self.nested(|parser| parser.level(level))?]));
        }
        let (depth, mut left) = (self.depth, self.level(level + 1)?);
        let mut compared = None;
        while let Some((_, name)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            self.depth += 1;
            let right = self.level(level + 1)?;
            // Comparisons chain: `a < b < c` asks both.
            left = match compared.take() {
                Some(middle) => call("And", [left, call(name, [middle, right.clone()])]),
                None => call(name, [left, right.clone()]),
            };
            compared = (level == COMPARISONS && !matches!(right, Formula::Call(..))).then_some(right);
            if level == COMPARISONS && compared.is_none() {
                break;
            }
        }
        self.depth = depth;
        Some(left)
    }

    fn factor(&mut self) -> Option<Formula> {
        if self.eat("-") {
            return Some(call("Mul", [Formula::Number(-1.0), self.nested(Self::factor)?]));
        }
        let base = self.atom()?;
        if self.eat("**") { Some(call("Pow", [base, self.nested(Self::factor)?])) } else { Some(base) }
    }

    fn atom(&mut self) -> Option<Formula> {
        if self.eat("(") {
            return self.level(0).filter(|_| self.eat(")"));
        }
        if self.eat("L[") {
            return self.size();
        }
        match self.word()? {
            "True" | "true" => Some(Formula::Number(1.0)),
            "False" | "false" => Some(Formula::Number(0.0)),
            word if let Ok(number) = word.parse() => Some(Formula::Number(number)),
            word if self.eat("(") => self.operands(word),
            word => Some(Formula::Symbol(word.into())),
        }
    }

    /// After the opening parenthesis. Keywords are sympy's assumptions, and say nothing of the value.
    fn operands(&mut self, function: &str) -> Option<Formula> {
        let mut operands = vec![];
        while !self.eat(")") {
            let operand = self.level(0)?;
            match self.eat("=") {
                true => _ = self.word()?,
                false => operands.push(operand),
            }
            self.eat(",");
        }
        if function == "Symbol" { operands.pop() } else { Some(Formula::Call(function.into(), operands)) }
    }

    /// After `L[`.
    fn size(&mut self) -> Option<Formula> {
        let mut path = vec![self.index()?.to_owned()];
        while !self.eat(".size()[") {
            let step =
                if self.eat("[") { self.index() } else { self.eat(".").then(|| self.take(is_in_name)) };
            path.push(step.filter(|step| !step.is_empty())?.into());
        }
        Some(Formula::Size(path, self.index()?.parse().ok()?))
    }

    fn index(&mut self) -> Option<&'a str> {
        self.word().filter(|_| self.eat("]"))
    }

    /// A name, a number, or the text of a string.
    fn word(&mut self) -> Option<&'a str> {
        if self.eat("'") {
            return Some(self.take(|c| c != '\'')).filter(|_| self.eat("'"));
        }
        Some(self.take(|c| is_in_name(c) || c == '.')).filter(|word| !word.is_empty())
    }

    fn take(&mut self, goes_on: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !goes_on(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<Formula>) -> Option<Formula> {
        self.depth += 1;
        let formula = if self.depth > MAX_DEPTH { None } else { rule(self) };
        self.depth -= 1;
        formula
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_seven(text: &str) -> Option<f64> {
        Formula::parse(text)?.value(&|name| (name == "s0").then_some(7))
    }

    #[test]
    fn both_notations_have_python_s_values() {
        for (text, value) in [
            ("Add(Mul(Integer(-2), Symbol('s0', positive=True, integer=True)), Integer(1))", -13.0),
            ("FloatPow(ToFloat(Integer(9)), Float('0.5', precision=53))", 3.0),
            ("GreaterThan(Symbol('s0'), Integer(7))", 1.0),
            ("1 + ((-1) - s0) // 3 * 2", -5.0),
            ("-s0 % 4 + 2**3**0", 3.0),
            ("2 <= s0 <= 6", 0.0),
            ("not s0 == 7 or max(1, math.trunc(s0 / 2)) != 3", 0.0),
        ] {
            assert_eq!(at_seven(text), Some(value), "{text}");
        }
    }

    #[test]
    fn a_guard_names_an_axis_by_its_path() {
        let size = Formula::Size(vec!["past".into(), "0".into(), "keys".into()], 2);
        assert_eq!(Formula::parse("L['past'][0].keys.size()[2]"), Some(size));
    }

    #[test]
    fn code_has_no_value_and_nesting_is_bounded() {
        assert_eq!(at_seven("__import__('os')"), None);
        for deep in ["(".repeat(100_000), "-".repeat(100_000) + "1", "1+".repeat(100_000) + "1"] {
            assert_eq!(Formula::parse(&deep), None);
        }
    }
}
