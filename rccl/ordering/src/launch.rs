//! The calls that surround one launch.

use crate::{Inexpressible, Runtime, Variant};

/// A stream's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub usize);

impl Stream {
    /// The default stream.
    pub const NULL: Self = Self(0);
    /// One handle that means a different stream on every thread.
    pub const PER_THREAD: Self = Self(2);
}

/// The events that a communicator owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Stands for the communicator's latest kernel.
    Done,
    /// Recorded and waited for at once, to join two streams.
    Scratch,
}

/// The runtime calls that ordering needs.
pub trait Device {
    /// A failed call.
    type Error;
    /// Records `event` on `stream`.
    fn record(&mut self, event: Event, stream: Stream) -> Result<(), Self::Error>;
    /// Makes `stream` wait for `event`.
    fn wait(&mut self, stream: Stream, event: Event) -> Result<(), Self::Error>;
    /// Launches the group's work on `stream`, with `stop` bound to its end.
    fn launch(&mut self, stream: Stream, stop: Option<Event>) -> Result<(), Self::Error>;
}

/// One communicator's ordering state.
#[derive(Debug)]
pub struct Ordering {
    variant: Variant,
    runtime: Runtime,
    /// The communicator's own stream, RCCL's `deviceStream`. Only the slow path advances it.
    internal: Stream,
    last: Option<Stream>,
}

/// How [`Event::Done`] comes to stand for a kernel.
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
        // A captured stream may not wait on eager work. Graph replays are ordered by their caller.
        let internal = (!fast && !capturing).then_some(self.internal);
        let joined = || others.iter().copied().chain(internal);

        for other in joined() {
            device.record(Event::Scratch, other)?;
            device.wait(stream, Event::Scratch)?;
        }
        // Upstream's slow path ignores the fast path's event; `safe` joins the two.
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
            // Equal handles prove nothing if one can be recycled under running work, or is per-thread.
            Variant::Safe => {
                last != stream || !self.runtime.destroy_blocks || stream == Stream::PER_THREAD
            }
        };
        if !needed {
            return Ok(());
        }
        if self.variant == Variant::RecordOnSwitch {
            // The defect: nothing tells a library that the application has destroyed `last`.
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
            // On HIP, a captured record leaves the event as it was for eager work. Where that would
            // make the next wait an error, leaving the record out gives the same order.
            Variant::Tag if capturing && !self.runtime.waits_on_captured_events() => {
                Completion::Untracked
            }
            Variant::Tag | Variant::Fused => Completion::Recorded,
            Variant::Safe if capturing => Completion::Untracked,
            // Never both on one event: HIP skips a wait once the stream of the event's last plain
            // record is gone, even if the event has been bound to a later kernel since.
            Variant::Safe if self.runtime.stop_events => Completion::StopEvent,
            Variant::Safe => Completion::Recorded,
        }
    }
}
