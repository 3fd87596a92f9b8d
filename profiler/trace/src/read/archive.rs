//! Hands out the files in a zip or tar archive one after another, without extracting them.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use zip::ZipArchive;

use super::{
    compression::{Guarded, Progress},
    input::Input,
    pipe::{Outlet, pipe},
};

#[derive(Clone, Copy)]
pub enum Archive {
    Zip,
    Tar,
}

/// Takes a file's path in the archive, and its content.
type Visit<'a> = &'a mut dyn FnMut(PathBuf, &mut dyn Read);

impl Archive {
    pub fn of(head: &[u8]) -> Option<Self> {
        match (head, head.get(257..263)) {
            ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => Some(Self::Zip),
            (_, Some(b"ustar\0" | b"ustar ")) if head[..257].contains(&0) => Some(Self::Tar),
            _ => None,
        }
    }

    /// Calls `each` with every file that is not hidden. `plain` is the archive's path, if it is an
    /// ordinary file with just this content.
    pub fn for_each_file(
        self,
        input: Input,
        plain: Option<&Path>,
        mut each: impl FnMut(PathBuf, Outlet),
    ) -> io::Result<()> {
        let (sender, files) = mpsc::sync_channel(0);
        let walk = move || {
            let mut visit = |path: PathBuf, content: &mut dyn Read| {
                let path: PathBuf =
                    path.iter().filter(|&part| part != "." && part != "/").collect();
                let (inlet, outlet) = pipe();
                let is_hidden =
                    path.iter().any(|part| part != ".." && part.as_encoded_bytes()[0] == b'.');
                if !is_hidden && sender.send((path, outlet)).is_ok() {
                    inlet.send_all(content);
                }
            };
            match self {
                Self::Zip => walk_zip(input, plain, &mut visit),
                Self::Tar => walk_tar(input, &mut visit),
            }
        };
        let outcome = thread::scope(|scope| {
            let walker = thread::Builder::new().name("archive".into()).spawn_scoped(scope, walk)?;
            files.into_iter().for_each(|(path, content)| each(path, content));
            walker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let name = if let Self::Zip = self { "zip" } else { "tar" };
        outcome.map_err(|error| {
            io::Error::other(format!("the {name} archive cannot be read to its end: {error}"))
        })
    }
}

fn walk_zip(mut input: Input, plain: Option<&Path>, visit: Visit<'_>) -> io::Result<()> {
    // A zip archive's table of contents is at its end.
    let mut file = plain.map_or_else(tempfile::tempfile, File::open)?;
    if plain.is_none() {
        io::copy(&mut input, &mut file)?;
        file.rewind()?;
    }
    let mut archive = ZipArchive::new(BufReader::new(file))?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        if entry.is_file() {
            // Some Windows tools separate folders by backslashes.
            let (path, size) = (entry.name()?.replace('\\', "/"), Progress::default());
            size.bytes.set(entry.compressed_size());
            visit(path.into(), &mut Guarded::new("zip", entry, &size));
        }
    }
    Ok(())
}

fn walk_tar(input: Input, visit: Visit<'_>) -> io::Result<()> {
    let mut archive = tar::Archive::new(input);
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() || entry.header().entry_type().is_gnu_sparse() {
            visit(entry.path()?.into(), &mut entry);
        }
    }
    // A whole archive ends with two empty blocks, of which the library has read one. The checksum
    // of compressed data comes after them.
    match io::copy(&mut archive.into_inner(), &mut io::sink())? {
        0 => Err(io::Error::other("it is cut off")),
        _ => Ok(()),
    }
}
