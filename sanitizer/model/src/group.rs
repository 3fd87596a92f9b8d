//! One thread's open NCCL group: its collective calls, and what the library did while launching them.

use crate::{Hazard, On, clock::Moment};

/// One collective call.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// The communicator's handle.
    pub comm: usize,
    /// The stream that it was given.
    pub on: On,
    /// The call's name.
    pub call: &'static str,
    /// Where it was made. A whole stack for every collective would cost too much.
    pub caller: usize,
}

/// What a library does around its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    Record,
    StopEvent,
    Wait,
    EmptyWait,
}

/// One thread's collective calls from the outermost `ncclGroupStart` to its end, or a lone one.
#[derive(Default)]
pub struct Group {
    /// Each pair of a communicator and a stream, once.
    pub(crate) members: Vec<Member>,
    pub(crate) deeds: Vec<(On, Deed)>,
    pub(crate) mixes_events: bool,
    /// For each communicator: its first launch on each stream, and whether any follows its last collective.
    pub(crate) launches: Vec<(usize, Moment, bool)>,
    /// A wait that ordered nothing. It is a finding only if an edge turns out to be lost.
    pub void_wait: Option<Hazard>,
}

impl Group {
    /// Adds a collective call.
    pub fn add(&mut self, member: Member) {
        if !self
            .members
            .iter()
            .any(|known| known.comm == member.comm && known.on.is_same(member.on))
        {
            self.members.push(member);
        }
    }

    /// A record on `on`, for a guard that runs without the model.
    pub fn note_record(&mut self, on: On) {
        self.note(on, Deed::Record, false);
    }

    pub(crate) fn note(&mut self, on: On, deed: Deed, mixes_events: bool) {
        self.mixes_events |= mixes_events;
        if !self.members.is_empty() && !self.deeds.contains(&(on, deed)) {
            self.deeds.push((on, deed));
        }
    }

    /// Makes it ready for the thread's next group, and keeps its memory.
    pub fn clear(&mut self) {
        self.members.clear();
        self.deeds.clear();
        self.launches.clear();
        (self.mixes_events, self.void_wait) = (false, None);
    }

    /// Whether it holds no collective, as when it only makes communicators.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The first call of each communicator.
    pub(crate) fn leaders(&self) -> impl Iterator<Item = &Member> {
        let is_first = |&(index, member): &(usize, &Member)| {
            self.members[..index].iter().all(|other| other.comm != member.comm)
        };
        self.members.iter().enumerate().filter(is_first).map(|(_, member)| member)
    }

    pub(crate) fn streams_of(&self, comm: usize) -> impl Iterator<Item = On> {
        self.members.iter().filter(move |member| member.comm == comm).map(|member| member.on)
    }

    pub(crate) fn names(&self, on: On) -> bool {
        self.members.iter().any(|member| member.on.is_same(on))
    }

    pub(crate) fn did(&self, on: On, deed: Deed) -> bool {
        self.deeds.iter().any(|&(other, done)| done == deed && other.is_same(on))
    }
}
