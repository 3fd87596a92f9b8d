//! Watches HIP write to its hardware queues, to learn which call each kernel came from.
//!
//! The SDK's own correlation id is not reliable. The SDK sees a packet when the queue's doorbell
//! rings, and gives it the id of the call that rang. That is another thread's call if threads share
//! the queue, and a later call or none if the queue was full. A packet's slot, however, is always
//! reserved by the call that fills it.

use std::{
    ffi::c_void,
    ops::Range,
    sync::{LazyLock, Mutex},
};

use foldhash::HashMap;

use super::{
    bindings::*,
    forks,
    hsa::{CoreTable, Entry, Queue},
    writers::{DispatchSize, PacketWriters, Ring},
};
use crate::{
    calls,
    ffi::field,
    recording::{self, lock},
};

type LoadIndex = unsafe extern "C" fn(Queue) -> u64;
type AddToIndex = unsafe extern "C" fn(Queue, u64) -> u64;

static SHUT_DOWN: Entry<unsafe extern "C" fn() -> u32> = Entry::at(24);
static DESTROY: Entry<unsafe extern "C" fn(Queue) -> u32> = Entry::at(88);
static READ_INDEX: Entry<LoadIndex> = Entry::at(104);
static WRITE_INDEX: Entry<LoadIndex> = Entry::at(120);
/// `hsa_queue_add_write_index`, in each of its memory orders.
static RESERVE: [Entry<AddToIndex>; 4] =
    [Entry::at(184), Entry::at(192), Entry::at(200), Entry::at(208)];

/// A queue that has not been destroyed.
struct LiveQueue(Queue);

// SAFETY: any thread may use an HSA queue.
unsafe impl Send for LiveQueue {}

#[derive(Default)]
struct Watched {
    /// The watched queues by HSA's queue id, which the SDK's records carry too.
    queues: HashMap<u64, (LiveQueue, PacketWriters)>,
    /// The correlation id of each kernel whose record has not come, by dispatch id.
    launches: HashMap<u64, u64>,
}

/// A child that has inherited HSA never takes this lock, which another thread may have held at the fork.
static WATCHED: LazyLock<Mutex<Watched>> = LazyLock::new(Mutex::default);

impl Ring for LiveQueue {
    fn size(&self) -> u64 {
        // SAFETY: the queue is live.
        unsafe { field::<u32>(self.0, QUEUE_SIZE).into() }
    }

    fn unread(&self) -> Range<u64> {
        // SAFETY: the queue is live, and was found by a wrapper that was installed after these
        // functions were saved.
        unsafe { READ_INDEX.original()(self.0)..WRITE_INDEX.original()(self.0) }
    }

    /// A packet's header is cleared once it has been read, but its body stays. Where a dispatch has
    /// its workgroup size, every kind of barrier has zeros.
    fn dispatch_size(&self, slot: u64) -> Option<DispatchSize> {
        // SAFETY: the queue is live, and the packet is inside its ring.
        let (workgroup, grid) = unsafe {
            let ring = field::<*const c_void>(self.0, QUEUE_PACKETS);
            let packet = ring.byte_add((slot % self.size()) as usize * PACKET_BYTES as usize);
            (field::<[u16; 3]>(packet, PACKET_WORKGROUP), field(packet, PACKET_GRID))
        };
        (workgroup[0] != 0).then(|| DispatchSize { workgroup: workgroup.map(u32::from), grid })
    }
}

/// Wraps HSA's queue functions. This must happen after the SDK has put its own functions in the
/// table, since newer SDKs keep the write index themselves.
pub fn watch(table: CoreTable) {
    READ_INDEX.save(table);
    WRITE_INDEX.save(table);
    SHUT_DOWN.wrap(table, shut_down);
    DESTROY.wrap(table, destroy);
    let wrappers: [AddToIndex; 4] = [reserve::<0>, reserve::<1>, reserve::<2>, reserve::<3>];
    RESERVE.iter().zip(wrappers).for_each(|(entry, wrapper)| entry.wrap(table, wrapper));
}

fn with_watched<T: Default>(work: impl FnOnce(&mut Watched) -> T) -> T {
    if forks::hsa_is_inherited() { T::default() } else { work(&mut lock(&WATCHED)) }
}

unsafe extern "C" fn reserve<const ORDER: usize>(queue: Queue, count: u64) -> u64 {
    // SAFETY: the caller's arguments are passed unchanged to the wrapped function.
    let first = unsafe { RESERVE[ORDER].original()(queue, count) };
    // SAFETY: the caller is using the queue, and `watch` saved the function.
    let (id, read_index) = unsafe { (field(queue, QUEUE_ID), READ_INDEX.original()(queue)) };
    with_watched(|watched| {
        let (_, writers) = watched
            .queues
            .entry(id)
            .or_insert_with(|| (LiveQueue(queue), PacketWriters::default()));
        writers.reserve(first..first + count, calls::innermost().unwrap_or(0), read_index);
    });
    first
}

/// Stops watching the queues that are about to be destroyed. Kernels that are left in them are
/// counted as dropped.
fn forget(is_being_destroyed: impl Fn(Queue) -> bool) {
    recording::add_dropped(with_watched(|watched| {
        let gone = watched.queues.extract_if(|_, (queue, _)| is_being_destroyed(queue.0));
        gone.map(|(_, (queue, writers))| writers.unannounced(&queue)).sum()
    }));
}

unsafe extern "C" fn destroy(queue: Queue) -> u32 {
    forget(|watched| watched == queue);
    // SAFETY: the caller's argument is passed unchanged to the wrapped function.
    unsafe { DESTROY.original()(queue) }
}

unsafe extern "C" fn shut_down() -> u32 {
    forget(|_| true);
    // SAFETY: `watch` saved the wrapped function, which has no arguments.
    unsafe { SHUT_DOWN.original()() }
}

/// Matches a dispatch packet that the SDK has seen to the call that wrote it. The SDK will make a
/// record of the dispatch.
pub fn announce(dispatch: &rocprofiler_kernel_dispatch_info_t) {
    let [workgroup, grid] =
        [dispatch.workgroup_size, dispatch.grid_size].map(|it| [it.x, it.y, it.z]);
    let launch = with_watched(|watched| {
        let (queue, writers) = watched.queues.get_mut(&dispatch.queue_id.handle)?;
        let launch =
            writers.announce(queue, DispatchSize { workgroup, grid }).filter(|&id| id != 0)?;
        watched.launches.insert(dispatch.dispatch_id, launch);
        Some(launch)
    });
    recording::expect_work(launch.unwrap_or(0));
}

/// The correlation id of the call that launched a kernel whose record has come, or 0 if nothing proves which did.
pub fn take_launch(dispatch_id: u64) -> u64 {
    with_watched(|watched| watched.launches.remove(&dispatch_id)).unwrap_or(0)
}

/// How many kernels HIP has written that the SDK has not seen.
pub fn unannounced() -> u64 {
    with_watched(|watched| {
        watched.queues.values().map(|(queue, writers)| writers.unannounced(queue)).sum()
    })
}
