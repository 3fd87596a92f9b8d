//! The stream that stands in for a recycled handle while the sanitizer or the guard keeps the old one alive.
//!
//! A kept stream keeps its hardware queue. If its successor shared that queue, an event on the kept
//! stream would wait behind the successor's work, and look like a false edge.

use streamgate_gpu::{Hold, HoldState, Mark, Stream};

use super::{
    program::StreamId,
    state::{Interpreter, MOST_REPLACEMENTS},
    timeouts::{HOLD, OVERTAKE},
};
use crate::error::Result;

impl Interpreter<'_, '_> {
    /// Just before `doomed` is destroyed, since afterwards it may not be touched. Under a hold
    /// nothing may be allocated, and the successor is then whichever stream comes next.
    pub(super) fn choose_successor(&mut self, doomed: StreamId) -> Result<()> {
        if (0..self.program.holds).any(|hold| self.is_holding(hold)) {
            return Ok(());
        }
        let runtime = self.world.runtime;
        for (index, member) in self.world.members.iter().enumerate() {
            runtime.set_device(member.device)?;
            for _ in 0..MOST_REPLACEMENTS {
                let (candidate, hold, mark) =
                    (Stream::create(runtime)?, Hold::new(runtime)?, Mark::new(runtime)?);
                let old = self.lanes[index].stream(doomed);
                member.kernels.hold(&hold, self.limit(HOLD), &candidate, None)?;
                self.wait_until(HOLD, |_| hold.state() != HoldState::Queued);
                member.kernels.mark(&mark, old)?;
                let is_apart = self.wait_until(OVERTAKE, |_| mark.is_set());
                hold.release();
                candidate.synchronize()?;
                old.synchronize()?;
                if is_apart {
                    self.lanes[index].successors.insert(doomed, candidate);
                    break;
                }
                self.lanes[index].parked.push(candidate);
            }
        }
        Ok(())
    }
}
