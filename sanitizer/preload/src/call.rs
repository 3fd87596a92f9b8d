//! One intercepted call, and the operations that all its handlers share.

use streamgate_hazards::{Hazard, Model, Origin, StreamRef};

use crate::{
    arguments::Handles,
    frame::Frame,
    log::Caller,
    process::{Thread, state},
    report,
    role::{Function, Role},
};

pub const SUCCESS: u32 = 0;

/// An intercepted call that is in progress.
pub struct Call<'a> {
    pub function: &'static Function,
    pub frame: &'a Frame,
    pub handles: Handles,
    pub thread: &'a Thread,
    pub caller: Caller,
}

impl Call<'_> {
    /// Passes the call on to the real function.
    #[inline]
    pub fn forward(&self) -> u32 {
        // SAFETY: `real` is the function that this call's stub intercepts.
        self.in_runtime(|| unsafe { self.frame.forward(self.function.real) })
    }

    /// Runs `work` with interception turned off for this thread.
    #[inline]
    pub fn in_runtime<T>(&self, work: impl FnOnce() -> T) -> T {
        self.thread.in_runtime.set(true);
        let result = work();
        self.thread.in_runtime.set(false);
        result
    }

    /// The stream that the call runs on. That is the null stream if the call takes none.
    #[inline]
    pub fn stream_ref(&self) -> StreamRef {
        self.thread.stream_ref(self.function, self.handles.stream.unwrap_or(0))
    }

    pub fn origin(&self) -> Origin {
        report::origin(self.function.name, self.frame.return_address())
    }

    /// Names this call as the one at fault in `hazard`.
    pub fn attribute(&self, hazard: Hazard) -> Hazard {
        Hazard { used: Some(self.origin()), ..hazard }
    }

    /// Checks the call's handles. If all are live, runs `update` on the model. Otherwise reports
    /// the destroyed one and returns `None`.
    #[inline]
    pub fn checked<T>(&self, update: impl FnOnce(&mut Model) -> T) -> Option<T> {
        let (mut state, Handles { stream, other_stream, .. }) = (state(), self.handles);
        let model = &mut state.model;
        let streams = [stream, other_stream].into_iter().flatten();
        let destroys = matches!(self.function.role, Role::DestroyStream | Role::DestroyEvent);
        let mut destroyed = streams.filter_map(|handle| model.check_stream(handle, destroys));
        let Some(hazard) = destroyed.next().or_else(|| {
            self.handles.events().iter().find_map(|&handle| model.check_event(handle, destroys))
        }) else {
            return Some(update(model));
        };
        drop(state);
        report::finding(self.attribute(hazard), true);
        // The call will succeed on the quarantined handle, but the model cannot tell what it
        // orders.
        self.assume_ordered_after_misuse();
        None
    }

    /// Treats all work so far as ordered, so that one misuse gives only one finding.
    #[cold]
    fn assume_ordered_after_misuse(&self) {
        let model = &mut state().model;
        model.awaited(&model.await_device(None));
        if self.function.role == Role::Record {
            self.handles.events().iter().for_each(|&event| model.share_event(event));
            let on = StreamRef { handle: self.handles.stream.unwrap_or(0), ..StreamRef::default() };
            self.thread
                .with_group(|group| group.into_iter().for_each(|group| group.note_record(on)));
        }
    }
}
