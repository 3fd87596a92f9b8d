//! Which streams a communicator may still remember, and so must outlive their destroy.
//!
//! An affected RCCL remembers the stream of its last launch, but some of its paths launch without
//! updating that. Only a record on an older stream shows that it has moved on.

use foldhash::HashMap;

use crate::{Group, On, group::Deed};

/// For a library that never shows it, the first and the latest groups' streams are kept.
const MOST_GROUPS: usize = 4;

/// The guard's state in one process.
#[derive(Default)]
pub struct Guard {
    /// For each communicator, the streams of the groups that it may remember.
    remembered: HashMap<usize, Vec<Vec<usize>>>,
    /// Streams that the program has destroyed and the runtime has not.
    kept: Vec<usize>,
}

impl Guard {
    /// A group has been launched.
    pub fn end_group(&mut self, group: &Group) {
        for member in group.leaders() {
            let (groups, streams) = (self.remembered.entry(member.comm).or_default(), || {
                group.streams_of(member.comm).map(|on| on.handle)
            });
            if groups.last().is_some_and(|last| last.iter().copied().eq(streams())) {
                continue;
            }
            let is_left = |&handle: &usize| {
                let on = On { handle, ..member.on };
                !group.names(on) && group.did(on, Deed::Record)
            };
            if streams().count() == 1 && groups.iter().flatten().any(is_left) {
                groups.clear();
            }
            groups.push(streams().collect());
            if groups.len() > MOST_GROUPS {
                groups.remove(1);
            }
        }
    }

    /// It remembers nothing any more.
    pub fn destroy_communicator(&mut self, comm: usize) {
        self.remembered.remove(&comm);
    }

    fn is_remembered(&self, handle: usize) -> bool {
        !On::is_special(handle)
            && self.remembered.values().flatten().any(|streams| streams.contains(&handle))
    }

    /// Whether the program has destroyed the stream already.
    pub fn is_kept(&self, handle: usize) -> bool {
        self.kept.contains(&handle)
    }

    /// The program destroys a stream. Returns whether it must be kept alive.
    pub fn keep(&mut self, handle: usize) -> bool {
        let is_needed = self.is_remembered(handle);
        self.kept.extend(is_needed.then_some(handle));
        is_needed
    }

    /// The kept streams that nothing remembers any more. The caller destroys each, or gives it back.
    pub fn take_forgotten(&mut self) -> Vec<usize> {
        let (needed, forgotten) = self.kept.iter().partition(|&&handle| self.is_remembered(handle));
        self.kept = needed;
        forgotten
    }

    /// After a reset, any kept handle may be gone or another stream's. Those that live on are never destroyed.
    pub fn abandon(&mut self) {
        self.kept.clear();
    }

    /// A forgotten stream is still busy.
    pub fn give_back(&mut self, handle: usize) {
        self.kept.push(handle);
    }
}
