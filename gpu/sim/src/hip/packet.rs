//! Packets, which are the units of work on a queue, and the signals that mark their completion.

use std::sync::{Arc, mpsc};

use parking_lot::{Condvar, Mutex};

use super::{hook, tools};
use crate::{
    bridge::{Finished, Origin, Work},
    now,
};

/// The completion signal of one packet.
#[derive(Default)]
pub struct Signal {
    span: Mutex<Option<(u64, u64)>>,
    done: Condvar,
}

impl Signal {
    /// The packet's start and end times, or `None` if it has not completed.
    pub fn span(&self) -> Option<(u64, u64)> {
        *self.span.lock()
    }

    pub fn is_done(&self) -> bool {
        self.span().is_some()
    }

    pub fn wait(&self) {
        self.done.wait_while(&mut self.span.lock(), |span| span.is_none());
    }
}

/// The work that a packet runs, and its description for a profiler. Barriers and markers have no
/// job.
pub struct Job {
    pub run: Box<dyn FnOnce() + Send>,
    pub work: Work,
}

pub struct Packet {
    after: Vec<Arc<Signal>>,
    job: Option<Job>,
    origin: Option<Origin>,
    traced_work: Option<hook::TracedWork>,
    pub signal: Arc<Signal>,
}

impl Packet {
    /// A packet for the stream with the id `stream`. It runs `job` once all of `after` are done.
    pub fn new(stream: u64, after: Vec<Arc<Signal>>, job: Option<Job>) -> Self {
        let traced_work = job.as_ref().and_then(|job| hook::trace_work(job.work, stream));
        Self { after, job, origin: None, traced_work, signal: Arc::default() }
    }

    pub fn work(&self) -> Option<Work> {
        self.job.as_ref().map(|job| job.work)
    }

    /// Reports the packet to the SDK, and sends it to an engine.
    pub fn send(mut self, engine: &mpsc::Sender<Self>, device: u32) {
        self.origin = self.work().and_then(|work| (tools::bridge()?.queued)(device, work));
        engine.send(self).expect("an engine runs as long as the process");
    }

    /// Waits for the packet's dependencies, runs its job, and reports that it has completed.
    pub fn execute(self, device: u32) {
        self.after.iter().for_each(|signal| signal.wait());
        let start = now();
        let work = self.job.map(|job| {
            (job.run)();
            job.work
        });
        let end = now();
        self.traced_work.into_iter().for_each(|traced_work| traced_work.report(device, start, end));
        *self.signal.span.lock() = Some((start, end));
        self.signal.done.notify_all();
        // Report to the SDK after setting the signal, so that a record can arrive later than the
        // synchronize that waited for its work.
        if let (Some(work), Some(origin), Some(bridge)) = (work, self.origin, tools::bridge()) {
            (bridge.finished)(&Finished { origin, device, start, end, work });
        }
    }
}
