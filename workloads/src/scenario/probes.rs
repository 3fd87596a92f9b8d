//! The probes, which observe whether streams are ordered, and prove that a scenario set up the
//! condition that it tests.
//!
//! Progress is read from flags that kernels write to host memory. Asking the runtime instead could
//! move an idle stream to another hardware queue.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use streamgate_gpu::{HoldState, Kernel, Stream};
use streamgate_trace::WorkKind;

use super::{
    heap,
    issuer::new_stream,
    program::{Expectation, StreamId},
    state::{Interpreter, MAX_REPLACEMENTS, RankResources},
    timeouts::{BLOCKED, FREE, HOLD, OVERTAKE},
};
use crate::{
    error::Result,
    journal::{Entry, Signature},
    world::Member,
};

/// A destroy that has not returned after this long is assumed to be waiting for a hold.
const DESTROY_GRACE: Duration = Duration::from_millis(300);

const MAX_TRIES_FOR_A_HANDLE: usize = 64;

impl Interpreter<'_, '_> {
    fn name(&self, stream: StreamId) -> String {
        format!("`{}`", self.program.stream_names[stream])
    }

    /// Queues a fresh mark on `stream`, and returns its index.
    fn mark(&mut self, stream: StreamId) -> Result<usize> {
        let mark = self.marks_used;
        self.marks_used += 1;
        self.issue(stream, (WorkKind::Kernel, Kernel::Mark.name()), |member, resources, on| {
            member.kernels.mark(&resources.marks[mark], on)
        })?;
        Ok(mark)
    }

    /// Launches a hold on `stream`, and waits until it is running.
    pub(super) fn hold(&mut self, stream: StreamId, hold: usize) -> Result<()> {
        let limit = self.limit(HOLD);
        self.issue(stream, (WorkKind::Kernel, Kernel::Hold.name()), |member, resources, on| {
            member.kernels.hold(&resources.holds[hold], limit, on, None)
        })?;
        if self.wait_until(HOLD, |ranks| {
            ranks.iter().all(|resources| resources.holds[hold].state() != HoldState::Queued)
        }) {
            return Ok(());
        }
        self.report(Entry::Doubt(format!("the hold on {} did not start", self.name(stream))))
    }

    /// Creates `stream` with the handle that the destroyed `old_stream` had, and journals whether
    /// that worked.
    pub(super) fn create_with_handle(
        &mut self,
        stream: StreamId,
        old_stream: StreamId,
    ) -> Result<()> {
        let runtime = self.world.runtime;
        if self.world.setup.keeps_streams {
            self.for_each_rank(|_, resources| {
                let new = resources
                    .replacements
                    .remove(&old_stream)
                    .map_or_else(|| Stream::create(runtime), Ok);
                new.map(|new| resources.install(stream, new))
            })?;
            return self.report_kept(old_stream);
        }
        // With several devices, a handle that one rank freed can go to another. Freed handles come
        // back newest first, so the ranks take theirs in the reverse of the order of destruction.
        let mut found = true;
        for (member, resources) in self.world.members.iter().zip(&mut self.ranks).rev() {
            runtime.set_device(member.device)?;
            resources.reserved.remove(&old_stream);
            for _ in 0..MAX_TRIES_FOR_A_HANDLE {
                resources.install(stream, Stream::create(runtime)?);
                if resources.handles[stream] == resources.handles[old_stream] {
                    break;
                }
            }
            found &= resources.handles[stream] == resources.handles[old_stream];
        }
        let (new, old, handle) =
            (self.name(stream), self.name(old_stream), self.ranks[0].handles[old_stream]);
        self.report(if found {
            Entry::Note(format!("{new} took handle {handle} of the destroyed {old}"))
        } else {
            Entry::Doubt(format!("none of {MAX_TRIES_FOR_A_HANDLE} new streams took the handle of the destroyed {old}"))
        })
    }

    /// Journals that a destroyed stream was kept alive. Its handle is not probed, because that
    /// would itself be a use after destroy.
    fn report_kept(&mut self, old_stream: StreamId) -> Result<()> {
        let note = format!(
            "the handle of {} is kept-alive, so only the control proves the trigger",
            self.name(old_stream)
        );
        self.report(Entry::Note(note))
    }

    /// Journals whether the destroyed stream's handle really belongs to no live stream.
    pub(super) fn prove_dangling(&mut self, stream: StreamId) -> Result<()> {
        if self.world.setup.keeps_streams {
            return self.report_kept(stream);
        }
        let (runtime, name) = (self.world.runtime, self.name(stream));
        let ours = || {
            self.ranks
                .iter()
                .flat_map(|resources| resources.streams.iter().flatten().chain(&resources.rejected))
        };
        let handles = || self.ranks.iter().map(|resources| resources.handles[stream]);
        let answers: Vec<_> = handles().map(|handle| handle.is_live(runtime)).collect();
        let reused = handles().any(|handle| ours().any(|live| live.handle() == handle));
        let handle = self.ranks[0].handles[stream];
        self.report(if reused || answers.contains(&Some(true)) {
            Entry::Doubt(format!(
                "the handle of the destroyed {name} belongs to a live stream, so it does not dangle"
            ))
        } else {
            let proof = if answers.contains(&None) {
                "no stream created since has it"
            } else {
                "the runtime rejects it"
            };
            Entry::Note(format!("handle {handle} of {name} dangles: {proof}"))
        })
    }

    /// Destroys a stream. If its work is behind `pending_holds`, also journals whether the destroy
    /// waited for that work.
    pub(super) fn destroy(&mut self, stream: StreamId, pending_holds: &[usize]) -> Result<()> {
        if self.world.setup.keeps_streams
            && pending_holds.is_empty()
            && self.program.wanted_handles.contains(&stream)
        {
            self.choose_replacement(stream)?;
        }
        let was_held =
            !pending_holds.is_empty() && pending_holds.iter().all(|&hold| self.is_holding(hold));
        let last_work = if pending_holds.is_empty() { None } else { Some(self.mark(stream)?) };
        let to_destroy: Vec<Stream> = self
            .ranks
            .iter_mut()
            .filter_map(|resources| resources.streams[stream].take())
            .collect();
        let (runtime, members, ranks) = (self.world.runtime, &self.world.members, &self.ranks);
        let is_wanted = self.program.wanted_handles.contains(&stream);
        let destroy_all = || {
            let destroy = |(to_destroy, member): (Stream, &Member)| {
                runtime.set_device(member.device)?;
                let handle = to_destroy.handle();
                if is_wanted {
                    to_destroy.destroy().map(|()| heap::reserve(handle))
                } else {
                    heap::with_freed_memory_poisoned(|| to_destroy.destroy()).map(|()| None)
                }
            };
            to_destroy
                .into_iter()
                .zip(members)
                .map(destroy)
                .collect::<streamgate_gpu::Result<Vec<_>>>()
        };

        // HIP's destroy waits for the stream's work, so another thread must release the holds.
        let holds: Vec<_> = ranks
            .iter()
            .flat_map(|resources| pending_holds.iter().map(|&hold| &resources.holds[hold]))
            .collect();
        let (returned, has_returned) = mpsc::channel::<()>();
        let blocks = thread::scope(|scope| {
            last_work.map(|_| {
                scope.spawn(move || {
                    if has_returned.recv_timeout(DESTROY_GRACE) == Err(RecvTimeoutError::Timeout) {
                        holds.iter().for_each(|hold| hold.release());
                    }
                })
            });
            let destroyed = destroy_all();
            drop(returned);
            destroyed
        })?;
        for (resources, block) in self.ranks.iter_mut().zip(blocks) {
            resources.reserved.extend(block.map(|block| (stream, block)));
        }

        let Some(last_work) = last_work else { return Ok(()) };
        let name = self.name(stream);
        let waited =
            was_held && self.ranks.iter().all(|resources| resources.marks[last_work].is_set());
        // On a runtime whose destroy is not meant to wait, a slow destroy proves nothing, and the
        // run is inconclusive.
        if waited && runtime.api().destroy_blocks() {
            pending_holds.iter().for_each(|&hold| self.ended_by_destroy[hold] = true);
            self.report(Entry::DestroyBlocks)?;
            self.report(Entry::Note(format!(
                "destroying {name} waited for its held work, so nothing can overtake that work"
            )))
        } else if pending_holds.iter().all(|&hold| self.is_holding(hold)) {
            self.report(Entry::Note(format!("destroying {name} returned while its work was held")))
        } else {
            self.report(Entry::Doubt(format!("the hold had ended when destroying {name} returned")))
        }
    }

    /// Proves that `stream` does not share a hardware queue with a hold, by running a kernel past
    /// the hold. A `replaceable` stream that fails is swapped for a new one.
    pub(super) fn prove_independent(
        &mut self,
        stream: StreamId,
        hold: usize,
        replaceable: bool,
    ) -> Result<()> {
        if self.ended_by_destroy[hold] {
            return Ok(());
        }
        let (runtime, name) = (self.world.runtime, self.name(stream));
        let kind = self.program.stream_kinds[stream];
        for replaced in 0.. {
            let mark = self.mark(stream)?;
            let overtook = self.wait_until(OVERTAKE, |ranks| {
                ranks.iter().all(|resources| resources.marks[mark].is_set())
            });
            if !self.is_holding(hold) {
                return self.report(Entry::Doubt(format!(
                    "the hold ended before {name} was proved independent of it"
                )));
            }
            if overtook {
                let tries = if replaced > 0 {
                    let noun = if replaced == 1 { "stream" } else { "streams" };
                    format!(", after {replaced} {noun} that shared its queue")
                } else {
                    String::new()
                };
                return self.report(Entry::Note(format!(
                    "a plain kernel on {name} overtook the hold{tries}"
                )));
            }
            if !replaceable || replaced == MAX_REPLACEMENTS {
                break;
            }
            self.for_each_rank(|_, resources| {
                if resources.marks[mark].is_set() {
                    Ok(())
                } else {
                    new_stream(runtime, kind).map(|new| resources.install(stream, new))
                }
            })?;
        }
        self.shares_a_queue = true;
        self.report(Entry::Doubt(format!("no plain kernel on {name} overtook the hold: they share a hardware queue, which hides any missing or false edge")))?;
        self.report(Entry::Void(
            Signature::FalseEdge,
            format!("{name} shares a hardware queue with the hold"),
        ))
    }

    /// Checks whether `stream` finishes during a hold, and journals how that compares with
    /// `expectation`.
    pub(super) fn expect_during_hold(
        &mut self,
        stream: StreamId,
        hold: usize,
        expectation: Expectation,
    ) -> Result<()> {
        let (mark, name) = (self.mark(stream)?, self.name(stream));
        // A collective cannot finish before every rank has queued it.
        self.world.peers.barrier()?;
        if self.ended_by_destroy[hold] {
            let inconclusive =
                Entry::Doubt(format!("a destroy ended the hold before {name} was judged"));
            return if self.program.allows_blocking_destroy {
                Ok(())
            } else {
                self.report(inconclusive)
            };
        }
        let set = |resources: &RankResources| resources.marks[mark].is_set();
        let (timeout, finished) = match expectation {
            Expectation::Blocked => {
                (BLOCKED, self.wait_until(BLOCKED, |ranks| ranks.iter().any(set)))
            }
            _ => (FREE, self.wait_until(FREE, |ranks| ranks.iter().all(set))),
        };
        let waited = format!("{} ms", self.limit(timeout).as_millis());
        // Read the hold's state after the marks: a hold that is running now was running when they
        // were set.
        let (holding, finished) = match expectation {
            // A library that blocked the host until the hold expired has also waited for the hold.
            Expectation::Free | Expectation::FreeForProof if self.blocked_the_host[hold] => {
                (true, false)
            }
            _ => (self.is_holding(hold), finished),
        };
        self.report(match (holding, expectation, finished) {
            (false, ..) => Entry::Doubt(format!("the hold had ended before {name} was judged")),
            (_, Expectation::Blocked, true) => {
                Entry::Failure(Signature::LostEdge, format!("{name} finished while the work that it must follow was held"))
            }
            (_, Expectation::Blocked, false) => Entry::Note(format!("{name} stayed behind the held work for {waited}")),
            (_, Expectation::Free, true) => Entry::Note(format!("{name} finished during the unrelated hold")),
            (_, Expectation::Free, false) => {
                Entry::Failure(Signature::FalseEdge, format!("{name} waited over {waited} for a held stream that it has nothing to do with"))
            }
            (_, Expectation::FreeForProof, true) => return Ok(()),
            (_, Expectation::FreeForProof, false) => Entry::Void(
                Signature::FalseEdge,
                format!("{name} waits for the hold even with nothing to follow: a stream of the library's own shares the held queue, which hides any missing or false edge"),
            ),
        })
    }
}
