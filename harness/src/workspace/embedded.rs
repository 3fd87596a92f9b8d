//! The shared libraries inside this binary.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

const LIBRARIES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The bytes that all libraries take together.
pub fn total_bytes() -> u64 {
    LIBRARIES.iter().map(|(_, bytes)| bytes.len() as u64).sum()
}

/// Writes each library whose path starts with `prefix` under `root`, and returns their paths.
/// Whatever the umask is, no other user can write to them.
pub fn unpack(root: &Path, prefix: &str) -> io::Result<Vec<PathBuf>> {
    let write = |&(name, bytes): &(&str, &[u8])| {
        let path = root.join(name);
        DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap_or(root))?;
        let mut file = File::options().write(true).create_new(true).mode(0o644).open(&path)?;
        file.write_all(bytes).map(|()| path)
    };
    LIBRARIES.iter().filter(|(name, _)| name.starts_with(prefix)).map(write).collect()
}
