//! Runs TorchScript code on a [`Machine`]. Calls are inlined, and a branch or loop only reaches the
//! graph if its condition is not known.

mod branches;
mod expressions;
mod load;
mod locals;
mod loops;

mod trial;

use rustc_hash::FxHashMap;

use super::code::Code;
use super::syntax::{Expression, Function, Name, Statement};
use crate::diagnostic::Result;
use crate::torch::archive::Program;
use crate::torch::machine::{Cell, Halt, Machine, Outcome, Value, require, unsupported};
use crate::torch::refusals::Refusals;
use locals::Locals;

/// Limits that stop recursion and endless loops. Real models stay far below them.
const MAX_NESTED_BLOCKS: usize = 200;
const MAX_STATEMENTS: usize = 2_000_000;
const MAX_TENSORS: usize = 500_000;

pub struct Interpreter<'a, 'm> {
    m: &'a Machine<'m>,
    code: &'a Code<'a>,
    constants: Vec<Value>,
    /// The path of the module whose method is running.
    module: Name,
    refusals: Refusals,
    depth: usize,
    statements: usize,
    /// How many loops of varying length are being tried, and the variables that those inside have carried.
    open_loops: usize,
    carried_before: FxHashMap<*const Statement, Vec<Name>>,
}

impl<'a, 'm> Interpreter<'a, 'm> {
    /// Calls `forward` on the root module. An argument of `None` takes its default.
    pub fn run(
        m: &'a Machine<'m>,
        code: &'a Code<'a>,
        program: &Program,
        forward: &Function,
        arguments: Vec<Option<Value>>,
    ) -> Result<Value> {
        let (constants, module, refusals, carried_before) = Default::default();
        let mut this = Self {
            m,
            code,
            constants,
            module,
            refusals,
            depth: 0,
            statements: 0,
            open_loops: 0,
            carried_before,
        };
        let result = this
            .load(program)
            .and_then(|root| this.call_with(forward, [Some(root)].into_iter().chain(arguments).collect()));
        this.refusals.conclude(result, &this.module)
    }

    fn call(
        &mut self,
        function: &Function,
        positional: Vec<Value>,
        mut keywords: Vec<(Name, Value)>,
    ) -> Outcome<Value> {
        let mut positional = positional.into_iter();
        let mut by_name =
            |name| keywords.extract_if(.., |(given, _)| given == name).next().map(|(_, value)| value);
        let arguments = function
            .parameters
            .iter()
            .map(|parameter| positional.next().or_else(|| by_name(&parameter.name)))
            .collect();
        require(positional.len() == 0 && keywords.is_empty(), "a call with too many arguments")?;
        self.call_with(function, arguments)
    }

    fn call_with(&mut self, function: &Function, arguments: Vec<Option<Value>>) -> Outcome<Value> {
        let mut locals = Locals::default();
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            let value = match (argument, &parameter.default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.evaluate(default, &Locals::default())?,
                (None, None) => {
                    return unsupported(format!("a call without its argument `{}`", parameter.name));
                }
            };
            locals.set(&parameter.name, value);
        }
        self.block(&function.body, &mut locals)?;
        self.evaluate(&function.result, &locals)
    }

    /// After a halt, `module` stays where it was, for the message.
    fn call_method(
        &mut self,
        receiver: Value,
        name: &str,
        positional: Vec<Value>,
        keywords: Vec<(Name, Value)>,
    ) -> Outcome<Value> {
        let Some(object) = self.object(&receiver) else {
            return self.operator(&format!("torch.{name}"), [vec![receiver], positional].concat(), keywords);
        };
        let method = self
            .code
            .method(&object.class, name)?
            .ok_or_else(|| format!("the method `{name}` of {}, which has no code", object.class))?;
        let caller = self.module.clone();
        self.module = object.path.unwrap_or_else(|| caller.clone());
        self.call(&method, [vec![receiver], positional].concat(), keywords).inspect(|_| self.module = caller)
    }

    fn block(&mut self, statements: &[Statement], locals: &mut Locals) -> Outcome<()> {
        self.statements += statements.len() + 1;
        if self.statements > MAX_STATEMENTS {
            return unsupported(format!("code that runs for more than {MAX_STATEMENTS} statements"));
        }
        if self.m.values().len() > MAX_TENSORS {
            return unsupported(format!("code that unrolls to more than {MAX_TENSORS} tensors"));
        }
        self.nested(|this| statements.iter().try_for_each(|statement| this.statement(statement, locals)))
    }

    fn nested<T>(&mut self, run: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth >= MAX_NESTED_BLOCKS {
            return unsupported(format!("calls and blocks that nest more than {MAX_NESTED_BLOCKS} deep"));
        }
        self.depth += 1;
        let outcome = run(self);
        self.depth -= 1;
        outcome
    }

    fn statement(&mut self, statement: &Statement, locals: &mut Locals) -> Outcome<()> {
        match statement {
            Statement::Assign(target, value) => {
                self.evaluate(value, locals).and_then(|value| self.assign(target, value, locals))
            }
            Statement::Evaluate(expression) => self.evaluate(expression, locals).map(drop),
            Statement::If(condition, yes, no) => match self.condition(condition, locals)? {
                Value::Bool(holds) => self.block(if holds { yes } else { no }, locals),
                Value::Number(condition) => self.branch(condition, yes, no, locals),
                _ => self.explore(&[yes, no], locals),
            },
            Statement::For(counter, count, body) => self.repeat(counter, count, body, locals),
            Statement::While(condition, body) => self.repeat_while(condition, body, locals),
            Statement::With(manager, name, body) => {
                let manager = self.evaluate(manager, locals)?;
                let entered = self.call_method(manager.clone(), "__enter__", vec![], vec![])?;
                name.iter().for_each(|name| locals.set(name, entered.clone()));
                self.block(body, locals)?;
                self.call_method(manager, "__exit__", vec![Value::None; 3], vec![]).map(drop)
            }
        }
    }

    /// A bool, a number, or `Failed`.
    fn condition(&mut self, condition: &Expression, locals: &Locals) -> Outcome<Value> {
        let value = self.evaluate(condition, locals)?;
        self.operator("bool", vec![value], vec![])
    }

    /// Runs blocks whose condition has failed, only to find what else is unsupported.
    fn explore(&mut self, blocks: &[&[Statement]], locals: &mut Locals) -> Outcome<()> {
        for block in blocks {
            if let Err(halt @ Halt::Unsupported(_)) = self.block(block, locals) {
                return Err(halt);
            }
        }
        Ok(())
    }

    fn assign(&mut self, target: &Expression, value: Value, locals: &mut Locals) -> Outcome<()> {
        match target {
            Expression::Name(name) => locals.set(name, value),
            Expression::Tuple(targets) => {
                let items = if value == Value::Failed {
                    vec![value; targets.len()]
                } else {
                    self.m.unpack(&value, targets.len())?
                };
                if items.len() != targets.len() {
                    return Err(Halt::Raised(format!(
                        "cannot unpack {} values into {}",
                        items.len(),
                        targets.len()
                    )));
                }
                targets.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item, locals))?;
            }
            Expression::Attribute(owner, name) => {
                self.evaluate(owner, locals).and_then(|owner| self.set_attribute(&owner, name, value))?
            }
            _ => return unsupported("an assignment to something that is not a name"),
        }
        Ok(())
    }

    fn set_attribute(&self, owner: &Value, name: &Name, value: Value) -> Outcome<()> {
        let (Value::Object(handle), Some(mut object)) = (owner, self.object(owner)) else {
            return Err(owner.is_not("an object"));
        };
        match object.attributes.iter_mut().find(|(known, _)| known == name) {
            Some((_, slot)) => *slot = value,
            None => object.attributes.push((name.clone(), value)),
        }
        self.m.set(*handle, Cell::Object(object));
        Ok(())
    }
}
