//! Runs random scenarios one after another, in the same processes and on the same communicators.

use std::{
    mem::ManuallyDrop,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{Scenario, Session, clocks::Clocks};
use crate::{
    error::{Error, Result},
    journal::Entry,
    world::World,
};

/// Which random scenarios a job runs. The ranks generate them, and need the sanitizer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exploration {
    /// The seed of [`Scenario::random`].
    pub seed: u64,
    /// The number of the first scenario.
    pub first: u64,
    /// How many to run. One that needs something which the stack lacks does not count.
    pub programs: u64,
    /// The time after which no further scenario is begun.
    pub time: Duration,
}

impl Exploration {
    pub(crate) fn run(&self, world: &mut World<'_>) -> Result<()> {
        let (clocks, start) = (Clocks::bind(world.runtime.api())?, Instant::now());
        let (mut session, mut left) = (ManuallyDrop::new(Session::default()), self.programs);
        for number in (0..).map(|offset| self.first.wrapping_add(offset)) {
            let before = clocks.findings();
            world.report(Entry::Began(number))?;
            match session.run(&Scenario::random(self.seed, number, world.setup.ranks), world) {
                Err(Error::Lacks(what)) => {
                    world.report(Entry::LeftOut(number, what))?;
                    continue;
                }
                ran => ran.map(|_| left -= 1)?,
            }
            if clocks.findings() != before {
                world.report(Entry::Suspect(number))?;
            }
            if left == 0 || world.peers.gather(&(start.elapsed() > self.time))?.contains(&true) {
                break;
            }
        }
        session.close(world)
    }
}
