//! An archive's classes and functions by their dotted names. A file is parsed when it is first needed.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::torch::Archive;
use crate::torch::script::syntax::{self, Function, Scope};

pub struct Code<'a> {
    archive: &'a Archive,
    files: RefCell<FxHashMap<String, Rc<Scope>>>,
}

impl<'a> Code<'a> {
    pub fn of(archive: &'a Archive) -> Self {
        Self { archive, files: RefCell::default() }
    }

    /// In the oldest layout, a module's class is a whole file of methods.
    pub fn class(&self, name: &str) -> Result<Option<Rc<Scope>>, String> {
        if !name.starts_with("__torch__") {
            return self.file(name);
        }
        Ok(self.home_of(name)?.and_then(|(file, name)| file.classes.get(name).cloned()))
    }

    pub fn function(&self, name: &str) -> Result<Option<Rc<Function>>, String> {
        Ok(self.home_of(name)?.and_then(|(file, name)| file.functions.get(name).cloned()))
    }

    pub fn method(&self, class: &str, name: &str) -> Result<Option<Rc<Function>>, String> {
        Ok(self.class(class)?.and_then(|class| class.functions.get(name).cloned()))
    }

    fn home_of<'n>(&self, name: &'n str) -> Result<Option<(Rc<Scope>, &'n str)>, String> {
        let Some((module, name)) = name.rsplit_once('.') else { return Ok(None) };
        Ok(self.file(&format!("code/{}.py", module.replace('.', "/")))?.zip(Some(name)))
    }

    fn file(&self, path: &str) -> Result<Option<Rc<Scope>>, String> {
        if !self.files.borrow().contains_key(path) && self.archive.has(path) {
            let scope = syntax::parse(&String::from_utf8_lossy(&self.archive.text(path)?));
            let scope =
                scope.map_err(|cause| format!("kiln cannot parse `{path}` in the archive: {cause}"))?;
            self.files.borrow_mut().insert(path.into(), scope.into());
        }
        Ok(self.files.borrow().get(path).cloned())
    }
}
