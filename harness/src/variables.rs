//! The environment variables that can change a result.

use std::{collections::BTreeMap, env};

use crate::secrets;

pub type Environment = BTreeMap<String, String>;

/// The variable that names the folder for the unpacked libraries. It changes no result.
pub const WORKSPACE: &str = "STREAMGATE_TMPDIR";

/// Prefixes of the inherited variables that can change what a GPU stack does. No other is saved.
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

/// Lists each variable that differs, with a clause that says how.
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

/// Whether a scheduler sets the variable, to say which GPUs a job may use.
pub fn selects_gpus(name: &str) -> bool {
    name.contains("VISIBLE_DEVICES") || name == "GPU_DEVICE_ORDINAL"
}

/// The variables as they may be shown.
pub fn redacted(all: &Environment) -> Environment {
    all.iter().map(|(name, text)| (name.clone(), secrets::redact_distinctly(name, text))).collect()
}

/// The relevant variables of this process, as they may be shown.
pub fn inherited() -> Environment {
    let all = env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    all.filter(|(name, _)| is_relevant(name) && name != WORKSPACE)
        .map(|(name, value)| (name.clone(), secrets::redact_value(&name, &value.to_string_lossy())))
        .collect()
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
