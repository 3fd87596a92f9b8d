//! Checks which AMD GPUs the `*_VISIBLE_DEVICES` variables leave visible.
//!
//! The HSA runtime applies ROCR's first. HIP then applies its own, or CUDA's if its own is unset, to
//! the GPUs that are left, numbered from 0 again. Each list silently ends at its first bad entry.

use std::collections::HashSet;

use streamgate_reports::counted;

use super::finding::Finding;

const SUBJECT: &str = "visibility";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const CUDA: &str = "CUDA_VISIBLE_DEVICES";

/// Returns how many GPUs `list` names before the first bad entry, and that entry. A UUID is assumed
/// to be valid. HIP skips a GPU that is named again, and the HSA runtime stops at it.
fn read(list: &str, gpus: usize, stops_at_repeat: bool) -> (usize, Option<&str>) {
    let mut named = HashSet::new();
    let bad = list.split(',').find(|entry| {
        let exists =
            entry.starts_with("GPU-") || entry.parse().is_ok_and(|index: usize| index < gpus);
        !exists || !named.insert(*entry) && stops_at_repeat
    });
    (named.len(), bad)
}

/// `gpus` is how many there are with none of the variables set.
pub fn check(gpus: usize, variable: impl Fn(&str) -> Option<String>) -> Finding {
    let set = |name: &'static str| variable(name).map(|list| (name, list));
    let (mut left, mut said) = (gpus, Vec::new());
    for (name, list) in [set(ROCR), set(HIP).or_else(|| set(CUDA))].into_iter().flatten() {
        // Only the HSA runtime allows spaces.
        let tidy = if name == ROCR { list.replace(' ', "") } else { list.clone() };
        let (good, bad) = read(&tidy, left, name == ROCR);
        said.push(format!("{name}={list} leaves {good} of {}", counted(left, "GPU")));
        if tidy.is_empty() {
            return Finding::new(SUBJECT, Err(format!("{name} is empty, and so hides every GPU")));
        }
        if let Some(bad) = bad.filter(|bad| good == 0 || !bad.is_empty()) {
            let hint = if said.len() > 1 {
                format!(
                    "; it counts from 0 among those that {ROCR} leaves, so set only one of the two"
                )
            } else {
                String::new()
            };
            let text = format!(
                "{}: `{bad}` names no further one, and ends the list{hint}",
                said.join(", and then ")
            );
            return if good == 0 {
                Finding::new(SUBJECT, Err(text))
            } else {
                Finding::warning(SUBJECT, text)
            };
        }
        left = good;
    }
    let text =
        if said.is_empty() { "no variable hides a GPU".into() } else { said.join(", and then ") };
    match (variable(HIP), variable(CUDA)) {
        (Some(hip), Some(cuda)) if hip != cuda => {
            Finding::warning(SUBJECT, format!("{text}; {CUDA}={cuda} differs, and HIP ignores it"))
        }
        _ => Finding::new(SUBJECT, Ok(text)),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::finding::Level, *};

    #[test]
    fn the_lists_apply_one_after_the_other() {
        for (set, level, words) in [
            (&[][..], Level::Ok, "no variable"),
            (&[(ROCR, "2, 3"), (CUDA, "0,1")], Level::Ok, "leaves 2 of 2"),
            (&[(ROCR, "GPU-1234")], Level::Ok, "leaves 1 of 4"),
            (&[(ROCR, "2,3"), (HIP, "2,3")], Level::Problem, "set only one of the two"),
            (&[(ROCR, "")], Level::Problem, "is empty"),
            (&[(ROCR, "3,3,1")], Level::Warning, "leaves 1 of 4"),
            (&[(HIP, "3,3,1")], Level::Ok, "leaves 2 of 4"),
            (&[(CUDA, "-1")], Level::Problem, "`-1` names no further one"),
            (&[(HIP, "0, 1")], Level::Warning, "leaves 1 of 4"),
            (&[(HIP, "0"), (CUDA, "1")], Level::Warning, "HIP ignores it"),
        ] {
            let found = check(4, |name| {
                set.iter().find(|(one, _)| *one == name).map(|(_, list)| (*list).into())
            });
            assert!(found.level == level && found.text.contains(words), "{found}");
        }
    }
}
