//! The name and the GPU driver of the machine that this process runs on.

use std::{fs, path::Path};

use streamgate_reports::Host;

use crate::target::Target;

fn read(root: &Path, file: &str) -> Option<String> {
    Some(fs::read_to_string(root.join(file)).ok()?.trim().into())
}

/// This machine, with nothing but its name.
pub fn this_host() -> Host {
    let name = read("/".as_ref(), "proc/sys/kernel/hostname").unwrap_or("unknown".into());
    Host { name, ..Host::default() }
}

/// The target's kernel driver on the machine whose file system starts at `root`.
pub fn driver(target: Target, root: &Path) -> Option<String> {
    Some(match target {
        Target::Auto | Target::Sim => "simulated".into(),
        Target::Virtual => "virtual".into(),
        // Only AMD's DKMS module has a version. For the kernel's own, rocm-smi also gives the kernel's release.
        Target::Rocm => match read(root, "sys/module/amdgpu/version") {
            Some(version) => format!("amdgpu {version}"),
            None if root.join("sys/module/amdgpu").exists() => {
                format!("amdgpu of Linux {}", read(root, "proc/sys/kernel/osrelease")?)
            }
            None => return None,
        },
        // The words before the version differ between NVIDIA's open and closed modules.
        Target::Cuda => {
            let text = read(root, "proc/driver/nvidia/version")?;
            let is_version = |word: &&str| {
                word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok())
            };
            format!("nvidia {}", text.lines().next()?.split_whitespace().find(is_version)?)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_drivers_version_is_read_from_its_own_file() {
        let (nvidia, kernel) =
            ("proc/driver/nvidia/version", ("proc/sys/kernel/osrelease", "6.8.0-52\n"));
        let open =
            "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.82.07  Release Build\n";
        let closed = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.120  Fri Sep 13\nGCC version: 11.4.0\n";
        for (target, file, expected) in [
            (Target::Rocm, ("sys/module/amdgpu/version", "6.12.12\n"), Some("amdgpu 6.12.12")),
            (Target::Rocm, ("sys/module/amdgpu/refcnt", "1\n"), Some("amdgpu of Linux 6.8.0-52")),
            (Target::Rocm, (nvidia, open), None),
            (Target::Cuda, (nvidia, open), Some("nvidia 580.82.07")),
            (Target::Cuda, (nvidia, closed), Some("nvidia 550.120")),
            (Target::Cuda, kernel, None),
            (Target::Sim, (nvidia, open), Some("simulated")),
        ] {
            let root = tempfile::tempdir().unwrap();
            for (name, text) in [file, kernel] {
                fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
                fs::write(root.path().join(name), text).unwrap();
            }
            assert_eq!(driver(target, root.path()).as_deref(), expected);
        }
    }
}
