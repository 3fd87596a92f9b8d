//! Packets, which are the units of work on a queue, and the signals that mark their completion.

use std::sync::{Arc, mpsc};

use parking_lot::{Condvar, Mutex};

use super::{hook, tools};
use crate::{
    now,
    tap::{Finished, Origin, Work},
};

/// The completion of one packet.
#[derive(Default)]
pub struct Signal {
    span: Mutex<Option<(u64, u64)>>,
    done: Condvar,
}

impl Signal {
    /// When the packet started and ended, once it has.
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

/// What a packet does, and how a profiler hears of it. Barriers and markers have none.
pub struct Job {
    pub run: Box<dyn FnOnce() + Send>,
    pub work: Work,
}

pub struct Packet {
    after: Vec<Arc<Signal>>,
    job: Option<Job>,
    origin: Option<Origin>,
    watched: Option<hook::Watched>,
    pub signal: Arc<Signal>,
}

impl Packet {
    /// A packet for the stream with the id `stream`. It runs `job` once all of `after` are done.
    pub fn new(stream: u64, after: Vec<Arc<Signal>>, job: Option<Job>) -> Self {
        let watched = job.as_ref().and_then(|job| hook::watch(job.work, stream));
        Self { after, job, origin: None, watched, signal: Arc::default() }
    }

    pub fn work(&self) -> Option<Work> {
        self.job.as_ref().map(|job| job.work)
    }

    /// Shows the packet to the SDK, and gives it to an engine.
    pub fn send(mut self, engine: &mpsc::Sender<Self>, device: u32) {
        self.origin = self.work().and_then(|work| (tools::tap()?.queued)(device, work));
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
        self.watched.into_iter().for_each(|watched| watched.report(device, start, end));
        *self.signal.span.lock() = Some((start, end));
        self.signal.done.notify_all();
        // After the signal, so that a record can trail the synchronize that waited for its work.
        if let (Some(work), Some(origin), Some(tap)) = (work, self.origin, tools::tap()) {
            (tap.finished)(&Finished { origin, device, start, end, work });
        }
    }
}
