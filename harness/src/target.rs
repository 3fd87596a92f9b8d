//! What kind of machine the cases run on.

use std::{fmt, path::Path};

use serde::{Deserialize, Serialize};

/// The AMD GPUs that the kernels are built for.
pub const CHIPS: [&str; 3] = ["gfx90a", "gfx942", "gfx950"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// The first of `Rocm`, `Cuda` and `Sim` that this machine has.
    #[default]
    Auto,
    Rocm,
    Cuda,
    /// AMD's real libraries on our stand-in for the kernel driver.
    Virtual,
    Sim,
}

impl Target {
    /// The files that show a GPU of this kind. The driver's files count as well as the device node,
    /// so that a container that was not given the device gets no verdict, and not a simulated pass.
    fn driver_files(self) -> &'static [&'static str] {
        match self {
            Self::Rocm => &["dev/kfd", "sys/class/kfd"],
            Self::Cuda => &["dev/nvidiactl", "proc/driver/nvidia/version"],
            Self::Auto | Self::Virtual | Self::Sim => &[],
        }
    }

    pub fn is_present(self) -> bool {
        self.is_present_under(Path::new("/"))
    }

    fn is_present_under(self, root: &Path) -> bool {
        self.driver_files().is_empty()
            || self.driver_files().iter().any(|file| root.join(file).exists())
    }

    /// What `auto` means on the machine whose file system starts at `root`.
    pub fn detect(root: &Path) -> Self {
        [Self::Rocm, Self::Cuda]
            .into_iter()
            .find(|target| target.is_present_under(root))
            .unwrap_or(Self::Sim)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn auto_prefers_rocm_then_cuda_even_when_only_the_driver_shows() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(Target::detect(root.path()), Target::Sim);
        for (sign, target) in [("dev/nvidiactl", Target::Cuda), ("sys/class/kfd", Target::Rocm)] {
            fs::create_dir_all(root.path().join(sign)).unwrap();
            assert_eq!(Target::detect(root.path()), target);
        }
    }
}
