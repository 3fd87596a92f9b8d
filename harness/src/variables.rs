//! The environment variables that bear on a result.

use std::{collections::BTreeMap, env};

use crate::secrets;

pub type Environment = BTreeMap<String, String>;

/// Names the folder for the unpacked libraries. Where that is changes no result.
pub const WORKSPACE: &str = "STREAMGATE_TMPDIR";

/// The inherited variables that can change what a GPU stack does. No other is saved.
const RELEVANT: [&str; 13] = [
    "NCCL_",
    "RCCL_",
    "HIP_",
    "HSA_",
    "ROC",
    "AMD_",
    "DEBUG_HIP_",
    "DEBUG_CLR_",
    "GPU_",
    "CUDA_",
    "LD_",
    "STREAMGATE_",
    "GLIBC_",
];

pub fn is_relevant(name: &str) -> bool {
    RELEVANT.iter().any(|start| name.starts_with(start))
}

/// Each variable that differs, and a clause that says how.
pub fn differences<'a>(
    then: &'a Environment,
    now: &'a Environment,
) -> impl Iterator<Item = (&'a str, String)> {
    let names = then.keys().chain(now.keys().filter(|name| !then.contains_key(*name)));
    names.filter(move |&name| then.get(name) != now.get(name)).map(move |name| {
        let [then, now] = [then, now].map(|all| all.get(name).map_or("unset", String::as_str));
        (name.as_str(), format!("{name} was {then}, and is now {now}"))
    })
}

/// Whether a scheduler sets it, to say which GPUs were granted.
pub fn is_grant(name: &str) -> bool {
    name.contains("VISIBLE_DEVICES") || name == "GPU_DEVICE_ORDINAL"
}

/// As they may be saved.
pub fn redacted(all: &Environment) -> Environment {
    all.iter().map(|(name, text)| (name.clone(), secrets::value(name, text))).collect()
}

pub fn inherited() -> Environment {
    let all = env::vars_os().map(|(name, text)| {
        (name.to_string_lossy().into_owned(), text.to_string_lossy().into_owned())
    });
    redacted(&all.filter(|(name, _)| is_relevant(name) && name != WORKSPACE).collect())
}

/// What the user's own `LD_PRELOAD` holds, if anything.
pub fn inherited_preload() -> Option<String> {
    inherited().remove("LD_PRELOAD").filter(|list| !list.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_switches_that_move_streams_between_queues_are_saved() {
        let names = ["GPU_MAX_HW_QUEUES", "DEBUG_HIP_DYNAMIC_QUEUES", "DEBUG_CLR_MAX_BATCH_SIZE"];
        assert!(names.into_iter().all(is_relevant) && !is_relevant("DEBUG_MY_APP"));
    }
}
