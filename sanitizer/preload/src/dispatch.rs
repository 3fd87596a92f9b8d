//! Sends each intercepted call to the handler for its role.

use std::ffi::CStr;

use streamgate_hazards::{Awaited, Model, StreamRef, WaitOutcome, log::Count};

use crate::{
    call::{Call, SUCCESS},
    collective,
    frame::Frame,
    lifetime, lookup, modules,
    process::{SETTINGS, THREAD, state},
    report,
    role::{Api, Function, Role},
};

/// Handles one intercepted call, and returns its status.
#[inline]
pub fn call(function: &'static Function, frame: &Frame) -> u64 {
    let status = THREAD.with(|thread| {
        if thread.in_runtime.get() || function.api == Api::Nccl && thread.in_collectives.get() {
            // SAFETY: `real` is the function that this call's stub intercepts.
            return unsafe { frame.forward(function.real) };
        }
        // SAFETY: the frame is that of a call to `function`, whose parameters these are.
        let handles = unsafe { frame.handles(function.parameters, function.api == Api::Cuda) };
        Call {
            function,
            frame,
            handles,
            thread,
            caller: report::caller(thread, frame.return_address()),
        }
        .run()
    });
    status.into()
}

impl Call<'_> {
    /// Forwards a host wait. The work that `awaited` returns counts as complete only if the wait
    /// succeeds.
    fn forward_wait(&self, awaited: impl FnOnce(&mut Model) -> Awaited) -> u32 {
        let (awaited, status) = (self.checked(awaited), self.forward());
        if let (Some(awaited), SUCCESS) = (awaited, status) {
            state().model.awaited(&awaited);
        }
        status
    }

    #[inline]
    fn run(&self) -> u32 {
        let (role, sanitizes) = (self.function.role, SETTINGS.quarantine.is_some());
        self.count();
        match role {
            Role::GroupStart | Role::GroupEnd | Role::Collective | Role::DestroyCommunicator => {
                collective::run(self)
            }
            Role::DestroyStream => lifetime::destroy_stream(self),
            Role::LookUp => self.look_up(),
            Role::SetDevice => {
                let status = self.forward();
                if status == SUCCESS {
                    self.thread.device.set(self.frame.register(0) as u32 as usize);
                }
                status
            }
            Role::Reset => lifetime::reset(self),
            // The guard needs captures tracked too, because it must not synchronise during one.
            Role::BeginCapture | Role::EndCapture => self.sanitize(),
            _ if sanitizes => self.sanitize(),
            Role::Record => {
                let on = self.stream_ref();
                self.thread
                    .with_group(|group| group.into_iter().for_each(|group| group.note_record(on)));
                self.forward()
            }
            _ => self.forward(),
        }
    }

    #[inline]
    fn count(&self) {
        let count = match self.function.role {
            Role::Launch => Count::Launches,
            Role::Record => Count::Records,
            Role::Wait => Count::Waits,
            Role::CreateEvent => Count::EventsMade,
            // Look-ups are not counted, because a runtime makes them when it loads, even if it is
            // never used.
            Role::LookUp => return,
            _ => Count::Calls,
        };
        self.caller.count(count);
    }

    /// Checks the call's handles, updates the model and forwards the call.
    #[inline]
    fn sanitize(&self) -> u32 {
        let (thread, events) = (self.thread, self.handles.events());
        // Find the stream before taking the lock, because that may call the runtime.
        let on = if self.handles.stream.is_some() || self.function.role == Role::BlockingCopy {
            self.stream_ref()
        } else {
            StreamRef::default()
        };
        match (self.function.role, events) {
            (Role::Launch, _) => {
                if thread.in_collectives.get() {
                    thread.launcher.set(Some(self.caller));
                }
                self.checked(|model| thread.with_group(|group| model.launch(on, events, group)))
            }
            (Role::Work, _) => self.checked(|model| model.work(on)),
            (Role::OpaqueWait, _) => self.checked(|model| model.wait_for_anything(on)),
            (Role::Record, &[event]) => {
                self.checked(|model| thread.with_group(|group| model.record(event, on, group)))
            }
            (Role::Wait, &[event]) => self.wait(on, event),
            (Role::EndCapture, _) => self.checked(|model| model.end_capture(on)),
            (Role::ShareEvent, &[event]) => self.checked(|model| model.share_event(event)),
            (Role::BeginCapture, _) => {
                let (is_live, status) = (self.checked(|_| ()).is_some(), self.forward());
                if is_live && status == SUCCESS {
                    state().model.begin_capture(on);
                }
                return status;
            }
            (Role::BlockingCopy, _) => {
                return self.forward_wait(|model| {
                    model.work(on);
                    model.await_stream(on)
                });
            }
            (Role::AwaitStream, _) => return self.forward_wait(|model| model.await_stream(on)),
            (Role::AwaitEvent, &[.., last]) => {
                return self.forward_wait(|model| model.await_event(last));
            }
            (Role::AwaitDevice, _) => {
                let device = thread.device(self.function.api);
                return self.forward_wait(|model| model.await_device(Some(device)));
            }
            (Role::AwaitAll, _) => return self.forward_wait(|model| model.await_device(None)),
            (Role::CreateStream | Role::CreateEvent, _) => return lifetime::create(self),
            (Role::DestroyEvent, &[event]) => return lifetime::destroy_event(self, event),
            _ => self.checked(|_| ()),
        };
        self.forward()
    }

    /// Handles a stream's wait for an event. Inside a collective call, a wait with no effect is
    /// reported only if a collective ends up unordered. The collective library's other waits for
    /// unrecorded events are ignored, because NCCL drains its own streams that way.
    fn wait(&self, on: StreamRef, event: usize) -> Option<()> {
        let skips = self.function.api == Api::Hip;
        let waited = self
            .checked(|model| self.thread.with_group(|group| model.wait(on, event, skips, group)))?;
        let (hazard, is_skipped) = match waited {
            WaitOutcome::Soundly => return Some(()),
            WaitOutcome::Skipped(hazard) => (self.attribute(hazard), true),
            WaitOutcome::ForNothing(hazard) => (self.attribute(hazard), false),
        };
        if self.thread.in_collectives.get() {
            self.thread.open_group(|group| group.void_wait = Some(hazard));
        } else if is_skipped {
            report::finding(hazard, true);
        } else if !modules::is_collective_library(self.frame.return_address()) {
            let counter = report::provisional_finding(&hazard);
            state().model.track_provisional(event, hazard, counter);
        }
        Some(())
    }

    /// Forwards a call such as `cuGetProcAddress`, and replaces the address that it returns with a
    /// stub's.
    fn look_up(&self) -> u32 {
        /// The flag that asks for a function's per-thread form, in both HIP and CUDA.
        const PER_THREAD: usize = 2;
        let (status, out) = (self.forward(), self.frame.register(1) as *mut usize);
        let flags =
            self.frame.register(if self.function.name.contains("EntryPoint") { 2 } else { 3 });
        // SAFETY: the call has succeeded, so its name was a string and it has written an address or null.
        unsafe {
            if status == SUCCESS && *out != 0 {
                let name = CStr::from_ptr(self.frame.register(0) as _).to_string_lossy();
                *out = lookup::wrap_any_version(&name, flags & PER_THREAD != 0, *out);
            }
        }
        status
    }
}
