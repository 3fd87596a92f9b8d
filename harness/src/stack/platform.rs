//! A runtime in one environment, and what a probe found when it started there.

use streamgate_reports::Evidence;
use streamgate_workloads::identity::Loaded;

use super::{Library, Runtime};
use crate::variables::Environment;

pub struct Platform<'a> {
    pub runtime: &'a Runtime,
    pub env: &'a Environment,
    /// What the probe loaded, as far as it got. Every rank must load the same runtime.
    pub loaded: Loaded,
    pub evidence: Option<Evidence>,
    /// Why nothing can run here.
    pub problem: Option<String>,
}

impl Platform<'_> {
    pub fn device_count(&self) -> u32 {
        self.loaded.devices.len() as u32
    }

    pub fn is_hardware(&self) -> bool {
        self.evidence == Some(Evidence::Hardware)
    }

    /// Why `library` cannot run here, if it is a reference variant that the runtime cannot express.
    pub fn cannot_express(&self, library: &Library) -> Option<String> {
        let api = self.runtime.api();
        let properties = streamgate_ordering::Runtime {
            stop_events: api.has_stop_events(),
            destroy_blocks: api.destroy_blocks(),
        };
        library.variant?.check(properties).err().map(|reason| format!("on {api}, {reason}"))
    }
}
