//! Puts whole runs side by side, such as one for each container image.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use streamgate_reports::{Verdict, gate::Ruling};

use super::{
    header::header,
    parts::{Merged, Part},
};
use crate::{
    error::{Error, Result},
    rules::RulingKind,
};

/// What the cells of one stack name ran, and ran on, in one part.
#[derive(Default)]
struct Stack<'a> {
    cases: BTreeSet<&'a str>,
    /// The target, the GPUs, and the hashes of the libraries by role.
    makeup: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

impl Stack<'_> {
    fn differs_from(&self, other: &Self) -> bool {
        self.makeup
            .iter()
            .any(|(what, own)| other.makeup.get(what).is_some_and(|theirs| own.is_disjoint(theirs)))
    }
}

fn stacks(part: &Part) -> BTreeMap<String, Stack<'_>> {
    let mut stacks: BTreeMap<String, Stack<'_>> = BTreeMap::new();
    for cell in part.subjects() {
        let stack = stacks.entry(cell.stack()).or_default();
        stack.cases.insert(&cell.case);
        let bound = cell.libraries.iter().map(|library| (&*library.role, &*library.sha256));
        // A library that never loaded has its hash only in the specification.
        let planned = ["runtime", "collectives"].into_iter().filter_map(|role| {
            let library = &cell.spec.as_ref()?["stack"][role];
            Some((role, library["sha256"].as_str().filter(|_| library["is_swapped"] == true)?))
        });
        let gpus = cell.devices.iter().map(|name| ("GPU", name.as_str()));
        for (what, value) in bound.chain(planned).chain(gpus).chain([("target", &*cell.target)]) {
            stack.makeup.entry(what).or_default().insert(value);
        }
    }
    stacks
}

/// The names that stand for different stacks in different parts, as `/opt/rocm` does in different
/// images. Refuses parts that ran the same case on the same stack.
fn ambiguous_names(parts: &[Part]) -> Result<BTreeSet<String>> {
    let all: Vec<_> = parts.iter().map(|part| (part, stacks(part))).collect();
    let mut ambiguous = BTreeSet::new();
    for (index, (part, own)) in all.iter().enumerate() {
        for (other, theirs) in &all[..index] {
            let shared =
                || own.iter().filter_map(|(name, stack)| Some((name, stack, theirs.get(name)?)));
            // One stack that differs shows that the parts come from different images.
            if shared().any(|(_, stack, namesake)| stack.differs_from(namesake)) {
                ambiguous.extend(shared().map(|(name, ..)| name.clone()));
                continue;
            }
            for (name, stack, namesake) in shared() {
                if let Some(case) = stack.cases.intersection(&namesake.cases).next() {
                    return Err(Error::Usage(format!(
                        "{} and {} both ran {case} on {name}, with the same libraries and GPUs; \
                         give the stacks different names, or use `streamgate compare`",
                        other.name(),
                        part.name()
                    )));
                }
            }
        }
    }
    Ok(ambiguous)
}

/// The name of each part's folder, or its whole path if two folders have one name.
fn labels(parts: &[Part]) -> Vec<String> {
    let names: BTreeSet<_> = parts.iter().filter_map(|part| part.folder.file_name()).collect();
    let label = |part: &Part| match part.folder.file_name() {
        Some(name) if names.len() == parts.len() => name.display().to_string(),
        _ => part.folder.components().as_path().display().to_string(),
    };
    parts.iter().map(label).collect()
}

/// Names each ambiguous stack of `part` after its folder, in its cells and in the returned rulings.
fn rename(part: &mut Part, label: &str, ambiguous: &BTreeSet<String>) -> Vec<Ruling> {
    let (all, mut cases) = (stacks(part), BTreeSet::new());
    // The folder's name is enough if no case ran on two of its stacks.
    let is_only = all.values().flat_map(|stack| &stack.cases).all(|case| cases.insert(case));
    let new_name = |name: &str| if is_only { label.into() } else { format!("{label}: {name}") };
    let names: Vec<_> = all.into_keys().collect();
    for cell in part.results.cells.iter_mut().filter(|cell| !cell.control) {
        let name = cell.stack();
        if ambiguous.contains(&name) {
            cell.stack_name = Some(new_name(&name));
        }
    }
    // The table of verdicts finds a stack's rulings by the name in their messages.
    let renamed = |ruling: &Ruling| {
        let (message, mut starts) = (&ruling.message, Vec::new());
        for (name, lead) in names.iter().flat_map(|name| [(name, " on "), (name, " of ")]) {
            starts
                .extend(message.find(&format!("{lead}{name} ")).map(|at| (at + lead.len(), name)));
        }
        // One name can begin with another, so the longest is meant.
        let message = match starts.into_iter().min_by_key(|&(at, name)| (at, Reverse(name.len()))) {
            Some((at, name)) if ambiguous.contains(name) => {
                [&message[..at], &new_name(name), &message[at + name.len()..]].concat()
            }
            None if names.iter().any(|name| ambiguous.contains(name)) => {
                format!("In {label}: {message}")
            }
            _ => message.clone(),
        };
        Ruling { message, ..ruling.clone() }
    };
    part.rulings().map(renamed).collect()
}

/// `absent` are the folders of runs that left no results.
pub fn merge(parts: &mut [Part], absent: &[PathBuf]) -> Result<Merged> {
    let (ambiguous, labels) = (ambiguous_names(parts)?, labels(parts));
    let (mut results, mut cells, mut rulings) = (header(parts), Vec::new(), Vec::new());
    for (index, (part, label)) in parts.iter_mut().zip(labels).enumerate() {
        rulings.extend(rename(part, &label, &ambiguous));
        // Another run's passes must not hide that this one proved nothing.
        if part.results.verdict() == Verdict::Unproven {
            let message = format!("The run in {} has no verdict.", part.name());
            rulings.push(RulingKind::UnprovenRun.ruling(message));
        }
        results.notes.push(format!("{} ran: {}", part.name(), part.results.command));
        cells.extend(part.results.cells.iter().map(|cell| (index, cell.clone())));
    }
    for folder in absent {
        let message = format!("The run in {} left no results.", folder.display());
        rulings.push(RulingKind::UnprovenRun.ruling(message));
    }
    Ok(Merged { results, cells, replaced: Vec::new(), rulings })
}
