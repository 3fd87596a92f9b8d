//! Tells a wave that polls from one that works.
//!
//! A wave makes progress when it writes memory or reads an address that it has not read since. It
//! polls when a load that can see another agent's writes repeats with no progress between. Misjudging
//! a wave changes only when it runs, never what it computes.

/// A loop with more loads than this is not recognised as polling.
const REMEMBERED: usize = 16;

/// What a wave waits for. The later variants are the more distant.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    #[default]
    Nothing,
    /// Another wave of the dispatch, through LDS, or an unknown event during `s_sleep`.
    Wave,
    /// Memory that the host or another GPU can write, or the clock.
    Outside,
}

#[derive(Clone, Copy, Default)]
struct Load {
    pc: u64,
    address: u64,
    repeats: u64,
}

#[derive(Default)]
pub struct Polling {
    /// The loads since the last write. The oldest is replaced first.
    loads: [Load; REMEMBERED],
    count: usize,
    /// These two describe the wave's current turn.
    pub has_progressed: bool,
    pub wait: Wait,
}

impl Polling {
    /// Notes a load. `wait` is what the wave waits for if the load is a repeat.
    #[inline]
    pub fn read(&mut self, pc: u64, address: u64, wait: Wait) {
        let known = &mut self.loads[..self.count.min(REMEMBERED)];
        match known.iter_mut().find(|load| load.pc == pc && load.address == address) {
            Some(load) => {
                load.repeats += u64::from(wait != Wait::Nothing);
                self.pause(wait);
            }
            None => {
                self.loads[self.count % REMEMBERED] = Load { pc, address, repeats: 0 };
                (self.count, self.has_progressed, self.wait) =
                    (self.count + 1, true, Wait::Nothing);
            }
        }
    }

    #[inline]
    pub fn wrote(&mut self) {
        (self.count, self.has_progressed, self.wait) = (0, true, Wait::Nothing);
    }

    /// Makes the wave's turn end at its next backward branch, unless it progresses before that.
    #[inline]
    pub fn pause(&mut self, wait: Wait) {
        self.wait = self.wait.max(wait);
    }

    /// The instruction and the address of the load that has repeated most. Of loads that repeat
    /// equally, that is the first.
    pub fn polled(&self) -> Option<(u64, u64)> {
        let loads = &self.loads[..self.count.min(REMEMBERED)];
        let most = loads.iter().rev().max_by_key(|load| load.repeats)?;
        (most.repeats > 0).then_some((most.pc, most.address))
    }
}
