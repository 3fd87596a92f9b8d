//! Sees order from outside, and proves that a scenario's trigger fired.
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
    program::{Expectation, StreamId},
    state::{Interpreter, Lane, MOST_REPLACEMENTS},
    timeouts::{BLOCKED, FREE, HOLD, OVERTAKE},
};
use crate::{
    error::Result,
    journal::{Entry, Signature},
    world::Member,
};

/// A destroy that has not returned after this long is waiting for a hold.
const DESTROY_GRACE: Duration = Duration::from_millis(300);

const MOST_TRIES_FOR_A_HANDLE: usize = 64;

impl Interpreter<'_, '_> {
    fn name(&self, stream: StreamId) -> String {
        format!("`{}`", self.program.stream_names[stream])
    }

    /// Queues a fresh mark on `stream`, and returns its index.
    fn mark(&mut self, stream: StreamId) -> Result<usize> {
        let mark = self.marks_used;
        self.marks_used += 1;
        self.issue(stream, (WorkKind::Kernel, Kernel::Mark.name()), |member, lane, on| {
            member.kernels.mark(&lane.marks[mark], on)
        })?;
        Ok(mark)
    }

    pub(super) fn hold(&mut self, stream: StreamId, hold: usize) -> Result<()> {
        let limit = self.limit(HOLD);
        self.issue(stream, (WorkKind::Kernel, Kernel::Hold.name()), |member, lane, on| {
            member.kernels.hold(&lane.holds[hold], limit, on, None)
        })?;
        if self.wait_until(HOLD, |lanes| {
            lanes.iter().all(|lane| lane.holds[hold].state() != HoldState::Queued)
        }) {
            return Ok(());
        }
        self.report(Entry::Doubt(format!("the hold on {} did not start", self.name(stream))))
    }

    pub(super) fn create_with_handle(&mut self, stream: StreamId, dead: StreamId) -> Result<()> {
        let runtime = self.world.runtime;
        if self.world.setup.keeps_streams {
            self.each(|_, lane| {
                let new = lane.successors.remove(&dead).map_or_else(|| Stream::create(runtime), Ok);
                new.map(|new| lane.install(stream, new))
            })?;
            return self.report_kept(dead);
        }
        // With several devices, a handle that one rank freed can go to another. Freed handles come
        // back newest first, so the ranks take theirs in the reverse of the order of destruction.
        let mut found = true;
        for (member, lane) in self.world.members.iter().zip(&mut self.lanes).rev() {
            runtime.set_device(member.device)?;
            lane.reserved.remove(&dead);
            for _ in 0..MOST_TRIES_FOR_A_HANDLE {
                lane.install(stream, Stream::create(runtime)?);
                if lane.handles[stream] == lane.handles[dead] {
                    break;
                }
            }
            found &= lane.handles[stream] == lane.handles[dead];
        }
        let (new, old, handle) = (self.name(stream), self.name(dead), self.lanes[0].handles[dead]);
        self.report(if found {
            Entry::Note(format!("{new} took handle {handle} of the destroyed {old}"))
        } else {
            Entry::Doubt(format!("none of {MOST_TRIES_FOR_A_HANDLE} new streams took the handle of the destroyed {old}"))
        })
    }

    /// Asking the runtime about the handle would itself be a use after destroy.
    fn report_kept(&mut self, dead: StreamId) -> Result<()> {
        let note = format!(
            "the handle of {} is kept-alive, so only the control proves the trigger",
            self.name(dead)
        );
        self.report(Entry::Note(note))
    }

    pub(super) fn prove_dangling(&mut self, stream: StreamId) -> Result<()> {
        if self.world.setup.keeps_streams {
            return self.report_kept(stream);
        }
        let (runtime, name) = (self.world.runtime, self.name(stream));
        let ours =
            || self.lanes.iter().flat_map(|lane| lane.streams.iter().flatten().chain(&lane.parked));
        let handles = || self.lanes.iter().map(|lane| lane.handles[stream]);
        let answers: Vec<_> = handles().map(|handle| handle.is_live(runtime)).collect();
        let reused = handles().any(|handle| ours().any(|live| live.handle() == handle));
        let handle = self.lanes[0].handles[stream];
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

    pub(super) fn destroy(&mut self, stream: StreamId, spans: &[usize]) -> Result<()> {
        if self.world.setup.keeps_streams
            && spans.is_empty()
            && self.program.wanted_handles.contains(&stream)
        {
            self.choose_successor(stream)?;
        }
        let was_held = !spans.is_empty() && spans.iter().all(|&hold| self.is_holding(hold));
        let last_work = if spans.is_empty() { None } else { Some(self.mark(stream)?) };
        let doomed: Vec<Stream> =
            self.lanes.iter_mut().filter_map(|lane| lane.streams[stream].take()).collect();
        let (runtime, members, lanes) = (self.world.runtime, &self.world.members, &self.lanes);
        let is_wanted = self.program.wanted_handles.contains(&stream);
        let destroy_all = || {
            let destroy = |(doomed, member): (Stream, &Member)| {
                runtime.set_device(member.device)?;
                let handle = doomed.handle();
                if is_wanted {
                    doomed.destroy().map(|()| heap::reserve(handle))
                } else {
                    heap::scribbling(|| doomed.destroy()).map(|()| None)
                }
            };
            doomed.into_iter().zip(members).map(destroy).collect::<streamgate_gpu::Result<Vec<_>>>()
        };

        // HIP's destroy waits for the stream's work, so someone else must end the holds.
        let holds: Vec<_> =
            lanes.iter().flat_map(|lane| spans.iter().map(|&hold| &lane.holds[hold])).collect();
        let (returned, watch) = mpsc::channel::<()>();
        let blocks = thread::scope(|scope| {
            last_work.map(|_| {
                scope.spawn(move || {
                    if watch.recv_timeout(DESTROY_GRACE) == Err(RecvTimeoutError::Timeout) {
                        holds.iter().for_each(|hold| hold.release());
                    }
                })
            });
            let destroyed = destroy_all();
            drop(returned);
            destroyed
        })?;
        for (lane, block) in self.lanes.iter_mut().zip(blocks) {
            lane.reserved.extend(block.map(|block| (stream, block)));
        }

        let Some(last_work) = last_work else { return Ok(()) };
        let name = self.name(stream);
        let waited = was_held && self.lanes.iter().all(|lane| lane.marks[last_work].is_set());
        // Where destroy is not meant to wait, a slow one proves nothing; the next probe will say so.
        if waited && runtime.api().destroy_blocks() {
            spans.iter().for_each(|&hold| self.outlasted[hold] = true);
            self.report(Entry::DestroyBlocks)?;
            self.report(Entry::Note(format!(
                "destroying {name} waited for its held work, so nothing can overtake that work"
            )))
        } else if spans.iter().all(|&hold| self.is_holding(hold)) {
            self.report(Entry::Note(format!("destroying {name} returned while its work was held")))
        } else {
            self.report(Entry::Doubt(format!("the hold had ended when destroying {name} returned")))
        }
    }

    pub(super) fn prove_independent(
        &mut self,
        stream: StreamId,
        hold: usize,
        replaceable: bool,
    ) -> Result<()> {
        if self.outlasted[hold] {
            return Ok(());
        }
        let (runtime, name) = (self.world.runtime, self.name(stream));
        for replaced in 0.. {
            let mark = self.mark(stream)?;
            let overtook = self
                .wait_until(OVERTAKE, |lanes| lanes.iter().all(|lane| lane.marks[mark].is_set()));
            if !self.is_holding(hold) {
                return self.report(Entry::Doubt(format!(
                    "the hold ended before {name} was proved independent of it"
                )));
            }
            if overtook {
                let tries = if replaced > 0 {
                    format!(", after {replaced} streams that shared its queue")
                } else {
                    String::new()
                };
                return self.report(Entry::Note(format!(
                    "a plain kernel on {name} overtook the hold{tries}"
                )));
            }
            if !replaceable || replaced == MOST_REPLACEMENTS {
                break;
            }
            self.each(|_, lane| {
                if lane.marks[mark].is_set() {
                    Ok(())
                } else {
                    Stream::create(runtime).map(|new| lane.install(stream, new))
                }
            })?;
        }
        self.report(Entry::Doubt(format!("no plain kernel on {name} overtook the hold: they share a hardware queue, which hides any missing or false edge")))?;
        self.report(Entry::Void(
            Signature::FalseEdge,
            format!("{name} shares a hardware queue with the hold"),
        ))
    }

    pub(super) fn watch(
        &mut self,
        stream: StreamId,
        hold: usize,
        expectation: Expectation,
    ) -> Result<()> {
        let (mark, name) = (self.mark(stream)?, self.name(stream));
        // A collective cannot finish before every rank has queued it.
        self.world.peers.barrier()?;
        if self.outlasted[hold] {
            let doubt = Entry::Doubt(format!("a destroy ended the hold before {name} was judged"));
            return if self.program.destroy_may_settle { Ok(()) } else { self.report(doubt) };
        }
        let set = |lane: &Lane| lane.marks[mark].is_set();
        let (patience, finished) = match expectation {
            Expectation::Blocked => {
                (BLOCKED, self.wait_until(BLOCKED, |lanes| lanes.iter().any(set)))
            }
            _ => (FREE, self.wait_until(FREE, |lanes| lanes.iter().all(set))),
        };
        let waited = format!("{} ms", self.limit(patience).as_millis());
        // Read after the marks: a hold that is running now was running when they were set.
        let (holding, finished) = match expectation {
            // A library that waits on the host has waited all the same.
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
