//! Pairs the cells of two runs by case and stack.

use std::collections::{HashMap, HashSet};

use crate::{Cell, Results};

/// The name that a cell gives to a part of its stack that PyTorch brought.
const PYTORCH: &str = "pytorch";

/// One case on one stack, with its repeats in each run. Controls are left out.
pub struct Pair<'a> {
    pub case: &'a str,
    /// The stack's name in the new run, or in the old run if the new one lacks the case.
    pub stack: String,
    pub old: Vec<&'a Cell>,
    pub new: Vec<&'a Cell>,
}

/// Whether the run has one stack. A PyTorch case names that stack in its own way.
fn has_one_stack(results: &Results) -> bool {
    let mut stack_of_case = HashMap::new();
    let own = results.subjects().filter(|cell| cell.rccl != PYTORCH && cell.runtime != PYTORCH);
    own.map(Cell::stack).collect::<HashSet<_>>().len() <= 1
        && (results.subjects()).all(|cell| {
            *stack_of_case.entry(&cell.case).or_insert_with(|| cell.stack()) == cell.stack()
        })
}

/// The pairs in the order of the new run, followed by those that only the old run has.
pub fn pairs<'a>(old: &'a Results, new: &'a Results) -> Vec<Pair<'a>> {
    let ignores_names = has_one_stack(old) && has_one_stack(new);
    let (mut pairs, mut indices) = (Vec::new(), HashMap::new());
    for (results, is_new) in [(new, true), (old, false)] {
        for cell in results.subjects() {
            let key = (&cell.case, (!ignores_names).then(|| cell.stack()));
            let index = *indices.entry(key).or_insert_with(|| {
                pairs.push(Pair {
                    case: &cell.case,
                    stack: cell.stack(),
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
