//! What worked with the release c412561 still does. `scripts/record_release.py` wrote its fixtures.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{DENSE, Project, fixture, misses};

const RELEASE: &str = "releases/c412561";
/// The options of the stored engine, for the machine that built it.
const FETCH: &str = "--dim batch=1:2:4 --opt-level 2 --faster-dynamic-shapes --platform builder.json";

/// Adds all that the release has left behind to a project.
fn with_fixtures(project: Project) -> Project {
    let root = fixture(RELEASE);
    for entry in walkdir::WalkDir::new(&root) {
        let from = entry.unwrap().into_path();
        let to = project.path("").join(from.strip_prefix(&root).unwrap());
        if from.is_dir() {
            std::fs::create_dir_all(to).unwrap();
        } else {
            std::fs::copy(from, to).unwrap();
        }
    }
    project
}

/// A machine without TensorRT, on which an engine can only come from the old cache.
fn without_builder() -> Project {
    with_fixtures(Project::of(DENSE))
}

/// The path of every key, and of every value that is not null with its type.
fn outline(value: &Value, path: &str) -> BTreeSet<String> {
    let inside: Vec<_> = match value {
        Value::Null => vec![],
        Value::Bool(_) => vec![format!("{path}: boolean")],
        Value::Number(_) => vec![format!("{path}: number")],
        Value::String(_) => vec![format!("{path}: string")],
        Value::Array(items) => items.iter().flat_map(|item| outline(item, &format!("{path}[]"))).collect(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, field)| outline(field, &format!("{path}.{key}"))).collect()
        }
    };
    inside.into_iter().chain([path.to_owned()]).collect()
}

#[test]
fn every_flag_still_parses() {
    let project = without_builder();
    // A flag or a value that is not understood is an error before --help is reached.
    project.kiln("convert --no-such-flag --help").exits(2);
    project.kiln("convert --precision=fp3 --help").exits(2);
    for line in project.text("flags.txt").lines() {
        let (subcommand, flags) = line.split_once(':').unwrap();
        project.kiln(&format!("{subcommand} --help")).exits(0);
        for flag in flags.split_whitespace() {
            project.kiln(&format!("{subcommand} {flag} --help")).exits(0);
        }
    }
}

#[test]
fn commands_keep_their_exit_codes_and_json_keys() {
    let mut project = with_fixtures(Project::with_stand_in(""));
    std::fs::remove_dir_all(project.path("cache")).unwrap();
    for line in project.text("commands.jsonl").lines() {
        let old: Value = serde_json::from_str(line).unwrap();
        let [arguments, faults] = ["arguments", "faults"].map(|key| old[key].as_str().unwrap());
        let done = project.set("STAND_IN", faults).kiln(&format!("{arguments} --json"));
        assert_eq!(json!(done.code), old["exit"], "{arguments}: {}", done.stderr);
        let new = done.json();
        let lost = &outline(&old["json"], "") - &outline(&new, "");
        assert!(lost.is_empty(), "`{arguments}` no longer gives {lost:?}");
        for pointer in ["/format_version", "/error/kind", "/error/stage"] {
            assert_eq!(new.pointer(pointer), old["json"].pointer(pointer), "{arguments}");
        }
    }
}

#[test]
fn a_stored_engine_is_a_hit_with_its_warning_and_manifest() {
    let project = without_builder();
    let report = project.convert(&format!("-o new.engine {FETCH}"));
    assert_eq!(misses(&report), "import legalize fold lower");
    assert_eq!(project.read("new.engine"), project.read("model.engine"));
    let warning = &report["warnings"][0];
    assert!(warning["message"].as_str().unwrap().contains("--faster-dynamic-shapes"), "{warning}");
    assert_eq!(warning["code"], "unspecified");
    let new = project.json("new.engine.json");
    for (key, old) in project.json("model.engine.json").as_object().unwrap() {
        assert!(key == "kiln" || new[key] == *old, "`{key}` was {old}, and is {}", new[key]);
    }
}

#[test]
fn a_shared_cache_still_serves_its_engine() {
    let project = without_builder();
    project.convert(&format!("-o new.engine {FETCH} --cache-dir empty --remote-cache cache"));
    assert_eq!(project.read("new.engine"), project.read("model.engine"));
}

#[test]
fn a_pipeline_file_finds_the_engines_that_it_built() {
    let project = without_builder();
    let done = project.kiln("build models.toml --platform builder.json").exits(0);
    done.says("dense     cached").says("profiles  cached");
    assert_eq!(project.read("out/dense.engine"), project.read("model.engine"));
}

#[test]
fn a_manifest_still_describes_its_engine() {
    let project = without_builder();
    project.kiln("inspect model.engine").exits(0).says("built by: TensorRT 10.3");
    let shown = project.kiln("inspect model.engine --json").exits(0).json();
    assert_eq!(shown, project.json("model.engine.json"));
}

#[test]
fn a_cache_opens_whole_and_is_pruned_by_its_entries() {
    let project = without_builder();
    let stored = ["entries", "blobs"].map(|shelf| project.files_in(&format!("cache/store-v1/{shelf}")).len());
    let counts_after = |command: &str| {
        let usage = project.kiln(&format!("cache {command} --json")).exits(0).json();
        ["entries", "blobs"].map(|key| usage[key].as_u64().unwrap() as usize)
    };
    for command in ["stats", "verify", "prune --max-size 1G"] {
        assert_eq!(counts_after(command), stored, "{command}");
    }
    // A new blob only goes with an entry that names it, so this shows that every entry was read.
    assert_eq!(counts_after("prune --max-size 1"), [0, 0]);
}

#[test]
fn explain_makes_nothing_up_from_an_old_note() {
    let project = without_builder();
    let changes = || project.convert(&format!("-o /proc/self/cwd/model.engine {FETCH}"))["changes"].clone();
    assert_eq!(
        changes(),
        json!(["kiln itself changed, so other changes since the last build are not known"])
    );
    assert_eq!(changes(), json!([]));
}
