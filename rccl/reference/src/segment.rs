//! The POSIX shared memory through which one communicator's ranks synchronise and exchange data.
//!
//! The segment is host memory, because polling device or IPC memory is not reliably coherent across
//! MI GPUs. Its name is unlinked once the last rank has attached, so later crashes leave nothing
//! behind.

use std::{
    env,
    ffi::{CStr, c_void},
    fs::File,
    io::Read,
    num::NonZeroUsize,
    ptr::NonNull,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{OFlag, posix_fallocate},
    sys::{
        mman::{MapFlags, ProtFlags, mmap, munmap, shm_open, shm_unlink},
        stat::Mode,
    },
};
use streamgate_gpu::UniqueId;
use streamgate_kernels::args::{SG_CHANNELS, SG_CHUNK_BYTES, SG_COUNTER_BYTES};

use crate::error::{Error, Result};

pub const MAX_RANKS: u32 = 256;

/// The number of staging slots. Successive collectives use successive slots, so that the later one
/// can really overtake when nothing orders them. With one slot, the library would order them itself
/// and hide the defect.
const SLOTS: u64 = 4;
const HEADER_BYTES: usize = 4096;
const NAME_PREFIX: &str = "/streamgate-";

#[repr(C)]
struct Header {
    /// Becomes 1 when a kernel times out or a rank aborts. Kernels expect this flag at the start of
    /// the segment.
    failed: AtomicU32,
    ranks: AtomicU32,
    attached: AtomicU32,
    claimed: [AtomicU32; MAX_RANKS as usize],
}
const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

/// Creates a communicator's id, which is its segment's name. A launcher that sets
/// `STREAMGATE_SHM_TAG` can find the segments of ranks that died before all had attached.
pub fn new_id() -> Result<UniqueId> {
    let mut random = [0; 16];
    File::open("/dev/urandom")
        .and_then(|mut source| source.read_exact(&mut random))
        .map_err(|error| Error::System(format!("cannot read /dev/urandom: {error}")))?;
    let tag: String = env::var("STREAMGATE_SHM_TAG")
        .unwrap_or_default()
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(32)
        .collect();
    let name = format!("{NAME_PREFIX}{tag}-{:032x}", u128::from_le_bytes(random));
    let mut id = [0; _];
    id[..name.len()].copy_from_slice(name.as_bytes());
    Ok(id)
}

pub struct Segment {
    name: String,
    base: NonNull<c_void>,
    ranks: u32,
}

// SAFETY: the host touches the mapping through atomics alone.
unsafe impl Send for Segment {}

impl Segment {
    /// Attaches as `rank` without waiting for peers. The first rank to attach creates the segment.
    pub fn attach(id: &UniqueId, rank: u32, ranks: u32) -> Result<Self> {
        let name = CStr::from_bytes_until_nul(id).ok().and_then(|name| name.to_str().ok());
        let name = name.filter(|name| name.starts_with(NAME_PREFIX)).ok_or_else(|| {
            Error::InvalidArgument("the unique id did not come from this library".into())
        })?;
        let base = map(name, size(ranks)).inspect_err(|_| _ = shm_unlink(name))?;
        let segment = Self { name: name.into(), base, ranks };

        let header = segment.header();
        let agreed = header.ranks.compare_exchange(0, ranks, SeqCst, SeqCst).err().unwrap_or(ranks);
        let conflict = if agreed != ranks {
            format!("rank {rank} expects {ranks} ranks, but a peer expects {agreed}")
        } else if header.claimed[rank as usize].swap(1, SeqCst) != 0 {
            format!("rank {rank} joined the communicator twice")
        } else {
            if header.attached.fetch_add(1, SeqCst) + 1 == ranks {
                let _ = shm_unlink(name);
            }
            return Ok(segment);
        };
        segment.fail();
        Err(Error::InvalidUsage(conflict))
    }

    pub fn wait_for_peers(&self, limit: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            let attached = self.header().attached.load(SeqCst);
            if attached == self.ranks {
                return Ok(());
            }
            self.check()?;
            if start.elapsed() > limit {
                self.fail();
                return Err(Error::System(format!(
                    "only {attached} of {} ranks joined within {limit:?}",
                    self.ranks
                )));
            }
            thread::sleep(Duration::from_micros(200));
        }
    }

    fn header(&self) -> &Header {
        // SAFETY: the mapping starts with a header, and zeros are a valid one.
        unsafe { self.base.cast().as_ref() }
    }

    /// Marks the communicator as failed, which ends every rank's waiting kernels.
    pub fn fail(&self) {
        self.header().failed.store(1, SeqCst);
    }

    pub fn check(&self) -> Result<()> {
        if self.header().failed.load(SeqCst) == 0 { Ok(()) } else { Err(Error::PeerLost) }
    }

    pub fn range(&self) -> (*mut u8, usize) {
        (self.base.as_ptr().cast(), size(self.ranks))
    }

    /// The offsets of the counters and of the staging area for the collective with this number.
    pub fn slot(&self, sequence: u64) -> (u64, u64) {
        let counters = HEADER_BYTES as u64 + sequence % SLOTS * slot_bytes(self.ranks);
        (counters, counters + u64::from(SG_CHANNELS * self.ranks * SG_COUNTER_BYTES))
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if self.header().attached.load(SeqCst) < self.ranks {
            self.fail();
            let _ = shm_unlink(self.name.as_str());
        }
        // SAFETY: this value owns the mapping, and nothing borrows it any more.
        let _ = unsafe { munmap(self.base, size(self.ranks)) };
    }
}

fn slot_bytes(ranks: u32) -> u64 {
    u64::from(SG_CHANNELS * ranks) * u64::from(SG_COUNTER_BYTES + 2 * SG_CHUNK_BYTES)
}

fn size(ranks: u32) -> usize {
    HEADER_BYTES + (SLOTS * slot_bytes(ranks)) as usize
}

fn map(name: &str, bytes: usize) -> Result<NonNull<c_void>> {
    let failed =
        |action| move |cause| Error::SharedMemory { action, name: name.into(), bytes, cause };
    let file = shm_open(name, OFlag::O_CREAT | OFlag::O_RDWR, Mode::S_IRUSR | Mode::S_IWUSR)
        .map_err(failed("open"))?;
    // Reserve the space now, so that a small /dev/shm is an error here and not a SIGBUS later.
    posix_fallocate(&file, 0, bytes as i64).map_err(failed("reserve"))?;
    let length = NonZeroUsize::new(bytes).expect("a segment has a header");
    // SAFETY: a new mapping touches no existing memory.
    unsafe {
        mmap(
            None,
            length,
            ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
            MapFlags::MAP_SHARED,
            &file,
            0,
        )
    }
    .map_err(failed("map"))
}
