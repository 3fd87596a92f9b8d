//! One intercepted call, and the operations that all its handlers share.

use streamgate_hazards::{Hazard, Model, On, Origin};

use crate::{
    arguments::Handles,
    frame::Frame,
    log::Caller,
    process::{Thread, state},
    report,
    role::{Function, Role},
};

pub const SUCCESS: u32 = 0;

/// One call in progress.
pub struct Call<'a> {
    pub function: &'static Function,
    pub frame: &'a Frame,
    pub handles: Handles,
    pub thread: &'a Thread,
    pub caller: Caller,
}

impl Call<'_> {
    /// Lets the call reach the runtime.
    #[inline]
    pub fn forward(&self) -> u32 {
        // SAFETY: the stub belongs to this function.
        self.in_runtime(|| unsafe { self.frame.forward(self.function.real) })
    }

    #[inline]
    pub fn in_runtime<T>(&self, work: impl FnOnce() -> T) -> T {
        self.thread.in_runtime.set(true);
        let result = work();
        self.thread.in_runtime.set(false);
        result
    }

    /// A call that takes no stream runs on the null stream.
    #[inline]
    pub fn on(&self) -> On {
        self.thread.on(self.function, self.handles.stream.unwrap_or(0))
    }

    pub fn origin(&self) -> Origin {
        report::origin(self.function.name, self.frame.return_address())
    }

    pub fn here(&self, hazard: Hazard) -> Hazard {
        Hazard { used: Some(self.origin()), ..hazard }
    }

    /// Reports a destroyed handle among the arguments. If there is none, lets `update` change the model.
    #[inline]
    pub fn checked<T>(&self, update: impl FnOnce(&mut Model) -> T) -> Option<T> {
        let (mut state, Handles { stream, other_stream, .. }) = (state(), self.handles);
        let model = &mut state.model;
        let streams = [stream, other_stream].into_iter().flatten();
        let destroys = matches!(self.function.role, Role::DestroyStream | Role::DestroyEvent);
        let mut dead = streams.filter_map(|handle| model.check_stream(handle, destroys));
        let Some(hazard) = dead.next().or_else(|| {
            self.handles.events().iter().find_map(|&handle| model.check_event(handle, destroys))
        }) else {
            return Some(update(model));
        };
        drop(state);
        report::finding(self.here(hazard), true);
        // The quarantine makes the call work, and what it then orders is not known.
        self.after_misuse();
        None
    }

    /// So that one fault gives one finding, everything so far is taken to be ordered.
    #[cold]
    fn after_misuse(&self) {
        let (model, group) = (&mut state().model, self.thread);
        model.awaited(&model.await_device(None));
        if self.function.role == Role::Record {
            self.handles.events().iter().for_each(|&event| model.share_event(event));
            let on = On { handle: self.handles.stream.unwrap_or(0), ..On::default() };
            group.with_group(|group| group.into_iter().for_each(|group| group.note_record(on)));
        }
    }
}
