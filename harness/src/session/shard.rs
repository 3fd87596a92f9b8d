//! `--shard I/N`: which cells of a run belong to one shard, and what `merge` needs to know of it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use streamgate_reports::Results;
use streamgate_workloads::identity::fingerprint;

use super::resume::plan_hash;
use crate::{cell::PlannedCell, options::Shard, rules::Collectives};

/// The start of the note that a shard's reports carry.
pub const SHARD_NOTE: &str = "This is shard ";

/// The `shard` of `results.json`.
#[derive(Serialize, Deserialize)]
pub struct SavedShard {
    #[serde(flatten)]
    pub shard: Shard,
    /// The plan hash of the whole run.
    pub plan: String,
    /// A hash of the policy, or of the level and the known failures.
    pub rules: String,
    /// How many cells the whole run has, without controls.
    pub cells: usize,
    /// For each of this shard's cells of the first repeat, its index in the whole run.
    pub positions: Vec<usize>,
    /// What the whole run needs to rule that a library ran no collective.
    pub collectives: Collectives,
}

/// What decides how a run is judged, besides its cells.
pub enum Judged<'a> {
    /// By the level and the known failures, which the text describes.
    AsRun(&'a str),
    ByPolicy {
        text: &'a str,
        baseline: Option<&'a str>,
    },
}

impl SavedShard {
    /// `None` if the results are those of a whole run.
    pub fn of(results: &Results) -> Option<serde_json::Result<Self>> {
        results.shard.as_ref().map(Self::deserialize)
    }

    /// Keeps only the shard's own of `cells`, which must be those of the whole run.
    ///
    /// Cells that a ruling compares stay together: the repeats of a case on a stack, and under a
    /// policy all the stacks of a case. These groups are dealt to the shards in turn.
    pub fn take(shard: Shard, cells: &mut Vec<PlannedCell<'_>>, judged: &Judged<'_>) -> Self {
        let (rules, is_gate, baseline) = match *judged {
            Judged::AsRun(rules) => (rules, false, None),
            Judged::ByPolicy { text, baseline } => (text, true, baseline),
        };
        let is_gated = |cell: &PlannedCell<'_>| baseline.is_none() || cell.stack_name != baseline;
        let gated: Vec<_> = cells.iter().copied().filter(is_gated).collect();
        let mut saved = Self {
            shard,
            plan: plan_hash(cells.iter().map(PlannedCell::spec), is_gate),
            // Two runners' checkouts may differ in their line endings.
            rules: fingerprint(&Vec::from_iter(rules.lines()).join("\n")),
            cells: cells.len(),
            positions: Vec::new(),
            collectives: Collectives::of(&gated),
        };
        let (mut groups, mut position) = (HashMap::new(), 0);
        cells.retain(|cell| {
            let key = (cell.selected.case.name.clone(), (!is_gate).then(|| cell.stack()));
            let next = groups.len();
            let is_own = *groups.entry(key).or_insert(next) % shard.count + 1 == shard.index;
            saved.positions.extend((is_own && cell.repeat == 0).then_some(position));
            position += 1;
            is_own
        });
        saved
    }

    pub(super) fn note(&self) -> String {
        let Shard { index, count } = self.shard;
        format!("{SHARD_NOTE}{index} of {count}. `streamgate merge` gives the whole run's verdict.")
    }
}
