//! Identifies each communicator across its ranks, and logs the order in which collectives are issued.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use streamgate_hazards::log::{IssuedCollective, ORDER_ENTRIES};

use crate::log::{self, Log};

type Ring = [[AtomicU64; 6]; ORDER_ENTRIES];

/// What the library says of a communicator.
#[derive(Clone, Copy)]
pub struct Member {
    pub rank: usize,
    pub ranks: usize,
    pub device: usize,
}

#[derive(Default)]
pub struct Communicator {
    /// The same on all ranks. `None` if the communicator's creation was not seen.
    identity: Option<u64>,
    pub member: Option<Member>,
    collectives: u64,
    /// How many communicators have been made from this one.
    children: u64,
}

#[derive(Default)]
pub struct Communicators {
    pub by_handle: HashMap<usize, Communicator>,
    /// The id of each stack that the log has as a site.
    pub sites: HashMap<Arc<[usize]>, u32>,
    /// The number of the latest group.
    pub groups: u64,
    ring: Option<&'static Ring>,
    entries: usize,
}

/// A hash that is the same in every process.
pub fn identity(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Communicators {
    /// The identity of the next communicator that is made from `parent`, with this color.
    pub fn child_identity(&mut self, parent: usize, color: Option<u32>) -> Option<u64> {
        let parent = self.by_handle.get_mut(&parent)?;
        parent.children += 1;
        Some(identity((parent.identity?, parent.children, color)))
    }

    /// Adds a communicator. The ring is made with the second, since one alone has no order to get wrong.
    pub fn add(&mut self, handle: usize, identity: Option<u64>, log: &mut Log) {
        self.by_handle.insert(handle, Communicator { identity, ..Communicator::default() });
        if self.ring.is_none() && self.by_handle.len() > 1 {
            let file = log.path_with("order").and_then(|path| File::create_new(path).ok());
            // SAFETY: the ring has only atomic integers.
            self.ring = file.and_then(|file| unsafe { log::map(file) }.ok());
        }
    }

    /// What identifies the communicator's latest collective on all its ranks.
    pub fn latest_collective(&self, handle: usize) -> Option<(u64, u64)> {
        let communicator = self.by_handle.get(&handle)?;
        Some((communicator.identity?, communicator.collectives))
    }

    pub fn is_logging(&self) -> bool {
        self.ring.is_some()
    }

    /// Counts a collective of the latest group. With a `site`, it goes into the ring too.
    pub fn issue(&mut self, handle: usize, site: Option<u32>) -> Option<()> {
        let communicator = self.by_handle.get_mut(&handle)?;
        communicator.collectives += 1;
        let Member { rank, device, .. } = communicator.member?;
        let issued = IssuedCollective {
            // SAFETY: the function takes no arguments.
            issuer: identity((unsafe { libc::pthread_self() }, device)),
            group: self.groups,
            communicator: communicator.identity?,
            number: communicator.collectives,
            site: site?,
            rank: rank as u32,
        };
        let entry = &self.ring?[self.entries % ORDER_ENTRIES];
        entry.iter().zip(issued.to_words()).for_each(|(stored, word)| stored.store(word, Relaxed));
        self.entries += 1;
        Some(())
    }
}
