//! Finds which kernels are a communicator's, and whether each follows the one before.
//!
//! A communicator's kernels are those that the library launches, on one of the streams that it was
//! given, before the outermost call returns. Where several could be meant, any one may give the order.

use crate::{Habits, Hazard, Kind, Model, On, Origin, clock::Moment, habits::Habit};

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
    mixes_events: bool,
    /// For each communicator: its first launch on each stream, and whether any follows its last collective.
    launches: Vec<(usize, Moment, bool)>,
    /// A wait that ordered nothing. It is a finding only if an edge turns out to be lost.
    pub void_wait: Option<Hazard>,
}

#[derive(Default)]
pub(crate) struct Communicator {
    launches: Vec<Moment>,
    member: Option<Member>,
    had_one_stream: bool,
}

fn is_same(a: On, b: On) -> bool {
    a.key() == b.key()
}

impl Group {
    /// Adds a collective call.
    pub fn add(&mut self, member: Member) {
        if !self
            .members
            .iter()
            .any(|known| known.comm == member.comm && is_same(known.on, member.on))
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
        self.members.iter().any(|member| is_same(member.on, on))
    }

    pub(crate) fn did(&self, on: On, deed: Deed) -> bool {
        self.deeds.iter().any(|&(other, done)| done == deed && is_same(other, on))
    }

    /// Whether each record and wait can be put down to one communicator: there is only one, or each
    /// has one stream to itself.
    fn tells_habits(&self) -> bool {
        let pairs = || {
            self.members
                .iter()
                .enumerate()
                .flat_map(|(index, a)| self.members[..index].iter().map(move |b| (a, b)))
        };
        pairs().all(|(a, b)| a.comm == b.comm)
            || pairs().all(|(a, b)| a.comm != b.comm && !is_same(a.on, b.on))
    }

    fn habits(&self, on: On, has_one_stream: bool, before: &Communicator) -> Habits {
        let mut habits = Habits::default();
        let (stops, waits) = (
            self.did(on, Deed::StopEvent),
            self.did(on, Deed::Wait) || self.did(on, Deed::EmptyWait),
        );
        habits.note(Habit::MixesEvents, self.mixes_events);
        if !has_one_stream {
            habits.note(
                if stops { Habit::StopsOnSeveralStreams } else { Habit::NoStopOnSeveralStreams },
                true,
            );
            return habits;
        }
        habits.note(Habit::Launches, true);
        habits.note(Habit::Stops, stops);
        habits.note(Habit::Records, self.did(on, Deed::Record));
        habits.note(Habit::WaitsForNothing, self.did(on, Deed::EmptyWait));
        let Some(last) = before.member.map(|member| member.on).filter(|_| before.had_one_stream)
        else {
            return habits;
        };
        if is_same(last, on) {
            habits.note(
                if waits { Habit::WaitsOnSameStream } else { Habit::NoWaitOnSameStream },
                !On::is_special(on.handle),
            );
            habits.note(
                Habit::UsesOwnStream,
                self.deeds.iter().any(|&(other, _)| !self.names(other)),
            );
        } else {
            habits.note(
                Habit::RecordsOnLastStream,
                !self.names(last) && self.did(last, Deed::Record),
            );
            habits.note(
                if waits { Habit::WaitsAfterNull } else { Habit::NoWaitAfterNull },
                last.is_null(),
            );
        }
        habits
    }
}

fn named(on: On) -> String {
    match on.handle {
        0 | 1 => "the null stream".into(),
        2 => "a thread's own stream".into(),
        handle => format!("stream {handle:#x}"),
    }
}

impl Model {
    pub(crate) fn launch_in(&mut self, group: &mut Group, moment: Moment) {
        let stream = &self.streams[moment.slot];
        let is_alone = group.members.iter().all(|member| member.comm == group.members[0].comm);
        for member in
            group.members.iter().filter(|member| is_alone || is_same(member.on, stream.key))
        {
            let before =
                self.communicators.get(&member.comm).map_or(&[][..], |comm| &comm.launches);
            let follows =
                before.is_empty() || before.iter().any(|&earlier| stream.clock.follows(earlier));
            match group
                .launches
                .iter_mut()
                .find(|(comm, first, _)| *comm == member.comm && first.slot == moment.slot)
            {
                Some((.., known)) => *known |= follows,
                None => group.launches.push((member.comm, moment, follows)),
            }
        }
    }

    /// Closes a group. Returns the edges that it lost, and how the library went about it.
    pub fn end_group(&mut self, group: &Group) -> (Vec<Hazard>, Habits) {
        let (mut hazards, mut habits) = (Vec::new(), Habits::default());
        for member in group.leaders() {
            let launches = || group.launches.iter().filter(|(comm, ..)| *comm == member.comm);
            // A capture launches nothing. Neither does a copy-engine collective or another thread's
            // launch; but whatever orders those, it orders them after what came before.
            if launches().next().is_none() {
                continue;
            }
            let (comm, has_one_stream) = (
                self.communicators.entry(member.comm).or_default(),
                group.streams_of(member.comm).count() == 1,
            );
            if group.tells_habits() {
                // Of several streams, the library chooses which one gets the kernel.
                let stopped =
                    group.streams_of(member.comm).find(|&on| group.did(on, Deed::StopEvent));
                habits |= group.habits(stopped.unwrap_or(member.on), has_one_stream, comm);
            }
            if let Some(earlier) = comm.member.filter(|_| !launches().any(|&(.., follows)| follows))
            {
                let race = format!(
                    "nothing orders {} on {} after {} on {}, both of communicator {:#x}",
                    member.call,
                    named(member.on),
                    earlier.call,
                    named(earlier.on),
                    member.comm
                );
                let hazard = match group.void_wait.clone() {
                    Some(wait) => {
                        Hazard { message: format!("{}; so {race}", wait.message), ..wait }
                    }
                    None => Hazard::new(Kind::UnorderedCollectives, race),
                };
                hazards.push(Hazard {
                    earlier: Some(Origin { call: earlier.call, stack: [earlier.caller].into() }),
                    ..hazard
                });
            }
            comm.launches.clear();
            comm.launches.extend(launches().map(|&(_, first, _)| first));
            (comm.member, comm.had_one_stream) = (Some(*member), has_one_stream);
        }
        (hazards, habits)
    }

    /// Its handle may come back as another communicator.
    pub fn destroy_communicator(&mut self, comm: usize) {
        self.communicators.remove(&comm);
    }
}
