//! Makes HIP deliver the records that it holds back.
//!
//! HIP reports a stream's work in batches, and only a wait for that very stream is sure to end one.
//! A correct program may last have waited for an event, or made a blocking copy. So at the end the
//! collector waits for the streams itself, but only once they are idle: an exit must not hang.

use std::{cell::Cell, collections::BTreeSet, ffi::c_int, process, sync::Mutex, thread};

use libloading::os::unix::Library;

use crate::recording::lock;

const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;

type StreamCall = unsafe extern "C" fn(u64) -> u32;

pub struct HeldRecords {
    set_device: unsafe extern "C" fn(c_int) -> u32,
    query: StreamCall,
    synchronize: StreamCall,
    /// The process in which HIP started. A forked child must not call HIP, or take the lock.
    process: u32,
    /// Each live stream that has had work, and the device that was current then.
    streams: Mutex<BTreeSet<(u64, u32)>>,
}

thread_local!(static IS_RELEASING: Cell<bool> = const { Cell::new(false) });

/// Whether this thread's calls into HIP are the collector's own, which are not traced.
#[inline]
pub fn is_own_call() -> bool {
    IS_RELEASING.get()
}

impl HeldRecords {
    pub fn new(hip: &'static Library) -> Option<Self> {
        // SAFETY: the types are those of HIP's exports, and the handle is never closed.
        unsafe {
            Some(Self {
                set_device: *hip.get("hipSetDevice").ok()?,
                query: *hip.get("hipStreamQuery").ok()?,
                synchronize: *hip.get("hipStreamSynchronize").ok()?,
                process: process::id(),
                streams: Mutex::default(),
            })
        }
    }

    /// Notes that HIP has queued work on `stream`. A per-thread stream is left out: no other thread
    /// can name it, and HIP waits for it when its thread ends.
    #[inline]
    pub fn note_work(&self, stream: u64, device: u32) {
        if stream != PER_THREAD_STREAM {
            lock(&self.streams).insert((if stream == LEGACY_STREAM { 0 } else { stream }, device));
        }
    }

    /// Forgets a stream that is about to be destroyed. `None` stands for a device reset, which can
    /// destroy any stream.
    pub fn forget(&self, stream: Option<u64>) {
        if self.process == process::id() {
            lock(&self.streams).retain(|&(live, _)| stream.is_some_and(|stream| stream != live));
        }
    }

    /// Makes HIP deliver its held records. The waits run on a new thread, so that HIP's state for
    /// that thread is gone before HIP is torn down.
    pub fn release(&'static self) {
        if self.process == process::id() {
            let _ =
                thread::Builder::new().spawn(|| self.wait_if_idle()).map(|thread| thread.join());
        }
    }

    /// Waits for all streams, but only if all are idle, since a wait for the null stream waits for
    /// others too.
    fn wait_if_idle(&self) {
        IS_RELEASING.set(true);
        let mut streams = lock(&self.streams);
        let failures = |call: StreamCall| {
            // SAFETY: each stream is live, since a destroy waits for the lock that is held here.
            let fails = |&&(stream, device): &&(u64, u32)| unsafe {
                (self.set_device)(device as c_int) != 0 || call(stream) != 0
            };
            streams.iter().filter(fails).count()
        };
        if failures(self.query) == 0 && failures(self.synchronize) == 0 {
            streams.clear();
        }
    }
}
