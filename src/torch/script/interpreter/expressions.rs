//! Expressions, and what a call turns out to be a call of.

use super::{Interpreter, Locals};
use crate::torch::aten;
use crate::torch::machine::{Cell, Halt, Object, Outcome, Value, unsupported};
use crate::torch::script::syntax::{Expression, Name};

impl Interpreter<'_, '_> {
    pub(super) fn evaluate(&mut self, expression: &Expression, locals: &Locals) -> Outcome<Value> {
        Ok(match expression {
            Expression::Int(value) => Value::Int(*value),
            Expression::Float(value) => Value::Float(*value),
            Expression::Str(text) => Value::Str(text.clone()),
            Expression::Name(name) => locals.get(name).cloned().unwrap_or_else(|| global(name)),
            Expression::Attribute(owner, name) => {
                self.evaluate(owner, locals).and_then(|owner| self.attribute(&owner, name))?
            }
            Expression::Subscript(container, keys) => {
                let arguments =
                    [vec![self.evaluate(container, locals)?], self.evaluate_all(keys, locals)?].concat();
                self.operator("torch.__getitem__", arguments, vec![])?
            }
            Expression::Call(callee, positional, keywords) => {
                self.nested(|this| this.call_expression(callee, positional, keywords, locals))?
            }
            Expression::Tuple(items) => Value::tuple(self.evaluate_all(items, locals)?),
            Expression::List(items) => self.m.list(self.evaluate_all(items, locals)?),
            Expression::Dict(entries) => {
                let entry = |(key, value): &(Expression, Expression)| {
                    Ok((self.evaluate(key, locals)?, self.evaluate(value, locals)?))
                };
                let entries = entries.iter().map(entry).collect::<Outcome<_>>()?;
                Value::Dict(self.m.allocate(Cell::Dict(entries)))
            }
        })
    }

    pub(super) fn object(&self, value: &Value) -> Option<Object> {
        match value {
            Value::Object(handle) if let Cell::Object(object) = &*self.m.cell(*handle) => {
                Some(object.clone())
            }
            _ => None,
        }
    }

    /// An operator that is refused gives `Failed`, so that all such are found in one run.
    pub(super) fn operator(
        &mut self,
        name: &str,
        positional: Vec<Value>,
        keywords: Vec<(Name, Value)>,
    ) -> Outcome<Value> {
        self.m.enter_operator(&self.module, name.rsplit('.').next().unwrap_or(name));
        match aten::call(self.m, name, positional, keywords) {
            Err(Halt::Unsupported(what)) => {
                self.refusals.add(name, &what, &self.module);
                Ok(Value::Failed)
            }
            outcome => outcome,
        }
    }

    fn evaluate_all(&mut self, expressions: &[Expression], locals: &Locals) -> Outcome<Vec<Value>> {
        expressions.iter().map(|expression| self.evaluate(expression, locals)).collect()
    }

    fn attribute(&mut self, owner: &Value, name: &Name) -> Outcome<Value> {
        let missing = || Halt::from(format!("the attribute `{name}`, which does not exist"));
        match owner {
            Value::Path(path) if &**path == "CONSTANTS" => {
                let index = name.strip_prefix('c').and_then(|index| index.parse::<usize>().ok());
                index.and_then(|index| self.constants.get(index).cloned()).ok_or_else(missing)
            }
            Value::Path(path)
                if path.starts_with("__torch__")
                    && let Some(member) = self.class_constant(path, name)? =>
            {
                Ok(member)
            }
            Value::Path(path) => Ok(Value::Path(format!("{path}.{name}").into())),
            Value::Object(_) if let Some(object) = self.object(owner) => {
                match object.attributes.iter().find(|(known, _)| known == name) {
                    Some((_, value)) => Ok(value.clone()),
                    None => self.class_constant(&object.class, name)?.ok_or_else(missing),
                }
            }
            Value::Tuple(items, names) => names
                .iter()
                .zip(items.iter())
                .find(|(known, _)| *known == name)
                .map(|(_, item)| item.clone())
                .ok_or_else(missing),
            Value::Failed | Value::Unavailable(_) => Ok(owner.clone()),
            // An enum is held as its value.
            _ if &**name == "value" => Ok(owner.clone()),
            _ => Err(missing()),
        }
    }

    fn class_constant(&mut self, class: &str, name: &str) -> Outcome<Option<Value>> {
        let Some(class) = self.code.class(class)? else { return Ok(None) };
        class
            .constants
            .get(name)
            .map(|constant| self.nested(|this| this.evaluate(constant, &Locals::default())))
            .transpose()
    }

    fn call_expression(
        &mut self,
        callee: &Expression,
        positional: &[Expression],
        keywords: &[(Name, Expression)],
        locals: &Locals,
    ) -> Outcome<Value> {
        if let Expression::Name(name) = callee
            && locals.get(name).is_none()
            && let Some(value) = self.form_with_a_type(name, positional, locals)?
        {
            return Ok(value);
        }
        let (receiver, method) = match callee {
            Expression::Attribute(owner, name) => (self.evaluate(owner, locals)?, Some(name)),
            _ => (self.evaluate(callee, locals)?, None),
        };
        let positional = self.evaluate_all(positional, locals)?;
        let keywords = keywords
            .iter()
            .map(|(name, value)| Ok((name.clone(), self.evaluate(value, locals)?)))
            .collect::<Outcome<_>>()?;
        match (receiver, method) {
            (Value::Path(class), Some(name)) if &**name == "__new__" => {
                Ok(Value::Object(self.m.allocate(Cell::Object(Object {
                    class,
                    path: None,
                    attributes: vec![],
                }))))
            }
            (Value::Path(path), Some(name)) => {
                self.call_path(&format!("{path}.{name}"), positional, keywords)
            }
            (Value::Path(path), None) => self.call_path(&path, positional, keywords),
            (receiver, Some(name)) => self.call_method(receiver, name, positional, keywords),
            (other, None) => Err(other.is_not("a function")),
        }
    }

    fn call_path(
        &mut self,
        path: &str,
        positional: Vec<Value>,
        keywords: Vec<(Name, Value)>,
    ) -> Outcome<Value> {
        match (path, &positional[..]) {
            ("getattr", [owner, Value::Str(name)]) => self.attribute(owner, name),
            ("setattr", [owner, Value::Str(name), value]) => {
                self.set_attribute(owner, name, value.clone()).map(|()| Value::None)
            }
            // A future is held as its result.
            ("fork", [Value::Path(function), arguments @ ..]) => {
                self.call_path(function, arguments.into(), keywords)
            }
            _ if !path.starts_with("__torch__") => self.operator(path, positional, keywords),
            _ => match (self.code.function(path)?, self.code.class(path)?) {
                (Some(function), _) => self.call(&function, positional, keywords),
                (_, Some(class)) if &*class.base == "NamedTuple" => {
                    Ok(Value::Tuple(positional.into(), class.fields.as_slice().into()))
                }
                _ => unsupported(format!("the function {path}, which has no code")),
            },
        }
    }

    /// The calls that have a type among their arguments.
    fn form_with_a_type(
        &mut self,
        name: &str,
        arguments: &[Expression],
        locals: &Locals,
    ) -> Outcome<Option<Value>> {
        Ok(Some(match (name, arguments) {
            ("uninitialized", _) => Value::Uninitialized,
            ("unchecked_cast", [_, value]) => self.evaluate(value, locals)?,
            ("annotate", [wanted, value]) => match (wanted.as_type().0, self.evaluate(value, locals)?) {
                ("number", tensor @ Value::Tensor(_)) => self.operator("torch.item", vec![tensor], vec![])?,
                (kind @ ("int" | "float"), tensor @ Value::Tensor(_)) => {
                    self.operator(kind, vec![tensor], vec![])?
                }
                (_, value) => value,
            },
            ("isinstance", [value, wanted]) => match self.evaluate(value, locals)? {
                Value::Failed => Value::Failed,
                value => Value::Bool(self.is_instance(&value, wanted)?),
            },
            _ => return Ok(None),
        }))
    }

    fn is_instance(&self, value: &Value, wanted: &Expression) -> Outcome<bool> {
        let is_any_of = |types: &[Expression]| {
            types.iter().try_fold(false, |found, wanted| Ok(found || self.is_instance(value, wanted)?))
        };
        if let Expression::Tuple(types) = wanted {
            return is_any_of(types);
        }
        Ok(match (wanted.as_type(), value) {
            (_, Value::Unavailable(what)) => return unsupported(*what),
            (("Optional" | "NoneType" | "None", _), Value::None) | (("Any", _), _) => true,
            (("Optional" | "Union", types), _) => return is_any_of(types),
            (("List", [item]), Value::List(_)) => match self.m.items(value)?.first() {
                Some(first) => self.is_instance(first, item)?,
                None => return unsupported("isinstance on an empty list"),
            },
            ((name, _), Value::Object(_)) => {
                self.object(value).is_some_and(|object| object.class.rsplit('.').next() == Some(name))
            }
            ((name, _), _) if value.is_number() => {
                name == "number" || self.m.natural_type(value)?.name().trim_end_matches("64") == name
            }
            ((name, _), _) => matches!(
                (name, value),
                ("Tensor", Value::Tensor(_))
                    | ("str", Value::Str(_))
                    | ("list", Value::List(_))
                    | ("Tuple" | "tuple", Value::Tuple(..))
                    | ("Dict" | "dict", Value::Dict(_))
            ),
        })
    }
}

fn global(name: &Name) -> Value {
    match &**name {
        "None" => Value::None,
        "True" | "False" => Value::Bool(&**name == "True"),
        "inf" => Value::Float(f64::INFINITY),
        "nan" => Value::Float(f64::NAN),
        _ => Value::Path(name.clone()),
    }
}
