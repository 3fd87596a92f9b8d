//! Reports the calls that return an error.

use std::ffi::{CStr, c_char};

use streamgate_hazards::{Hazard, Kind};

use crate::{
    call::Call,
    process::{SETTINGS, state},
    report, resolve,
    role::{Api, Role},
};

impl Call<'_> {
    /// Reports a call that should have queued work or made an edge, and has not.
    #[cold]
    pub fn report_failure(&self, status: u32) {
        use Role::*;
        let effect = match self.function.role {
            Launch | Work | Copy | BlockingCopy | LaunchGraph | Signal | HostFunction
            | Unmodelled | FreeOnStream | Collective | GroupEnd => "its work was not queued",
            Record | Wait | OpaqueWait => "it orders nothing",
            _ => return,
        };
        // A destroyed handle has a finding of its own.
        if SETTINGS.races && self.misuse(&state().model).is_none() {
            let name = self.error_name(status).map_or(String::new(), |name| format!(" ({name})"));
            let message = format!("the call returned the error {status}{name}, so {effect}");
            report::finding(self.attribute(Hazard::new(Kind::FailedCall, message)), true);
        }
    }

    fn error_name(&self, status: u32) -> Option<String> {
        let mut name: *const c_char = std::ptr::null();
        // SAFETY: the functions have these types, and give a static string or null.
        self.in_runtime(|| unsafe {
            type Getter = unsafe extern "C" fn(u32) -> *const c_char;
            match self.function.api {
                Api::Hip => name = resolve::function::<Getter>("hipGetErrorName")?(status),
                Api::Nccl => name = resolve::function::<Getter>("ncclGetErrorString")?(status),
                Api::Cuda => {
                    _ = resolve::function::<unsafe extern "C" fn(u32, &mut *const c_char) -> u32>(
                        "cuGetErrorName",
                    )?(status, &mut name)
                }
            }
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into())
        })
    }
}
