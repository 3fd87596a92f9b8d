//! Wraps host functions and stream callbacks, so that the model sees them begin and end.

use streamgate_hazards::{Awaited, Point, StreamRef};

use crate::{
    call::{Call, SUCCESS, with_state},
    threads,
};

/// A host function or a stream callback that has yet to run.
struct HostFunction {
    function: usize,
    data: usize,
    point: Point,
    before: Awaited,
}

impl HostFunction {
    /// # Safety
    /// `this` must come from `Box::into_raw`, and be run only once.
    unsafe fn run(this: *mut Self, call: impl FnOnce(usize, usize)) {
        // SAFETY: the caller meets this function's safety requirements.
        let Self { function, data, point, before } = *unsafe { Box::from_raw(this) };
        with_state(|state| state.model.begin_host_function(point, &before));
        call(function, data);
        with_state(|state| state.model.end_host_function(point));
    }
}

unsafe extern "C" fn run_function(this: *mut HostFunction) {
    // SAFETY: the runtime calls this once, in place of a function of this type.
    unsafe {
        HostFunction::run(this, |function, data| {
            std::mem::transmute::<usize, extern "C" fn(usize)>(function)(data)
        })
    }
}

unsafe extern "C" fn run_callback(stream: usize, status: u32, this: *mut HostFunction) {
    type Callback = extern "C" fn(usize, u32, usize);
    // SAFETY: the runtime calls this once, in place of a function of this type.
    unsafe {
        HostFunction::run(this, |function, data| {
            std::mem::transmute::<usize, Callback>(function)(stream, status, data)
        })
    }
}

/// Forwards a host function, wrapped so that its start and its end are seen. One in a graph can run many
/// times, and is left as it is.
pub fn queue(call: &Call<'_>, on: StreamRef) -> u32 {
    let (function, data) = (call.frame.register(1), call.frame.register(2));
    threads::tell();
    let added = call.checked(|model| {
        if call.checks_memory() && function != 0 && !model.is_capturing(on) {
            return Some(model.add_host_function(on));
        }
        model.wait_for_anything(on);
        None
    });
    let Some((point, before)) = added.flatten() else { return call.forward() };
    let wrapped = Box::into_raw(Box::new(HostFunction { function, data, point, before }));
    let wrapper = if call.function.name.contains("Callback") {
        run_callback as *const ()
    } else {
        run_function as *const ()
    };
    call.frame.set_register(1, wrapper as usize);
    call.frame.set_register(2, wrapped as usize);
    let status = call.forward();
    if status != SUCCESS {
        with_state(|state| state.model.end_host_function(point));
    }
    status
}
