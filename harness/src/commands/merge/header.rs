//! What the merged results say of the whole run, besides its cells and rulings.

use std::collections::BTreeSet;

use streamgate_reports::{Results, gate::Gate};

use super::parts::Part;
use crate::{
    session::{SHARD_NOTE, empty_results},
    variables::Environment,
};

/// Joins the different values, in an order that does not depend on that of the parts.
fn alternatives<'a>(values: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(values.collect::<BTreeSet<_>>()).join(" or ")
}

/// A variable that differs between the parts has all its values, as in `Ring or unset`.
fn environment(all: &[&Results]) -> Environment {
    let values = |name: &String| {
        let value = |index: usize| all[index].environment.get(name).map_or("unset", String::as_str);
        (name.clone(), alternatives((0..all.len()).map(value)))
    };
    all.iter().flat_map(|results| results.environment.keys()).map(values).collect()
}

/// The folder that all parts started in, if there is one.
pub fn common_folder(parts: &[Part]) -> Option<&str> {
    let first = &parts.first()?.results.folder;
    parts.iter().all(|part| part.results.folder == *first).then_some(first)
}

pub fn header(parts: &[Part]) -> Results {
    let all: Vec<_> = parts.iter().map(|part| &part.results).collect();
    let policies: Option<Vec<_>> =
        all.iter().map(|results| Some(results.gate.as_ref()?.policy.as_str())).collect();
    let mut notes = Vec::new();
    for note in all.iter().flat_map(|results| &results.notes) {
        if !note.starts_with(SHARD_NOTE) && !notes.contains(note) {
            notes.push(note.clone());
        }
    }
    let mut merged = Results {
        version: alternatives(all.iter().map(|results| results.version.as_str())),
        started: all.iter().map(|results| results.started.clone()).min().unwrap_or_default(),
        folder: common_folder(parts).unwrap_or_default().into(),
        environment: environment(&all),
        gate: policies
            .map(|paths| Gate { policy: alternatives(paths.into_iter()), rulings: Vec::new() }),
        notes,
        ..empty_results(all.iter().map(|results| results.unfinished).sum())
    };
    all.iter().flat_map(|results| &results.hosts).for_each(|host| merged.add_host(host.clone()));
    merged
}
