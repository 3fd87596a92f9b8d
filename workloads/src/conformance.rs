//! Conformance checks, which find out how a runtime treats streams. Each question runs in its own
//! process, because some of them crash the runtime.

use std::{mem::ManuallyDrop, time::Duration};

use serde::{Deserialize, Serialize};
use streamgate_gpu::{
    self as gpu, Api, Buffer, DataType, Event, Hold, HoldState, Kernels, Mark, Runtime, Stream,
};

use crate::{
    error::{Error, Result},
    journal::{Entry, Journal, Stage},
    wait::within,
};

/// How long work gets to overtake a hold before it counts as ordered behind it.
const WINDOW: Duration = Duration::from_millis(400);
const HOLD_LIMIT: Duration = Duration::from_secs(20);
const POOLED_STREAMS: usize = 8;

/// One question about a runtime's behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Question {
    DestroyBlocks,
    HandleIsReused,
    ReusedUnderWork,
    Stale(StaleCall),
    WaitHolds,
    WaitHoldsAfterDestroy,
    StopEventHolds,
    StopEventHoldsAfterDestroy,
    Queues,
}

/// A runtime call to make with the handle of a destroyed stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum StaleCall {
    Record,
    Query,
    Copy,
    Synchronize,
    Destroy,
    Wait,
    Launch,
}

/// The questions of one case.
pub struct Topic {
    /// The case's name.
    pub name: &'static str,
    /// A one-line description of the case.
    pub description: &'static str,
    /// Each question, with its label in a report.
    pub questions: &'static [(Question, &'static str)],
}

/// Every conformance case.
pub const TOPICS: [Topic; 4] = {
    use {Question::*, StaleCall::*};
    [
        Topic {
            name: "runtime/destroy",
            description: "Reports whether destroy blocks, and when a handle is reused",
            questions: &[
                (DestroyBlocks, "destroy waits for the stream's work"),
                (HandleIsReused, "a destroyed stream's handle is reused"),
                (ReusedUnderWork, "a handle is reused while its work runs"),
            ],
        },
        Topic {
            name: "runtime/stale-handle",
            description: "Reports what each call does with the handle of a destroyed stream",
            questions: &[
                (Stale(Record), "stale handle: record an event"),
                (Stale(Query), "stale handle: query"),
                (Stale(Copy), "stale handle: copy"),
                (Stale(Synchronize), "stale handle: synchronize"),
                (Stale(Destroy), "stale handle: destroy again"),
                (Stale(Wait), "stale handle: wait for an event"),
                (Stale(Launch), "stale handle: launch"),
            ],
        },
        Topic {
            name: "runtime/events",
            description: "Reports whether a wait holds once the event's stream is gone",
            questions: &[
                (WaitHolds, "a wait for a recorded event holds"),
                (WaitHoldsAfterDestroy, "... and once that stream is destroyed"),
                (StopEventHolds, "a wait for a stop event holds"),
                (
                    StopEventHoldsAfterDestroy,
                    "... and once an earlier record's stream is destroyed",
                ),
            ],
        },
        Topic {
            name: "runtime/queues",
            description: "Reports how streams are pooled on hardware queues",
            questions: &[(Queues, "independent queues among 8 streams")],
        },
    ]
};

impl Question {
    /// Whether the answer follows from the runtime's code, and not from what freed memory holds.
    /// `version` is as [`Runtime::version`] gives it.
    pub fn is_defined(self, api: Api, version: &str) -> bool {
        match self {
            Self::Stale(call) => {
                api == Api::Hip && (version.starts_with("HIP 6.") || call == StaleCall::Launch)
            }
            _ => true,
        }
    }
}

/// The GPU resources that the questions use. They are never dropped, because freeing memory would
/// wait for a hold or touch a stale handle.
struct Fixture {
    runtime: Runtime,
    kernels: Kernels,
    event: Event,
    holds: Vec<Hold>,
    marks: [Mark; 2],
}

/// Answers one question on device 0, and writes the answer to the journal.
pub(crate) fn ask(question: Question, runtime: Runtime, journal: &mut Journal) -> Result<()> {
    runtime.set_device(0)?;
    let fixture = ManuallyDrop::new(Fixture {
        runtime,
        kernels: Kernels::load(runtime)?,
        event: Event::create(runtime)?,
        holds: (0..POOLED_STREAMS).map(|_| Hold::new(runtime)).collect::<gpu::Result<_>>()?,
        marks: [Mark::new(runtime)?, Mark::new(runtime)?],
    });
    let word = |yes: bool| if yes { "yes" } else { "no" }.to_owned();
    let answer = match question {
        Question::DestroyBlocks => word(fixture.destroy_under_work()?.0),
        Question::ReusedUnderWork => word(fixture.destroy_under_work()?.1),
        Question::HandleIsReused => word(fixture.is_ever_reused()?),
        Question::Stale(call) => fixture.stale(call, journal)?,
        Question::WaitHolds => word(fixture.wait_holds(false)?),
        Question::WaitHoldsAfterDestroy => word(fixture.wait_holds(true)?),
        Question::StopEventHolds | Question::StopEventHoldsAfterDestroy
            if !runtime.api().has_stop_events() =>
        {
            "no stop events".into()
        }
        Question::StopEventHolds => word(fixture.stop_event_holds(false)?),
        Question::StopEventHoldsAfterDestroy => word(fixture.stop_event_holds(true)?),
        Question::Queues => fixture.queues()?.to_string(),
    };
    fixture.holds.iter().for_each(Hold::release);
    Ok(journal.write(Entry::Answer(answer))?)
}

impl Fixture {
    fn stream(&self) -> Result<ManuallyDrop<Stream>> {
        Ok(ManuallyDrop::new(Stream::create(self.runtime)?))
    }

    fn destroy(stream: ManuallyDrop<Stream>) -> Result<()> {
        Ok(ManuallyDrop::into_inner(stream).destroy()?)
    }

    /// Starts a hold, and returns once it runs.
    fn hold(
        &self,
        index: usize,
        limit: Duration,
        stream: &Stream,
        stop: Option<&Event>,
    ) -> Result<&Hold> {
        let hold = &self.holds[index];
        self.kernels.hold(hold, limit, stream, stop)?;
        if within(HOLD_LIMIT, || hold.state() != HoldState::Queued) {
            Ok(hold)
        } else {
            Err(Error::Harness("a hold did not start".into()))
        }
    }

    /// Whether a kernel on `stream` ends while `hold` runs.
    fn overtakes(
        &self,
        mark: usize,
        stream: &Stream,
        hold: &Hold,
        limit: Duration,
    ) -> Result<bool> {
        self.kernels.mark(&self.marks[mark], stream)?;
        Ok(within(limit, || self.marks[mark].is_set()) && hold.state() == HoldState::Running)
    }

    /// Destroys `old`, and returns whether one of the next few new streams gets its handle.
    fn is_reused(&self, old: ManuallyDrop<Stream>) -> Result<bool> {
        let handle = old.handle();
        Self::destroy(old)?;
        (0..POOLED_STREAMS)
            .try_fold(false, |reused, _| Ok(reused || self.stream()?.handle() == handle))
    }

    /// Whether a new stream ever gets the previous one's handle. That depends on the allocator, so
    /// many streams are tried.
    fn is_ever_reused(&self) -> Result<bool> {
        let handles = (0..8 * POOLED_STREAMS)
            .map(|_| Ok(Stream::create(self.runtime)?.handle()))
            .collect::<Result<Vec<_>>>()?;
        Ok(handles.windows(2).any(|pair| pair[0] == pair[1]))
    }

    /// Destroys a busy stream. Returns whether the destroy waited for its work, and whether the
    /// handle was reused before the work ended.
    fn destroy_under_work(&self) -> Result<(bool, bool)> {
        let stream = self.stream()?;
        let hold = self.hold(0, WINDOW, &stream, None)?;
        let reused = self.is_reused(stream)?;
        let running = hold.state() == HoldState::Running;
        Ok((!running, reused && running))
    }

    /// Makes `waiter` wait for the event, and returns whether that kept it behind `hold`.
    fn is_ordered(&self, waiter: &Stream, hold: &Hold) -> Result<bool> {
        waiter.wait(&self.event)?;
        Ok(!self.overtakes(1, waiter, hold, WINDOW)?)
    }

    fn prove_independent(&self, waiter: &Stream, hold: &Hold) -> Result<()> {
        if self.overtakes(0, waiter, hold, 5 * WINDOW)? {
            Ok(())
        } else {
            Err(Error::Harness("two streams share a hardware queue, which hides the answer".into()))
        }
    }

    /// Whether a wait for a recorded event takes effect, optionally after the recording stream is
    /// destroyed.
    fn wait_holds(&self, destroy: bool) -> Result<bool> {
        let (held, waiter) = (self.stream()?, self.stream()?);
        // The hold must expire if the destroy blocks, and must outlast the window if it does not.
        let hold = self.hold(0, if destroy { 2 * WINDOW } else { HOLD_LIMIT }, &held, None)?;
        self.prove_independent(&waiter, hold)?;
        held.record(&self.event)?;
        if destroy {
            Self::destroy(held)?;
        }
        self.is_ordered(&waiter, hold)
    }

    /// Whether a wait for a stop event takes effect. The calls are those of the `fused` variant: a
    /// plain record on one stream, a stop event on a second, and a wait on a third.
    fn stop_event_holds(&self, destroy: bool) -> Result<bool> {
        let (earlier, held, waiter) = (self.stream()?, self.stream()?, self.stream()?);
        earlier.record(&self.event)?;
        earlier.synchronize()?;
        if destroy {
            Self::destroy(earlier)?;
        }
        let hold = self.hold(0, HOLD_LIMIT, &held, Some(&self.event))?;
        self.prove_independent(&waiter, hold)?;
        self.is_ordered(&waiter, hold)
    }

    /// Counts the hardware queues by holding every stream. Only one hold can start on each queue.
    fn queues(&self) -> Result<usize> {
        let streams = self.holds.iter().map(|_| self.stream()).collect::<Result<Vec<_>>>()?;
        for (hold, stream) in self.holds.iter().zip(&streams) {
            self.kernels.hold(hold, HOLD_LIMIT, stream, None)?;
        }
        let started = || self.holds.iter().filter(|hold| hold.state() != HoldState::Queued).count();
        if !within(HOLD_LIMIT, || started() > 0) {
            return Err(Error::Harness("a hold did not start".into()));
        }
        // The count is final once a whole window has passed in which no further hold started.
        let mut queues = started();
        while queues < POOLED_STREAMS && within(WINDOW, || started() > queues) {
            queues = started();
        }
        self.holds.iter().for_each(Hold::release);
        self.runtime.synchronize()?;
        Ok(queues)
    }

    /// Makes `call` on a destroyed stream, and describes the status that it returns.
    fn stale(&self, call: StaleCall, journal: &mut Journal) -> Result<String> {
        let buffer = || Buffer::zeroed(self.runtime, DataType::U8, 4).map(ManuallyDrop::new);
        let (from, to, stream) = (buffer()?, buffer()?, self.stream()?);
        self.kernels.mark(&self.marks[0], &stream)?;
        stream.synchronize()?;
        let handle = stream.handle();
        Self::destroy(stream)?;
        journal.at("using a destroyed stream", Stage::AfterDestroy)?;
        // SAFETY: this is a deliberate use after free inside the runtime. The process exists only
        // to observe the result, and the harness expects that it may crash.
        let result = unsafe {
            let stale = Stream::unchecked(self.runtime, handle);
            match call {
                StaleCall::Record => stale.record(&self.event),
                StaleCall::Query => stale.query(),
                StaleCall::Copy => to.copy_from(&from, &stale),
                StaleCall::Synchronize => stale.synchronize(),
                StaleCall::Destroy => stale.owning().destroy(),
                StaleCall::Wait => stale.wait(&self.event),
                StaleCall::Launch => self.kernels.mark(&self.marks[1], &stale),
            }
        };
        match result {
            Ok(()) => Ok("success".into()),
            Err(gpu::Error::Call { code, .. }) => Ok(format!("error {code}")),
            Err(other) => Err(other.into()),
        }
    }
}
