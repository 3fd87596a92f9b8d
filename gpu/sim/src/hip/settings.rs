//! The simulator's settings, which come from the environment.

use std::{env, sync::LazyLock};

const DEFAULT_DEVICES: u32 = 8;

/// The number in the environment variable `name`, or `default` if it holds none.
pub fn setting(name: &str, default: u32) -> u32 {
    env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(default)
}

pub fn device_count() -> u32 {
    static COUNT: LazyLock<u32> =
        LazyLock::new(|| setting("STREAMGATE_SIM_DEVICES", DEFAULT_DEVICES).min(64));
    *COUNT
}
