//! Values that pass between our own processes as files, also from one node to another.

use std::{fs, io, path::Path};

use serde::{Serialize, de::DeserializeOwned};

/// The file appears whole or not at all.
pub fn post(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_added_extension("draft");
    fs::write(&draft, serde_json::to_vec(value)?)?;
    fs::rename(draft, path)
}

pub fn fetch<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    // Opening the folder makes NFS look again for a file that it has found missing.
    path.parent().map(fs::read_dir).transpose()?;
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
