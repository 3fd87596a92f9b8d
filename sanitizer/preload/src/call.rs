//! One intercepted call, and the operations that all its handlers share.

use std::sync::atomic::Ordering;

use streamgate_hazards::{Awaited, Hazard, Model, Origin, Point, StreamRef, log::Coverage};

use crate::{
    arguments::Handles,
    frame::Frame,
    in_runtime,
    log::Caller,
    operands::Operands,
    process::{SETTINGS, State, Thread, state},
    report, resolve,
    role::{Api, Function, Role},
    stacks, threads,
};

pub const SUCCESS: u32 = 0;
/// The status of a non-blocking communicator's call that has been accepted.
const IN_PROGRESS: u32 = 7;

/// Runs `work` on the locked state, and then reports the races that it has found.
#[inline]
pub fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    let mut state = state();
    threads::share_told(&mut state.model);
    let result = work(&mut state);
    let races = state.model.take_races();
    if state.model.has_overflowed() {
        state.log.cover(Coverage::Overflows);
    }
    drop(state);
    races.into_iter().for_each(|race| report::finding(race, true));
    result
}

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
        in_runtime::set(true);
        let result = work();
        in_runtime::set(false);
        result
    }

    /// The stream that the call runs on. That is the null stream if the call takes none.
    #[inline]
    pub fn stream_ref(&self) -> StreamRef {
        self.thread.stream_ref(self.function, self.handles.stream.unwrap_or(0))
    }

    pub fn origin(&self) -> Origin {
        Origin { call: self.function.base_name, stack: stacks::of(self.frame, None) }
    }

    /// The call's operands. Those in a struct may be read only once the runtime has accepted the call.
    #[inline]
    pub fn operands(&self) -> Operands<'_> {
        // SAFETY: the sources are this call's. Only copies have members, and are read after they succeed.
        unsafe { Operands::new(self.frame, self.function.sources) }
    }

    pub fn is_accepted(&self, status: u32) -> bool {
        status == SUCCESS || self.function.api == Api::Nccl && status == IN_PROGRESS
    }

    /// Whether the call's accesses are checked. A collective library orders its own work in its own ways.
    #[inline]
    pub fn checks_memory(&self) -> bool {
        SETTINGS.races
            && !self.thread.in_collectives.get()
            && !self.caller.traits.is_collective_library
    }

    /// Adds the call to its stream. Returns its point if its accesses are to be checked.
    pub fn add_work(&self, on: StreamRef) -> Option<Point> {
        let point = self.checked(|model| {
            model.work(on);
            model.last_point(on)
        });
        point.flatten().filter(|_| self.checks_memory())
    }

    /// Notes that this call has waited for some work. Code with locks of its own may tell any thread.
    pub fn learn(&self, model: &mut Model, awaited: &Awaited) {
        let is_private = SETTINGS.races
            && !self.caller.traits.has_own_locks
            && !self.function.name.contains("CtxWait");
        model.awaited_by(is_private.then(threads::claim_number).flatten(), awaited);
    }

    /// Names this call as the one at fault in `hazard`.
    pub fn attribute(&self, hazard: Hazard) -> Hazard {
        Hazard { used: Some(self.origin()), ..hazard }
    }

    /// Checks the call's handles. If all are live, runs `update` on the model. Otherwise reports
    /// the destroyed one and returns `None`.
    #[inline]
    pub fn checked<T>(&self, update: impl FnOnce(&mut Model) -> T) -> Option<T> {
        loop {
            let mut state = state();
            let Some((handle, hazard)) = self.misuse(&state.model) else {
                return Some(update(&mut state.model));
            };
            let State { quarantined_streams, quarantined_events, .. } = &*state;
            let is_quarantined = quarantined_streams
                .iter()
                .chain(quarantined_events)
                .any(|&(kept, _)| kept == handle);
            drop(state);
            let hazard = self.attribute(hazard);
            if is_quarantined || !self.may_be_reused(handle, &hazard) {
                report::finding(hazard, true);
                // The call will succeed on the quarantined handle, but the model cannot tell what it
                // orders.
                self.assume_ordered_after_misuse();
                return None;
            }
            self::state().model.revive(handle);
        }
    }

    /// The first of the call's handles that has been destroyed, and its hazard.
    #[inline]
    pub fn misuse(&self, model: &Model) -> Option<(usize, Hazard)> {
        let destroys = matches!(self.function.role, Role::DestroyStream | Role::DestroyEvent);
        let mut streams = [self.handles.stream, self.handles.other_stream].into_iter().flatten();
        streams.find_map(|handle| Some((handle, model.check_stream(handle, destroys)?))).or_else(
            || {
                self.handles
                    .events()
                    .iter()
                    .find_map(|&handle| Some((handle, model.check_event(handle, destroys)?)))
            },
        )
    }

    /// Whether a call that was not seen may have reused a handle that the runtime has freed. HIP can tell
    /// that of a stream. Any other handle gets a provisional finding, which stands unless this call succeeds.
    #[cold]
    fn may_be_reused(&self, handle: usize, hazard: &Hazard) -> bool {
        if self.function.api != Api::Cuda && !self.handles.events().contains(&handle) {
            // SAFETY: the function has this type, and looks the handle up before it uses it.
            let status = self.in_runtime(|| unsafe {
                resolve::function::<unsafe extern "C" fn(usize, &mut i32) -> u32>(
                    "hipStreamGetDevice",
                )
                .map(|ask| ask(handle, &mut 0))
            });
            if let Some(status) = status {
                return status == SUCCESS;
            }
        }
        // With no quarantine, the user has asked to see the runtime as it is.
        if SETTINGS.quarantine == Some(0) || self.thread.doubted.get().is_some() {
            return false;
        }
        let counter = report::provisional_finding(hazard);
        counter.fetch_add(1, Ordering::Relaxed);
        self.thread.doubted.set(Some(counter));
        true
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
