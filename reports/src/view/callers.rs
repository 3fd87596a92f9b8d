//! The sanitizer's tables: which files called the runtime, and how each collective library orders
//! its launches.

use super::table::{Table, Text, distinct};
use crate::{
    Results,
    sanitized::{Caller, Ordering},
};

pub fn callers(libraries: &[Caller]) -> Table {
    let row = |caller: &Caller| {
        let counts = [caller.launches, caller.records, caller.waits, caller.other_calls];
        counts
            .map(|count| Text::from(count.to_string()))
            .into_iter()
            .chain([caller.library.as_str().into()])
            .collect()
    };
    let orderings: Vec<_> = libraries
        .iter()
        .filter_map(|caller| Some(format!("{} {}.", caller.library, caller.ordering.as_ref()?)))
        .collect();
    Table {
        title: "Calls by the file that made them".into(),
        header: ["launches", "records", "waits", "others", "file"].map(Into::into).into(),
        rows: libraries.iter().map(row).collect(),
        footnote: (!orderings.is_empty()).then(|| orderings.join("\n")),
    }
}

/// A table of the ordering variants that each stack resembles. Each cell rules some variants out,
/// so only those that fit all the stack's cells are listed.
pub fn orderings(results: &Results) -> Option<Table> {
    let seen = || {
        results.subjects().flat_map(|cell| {
            let callers = cell.sanitizer.iter().flat_map(|sanitized| &sanitized.libraries);
            callers
                .filter_map(move |caller| Some((cell.stack(), caller, caller.ordering.as_ref()?)))
        })
    };
    let row = |stack: String| {
        let all = || seen().filter(|(other, ..)| *other == stack);
        let (.., narrowest) = all().min_by_key(|(.., ordering)| ordering.resembles.len())?;
        let fits_every_cell =
            |variant: &&String| all().all(|(.., ordering)| ordering.resembles.contains(variant));
        let ordering = Ordering {
            resembles: narrowest.resembles.iter().filter(fits_every_cell).cloned().collect(),
            because: narrowest.because.clone(),
        };
        let sum = |count: fn(&Caller) -> u64| {
            all().map(|(_, caller, _)| count(caller)).sum::<u64>().to_string().into()
        };
        Some(vec![
            stack.as_str().into(),
            sum(|caller| caller.launches),
            sum(|caller| caller.records),
            sum(|caller| caller.waits),
            ordering.to_string().into(),
        ])
    };
    let rows: Vec<_> =
        distinct(seen().map(|(stack, ..)| stack)).into_iter().filter_map(row).collect();
    (!rows.is_empty()).then(|| Table {
        title: "How each library orders its launches, by the calls that it made".into(),
        header: ["stack", "launches", "records", "waits", "ordering"].map(Into::into).into(),
        rows,
        footnote: None,
    })
}
