//! The archive that `validate` leaves, from which someone elsewhere can see what a machine did.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};

use super::driver::{NUMA_BALANCING, PARAMETERS, TOPOLOGY};
use crate::variables;

const NAME: &str = "streamgate-evidence";

/// A description of the kernel, the driver and the GPUs, from their files in `/proc` and `/sys`.
fn machine() -> String {
    let patterns = [
        "etc/os-release",
        "proc/version",
        NUMA_BALANCING,
        "proc/self/limits",
        "proc/driver/nvidia/version",
        "sys/module/amdgpu/version",
        &format!("{PARAMETERS}/*"),
        &format!("{TOPOLOGY}/*/properties"),
    ]
    .map(|pattern| format!("/{pattern}"));
    let files =
        patterns.iter().flat_map(|pattern| glob::glob(pattern).into_iter().flatten().flatten());
    let mut text = format!("streamgate {}\n", env!("CARGO_PKG_VERSION"));
    text.extend(variables::inherited().iter().map(|(name, value)| format!("{name}={value}\n")));
    text.extend(files.map(|path| {
        let contents = fs::read_to_string(&path).unwrap_or_else(|error| format!("({error})"));
        format!("\n== {}\n{}\n", path.display(), contents.trim_end())
    }));
    text
}

/// Adds a description of the machine to `folder`, and then an archive of all that it holds.
pub fn write(folder: &Path) -> io::Result<PathBuf> {
    fs::write(folder.join("machine.txt"), machine())?;
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let path = folder.join(format!("{NAME}.tar.gz"));
    let pack = || {
        let mut archive =
            tar::Builder::new(GzEncoder::new(File::create(&path)?, Compression::default()));
        for entry in entries.iter().filter(|entry| entry.file_name() != "lost+found") {
            let name = Path::new(NAME).join(entry.file_name());
            if entry.file_type()?.is_dir() {
                archive.append_dir_all(name, entry.path())?;
            } else {
                archive.append_path_with_name(entry.path(), name)?;
            }
        }
        archive.into_inner()?.finish()
    };
    pack().inspect_err(|_| _ = fs::remove_file(&path))?;
    Ok(path)
}
