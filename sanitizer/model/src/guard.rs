//! The guard's logic: finds the streams that a communicator may still use, whose destroy must be
//! delayed.
//!
//! An affected RCCL remembers the stream of its last launch, but some of its paths launch without
//! updating that. Only an event record on an older stream shows that RCCL has switched to a new
//! one.

use foldhash::HashMap;

use crate::{Group, StreamRef, group::Action};

/// The most groups whose streams are kept for one communicator. If the library is never seen to
/// switch streams, these are its first group and its latest ones.
const MAX_GROUPS: usize = 4;

/// The guard's state in one process.
#[derive(Default)]
pub struct Guard {
    /// For each communicator, the streams of the groups that it may remember.
    remembered: HashMap<usize, Vec<Vec<usize>>>,
    /// The streams that the program has destroyed, but that the guard keeps alive.
    kept: Vec<usize>,
}

impl Guard {
    /// Notes the streams of a group that has been launched.
    pub fn end_group(&mut self, group: &Group) {
        for collective in group.first_calls() {
            let (groups, streams) = (self.remembered.entry(collective.comm).or_default(), || {
                group.streams_of(collective.comm).map(|on| on.handle)
            });
            if groups.last().is_some_and(|last| last.iter().copied().eq(streams())) {
                continue;
            }
            let was_switched_from = |&handle: &usize| {
                let on = StreamRef { handle, ..collective.on };
                !group.uses_stream(on) && group.did(on, Action::Record)
            };
            if streams().count() == 1 && groups.iter().flatten().any(was_switched_from) {
                groups.clear();
            }
            groups.push(streams().collect());
            if groups.len() > MAX_GROUPS {
                groups.remove(1);
            }
        }
    }

    /// Forgets the streams of a destroyed communicator.
    pub fn destroy_communicator(&mut self, comm: usize) {
        self.remembered.remove(&comm);
    }

    fn is_remembered(&self, handle: usize) -> bool {
        !StreamRef::is_special(handle)
            && self.remembered.values().flatten().any(|streams| streams.contains(&handle))
    }

    /// Whether the guard is keeping the stream alive after the program destroyed it.
    pub fn is_kept(&self, handle: usize) -> bool {
        self.kept.contains(&handle)
    }

    /// Handles the program's destroy of a stream, and returns whether the stream must be kept
    /// alive.
    pub fn keep(&mut self, handle: usize) -> bool {
        let is_needed = self.is_remembered(handle);
        self.kept.extend(is_needed.then_some(handle));
        is_needed
    }

    /// Removes and returns the kept streams that no communicator remembers. The caller destroys
    /// each one, or passes it to [`Self::give_back`].
    pub fn take_forgotten(&mut self) -> Vec<usize> {
        let (needed, forgotten) = self.kept.iter().partition(|&&handle| self.is_remembered(handle));
        self.kept = needed;
        forgotten
    }

    /// Forgets all kept streams without destroying them. After a device reset, their handles may be
    /// invalid or reused.
    pub fn abandon(&mut self) {
        self.kept.clear();
    }

    /// Keeps a stream from [`Self::take_forgotten`] for longer, because it still has work.
    pub fn give_back(&mut self, handle: usize) {
        self.kept.push(handle);
    }
}
