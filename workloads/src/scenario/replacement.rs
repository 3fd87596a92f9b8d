//! Chooses the stream that a `handle-of` step gets while the sanitizer or the guard keeps the
//! destroyed stream alive, so that its handle cannot be reused.
//!
//! A kept stream keeps its hardware queue. If its replacement shared that queue, an event on the
//! kept stream would wait behind the replacement's work, and look like a false edge.

use streamgate_gpu::{Hold, HoldState, Mark, Stream};

use super::{
    program::StreamId,
    state::{Interpreter, MAX_REPLACEMENTS},
    timeouts::{HOLD, OVERTAKE},
};
use crate::error::Result;

impl Interpreter<'_, '_> {
    /// Finds a new stream that shares no queue with `to_destroy`. Call this just before the
    /// destroy, after which the stream may not be used. Nothing may be allocated during a hold, so
    /// then no stream is chosen, and any new one serves.
    pub(super) fn choose_replacement(&mut self, to_destroy: StreamId) -> Result<()> {
        if (0..self.program.holds).any(|hold| self.is_holding(hold)) {
            return Ok(());
        }
        let runtime = self.world.runtime;
        for (index, member) in self.world.members.iter().enumerate() {
            runtime.set_device(member.device)?;
            for _ in 0..MAX_REPLACEMENTS {
                let (candidate, hold, mark) =
                    (Stream::create(runtime)?, Hold::new(runtime)?, Mark::new(runtime)?);
                let old = self.ranks[index].stream(to_destroy);
                member.kernels.hold(&hold, self.limit(HOLD), &candidate, None)?;
                self.wait_until(HOLD, |_| hold.state() != HoldState::Queued);
                member.kernels.mark(&mark, old)?;
                let is_apart = self.wait_until(OVERTAKE, |_| mark.is_set());
                hold.release();
                candidate.synchronize()?;
                old.synchronize()?;
                if is_apart {
                    self.ranks[index].replacements.insert(to_destroy, candidate);
                    break;
                }
                self.ranks[index].rejected.push(candidate);
            }
        }
        Ok(())
    }
}
