//! The table of how long each case took on each stack.

use super::{
    headings::stack_names,
    table::{Table, Text, distinct},
};
use crate::{Cell, Results};

pub fn seconds(results: &Results) -> Option<Table> {
    let (stacks, _) = stack_names(results);
    let row = |case: &String| {
        let total = |is_counted: &dyn Fn(&Cell) -> bool| {
            let cells = results.cells.iter().filter(|cell| cell.case == *case && is_counted(cell));
            let total = cells.map(|cell| cell.seconds).reduce(|sum, more| sum + more);
            Text::from(total.map_or("-".into(), |seconds| format!("{seconds:.1}")))
        };
        let on_stacks =
            stacks.iter().map(|(stack, _)| total(&|cell| !cell.control && cell.stack() == *stack));
        [case.into()].into_iter().chain(on_stacks).chain([total(&|cell| cell.control)]).collect()
    };
    let names = stacks.iter().map(|(_, name)| name.as_str());
    (!stacks.is_empty()).then(|| Table {
        title: "Seconds".into(),
        header: ["case"].into_iter().chain(names).chain(["control"]).map(Into::into).collect(),
        rows: distinct(results.subjects().map(|cell| &cell.case)).into_iter().map(row).collect(),
        footnote: (results.cells.iter().any(|cell| cell.repeat > 0))
            .then(|| "Each is the sum over all repeats.".into()),
    })
}
