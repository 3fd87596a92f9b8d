//! The event records and waits that each variant makes around a launch.

use crate::{Inexpressible, Runtime, Variant};

/// A stream's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub usize);

impl Stream {
    /// The default stream.
    pub const NULL: Self = Self(0);
    /// The per-thread default stream. This one handle means a different stream on every thread.
    pub const PER_THREAD: Self = Self(2);
}

/// The events that a communicator owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The event that completes with the communicator's latest kernel.
    Done,
    /// The event that joins two streams. It is recorded and then waited for at once.
    Scratch,
}

/// The runtime calls that ordering needs.
pub trait Device {
    /// The error of a failed runtime call.
    type Error;
    /// Records `event` on `stream`.
    fn record(&mut self, event: Event, stream: Stream) -> Result<(), Self::Error>;
    /// Makes `stream` wait for `event`.
    fn wait(&mut self, stream: Stream, event: Event) -> Result<(), Self::Error>;
    /// Launches the group's work on `stream`, with `stop` as the last kernel's stop event.
    fn launch(&mut self, stream: Stream, stop: Option<Event>) -> Result<(), Self::Error>;
}

/// One communicator's ordering state.
#[derive(Debug)]
pub struct Ordering {
    variant: Variant,
    runtime: Runtime,
    /// The communicator's own stream, RCCL's `deviceStream`. Only the slow path uses it, which is
    /// the path for a group with several streams.
    internal: Stream,
    /// The stream of the last launch that the variant remembers.
    last: Option<Stream>,
}

/// How [`Event::Done`] is tied to the completion of a kernel.
enum Completion {
    Untracked,
    Recorded,
    StopEvent,
}

impl Ordering {
    /// The state of a new communicator that owns the stream `internal`.
    pub fn new(
        variant: Variant,
        runtime: Runtime,
        internal: Stream,
    ) -> Result<Self, Inexpressible> {
        variant.check(runtime)?;
        Ok(Self { variant, runtime, internal, last: None })
    }

    /// Launches a group's work on `stream`. `others` are the further streams that the group named
    /// for this communicator, and `capturing` says whether they are being captured into a graph.
    pub fn launch<D: Device>(
        &mut self,
        device: &mut D,
        stream: Stream,
        others: &[Stream],
        capturing: bool,
    ) -> Result<(), D::Error> {
        let fast = others.is_empty() && !capturing;
        // A captured stream may not wait on eager work. The device orders a graph's replays.
        let internal = (!fast && !capturing).then_some(self.internal);
        let joined = || others.iter().copied().chain(internal);

        for other in joined() {
            device.record(Event::Scratch, other)?;
            device.wait(stream, Event::Scratch)?;
        }
        // RCCL's slow path does not wait for the fast path's event. Only `safe` does.
        if fast || (self.variant == Variant::Safe && !capturing) {
            self.wait_for_last(device, stream)?;
        }

        match self.completion(fast, capturing) {
            Completion::Untracked => device.launch(stream, None)?,
            Completion::StopEvent => device.launch(stream, Some(Event::Done))?,
            Completion::Recorded => {
                device.launch(stream, None)?;
                device.record(Event::Done, stream)?;
            }
        }
        let remembers = match self.variant {
            Variant::NullExempt | Variant::NeverRecorded => fast,
            Variant::RecordOnSwitch | Variant::Tag | Variant::Fused => true,
            Variant::Safe => !capturing,
        };
        if remembers {
            self.last = Some(stream);
        }

        if joined().next().is_some() {
            device.record(Event::Scratch, stream)?;
        }
        joined().try_for_each(|other| device.wait(other, Event::Scratch))
    }

    fn wait_for_last<D: Device>(&self, device: &mut D, stream: Stream) -> Result<(), D::Error> {
        let Some(last) = self.last else { return Ok(()) };
        let needed = match self.variant {
            Variant::NullExempt | Variant::NeverRecorded => last != stream && last != Stream::NULL,
            Variant::RecordOnSwitch | Variant::Tag | Variant::Fused => last != stream,
            // Equal handles need not mean the same stream: a handle can be reused while its old
            // stream's work runs, and the per-thread handle differs by thread.
            Variant::Safe => {
                last != stream || !self.runtime.destroy_blocks || stream == Stream::PER_THREAD
            }
        };
        if !needed {
            return Ok(());
        }
        if self.variant == Variant::RecordOnSwitch {
            // This record is the variant's defect: the application may have destroyed `last`, and
            // nothing tells the library.
            device.record(Event::Done, last)?;
        }
        device.wait(stream, Event::Done)
    }

    fn completion(&self, fast: bool, capturing: bool) -> Completion {
        match self.variant {
            Variant::NullExempt | Variant::Fused if fast => Completion::StopEvent,
            Variant::NullExempt | Variant::NeverRecorded | Variant::RecordOnSwitch => {
                Completion::Untracked
            }
            // On HIP, a captured record does not change the event for eager work. On CUDA it makes
            // the next eager wait an error, so leave it out there, which gives the same order.
            Variant::Tag if capturing && !self.runtime.waits_on_captured_events() => {
                Completion::Untracked
            }
            Variant::Tag | Variant::Fused => Completion::Recorded,
            Variant::Safe if capturing => Completion::Untracked,
            // Never use one event both for plain records and as a stop event. HIP skips a wait once
            // the stream of the event's last plain record is destroyed, even if the event has since
            // been a later kernel's stop event.
            Variant::Safe if self.runtime.stop_events => Completion::StopEvent,
            Variant::Safe => Completion::Recorded,
        }
    }
}
