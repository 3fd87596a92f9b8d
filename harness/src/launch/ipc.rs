//! Passes values between our own processes as JSON files, also from one node to another.

use std::{fs, io, io::Write, path::Path};

use serde::{Serialize, de::DeserializeOwned};
use streamgate_reports::write_atomically;

/// Writes the file atomically, so that a reader never sees a part of it.
pub fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_atomically(path, |file| file.write_all(&serde_json::to_vec(value)?))
}

pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    // Opening the folder makes NFS look again for a file that it has found missing.
    path.parent().map(fs::read_dir).transpose()?;
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
