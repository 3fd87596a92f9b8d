//! A runtime in one environment, and what a probe found when it started there.

use streamgate_reports::Evidence;
use streamgate_workloads::identity::Loaded;

use super::{library::Library, runtime::Runtime};
use crate::variables::Environment;

pub struct Platform<'a> {
    pub runtime: &'a Runtime,
    pub env: &'a Environment,
    /// What the probe loaded, as far as it got. Every rank must load the same runtime.
    pub loaded: Loaded,
    pub evidence: Option<Evidence>,
    /// Why nothing can run on this platform, if the probe failed.
    pub problem: Option<String>,
}

/// A platform with one collective library.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub platform: &'a Platform<'a>,
    pub library: &'a Library,
}

impl Platform<'_> {
    pub fn device_count(&self) -> u32 {
        self.loaded.devices.len() as u32
    }

    pub fn is_hardware(&self) -> bool {
        self.evidence == Some(Evidence::Hardware)
    }

    /// Why `library` cannot run here, if it is a reference variant that needs a feature which the runtime lacks.
    pub fn unsupported_variant(&self, library: &Library) -> Option<String> {
        let api = self.runtime.api();
        let properties = streamgate_ordering::Runtime {
            stop_events: api.has_stop_events(),
            destroy_blocks: api.destroy_blocks(),
        };
        library.variant?.check(properties).err().map(|reason| format!("on {api}, {reason}"))
    }
}
