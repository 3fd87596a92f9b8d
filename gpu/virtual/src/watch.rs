//! Tells the sanitizer what memory a launch's kernel accessed.
//!
//! HIP writes a launch's packet and rings the doorbell on the calling thread. So the packets that a
//! thread submits between the sanitizer's two calls are those of its launch.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use streamgate_interpreter::{Accesses, Launch};

use crate::queue::{Ring, Stop};

/// The longest that a queue's thread waits to learn whether a packet is watched.
const PATIENCE: Duration = Duration::from_millis(50);

/// The sanitizer's function. It takes a ticket, an array of kind, start and end, the array's length, and
/// whether the kernel polls. The array is null if the kernel was not interpreted to its end.
type Report = unsafe extern "C" fn(u64, *const [u64; 3], usize, bool);

static REPORT: OnceLock<Report> = OnceLock::new();
/// How many threads are inside a watched launch.
static LAUNCHING: AtomicUsize = AtomicUsize::new(0);
/// The ticket of each watched packet, by its queue's address and its index there.
static TICKETS: Mutex<BTreeMap<(u64, u64), u64>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The ticket of the thread's launch, and whether it has rung a doorbell.
    static TICKET: Cell<Option<(u64, bool)>> = const { Cell::new(None) };
}

#[unsafe(no_mangle)]
extern "C" fn virtual_streamgate_virtual_begin_launch(ticket: u64, report: Report) {
    REPORT.get_or_init(|| report);
    TICKET.set(Some((ticket, false)));
    LAUNCHING.fetch_add(1, Ordering::SeqCst);
}

/// Returns whether the launch has submitted a packet, so that a report will come.
#[unsafe(no_mangle)]
extern "C" fn virtual_streamgate_virtual_end_launch() -> bool {
    LAUNCHING.fetch_sub(1, Ordering::SeqCst);
    TICKET.take().is_some_and(|(_, has_rung)| has_rung)
}

/// Notes that this thread has submitted the packet of `queue` with this `index`.
pub fn ring_doorbell(queue: u64, index: u64) {
    if let Some((ticket, _)) = TICKET.get() {
        TICKET.set(Some((ticket, true)));
        TICKETS.lock().insert((queue, index), ticket);
    }
}

/// Forgets the packets of `queue` up to the index `last`.
pub fn forget(queue: u64, last: u64) {
    TICKETS.lock().extract_if((queue, 0)..=(queue, last), |_, _| true).for_each(drop);
}

/// The ticket of the launch that wrote this packet, if it is watched. The queue's thread can see a
/// packet before its doorbell rings.
pub fn ticket_of(ring: &Ring, launch: &Launch) -> Result<Option<u64>, Stop> {
    let (find, start) =
        (|| TICKETS.lock().get(&(launch.queue, launch.index)).copied(), Instant::now());
    ring.wait_until(|| {
        LAUNCHING.load(Ordering::SeqCst) == 0 || find().is_some() || start.elapsed() > PATIENCE
    })?;
    let ticket = find();
    forget(launch.queue, launch.index);
    Ok(ticket)
}

pub fn report(ticket: u64, accesses: Option<Box<Accesses>>) {
    let polls = accesses.as_ref().is_some_and(|accesses| accesses.polls);
    let ranges = accesses.map(|accesses| {
        let Accesses { read, written, atomic, .. } = *accesses;
        let of_kind = |(kind, set): (u64, streamgate_interpreter::ByteSet)| {
            set.into_ranges().map(move |Range { start, end }| [kind, start, end])
        };
        Vec::from_iter((0..).zip([read, written, atomic]).flat_map(of_kind))
    });
    let (first, count) =
        ranges.as_ref().map_or((std::ptr::null(), 0), |all| (all.as_ptr(), all.len()));
    // SAFETY: the array has that many entries, and the sanitizer is never unloaded.
    REPORT.get().into_iter().for_each(|report| unsafe { report(ticket, first, count, polls) });
}
