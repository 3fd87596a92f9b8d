//! Finds which kernels are a communicator's, and whether each follows the one before.
//!
//! A communicator's kernels are those that the library launches, on one of the streams that it was
//! given, before the outermost call returns. Where several could be meant, any one may give the order.

use crate::{
    Group, Habits, Hazard, Kind, Model, On, Origin, clock::Moment, group::Deed, habits::Habit,
    model::Communicator,
};

impl Group {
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
            || pairs().all(|(a, b)| a.comm != b.comm && !a.on.is_same(b.on))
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
        if last.is_same(on) {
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
    /// A kernel, with the events that complete with it.
    #[inline]
    pub fn launch(&mut self, on: On, events: &[usize], mut group: Option<&mut Group>) {
        let slot = self.slot(on);
        if self.streams[slot].capture.is_some() {
            return;
        }
        let moment = self.advance(slot);
        for &event in events {
            let mixed = self.bind(event, slot);
            group.iter_mut().for_each(|group| group.note(on, Deed::StopEvent, mixed));
        }
        group.into_iter().for_each(|group| self.launch_in(group, moment));
    }

    /// Attributes the kernel at `moment` to the group's communicators that it may belong to.
    fn launch_in(&mut self, group: &mut Group, moment: Moment) {
        let stream = &self.streams[moment.slot];
        let is_alone = group.members.iter().all(|member| member.comm == group.members[0].comm);
        for member in
            group.members.iter().filter(|member| is_alone || member.on.is_same(stream.key))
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
