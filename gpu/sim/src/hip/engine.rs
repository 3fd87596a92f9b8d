//! Hardware queues and copy engines: each is a thread that runs its packets strictly in order.
//!
//! A packet that waits therefore stalls every stream that shares the queue, as on a real GPU.

use std::{
    sync::{Arc, mpsc},
    thread,
};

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

struct Packet {
    after: Vec<Arc<Signal>>,
    job: Option<Job>,
    origin: Option<Origin>,
    watched: Option<hook::Watched>,
    signal: Arc<Signal>,
}

pub struct Engine {
    packets: mpsc::Sender<Packet>,
}

impl Engine {
    pub fn start(name: String, device: u32) -> Self {
        let (packets, queue) = mpsc::channel::<Packet>();
        thread::Builder::new()
            .name(name)
            .spawn(move || queue.into_iter().for_each(|packet| execute(packet, device)))
            .expect("the simulator cannot start a thread");
        Self { packets }
    }

    pub fn submit(&self, stream: u64, after: Vec<Arc<Signal>>, job: Option<Job>) -> Arc<Signal> {
        let signal = Arc::<Signal>::default();
        let origin = job.as_ref().and_then(|_| (tools::tap()?.origin)());
        let watched = job.as_ref().and_then(|job| hook::watch(job.work, stream));
        let packet = Packet { after, job, origin, watched, signal: signal.clone() };
        self.packets.send(packet).expect("an engine runs as long as the process");
        signal
    }
}

fn execute(packet: Packet, device: u32) {
    packet.after.iter().for_each(|signal| signal.wait());
    let start = now();
    let work = packet.job.map(|job| {
        (job.run)();
        job.work
    });
    let end = now();
    *packet.signal.span.lock() = Some((start, end));
    packet.signal.done.notify_all();
    // After the signal, so that a record can trail the synchronize that waited for its work.
    if let (Some(work), Some(origin), Some(tap)) = (work, packet.origin, tools::tap()) {
        (tap.finished)(&Finished { origin, device, start, end, work });
    }
    packet.watched.into_iter().for_each(|watched| watched.report(device, start, end));
}
