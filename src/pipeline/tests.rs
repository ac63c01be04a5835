//! Holds the files of this folder to imports that point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module's path below `pipeline`.
type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// The code of each file, without comments and tests.
fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/pipeline");
    let mut sources = BTreeMap::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "rs") || path.ends_with("tests.rs") {
            continue;
        }
        let relative = path.strip_prefix(&root).unwrap().with_extension("");
        let module = relative.iter().filter(|&part| part != "mod").map(|part| part.display().to_string());
        let text = std::fs::read_to_string(&path).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        sources.insert(module.collect(), lines.filter(|line| !line.trim().starts_with("//")).collect());
    }
    sources
}

/// The first name of the path that `text` starts with, or of each path in a group such as `{a::B, c}`.
fn first_names(text: &str) -> Vec<&str> {
    let paths = match text.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![text],
    };
    let is_end = |c: char| !c.is_alphanumeric() && c != '_';
    paths.into_iter().filter_map(|path| path.trim().split(is_end).next()).collect()
}

/// A module also counts as importing the files that it declares.
fn imports(sources: &BTreeMap<Module, String>) -> Imports {
    let mut imports = Imports::new();
    for (module, code) in sources {
        let Some((_, parent)) = module.split_last() else { continue };
        imports.entry(parent.into()).or_default().insert(module.clone());
        for (prefix, base) in [("super::", parent), ("crate::pipeline::", &[])] {
            for name in code.split(prefix).skip(1).flat_map(first_names) {
                let file = [base, &[name.into()]].concat();
                let imported = if sources.contains_key(&file) { file } else { base.into() };
                imports.entry(module.clone()).or_default().insert(imported);
            }
        }
    }
    imports
}

/// Removes the modules that import nothing, and those that nothing imports, until only cycles are left.
fn modules_in_cycles(mut imports: Imports) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|module, imported| {
            imported.iter().any(|other| before.contains_key(other))
                && before.values().any(|others| others.contains(module))
        });
        if imports.len() == before.len() {
            return imports.keys().map(|module| format!("pipeline/{}", module.join("/"))).collect();
        }
    }
}

#[test]
fn imports_point_one_way() {
    assert_eq!(modules_in_cycles(imports(&sources())), [""; 0]);
}

#[test]
fn a_cycle_is_found() {
    let with_import = |file: &str, import: &str| {
        let mut sources = sources();
        sources.get_mut(&vec![file.to_owned()]).unwrap().push_str(import);
        modules_in_cycles(imports(&sources))
    };
    assert_eq!(
        with_import("job", "use super::{depfile, report::Port};"),
        ["pipeline/job", "pipeline/report"]
    );
    assert!(with_import("depfile", "use super::Job;").contains(&"pipeline/depfile".into()));
}
