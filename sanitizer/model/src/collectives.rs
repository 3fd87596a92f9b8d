//! Kernel launches: finds which kernels belong to a communicator, and whether each is ordered after
//! the communicator's previous collective.
//!
//! A communicator's kernels are those that the library launches, on one of the streams that it was
//! given, before the outermost call returns. If several kernels qualify, it is enough that one of
//! them is ordered.

use crate::{
    Behaviours, Group, Hazard, Kind, Model, Origin, StreamRef, behaviour::Behaviour,
    clock::Timestamp, group::Action, model::Communicator,
};

impl Group {
    /// Whether each record and wait can be attributed to one communicator. That needs a group with
    /// only one communicator, or with one separate stream for each.
    fn is_attributable(&self) -> bool {
        let pairs = || {
            self.collectives
                .iter()
                .enumerate()
                .flat_map(|(index, a)| self.collectives[..index].iter().map(move |b| (a, b)))
        };
        pairs().all(|(a, b)| a.comm == b.comm)
            || pairs().all(|(a, b)| a.comm != b.comm && !a.on.is_same(b.on))
    }

    /// Classifies what the library did in this group for a launch on `on`. `before` is the
    /// communicator's state after its previous group.
    fn behaviours(&self, on: StreamRef, has_one_stream: bool, before: &Communicator) -> Behaviours {
        let mut behaviours = Behaviours::default();
        let (stops, waits) = (
            self.did(on, Action::StopEvent),
            self.did(on, Action::Wait) || self.did(on, Action::EmptyWait),
        );
        behaviours.note(Behaviour::MixesEvents, self.mixes_events);
        if !has_one_stream {
            behaviours.note(
                if stops {
                    Behaviour::StopsOnSeveralStreams
                } else {
                    Behaviour::NoStopOnSeveralStreams
                },
                true,
            );
            return behaviours;
        }
        behaviours.note(Behaviour::Launches, true);
        behaviours.note(Behaviour::Stops, stops);
        behaviours.note(Behaviour::Records, self.did(on, Action::Record));
        behaviours.note(Behaviour::WaitsForNothing, self.did(on, Action::EmptyWait));
        let Some(last) =
            before.last_call.map(|collective| collective.on).filter(|_| before.had_one_stream)
        else {
            return behaviours;
        };
        if last.is_same(on) {
            behaviours.note(
                if waits { Behaviour::WaitsOnSameStream } else { Behaviour::NoWaitOnSameStream },
                !StreamRef::is_special(on.handle),
            );
            behaviours.note(
                Behaviour::UsesOwnStream,
                self.actions.iter().any(|&(other, _)| !self.uses_stream(other)),
            );
        } else {
            behaviours.note(
                Behaviour::RecordsOnLastStream,
                !self.uses_stream(last) && self.did(last, Action::Record),
            );
            behaviours.note(
                if waits { Behaviour::WaitsAfterNull } else { Behaviour::NoWaitAfterNull },
                last.is_null(),
            );
        }
        behaviours
    }
}

impl Model {
    /// Adds a kernel launch. `events` are the events that complete with the kernel.
    #[inline]
    pub fn launch(&mut self, on: StreamRef, events: &[usize], mut group: Option<&mut Group>) {
        let slot = self.slot(on);
        if self.streams[slot].capture.is_some() {
            return;
        }
        let timestamp = self.advance(slot);
        for &event in events {
            let mixed = self.bind(event, slot);
            group.iter_mut().for_each(|group| group.note(on, Action::StopEvent, mixed));
        }
        group.into_iter().for_each(|group| self.launch_in(group, timestamp));
    }

    /// Attributes the kernel at `timestamp` to the group's communicators that it may belong to.
    fn launch_in(&mut self, group: &mut Group, timestamp: Timestamp) {
        let stream = &self.streams[timestamp.slot];
        let is_alone =
            group.collectives.iter().all(|collective| collective.comm == group.collectives[0].comm);
        for collective in group
            .collectives
            .iter()
            .filter(|collective| is_alone || collective.on.is_same(stream.key))
        {
            let before =
                self.communicators.get(&collective.comm).map_or(&[][..], |comm| &comm.launches);
            let follows = before.is_empty()
                || before.iter().any(|&earlier| self.is_after(timestamp.slot, earlier));
            match group
                .launches
                .iter_mut()
                .find(|(comm, first, _)| *comm == collective.comm && first.slot == timestamp.slot)
            {
                Some((.., known)) => *known |= follows,
                None => group.launches.push((collective.comm, timestamp, follows)),
            }
        }
    }

    /// Closes a group. Returns a hazard for each collective that is not ordered after the previous
    /// one, and the library's behaviour in the group.
    pub fn end_group(&mut self, group: &Group) -> (Vec<Hazard>, Behaviours) {
        let (mut hazards, mut behaviours) = (Vec::new(), Behaviours::default());
        for collective in group.first_calls() {
            let launches = || group.launches.iter().filter(|(comm, ..)| *comm == collective.comm);
            // No kernel is seen during a capture, for a copy-engine collective, or when another
            // thread launches it. Such a collective is assumed to be ordered after the earlier
            // ones.
            if launches().next().is_none() {
                continue;
            }
            let (comm, has_one_stream) = (
                self.communicators.entry(collective.comm).or_default(),
                group.streams_of(collective.comm).count() == 1,
            );
            if group.is_attributable() {
                // If the group has several streams, the library chooses which one gets the kernel.
                let stopped =
                    group.streams_of(collective.comm).find(|&on| group.did(on, Action::StopEvent));
                behaviours |=
                    group.behaviours(stopped.unwrap_or(collective.on), has_one_stream, comm);
            }
            if let Some(earlier) =
                comm.last_call.filter(|_| !launches().any(|&(.., follows)| follows))
            {
                let race = format!(
                    "nothing orders {} on {} after {} on {}, both of communicator {:#x}",
                    collective.call, collective.on, earlier.call, earlier.on, collective.comm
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
            (comm.last_call, comm.had_one_stream) = (Some(*collective), has_one_stream);
        }
        (hazards, behaviours)
    }

    /// Forgets a destroyed communicator, because a new one may get the same handle.
    pub fn destroy_communicator(&mut self, comm: usize) {
        self.communicators.remove(&comm);
        self.memory.communicators.remove(&comm);
    }
}
