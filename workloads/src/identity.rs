//! Finds out which libraries a process really uses.
//!
//! Neither a library's reported version nor the memory map proves which library is in use, because
//! two copies can be mapped while calls go to one. So each key symbol is traced to its file, and
//! that file is hashed.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use streamgate_gpu::loader;

/// The file name prefixes of the libraries to list.
const GPU_LIBRARIES: &[&str] = &[
    "libamdhip64",
    "libhsa-runtime64",
    "librccl",
    "librocprofiler",
    "libroctracer",
    "libcuda",
    "libnccl",
    "libcupti",
    "libstreamgate",
];
/// The device nodes through which a runtime reaches a real GPU.
const GPU_NODES: &[&str] = &["/dev/kfd", "/dev/nvidiactl", "/dev/dxg"];

/// One process's report of the libraries and devices that it uses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Loaded {
    /// Where the runtime's key symbols are bound. More than one file means a mixed stack.
    pub runtime: Vec<Binding>,
    /// Where the collective library's key symbols are bound.
    pub collectives: Vec<Binding>,
    /// The version that the runtime reports, once it has started.
    pub runtime_version: Option<String>,
    /// The version that the collective library reports.
    pub collectives_version: Option<String>,
    /// Why the runtime's own collective library would not load, though it is installed.
    pub collectives_error: Option<String>,
    /// The visible devices' names.
    pub devices: Vec<String>,
    /// Every GPU library in the memory map.
    pub mapped: BTreeSet<PathBuf>,
    /// Whether the process has a GPU driver's device node open.
    pub gpu_node_open: bool,
}

/// A file, and the symbols that are bound to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Binding {
    pub path: PathBuf,
    pub sha256: String,
    pub symbols: Vec<String>,
}

/// A text's SHA-256 in hexadecimal.
pub fn fingerprint(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// A file's SHA-256 in hexadecimal.
pub fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut block) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&block[..length]),
        }
    }
}

/// A library's SHA-256. The processes of one command hash a large library only once between them.
fn library_sha256(path: &Path) -> io::Result<String> {
    /// A file that has changed more recently could change again without getting a new time.
    const SETTLED_SECONDS: i64 = 3;
    const LARGE_BYTES: u64 = 256 << 10;
    let status = fs::metadata(path)?;
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    match env::var_os("STREAMGATE_SHARED_FOLDER") {
        Some(folder) if status.len() >= LARGE_BYTES && status.ctime() + SETTLED_SECONDS <= now => {
            saved_sha256(path, folder.as_ref())
        }
        _ => sha256(path),
    }
}

/// A file's SHA-256, which is saved in `folder` under the file's inode and the time of its last
/// change. No program can set that time, so a changed file is always hashed again.
fn saved_sha256(path: &Path, folder: &Path) -> io::Result<String> {
    let status = fs::metadata(path)?;
    let key = (path, status.dev(), status.ino(), status.len(), status.ctime(), status.ctime_nsec());
    let name = folder.join(format!("sha256-{}", fingerprint(&format!("{key:?}"))));
    let opened = File::options().read(true).append(true).create(true).open(name);
    let Ok(mut saved) = opened.and_then(|file| file.lock().map(|()| file)) else {
        return sha256(path);
    };
    match io::read_to_string(&saved) {
        Ok(hash) if hash.len() == 2 * Sha256::output_size() => Ok(hash),
        _ => sha256(path).inspect(|hash| drop(saved.write_all(hash.as_bytes()))),
    }
}

pub(crate) fn bindings(symbols: &[&str]) -> io::Result<Vec<Binding>> {
    let mut bindings: Vec<Binding> = Vec::new();
    for &symbol in symbols {
        let Some(path) = loader::bound_file(symbol) else { continue };
        let path = path.canonicalize()?;
        match bindings.iter_mut().find(|binding| binding.path == path) {
            Some(binding) => binding.symbols.push(symbol.into()),
            None => bindings.push(Binding {
                sha256: library_sha256(&path)?,
                path,
                symbols: vec![symbol.into()],
            }),
        }
    }
    Ok(bindings)
}

impl Loaded {
    /// Updates the fields that can change while a process runs.
    pub(crate) fn refresh(&mut self) -> io::Result<()> {
        self.mapped = gpu_libraries(&String::from_utf8_lossy(&fs::read("/proc/self/maps")?));
        self.gpu_node_open = fs::read_dir("/proc/self/fd")?.flatten().any(|open| {
            fs::read_link(open.path())
                .is_ok_and(|target| GPU_NODES.iter().any(|node| target == Path::new(node)))
                && fs::metadata(open.path()).is_ok_and(|node| node.file_type().is_char_device())
        });
        Ok(())
    }
}

fn gpu_libraries(maps: &str) -> BTreeSet<PathBuf> {
    let is_gpu_library = |path: &&Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        GPU_LIBRARIES.iter().any(|start| name.starts_with(start))
    };
    loader::mapped_files(maps).filter(is_gpu_library).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_map_yields_each_gpu_library_once_with_its_whole_path() {
        let maps = "7f00-7f10 r--p 0 fe:00 12   /opt/my rocm/libamdhip64.so.7\n\
                    7f10-7f20 r-xp 0 fe:00 12   /opt/my rocm/libamdhip64.so.7\n\
                    7f20-7f30 r-xp 0 fe:00 13   /usr/lib/libc.so.6\n\
                    7f30-7f40 rw-p 0 00:00 0    [heap]\n";
        assert_eq!(gpu_libraries(maps), BTreeSet::from(["/opt/my rocm/libamdhip64.so.7".into()]));
    }

    #[test]
    fn a_symbol_is_traced_to_its_file_and_an_absent_one_to_none() {
        let found = bindings(&["malloc", "no_such_symbol", "free"]).unwrap();
        assert_eq!((found.len(), found[0].symbols.join(" ")), (1, "malloc free".into()));
        assert!(found[0].path.to_string_lossy().contains("libc"));
    }

    #[test]
    fn a_saved_hash_is_used_until_the_file_changes() {
        let (folder, file) =
            (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let hash = || saved_sha256(file.path(), folder.path()).unwrap();
        assert_eq!(hash(), fingerprint(""));
        let saved = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        fs::write(saved, fingerprint("saved")).unwrap();
        assert_eq!(hash(), fingerprint("saved"));
        fs::write(&file, "abc").unwrap();
        assert_eq!(hash(), fingerprint("abc"));
    }

    #[test]
    fn the_hash_is_sha_256() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "abc").unwrap();
        assert!(sha256(file.path()).unwrap().starts_with("ba7816bf8f01cfea414140de5dae2223"));
    }
}
