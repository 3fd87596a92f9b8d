//! Tracks what open NCCL groups use where the borrow checker cannot.
//!
//! The library uses a call's buffers, stream and communicator only at the outermost `ncclGroupEnd`.
//! A [`Group`](crate::Group) borrows them until its own end. That is too short if the group is
//! nested, and a call that bypasses `Group` borrows nothing. Such calls list their resources here,
//! and a resource that is dropped while it is listed is leaked instead of freed.

use std::{
    cell::Cell,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::{self, ThreadId},
};

use crate::handle::StreamHandle;

/// Something that a deferred collective call will use, identified by its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource {
    Buffer(u64),
    Stream(StreamHandle),
    Communicator(usize),
}

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// The listed resources, each with the thread whose group uses it. Any thread may drop a resource.
fn in_use() -> MutexGuard<'static, Vec<(ThreadId, Resource)>> {
    static IN_USE: Mutex<Vec<(ThreadId, Resource)>> = Mutex::new(Vec::new());
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number of groups that are open on this thread.
pub(crate) fn depth() -> u32 {
    DEPTH.get()
}

/// Records that this thread has called `ncclGroupStart`.
pub(crate) fn enter() {
    DEPTH.set(DEPTH.get() + 1);
}

/// Records that this thread has called `ncclGroupEnd`. The outermost end releases its resources.
pub(crate) fn leave() {
    DEPTH.set(DEPTH.get() - 1);
    if DEPTH.get() == 0 {
        in_use().retain(|&(user, _)| user != thread::current().id());
    }
}

/// Lists `resources` until this thread's outermost group ends.
pub(crate) fn retain(resources: impl IntoIterator<Item = Resource>) {
    let user = thread::current().id();
    in_use().extend(resources.into_iter().map(|resource| (user, resource)));
}

pub(crate) fn is_in_use(resource: Resource) -> bool {
    in_use().iter().any(|&(_, listed)| listed == resource)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_is_in_use_on_all_threads_until_the_outermost_group_ends() {
        let (used, other) = (Resource::Buffer(0x100), Resource::Buffer(0x200));
        enter();
        enter();
        retain([used]);
        leave();
        let after_another_threads_group = thread::spawn(move || {
            enter();
            leave();
            [used, other].map(is_in_use)
        });
        assert_eq!(after_another_threads_group.join().unwrap(), [true, false]);
        leave();
        assert!(!is_in_use(used));
    }
}
