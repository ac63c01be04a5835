//! Puts an archive's modules and weights on the heap.

use rustc_hash::FxHashMap;

use super::Interpreter;
use crate::graph::DType;
use crate::torch::archive::{Item, Pickle, Program, Saved};
use crate::torch::machine::{Cell, Layout, Memory, Object, Outcome, Role, Value};

struct Loaded<'a> {
    pickle: &'a Pickle,
    /// What the pickle shares stays shared.
    values: FxHashMap<usize, Value>,
    tensors_by_storage: FxHashMap<&'a str, usize>,
}

impl Interpreter<'_, '_> {
    /// Returns the root module.
    pub(super) fn load(&mut self, program: &Program) -> Outcome<Value> {
        let mut loaded = Loaded {
            pickle: &program.pickle,
            values: FxHashMap::default(),
            tensors_by_storage: FxHashMap::default(),
        };
        for item in &program.pickle.items {
            if let Item::Tensor(saved) = item {
                *loaded.tensors_by_storage.entry(&saved.storage).or_default() += 1;
            }
        }
        for (index, &id) in program.pickle.tuple(program.constants).unwrap_or_default().iter().enumerate() {
            let constant = self.load_item(&mut loaded, id, &format!("c{index}"))?;
            if let (Value::Tensor(handle), Item::Tensor(Saved { tensor, .. })) =
                (&constant, &program.pickle.items[id])
                && tensor.shape().is_empty()
                && matches!(tensor.dtype(), DType::I64 | DType::F64)
            {
                self.m.set(
                    *handle,
                    Cell::Memory(Memory {
                        role: Role::Wrapped,
                        ..Memory::new(self.m.peek(*handle), Layout::Contiguous)
                    }),
                );
            }
            self.constants.push(constant);
        }
        self.load_item(&mut loaded, program.root, "")
    }

    fn load_item(&mut self, loaded: &mut Loaded, id: usize, path: &str) -> Outcome<Value> {
        if let Some(value) = loaded.values.get(&id) {
            return Ok(value.clone());
        }
        let value = self.nested(|this| this.convert(loaded, id, path))?;
        loaded.values.insert(id, value.clone());
        Ok(value)
    }

    fn convert(&mut self, loaded: &mut Loaded, id: usize, path: &str) -> Outcome<Value> {
        let (m, pickle) = (self.m, loaded.pickle);
        let mut all = |ids: &[usize]| -> Outcome<Vec<_>> {
            ids.iter()
                .enumerate()
                .map(|(index, &id)| self.load_item(loaded, id, &below(path, &index.to_string())))
                .collect()
        };
        Ok(match pickle.untagged(id) {
            Item::None => Value::None,
            Item::Bool(value) => Value::Bool(*value),
            Item::Int(value) => Value::Int(*value),
            Item::Float(value) => Value::Float(*value),
            Item::Str(text) => Value::Str(text.as_str().into()),
            Item::Tuple(items) => Value::tuple(all(items)?),
            Item::List(items) => m.list(all(items)?),
            Item::Dict(entries) => {
                let entry = |&(key, value): &(usize, usize)| {
                    let path = below(path, pickle.text(key).unwrap_or("item"));
                    Ok((self.load_item(loaded, key, &path)?, self.load_item(loaded, value, &path)?))
                };
                let entries = entries.iter().map(entry).collect::<Outcome<_>>()?;
                Value::Dict(m.allocate(Cell::Dict(entries)))
            }
            Item::Tensor(saved) => {
                m.weight(path, saved, loaded.tensors_by_storage[saved.storage.as_str()] > 1)
            }
            Item::Call { callee, state: Some(state), .. } => self
                .load_item(loaded, *state, path)
                .and_then(|state| self.object_from(callee, state, path))?,
            Item::Call { callee, .. } if callee == "torch.device" => Value::Device,
            Item::Call { callee, arguments, .. } if callee.starts_with("__torch__") => {
                all(arguments)?.pop().unwrap_or(Value::None)
            }
            _ => Value::Unavailable("a quantized, sparse or complex weight"),
        })
    }

    fn object_from(&mut self, class: &str, state: Value, path: &str) -> Outcome<Value> {
        let named = |(key, value)| if let Value::Str(name) = key { Some((name, value)) } else { None };
        let restores_itself = self.code.method(class, "__setstate__")?.is_some();
        let entries = self.m.entries(&state).ok().filter(|_| !restores_itself);
        let attributes = entries.into_iter().flatten().filter_map(named).collect();
        let object = Object { class: class.into(), path: Some(path.into()), attributes };
        let object = Value::Object(self.m.allocate(Cell::Object(object)));
        if restores_itself {
            self.call_method(object.clone(), "__setstate__", vec![state], vec![])?;
        }
        Ok(object)
    }
}

fn below(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}
