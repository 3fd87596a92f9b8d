//! The POSIX shared memory through which one communicator's ranks synchronise and exchange data.
//!
//! The segment is host memory, because polling device or IPC memory is not reliably coherent across
//! MI GPUs. Its name is unlinked once the last rank has attached, so later crashes leave nothing
//! behind.

use std::{
    env,
    ffi::{CStr, c_void},
    fs::File,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::Read,
    num::NonZeroUsize,
    ptr::NonNull,
    sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst},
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
use streamgate_kernels::args::{SG_CHANNELS, SG_CHUNK_BYTES, SG_COUNTER_BYTES, SG_MAILBOX_BYTES};

use crate::error::{Error, Result};

pub const MAX_RANKS: u32 = 256;

/// The number of staging slots. Successive collectives use successive slots, so that the later one
/// can really overtake when nothing orders them. With one slot, the library would order them itself
/// and hide the defect.
const SLOTS: u64 = 4;
/// The number of each rank's outboxes. Successive sends to one peer take turns, for the same reason.
const OUTBOXES: u64 = 2;
const OUTBOX_BYTES: u64 = (SG_CHANNELS * SG_MAILBOX_BYTES) as u64;
const HEADER_BYTES: usize = 8192;
const NAME_PREFIX: &str = "/streamgate-";

#[repr(C)]
struct Header {
    /// Becomes 1 when a kernel times out or a rank aborts. Kernels expect this flag at the start of
    /// the segment.
    failed: AtomicU32,
    ranks: AtomicU32,
    attached: AtomicU32,
    claimed: [AtomicU32; MAX_RANKS as usize],
    splits: [SplitRequests; MAX_RANKS as usize],
}

/// What one rank has asked of `ncclCommSplit`.
#[repr(C)]
struct SplitRequests {
    count: AtomicU32,
    /// The colour and the key of the last two splits. A rank can be one split ahead of a peer.
    choices: [[AtomicI32; 2]; 2],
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
    Ok(id_of(&format!("{NAME_PREFIX}{tag}"), u128::from_le_bytes(random)))
}

fn id_of(prefix: &str, number: u128) -> UniqueId {
    let (name, mut id) = (format!("{prefix}-{number:032x}"), [0; _]);
    id[..name.len()].copy_from_slice(name.as_bytes());
    id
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

    /// Whether every rank has attached.
    pub fn is_complete(&self) -> bool {
        self.header().attached.load(SeqCst) == self.ranks
    }

    pub fn wait_for_peers(&self, limit: Duration) -> Result<()> {
        self.wait_for_all("joined", limit, || self.header().attached.load(SeqCst))
    }

    /// Waits until `count` gives the number of ranks. `what` is what the counted ranks have done.
    fn wait_for_all(&self, what: &str, limit: Duration, count: impl Fn() -> u32) -> Result<()> {
        let start = Instant::now();
        loop {
            let count = count();
            if count == self.ranks {
                return Ok(());
            }
            self.check()?;
            if start.elapsed() > limit {
                self.fail();
                return Err(Error::System(format!(
                    "only {count} of {} ranks {what} within {limit:?}",
                    self.ranks
                )));
            }
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// Publishes a rank's colour and key for its next split, and returns that split's number.
    pub fn request_split(&self, rank: u32, colour: i32, key: i32) -> u32 {
        let own = &self.header().splits[rank as usize];
        let number = own.count.load(SeqCst) + 1;
        let [own_colour, own_key] = &own.choices[number as usize % 2];
        own_colour.store(colour, SeqCst);
        own_key.store(key, SeqCst);
        own.count.store(number, SeqCst);
        number
    }

    /// Waits for every rank's request for the split with this number, and returns each one's colour
    /// and key.
    pub fn split_choices(&self, number: u32, limit: Duration) -> Result<Vec<[i32; 2]>> {
        let all = &self.header().splits[..self.ranks as usize];
        let asked = || all.iter().filter(|one| one.count.load(SeqCst) >= number).count() as u32;
        self.wait_for_all("called ncclCommSplit", limit, asked)?;
        let choice = |one: &SplitRequests| {
            one.choices[number as usize % 2].each_ref().map(|word| word.load(SeqCst))
        };
        Ok(all.iter().map(choice).collect())
    }

    /// The id of one colour's communicator in the split with this number. All ranks get the same.
    pub fn child_id(&self, number: u32, colour: i32) -> UniqueId {
        let hash =
            BuildHasherDefault::<DefaultHasher>::default().hash_one((&self.name, number, colour));
        id_of(self.name.rsplit_once('-').map_or(NAME_PREFIX, |(prefix, _)| prefix), hash.into())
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

    /// The offset of the outbox for the send with this number from `sender` to any one peer.
    pub fn outbox(&self, sender: u32, sequence: u64) -> u64 {
        let first = HEADER_BYTES as u64 + SLOTS * slot_bytes(self.ranks);
        first + (u64::from(sender) * OUTBOXES + sequence % OUTBOXES) * OUTBOX_BYTES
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
    HEADER_BYTES + (SLOTS * slot_bytes(ranks) + u64::from(ranks) * OUTBOXES * OUTBOX_BYTES) as usize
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
