//! Waits for the work that a non-blocking communicator does on the host after a call has returned.

use std::{sync::atomic::Ordering::Relaxed, thread, time::Duration};

use crate::{
    Collectives, Error, Result,
    bindings::nccl::{ncclComm_t, ncclInProgress},
    open_groups,
};

fn is_in_progress(result: &Result<()>) -> bool {
    matches!(result, Err(Error::Call { code, .. }) if *code == ncclInProgress)
}

impl Collectives {
    /// How many collectives or groups have returned `ncclSuccess` in this process while their
    /// non-blocking communicator was still in progress. A program would take their work for queued.
    pub fn early_successes(&self) -> u64 {
        self.early_successes.load(Relaxed)
    }

    /// Completes a call that `returned` `ncclInProgress`, by polling its `non_blocking` communicators.
    /// Inside a group there is nothing to wait for yet.
    pub(crate) fn complete(&self, returned: Result<()>, non_blocking: &[ncclComm_t]) -> Result<()> {
        if non_blocking.is_empty() || !is_in_progress(&returned) {
            return returned;
        }
        non_blocking.iter().filter(|_| open_groups::depth() == 0).try_for_each(|&handle| {
            loop {
                let state = self.async_error(handle);
                if !is_in_progress(&state) {
                    return state;
                }
                thread::sleep(Duration::from_micros(50));
            }
        })
    }

    /// As [`Self::complete`], for a collective or a group. An early success is counted and completed too.
    pub(crate) fn complete_launch(
        &self,
        returned: Result<()>,
        non_blocking: &[ncclComm_t],
    ) -> Result<()> {
        if returned.is_ok() && open_groups::depth() == 0 {
            let mut states = non_blocking.iter().map(|&handle| self.async_error(handle));
            if let Some(in_progress) = states.find(is_in_progress) {
                self.early_successes.fetch_add(1, Relaxed);
                return self.complete(in_progress, non_blocking);
            }
        }
        self.complete(returned, non_blocking)
    }
}
