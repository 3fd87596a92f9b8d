//! The definition of every case, and which of them a command asks for.
//!
//! To add a built-in case, write a file with a function `cases`, and name the file below.

pub mod bench;
pub mod command;
pub mod random;
mod select;

pub use select::{scenario_file, select, select_for};

use crate::{
    cell::{Case, Work},
    launch::RankCode,
    options::RunOptions,
};

macro_rules! register {
    ($($file:ident,)*) => {
        $(mod $file;)*

        /// Every built-in case, in the order in which they run.
        pub fn built_in(options: &RunOptions) -> Vec<Case> {
            [$($file::cases(options)),*].into_iter().flatten().collect()
        }
    };
}

register! {
    ddp,
    fsdp,
    scenarios,
    paths,
    launch_cost,
    stream_rows,
    shared_queue,
    backend_parity,
    torch,
    runtime,
}

/// The GPU code of the built-in case with this name, if the case brings its own.
pub fn rank_code(name: &str) -> Option<RankCode> {
    built_in(&RunOptions::default()).into_iter().find_map(|case| match case.work {
        Work::Code { code, .. } if case.name == name => Some(code),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use super::*;

    #[test]
    fn every_file_of_cases_is_registered_and_every_name_is_unique() {
        let (folder, own_text) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/src/cases"), include_str!("mod.rs"));
        for entry in fs::read_dir(folder).unwrap() {
            let name = entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
            let forms = [format!("\n    {name},\n"), format!("mod {name};")];
            let is_registered = forms.iter().any(|form| own_text.contains(form));
            assert!(is_registered || name == "mod", "cases/{name}.rs is not registered");
        }
        let all = built_in(&RunOptions::default());
        assert_eq!(all.iter().map(|case| &case.name).collect::<BTreeSet<_>>().len(), all.len());
    }

    #[test]
    fn a_filter_selects_in_the_cases_order_and_only_a_whole_name_is_required() {
        let selected = |filters: &[&str], exact| {
            let (options, filters) =
                (RunOptions::default(), Vec::from_iter(filters.iter().map(|&text| text.into())));
            let all = select(built_in(&options), &filters, exact, &options).unwrap();
            Vec::from_iter(all.iter().map(|one| format!("{} {}", one.case.name, one.required)))
        };
        assert_eq!(
            selected(&["htod", "ddp"], false),
            ["ddp true", "htod-copies false", "torch-ddp false"]
        );
        assert_eq!(selected(&["htod", "ddp"], true), ["ddp true", "htod-copies false"]);
    }
}
