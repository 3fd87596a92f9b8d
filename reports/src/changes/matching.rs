//! Pairs the cells of two runs by case and stack.

use std::collections::{HashMap, HashSet};

use crate::{Cell, Results};

/// What the names of the PyTorch cases begin with.
const PYTORCH: &str = "torch-";

/// One case on one stack, with its repeats in each run. Controls are left out.
pub struct Pair<'a> {
    pub case: &'a str,
    /// The stack's name in the new run, or in the old run if the new one lacks the case.
    pub stack: String,
    /// For `bench`, its `-g`. Each is compared on its own.
    pub gpus: Option<u64>,
    pub old: Vec<&'a Cell>,
    pub new: Vec<&'a Cell>,
}

/// Whether the run has one stack. A PyTorch case names that stack in its own way.
fn has_one_stack(results: &Results) -> bool {
    let mut stack_of_case = HashMap::new();
    let own = results.subjects().filter(|cell| !cell.case.starts_with(PYTORCH));
    own.map(Cell::stack).collect::<HashSet<_>>().len() <= 1
        && (results.subjects()).all(|cell| {
            *stack_of_case.entry(&cell.case).or_insert_with(|| cell.stack()) == cell.stack()
        })
}

fn bench_gpus(cell: &Cell) -> Option<u64> {
    let planned = || cell.spec.as_ref()?["case"]["gpus_per_process"].as_u64();
    cell.latency.as_ref().map(|latency| latency.gpus.into()).or_else(planned)
}

/// The pairs in the order of the new run, followed by those that only the old run has.
pub fn pairs<'a>(old: &'a Results, new: &'a Results) -> Vec<Pair<'a>> {
    let ignores_names = has_one_stack(old) && has_one_stack(new);
    let (mut pairs, mut indices) = (Vec::new(), HashMap::new());
    for (results, is_new) in [(new, true), (old, false)] {
        for cell in results.subjects() {
            let gpus = bench_gpus(cell);
            let key = (&cell.case, gpus, (!ignores_names).then(|| cell.stack()));
            let index = *indices.entry(key).or_insert_with(|| {
                pairs.push(Pair {
                    case: &cell.case,
                    stack: cell.stack(),
                    gpus,
                    old: vec![],
                    new: vec![],
                });
                pairs.len() - 1
            });
            let pair = &mut pairs[index];
            if is_new { pair.new.push(cell) } else { pair.old.push(cell) }
        }
    }
    pairs
}
