//! The two GPU programming interfaces, HIP and the CUDA driver API, and how their libraries load.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Result, loader};

/// The C interface that a runtime exports. The library behind it may be real or simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// HIP, from libamdhip64.
    Hip,
    /// The CUDA driver API, from libcuda.
    Cuda,
}

impl Api {
    /// The functions that are traced to their file, to show which runtime a process really uses.
    pub fn key_symbols(self) -> &'static [&'static str] {
        match self {
            Self::Hip => {
                &["hipInit", "hipStreamDestroy", "hipEventRecord", "hipModuleLaunchKernel"]
            }
            Self::Cuda => &["cuInit", "cuStreamDestroy_v2", "cuEventRecord", "cuLaunchKernel"],
        }
    }

    /// Whether a launch can carry a stop event, which completes when the kernel does.
    pub fn has_stop_events(self) -> bool {
        self == Self::Hip
    }

    /// Whether destroying a stream is meant to wait for its work.
    pub fn destroy_blocks(self) -> bool {
        self == Self::Hip
    }

    fn sonames(self) -> &'static [&'static str] {
        match self {
            Self::Hip => &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"],
            Self::Cuda => &["libcuda.so.1"],
        }
    }

    pub(crate) fn is_mapped(self) -> bool {
        loader::bound_file(self.key_symbols()[0]).is_some()
            || self.sonames().iter().any(|soname| loader::promote(soname))
    }

    /// Loads the runtime's library, unless it is loaded already. The runtime is not initialised.
    pub fn load(self) -> Result<()> {
        if self.is_mapped() {
            return Ok(());
        }
        let [newest, older @ ..] = self.sonames() else { unreachable!("every API has a soname") };
        loader::load(newest).or_else(|error| {
            if older.iter().any(|soname| loader::load(soname).is_ok()) {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hip => "HIP",
            Self::Cuda => "CUDA",
        })
    }
}
