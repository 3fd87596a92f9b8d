//! Compiles the steps that create, destroy, order and hold streams.

use super::state::{ActiveHold, Checked, Compiler, StreamInfo};
use crate::scenario::{
    order::{Clock, Timestamp},
    program::{Expectation, NULL, Op, StreamId},
    step::StreamKind,
};

/// The most streams in a scenario. The clocks' memory grows with the square of this number.
const MAX_STREAMS: usize = 4096;
/// The most holds in a scenario. Each hold, and each expectation during one, needs its own pinned
/// memory.
const MAX_HOLDS: usize = 256;

impl Compiler {
    pub fn add_stream(
        &mut self,
        name: &str,
        kind: Option<StreamKind>,
        replaceable: bool,
    ) -> StreamId {
        let id = self.streams.len();
        self.streams.push(StreamInfo {
            live: true,
            is_of_thread: self.is_in_thread,
            replaceable,
            clock: Clock::default(),
        });
        self.stream_ids.insert(name.into(), id);
        self.program.stream_names.push(name.into());
        self.program.stream_kinds.push(kind);
        id
    }

    fn known(&self, name: &str) -> Checked<StreamId> {
        self.stream_ids
            .get(name)
            .copied()
            .ok_or_else(|| format!("no stream `{name}` has been created"))
    }

    pub fn live(&self, name: &str) -> Checked<StreamId> {
        let id = self.known(name)?;
        if self.streams[id].live {
            Ok(id)
        } else {
            Err(format!("stream `{name}` has been destroyed"))
        }
    }

    pub fn destroyed(&self, name: &str) -> Checked<StreamId> {
        let id = self.known(name)?;
        if self.streams[id].live {
            Err(format!("stream `{name}` has not been destroyed"))
        } else if self.streams[id].is_of_thread {
            Err(format!("the handle of stream `{name}` is known only to the thread that made it"))
        } else {
            Ok(id)
        }
    }

    pub fn is_per_thread(&self, id: StreamId) -> bool {
        self.program.stream_kinds[id] == Some(StreamKind::PerThread)
    }

    pub fn synchronises_with_null(&self, id: StreamId) -> bool {
        matches!(self.program.stream_kinds[id], Some(StreamKind::PerThread | StreamKind::Blocking))
    }

    /// Adds a piece of work to a stream.
    pub fn enqueue(&mut self, id: StreamId) -> Timestamp {
        let is_partner = |other| {
            if id == NULL {
                self.synchronises_with_null(other) && self.streams[other].live
            } else {
                other == NULL && self.synchronises_with_null(id)
            }
        };
        let partners: Vec<Clock> = (0..self.streams.len())
            .filter(|&other| is_partner(other))
            .map(|other| self.streams[other].clock.clone())
            .collect();
        partners.iter().for_each(|clock| self.streams[id].clock.join(clock));
        self.advance(id)
    }

    fn advance(&mut self, id: StreamId) -> Timestamp {
        let stream = &mut self.streams[id];
        stream.replaceable = false;
        stream.clock.join(&self.host);
        stream.clock.advance(id)
    }

    pub fn create(
        &mut self,
        name: &str,
        handle_of: Option<&str>,
        kind: Option<StreamKind>,
    ) -> Checked<Op> {
        if self.live(name).is_ok() || self.holds.contains_key(name) {
            return Err(format!("stream `{name}` exists already, or is still held"));
        }
        if self.streams.len() - self.communicators.len() > MAX_STREAMS {
            return Err(format!("a scenario can create {MAX_STREAMS} streams at most"));
        }
        let handle_of = handle_of.map(|other| self.destroyed(other)).transpose()?;
        self.program.wanted_handles.extend(handle_of);
        let per_thread = kind == Some(StreamKind::PerThread);
        if per_thread && handle_of.is_some() {
            return Err("a per-thread stream has a fixed handle".into());
        }
        if handle_of.is_some() && !matches!(kind, None | Some(StreamKind::OwnThread)) {
            return Err("`handle-of` makes a non-blocking stream of the default priority".into());
        }
        Ok(Op::Create {
            stream: self.add_stream(name, kind, handle_of.is_none() && !per_thread),
            handle_of,
        })
    }

    pub fn destroy(&mut self, name: &str) -> Checked<Op> {
        let stream = self.live(name)?;
        if stream == NULL || self.is_per_thread(stream) {
            return Err("the null stream and per-thread streams cannot be destroyed".into());
        }
        self.streams[stream].live = false;
        self.communicators.iter_mut().for_each(|communicator| communicator.after_destroy = true);
        let clock = &self.streams[stream].clock;
        Ok(Op::Destroy {
            stream,
            pending_holds: self
                .holds
                .values()
                .filter(|hold| clock.follows(hold.timestamp))
                .map(|hold| hold.index)
                .collect(),
        })
    }

    pub fn record(&mut self, stream: &str, event: &str) -> Checked<Op> {
        let stream = self.live(stream)?;
        self.enqueue(stream);
        let next = self.events.len();
        let (event, clock) = self.events.entry(event.into()).or_insert((next, Clock::default()));
        clock.clone_from(&self.streams[stream].clock);
        self.program.events = self.program.events.max(*event + 1);
        Ok(Op::Record { stream, event: *event })
    }

    pub fn wait(&mut self, stream: &str, event: &str) -> Checked<Op> {
        let stream = self.live(stream)?;
        // A runtime may skip a wait for a finished event, so a wait does not synchronise implicitly
        // with the null stream.
        self.advance(stream);
        let (event, clock) = self
            .events
            .get(event)
            .ok_or_else(|| format!("event `{event}` has not been recorded"))?;
        self.streams[stream].clock.join(clock);
        Ok(Op::Wait { stream, event: *event })
    }

    pub fn sync(&mut self, stream: Option<&str>) -> Checked<Op> {
        let stream = stream.map(|name| self.live(name)).transpose()?;
        let awaited = stream.map_or(&self.streams[..], |id| &self.streams[id..=id]);
        awaited.iter().for_each(|stream| self.host.join(&stream.clock));
        self.not_behind_a_hold(&self.host)?;
        Ok(Op::Sync { stream })
    }

    /// Compiles a `poll`. It orders nothing in the model, since the stack is not told of it.
    pub fn poll(&mut self, stream: &str) -> Checked<Op> {
        let stream = self.live(stream)?;
        self.enqueue(stream);
        self.not_behind_a_hold(&self.streams[stream].clock).map(|()| Op::Poll { stream })
    }

    pub fn not_behind_a_hold(&self, clock: &Clock) -> Checked<()> {
        match self
            .holds
            .iter()
            .filter(|(_, hold)| clock.follows(hold.timestamp))
            .map(|(name, _)| name)
            .min()
        {
            Some(name) => {
                Err(format!("it would wait for the hold on `{name}`, which has not been released"))
            }
            None => Ok(()),
        }
    }

    pub fn hold(&mut self, name: &str) -> Checked<Op> {
        let (stream, index) = (self.live(name)?, self.program.holds);
        self.not_behind_a_hold(&self.streams[stream].clock)?;
        if index == MAX_HOLDS {
            return Err(format!("a scenario can have {MAX_HOLDS} holds at most"));
        }
        let timestamp = self.enqueue(stream);
        self.holds.insert(name.into(), ActiveHold { index, timestamp });
        self.program.holds += 1;
        Ok(Op::Hold { stream, hold: index })
    }

    fn active_hold(&self, name: &str) -> Checked<ActiveHold> {
        self.holds.get(name).copied().ok_or_else(|| format!("stream `{name}` is not held"))
    }

    pub fn release(&mut self, name: &str) -> Checked<Op> {
        let hold = self.active_hold(name)?.index;
        self.holds.remove(name);
        Ok(Op::Release { hold })
    }

    pub fn prove_independent(&mut self, name: &str, held: &str) -> Checked<Op> {
        let (stream, hold) = (self.live(name)?, self.active_hold(held)?.index);
        self.not_behind_a_hold(&self.streams[stream].clock)?;
        self.independent.insert((stream, self.known(held)?));
        // The stream stops being replaceable here, because a later replacement would undo this
        // proof.
        Ok(Op::ProveIndependent {
            stream,
            hold,
            replaceable: std::mem::take(&mut self.streams[stream].replaceable),
        })
    }

    /// Compiles `expect-blocked`, `expect-free` or `prove-free`.
    pub fn expect_during_hold(
        &mut self,
        name: &str,
        held: &str,
        expectation: Expectation,
    ) -> Checked<Op> {
        let (stream, hold) = (self.live(name)?, self.active_hold(held)?);
        let clock = &self.streams[stream].clock;
        if expectation != Expectation::Blocked {
            self.not_behind_a_hold(clock)?;
        } else if !clock.follows(hold.timestamp) {
            let hint = if self.communicators.len() > 1 && self.last_launch.is_none() {
                "; communicators follow each other only with `implicit-order = true`"
            } else {
                ""
            };
            return Err(format!("nothing orders stream `{name}` after the hold on `{held}`{hint}"));
        }
        if !self.independent.contains(&(stream, self.known(held)?)) {
            return Err(format!(
                "no `prove-independent` step has shown that `{name}` and `{held}` are on different hardware queues"
            ));
        }
        Ok(Op::Expect { stream, hold: hold.index, expectation })
    }
}
