//! The libraries, variables and settings that differ between two runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::matching::Pair;
use crate::{Cell, Results, view::distinct};

/// A library whose file has another hash in the new run.
#[derive(Debug, Serialize)]
pub struct LibraryChange {
    pub role: String,
    pub old: Build,
    pub new: Build,
    pub stacks: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Build {
    /// The library as it was typed or found.
    pub name: String,
    pub version: Option<String>,
    pub sha256: String,
}

/// A variable or a setting. A value of `None` means that it was not set.
#[derive(Debug, Serialize)]
pub struct ValueChange {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
    /// The stacks that it changed for. Empty if it belongs to the whole run.
    pub stacks: Vec<String>,
}

type Values = BTreeMap<String, String>;

/// The library that `cells` ran on, for each role. A library that never loaded is taken from the
/// specification.
fn builds(cells: &[&Cell]) -> BTreeMap<String, Build> {
    let mut builds = BTreeMap::new();
    let name = |cell: &Cell, role: &str| match role {
        "runtime" => Some(cell.runtime.clone()),
        "collectives" => Some(cell.rccl.clone()),
        _ => {
            let library = &cell.spec.as_ref()?["baseline"][role.strip_prefix("baseline-")?];
            library["label"].as_str().map(Into::into)
        }
    };
    for cell in cells {
        for library in &cell.libraries {
            builds.entry(library.role.clone()).or_insert_with(|| Build {
                name: name(cell, &library.role).unwrap_or_else(|| library.path.clone()),
                version: library.version.clone(),
                sha256: library.sha256.clone(),
            });
        }
    }
    for (cell, spec) in cells.iter().filter_map(|cell| Some((cell, cell.spec.as_ref()?))) {
        for role in ["runtime", "collectives"] {
            let planned = &spec["stack"][role];
            if let (Some(name), Some(sha256)) = (name(cell, role), planned["sha256"].as_str())
                && planned["is_swapped"] == true
            {
                let build = Build { name, version: None, sha256: sha256.into() };
                builds.entry(role.into()).or_insert(build);
            }
        }
    }
    builds
}

fn add_stack(stacks: &mut Vec<String>, pair: &Pair<'_>) {
    if !stacks.contains(&pair.stack) {
        stacks.push(pair.stack.clone());
    }
}

pub fn libraries(pairs: &[Pair<'_>]) -> Vec<LibraryChange> {
    let mut changes: Vec<LibraryChange> = Vec::new();
    for pair in pairs {
        let mut old_builds = builds(&pair.old);
        for (role, new) in builds(&pair.new) {
            let Some(old) = old_builds.remove(&role).filter(|old| old.sha256 != new.sha256) else {
                continue;
            };
            let is_same = |known: &&mut LibraryChange| {
                (&known.role, &known.old.sha256, &known.new.sha256)
                    == (&role, &old.sha256, &new.sha256)
            };
            if let Some(known) = changes.iter_mut().find(is_same) {
                known.old.version = known.old.version.take().or(old.version);
                known.new.version = known.new.version.take().or(new.version);
                add_stack(&mut known.stacks, pair);
            } else {
                changes.push(LibraryChange { role, old, new, stacks: vec![pair.stack.clone()] });
            }
        }
    }
    changes
}

fn differences(old: &Values, new: &Values) -> Vec<ValueChange> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |name: &String| ValueChange {
        name: name.clone(),
        old: old.get(name).cloned(),
        new: new.get(name).cloned(),
        stacks: Vec::new(),
    };
    names.into_iter().map(change).filter(|change| change.old != change.new).collect()
}

/// The differences in `values` between the first cells of each pair.
fn by_stack(pairs: &[Pair<'_>], values: impl Fn(&Cell, &Cell) -> [Values; 2]) -> Vec<ValueChange> {
    let mut changes: Vec<ValueChange> = Vec::new();
    for pair in pairs {
        let Some((old, new)) = pair.old.first().zip(pair.new.first()) else { continue };
        let [old, new] = values(old, new);
        for change in differences(&old, &new) {
            let is_same = |known: &ValueChange| {
                (&known.name, &known.old, &known.new) == (&change.name, &change.old, &change.new)
            };
            let index = changes.iter().position(is_same).unwrap_or_else(|| {
                changes.push(change);
                changes.len() - 1
            });
            add_stack(&mut changes[index].stacks, pair);
        }
    }
    changes
}

/// The inherited variables, and then those of `--env`.
pub fn variables(old: &Results, new: &Results, pairs: &[Pair<'_>]) -> Vec<ValueChange> {
    let mut changes = differences(&old.environment, &new.environment);
    changes.extend(by_stack(pairs, |old, new| [old.env.clone(), new.env.clone()]));
    changes
}

/// Adds each leaf of `value` to `values`, under its dotted path.
fn flatten(name: String, value: &Value, values: &mut Values) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| flatten(format!("{name}.{key}"), field, values))
        }
        leaf => _ = values.insert(name, leaf.as_str().map_or_else(|| leaf.to_string(), Into::into)),
    }
}

/// What a cell ran on and with, besides its libraries and variables.
fn cell_settings(cell: &Cell, with_spec: bool) -> Values {
    let mut values = Values::from([("target".into(), cell.target.clone())]);
    if !cell.devices.is_empty() {
        values.insert("GPU".into(), distinct(cell.devices.iter().map(String::as_str)).join(", "));
    }
    if let Some(spec) = cell.spec.as_ref().filter(|_| with_spec) {
        flatten("options".into(), &spec["options"], &mut values);
        flatten("virtual device".into(), &spec["stack"]["virtual_device"], &mut values);
    }
    values
}

fn run_settings(results: &Results, with_hosts: bool) -> Values {
    let hosts = || results.hosts.iter().filter(|_| with_hosts);
    let lists = [
        ("streamgate", BTreeSet::from([results.version.as_str()])),
        ("host", hosts().map(|host| host.name.as_str()).collect()),
        ("driver", hosts().filter_map(|host| host.driver.as_deref()).collect()),
    ];
    let known = lists.into_iter().filter(|(_, list)| !list.is_empty());
    known.map(|(name, list)| (name.into(), Vec::from_iter(list).join(", "))).collect()
}

pub fn settings(old: &Results, new: &Results, pairs: &[Pair<'_>]) -> Vec<ValueChange> {
    // Earlier releases saved no hosts, and the first saved no specification. Neither is a change.
    let with_hosts = !old.hosts.is_empty() && !new.hosts.is_empty();
    let mut changes = differences(&run_settings(old, with_hosts), &run_settings(new, with_hosts));
    changes.extend(by_stack(pairs, |old, new| {
        let with_spec = old.spec.is_some() && new.spec.is_some();
        [old, new].map(|cell| cell_settings(cell, with_spec))
    }));
    changes
}
