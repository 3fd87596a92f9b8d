//! Work deferred between `ncclGroupStart` and `ncclGroupEnd`. A lone call is a group of one.

use std::{cell::RefCell, mem, sync::Arc};

use parking_lot::Mutex;

use crate::{
    communicator::{Call, Communicator},
    error::{Error, Result},
};

pub type Shared = Arc<Mutex<Communicator>>;

#[derive(Default)]
pub struct Group {
    depth: u32,
    joining: Vec<Shared>,
    calls: Vec<(Shared, Vec<Call>)>,
}

thread_local! {
    static GROUP: RefCell<Group> = RefCell::default();
}

impl Group {
    /// Waiting for peers is deferred, so that one thread can join as several ranks.
    pub fn add_join(&mut self, communicator: Shared) {
        self.joining.push(communicator);
    }

    pub fn add_call(&mut self, communicator: Shared, call: Call) {
        match self.calls.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &communicator)) {
            Some((_, calls)) => calls.push(call),
            None => self.calls.push((communicator, vec![call])),
        }
    }
}

pub fn start() {
    GROUP.with_borrow_mut(|group| group.depth += 1);
}

/// # Safety
/// The streams and arrays of every deferred call must still be valid.
pub unsafe fn end() -> Result<()> {
    let outermost = GROUP.with_borrow_mut(|group| {
        group.depth = group
            .depth
            .checked_sub(1)
            .ok_or_else(|| Error::InvalidUsage("no group is open".into()))?;
        Ok::<_, Error>((group.depth == 0).then(|| mem::take(group)))
    })?;
    let Some(group) = outermost else { return Ok(()) };
    group.joining.iter().try_for_each(|communicator| communicator.lock().wait_for_peers())?;
    // SAFETY: the caller's promise.
    group
        .calls
        .iter()
        .try_for_each(|(communicator, calls)| unsafe { communicator.lock().launch(calls) })
}

/// Adds to the open group, or runs at once if there is none.
///
/// # Safety
/// As for [`end`].
pub unsafe fn submit(add: impl FnOnce(&mut Group)) -> Result<()> {
    start();
    GROUP.with_borrow_mut(add);
    // SAFETY: the caller's promise.
    unsafe { end() }
}
