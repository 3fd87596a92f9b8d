//! The handles that were destroyed last, until the runtime gives them out again.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::{Hazard, Kind, Origin};

/// Of streams, and again of events. It bounds memory.
const MOST_GRAVES: usize = 16 << 10;

struct Grave {
    burial: u64,
    created: Option<Origin>,
    destroyed: Origin,
}

#[derive(Default)]
pub struct Graveyard {
    graves: HashMap<usize, Grave>,
    order: VecDeque<(usize, u64)>,
    burials: u64,
}

impl Graveyard {
    pub fn bury(&mut self, handle: usize, created: Option<Origin>, destroyed: Origin) {
        self.burials += 1;
        self.graves.insert(handle, Grave { burial: self.burials, created, destroyed });
        self.order.push_back((handle, self.burials));
        if self.order.len() > MOST_GRAVES
            && let Some((oldest, burial)) = self.order.pop_front()
            && self.graves.get(&oldest).is_some_and(|grave| grave.burial == burial)
        {
            self.graves.remove(&oldest);
        }
    }

    pub fn revive(&mut self, handle: usize) {
        self.graves.remove(&handle);
    }

    /// A hazard with the handle's history, if it lies here.
    #[inline]
    pub fn hazard(
        &self,
        handle: usize,
        kind: Kind,
        message: impl FnOnce() -> String,
    ) -> Option<Hazard> {
        let Grave { created, destroyed, .. } = self.graves.get(&handle)?;
        Some(Hazard {
            created: created.clone(),
            destroyed: Some(destroyed.clone()),
            ..Hazard::new(kind, message())
        })
    }

    /// What using or destroying `handle` would be, if it lies here.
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
