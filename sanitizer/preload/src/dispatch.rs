//! Sends each intercepted call to the handler for its role.

use std::{ffi::CStr, sync::atomic::Ordering};

use streamgate_hazards::{
    Awaited, Model, StreamRef, WaitOutcome,
    log::{Count, Coverage},
};

use crate::{
    call::{Call, SUCCESS, with_state},
    collective,
    frame::Frame,
    host_function, in_runtime, kernels, lifetime, lookup, memory,
    operands::Operand,
    process::{SETTINGS, THREAD, state},
    recorder, report, resolve,
    role::{Api, Function, Role},
    stacks, threads,
};

/// Handles one intercepted call, and returns its status.
#[inline]
pub fn call(function: &'static Function, frame: &Frame) -> u64 {
    let status = THREAD.with(|thread| {
        let loads_code = function.role == Role::LoadCode;
        if loads_code && SETTINGS.races {
            // SAFETY: the call's arguments are a code object and its size.
            unsafe { kernels::load_code(frame.register(0) as _, frame.register(1)) };
        }
        if loads_code
            || in_runtime::get()
            || function.api == Api::Nccl && thread.in_collectives.get()
        {
            // SAFETY: `real` is the function that this call's stub intercepts.
            return unsafe { frame.forward(function.real) };
        }
        // SAFETY: the frame is that of a call to `function`, whose parameters these are.
        let handles = unsafe { frame.handles(function.parameters, function.api == Api::Cuda) };
        let mut caller = report::caller(thread, frame.return_address());
        if caller.traits.is_cuda_runtime && SETTINGS.quarantine.is_some() {
            caller = stacks::caller_of_runtime(thread, frame, caller);
        }
        let call = Call { function, frame, handles, thread, caller };
        let status = call.run();
        let doubted = thread.doubted.take();
        if !call.is_accepted(status) {
            call.report_failure(status);
        } else if let Some(counter) = doubted {
            counter.fetch_sub(1, Ordering::Relaxed);
        }
        status
    });
    status.into()
}

impl Call<'_> {
    /// Forwards a host wait. The work that `awaited` returns counts as complete only if the wait
    /// succeeds.
    fn forward_wait(&self, awaited: impl FnOnce(&mut Model) -> Awaited) -> u32 {
        let awaited = self.checked(|model| {
            model.before_wait();
            awaited(model)
        });
        if self.function.role == Role::AwaitAll && SETTINGS.races {
            with_state(|state| memory::free(self, &mut state.model));
        }
        let status = self.forward();
        if let (Some(awaited), SUCCESS) = (awaited, status) {
            with_state(|state| self.learn(&mut state.model, &awaited));
        }
        status
    }

    /// Forwards a call whose effect on the model counts only if it succeeds.
    fn forward_then(&self, update: impl FnOnce()) -> u32 {
        let (is_live, status) = (self.checked(|_| ()).is_some(), self.forward());
        (is_live && status == SUCCESS).then(update);
        status
    }

    /// Forwards a call that changes HIP's current device.
    fn set_device(&self) -> u32 {
        let (status, mut device) = (self.forward(), self.frame.register(0) as i32);
        if self.function.name != "hipSetDevice" {
            // SAFETY: the function has this type.
            self.in_runtime(|| unsafe {
                resolve::function::<unsafe extern "C" fn(&mut i32) -> u32>("hipGetDevice")
                    .map(|ask| ask(&mut device))
            });
        }
        if status == SUCCESS {
            self.thread.device.set(device as usize);
        }
        status
    }

    #[inline]
    fn run(&self) -> u32 {
        self.count();
        // A launch's time goes mostly on fetching instructions, so the other roles' code is kept apart.
        match self.function.role {
            Role::Launch if SETTINGS.quarantine.is_some() => {
                kernels::launch(self, self.named_stream())
            }
            _ => self.run_other(),
        }
    }

    /// The stream that the call names or implies. Finding it may call the runtime, so the state must not be
    /// locked.
    #[inline]
    fn named_stream(&self) -> StreamRef {
        if self.handles.stream.is_some() || self.function.role == Role::BlockingCopy {
            self.stream_ref()
        } else {
            StreamRef::default()
        }
    }

    #[inline(never)]
    fn run_other(&self) -> u32 {
        let (role, sanitizes) = (self.function.role, SETTINGS.quarantine.is_some());
        match role {
            Role::LookUp => self.look_up(),
            Role::SetDevice => self.set_device(),
            _ if SETTINGS.records => recorder::run(self),
            Role::GroupStart | Role::GroupEnd | Role::Collective | Role::DestroyCommunicator => {
                collective::run(self)
            }
            Role::DestroyStream => lifetime::destroy_stream(self),
            Role::CreateCommunicator => collective::create(self),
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
    #[inline(never)]
    fn sanitize(&self) -> u32 {
        let (thread, events, on) = (self.thread, self.handles.events(), self.named_stream());
        match (self.function.role, events) {
            (Role::Copy | Role::BlockingCopy, _) => return memory::copy(self, on),
            (Role::Allocate, _) => return memory::allocate(self, on),
            (Role::FreeOnStream, _) => return memory::free_on_stream(self, on),
            (Role::HostFunction, _) => return host_function::queue(self, on),
            (Role::Unmap, _) => {
                with_state(|state| memory::free(self, &mut state.model));
                None
            }
            (Role::UnloadCode, _) => {
                state().layouts.launched.clear();
                None
            }
            (Role::Work, _) => self.checked(|model| model.work(on)),
            (Role::LaunchGraph | Role::Signal | Role::OpaqueWait | Role::Unmodelled, _) => {
                self.add_unchecked_work(on)
            }
            (Role::Record, &[event]) => {
                return self.forward_then(|| {
                    thread.with_group(|group| state().model.record(event, on, group))
                });
            }
            (Role::Wait, &[event]) => return self.forward_then(|| self.wait(on, event)),
            (Role::EndCapture, _) => self.checked(|model| model.end_capture(on)),
            (Role::ShareEvent, &[event]) => self.checked(|model| {
                model.share_event(event);
                self.function.name.contains("WaitNode").then(|| model.add_wait_node(event));
            }),
            (Role::BeginCapture, _) => {
                return self.forward_then(|| state().model.begin_capture(on));
            }
            (Role::AwaitStream, _) => return self.forward_wait(|model| model.await_stream(on)),
            (Role::AwaitEvent, &[.., last]) => {
                self.check_event_stream(last);
                return self.forward_wait(|model| model.await_event(last));
            }
            (Role::AwaitDevice, _) => {
                let device = thread.device(self.function.api);
                return self.forward_wait(|model| model.await_device(Some(device)));
            }
            (Role::AwaitAll, _) if self.operands().get(Operand::To) == Some(0) => None,
            (Role::AwaitAll, _) => return self.forward_wait(|model| model.await_device(None)),
            (Role::CreateStream | Role::CreateEvent, _) => return lifetime::create(self),
            (Role::DestroyEvent, &[event]) => return lifetime::destroy_event(self, event),
            _ => self.checked(|_| ()),
        };
        self.forward()
    }

    /// Adds work whose accesses are not known, and which may wait for the host or signal it.
    fn add_unchecked_work(&self, on: StreamRef) -> Option<()> {
        let role = self.function.role;
        self.checked(|model| match role {
            Role::OpaqueWait => model.wait_for_anything(on),
            Role::Unmodelled => model.awaited(&model.await_device(None)),
            Role::LaunchGraph => model.launch_graph(on),
            _ => model.work(on),
        })?;
        let state = &mut *self.checks_memory().then(state)?;
        let point = state.model.last_point(on)?;
        match role {
            Role::LaunchGraph => state.log.cover(Coverage::Graphs),
            Role::Unmodelled => state.log.cover(Coverage::OtherWork),
            _ => {}
        }
        // A graph can have host functions, and a batch of memory operations can write flags.
        if matches!(role, Role::Signal | Role::LaunchGraph)
            || self.function.name.contains("BatchMemOp")
        {
            threads::tell();
            state.model.signal_host(point);
        } else {
            state.model.unchecked_work(point);
        }
        Some(())
    }

    /// Reports a query or a synchronize that makes HIP read a destroyed stream.
    fn check_event_stream(&self, event: usize) {
        if SETTINGS.races && matches!(self.function.name, "hipEventQuery" | "hipEventSynchronize") {
            let hazard = state().model.check_event_stream(event);
            hazard.into_iter().for_each(|hazard| report::finding(self.attribute(hazard), true));
        }
    }

    /// Handles a stream's wait for an event. Inside a collective call, a wait with no effect is
    /// reported only if a collective ends up unordered. The collective library's other waits for
    /// unrecorded events are ignored, because NCCL drains its own streams that way.
    fn wait(&self, on: StreamRef, event: usize) {
        let skips = self.function.api == Api::Hip;
        let waited = self.thread.with_group(|group| state().model.wait(on, event, skips, group));
        let (hazard, is_skipped) = match waited {
            WaitOutcome::Soundly => return,
            WaitOutcome::Skipped(hazard) => (self.attribute(hazard), true),
            WaitOutcome::ForNothing(hazard) => (self.attribute(hazard), false),
        };
        if self.thread.in_collectives.get() {
            self.thread.open_group(|group| group.void_wait = Some(hazard));
        } else if is_skipped {
            report::finding(hazard, true);
        } else if !self.caller.traits.is_collective_library {
            let counter = report::provisional_finding(&hazard);
            state().model.track_provisional(event, hazard, counter);
        }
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
                *out = lookup::wrap_any_version(
                    &name,
                    flags & PER_THREAD != 0 || self.function.is_per_thread,
                    *out,
                );
            }
        }
        status
    }
}
