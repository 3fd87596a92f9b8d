//! Vector clocks that track which work a scenario's own steps order.
//!
//! The clocks count only the order that every runtime promises: stream order, events, host waits
//! and a communicator's order. Destroying a stream orders nothing, because on CUDA it does not
//! wait.

use super::program::StreamId;

/// How many pieces of each stream's work come before some point.
#[derive(Clone, Default)]
pub struct Clock(Vec<u32>);

/// Identifies one piece of work by its stream and its position in that stream.
#[derive(Clone, Copy)]
pub struct Timestamp(StreamId, u32);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }

    pub fn follows(&self, Timestamp(stream, number): Timestamp) -> bool {
        self.0.get(stream).is_some_and(|&seen| seen >= number)
    }

    /// Whether this clock follows all the work of `stream`, whose clock is `other`.
    pub fn follows_all(&self, stream: StreamId, other: &Self) -> bool {
        let count = |clock: &Self| clock.0.get(stream).copied().unwrap_or(0);
        count(self) >= count(other)
    }

    /// Adds a piece of work to `stream`, whose clock this is.
    pub fn advance(&mut self, stream: StreamId) -> Timestamp {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] += 1;
        Timestamp(stream, self.0[stream])
    }
}

/// The uses of one array that later work could race with.
#[derive(Default)]
pub struct Uses {
    write: Option<Timestamp>,
    /// The latest read on each stream since the write.
    reads: Vec<Timestamp>,
}

/// A race with an earlier use of an array, which was on the given stream.
pub struct Race(pub StreamId);

impl Uses {
    pub fn read(&mut self, now: Timestamp, clock: &Clock) -> Result<(), Race> {
        ordered(self.write, clock)?;
        self.reads.retain(|read| read.0 != now.0);
        self.reads.push(now);
        Ok(())
    }

    pub fn write(&mut self, now: Timestamp, clock: &Clock) -> Result<(), Race> {
        ordered(self.reads.drain(..).chain(self.write.replace(now)), clock)
    }
}

fn ordered(earlier: impl IntoIterator<Item = Timestamp>, clock: &Clock) -> Result<(), Race> {
    earlier
        .into_iter()
        .find(|&timestamp| !clock.follows(timestamp))
        .map_or(Ok(()), |timestamp| Err(Race(timestamp.0)))
}
