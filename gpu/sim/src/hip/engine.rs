//! Hardware queues and copy engines: each is a thread that runs its packets strictly in order.
//!
//! A packet that waits therefore stalls every stream that shares the queue, as on a real GPU.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::{Condvar, Mutex};

use super::{
    hook,
    intercept::{self, InterceptQueue},
    state, tools,
};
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
    signal: Arc<Signal>,
}

impl Packet {
    pub fn work(&self) -> Option<Work> {
        self.job.as_ref().map(|job| job.work)
    }

    /// Shows the packet to the SDK, and gives it to an engine.
    pub fn send(mut self, engine: &mpsc::Sender<Self>, device: u32) {
        self.origin = self.work().and_then(|work| (tools::tap()?.queued)(device, work));
        engine.send(self).expect("an engine runs as long as the process");
    }
}

pub struct Engine {
    submit: Box<dyn Fn(Packet) + Send>,
}

fn spawn(name: String, packets: mpsc::Receiver<Packet>, take: impl Fn(Packet) + Send + 'static) {
    thread::Builder::new()
        .name(name)
        .spawn(move || packets.into_iter().for_each(take))
        .expect("the simulator cannot start a thread");
}

impl Engine {
    /// An engine that gets its packets from the calls that make them.
    pub fn start(name: String, device: u32) -> Self {
        let (engine, packets) = mpsc::channel();
        spawn(name, packets, move |packet| execute(packet, device));
        Self { submit: Box::new(move |packet| packet.send(&engine, device)) }
    }

    /// A hardware queue. Under the SDK, its packets pass through an [`InterceptQueue`].
    pub fn start_queue(id: u64, device: u32) -> Self {
        let name = format!("sim-queue-{id}");
        if tools::tap().is_none() {
            return Self::start(name, device);
        }
        let (engine, packets) = mpsc::channel();
        let queue = InterceptQueue::new(id, device, engine);
        let feeder = queue.clone();
        spawn(name, packets, move |packet| {
            execute(packet, device);
            feeder.free_slot();
        });
        if state::setting("AMD_DIRECT_DISPATCH", 1) != 0 {
            return Self { submit: Box::new(move |packet| queue.write(packet)) };
        }
        // Without direct dispatch, a thread of HIP's own writes the packets.
        let (writer, packets) = mpsc::channel();
        spawn(format!("sim-writer-{id}"), packets, move |packet| {
            queue.write(packet);
            intercept::ring_doorbells();
        });
        let submit =
            move |packet| writer.send(packet).expect("the thread runs as long as the process");
        Self { submit: Box::new(submit) }
    }

    pub fn submit(&self, stream: u64, after: Vec<Arc<Signal>>, job: Option<Job>) -> Arc<Signal> {
        let signal = Arc::<Signal>::default();
        let watched = job.as_ref().and_then(|job| hook::watch(job.work, stream));
        (self.submit)(Packet { after, job, origin: None, watched, signal: signal.clone() });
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
    packet.watched.into_iter().for_each(|watched| watched.report(device, start, end));
    *packet.signal.span.lock() = Some((start, end));
    packet.signal.done.notify_all();
    // After the signal, so that a record can trail the synchronize that waited for its work.
    if let (Some(work), Some(origin), Some(tap)) = (work, packet.origin, tools::tap()) {
        (tap.finished)(&Finished { origin, device, start, end, work });
    }
}
