//! Removes the shared memory of ranks that could not remove it themselves.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::fd::IntoRawFd,
    path::{Path, PathBuf},
    sync::atomic::{AtomicI32, Ordering},
};

use nix::{
    libc,
    sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction},
};
use streamgate_gpu::loader::mapped_files;

const FOLDER: &str = "/dev/shm";

/// When dropped, removes the segments that are known to be this job's, and no others.
pub struct SharedMemoryCleaner {
    /// How the names of the reference library's segments begin.
    prefix: String,
    mapped: BTreeSet<PathBuf>,
}

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
}

impl SharedMemoryCleaner {
    pub fn new(tag: &str) -> Self {
        Self { prefix: format!("streamgate-{tag}-"), mapped: BTreeSet::new() }
    }

    /// Notes the segments in a rank's `/proc/PID/maps`. RCCL and NCCL give their segments random
    /// names, so only that file shows whose they are.
    pub fn note_mappings(&mut self, map: &Path) {
        let maps = fs::read_to_string(map).unwrap_or_default();
        let is_nccl_segment =
            |path: &&Path| path.parent() == Some(FOLDER.as_ref()) && name_starts(path, "nccl-");
        self.mapped.extend(mapped_files(&maps).filter(is_nccl_segment).map(Into::into));
    }
}

impl Drop for SharedMemoryCleaner {
    fn drop(&mut self) {
        let tagged = fs::read_dir(FOLDER)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| name_starts(path, &self.prefix));
        tagged.chain(self.mapped.iter().cloned()).for_each(|path| _ = fs::remove_file(path));
    }
}

/// The file descriptor that this process copies its memory map to.
static SAVED_MAPS: AtomicI32 = AtomicI32::new(-1);

/// A rank's copy of its own memory map, made as it dies, since the harness cannot read it afterwards.
pub struct SavedMaps;

impl SavedMaps {
    pub fn path(scratch: &Path, process: u32) -> PathBuf {
        scratch.join(format!("{process}.maps"))
    }

    /// Installs handlers that save the map on a crash, and then let the signal end the process.
    pub fn save_on_crash(scratch: &Path, process: u32) -> io::Result<()> {
        extern "C" fn on_crash(signal: libc::c_int) {
            SavedMaps::save();
            // SAFETY: `raise` may be called here, and SA_RESETHAND has restored the default action.
            unsafe { libc::raise(signal) };
        }
        SAVED_MAPS
            .store(File::create(Self::path(scratch, process))?.into_raw_fd(), Ordering::Relaxed);
        let action = SigAction::new(
            SigHandler::Handler(on_crash),
            SaFlags::SA_RESETHAND | SaFlags::SA_ONSTACK,
            SigSet::empty(),
        );
        for signal in
            [Signal::SIGSEGV, Signal::SIGABRT, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE]
        {
            // SAFETY: the handler makes async-signal-safe calls only.
            unsafe { sigaction(signal, &action) }?;
        }
        Ok(())
    }

    pub fn save() {
        let mut block = [0u8; 1024];
        // SAFETY: the path is a C string, and no length exceeds the block's.
        unsafe {
            let map = libc::open(c"/proc/self/maps".as_ptr(), libc::O_RDONLY);
            while let length @ 1.. = libc::read(map, block.as_mut_ptr().cast(), block.len()) {
                libc::write(
                    SAVED_MAPS.load(Ordering::Relaxed),
                    block.as_ptr().cast(),
                    length as usize,
                );
            }
        }
    }
}
