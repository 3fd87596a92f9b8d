//! Remembers recently destroyed handles, until the runtime reuses them.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::{Hazard, Kind, Origin};

/// The most destroyed streams that are remembered, and also the most events. The limit bounds
/// memory.
const MAX_ENTRIES: usize = 16 << 10;

struct Entry {
    /// Distinguishes this entry from an earlier one for the same handle, which may still be in
    /// `order`.
    sequence: u64,
    created: Option<Origin>,
    destroyed: Origin,
}

#[derive(Default)]
pub struct DestroyedHandles {
    entries: HashMap<usize, Entry>,
    order: VecDeque<(usize, u64)>,
    last_sequence: u64,
}

impl DestroyedHandles {
    pub fn insert(&mut self, handle: usize, created: Option<Origin>, destroyed: Origin) {
        self.last_sequence += 1;
        self.entries.insert(handle, Entry { sequence: self.last_sequence, created, destroyed });
        self.order.push_back((handle, self.last_sequence));
        if self.order.len() > MAX_ENTRIES
            && let Some((oldest, sequence)) = self.order.pop_front()
            && self.entries.get(&oldest).is_some_and(|entry| entry.sequence == sequence)
        {
            self.entries.remove(&oldest);
        }
    }

    /// Forgets a handle that the runtime has reused.
    pub fn remove(&mut self, handle: usize) {
        self.entries.remove(&handle);
    }

    /// A hazard that says where the handle was created and destroyed, or `None` if it is not known
    /// to be destroyed.
    #[inline]
    pub fn hazard(
        &self,
        handle: usize,
        kind: Kind,
        message: impl FnOnce() -> String,
    ) -> Option<Hazard> {
        let Entry { created, destroyed, .. } = self.entries.get(&handle)?;
        Some(Hazard {
            created: created.clone(),
            destroyed: Some(destroyed.clone()),
            ..Hazard::new(kind, message())
        })
    }

    /// The hazard of using `handle`, or of destroying it again, or `None` if it is not known to be
    /// destroyed.
    #[inline]
    pub fn misuse(&self, noun: &str, handle: usize, destroys: bool) -> Option<Hazard> {
        let (kind, verb) = if destroys {
            (Kind::DoubleDestroy, "destroyed again")
        } else {
            (Kind::UseAfterDestroy, "used")
        };
        self.hazard(handle, kind, || format!("the destroyed {noun} {handle:#x} is {verb}"))
    }
}
