//! Work deferred between `ncclGroupStart` and `ncclGroupEnd`. A lone call is a group of one.

use std::{cell::RefCell, mem, sync::Arc};

use streamgate_gpu::bindings::nccl::ncclComm_t;

use crate::{
    error::{Error, Result},
    kernels::Call,
    lifetime::{self, SharedCommunicator, Split},
};

#[derive(Default)]
pub struct Group {
    depth: u32,
    joining: Vec<SharedCommunicator>,
    /// Each split, and where its communicator's handle goes.
    splits: Vec<(Split, *mut ncclComm_t)>,
    calls: Vec<(SharedCommunicator, Vec<Call>)>,
}

thread_local! {
    static GROUP: RefCell<Group> = RefCell::default();
}

impl Group {
    /// Defers a new communicator's wait for its peers, so that one thread can join as several
    /// ranks.
    pub fn add_join(&mut self, communicator: SharedCommunicator) {
        self.joining.push(communicator);
    }

    pub fn add_split(&mut self, split: Split, out: *mut ncclComm_t) {
        self.splits.push((split, out));
    }

    pub fn add_call(&mut self, communicator: SharedCommunicator, call: Call) {
        match self.calls.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &communicator)) {
            Some((_, calls)) => calls.push(call),
            None => self.calls.push((communicator, vec![call])),
        }
    }
}

pub fn start() {
    GROUP.with_borrow_mut(|group| group.depth += 1);
}

/// Closes a group. The outermost end completes the deferred joins and launches the deferred calls.
///
/// # Safety
/// The streams, buffers and output pointers of every deferred call must still be valid.
pub unsafe fn end() -> Result<()> {
    let outermost = GROUP.with_borrow_mut(|group| {
        group.depth = group
            .depth
            .checked_sub(1)
            .ok_or_else(|| Error::InvalidUsage("no group is open".into()))?;
        Ok::<_, Error>((group.depth == 0).then(|| mem::take(group)))
    })?;
    let Some(Group { mut joining, splits, calls, .. }) = outermost else { return Ok(()) };
    for (split, out) in splits {
        if let Some(communicator) = split.join()? {
            // SAFETY: the caller meets this function's safety requirements.
            unsafe { out.write(lifetime::handle_of(&communicator)) };
            joining.push(communicator);
        }
    }
    let (blocking, others): (Vec<_>, Vec<_>) =
        joining.iter().partition(|one| one.lock().is_blocking);
    blocking.iter().try_for_each(|communicator| communicator.lock().wait_for_peers())?;
    for (communicator, calls) in &calls {
        // SAFETY: the caller meets this function's safety requirements.
        unsafe { communicator.lock().launch(calls) }?;
    }
    if others.is_empty() { Ok(()) } else { Err(Error::InProgress) }
}

/// Adds work to the open group, or runs it at once if no group is open.
///
/// # Safety
/// The streams and buffers of the added call must stay valid until its work has ended.
pub unsafe fn submit(add: impl FnOnce(&mut Group)) -> Result<()> {
    start();
    GROUP.with_borrow_mut(add);
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { end() }
}
