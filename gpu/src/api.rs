//! The two GPU programming interfaces, HIP and the CUDA driver API, and how their libraries load.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Result, loader};

/// The C interface that a runtime has. What stands behind it is not this layer's concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// libamdhip64.
    Hip,
    /// libcuda.
    Cuda,
}

impl Api {
    /// The functions whose binding shows which runtime a process really uses.
    pub fn key_symbols(self) -> &'static [&'static str] {
        match self {
            Self::Hip => {
                &["hipInit", "hipStreamDestroy", "hipEventRecord", "hipModuleLaunchKernel"]
            }
            Self::Cuda => &["cuInit", "cuStreamDestroy_v2", "cuEventRecord", "cuLaunchKernel"],
        }
    }

    /// Whether a launch can carry an event that completes with the kernel.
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

    /// Brings the runtime into the process, unless it is there already. Starts nothing.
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
