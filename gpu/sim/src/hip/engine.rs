//! Hardware queues and copy engines: each is a thread that runs its packets strictly in order.
//!
//! A packet that waits for a dependency therefore stalls every stream that shares its queue, as on
//! a real GPU.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use super::{
    intercept::{self, InterceptQueue},
    packet::{Job, Packet, Signal},
    settings, tools,
};

/// The sending side of one hardware queue or copy engine.
pub struct Engine {
    submit: Box<dyn Fn(Packet) + Send>,
}

fn spawn(
    name: String,
    packets: mpsc::Receiver<Packet>,
    on_packet: impl Fn(Packet) + Send + 'static,
) {
    thread::Builder::new()
        .name(name)
        .spawn(move || packets.into_iter().for_each(on_packet))
        .expect("the simulator cannot start a thread");
}

impl Engine {
    /// Starts an engine that receives each packet directly from the HIP call that makes it.
    pub fn start(name: String, device: u32) -> Self {
        let (engine, packets) = mpsc::channel();
        spawn(name, packets, move |packet| packet.execute(device));
        Self { submit: Box::new(move |packet| packet.send(&engine, device)) }
    }

    /// Starts a hardware queue. If the SDK is attached, packets pass through an [`InterceptQueue`].
    pub fn start_queue(id: u64, device: u32) -> Self {
        let name = format!("sim-queue-{id}");
        if tools::bridge().is_none() {
            return Self::start(name, device);
        }
        let (engine, packets) = mpsc::channel();
        let queue = InterceptQueue::new(id, device, engine);
        let intercept_queue = queue.clone();
        spawn(name, packets, move |packet| {
            packet.execute(device);
            intercept_queue.free_slot();
        });
        if settings::setting("AMD_DIRECT_DISPATCH", 1) != 0 {
            return Self { submit: Box::new(move |packet| queue.write(packet)) };
        }
        // Without direct dispatch, an internal HIP thread writes the packets.
        let (writer, packets) = mpsc::channel();
        spawn(format!("sim-writer-{id}"), packets, move |packet| {
            queue.write(packet);
            intercept::ring_doorbells();
        });
        let submit =
            move |packet| writer.send(packet).expect("the thread runs as long as the process");
        Self { submit: Box::new(submit) }
    }

    /// Queues a packet for the stream with the id `stream`, and returns its completion signal. The
    /// packet runs `job` once every signal in `after` has completed.
    pub fn submit(&self, stream: u64, after: Vec<Arc<Signal>>, job: Option<Job>) -> Arc<Signal> {
        let packet = Packet::new(stream, after, job);
        let signal = packet.signal.clone();
        (self.submit)(packet);
        signal
    }
}
