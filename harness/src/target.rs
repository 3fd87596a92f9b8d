//! What kind of machine the cases run on.

use std::{fmt, path::Path};

use clap::ValueEnum;

/// The AMD GPUs that the kernels are built for.
pub const CHIPS: [&str; 3] = ["gfx90a", "gfx942", "gfx950"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Target {
    /// rocm, then cuda, then sim
    Auto,
    /// HIP and RCCL on AMD GPUs
    Rocm,
    /// The CUDA driver and NCCL on NVIDIA GPUs
    Cuda,
    /// AMD's real HIP and RCCL on a stand-in for the kernel driver; needs a ROCm tree, but no GPU
    Virtual,
    /// The simulator, which needs no GPU
    Sim,
}

impl Target {
    /// The files that show a GPU of this kind. The driver's own count too, so that a container that
    /// was not given the device gets no verdict, and not a simulated pass.
    fn signs(self) -> &'static [&'static str] {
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
        self.signs().is_empty() || self.signs().iter().any(|sign| root.join(sign).exists())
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
        f.write_str(self.to_possible_value().expect("no target is hidden").get_name())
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
