//! Puts the shards of one run together, as that run would have been on one runner.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use streamgate_reports::{Cell, counted, gate::Ruling};

use super::{
    header::header,
    parts::{Merged, Part},
};
use crate::{
    error::{Context, Error, Result},
    rules::{RulingKind, title},
    session::SavedShard,
    spec::SavedSpec,
};

/// The hash of each library that the part's cells were to run on, by its path or name.
fn libraries(part: &Part) -> BTreeMap<String, String> {
    let stacks = part.subjects().filter_map(SavedSpec::of).map(|saved| saved.redacted.stack);
    let files = stacks.flat_map(|stack| [stack.runtime, stack.collectives]);
    files.filter_map(|file| Some((file.label, file.sha256?))).collect()
}

/// What is known of why two shards have different plans.
fn plan_difference(first: &Part, second: &Part) -> String {
    let theirs = libraries(second);
    let changed = libraries(first).into_iter().find_map(|(label, own)| {
        let other = theirs.get(&label).filter(|&other| *other != own)?;
        Some(format!("{label} has SHA-256 {own:.16} in the first, and {other:.16} in the second"))
    });
    changed.unwrap_or_else(|| {
        format!(
            "every runner needs the same command, and the same files at the same paths; \
             the first ran `{}`, and the second `{}`",
            first.results.command, second.results.command
        )
    })
}

/// Reads each part's shard, and refuses parts that are not different shards of one run.
fn read(parts: &[Part]) -> Result<Vec<SavedShard>> {
    let mut shards: Vec<SavedShard> = Vec::new();
    for part in parts {
        let Some(saved) = SavedShard::of(&part.results) else {
            return Err(Error::Usage(format!(
                "{} is a whole run, and other folders are shards; merge the shards first",
                part.name()
            )));
        };
        let saved =
            saved.or_usage_error(format_args!("cannot read the shard of {}", part.name()))?;
        let (index, count) = (saved.shard.index, saved.shard.count);
        for (other, known) in parts.iter().zip(&shards) {
            let problem = if known.shard.count != count {
                format!(
                    "are shards of different runs: one of {}, and one of {count}",
                    known.shard.count
                )
            } else if known.plan != saved.plan {
                let cause = plan_difference(other, part);
                format!(
                    "are shards of different runs: their cases, options or library files differ; {cause}"
                )
            } else if known.rules != saved.rules {
                "are shards of different runs: their policies, levels or known failures differ"
                    .into()
            } else if known.shard.index == index {
                format!("are both shard {index} of {count}")
            } else {
                continue;
            };
            return Err(Error::Usage(format!("{} and {} {problem}", other.name(), part.name())));
        }
        shards.push(saved);
    }
    Ok(shards)
}

/// The cells of all parts in the order of the whole run, where a control comes just before the
/// first cell that needs it.
fn in_order<'a>(parts: &'a [Part], shards: &[SavedShard]) -> Vec<(usize, &'a Cell)> {
    let mut placed = Vec::new();
    for (index, (part, shard)) in parts.iter().zip(shards).enumerate() {
        let (mut done_of_repeat, mut controls) = (HashMap::new(), Vec::new());
        for cell in &part.results.cells {
            if cell.control {
                controls.push(cell);
                continue;
            }
            let done = done_of_repeat.entry(cell.repeat).or_insert(0);
            let place = (cell.repeat, shard.positions.get(*done).copied().unwrap_or(usize::MAX));
            *done += 1;
            placed.extend(controls.drain(..).chain([cell]).map(|cell| (place, index, cell)));
        }
        placed.extend(controls.into_iter().map(|cell| ((u32::MAX, usize::MAX), index, cell)));
    }
    placed.sort_by_key(|&(place, ..)| place);
    placed.into_iter().map(|(_, index, cell)| (index, cell)).collect()
}

/// A ruling for each shard that no part holds. `absent` are the given folders that have no results.
fn missing(shards: &[SavedShard], absent: &[PathBuf]) -> Result<Vec<Ruling>> {
    let count = shards[0].shard.count;
    let is_missing = |index: &usize| shards.iter().all(|saved| saved.shard.index != *index);
    let missing: Vec<_> = (1..=count).filter(is_missing).collect();
    if let Some(folder) = absent.get(missing.len()) {
        return Err(Error::Usage(format!("{} has no results of a shard", folder.display())));
    }
    let empty: String =
        absent.iter().map(|folder| format!(" {} has no results.", folder.display())).collect();
    let ruling = |index| {
        RulingKind::MissingShard.ruling(format!("Shard {index} of {count} is missing.{empty}"))
    };
    Ok(missing.into_iter().map(ruling).collect())
}

/// At least one of `parts` must be a shard.
pub fn merge(parts: &mut [Part], absent: &[PathBuf]) -> Result<Merged> {
    parts.sort_by_key(|part| part.results.shard.as_ref().map(|shard| shard["index"].as_u64()));
    let shards = read(parts)?;
    let (mut rulings, whole) = (missing(&shards, absent)?, &shards[0]);

    let (mut cells, mut replaced, mut controls) = (Vec::new(), Vec::new(), HashMap::new());
    for (part, cell) in in_order(parts, &shards) {
        // Each shard ran its own copy of a shared control. Copies that ended differently all stay.
        if let Some(spec) = SavedSpec::of(cell).filter(|_| cell.control) {
            let key = (spec.fingerprint, cell.as_expected, &cell.signature);
            let kept = *controls.entry(key).or_insert(cells.len());
            if kept != cells.len() {
                replaced.push((part, cell.id.clone(), kept));
                continue;
            }
        }
        cells.push((part, cell.clone()));
    }

    let subjects: Vec<_> =
        cells.iter().map(|(_, cell)| cell).filter(|cell| !cell.control).collect();
    let mut results = header(parts);
    results.plan.clone_from(&whole.plan);
    results.unfinished = results.unfinished.max(whole.cells.saturating_sub(subjects.len()));
    let (merged, command) = (counted(parts.len(), "shard"), &parts[0].results.command);
    results.notes.push(format!("Merged from {merged}. The first ran: {command}"));

    // Only the whole run shows whether a library ran a collective, so that is ruled again.
    let own = parts.iter().flat_map(Part::rulings);
    rulings.extend(own.filter(|ruling| !RulingKind::NoCollective.is_kind_of(ruling)).cloned());
    let titles: Vec<_> = subjects.iter().map(|cell| format!("{} ", title(cell))).collect();
    rulings.sort_by_cached_key(|ruling| {
        titles.iter().position(|title| ruling.message.starts_with(title))
    });
    if results.unfinished == 0 {
        rulings.extend(whole.collectives.rulings(&subjects));
    }
    Ok(Merged { results, cells, replaced, rulings })
}
